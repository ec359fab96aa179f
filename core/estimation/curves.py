"""The measured output beside the model's, for plots."""

import numpy as np

from ..arrays import Array
from ..events import MeanPeriod
from ..excitation.framing import Fate, Periods
from ..model.design import Design
from ..model.spectrum import to_wave
from ..settings import Settings
from .whitening import basis_terms


def mean_period(design: Design, x: Array, mean_output: Array, levels: Array) -> MeanPeriod:
    settings = design.settings
    u_levels = levels[1:] if settings.offset else 0.0
    y_level = levels[0] if settings.offset and not settings.integrating else 0.0
    modelled = x @ design.directions + y_level
    u = to_wave(design.spectrum, design.period).T + u_levels
    return MeanPeriod(u, modelled + design.residual(mean_output), modelled)


def latest_stretch(settings: Settings, periods: Periods, output: int, theta: Array) -> MeanPeriod:
    """The latest unbroken samples beside the model's, which are given the same mean and any same ramp."""
    known = periods.part(periods.fates[:, output] < Fate.BAD_OUTPUT)
    signals = known.part(known.stretches()[-1] if known.size else slice(0)).signals()
    u, y = signals[: settings.inputs], signals[settings.inputs + output]
    if not len(y):
        return MeanPeriod(u.T, y, y)
    modelled = theta @ basis_terms(settings, u - u[:, :1] if settings.offset else u)
    if settings.integrating:
        modelled = modelled.cumsum()
    if settings.offset:
        time = np.arange(len(y))
        modelled += np.polynomial.Polynomial.fit(time, y - modelled, int(settings.integrating))(time)
    return MeanPeriod(u.T, y, modelled)
