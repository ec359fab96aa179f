"""Tell a probe from a cycle that the loop makes itself, or that a load forces on it.

In both of those u is only the controller's answer to y, so a model fitted to the cycle is the controller's
inverse. What does not repeat shows the controller. If that explains the cycle in u too, nothing was added.
"""

import numpy as np

from ..arrays import TINY, Array, energy
from .repeats import Repetition
from .signals import Signals, Stretch, steps

_MOST_SAMPLES = 2**15
_LAGS = 3
"""A PID law needs y's latest three samples."""
_EXACT = 0.9
"""The share of u's noise that a law must explain to be taken for the controller."""
_LEFT = 0.25
"""A cycle in u is explained if less than this share of its amplitude is left."""


def comes_through_the_controller(signals: Signals, found: Repetition) -> bool:
    if signals.u.shape[1] != 1 or signals.y.shape[1] != 1:
        return False
    start, stop = found.longest_stretch
    periods = min((stop - start) // found.period, max(_MOST_SAMPLES // found.period, 4))
    part = signals.part(Stretch(start, start + periods * found.period))
    du, dy = steps(part.u)[:, 0], steps(part.y)[:, 0]
    if not (du.any() and dy.any()):
        return False
    du, dy = du / abs(du).max(), dy / abs(dy).max()
    law = _controller(*((x[found.period :] - x[: -found.period])[:_MOST_SAMPLES] for x in (du, dy)))
    if law is None:
        return False
    added = du - np.convolve(dy, law)[: len(dy)].cumsum()
    return _usual_swing(added, periods) < _LEFT * _usual_swing(du, periods)


def _usual_swing(changes: Array, periods: int) -> float:
    """The RMS of a period apart from its level and ramp. The median is blind to the setpoint's moves."""
    each = changes.reshape(periods, -1)
    return float(np.median((each - each.mean(axis=1, keepdims=True)).cumsum(axis=1).std(axis=1)))


def _controller(du: Array, dy: Array) -> Array | None:
    """The weights in Δu[k] − Δu[k−1] = Σ wⱼ Δy[k−j], if such a law holds and is that of a controller."""
    if len(du) < 20 * _LAGS:
        return None
    target = np.diff(du)[_LAGS - 2 :]
    rows = np.array([dy[_LAGS - 1 - lag : len(dy) - lag] for lag in range(_LAGS)])
    kept = np.ones(len(target), bool)
    for _ in range(3):  # the setpoint's moves are not among the rows
        law = np.linalg.lstsq(rows[:, kept].T, target[kept])[0]
        left = abs(target - law @ rows)
        kept = left <= 5 * np.quantile(left, 0.9)
    explained = 1 - energy(left[kept]) / (energy(target[kept]) + TINY)
    # The inverse of a plant with a direct term fits such a law too, but its integral has the other sign.
    integral, proportional = law.sum(), -law @ np.arange(_LAGS)
    return law if explained > _EXACT and target[kept].any() and integral * proportional > 0 else None
