"""Second moments of a run of statistics."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..arrays import TINY, Array
from ..compiled import average, dot, kernel, multiply


class Scatter(NamedTuple):
    rows: int
    total: float
    """Of their energies."""
    dispersion: float
    """The variance of those energies, over the square of their mean."""
    stepwise: float
    """Half the mean energy of the difference of adjacent rows."""
    concentration: float
    """Σᵢⱼ (rowᵢ·rowⱼ)² over the square of `total`."""
    dimensions: float
    """The number of equally strong directions that would vary as these rows do."""
    correlation: float
    """Between adjacent rows, pooled over the directions."""
    z: float
    """That correlation in standard deviations of its value over all orders of the rows."""

    @classmethod
    def of(cls, rows: Array, centre: Array | None = None) -> Self:
        """About `centre`, or about zero."""
        centre = np.zeros(rows.shape[1]) if centre is None else centre
        return cls._make(_moments(np.ascontiguousarray(rows), centre))


@kernel
def _moments(rows: Array, centre: Array) -> tuple[int, float, float, float, float, float, float, float]:
    count, rank = rows.shape
    centred, lengths = np.empty((count, rank)), np.empty(count)
    for row in range(count):
        for direction in range(rank):
            centred[row, direction] = rows[row, direction] - centre[direction]
    for row in range(count):
        lengths[row] = dot(centred[row], centred[row])
    total = count * average(lengths) + TINY
    own_share = dot(lengths, lengths) / total / total
    lagged = dot(centred.ravel()[rank:], centred.ravel())
    stepwise = (total - lagged - (lengths[0] + lengths[-1]) / 2) / max(count - 1, 1)

    gram = np.empty((min(rank, count), min(rank, count)))
    if rank < count:
        multiply(centred.T, centred, gram)
    else:
        multiply(centred, centred.T, gram)
    concentration = dot(gram.ravel(), gram.ravel()) / total / total
    overlap = max(concentration - own_share, 0.5 / rank)
    correlation = lagged / total + 1 / count
    z = correlation * math.sqrt(count / overlap)
    return count, total, count * own_share - 1, stepwise, concentration, max(1 / overlap, 1.0), correlation, z
