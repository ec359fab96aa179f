"""Distribution-free bounds on the estimation error, by its rank among the sign flips.

The rows of a Hadamard matrix form a group under element-wise product. If the noise is independent between
blocks of periods and symmetric, any function of the true error therefore has a uniform rank among itself
and the same function of the K − 1 flips, and the j-th smallest flip bounds it with probability j/K.

Where the blocks differ in their input, a flip at the true θ is f + M d, for the flip f at θ̂ and the
true error d. So each f is lengthened to the largest ‖d‖ for which ‖f + M d‖ ≥ ‖d‖ can hold. This is an
outer bound on Sign-Perturbed Sums with instruments. M is zero for an exactly periodic input.
"""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import TINY, Array, energy
from ..compiled import add, apply, column_energies, dot, kernel, multiply, ranked, step
from ..model.design import Design
from ..model.spectrum import flat
from . import hadamard

BLOCKS = 32
"""Flipping this few sums of adjacent periods keeps a bound when nearby periods are correlated."""
_FINER = 4
"""Where nothing hints at correlation, this many times more blocks give the same level with less scatter."""
_HINT = 1.25
"""In standard deviations of a lag-1 correlation."""
_MOST_CORRELATION = 0.95
_MOST_WIDENING = 4.0
_UNBOUNDED = 1e6
"""Stands for the stretch of a flip whose M is as large as the identity."""


@cache
def block_count(periods: int, confidence: float) -> int:
    """How many blocks are flipped, for a power-of-two number of periods."""
    return min(periods, _FINER * _coarse_count(confidence))


@cache
def _coarse_count(confidence: float) -> int:
    return max(BLOCKS, 1 << math.ceil(-math.log2(1 - confidence)))


@dataclass(slots=True, eq=False)
class Spread:
    """The flips of the mean of N statistics, and the bounds that follow from them."""

    mean: Array
    blocks: Array
    """The coarse block means, less their mean."""
    flips: Array
    """Of the fine blocks, one a column. Those of the coarse blocks are among them."""
    confidence: float
    """The level attained."""
    correlated: bool
    floor: float
    """The error of rounding, below which no bound goes; infinite where the data does not bound the model."""

    @classmethod
    def of(
        cls,
        values: Array,
        confidence: float,
        floor: float = 0.0,
        imbalance: Array | float = 0.0,
        shuffled: bool = False,
    ) -> Self:
        """From a power-of-two number of statistics, one a row.

        `imbalance` holds each block's A over the mean A, less the identity; or else the usual ‖M‖. With
        `shuffled` the blocks get their signs in a fixed random order, lest a row of signs keep time
        with a series of steps.
        """
        periods = len(values)
        count, fine_count = min(periods, _coarse_count(confidence)), block_count(periods, confidence)
        mean, flips, fine, coarse, correlated = _blocks(np.ascontiguousarray(values), fine_count, count)
        attained = min(math.ceil(confidence * count), count - 1) / count
        spread = cls(mean, coarse, flips, attained, correlated, floor)
        if isinstance(imbalance, np.ndarray) or imbalance:
            if shuffled and isinstance(imbalance, np.ndarray):
                order = _shuffle(count, fine_count // count)
                flips, imbalance = hadamard.transform(fine[order]).T[:, 1:] / fine_count, imbalance[order]
            stretches = _stretches(flips.T, imbalance)
            spread.flips = np.ascontiguousarray(flips * stretches)
            if np.count_nonzero(stretches < _UNBOUNDED) < round(attained * (len(stretches) + 1)):
                spread.floor = math.inf
        return spread

    def radius(self) -> float:
        """A bound on the length of the error."""
        flips = column_energies(self.flips, 1.0)
        return self._bound(flips, self.blocks if self.correlated else None)

    def each(self, functions: Array) -> Array:
        """A bound on each row of `functions` times the error; each holds at the level on its own."""
        functions = np.ascontiguousarray(functions)
        return _each(functions, self.flips, self.blocks, self.confidence, self.correlated, self.floor)

    def band(self, functions: Array) -> Array:
        """Bounds on each row of `functions`, real or complex, times the error, that all hold together."""
        scale = np.linalg.norm(functions, axis=1) + TINY
        standard = functions / scale[:, None]
        flips = abs(standard @ self.flips).max(axis=0, initial=0) ** 2
        blocks = self.blocks @ standard.T if self.correlated else None
        result: Array = scale * self._bound(flips, blocks, each_apart=True)
        return result

    def _bound(self, flips: Array, blocks: Array | None, each_apart: bool = False) -> float:
        """From squared flips, and from the coarse blocks in the same terms if they are correlated."""
        farthest = correlation = math.nan
        if blocks is not None:
            farthest = abs(blocks).max(initial=0) ** 2 if each_apart else energy(blocks).max()
            correlation = _correlation(flat(blocks).ravel(), len(blocks))
        bound = _squared_bound(flips, self.confidence, len(self.blocks), farthest, correlation)
        return max(math.sqrt(bound), self.floor)


@kernel
def _blocks(values: Array, fine_count: int, count: int) -> tuple[Array, Array, Array, Array, bool]:
    """The mean, the fine blocks' flips, the means of the fine and of the coarse blocks less that mean, and
    whether either kind hints at correlation."""
    rank = values.shape[1]
    fine, coarse, mean = np.zeros((fine_count, rank)), np.zeros((count, rank)), np.zeros(rank)
    _add_means(values, fine)
    _add_means(fine, mean.reshape((1, rank)))
    for block in range(fine_count):
        add(mean, -1.0, fine[block])
    _add_means(fine, coarse)

    tiles, flips = hadamard.tiles_of(fine), np.empty((rank, fine_count - 1))
    rows, share = tiles.shape[2], 1 / fine_count
    for tile in range(len(tiles)):
        for direction in range(rank):
            for row in range(0 if tile else 1, rows):
                flips[direction, tile * rows + row - 1] = share * tiles[tile, direction, row]
    correlated = (
        _correlation(fine.ravel(), fine_count) * math.sqrt(fine.size) > _HINT
        or _correlation(coarse.ravel(), count) * math.sqrt(coarse.size) > _HINT
    )
    return mean, flips, fine, coarse, correlated


@step
def _add_means(rows: Array, means: Array) -> None:
    """Of equal runs of adjacent rows."""
    run = len(rows) // len(means)
    for block in range(len(means)):
        for row in range(block * run, (block + 1) * run):
            add(rows[row], 1 / run, means[block])


@kernel
def _each(
    functions: Array, flips: Array, blocks: Array, confidence: float, correlated: bool, floor: float
) -> Array:
    count, bounds = len(blocks), np.empty(len(functions))
    projected, along = np.empty((len(functions), flips.shape[1])), np.empty(count)
    multiply(functions, flips, projected)
    pooled = _correlation(blocks.ravel(), count)
    for row in range(len(functions)):
        function, squares = functions[row], projected[row]
        for flip in range(len(squares)):
            squares[flip] *= squares[flip]
        farthest = correlation = math.nan
        if correlated:
            apply(blocks, 0, function, along)
            farthest, correlation = 0.0, max(_correlation(along, count), pooled)
            for block in range(count):
                farthest = max(farthest, along[block] ** 2)
        bound = _squared_bound(squares, confidence, count, farthest, correlation)
        bounds[row] = math.sqrt(max(bound, floor**2 * (dot(function, function) + TINY)))
    return bounds


@kernel
def _squared_bound(flips: Array, confidence: float, count: int, farthest: float, correlation: float) -> float:
    """The j-th smallest of the squared flips. With a `correlation`, it is at least that of the `count` coarse
    blocks times the variance ratio of an AR(1) mean.

    On a step or a ramp that ratio would overshoot, so it stops at the `farthest` block: the whole movement.
    """
    room = np.empty(len(flips))
    bound = ranked(flips, round(confidence * (len(flips) + 1)), room)
    if math.isnan(correlation):
        return bound
    coarse, finer = np.empty(count - 1), (len(flips) + 1) // count
    for flip in range(1, count):
        coarse[flip - 1] = flips[flip * finer - 1]
    plain = ranked(coarse, round(confidence * count), room)
    # One coarse flip that the data does not bound is no sign of correlation.
    plain = min(plain, _MOST_WIDENING * max(bound, farthest))
    ratio = 2 / (1 - min(correlation, _MOST_CORRELATION)) - 1
    return max(bound, plain, min(plain * ratio, farthest))


@cache
def _shuffle(coarse: int, finer: int) -> Array:
    """An order of the fine blocks that keeps those of each coarse one together."""
    rng = np.random.default_rng(0)
    blocks = np.arange(coarse * finer).reshape(coarse, finer)
    return rng.permuted(rng.permutation(blocks), axis=1).ravel()


def _stretches(flips: Array, imbalance: Array | float) -> Array:
    """For each flip f, the largest ‖d‖/‖f‖ with ‖f‖² + 2‖Mᵀf‖‖d‖ + ‖M‖²‖d‖² ≥ ‖d‖²."""
    if isinstance(imbalance, np.ndarray):
        mixing = np.ascontiguousarray(hadamard.transform(imbalance)[1:]) / len(imbalance)
        # The 32nd root of the trace of (MᵀM)¹⁶ lies just above ‖M‖, and needs no SVD.
        power = mixing.transpose(0, 2, 1) @ mixing
        for _ in range(3):
            power = power @ power
        norm = energy(power.reshape(len(power), -1)) ** (1 / 32)
        along = np.sqrt(energy((flips[:, None] @ mixing)[:, 0]) / (energy(flips) + TINY))
    else:
        return np.full(len(flips), 1 / (1 - imbalance) if imbalance < 1 else _UNBOUNDED)
    room = np.maximum(1 - norm**2, TINY)
    result: Array = np.fmin((along + np.sqrt(along**2 + room)) / room, _UNBOUNDED)
    return result


@kernel
def _correlation(centred: Array, count: int) -> float:
    """Between adjacent ones of `count` rows that lie end to end, less the bias of centring."""
    return dot(centred[len(centred) // count :], centred) / (dot(centred, centred) + TINY) + 1 / count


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
