"""Distribution-free bounds on the estimation error, by its rank among the sign flips.

The rows of a Hadamard matrix form a group under element-wise product. If the noise is independent between
blocks of periods and symmetric, any function of the true error therefore has a uniform rank among itself
and the same function of the K − 1 flips, and the j-th smallest flip bounds it with probability j/K.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import hadamard
from .arrays import TINY, Array, block_means, energy
from .design import Design

BLOCKS = 32
"""Flipping this few sums of adjacent periods keeps a bound when nearby periods are correlated."""
_FINER = 4
"""Where nothing hints at correlation, this many times more blocks give the same level with less scatter."""
_HINT = 1.25
"""In standard deviations of a lag-1 correlation."""


@dataclass(frozen=True, slots=True, eq=False)
class Spread:
    """The flips of the mean of N statistics, and the bounds that follow from them."""

    mean: Array
    blocks: Array
    """The coarse block means, less their mean."""
    flips: Array
    """Of the fine blocks. Those of the coarse blocks are among them."""
    confidence: float
    """The level attained."""
    correlated: bool
    floor: float
    """The error of rounding, below which no bound goes."""

    @classmethod
    def of(cls, x: Array, confidence: float, floor: float = 0.0) -> Self:
        """For rows `x`, a power of two of them."""
        count = min(len(x), max(BLOCKS, 1 << math.ceil(-math.log2(1 - confidence))))
        fine = block_means(x, min(len(x), _FINER * count))
        transformed = hadamard.transform(fine) / len(fine)
        fine -= transformed[0]
        coarse = block_means(fine, count)
        correlated = any(_correlation(blocks) * math.sqrt(blocks.size) > _HINT for blocks in (fine, coarse))
        attained = min(math.ceil(confidence * count), count - 1) / count
        return cls(transformed[0], coarse, transformed[1:], attained, correlated, floor)

    def radius(self) -> float:
        """A bound on the length of the error."""
        bound = self._bound(energy(self.flips), energy(self.blocks), _correlation(self.blocks))
        return max(float(bound), self.floor)

    def each(self, functions: Array) -> Array:
        """A bound on each row of `functions` times the error; each holds at the level on its own."""
        blocks = functions @ self.blocks.T
        correlation = np.vecdot(blocks[:, 1:], blocks[:, :-1]) / (energy(blocks) + TINY) + 1 / len(
            self.blocks
        )
        bounds = self._bound((functions @ self.flips.T) ** 2, blocks**2, correlation)
        result: Array = np.maximum(bounds, self.floor * np.sqrt(energy(functions)))
        return result

    def band(self, functions: Array) -> Array:
        """Bounds on each row of `functions`, real or complex, times the error, that all hold together."""
        scale = np.linalg.norm(functions, axis=1)
        standard = functions.T / (scale + TINY)
        blocks = self.blocks @ standard
        flips, largest = (abs(rows).max(axis=1, initial=0) ** 2 for rows in (self.flips @ standard, blocks))
        result: Array = scale * max(self._bound(flips, largest, _correlation(blocks)), self.floor)
        return result

    def _bound(self, flips: Array, blocks: Array, correlation: Any) -> Any:
        """The root of the j-th smallest squared flip, along the last axis; correlation only ever widens it.

        At a hint of correlation the coarse blocks' bound counts too, times the variance ratio of an AR(1)
        mean. On a step or a ramp that factor would overshoot, so it stops at the plant's whole movement.
        """
        fine, coarse = flips.shape[-1] + 1, blocks.shape[-1]
        bound = np.sort(flips)[..., round(self.confidence * fine) - 1]
        hint = self.correlated | (correlation * math.sqrt(coarse) > _HINT)
        if np.count_nonzero(hint):
            plain = np.sort(flips[..., fine // coarse - 1 :: fine // coarse])[
                ..., round(self.confidence * coarse) - 1
            ]
            correlation = np.minimum(np.maximum(correlation, 0), 0.95)
            widened = np.minimum(plain * (1 + correlation) / (1 - correlation), blocks.max(axis=-1))
            bound = np.maximum(bound, hint * np.maximum(plain, widened))
        return np.sqrt(bound)


def _correlation(centred: Array) -> float:
    """Between adjacent rows, pooled over the columns, less the bias of centring."""
    return float(np.vdot(centred[1:], centred[:-1]).real / (np.vdot(centred, centred).real + TINY)) + 1 / len(
        centred
    )


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """The ellipsoid (θ−θ̂)ᵀΦΦᵀ(θ−θ̂) ≤ radius2, which holds θ* with probability `confidence`."""

    confidence: float
    radius2: float
    relative: float
    """The radius as a share of the model's RMS output: the scale of `precision`."""
    _theta: Array = field(repr=False)
    _design: Design = field(repr=False)
    _periods: int = field(repr=False)

    def contains(self, theta: ArrayLike) -> bool:
        candidate = np.ravel(theta)
        if candidate.shape != self._theta.shape:
            raise ValueError(f"theta must hold {len(self._theta)} values, not {len(candidate)}")
        return bool(self._periods * energy(self._design.x_map @ (candidate - self._theta)) <= self.radius2)

    def matrix(self) -> Array:
        """ΦΦᵀ, less the directions that the input does not excite."""
        root = self._design.x_map
        result: Array = self._periods * root.T @ root
        return result
