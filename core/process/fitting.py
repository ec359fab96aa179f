"""The simple forms that would have given an element's statistic.

The basis model's static gain is an extrapolation, and can have the wrong sign at a fit of 0.99. So a form is
not fitted to that model's response. It is fitted so that, under this input, it would have given this model.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..arrays import TINY, Array, energy, median
from ..bounds.region import Spread
from ..model.design import Design
from .descent import descend, linearised
from .element import Element
from .forms import (
    FIRST_ORDER,
    LEAD,
    LOG_LAG,
    SECOND_ORDER,
    THREE_LAGS,
    WITH_LEAD,
    Form,
    unit_response,
    with_lag,
)
from .guesses import guesses

FITS = 0.9
"""A form fits if it leaves, noise apart, at most a tenth of the response."""
CLOSE = 1e-3
"""No richer form is tried where a simpler one leaves less than this share of the response."""
WORTH_A_TERM = 0.7
"""A richer form may leave, noise apart, at most this share of what the simpler one left."""
SIGNIFICANT = 1.7
"""And it must gain this many times the noise's bound: 3.3 σ, lest chance picks it and spoils the bounds."""
CROSSTALK = 0.05
"""With several inputs, up to this share of one's response may be what the basis misses of the others'. A form
with a lead would follow that, and give any static gain at all."""
SPECTRUM_ERROR = 0.2
"""An input that does not repeat is known by the spectrum of its first hours. At any frequency, that may be
off by this share, which is what two strongly coupled loops need."""
UNRELATED = 0.6
"""A form that misses this much of the basis model's response matches its statistic only by accident."""
BASIS_ALLOWANCE = 1.2
"""A true form differs from the basis model by that model's misfit, or by this many times as much."""
EARLIEST = -1.0
"""The least dead time tried, so that an estimate near 0 can err both ways."""
SHORTEST_LAG = 0.05
FEW_SAMPLES = 4.0
LONGEST_LAG = 1000
"""In radians of the lowest frequency: by then a lag is an integrator."""
DAMPINGS = (1e-4, 100.0)
MOST_LEAD = 100.0
NEAR_EQUAL_LAGS = 1.1
"""A damping: that of two lags of which one is 2.4 times the other."""
NEGLIGIBLE = 0.1
"""A search ends once it would move the statistic by less than this share of its usual noise."""
ROUNDING = 1e-9
"""A slope this small beside the others is lost in the rounding of its finite difference."""


@dataclass(eq=False)
class Fit:
    """A form, and how the noise of the statistic passes into its parameters."""

    element: Element
    form: Form
    slopes: Array
    """Of the form's statistic, along the logarithm of the gain and then along the shape."""

    @property
    def statistic(self) -> Array:
        result: Array = self.slopes[0]
        return result

    @cached_property
    def distance(self) -> float:
        """Between the form's statistic and the measured one."""
        return math.sqrt(energy(self.element.target - self.statistic))

    @cached_property
    def sensitivities(self) -> Array:
        """The error of each parameter for each unit of error in the element's target: one row each.

        A direction that the data does not fix gives a huge error, where a pseudo-inverse would give none.
        """
        axes, strengths, directions = np.linalg.svd(self.slopes, full_matrices=False)
        result: Array = axes / np.maximum(strengths, ROUNDING * strengths[0] + TINY) @ directions
        return result

    @cached_property
    def misfit(self) -> float:
        """The part of `distance` that noise cannot explain."""
        element, flips = self.element, self.element.flips
        disagreement = float(element.disagreements(self.form.shape))
        if len(self.slopes) >= len(element.target) or disagreement > UNRELATED:
            # The statistic cannot show this form to be wrong, but the basis model's whole response can.
            excess = disagreement - BASIS_ALLOWANCE * (1 - element.basis_fit)
            return max(self.distance, excess * element.size)
        left = None if flips is None else flips - self.slopes.T @ (self.sensitivities @ flips)
        return math.sqrt(max(self.distance**2 - element.noise_length(left) ** 2, 0))

    @property
    def share(self) -> float:
        """How much of the response the form explains, noise apart."""
        return 1 - self.misfit / self.element.size

    def chance(self, rows: Array) -> Array:
        """A bound on each row times the error that the element's target would have, were this the plant."""
        return np.hypot(self.element.noise(rows), self.spectrum_error(rows))

    def spectrum_error(self, rows: Array) -> Array:
        """The same for the error of the form's own statistic, which rests on the input's spectrum.

        Inside the basis, any spectrum gives the same statistic. So only what lies beyond it can be weighed
        wrongly, and only at the frequencies on which a row draws.
        """
        element, design = self.element, self.element.design
        if design.settings.periodic and not design.settings.instruments:
            return np.zeros(len(rows))
        drawn = abs(np.array([design.output(row) for row in rows @ element.axes]))
        result: Array = SPECTRUM_ERROR * (drawn @ self._beyond_basis) * energy(rows) / (energy(drawn) + TINY)
        return result

    @cached_property
    def _beyond_basis(self) -> Array:
        return abs(self.element.beyond_basis(self.form) + self.element.crosstalk)

    def or_richer(self, richer: "Fit | None") -> "Fit":
        if richer is None or richer.misfit > WORTH_A_TERM * self.distance:
            return self
        direction = richer.statistic - self.statistic
        noise = richer.chance(direction[None])[0] / math.sqrt(energy(direction) + TINY)
        return richer if self.distance**2 - richer.distance**2 > (SIGNIFICANT * noise) ** 2 else self

    def response(self, frequencies: Array) -> tuple[Array, Array]:
        """The best estimate of the plant's response, and its change for each unit of x: (rank, frequencies).

        It is the form plus the basis model of what the form leaves. The form thus fills in what lies outside
        the basis, such as a dead time, and the basis corrects the form.
        """
        element, form = self.element, self.form
        basis_model = element.basis_response(frequencies)
        if self.share < FITS:
            return element.target @ basis_model, element.axes.T @ basis_model
        unit, slopes = linearised(
            lambda shapes: unit_response(shapes, frequencies, form.integrating), form.shape
        )
        beyond_basis = form.gain * np.vstack([unit, slopes[form.parameters]]) - self.slopes @ basis_model
        changes = basis_model + self.sensitivities.T @ beyond_basis
        return element.target @ basis_model + beyond_basis[0], element.axes.T @ changes


@dataclass(eq=False)
class Fits:
    """An element's forms, each fitted when it is first asked for."""

    element: Element
    unbounded: bool = False
    """The statistic has noise of unknown size, which a form with a lead would only follow."""

    @property
    def obstacle(self) -> str | None:
        """Why no form can be fitted."""
        if len(self.element.target) <= FIRST_ORDER:
            return (
                "the model has too few terms for three parameters: raise `order`, or excite more frequencies"
            )
        return None if 0 < self.element.size < math.inf else "the output does not respond to this input"

    @cached_property
    def first_order(self) -> Fit:
        low, high = 2 * np.pi * np.array(self.element.band)
        lags = np.linspace(math.log(0.5 / high), math.log(2 / low), 6)
        fit = self._fit(np.array(list(product(self._dead_times, lags))))
        if fit.form.lag > FEW_SAMPLES:
            return fit
        # Behind so short a lag, each whole sample of dead time has a best fit of its own.
        middle, log_lag = math.floor(fit.form.dead_time) + 0.5, math.log(max(fit.form.lag, 1))
        neighbours = (self._fit(np.array([[middle + step, log_lag]])) for step in (-1, 1))
        return min(fit, *neighbours, key=lambda each: each.distance)

    @cached_property
    def second_order(self) -> Fit | None:
        """None where it is not needed, or has more parameters than the statistic."""
        if not self._is_worth_trying(SECOND_ORDER, self.first_order):
            return None
        fit = self._one_lag_more(self.first_order.form)
        if fit.form.damping < NEAR_EQUAL_LAGS:  # the best form may lie beyond them, and oscillate
            fit = self._fit(fit.form.shape[None])
        return fit if fit.share >= FITS else self._or_from_afar(fit)

    @cached_property
    def three_lags(self) -> Fit | None:
        """None where one lag will do. Two of the three may be a resonance."""
        simpler, second = self._one_or_two_lags, self.second_order
        if not second or self.unbounded or len(self.element.target) <= SECOND_ORDER + 1:
            return None
        if simpler is self.first_order and simpler.share >= FITS:
            return None
        return self._or_from_afar(self._one_lag_more(second.form))

    @cached_property
    def _one_or_two_lags(self) -> Fit:
        return self.first_order.or_richer(self.second_order)

    @cached_property
    def best(self) -> Fit:
        """The simplest form that no richer one betters by more than noise."""
        best = self._one_or_two_lags
        if best.misfit:
            best = best.or_richer(self.three_lags)
        crosstalk = CROSSTALK * self.element.size if self.element.design.settings.inputs > 1 else 0
        lead_may_help = (
            best.misfit > crosstalk and not self.unbounded and self._is_worth_trying(WITH_LEAD, best)
        )
        if not self.second_order or not lead_may_help:
            return best
        starts = np.array([[*self.second_order.form.shape, lead] for lead in (0, -3, -1, -0.3, 0.3, 1, 3)])
        with_lead = self._or_from_afar(self._fit(starts))
        # A lead can follow a small error by turning round below the input's lowest frequency.
        turns_round = best.share >= FITS and with_lead.form.gain * best.form.gain < 0
        return best if turns_round else best.or_richer(with_lead)

    def _is_worth_trying(self, parameters: int, simpler: Fit) -> bool:
        return len(self.element.target) > parameters and simpler.distance > CLOSE * self.element.size

    @cached_property
    def _dead_times(self) -> Array:
        """Where to start looking: before and after the basis's own delay, and at a FIR's largest term."""
        element, settings = self.element, self.element.design.settings
        own = settings.delay - 1
        reach = max(min(settings.memory - own, 0.25 / element.band[0]), 1)
        starts = [own * np.linspace(0, 1, 4), own + np.geomspace(0.5, reach, 16)]
        if settings.basis == "fir":
            terms = np.split(element.design.theta_map @ element.x, settings.inputs)[element.input]
            starts.append(own + abs(terms).argmax() - np.array([0.0, 0.5, 1.0]))
        return np.unique(np.concatenate(starts))

    def _or_from_afar(self, near: Fit) -> Fit:
        """A search from a simpler form can end far from the best. If it leaves a misfit, try afresh."""
        if near.misfit <= CLOSE * self.element.size:
            return near
        far = self._fit(guesses(self.element, len(near.form.shape), self._dead_times))
        return min(near, far, key=lambda each: each.misfit)

    def _one_lag_more(self, simpler: Form) -> Fit:
        """Some of what the simpler form took for dead time may be another lag.

        A short lag acts as a dead time, but for a term in its square. So the search moves the sum of the two,
        and that square: in a shape's own parameters it would crawl along a curved valley.
        """

        def shapes(points: Array) -> Array:
            return with_lag(points[:, :-1], np.sqrt(points[:, -1]), EARLIEST)

        low, high = _shape_limits(self.element, len(simpler.shape))
        low, high = np.r_[low, SHORTEST_LAG**2], np.r_[high, math.exp(2 * high[LOG_LAG])]
        lags = np.array([0.1, 0.3, 0.6, 1.0]) * np.clip(simpler.dead_time, 1, max(simpler.lag, 1))
        starts = np.column_stack([np.tile(simpler.shape, (len(lags), 1)), lags**2])
        start = starts[[self.element.disagreements(shapes(starts)).argmin()]]
        found = descend(lambda points: self._residuals(shapes(points)), start, low, high, self._negligible)[0]
        return self._fit_of(shapes(found[None])[0])

    def _fit(self, starts: Array) -> Fit:
        """Descend from the start that is most like the basis model."""
        low, high = _shape_limits(self.element, starts.shape[1])
        starts = np.clip(starts, low, high)
        start = starts[[self.element.disagreements(starts).argmin()]]
        return self._fit_of(descend(self._residuals, start, low, high, self._negligible)[0])

    def _fit_of(self, shape: Array) -> Fit:
        unit, slopes = linearised(self.element.statistics, shape)
        gain = float(self._gains(unit))
        form = Form(gain, shape, self.element.integrating)
        return Fit(self.element, form, gain * np.vstack([unit, slopes[form.parameters]]))

    def _gains(self, statistics: Array) -> Array:
        """The best one for each shape's statistic, so that no search need move it."""
        result: Array = statistics @ self.element.target / (energy(statistics) + TINY)
        return result

    def _residuals(self, shapes: Array) -> Array:
        statistics = self.element.statistics(shapes)
        result: Array = self.element.target - self._gains(statistics)[:, None] * statistics
        return result

    @cached_property
    def _negligible(self) -> float:
        """A fall in the squared distance that is not worth another step."""
        flips = self.element.flips
        return 0.0 if flips is None else NEGLIGIBLE**2 * float(median(flips.T**2).min())


def _shape_limits(element: Element, parameters: int) -> tuple[Array, Array]:
    """The least and the greatest shape that is tried."""
    longest = LONGEST_LAG / (2 * np.pi * element.band[0])
    low = [EARLIEST, math.log(SHORTEST_LAG), math.log(DAMPINGS[0]), -MOST_LEAD]
    high = [element.design.settings.memory, math.log(longest), math.log(DAMPINGS[1]), MOST_LEAD]
    if parameters == THREE_LAGS:
        return np.array([*low[:LEAD], 0, SHORTEST_LAG]), np.array([*high[:LEAD], 0, longest])
    return np.array(low[:parameters]), np.array(high[:parameters])


def fit_inputs(design: Design, x: Array, spread: Spread | None = None, basis_fit: float = 1.0) -> list[Fits]:
    """One for each input. A `spread` that bounds nothing counts as none."""
    unbounded = spread is not None and not math.isfinite(spread.radius())
    spread = None if unbounded else spread
    alone = [
        Fits(Element(design, input, x, spread, basis_fit), unbounded)
        for input in range(design.settings.inputs)
    ]
    if len(alone) == 1:
        return alone
    # Under feedback the inputs move together, and what one's basis misses would be put down to the others.
    explained = np.zeros((len(alone), len(x)))
    missed = np.zeros((len(alone), design.spectrum.shape[1]), complex)
    for input, fits in enumerate(alone):
        if not fits.obstacle and fits.best.share >= FITS:
            form = fits.best.form
            explained[input] = form.gain * fits.element.whole_statistics(form.shape[None])[0]
            missed[input] = fits.element.beyond_basis(form)
    own, crosstalk = x - explained.sum(axis=0) + explained, missed.sum(axis=0) - missed
    return [
        Fits(Element(design, input, own[input], spread, basis_fit, crosstalk[input]), unbounded)
        for input in range(len(alone))
    ]
