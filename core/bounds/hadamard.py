"""The fast Walsh–Hadamard transform.

The Sylvester matrix H is a Kronecker product, so each of its factors acts on its own digit of the row index.
The rows are transformed in tiles that stay in the processor's cache, and the tiles are then combined. Within
a tile each pass moves its digit to the end. So all loops are long, however few the columns are, and each tile
comes out transposed.
"""

import numpy as np

from ..arrays import Array
from ..compiled import copy, kernel, step

_TILE_ROWS = 64


def transform(x: Array) -> Array:
    """H @ x for the Hadamard matrix H of order N = len(x), in O(N log N) and without forming H."""
    return tiles_of(_table(x)).transpose(0, 2, 1).reshape(x.shape)


def flips(x: Array) -> Array:
    """‖Σᵢ Hₖᵢ xᵢ‖²/N for k = 1 … N−1. Row 0 of H alone takes the mean, so they hold no trace of it."""
    return _row_energies(_table(x))[1:]


def _table(x: Array) -> Array:
    count = len(x)
    if count < 1 or count & (count - 1):
        raise ValueError(f"x must have a power-of-two number of rows, not {count}")
    return np.ascontiguousarray(x).reshape(count, -1)


@kernel
def tiles_of(x: Array) -> Array:
    """H @ x as (tiles, columns, rows of a tile)."""
    count, columns = x.shape
    rows = 1
    while 4 * rows <= min(count, _TILE_ROWS):
        rows *= 4
    size, source = rows * columns, x.ravel()
    result, spare = np.empty(count * columns), np.empty(size)
    for end in range(size, len(result) + 1, size):
        _transform_tile(source[end - size : end], rows, result[end - size : end], spare)
        # Four parts are combined as soon as they are complete, while they are still in the cache.
        span = 4 * size
        while end % span == 0:
            _combine_four(result[end - span : end])
            span *= 4
    if span // 4 < len(result):
        _combine_two(result)
    return result.reshape((count // rows, columns, rows))


@kernel
def _row_energies(x: Array) -> Array:
    tiles, energies, share = tiles_of(x), np.zeros(len(x)), 1 / len(x)
    count, columns, rows = tiles.shape
    for tile in range(count):
        part = energies[tile * rows :]
        for column in range(columns):
            for row in range(rows):
                part[row] += share * tiles[tile, column, row] ** 2
    return energies


@step
def _transform_tile(x: Array, rows: int, result: Array, spare: Array) -> None:
    """Of 1, 4, 16 or 64 rows. All three arrays are flat."""
    if rows == 1:
        copy(x, result)
    source, (target, other) = x, (spare, result) if rows == 16 else (result, spare)
    while rows > 1:
        quarter = len(x) // 4
        first, second, third, fourth = source, source[quarter:], source[2 * quarter :], source[3 * quarter :]
        for i in range(quarter):
            sums = _four(first[i], second[i], third[i], fourth[i])
            target[4 * i], target[4 * i + 1], target[4 * i + 2], target[4 * i + 3] = sums
        source, target, other, rows = target, other, target, rows // 4


@step
def _combine_four(x: Array) -> None:
    quarter = len(x) // 4
    first, second, third, fourth = x, x[quarter:], x[2 * quarter :], x[3 * quarter :]
    for i in range(quarter):
        first[i], second[i], third[i], fourth[i] = _four(first[i], second[i], third[i], fourth[i])


@step
def _combine_two(x: Array) -> None:
    first, second = x, x[len(x) // 2 :]
    for i in range(len(second)):
        first[i], second[i] = first[i] + second[i], first[i] - second[i]


@step
def _four(first: float, second: float, third: float, fourth: float) -> tuple[float, float, float, float]:
    """The transform of order four."""
    a, b, c, d = first + second, first - second, third + fourth, third - fourth
    return a + c, b + d, a - c, b - d
