"""Has a per-period quantity, such as the noise, risen above a limit?"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .evidence import first, log_wealth

# A value is graded by the marks it exceeds. While its median is at most the limit, it exceeds the limit,
# the point halfway to the high mark and that mark with chances of at most 1/2, about 1/4 and 1/8, so the
# raising factor has mean at most 1. The clearing factor does while the median is at least the clearing mark.
_RAISING = np.log([0.28, 0.28, 0.28, 0.95, 1.9, 3.0])
_CLEARING = np.log([1.9, 1.3, 0.5, 0.4, 0.4, 0.4])
_RECENT = 16


class Marks(NamedTuple):
    normal: float
    clearing: float
    limit: float
    high: float


class Turn(NamedTuple):
    """A change of state."""

    active: bool
    period: int
    since: int
    value: float
    """The median since the onset."""


@dataclass(eq=False)
class Level:
    active: bool = False
    wealth: float = 0.0
    since: int = 0
    """The period with which the wealth began to grow."""
    recent: list[float] = field(default_factory=list)
    """The latest values from then on."""

    def update(self, values: Array, periods: Array, marks: Marks, false_alarm_periods: float) -> list[Turn]:
        turns, halfway = [], (marks.limit + marks.high) / 2
        while len(values) and (self.active or self.wealth or values.max() > halfway):
            grades = np.searchsorted((*marks[:3], halfway, marks.high), values)
            wealth = log_wealth(self.wealth, (_CLEARING if self.active else _RAISING)[grades])
            hit = first(wealth >= math.log(false_alarm_periods))
            end = len(values) if hit is None else hit + 1
            behind = np.flatnonzero(wealth[:end] <= 0)
            start = int(behind[-1]) + 1 if len(behind) else 0
            if start or not self.wealth:
                self.since, self.recent = int(periods[min(start, end - 1)]), []
            self.recent = (self.recent + values[max(start, end - _RECENT) : end].tolist())[-_RECENT:]
            self.wealth = float(wealth[end - 1])
            if hit is not None:
                self.active, self.wealth = not self.active, 0.0
                turns.append(Turn(self.active, int(periods[hit]), self.since, float(np.median(self.recent))))
            values, periods = values[end:], periods[end:]
        return turns
