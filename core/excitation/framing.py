"""Cut a stream of samples into whole periods, and say what becomes of each."""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array

LARGEST_SAMPLE = 1e60
"""A sample beyond this is bad, as NaN is: the fourth moments of its period would overflow."""


class Fate(IntEnum):
    """What becomes of one output's period. From OUTLIER on it counts as dropped."""

    USED = 0
    SETTLING = 1
    """The filters need its samples before they can give regressors."""
    IDLE = 2
    """It has no excitation, and that is normal."""
    OUTLIER = 3
    GLITCH = 4
    """The input has a flaw, such as a sample that went missing uncounted."""
    NO_PROBE = 5
    FROZEN = 6
    BAD_OUTPUT = 7
    BAD_INPUT = 8


class Periods(NamedTuple):
    """Whole periods in order. Every field has one row for each."""

    number: Array
    """From 0 at the stream's first sample."""
    samples: Array
    """(periods, channels, T): the inputs, then the outputs, then the instruments."""
    fates: Array
    """(periods, outputs)."""
    shift: Array
    """How many samples late the probe is, against the nominal input."""
    exact: Array
    """The input is the nominal one to rounding."""

    @property
    def size(self) -> int:
        return len(self.number)

    @property
    def worst(self) -> int:
        """Of all their fates. Most often there is one period, and any numpy call would take far longer."""
        return max(self.fates.tobytes().strip(b"\0") or b"\0")

    @property
    def all_used(self) -> bool:
        return not self.worst

    @property
    def dropped(self) -> int:
        if self.worst < Fate.OUTLIER:
            return 0
        return int(np.count_nonzero(self.fates.max(axis=1) >= Fate.OUTLIER))

    def part(self, rows: slice | Array) -> "Periods":
        return Periods(
            self.number[rows], self.samples[rows], self.fates[rows], self.shift[rows], self.exact[rows]
        )

    def then(self, later: "Periods") -> "Periods":
        return Periods(*map(np.concatenate, zip(self, later, strict=True)))

    def stretches(self) -> list[slice]:
        """The rows of each unbroken run of periods."""
        edges = [0, *(np.flatnonzero(np.diff(self.number) != 1) + 1).tolist(), self.size]
        return [slice(start, end) for start, end in pairwise(edges) if start < end]

    def signals(self) -> Array:
        """The samples end to end: (channels, samples)."""
        return self.samples.transpose(1, 0, 2).reshape(
            self.samples.shape[1], self.size * self.samples.shape[2]
        )


def consecutive(first: int, samples: Array, outputs: int) -> Periods:
    """Periods from number `first` on, of which nothing is known yet."""
    count = len(samples)
    return Periods(
        np.arange(first, first + count),
        samples,
        np.zeros((count, outputs), np.int8),
        np.zeros(count, np.int64),
        np.zeros(count, bool),
    )


def sound(waves: Array) -> Array:
    """For each row, whether it has no bad sample."""
    return np.asarray((abs(waves) < LARGEST_SAMPLE).all(axis=-1))


class Framer:
    """Holds the samples of the period that is not yet complete. All `signals` are (channels, samples)."""

    def __init__(self, period: int, channels: int, position: int = 0) -> None:
        self.period = period
        self.held = np.zeros((channels, period))
        self.filled = 0
        self.position = position
        """The number of that period."""

    def hold(self, signals: Array) -> None:
        """Keep samples that do not complete the period."""
        end = self.filled + signals.shape[1]
        self.held[:, self.filled : end] = signals
        self.filled = end

    def hold_one(self, u: float, y: float) -> bool:
        """Keep a sample of one input and one output, unless it completes the period or there are more."""
        held, filled = self.held, self.filled
        if filled + 1 == self.period or len(held) != 2:
            return False
        held[0, filled], held[1, filled], self.filled = u, y, filled + 1
        return True

    def whole(self, signals: Array, count: int) -> Array:
        """A copy of `count` periods from the held samples and these: (periods, channels, T)."""
        signals = signals[:, : count * self.period - self.filled]
        if self.filled:
            signals = np.concatenate([self.held[:, : self.filled], signals], axis=1)
        return signals.reshape(-1, count, self.period).transpose(1, 0, 2).copy()

    def advance(self, periods: int) -> int:
        """Move past whole periods; return how many new samples they took."""
        taken = periods * self.period - self.filled
        self.position += periods
        self.filled = 0
        return taken

    def skip(self, samples: int) -> int:
        """Move past lost samples, spoiling the period in which they end; return the periods passed."""
        periods, self.filled = divmod(self.filled + samples, self.period)
        self.position += periods
        self.held[:, : self.filled] = np.nan
        return periods
