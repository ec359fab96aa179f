"""θ̂ = (ΣAᵢ)⁻¹ Σbᵢ on some rows, in the form that the bounds need. Nothing is iterated."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, averager, energy, power_of_two
from ..bounds.region import BLOCKS, Spread, block_count
from ..compiled import add, kernel
from .window import INFORMATION, Rows

BALANCED = 0.1
"""Where the Frobenius norm of M is usually below this, its usual size serves for every flip."""
_LARGEST_RANK = 128
"""It does so too above this rank, where a product of matrices for each flip would take seconds."""


class Solution(NamedTuple):
    values: Array
    """One estimate of x for each of a power-of-two number of equal parts of the data. Their mean is x̂."""
    imbalance: Array | float
    """As `Spread.of` takes it."""
    shuffled: bool = False

    def spread(self, confidence: float, floor: float = 0.0) -> Spread:
        return Spread.of(self.values, confidence, floor, self.imbalance, self.shuffled)


def solve(rows: Rows, confidence: float, alike: bool) -> Solution:
    """Periods that are `alike` are the parts, so there must be a power of two of them.

    Others are gathered into parts of about equal information, which the instrument alone decides.
    """
    if rows.a is None:
        return Solution(rows.b, 0.0)
    return _of_periods(rows, rows.a, confidence) if alike else _of_blocks(rows, rows.a, confidence)


def _of_periods(rows: Rows, a: Array, confidence: float) -> Solution:
    count, rank = rows.b.shape
    mean_a = (rows.runs / count @ a.reshape(len(a), -1)).reshape(rank, rank)
    inverse = _inverse(mean_a)
    x = inverse @ (averager(count) @ rows.b)
    values = rows.scores(x) @ inverse.T
    values += x
    size = _usual_mixing(a - mean_a, rows.runs, inverse)
    if size < BALANCED or rank > _LARGEST_RANK:
        return Solution(values, _spectral(size, rank))
    edges = np.arange(0, count + 1, count // block_count(count, confidence))
    return Solution(values, inverse @ _parts(a, rows.runs, edges) - np.eye(rank))


def _of_blocks(rows: Rows, a: Array, confidence: float) -> Solution:
    count, rank = rows.b.shape
    edges = _equal_information(rows.notes[:, INFORMATION], confidence)
    part_a, part_b = _parts(a, rows.runs, edges), _parts(rows.b, np.ones(count, np.int64), edges)
    mean_a = part_a.mean(axis=0)
    inverse = _inverse(mean_a)
    x = inverse @ part_b.mean(axis=0)
    values = x + (part_b - part_a @ x) @ inverse.T
    if rank > _LARGEST_RANK:
        return Solution(values, _spectral(_usual_mixing(a - mean_a, rows.runs, inverse), rank))
    return Solution(values, inverse @ part_a - np.eye(rank), shuffled=True)


def _parts(means: Array, runs: Array, edges: Array) -> Array:
    """The sums over the periods between edges, each divided by the mean number of periods in a part."""
    sums = _sums_between(means.reshape(len(means), -1), runs, edges)
    result: Array = sums.reshape(-1, *means.shape[1:]) * (len(sums) / runs.sum())
    return result


def _spectral(frobenius: float, rank: int) -> float:
    """A random matrix's spectral norm is about 2/√rank of its Frobenius norm."""
    return frobenius * min(2 / math.sqrt(rank), 1)


def _inverse(matrix: Array) -> Array:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(matrix)


def _usual_mixing(differences: Array, runs: Array, inverse: Array) -> float:
    """About the RMS of M's Frobenius norm over all signs."""
    total = float(energy(differences.reshape(len(runs), -1)) @ runs**2)
    return math.sqrt(total * float(np.vdot(inverse, inverse)) / len(inverse)) / int(runs.sum())


def _equal_information(information: Array, confidence: float) -> Array:
    """The edges of the parts. A period is never split, so a part may be empty, which only widens a bound."""
    total = information.cumsum()
    as_good_as = int(total[-1] ** 2 / float(information @ information))
    parts = block_count(min(max(power_of_two(as_good_as), BLOCKS), power_of_two(len(total))), confidence)
    middles = total - information / 2
    return np.searchsorted(middles, np.linspace(0, total[-1], parts + 1))


@kernel
def _sums_between(means: Array, runs: Array, edges: Array) -> Array:
    """The sums over the periods between edges, from the means of runs of them, one a row."""
    sums = np.zeros((len(edges) - 1, means.shape[1]))
    run, run_end, period = 0, runs[0], 0
    for part in range(len(sums)):
        while period < edges[part + 1]:
            while run_end <= period:
                run, run_end = run + 1, run_end + runs[run + 1]
            count = min(run_end, edges[part + 1]) - period
            add(means[run], float(count), sums[part])
            period += count
    return sums
