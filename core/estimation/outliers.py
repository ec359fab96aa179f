"""A gross outlier costs its period. A lasting change, however large, must cost only its first few."""

from ..arrays import Array
from ..compiled import Shared, step

GROSS = 36.0
"""A period with this many times the usual noise energy, so six times its level, may be an outlier."""
HARMFUL = 0.25
"""But only if that is over this share of the output's energy: less cannot spoil a window."""
_LASTING = 6
"""This many in a row, unless each is a mere spike, are the noise's new level."""
_SPIKE = 0.125
"""A spike has at least this share of its period's energy in one sample."""
_SHORTEST_FOR_SPIKES = 32
"""In a shorter period plain noise often has that too."""
_ADAPTATION = 1.1
"""The usual energy moves by this factor a period towards each new one, and so follows their median."""


class OutlierScreen(Shared):
    enabled: bool
    usual: float
    """The median noise energy of a period."""
    in_a_row: int
    broad_in_a_row: int
    """Those of them that were no mere spike."""


@step
def is_outlier(screen: OutlierScreen, noise: float, output_energy: float, peak: float, length: int) -> bool:
    """Judge a period by its noise energy, of which the largest sample holds `peak`."""
    if screen.enabled and noise > GROSS * screen.usual and noise > HARMFUL * output_energy:
        screen.in_a_row += 1
        if length < _SHORTEST_FOR_SPIKES or peak < _SPIKE * noise:
            screen.broad_in_a_row += 1
        if screen.broad_in_a_row < _LASTING:
            return True
        screen.usual = noise
    screen.usual = follow_median(screen.usual, noise)
    screen.in_a_row = screen.broad_in_a_row = 0
    return False


@step
def weight_of(disturbance: float, usual: float) -> float:
    """A period that holds an upset counts as much less as its variance is larger. Its A is scaled with its b,
    which only scales its instrument, so the estimate stays unbiased."""
    return usual / disturbance if disturbance > usual > 0 else 1.0


@step
def follow_median(usual: float, value: float) -> float:
    if usual == 0:
        return value
    return usual * _ADAPTATION if value > usual else usual / _ADAPTATION


@step
def peak_of(x: Array, y: Array) -> float:
    """The largest squared difference."""
    peak = 0.0
    for t in range(len(x)):
        peak = max(peak, (x[t] - y[t]) ** 2)
    return peak
