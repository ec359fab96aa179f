"""From a window of statistics to θ̂, its certificate, its region and its fit."""

import math

import numpy as np

from . import hadamard
from .arrays import TINY, Array, averager, energy
from .certificate import Certificate
from .checks import check
from .design import Design
from .events import Quality
from .nominal import EXACT
from .region import Region, Spread
from .spectrum import flat
from .window import GAIN, LEVEL, NOISE, PERIOD, Window


def rounding(spectrum: Array, level: float) -> float:
    """The error that arithmetic alone may leave in the statistic of a period with this spectrum and mean."""
    return 10 * EXACT * math.sqrt(energy(flat(spectrum[1:]))) + 1e-14 * abs(level) * math.sqrt(len(spectrum))


def assess(design: Design, window: Window, periods: int, output: int) -> Quality:
    """The quality of the estimate from the window's latest `periods`, a power of two."""
    settings = design.settings
    x, notes = window.latest(periods)
    measured, covered = window.mean_spectrum(periods)
    levels = averager(periods) @ notes[:, LEVEL:]
    spread = Spread.of(x, settings.confidence, rounding(measured, levels[0]))
    theta = design.theta_map @ spread.mean
    power = float(energy(spread.mean))

    flips = hadamard.flips(x)
    noise = notes[1:, NOISE].copy()
    checks = check(x, noise, spread, design.freedom)
    epsilon = settings.epsilon or settings.precision**2 * periods * power

    radius = spread.radius()
    margins = np.where(design.determined, spread.each(design.theta_map), np.inf)
    relative = radius / math.sqrt(power) if power else math.inf

    # The mean period's residual is the misfit plus the noise that averaging has left.
    residual = measured - design.output(design.project(measured))
    recent = x[-min(periods, 512) :]
    steps = (recent[1:] - recent[:-1]).ravel()
    outside = max((noise[1 - len(recent) :].sum() - steps @ steps / 2) / (len(recent) - 1), 0.0)
    misfit = float(energy(flat(residual))) - outside / covered
    centred = float(energy(flat(measured[1:])))
    static = theta.reshape(-1, settings.order) @ design.static_gains @ levels[1:]
    return Quality(
        output=output,
        period=int(notes[-1, PERIOD]),
        periods=periods,
        theta=theta,
        offset=float(levels[0] - static) if settings.offset else 0.0,
        rank=design.rank,
        intervals=np.array([theta - margins, theta + margins]).T,
        significant=abs(theta) > margins,
        fit=1 - math.sqrt(max(misfit + outside / periods, 0) / (centred + TINY)),
        noise_rms=math.sqrt(noise @ notes[1:, GAIN] ** 2 / (periods - 1) / design.freedom),
        misfit_rms=math.sqrt(max(misfit, 0) / design.period),
        checks=checks,
        certificate=Certificate.of(flips, epsilon, settings.confidence, checks.objection),
        region=Region(spread.confidence, periods * radius**2, relative, theta, design, periods),
        flips=flips,
        _design=design,
        _spread=spread,
        _residual=residual,
        _levels=levels,
    )
