"""Estimate each output afresh from the periods recorded so far."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, power_of_two
from ..bounds.steadiness import robust_centre
from ..estimation.aperiodic import AperiodicEstimator
from ..estimation.calibration import calibrate, stretches_of
from ..estimation.feedback import has_feedback
from ..estimation.periodic import PeriodicEstimator
from ..estimation.solution import solve
from ..estimation.weighting import FEWEST_PERIODS, Weighting, weigh
from ..excitation.framing import Fate, Periods
from ..model.design import Design
from ..settings import RegimeName, Settings
from .channel import Channel

_LEAST_LINK = 60.0
"""r moves u, and u moves y, only if the signal has this many times a sample's noise energy. Fitting the
filters to noise alone gives about one for each of their terms, and more where the noise comes in
bursts."""
_LEAST_LINK_A_TERM = 4.0
_CLEAR_RESPONSE = 1000.0
"""From this on, a longer record would hardly change the whitener or the instrument."""
_MOSTLY = 0.75
"""With spikes in this share of the blocks, no stretch between them is long enough to learn from."""


class Outcome(NamedTuple):
    """Of a lesson for one output of an input that need not repeat."""

    channel: Channel | None
    responds: bool = False
    clearly: bool = False
    obstacle: str | None = None
    spoilt: bool = False
    """The record is better forgotten."""


_MISLED = Outcome(None, obstacle="wild values have spoilt the first model; learning again", spoilt=True)


def relearn_periodic(
    design: Design, wave: Array, periods: Periods, output: int, regime: RegimeName | None, old: Channel | None
) -> Channel:
    """A first pass finds a model, whose residuals give the weights and the noise of the second."""
    earlier = old.estimator if old and isinstance(old.estimator, PeriodicEstimator) else None
    periods = periods.part(slice(int(periods.number.searchsorted(earlier.first if earlier else 0)), None))

    def replayed(design: Design, weighting: Weighting, x: Array | None, periods: Periods) -> Channel:
        weighted = design if weighting.weights is None else replace(design, weights=weighting.weights)
        estimator = PeriodicEstimator(weighted, output, wave, weighting.end_samples)
        if earlier:
            estimator.first, estimator.warmup = earlier.first, earlier.warmup
        if x is not None:
            estimator.adopt(x)
        estimator.preview(periods)
        channel = Channel(estimator, regime)
        channel.feed(periods, report=False)
        return channel

    weighting, trial = Weighting(None, design.period), periods._replace(fates=periods.fates.copy())
    window = replayed(design, weighting, None, trial).estimator.window
    if window.holds_a and len(window) >= FEWEST_PERIODS // 2:
        a = window.latest(len(window)).a
        assert a is not None
        stronger = design.without_drowned(np.mean((a - np.median(a, axis=0)) ** 2, axis=0).sum(axis=0))
        if stronger.rank < design.rank:
            return relearn_periodic(stronger, wave, periods, output, regime, old)
    x = None
    if len(window):
        rows = window.latest(power_of_two(len(window)))
        x = robust_centre(solve(rows, design.settings.confidence, alike=True).values)[0]
        if design.settings.offset and periods.size >= FEWEST_PERIODS:
            weighting = weigh(design, trial, output, x)
    return succeeding(old, replayed(design, weighting, x, periods))


def relearn_aperiodic(
    settings: Settings, periods: Periods, output: int, regime: RegimeName | None, old: Channel | None
) -> Outcome:
    had_feedback = bool(old and old.estimator.obstacle)
    stretches = stretches_of(settings, periods, output)
    found = calibrate(settings, stretches) if stretches else None
    if not found:
        return _MISLED if _rejects_the_present(periods, output) else Outcome(old, spoilt=had_feedback)
    calibration, evidence, fitted = found
    least = _LEAST_LINK + _LEAST_LINK_A_TERM * settings.parameters
    if evidence.instrument < least:
        obstacle = (
            "r moves, but u does not follow it. Check that the controller is in automatic, "
            "and that r is its signal"
        )
        return Outcome(None, obstacle=obstacle)
    estimator = AperiodicEstimator(calibration, output)
    if not settings.instruments:
        estimator.feedback = has_feedback(settings, fitted, had_feedback)
    channel = Channel(estimator, regime)
    periods.fates[:, output] = Fate.USED
    channel.feed(periods, report=False)
    estimator.untested = 0
    if _rejects_the_present(periods, output):
        return _MISLED
    responds, clearly = evidence.response > least, evidence.response > _CLEAR_RESPONSE
    return Outcome(succeeding(old, channel), responds, clearly, spoilt=estimator.feedback)


def _rejects_the_present(periods: Periods, output: int) -> bool:
    """A model of wild samples takes sound ones for wild, and so would keep them out of every later lesson."""
    latest = periods.fates[periods.size // 2 :, output]
    return bool(np.mean(latest == Fate.OUTLIER) > _MOSTLY)


def succeeding(old: Channel | None, new: Channel) -> Channel:
    """An alarm stays as it is."""
    if old:
        new.precision, new.margin = old.precision, old.margin
    return new
