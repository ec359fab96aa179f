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
"""Flipping this few sums of adjacent periods keeps the bound when nearby periods are correlated."""


@dataclass(frozen=True, slots=True, eq=False)
class Spread:
    """The flips of the mean of N statistics, and the bounds that follow from them."""

    mean: Array
    blocks: Array
    """The K block means, less their mean."""
    flips: Array
    rank: int
    """j."""
    floor: float
    """The error of rounding, below which no bound goes."""

    @classmethod
    def of(cls, x: Array, confidence: float, floor: float = 0.0) -> Self:
        """For rows `x`, a power of two of them."""
        count = min(len(x), max(BLOCKS, 1 << math.ceil(-math.log2(1 - confidence))))
        blocks = block_means(x, count)
        transformed = hadamard.transform(blocks) / count
        rank = min(math.ceil(confidence * count), count - 1)
        return cls(transformed[0], blocks - transformed[0], transformed[1:], rank, floor)

    @property
    def confidence(self) -> float:
        """The level attained."""
        return self.rank / len(self.blocks)

    def radius(self) -> float:
        """A bound on the length of the error."""
        blocks = energy(self.blocks)
        lagged = np.vdot(self.blocks[1:], self.blocks[:-1])
        return max(float(self._bound(energy(self.flips), blocks, lagged, blocks.sum())), self.floor)

    def each(self, functions: Array) -> Array:
        """A bound on each row of `functions` times the error; each holds at the level on its own."""
        blocks = self.blocks @ functions.T
        squares, lagged = blocks**2, np.vecdot(blocks[1:], blocks[:-1], axis=0)
        bounds = self._bound((self.flips @ functions.T) ** 2, squares, lagged, squares.sum(axis=0))
        result: Array = np.maximum(bounds, self.floor * np.sqrt(energy(functions)))
        return result

    def band(self, functions: Array) -> Array:
        """Bounds on each row of `functions`, real or complex, times the error, that all hold together."""
        scale = np.linalg.norm(functions, axis=1)
        standard = functions.T / (scale + TINY)
        blocks = self.blocks @ standard
        flips, squares = abs(self.flips @ standard) ** 2, abs(blocks) ** 2
        lagged = np.vdot(blocks[1:], blocks[:-1]).real
        bound = self._bound(
            flips.max(axis=1, initial=0), squares.max(axis=1, initial=0), lagged, squares.sum()
        )
        result: Array = scale * max(bound, self.floor)
        return result

    def _bound(self, flips: Array, blocks: Array, lagged: Any, total: Any) -> Any:
        """The root of the j-th smallest squared flip, widened for correlation that is left between blocks.

        The factor is the variance ratio of an AR(1) mean. On a step or a ramp it would overshoot, so the
        widening stops at the farthest block: the plant's whole movement.
        """
        plain = np.sort(flips, axis=0)[self.rank - 1]
        correlation = np.minimum(np.maximum(lagged / (total + TINY) + 1 / len(blocks), 0), 0.95)
        widened = np.minimum(plain * (1 + correlation) / (1 - correlation), blocks.max(axis=0))
        return np.sqrt(np.maximum(plain, widened))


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
        return self._periods * root.T @ root
