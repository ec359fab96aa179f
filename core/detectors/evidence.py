"""The wealth of a gambler who starts afresh whenever behind: an e-detector (Shin, Ramdas and Rinaldo).

If each factor has mean at most 1 while nothing has changed, Wᵢ = max(Wᵢ₋₁, 1)·factorᵢ reaches L no more than
once in L periods on average, however long it is watched.
"""

import numpy as np

from ..arrays import Array


def log_wealth(start: Array | float, log_factors: Array) -> Array:
    """log max(Wᵢ, 1) after each factor along the last axis, from its value `start` before the first."""
    total = log_factors.cumsum(axis=-1)
    result: Array = total - np.minimum(np.minimum.accumulate(total, axis=-1), -start)
    return result


def first(flags: Array) -> int | None:
    """The index of the first true flag."""
    index = int(flags.argmax())
    return index if flags[index] else None
