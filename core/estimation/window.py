"""The rolling buffer of per-period statistics.

With Z the instrument's regressors and Φᵢ those of the measured input, period i leaves bᵢ = Z Yᵢ and Aᵢ
= Z Φᵢᵀ. Both are scaled so that Aᵢ is the identity for the nominal input, and such an Aᵢ is not stored.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, power_of_two
from ..bounds.region import BLOCKS
from ..compiled import add, copy, dot, fill, kernel

PERIOD, NOISE, MISFIT, INFORMATION, LEVEL, INPUT_LEVELS = range(6)
"""The columns of the notes on a period. NOISE and MISFIT are the energies of the parts of its residual that
do not and do repeat. INFORMATION is 1 for a usual period. LEVEL is the output's mean."""

_MOST_ENTRIES = 2**22
"""Of all of a window's matrices A together: 32 MB."""
_SINGLE_AT_FIRST = 128
"""Up to this count each period keeps its own A, as the differences between them still matter."""
_LATEST_SINGLE = 8
"""So do this many of the latest, among which the onset of a large change lies."""
_MERGE_EVERY = 32
_CALLS_BETWEEN_MOVES = 8


class Slots(NamedTuple):
    """Where the statistics of the next periods go."""

    b: Array
    notes: Array
    a: Array
    """Empty while every period has had the nominal input."""
    output_sum: Array
    """Their outputs are added to this."""


class Rows(NamedTuple):
    """The statistics of some periods."""

    b: Array
    notes: Array
    a: Array | None
    """The mean A of each run of adjacent periods; None where every A is the identity."""
    runs: Array
    """The lengths of those runs."""

    def scores(self, x: Array) -> Array:
        """bᵢ − Aᵢx, which at the true x is the instrument times the noise."""
        if self.a is not None:
            x = (self.a.reshape(-1, len(x)) @ x).reshape(-1, len(x)).repeat(self.runs, axis=0)
        result: Array = self.b - x
        return result


class Window:
    """The rows lie in order in one array with a little room at the end, so the latest are one slice."""

    def __init__(self, rank: int, inputs: int, capacity: int, alike: bool) -> None:
        """`alike`: adjacent periods have about the same A, so that their mean can stand for each."""
        self.capacity, self._alike = capacity, alike
        self.b, self.notes = np.zeros((0, rank)), np.zeros((0, INPUT_LEVELS + inputs))
        self.start = self.end = 0
        self.a, self.runs = np.zeros((0, rank, rank)), np.zeros(0, np.int64)
        self.stored_runs = 0
        self.count = 0
        """Periods since the window began, those that have left it included."""
        self._most_runs = max(_MOST_ENTRIES // rank**2, 4)
        self._merges = alike or self._most_runs < capacity
        self._merge_every = min(_MERGE_EVERY, power_of_two(max(self._most_runs // 4, 1)))

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def holds_a(self) -> bool:
        return len(self.a) > 0

    @property
    def room(self) -> int:
        """How many periods may be added at once."""
        if self.holds_a and self._merges:
            return self._merge_every - self.count % self._merge_every
        return self.capacity // 4

    def latest(self, periods: int) -> Rows:
        """Views, valid until the next `slots`."""
        rows = slice(max(self.end - periods, self.start), self.end)
        b, notes = self.b[rows], self.notes[rows]
        if not self.holds_a:
            return Rows(b, notes, None, self.runs)
        first, runs = self._latest_runs(len(b))
        return Rows(b, notes, self.a[first : self.stored_runs], runs)

    def since(self, period: int) -> int:
        """How many of its periods have this number or a later one."""
        return len(self) - int(self.notes[self.start : self.end, PERIOD].searchsorted(period))

    def restore(self, rows: Rows, count: int) -> None:
        """Go on from stored rows."""
        self.b, self.notes, self.end, self.count = rows.b, rows.notes, len(rows.b), count
        self.start = max(self.end - self.capacity, 0)
        if rows.a is not None and len(rows.a):
            self.a, self.runs, self.stored_runs = rows.a, rows.runs, len(rows.a)

    def begin_holding_a(self) -> None:
        """The next period's input is not the nominal one."""
        self.a, self.runs = np.eye(self.b.shape[1])[None].copy(), np.array([len(self)])
        self.stored_runs = int(len(self) > 0)

    def slots(self, periods: int, output_sum: Array) -> Slots:
        """Room for at most `room` periods. Answer with `add`."""
        if self.end + periods > len(self.b):
            # The rows move to the front whenever the room is used up. A fleet's slow streams need little.
            spare = min(_CALLS_BETWEEN_MOVES * periods, len(self), self.capacity // 4)
            size = min(2 * len(self), self.capacity) + max(periods, spare)
            held = slice(self.start, self.end)
            self.b, self.notes = _with_room(self.b, held, size), _with_room(self.notes, held, size)
            self.start, self.end = 0, len(self)
        rows, a = slice(self.end, self.end + periods), self.a
        if self.holds_a:
            if self.stored_runs + periods > len(self.a):
                held = slice(self._latest_runs(len(self))[0], self.stored_runs)
                self.stored_runs -= held.start
                size = self.stored_runs + max(periods, self.stored_runs // 4)
                self.a, self.runs = _with_room(self.a, held, size), _with_room(self.runs, held, size)
            a = self.a[self.stored_runs : self.stored_runs + periods]
        return Slots(self.b[rows], self.notes[rows], a, output_sum)

    def add(self, periods: int, model: Array) -> None:
        """That many slots have been filled. `model` is the latest estimate of x."""
        self.end += periods
        self.count += periods
        self.start = max(self.start, self.end - self.capacity)
        if self.holds_a:
            self.runs[self.stored_runs : self.stored_runs + periods] = 1
            self.stored_runs += periods
            if self._merges and self.count % self._merge_every == 0:
                self._merge(model)

    def keep(self, periods: int) -> None:
        """Begin the window afresh with its latest `periods`."""
        self.start, self.count = self.end - periods, periods

    def _latest_runs(self, periods: int) -> tuple[int, Array]:
        """The first run that holds one of the latest periods, and how many of them each run holds."""
        from_the_end = self.runs[: self.stored_runs][::-1].cumsum()
        count = int(from_the_end.searchsorted(periods)) + 1 if periods else 0
        runs = self.runs[self.stored_runs - count : self.stored_runs].copy()
        runs[:1] -= runs.sum() - periods
        return self.stored_runs - count, runs

    def _merge(self, model: Array) -> None:
        """Replace the A of older periods by the mean of their run, so that memory stays small.

        Each b takes up the difference as `model` sees it. The sums over a run, and so θ̂, do not change.
        """
        if self.count <= min(_SINGLE_AT_FIRST, self._most_runs):
            return
        wanted = min(BLOCKS if self._alike else self.capacity, power_of_two(self._most_runs // 2))
        length = max(power_of_two(min(self.count, self.capacity)) // wanted, 1)
        first, runs = self._latest_runs(len(self))
        self.runs[first] = runs[0]
        held = slice(first, self.stored_runs)
        single_from = self.count - min(_LATEST_SINGLE, self._merge_every)
        b, start = self.b[self.start : self.end], self.count - len(self)
        self.stored_runs = first + _merge_runs(
            self.a[held], self.runs[held], b, model, start, length, single_from
        )


@kernel
def _merge_runs(
    a: Array, runs: Array, b: Array, model: Array, start: int, length: int, single_from: int
) -> int:
    """Join, in place, the runs that begin within the same `length` periods. Return how many are left.

    The first row of `b` is number `start` in the window's count.
    """
    kept = row = first = 0
    rank = len(model)
    mean = np.empty((rank, rank))
    while first < len(runs):
        last, rows = first + 1, runs[first]
        bucket_end = min(((start + row) // length + 1) * length, single_from)
        while last < len(runs) and start + row + rows < bucket_end:
            last, rows = last + 1, rows + runs[last]
        for direction in range(rank if last > first + 1 else 0):
            fill(mean[direction], 0.0)
            for run in range(first, last):
                add(a[run, direction], runs[run] / rows, mean[direction])
            period, explained = row, dot(mean[direction], model)
            for run in range(first, last):
                difference = explained - dot(a[run, direction], model)
                for _ in range(runs[run]):
                    b[period, direction] += difference
                    period += 1
            copy(mean[direction], a[first, direction])
        for direction in range(rank if kept < first else 0):
            copy(a[first, direction], a[kept, direction])
        runs[kept] = rows
        kept, row, first = kept + 1, row + rows, last
    return kept


def _with_room(rows: Array, held: slice, size: int) -> Array:
    """An array of at least `size` rows that begins with the held ones."""
    result = rows if size <= len(rows) <= 2 * size else np.zeros((size, *rows.shape[1:]), rows.dtype)
    result[: held.stop - held.start].ravel()[:] = rows[held].ravel()  # flat, they move with no copy between
    return result
