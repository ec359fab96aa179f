"""Has the plant stood still? Tests on a run of statistics that spikes do not fool."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr

from ..arrays import Array, median, norm
from ..compiled import add, dot, kernel, ranked, squared_distance
from .scatter import Scatter

Shape = Literal["steady", "wanders", "step"]

_OUTLYING = 3.0
"""Deviations beyond this many times the usual length are cut back to it."""
_STEP_Z = 4.2
"""The best of all splits must be this significant to be a step: there are many to choose from."""
_WANDER_Z = 3.2
"""A correlation between adjacent rows this significant is a wander."""
_CALM_SIDES_Z = 1.5
"""Where the two sides of a step are still this correlated, it is a wander after all."""


@lru_cache(maxsize=256)
def chi_square_limit(freedom: float, z: float) -> float:
    """The quantile of χ²/freedom that is as rare as `z` standard deviations of a Gaussian."""
    return float(chdtri(freedom, ndtr(-z))) / freedom


def robust_centre(rows: Array) -> tuple[Array, Array]:
    """A centre that outliers do not move, and the deviations from it, cut to three times the usual length."""
    return _recentred(np.ascontiguousarray(rows), median(rows).copy())


@kernel
def _recentred(rows: Array, centre: Array) -> tuple[Array, Array]:
    count, rank = rows.shape
    deviations, lengths, mean = np.empty((count, rank)), np.empty(count), np.zeros(rank)
    for row in range(count):
        lengths[row] = math.sqrt(squared_distance(rows[row], centre))
    longest = _OUTLYING * ranked(lengths, count // 2 + 1, np.empty(count))
    for row in range(count):
        share = longest / lengths[row] if lengths[row] > longest else 1.0
        for direction in range(rank):
            deviations[row, direction] = share * (rows[row, direction] - centre[direction])
        add(deviations[row], 1 / count, mean)
    add(mean, 1.0, centre)
    for row in range(count):
        add(mean, -1.0, deviations[row])
    return centre, deviations


class Movement(NamedTuple):
    shape: Shape
    size: float
    """The distance between the earlier and the later plant, at the best split."""
    least: float
    """The part of that distance that noise cannot explain."""


STILL = Movement("steady", 0.0, 0.0)


def movement(rows: Array, floor: float) -> Movement:
    """Look for a step or a wander in eight or more rows. Nothing below `floor` counts."""
    count = len(rows)
    rows = rows + floor * _ripple(count)
    deviations = robust_centre(rows)[1]
    moments = Scatter.of(deviations)
    earlier, contrast = _best_split(deviations)
    limit = chi_square_limit(Scatter.of(deviations[1:] - deviations[:-1]).dimensions, _STEP_Z)
    stepped = contrast > limit * moments.stepwise
    if not stepped and moments.z < _WANDER_Z:
        return STILL
    sides = [robust_centre(side) for side in (rows[:earlier], rows[earlier:])]
    rest = np.concatenate([side[1] for side in sides])
    size = norm(sides[1][0] - sides[0][0])
    remaining = Scatter.of(rest)
    noise = math.sqrt(limit * (1 / earlier + 1 / (count - earlier)) * max(remaining.stepwise, 0.0))
    shape: Shape = "step" if stepped and remaining.z < _CALM_SIDES_Z else "wanders"
    return Movement(shape, size, max(size - noise, 0.0))


@lru_cache(maxsize=64)
def _ripple(count: int) -> Array:
    """It keeps the smaller side of a step visible where there is no noise at all."""
    return (np.arange(count) % 3 - 1.0)[:, None]


@kernel
def _best_split(deviations: Array) -> tuple[int, float]:
    """The number of rows before the likeliest step, with two or more on each side, and its energy."""
    count, rank = deviations.shape
    total, best, largest = np.zeros(rank), 2, 0.0
    for earlier in range(1, count - 1):
        add(deviations[earlier - 1], 1.0, total)
        contrast = dot(total, total) * count / (earlier * (count - earlier))
        if earlier > 1 and contrast > largest:
            best, largest = earlier, contrast
    return best, largest
