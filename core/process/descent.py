"""Levenberg–Marquardt for a few bounded parameters.

scipy's `least_squares` costs more for each step than a whole fit may here, and cannot try a batch of points
in one call.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import TINY, Array, energy

Batched = Callable[[Array], Array]
"""From rows of parameters to rows of values."""
DIFFERENCE = 1e-5
"""The step of a finite difference. The parameters are logarithms, ratios and times in samples."""
DAMPINGS = np.array([1e-12, 1e-6, 1e-4, 1e-2, 1e-1, 1.0, 10.0, 1e3])
"""From Gauss–Newton's step to a short one downhill. The others are tried where the first falls short."""
FLAT = 1e-9
"""A slope this small beside the residual is rounding, and must not be scaled up to a full step."""
MOST_STEPS = 40
GOOD_STEP = 0.5
"""Of the gain that the slopes promise."""
SETTLED = 1e-4
"""A step that gains less than this share of the sum of squares is the last."""


def linearised(function: Batched, point: Array) -> tuple[Array, Array]:
    """The function's value, and its slope along each parameter, one a row."""
    values = function(np.vstack([point, point + DIFFERENCE * np.eye(len(point))]))
    return values[0], (values[1:] - values[0]) / DIFFERENCE


def descend(
    residuals: Batched, starts: Array, low: Array, high: Array, negligible: float = 0.0
) -> tuple[Array, float]:
    """From the best of `starts`: the parameters with the least sum of squared residuals, and that sum.

    The search ends once a step would lower the sum by less than `negligible`.
    """
    point, cost = _best(residuals, np.clip(starts, low, high))
    for _ in range(MOST_STEPS):
        residual, slopes = linearised(residuals, point)
        uphill = slopes @ residual
        slopes[((point <= low) & (uphill > 0)) | ((point >= high) & (uphill < 0))] = 0
        lengths = np.sqrt(energy(slopes)) + FLAT * math.sqrt(cost) + TINY
        axes, strengths, directions = np.linalg.svd(slopes / lengths[:, None], full_matrices=False)
        reducible = directions @ residual
        promised = float(energy(reducible))
        if promised <= max(SETTLED * cost, negligible):
            break
        along = strengths * reducible / (strengths**2 + DAMPINGS[:, None])
        trials = np.clip(point - along @ axes.T / lengths, low, high)
        trial, trial_cost = _best(residuals, trials[:1])
        if not cost - trial_cost >= GOOD_STEP * promised:
            trial, trial_cost = _best(residuals, trials)
        settled = not cost - trial_cost > max(SETTLED * cost, negligible)
        if trial_cost < cost:
            point, cost = trial, trial_cost
        if settled:
            break
    return point, cost


def _best(residuals: Batched, points: Array) -> tuple[Array, float]:
    costs = energy(residuals(points))
    best = np.where(np.isnan(costs), np.inf, costs).argmin()
    return points[best], float(costs[best])
