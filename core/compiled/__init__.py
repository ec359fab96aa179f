"""The means to write the loops that run for every sample, which numba compiles."""

from .cache import kernel, step
from .shared import Integers, Matrices, Matrix, Shared, Vector
from .vectors import (
    add,
    add_rows,
    apply,
    average,
    column_energies,
    copy,
    dot,
    fill,
    multiply,
    multiply_add,
    ranked,
    squared_distance,
)

__all__ = [
    "Integers", "Matrices", "Matrix", "Shared", "Vector", "add", "add_rows", "apply", "average",
    "column_energies", "copy", "dot", "fill", "kernel", "multiply", "multiply_add", "ranked",
    "squared_distance", "step",
]  # fmt: skip
