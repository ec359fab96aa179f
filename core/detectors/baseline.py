"""What is normal for one output."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import TINY, Array, block_means, energy, median, norm, power_of_two, shorten
from ..bounds.region import Spread
from ..bounds.scatter import Scatter
from ..bounds.steadiness import Movement, movement, robust_centre
from ..estimation.estimator import Estimator
from ..estimation.solution import solve
from ..estimation.window import INFORMATION, MISFIT, NOISE, Rows
from ..settings import Settings

NEGLIGIBLE = 1e-3
"""Noise below this share of the model's output is taken to be this large: its changes do not matter."""
_MOST_DEVIATIONS = 128
_FARTHEST_DEVIATION = 10.0
"""In usual lengths. A spike in the baseline must not put the bet on the rank out of reach."""
_CORRELATED_Z = 2.0
_MOST_CORRELATION = 0.98
_LOUDEST_BLOCK = 9.0
"""In a mean over blocks, none counts for more than this many times the median."""
_SLOW = 6
"""More refusals than a step causes: the plant is settling slowly, which shows only over a longer time."""
_SLOW_SHARE = 0.6
"""That is this share of all periods so far."""
_RESTLESS = 16
"""After this many, a wander up to `_WANDER` times the noise that turns back is taken to be part of the
noise."""
_WANDER = 1.5
_SLOW_NOISE, _MEMORIES = 0.5, 64
"""From that correlation on, a baseline must span that many times the noise's memory."""
_HARMLESS = 0.1
"""Noise below this share of the tolerance cannot pass for a drift, however slow it is."""
_LEAST_QUARTER = 0.05
"""Of the whole way, each quarter of a warm-up goes at least this share."""
_MOVEMENT_PARTS = 64


@dataclass(frozen=True, eq=False)
class Baseline:
    spread: Spread
    """Its mean is the plant's statistic."""
    radius: float
    deviations: Array
    """Of single periods from the centre; none where the periods are not alike."""
    scatter: float
    """The usual length of a period's score."""
    correlation: float
    """Between adjacent periods, or 0 where it is not significant."""
    variance: float
    """Of a score along one direction, once that correlation is removed."""
    noise: tuple[float, float]
    """The median and the ninth decile of a period's noise energy."""
    misfit: tuple[float, float]
    """The same for the misfit's energy, as a share of the output's."""
    misfit_error: float

    @classmethod
    def of(cls, estimator: Estimator, periods: int) -> Self:
        """From the latest periods, whether or not the plant stood still in them."""
        confidence = estimator.design.settings.confidence
        rows = estimator.window.latest(power_of_two(periods) if estimator.alike else periods)
        solution = solve(rows, confidence, estimator.alike)
        if estimator.alike:
            centre, deviations = robust_centre(solution.values)
            solution_without_outliers = solution._replace(values=centre + deviations)
            spread = solution_without_outliers.spread(confidence)
        else:
            spread = solution.spread(confidence)
            centre = spread.mean
        floor = NEGLIGIBLE * norm(centre) + math.sqrt(TINY)
        if estimator.alike:
            scatter, correlation, variance = _noise_of_periods(deviations, floor)
            deviations = shorten(solution.values[-_MOST_DEVIATIONS:] - centre, _FARTHEST_DEVIATION * scatter)
        else:
            scatter = max(_scatter_of_blocks(rows, centre), floor)
            deviations, correlation, variance = np.zeros((0, len(centre))), 0.0, scatter**2 / len(centre)

        notes = rows.notes[1:]
        noise, loud = np.maximum(np.quantile(notes[:, NOISE], [0.5, 0.9]), floor**2).tolist()
        shares = misfit_shares(notes, centre)
        if not estimator.alike and np.count_nonzero(shares) > len(shares) / 2:
            shares = shares[shares != 0]  # the others came before idle blocks had shown the noise
        low, misfit, high, top = np.quantile(shares, [0.25, 0.5, 0.75, 0.9]).tolist()
        error = (high - low) / math.sqrt(len(notes))
        return cls(
            spread,
            spread.radius(),
            deviations,
            scatter,
            correlation,
            variance,
            (noise, loud),
            (misfit, top),
            error,
        )

    @property
    def centre(self) -> Array:
        return self.spread.mean

    @property
    def size(self) -> float:
        return norm(self.centre)

    @property
    def misfit_share(self) -> float:
        """The misfit's RMS as a share of the output's."""
        return math.sqrt(max(self.misfit[0], 0))

    def narrowed(self, better: "Baseline") -> "Baseline":
        """With the centre of a surer baseline. The marks never rise, lest a slow decay be absorbed."""
        worse_fit = better.misfit[0] > self.misfit[0] + self.misfit_error
        fit = self if worse_fit else better
        return replace(
            better, noise=min(self.noise, better.noise), misfit=fit.misfit, misfit_error=fit.misfit_error
        )


def misfit_shares(notes: Array, x: Array) -> Array:
    """Each period's misfit energy, as a share of its output's under the model x."""
    result: Array = notes[:, MISFIT] / (
        notes[:, INFORMATION] * energy(x) + np.maximum(notes[:, MISFIT], 0) + TINY
    )
    return result


def periods_needed(baseline: Baseline, settings: Settings) -> int:
    """Loud noise that is slow to forget shows its size, and its correlation, only over many of its
    memories."""
    if (
        baseline.correlation < _SLOW_NOISE
        or baseline.scatter < _HARMLESS * settings.tolerance * baseline.size
    ):
        return 0
    return power_of_two(int(_MEMORIES / (1 - baseline.correlation)))


def stood_still(estimator: Estimator, baseline: Baseline, periods: int, refusals: int) -> bool:
    """Whether the plant moved by less than half the tolerance in the periods of a baseline.

    `refusals` counts the earlier tries, which are a quarter of a baseline apart.
    """
    tolerance, window = estimator.design.settings.tolerance * baseline.size, estimator.window
    if refusals >= _SLOW:
        periods = min(max(2 * periods, int(_SLOW_SHARE * window.count)), len(window))
    moved, values = _movement(estimator, baseline, periods)
    if moved.size > tolerance / (3 if refusals >= _SLOW else 2):
        return refusals >= _RESTLESS and moved.size <= _WANDER * baseline.scatter and not _one_way(values)
    if not 0 < refusals < _SLOW:
        return True
    # One of several tries can pass by luck. That a step is over shows in the longer run; a warm-up goes
    # on in it.
    longer, values = _movement(estimator, baseline, min(2 * periods, len(window)))
    return longer.size <= tolerance / 2 or not _one_way(values)


def _movement(estimator: Estimator, baseline: Baseline, periods: int) -> tuple[Movement, Array]:
    """In the latest periods, and the parts that it was judged on."""
    rows = estimator.window.latest(periods)
    if estimator.alike:
        parts = min(periods, _MOVEMENT_PARTS)
        values = block_means(rows.scores(baseline.centre)[periods % parts :], parts)
    else:
        values = solve(rows, estimator.design.settings.confidence, alike=False).values
    return movement(values, NEGLIGIBLE * baseline.size / 100), values


def _one_way(values: Array) -> bool:
    """Each quarter lies further than the one before, as in a warm-up."""
    quarters = block_means(values[len(values) % 4 :], 4)
    steps = np.diff(quarters, axis=0)
    whole = steps.sum(axis=0)
    return bool((steps @ whole > _LEAST_QUARTER * energy(whole)).all())


def _noise_of_periods(deviations: Array, floor: float) -> tuple[float, float, float]:
    """The scatter, the correlation and the variance of `Baseline`."""
    moments = Scatter.of(deviations)
    correlation = 0.0
    if moments.z > _CORRELATED_Z:
        # A short run shows less correlation than there is.
        doubt = 1 / math.sqrt(len(deviations) * moments.dimensions)
        correlation = min(moments.correlation + doubt, _MOST_CORRELATION)
    innovation = max(median(energy(deviations[1:] - correlation * deviations[:-1])), floor**2)
    return (
        max(math.sqrt(median(energy(deviations))), floor),
        correlation,
        float(innovation / moments.dimensions),
    )


def _scatter_of_blocks(rows: Rows, centre: Array) -> float:
    information = rows.notes[:, INFORMATION]
    variances = energy(rows.scores(centre)) / information
    return math.sqrt(
        np.minimum(variances, _LOUDEST_BLOCK * median(variances)) @ information / information.sum()
    )
