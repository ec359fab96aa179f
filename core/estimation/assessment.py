"""From a window of statistics to θ̂, its certificate, its region and its fit."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array, averager, norm
from ..bounds import hadamard
from ..bounds.assumptions import Checks, PeriodNoise, check, check_steadiness
from ..bounds.certificate import Certificate
from ..bounds.region import Region, Spread
from ..bounds.scatter import Scatter
from ..compiled import add, average, dot, kernel
from ..events import Quality
from ..excitation.framing import Periods
from ..excitation.nominal import EXACT
from ..model.basis import static_gains
from ..model.design import Design
from ..settings import RegimeName
from .curves import latest_stretch, mean_period
from .solution import solve
from .window import INFORMATION, LEVEL, MISFIT, NOISE, PERIOD, Rows

_MOST_PERIODS = 512
"""The scatter of x is taken on this many of the latest periods. The noise and the blocks cover them all."""
_UNEQUAL = "the input differs from one period to the next"


class Target(NamedTuple):
    """What the plant is held against."""

    x: Array
    spread: Spread | None
    """Its own uncertainty; None for a reference."""
    limit: float
    """The distance from x that is no drift."""
    noise_rms: float
    fit: float


class Findings(NamedTuple):
    """What a window shows, in the terms of x."""

    period: int
    periods: int
    levels: Array
    """The means of the output and of each input."""
    spread: Spread
    flips: Array
    checks: Checks
    withheld: str | None
    fit: float
    noise_rms: float
    misfit_rms: float
    shown: Array | Periods
    """For plots: the mean period of the output, or else the latest blocks as they came."""


def rounding(swing: float, level: float, period: int) -> float:
    """The error that arithmetic alone may leave in the statistic of a period with this length and mean."""
    return 10 * EXACT * swing + 1e-14 * abs(level) * math.sqrt(period)


def examine_periods(
    design: Design, rows: Rows, all_notes: Array, mean_output: Array, covered: int
) -> Findings:
    """For a periodic probe. `all_notes` are on every period still known, as a spike may show in any."""
    settings, periods = design.settings, len(rows.b)
    latest = min(periods, _MOST_PERIODS)
    levels, mean_noise, latest_noise, dispersion = _sum_up(all_notes, periods, latest)
    swing, unexplained = _fit_of(mean_output, design.directions)
    solution = solve(rows, settings.confidence, alike=True)
    floor = rounding(swing, levels.item(0), design.period)
    spread = solution.spread(settings.confidence, floor)

    scatter = Scatter.of(solution.values[-latest:], spread.mean)
    outside = max(latest_noise - scatter.stepwise, 0.0)
    checks = check(scatter, PeriodNoise(design.freedom, len(all_notes) - 1, dispersion, outside), spread)
    # The mean period's residual is the misfit plus the noise that averaging has left.
    misfit = unexplained - outside / covered
    return Findings(
        int(all_notes.item(-1, PERIOD)),
        periods,
        levels,
        spread,
        hadamard.flips(solution.values),
        checks,
        withheld=checks.objection or (_UNEQUAL if isinstance(solution.imbalance, np.ndarray) else None),
        fit=1 - math.sqrt(max(misfit + outside / periods, 0) / (swing**2 + TINY)),
        noise_rms=math.sqrt(mean_noise / design.freedom),
        misfit_rms=math.sqrt(max(misfit, 0) / design.period),
        shown=mean_output,
    )


@kernel
def _sum_up(notes: Array, periods: int, latest: int) -> tuple[Array, float, float, float]:
    """The mean levels and noise of the last `periods`, the mean noise of the `latest`, and the dispersion of
    all the noise. A period's noise is its difference from the one before, so the first one's is left out."""
    count, levels = len(notes), np.empty(notes.shape[1] - LEVEL)
    for signal in range(len(levels)):
        levels[signal] = average(notes[count - periods :, LEVEL + signal])
    noise = np.empty(count - 1)
    for row in range(count - 1):
        noise[row] = notes[row + 1, NOISE]
    mean = average(noise) + TINY
    dispersion = dot(noise, noise) / len(noise) / mean / mean - 1
    return levels, average(noise[count - periods :]), average(noise[count - latest :]), dispersion


@kernel
def _fit_of(wave: Array, directions: Array) -> tuple[float, float]:
    """The length of a wave less its mean, and the energy of its part outside some orthonormal directions."""
    residual, level, swing = np.empty(len(wave)), average(wave), 0.0
    for t in range(len(wave)):
        residual[t] = wave[t]
        swing += (wave[t] - level) ** 2
    for direction in range(len(directions)):
        add(directions[direction], -dot(directions[direction], wave), residual)
    return math.sqrt(swing), dot(residual, residual)


def examine_blocks(design: Design, rows: Rows, misfit_share: float, shown: Periods) -> Findings:
    """For any other input. The noise, the misfit and the fit are those of the whitened signals."""
    settings, blocks = design.settings, len(rows.b)
    solution = solve(rows, settings.confidence, alike=False)
    parts, means = len(solution.values), averager(blocks) @ rows.notes
    size = norm(averager(parts) @ solution.values)
    spread = solution.spread(settings.confidence, rounding(size, means[LEVEL], 1))
    misfit = max(means[MISFIT], misfit_share * means[NOISE])
    return Findings(
        int(rows.notes[-1, PERIOD]),
        blocks,
        means[LEVEL:],
        spread,
        hadamard.flips(solution.values) * (blocks / parts),
        check_steadiness(spread),
        withheld=_UNEQUAL,
        fit=1 - math.sqrt(misfit / (means[INFORMATION] * size**2 + misfit + TINY)),
        noise_rms=math.sqrt(max(means[NOISE] - misfit, 0) / settings.period),
        misfit_rms=math.sqrt(misfit / settings.period),
        shown=shown,
    )


def quality_of(
    design: Design, found: Findings, output: int, regime: RegimeName | None, target: Target | None
) -> Quality:
    settings, spread, levels, periods = design.settings, found.spread, found.levels, found.periods
    radius, length = spread.radius(), norm(spread.mean)
    epsilon = settings.epsilon or periods * (settings.precision * length) ** 2
    relative = radius / length if 0 < length < math.inf else math.inf
    theta = design.theta_map.dot(spread.mean)
    intervals, significant = _intervals(theta, spread.each(design.theta_map), design.unbounded)
    static = (
        theta.reshape(-1, settings.order).dot(static_gains(settings.pole, settings.order)).dot(levels[1:])
    )
    size = (norm(target.x) if target else 0.0) or math.nan
    return Quality(
        output=output,
        period=found.period,
        periods=periods,
        theta=theta,
        offset=float(levels[0] - static) if settings.offset else 0.0,
        rank=design.rank,
        intervals=intervals,
        significant=significant,
        fit=found.fit,
        noise_rms=found.noise_rms,
        misfit_rms=found.misfit_rms,
        checks=found.checks,
        certificate=Certificate.of(found.flips, epsilon, settings.confidence, found.withheld),
        region=Region(spread.confidence, periods * radius**2, relative, theta, design, periods),
        flips=found.flips,
        _design=design,
        _spread=spread,
        _mean_output=None if isinstance(found.shown, Periods) else found.shown,
        _period=(
            partial(latest_stretch, settings, found.shown, output, theta)
            if isinstance(found.shown, Periods)
            else partial(mean_period, design, spread.mean, found.shown, levels)
        ),
        drift=norm(spread.mean - target.x) / size if target else None,
        drift_limit=target.limit / size if target else None,
        regime=regime,
        _baseline=target.x if target else None,
        _baseline_spread=target.spread if target else None,
        baseline_noise_rms=target.noise_rms if target else None,
        baseline_fit=target.fit if target else None,
    )


@kernel
def _intervals(theta: Array, bounds: Array, unbounded: Array) -> tuple[Array, Array]:
    """Each coefficient's limits, and whether they exclude zero."""
    limits, significant = np.empty((len(theta), 2)), np.empty(len(theta), np.bool_)
    for term in range(len(theta)):
        margin = bounds[term] + unbounded[term]
        limits[term, 0], limits[term, 1] = theta[term] - margin, theta[term] + margin
        significant[term] = abs(theta[term]) > margin
    return limits, significant
