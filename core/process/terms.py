"""Gain, time constant and dead time, with bounds."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ..arrays import Array, energy
from ..durations import span, time_unit
from .bounded import Bounded
from .fit import FITS, Fit
from .fitting import Fits
from .forms import (
    DEAD_TIME,
    FIRST_ORDER,
    LEAD,
    LOG_DAMPING,
    LOG_LAG,
    SECOND_ORDER,
    THIRD,
    THREE_LAGS,
    WITH_LEAD,
    two_lags,
)

RESONANT = 0.6
"""Less damping than this is a resonance. A chain of equal lags passes for a damping of about 0.7."""
REACH = 4.0
"""A static gain is bounded only if the input reaches down to this many times the corner frequency."""
LEAST_BASIS_FIT = 0.5
"""A model that sees less of the plant than this can be matched by the wrong form."""
ROUGH_FIT = 0.7
"""A form that fits worse than this does not even give rough values."""
CLEAR_RESPONSE = 2.0
"""The errors are taken to be linear in the noise, so the response must be this many times that noise."""
HIDDEN_MISFIT = 1.0
"""A form that misses the plant also misplaces its own parameters, by about as much. The bounds add that."""
ROUGH_LAG = 0.3
"""With a larger error, a lag that seems long may yet be short."""
SUM_ALLOWANCE = 2.0
"""A lag delays less than its length, so the sum of lag and dead time may err this many times more upwards."""
LEAST_ERROR = 1e-5
"""As a share of the response: what the search for the best form may leave."""


@dataclass(frozen=True, slots=True)
class Process:
    """How one output responds to one input. Times are in seconds, or in samples without a sample rate."""

    form: Literal["first_order", "integrator", "resonant"]
    gain: Bounded = field(default_factory=Bounded)
    """Static; for an integrator, the output's rate of change for each unit of input."""
    time_constant: Bounded = field(default_factory=Bounded)
    dead_time: Bounded = field(default_factory=Bounded)
    frequency: Bounded | None = None
    """A resonance's natural frequency, in Hz or cycles a sample. It has no time constant."""
    damping: Bounded | None = None
    fit: float | None = None
    """The share of the modelled response that `form` explains, noise apart."""
    note: str | None = None
    """Why bounds are missing and what would help, or what the form leaves out."""

    def words(self, sample_rate: float | None) -> list[tuple[str, str]]:
        """Each term's name, and its value with its bounds."""
        per = f"per {'second' if sample_rate else 'sample'}" if self.form == "integrator" else ""
        times = time_unit(max(self.time_constant.value or 0, self.dead_time.value or 0), sample_rate)
        rows = [("gain", self.gain.words(per))]
        if self.frequency and self.damping:
            rows.append(("frequency", self.frequency.words("Hz" if sample_rate else "cycles a sample")))
            rows.append(("damping", self.damping.words()))
        else:
            rows.append(("time constant", self.time_constant.words(*times)))
        return [*rows, ("dead time", self.dead_time.words(*times))]


def process_terms(fits: Fits) -> Process:
    """The terms of one input. They have no bounds where its noise is not known, and no value where it would
    only mislead."""
    terms = fitted_terms(fits)
    if fits.obstacle:
        return replace(terms, gain=_rough_gain(fits))
    fit = fits.best if fits.best.share >= FITS else fits.first_order
    if _is_guesswork(fit):
        return Process(
            "integrator" if fits.element.integrating else "first_order", fit=terms.fit, note=terms.note
        )
    if len(fit.form.shape) == WITH_LEAD and terms.form != "resonant" and fits.first_order.share < ROUGH_FIT:
        terms = replace(terms, time_constant=Bounded(), dead_time=Bounded())
    if not reaches_low_enough(fit):
        return replace(terms, gain=Bounded(), time_constant=Bounded())
    return terms


def fitted_terms(fits: Fits) -> Process:
    """As `process_terms`, with a value for each term of the form."""
    integrating = fits.element.integrating
    plain = Process("integrator" if integrating else "first_order")
    if fits.obstacle:
        return replace(plain, note=fits.obstacle)
    first, best = fits.first_order, fits.best
    if best.share < FITS:
        best = first
    if best is not first and best.form.damping < RESONANT:
        terms = _resonance(best)
    elif len(best.form.shape) == SECOND_ORDER:
        terms = replace(_two_lags(best, plain), fit=first.share)
        if fits.three_lags:
            hidden = _three_lags(fits.three_lags, plain)
            lag, dead_time = (
                terms.time_constant.moved(hidden.time_constant),
                terms.dead_time.moved(hidden.dead_time),
            )
            terms = replace(terms, time_constant=lag, dead_time=dead_time)
    elif len(best.form.shape) == THREE_LAGS:
        terms = replace(_three_lags(best, plain), fit=first.share)
    else:
        terms = _one_lag(first, plain)
        if terms.note and len(best.form.shape) == WITH_LEAD:
            kind = "an inverse response" if best.form.shape[LEAD] < 0 else "a lead"
            terms = replace(terms, note=f"{terms.note}; two lags and {kind} do fit")
    terms = replace(terms, gain=static_gain(fits, best))
    if _is_guesswork(best) or best.share < FITS or reaches_low_enough(best):
        return terms
    note = "the input does not reach low enough to show where the response settles: use a longer period"
    note += " or slower steps" if integrating else " or slower steps, or set `integrating`"
    return replace(terms, time_constant=Bounded(terms.time_constant.value), note=note)


def static_gain(fits: Fits, fit: Fit) -> Bounded:
    """By one of the forms; for an integrator, its rate."""
    gain = _gain(fit)
    if not reaches_low_enough(fit):
        return Bounded(gain.value)
    if len(fit.form.shape) == WITH_LEAD and None in (gain.low, gain.high) and not _why_no_bounds(fit):
        return Bounded()  # a lead lets the gain pass through zero, so not even its sign is known
    richer = fits.second_order if fit is fits.first_order else fits.three_lags
    if richer is None or len(fit.form.shape) > SECOND_ORDER:
        return gain
    # Another lag that the noise still hides would move the gain, so the bounds move with it.
    return gain.moved(_gain(richer))


def _rough_gain(fits: Fits) -> Bounded:
    """One or two terms fix no form, but the form most like the basis model has about the right gain."""
    if not 0 < fits.element.size < math.inf:
        return Bounded()
    fit = fits.first_order
    return Bounded(_gain(fit).value) if reaches_low_enough(fit) and not _is_guesswork(fit) else Bounded()


def reaches_low_enough(fit: Fit) -> bool:
    return 2 * math.pi * fit.element.band[0] * fit.form.slowest <= REACH


def _gain(fit: Fit) -> Bounded:
    """A gain errs in proportion where the scale is uncertain, and as a reciprocal where the lag is."""
    scale_error, error = _errors(fit, np.array([fit.statistic / energy(fit.statistic), fit.sensitivities[0]]))
    gain = fit.form.gain / _seconds(fit) if fit.form.integrating else fit.form.gain
    return Bounded.of(1, (1 - scale_error**2) / (1 + error), _above(error), unit=gain)


def _one_lag(fit: Fit, plain: Process) -> Process:
    form, rows = fit.form, fit.sensitivities[1:]
    together = rows[DEAD_TIME] + form.lag * rows[LOG_LAG]
    dead_time_error, lag_error, sum_error = _errors(fit, np.vstack([rows, together]))
    lag, dead_time = (
        _lag(fit, form.lag, lag_error),
        _dead_time(fit, form.dead_time, dead_time_error, lag_error),
    )
    # A lag that is too short to show is one more delay: the data knows their sum, which neither can exceed.
    most = max(form.dead_time, 0) + form.lag + SUM_ALLOWANCE * sum_error
    if lag_error > ROUGH_LAG and not _is_long(fit, most - form.dead_time):
        lag, dead_time = (each.at_most(most * _seconds(fit)) for each in (lag, dead_time))
    return replace(plain, time_constant=lag, dead_time=dead_time, fit=fit.share, note=_why_no_bounds(fit))


def _two_lags(fit: Fit, plain: Process) -> Process:
    """By Skogestad's half rule, which shares the second lag between time constant and dead time."""
    form, rows = fit.form, fit.sensitivities[1:]
    # Where the lags are near equal the rule has a corner, so its slope is taken across the damping's bounds.
    step = float(np.clip(np.nan_to_num(_errors(fit, rows[[LOG_DAMPING]])[0]), 1e-6, 1))
    dampings = form.damping * np.exp([-step, 0, step])
    main, second = two_lags(form.lag, dampings)

    def row_of(values: Array) -> Array:
        steepest = max(np.diff(values) / step, key=abs)
        result: Array = values[1] * rows[LOG_LAG] + steepest * rows[LOG_DAMPING]
        return result

    lag, added = main + second / 2, second / 2
    errors = _errors(fit, np.array([rows[DEAD_TIME] + row_of(added), row_of(lag) / lag[1]]))
    rate = fit.element.design.settings.sample_rate
    lags = f"the plant has two lags, of about {span(main[1], rate)} and {span(second[1], rate)}"
    return replace(
        plain,
        time_constant=_lag(fit, lag[1], errors[1]),
        dead_time=_dead_time(fit, form.dead_time + added[1], *errors),
        note=_why_no_bounds(fit) or f"{lags}: half of the second counts as time constant, half as dead time",
    )


def _three_lags(fit: Fit, plain: Process) -> Process:
    """The half rule again. The data bounds only the sum of so many lags, and not how it is shared out."""
    form, rate = fit.form, fit.element.design.settings.sample_rate
    lags = sorted([*map(float, two_lags(form.lag, form.damping)), form.shape[THIRD]], reverse=True)
    main, second, third = lags
    words = "the plant has three lags or more, of about {}, {} and {}".format(
        *(span(lag, rate) for lag in lags)
    )
    return replace(
        plain,
        time_constant=Bounded.of((main + second / 2) * _seconds(fit)),
        dead_time=Bounded.of(max(form.dead_time + second / 2 + third, 0) * _seconds(fit)),
        note=_why_no_bounds(fit) or f"{words}: one time constant and dead time only approximate it",
    )


def _resonance(fit: Fit) -> Process:
    form, errors = fit.form, _errors(fit, fit.sensitivities[1:])
    frequency = 1 / (2 * math.pi * form.lag * _seconds(fit))
    return Process(
        "resonant",
        dead_time=_dead_time(fit, form.dead_time, errors[DEAD_TIME], 0),
        frequency=Bounded.of(1, max(1 - errors[LOG_LAG], 0), _above(errors[LOG_LAG]), unit=frequency),
        damping=Bounded.of(
            1, max(1 - errors[LOG_DAMPING], 0), _above(errors[LOG_DAMPING]), unit=form.damping
        ),
        fit=fit.share,
        note=_why_no_bounds(fit),
    )


def _lag(fit: Fit, lag: float, error: float) -> Bounded:
    """The data sees the reciprocal of a long lag. Of a short one it may see only the square."""
    shortest = math.sqrt(max(1 - 2 * error, 0))
    if error < ROUGH_LAG and _is_long(fit, lag):
        shortest = 1 / (1 + error)
    return Bounded.of(1, shortest, _above(error), unit=lag * _seconds(fit))


def _is_long(fit: Fit, lag: float) -> bool:
    """Most of the response lies above this lag's corner frequency."""
    return 2 * math.pi * fit.element.middle_frequency * lag > 1


def _dead_time(fit: Fit, dead_time: float, error: float, lag_error: float) -> Bounded:
    """An uncertain short lag trades with the dead time, up to twice as far as the slope says."""
    later = error * 2 / (1 + math.sqrt(max(1 - 2 * lag_error, 0)))
    value = max(dead_time, 0)
    return Bounded.of(value, max(dead_time - error, 0), value + later, unit=_seconds(fit))


def _why_no_bounds(fit: Fit) -> str | None:
    if doubt := _why_unseen(fit):
        return doubt
    if fit.share < FITS:
        form = "first-order" if len(fit.form.shape) == FIRST_ORDER else "second-order"
        return f"a {form} form does not fit: it explains only {100 * max(fit.share, 0):.0f} % of the response"
    return "the data does not bound these values" if fit.element.spread is None else None


def _why_unseen(fit: Fit) -> str | None:
    """Why the statistic shows too little of the plant for any form."""
    element = fit.element
    if element.size < CLEAR_RESPONSE * element.noise_length(element.flips):
        return "the response to this input does not yet stand clear of the noise"
    if element.basis_fit < LEAST_BASIS_FIT:
        return (
            f"the model explains only {100 * max(element.basis_fit, 0):.0f} % of the output: "
            "choose another basis, or look for a nonlinearity"
        )
    if 2 * len(element.sketch.frequencies) <= len(fit.slopes) + 1:
        return "the input has too few frequencies to show whether the form fits"
    return None


def _is_guesswork(fit: Fit) -> bool:
    return fit.share < ROUGH_FIT or _why_unseen(fit) is not None


def _errors(fit: Fit, rows: Array) -> list[float]:
    """A bound on each row times the error of the element's target; NaN where none can be given."""
    if _why_no_bounds(fit):
        return [math.nan] * len(rows)
    form_error = HIDDEN_MISFIT * fit.misfit + LEAST_ERROR * fit.element.size
    return list(fit.chance(rows) + form_error * np.sqrt(energy(rows)))


def _above(error: float) -> float:
    """The factor up to a value's upper side, where it is the reciprocal that errs by this share."""
    return 1 / (1 - error) if error < 1 else math.nan


def _seconds(fit: Fit) -> float:
    """The length of a sample."""
    return fit.element.design.settings.scan
