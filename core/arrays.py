"""Small array operations that the mathematics shares."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TINY = 1e-300
"""Added to a denominator that is zero only where the numerator is too."""


def energy(rows: Array) -> Array:
    """The squared length of each row of a real array."""
    result: Array = np.vecdot(rows, rows)
    return result


def norm(vector: Array) -> float:
    """The length of a real vector, several times sooner than `np.linalg.norm`."""
    return math.sqrt(vector.dot(vector))


def every(flags: Array) -> Array:
    """For each row, whether all its flags are true."""
    result: Array = flags[:, 0] if flags.shape[1] == 1 else np.logical_and.reduce(flags, axis=1)
    return result


def median(values: Array) -> Any:
    """The upper median along the first axis; on short arrays, many times faster than `np.median`."""
    return np.sort(values, axis=0)[len(values) // 2]


def shorten(rows: Array, length: float) -> Array:
    """The rows, each scaled down to at most `length`."""
    energies = energy(rows)
    if energies.max() <= length**2:
        return rows
    result: Array = rows * np.minimum(length / (np.sqrt(energies) + TINY), 1.0)[:, None]
    return result


@lru_cache(maxsize=64)
def averager(count: int) -> Array:
    """The weights whose product with `count` values is their mean, which is far faster than `mean`."""
    return np.full(count, 1 / count)


def block_means(rows: Array, blocks: int) -> Array:
    """The means of equal runs of adjacent rows. `blocks` divides the number of rows."""
    size = len(rows) // blocks
    result: Array = averager(size) @ rows.reshape(blocks, size, -1)
    return result


def power_of_two(count: int) -> int:
    """The largest power of two that is at most `count`, or 0."""
    return 1 << count.bit_length() >> 1
