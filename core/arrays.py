"""Names for the array types that the mathematics passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def energy(rows: Array) -> Array:
    """The squared length of each row of a real array."""
    result: Array = np.vecdot(rows, rows)
    return result
