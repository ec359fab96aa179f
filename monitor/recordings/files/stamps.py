"""Finding what tells the time in a file, and reading it as seconds."""

import re
from array import array
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from firmon.core.durations import DAY, seconds_in

from ...errors import InputError
from .cells import Floats, Mask, matching, trimmed
from .dates import DATE, Calendar, TimeKind, Times, is_stamp
from .numbers import UNREADABLE_SHARE, NumberReader
from .options import ReadOptions
from .table import Batch, Column, Tally

TIME_NAME = re.compile(
    r"time|stamp|\bdate|elapsed|zeit|datum|\b(temps|ti?empo|tijd|tid|czas|čas|aika|время)(\b|_)|时间|時[間刻]|시간",
    re.IGNORECASE,
)
_SHORT_TIME_NAME = re.compile(r"(.*\.)?(t|ts|tout|secs?|seconds?|millis|x-axis|x_value)(\b|_)", re.I)
"""A temperature may have such a name too."""
_STATED = re.compile(
    r"(?:^|\t)[#\s]*(?:(?P<rate>sampl\w+[ _]?(?:rate|frequency)|fs)|sampl\w+[ _]?(?:time|interval|period)"
    r"|increment|delta_x|dt|ts)[ _\[(]*(?P<before>[^\W\d_]*)[\])\s:=]+"
    r"(?P<value>\d+[.,]?\d*(?:e[-+]?\d\d?)?) ?(?P<after>[^\W\d_]*)(?:\t|$)",
    re.IGNORECASE,
)
"""A setting such as `Sample rate: 2 kHz` or `SampleTime[ms];2`, with a tab between cells."""
_HERTZ = {"": 1.0, "Hz": 1.0, "hz": 1.0, "kHz": 1e3, "MHz": 1e6}
ENOUGH = 100_000
"""Steps from which to judge the rest."""
_SPREADSHEET_EPOCH = -25_569 * DAY


def stated_rate(above: Sequence[Sequence[str]]) -> float | None:
    """The sample rate that the settings above a table agree on. A value stands beside its label, or below."""
    pairs = [pair for row in above for pair in pairwise([*row, ""])]
    pairs += [pair for upper, lower in pairwise(above) for pair in zip(upper, lower, strict=False)]
    rates = set()
    for setting in filter(None, (_STATED.search("\t".join(pair)) for pair in pairs)):
        value, unit = float(setting["value"].replace(",", ".")), setting["before"] or setting["after"]
        scale = _HERTZ.get(unit) if setting["rate"] else seconds_in(unit or "s")
        if value and scale:
            rates.add(float(f"{(value * scale) ** (1 if setting['rate'] else -1):.9g}"))
    return rates.pop() if len(rates) == 1 else None


def usual_step(steps: Floats) -> float:
    """The median of those that advance, or 0."""
    some = steps[:: len(steps) // ENOUGH | 1]
    return float(np.median(some[some > 0])) if (some > 0).any() else 0.0


def holds_stamps(column: Column) -> bool:
    cells = column.sample[:50]
    return 2 * sum(map(is_stamp, cells)) > len(cells)


def time_columns(columns: Sequence[Column], free: Sequence[int]) -> list[int]:
    """Among the free columns, the one that tells the time, or a date and a clock column."""
    stamps = [i for i in free if holds_stamps(columns[i])]
    clocks = [i for i in stamps if any(":" in cell for cell in columns[i].sample[:50])]
    dates = [i for i in stamps if i not in clocks]
    if clocks:
        dated = re.search(DATE, columns[clocks[0]].sample[0])
        return clocks[:1] if dated else dates[:1] + clocks[:1]
    numeric = [i for i in free if _tells_time(columns[i])]
    # Under any name, a first column that rises like a clock is one, unless it only numbers the rows.
    if 0 in free and (_steps(columns[0]) > 0).all():
        unit = _unit(columns[0])
        step = _even_step(columns[0], 0.5 if unit else 0.01)
        numeric += [0] if step and (unit or step != 1) else []
    return (numeric or dates)[:1]


def is_key(column: Column) -> bool:
    """Whether a column tells the time or numbers the rows."""
    return holds_stamps(column) or _tells_time(column) or _even_step(column, 0.01) == 1


def _tells_time(column: Column) -> bool:
    if TIME_NAME.search(column.name):
        steps = _steps(column)
        rising, falling = int((steps > 0).sum()), int((steps < 0).sum())
        return max(rising, falling) > 10 * min(rising, falling)
    return bool(_SHORT_TIME_NAME.match(column.name)) and _even_step(column, 0.5) != 0


def _even_step(column: Column, jitter: float) -> float:
    """The step by which three quarters of the rows advance, give or take this share of it; or 0."""
    steps = _steps(column)
    usual = float(np.median(steps)) if len(steps) > 2 else 0.0
    return usual if usual and np.mean(np.abs(steps - usual) < jitter * abs(usual)) > 0.75 else 0.0


def _steps(column: Column) -> Floats:
    plain = [cell.replace(",", ".").partition(" ")[0] for cell in column.sample[:300]]
    return np.diff([float(cell) for cell in plain if re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d\d?)?", cell)])


def _unit(column: Column) -> float | None:
    """The seconds in the unit of time that a column's headings name."""
    words = [cell.strip("[]() ") for cell in column.aliases]
    words += re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    return next(filter(None, map(seconds_in, reversed(words))), None)


class TimeReader:
    """Reads the time of each row, batch by batch. With `sparse`, rows with no time are other channels'."""

    def __init__(
        self, columns: Sequence[Column], chosen: Sequence[int], options: ReadOptions, sparse: bool = False
    ) -> None:
        self.chosen, self._column, self._sparse = chosen, columns[chosen[0]], sparse
        self.name = " ".join(columns[i].name for i in chosen)
        written = len(chosen) > 1 or holds_stamps(self._column)
        self._numbers = None if written else NumberReader(self.name, self._column, columns, options.decimal)
        self._is_time = bool(options.time) or _tells_time(self._column)
        self._calendar = Calendar(options.date_order)
        self._seconds = array("d")
        self._unreadable = Tally()

    def read(self, batch: Batch) -> Mask:
        """Take a batch's times; returns which rows have one."""
        cells = batch.cells[self.chosen[0]]
        if len(self.chosen) > 1:
            cells = pc.binary_join_element_wise(*(trimmed(batch.cells[i]) for i in self.chosen), " ")
        if self._numbers:
            seconds = self._numbers.read(cells, batch.lines)
        else:
            seconds = self._calendar.read(trimmed(cells), batch.lines)
        readable = np.isfinite(seconds)
        if not readable.all():
            written = matching(trimmed(cells), r"\S" if self._sparse else "")
            self._unreadable.add(~readable & written, batch.lines, cells)
            seconds = seconds[readable]
        self._seconds.frombytes(np.ascontiguousarray(seconds).view(np.uint8).data)
        return readable

    def finish(self, notes: list[str]) -> Times:
        seconds = np.frombuffer(self._seconds)
        if not len(seconds) or self._unreadable.count > max(UNREADABLE_SHARE * len(seconds), 5):
            raise InputError(
                f"{self.name!r} has no readable time in {self._unreadable.count:,} rows (first: "
                f"{self._unreadable.first}); name another column with --time, "
                "or take the rows in order with --no-time"
            )
        notes += self._unreadable.note("Rows left out because they have no readable time")
        if not self._numbers:
            return self._calendar.finish(seconds, notes)
        self._numbers.finish()
        return self._in_seconds(
            seconds, _unit(self._column) or seconds_in((self._numbers.unit or "").strip())
        )

    def _in_seconds(self, values: Floats, stated: float | None) -> Times:
        typical = float(values[len(values) // 2])  # the very first may come from an unset clock
        values -= typical

        def scaled(unit: float, origin: float, kind: TimeKind) -> Times:
            return Times(np.multiply(values, unit, out=values), origin + typical * unit, kind)

        if self.name == "Time_ms" and 3e10 < typical < 6e10:  # Siemens panels count millionths of a day
            return scaled(DAY / 1e6, _SPREADSHEET_EPOCH, "dates")
        for unit in [stated] if stated else [1.0, 1e-3, 1e-6, 1e-9]:
            if 6e8 < typical * unit < 4e9:
                return scaled(unit, 0.0, "dates")
        if stated:
            return scaled(stated, 0.0, "seconds")
        step = usual_step(np.abs(np.diff(values[:ENOUGH])))
        if 30_000 < typical < 60_000 and 0 < step < 0.05 and _roundness(step * DAY) < _roundness(step):
            return scaled(DAY, _SPREADSHEET_EPOCH, "dates")
        return scaled(1.0, 0.0, "assumed seconds" if self._is_time else "unknown unit")


def _roundness(value: float) -> float:
    """How far a step is from one that a person would choose."""
    return min(abs(float(f"{choice:.1e}") / choice - 1) for choice in (value, 1 / value))
