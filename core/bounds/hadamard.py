"""The fast Walsh–Hadamard transform.

The Sylvester matrix H is a Kronecker product, so each of its factors acts on its own digit of the row index.
Each pass transforms the leading digit and moves it to the end. So all its loops are long, however few
the columns are, and the result comes out transposed.
"""

import numpy as np

from ..arrays import Array
from ..compiled import column_energies, copy, kernel, step


def transform(x: Array) -> Array:
    """H @ x for the Hadamard matrix H of order N = len(x), in O(N log N) and without forming H."""
    count = len(x)
    if count < 1 or count & (count - 1):
        raise ValueError(f"x must have a power-of-two number of rows, not {count}")
    return _transposed(x.ravel(), count).T.reshape(x.shape)


def flips(transformed: Array) -> Array:
    """‖Σᵢ Hₖᵢ xᵢ‖²/N for k = 1 … N−1, from H @ x. Row 0 alone takes the mean, so they hold no trace of it."""
    return column_energies(transformed.T, 1 / len(transformed))[1:]


@step
def transform_into(x: Array, count: int, result: Array, spare: Array) -> None:
    """(H @ x)ᵀ for `count` rows. All three arrays are flat."""
    passes = 0
    while 4**passes < count:
        passes += 1
    source, (target, other) = x, (result, spare) if passes % 2 else (spare, result)
    if not passes:
        copy(x, result)
    while count > 1:
        if count == 2:
            _pass_of_two(source, target)
        else:
            _pass_of_four(source, target)
        source, target, other, count = target, other, target, count // 4


@kernel
def _transposed(x: Array, count: int) -> Array:
    result = np.empty(len(x))
    transform_into(x, count, result, np.empty(len(x)))
    return result.reshape((len(x) // count, count))


@step
def _pass_of_two(x: Array, result: Array) -> None:
    half = len(x) // 2
    first, second = x[:half], x[half:]
    for i in range(half):
        a, b = first[i], second[i]
        result[2 * i], result[2 * i + 1] = a + b, a - b


@step
def _pass_of_four(x: Array, result: Array) -> None:
    quarter = len(x) // 4
    first, second, third, fourth = x[:quarter], x[quarter:], x[2 * quarter :], x[3 * quarter :]
    for i in range(quarter):
        a, b, c, d = first[i] + second[i], first[i] - second[i], third[i] + fourth[i], third[i] - fourth[i]
        result[4 * i], result[4 * i + 1], result[4 * i + 2], result[4 * i + 3] = a + c, b + d, a - c, b - d
