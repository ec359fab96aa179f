"""Plain loops over vectors. numpy's own operations would make arrays, and take far longer to compile."""

import math
from typing import Any

import numpy as np
from llvmlite.ir import FunctionType
from numba import float64
from numba.extending import intrinsic

from ..arrays import Array
from .cache import kernel, step


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(_: Any, factor: Any, value: Any, term: Any) -> Any:
    """factor × value + term as one instruction, which the compiler cannot split to share the product."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = [value.type for value in values]
        fused = builder.module.declare_intrinsic("llvm.fmuladd", kinds[:1], FunctionType(kinds[0], kinds))
        return builder.call(fused, values)

    return float64(float64, float64, float64), write


@step
def dot(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@step
def average(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total / len(x)


@step
def squared_distance(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - y[i]) * (x[i] - y[i])
    return total


@step
def copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@step
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@step
def add(source: Array, factor: float, target: Array) -> None:
    """target += factor × source."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@step
def add_rows(rows: Array, weights: Array, factor: float, target: Array) -> None:
    """target += factor × weights @ rows. Four rows at once take hardly longer than one."""
    fours = len(weights) // 4 * 4
    for row in range(0, fours, 4):
        a, b, c, d = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        first, second, third, fourth = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
        for i in range(len(target)):
            target[i] += factor * (a * first[i] + b * second[i] + c * third[i] + d * fourth[i])
    for row in range(fours, len(weights)):
        add(rows[row], factor * weights[row], target)


@kernel
def multiply(left: Array, right: Array, product: Array) -> None:
    """Of two matrices, by BLAS, which only a kernel can call."""
    np.dot(left, right, product)


@step
def apply(matrix: Array, start: int, x: Array, product: Array) -> None:
    """product = matrix @ x, on its columns from `start`. Four rows at once take hardly longer than one."""
    fours = len(matrix) // 4 * 4
    for row in range(0, fours, 4):
        first, second = matrix[row, start:], matrix[row + 1, start:]
        third, fourth = matrix[row + 2, start:], matrix[row + 3, start:]
        a = b = c = d = 0.0
        for i in range(len(x)):
            a, b, c, d = a + first[i] * x[i], b + second[i] * x[i], c + third[i] * x[i], d + fourth[i] * x[i]
        product[row], product[row + 1], product[row + 2], product[row + 3] = a, b, c, d
    for row in range(fours, len(matrix)):
        product[row] = dot(x, matrix[row, start:])


@step
def ranked(values: Array, rank: int, largest: Array) -> float:
    """The `rank`-th smallest, from 1, with NaN as the largest. `largest` is room for as many values."""
    size = len(values) - rank + 1
    fill(largest[:size], -math.inf)
    for index in range(len(values)):
        if values[index] <= largest[0]:
            continue
        # They form a heap with the least at its top, which this value replaces and sinks from.
        value, place = math.inf if math.isnan(values[index]) else values[index], 0
        while 2 * place + 1 < size:
            child = 2 * place + 1
            if child + 1 < size and largest[child + 1] < largest[child]:
                child += 1
            if value <= largest[child]:
                break
            largest[place], place = largest[child], child
        largest[place] = value
    return float(largest[0])


@kernel
def column_energies(table: Array, factor: float) -> Array:
    """The squared length of each column, times `factor`."""
    energies = np.zeros(table.shape[1])
    for row in range(len(table)):
        for column in range(len(energies)):
            energies[column] += factor * table[row, column] ** 2
    return energies
