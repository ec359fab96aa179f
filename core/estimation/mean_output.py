"""The output's mean period over the window, in memory that does not grow with the window."""

import numpy as np

from ..arrays import Array, averager

_RUNS = 16
"""It is kept as the sums of this many runs of periods, so it covers the window to within a thirty-second."""


class MeanOutput:
    def __init__(self, length: int, window: int) -> None:
        self._window, self._run = window, max(window // _RUNS, 1)
        self.sums = np.zeros((1, length))
        """The last row is that of the run being filled."""
        self.sizes = [0]

    @property
    def room(self) -> int:
        """How many periods may be added to the last sum at once."""
        return max(self._run - self.sizes[-1], 1)

    def add(self, periods: int) -> None:
        """That many periods have been added to the last sum."""
        self.sizes[-1] += periods
        if self.sizes[-1] >= self._run:
            self._reach_back(self._window + self._run)
            self.sums = np.concatenate([self.sums, np.zeros((1, self.sums.shape[1]))])
            self.sizes.append(0)

    def keep(self, periods: int, last: Array) -> None:
        """Forget all but the latest `periods`, of which `last` is the newest."""
        self._reach_back(periods)
        if not any(self.sizes):
            self.sums, self.sizes = last[None].copy(), [1]

    def latest(self, periods: int) -> tuple[Array, int]:
        """The mean of about the latest `periods`, and exactly how many it covers."""
        first, covered = 0, sum(self.sizes)
        while covered - self.sizes[first] / 2 > periods and covered > self.sizes[first]:
            covered, first = covered - self.sizes[first], first + 1
        runs = len(self.sizes) - first
        return averager(runs).dot(self.sums[first:]) * (runs / covered), covered

    def _reach_back(self, periods: int) -> None:
        while sum(self.sizes) > periods:
            self.sums, self.sizes = self.sums[1:], self.sizes[1:]
