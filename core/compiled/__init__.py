"""The means to write the loops that run for every sample, which numba compiles."""

from .cache import kernel, step
from .shared import Integers, Matrices, Matrix, Shared, Vector
from .vectors import add, average, copy, dot, fill, multiply, squared_distance

__all__ = [
    "Integers",
    "Matrices",
    "Matrix",
    "Shared",
    "Vector",
    "add",
    "average",
    "copy",
    "dot",
    "fill",
    "kernel",
    "multiply",
    "squared_distance",
    "step",
]
