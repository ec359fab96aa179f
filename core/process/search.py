"""The search for the best shape of each form. Each but the first starts from a simpler one."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..arrays import TINY, Array, energy, median
from .descent import descend, linearised
from .element import Element
from .fit import FITS, Fit
from .forms import LEAD, LOG_LAG, THREE_LAGS, Form, with_lag
from .guesses import guesses

CLOSE = 1e-3
"""Nothing better is sought once a form leaves less than this share of the response."""
EARLIEST = -1.0
"""The least dead time tried, so that an estimate near 0 can err both ways."""
SHORTEST_LAG = 0.05
LONGEST_LAG = 1000
"""In radians of the lowest frequency: by then a lag is an integrator."""
DAMPINGS = (1e-4, 100.0)
MOST_LEAD = 100.0
NEAR_EQUAL_LAGS = 1.1
"""A damping: that of two lags of which one is 2.4 times the other."""
NEGLIGIBLE = 0.1
"""A search ends once it would move the statistic by less than this share of its usual noise."""
FEW_SAMPLES = 4.0
"""A longer lag smooths over the steps from one whole sample of dead time to the next."""
LEADS = (0.0, -3.0, -1.0, -0.3, 0.3, 1.0, 3.0)
"""From which to start, as multiples of the lag."""


@dataclass(eq=False)
class Search:
    element: Element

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

    def second_order(self, first: Form) -> Fit:
        fit = self._one_lag_more(first)
        if fit.form.damping < NEAR_EQUAL_LAGS:  # the best form may lie beyond them, and oscillate
            fit = self._fit(fit.form.shape[None])
        return fit if fit.share >= FITS else self._or_from_afar(fit)

    def three_lags(self, second: Form) -> Fit:
        return self._or_from_afar(self._one_lag_more(second))

    def with_lead(self, second: Form) -> Fit:
        return self._or_from_afar(self._fit(np.array([[*second.shape, lead] for lead in LEADS])))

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
