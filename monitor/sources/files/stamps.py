"""A time column, in any usual spelling, to seconds."""

import re
from array import array
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from ...errors import InputError
from .numbers import UNREADABLE_SHARE, Numbers, matching, trimmed
from .table import Batch, Column, Floats, Integers, Mask, Request, Tally, quoted, view

DAY = 86_400.0
DATE_ORDERS = ("dmy", "mdy", "ymd")

_DATE = r"\b\d{1,4}[-/.](\d\d?|[A-Z][A-Za-z]{2})[-/.](\d\d){1,2}\b|\b\d\d?,? \d{4}\b.*[a-z]{3}|[a-z]{2}\.? (\d\d?, )?\d{4}\b"
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)[T _-]?([0-2]\d)([0-5]\d)([0-5]\d)\b"
_STAMP = re.compile(rf"\d:\d\d?\b|{_DATE}|{_COMPACT}")
_CLOCK = (
    r"^(?P<hour>.*?\d):(?P<minute>\d\d?(?:[.,]\d+)?)"
    r"(?::(?P<second>\d\d?(?:[.,]\d+)?)(?::(?P<milli>\d{1,3}))?)?(?P<zone>.*)$"
)
_TIME_NAME = re.compile(r"time|stamp|\bdate|zeit|datum|temps\b|tiempo|elapsed", re.I)
_SHORT_TIME_NAME = re.compile(r"(t|ts|secs?|seconds?|millis|x-axis|x_value)(\b|_)", re.I)
"""A temperature may have such a name too."""
_UNITS = {
    "ns|nanos(econds?)?": 1e-9,
    "[uµμ]s(ec)?|micros(econds?)?": 1e-6,
    "ms(ec)?|millis(econds?)?": 1e-3,
    "s|secs?|[sS]econds?": 1.0,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "d|days?": DAY,
}
_SERIAL_OF_1970 = 25_569


def is_stamp(cell: str) -> bool:
    return _STAMP.search(cell) is not None


def holds_stamps(column: Column) -> bool:
    cells = column.sample[:50]
    return 2 * sum(map(is_stamp, cells)) > len(cells)


def time_columns(columns: Sequence[Column], taken: Sequence[int]) -> list[int]:
    """The column that tells the time, or a date and a clock column, when the user has named none."""
    free = [i for i in range(len(columns)) if i not in taken]
    stamps = [i for i in free if holds_stamps(columns[i])]
    clocks = [i for i in stamps if any(":" in cell for cell in columns[i].sample[:50])]
    dates = [i for i in stamps if i not in clocks]
    if clocks:
        dated = re.search(_DATE, columns[clocks[0]].sample[0])
        return clocks[:1] if dated else dates[:1] + clocks[:1]
    counting = [i for i in free if _tells_time(columns[i])]
    return (counting or dates)[:1]


def is_key(column: Column) -> bool:
    """Whether a column tells the time or numbers the rows."""
    steps = _steps(column)
    return holds_stamps(column) or _tells_time(column) or (len(steps) > 2 and bool(np.mean(steps == 1) > 0.9))


def _tells_time(column: Column) -> bool:
    steps = _steps(column)
    if _TIME_NAME.search(column.name):
        rising, falling = int((steps > 0).sum()), int((steps < 0).sum())
        return max(rising, falling) > 10 * min(rising, falling)
    if not len(steps) or not _SHORT_TIME_NAME.match(column.name):
        return False
    usual = np.median(steps)
    return bool(np.mean(np.abs(steps - usual) < 0.5 * abs(usual)) > 0.75)


def _steps(column: Column) -> Floats:
    plain = [cell.replace(",", ".") for cell in column.sample]
    return np.diff([float(cell) for cell in plain if re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d\d?)?", cell)])


class Clock:
    """Reads the time of each row, batch by batch."""

    def __init__(self, chosen: Sequence[Column], neighbours: Sequence[Column], request: Request) -> None:
        self.name = " ".join(column.name for column in chosen)
        self._aliases = chosen[0].aliases
        written = len(chosen) > 1 or holds_stamps(chosen[0])
        self._numbers = None if written else Numbers(chosen[0], neighbours, request.decimal)
        self._calendar = _Calendar(request.date_order)
        self._seconds = array("d")
        self._unreadable = Tally()

    def read(self, batch: Batch) -> Mask:
        """Take the times of a batch of the time columns; returns which rows have one."""
        cells = batch.cells[0]
        if len(batch.cells) > 1:
            cells = pc.binary_join_element_wise(*map(trimmed, batch.cells), " ")
        if self._numbers:
            seconds = self._numbers.read(cells, batch.lines)
        else:
            seconds = self._calendar.read(trimmed(cells), batch.lines)
        readable = np.isfinite(seconds)
        self._unreadable.add(~readable, batch.lines, cells)
        self._seconds.frombytes((seconds if readable.all() else seconds[readable]).tobytes())
        return readable

    def finish(self, notes: list[str]) -> tuple[Floats, float | None]:
        """The seconds of all rows that have a time, and the Unix time of second 0 if the file tells it."""
        seconds = np.frombuffer(self._seconds)
        if not len(seconds) or self._unreadable.count > max(UNREADABLE_SHARE * len(seconds), 5):
            raise InputError(
                f"{self.name!r} has no readable time in {self._unreadable.count:,} rows (first: "
                f"{self._unreadable.first}); name another column with --time, or take the rows in order with --no-time"
            )
        notes += self._unreadable.note("Rows left out because they have no readable time")
        if not self._numbers:
            return self._calendar.finish(seconds, notes)
        unit, origin = self._unit(seconds, notes)
        first = float(seconds[0])
        seconds -= first
        seconds *= unit
        return seconds, None if origin is None else origin + first * unit

    def _unit(self, values: Floats, notes: list[str]) -> tuple[float, float | None]:
        """Seconds per unit of a numeric column, and the Unix time of its zero."""
        first = float(values[0])
        serial = -_SERIAL_OF_1970 * DAY
        if self.name == "Time_ms" and 3e10 < first < 6e10:
            return DAY / 1e6, serial  # Siemens panels count millionths of a day under this name
        words = [cell.strip("[]()") for cell in self._aliases] + re.findall(r"[^\W\d_]+", self.name.lower())
        stated = [unit for word in words for name, unit in _UNITS.items() if re.fullmatch(name, word)]
        for unit in stated[-1:] or (1.0, 1e-3, 1e-6, 1e-9):
            if 6e8 < first * unit < 4e9:
                return unit, 0.0
        if stated:
            return stated[-1], None
        step = median(abs(step) for step in np.diff(values[:1000]).tolist() or [0.0])
        if 30_000 < first < 60_000 and 0 < step < 0.05 and _roundness(step * DAY) < _roundness(step):
            notes.append(f"{self.name!r} is read as spreadsheet dates, in days.")
            return DAY, serial
        notes.append(
            f"{self.name!r} states no unit and is read as seconds; --sample-rate overrides the rate."
        )
        return 1.0, None


def _roundness(value: float) -> float:
    """How far a step is from one that a person would choose."""
    return min(abs(float(f"{choice:.1e}") / choice - 1) for choice in (value, 1 / value))


@lru_cache(maxsize=4096)
def _hour(text: str, order: str) -> float | None:
    """The Unix time of a date with a whole hour; a date that names no offset is taken as UTC."""
    if elapsed := re.fullmatch(r"(?:(\d+)(?:\.| days?,? ))?(\d+):00", text):
        return int(elapsed[1] or 0) * DAY + int(elapsed[2]) * 3600
    try:
        moment = parser.parse(
            text.replace("_", " "),
            default=datetime(1970, 1, 1),
            dayfirst=order == "dmy" and not re.match(r"\d{4}", text),
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset,
        )
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


class _Calendar:
    """Splits each stamp into an hour, of which there are few, and the seconds since.

    Whether the day or the month comes first is settled at the end, on all the hours.
    """

    def __init__(self, order: str | None) -> None:
        self._orders = [order] if order else list(DATE_ORDERS)
        self._hours: list[str] = []
        self._rows: list[int] = []
        """How many rows in a run share each entry of `_hours`."""
        self._example = ""
        self._in_minutes = False

    def read(self, text: pa.Array, lines: Integers) -> Floats:
        """Seconds since the hour, NaN where there is no time."""
        try:
            moments = view(text.cast(pa.timestamp("ns")).cast(pa.int64())).astype(np.int64, copy=False)
        except pa.ArrowInvalid:
            return self._read_as_written(text, lines)
        hour = int(moments[0]) // (3600 * 10**9) * 3600
        self._hours.append(datetime.fromtimestamp(hour, UTC).isoformat())
        self._rows.append(len(text))
        return (moments - hour * 10**9) / 1e9

    def _read_as_written(self, text: pa.Array, lines: Integers) -> Floats:
        has_clock = matching(text, r"\d:\d")
        if not has_clock.all():
            full = pc.replace_substring_regex(text, _COMPACT, r"\1 \2:\3:\4")
            text = pc.replace_substring_regex(full, rf"^([^:]*({_DATE}))$", r"\1 00:00")
        parts = pc.extract_regex(text, _CLOCK)
        hour, minute, second, milli, zone = (field.fill_null("") for field in parts.flatten())
        seconds = 60 * _field(minute) + _field(second) + _field(milli) / 1000
        self._in_minutes |= bool(matching(minute, "[.,]").any())
        hours = pc.dictionary_encode(pc.binary_join_element_wise(hour, zone, ":00"))
        names, codes = hours.dictionary.to_pylist(), view(hours.indices).astype(int)
        readable = np.array([name != ":00" and _hour(name, self._orders[0]) is not None for name in names])[
            codes
        ]
        codes = codes[readable]
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self._hours += [names[code] for code in codes[starts]]
        self._rows += np.diff(starts, append=len(codes)).tolist()
        if readable.any() and not self._example:
            self._example = f"line {lines[readable.argmax()]}, {quoted(text[int(readable.argmax())].as_py())}"
        return np.where(readable, seconds, np.nan)

    def finish(self, seconds: Floats, notes: list[str]) -> tuple[Floats, float | None]:
        readings = {
            order: np.array([_hour(hour, order) for hour in self._hours], float)
            for order in self._possible_orders()
        }
        hours, *others = readings.values()
        certain = all(np.array_equal(hours, other) for other in others)
        if any(np.ptp(hours - other) != 0 for other in others):
            unbroken = [order for order, reading in readings.items() if np.abs(np.diff(reading)).max() <= DAY]
            if len(unbroken) != 1:
                raise InputError(
                    f"the order of day and month is ambiguous ({self._example}) and changes the time between rows; "
                    f"give --date-order {' or '.join(readings)}"
                )
            notes.append(f"Dates are read as {unbroken[0]}, the one order in which the record is unbroken.")
            hours, certain = readings[unbroken[0]], True
        elif not certain:
            notes.append(
                f"The order of day and month is ambiguous ({self._example}), but changes no time step."
            )
        seconds += np.repeat(hours - hours[0], self._rows)
        if hours[0] > 365 * DAY:
            return seconds, float(hours[0]) if certain else None
        # A clock with no date starts again at midnight, and a spreadsheet's mm:ss.0 on the hour.
        if self._in_minutes:
            return np.unwrap(seconds / 60, period=3600), None
        return np.unwrap(seconds, period=DAY) if hours.max() < DAY else seconds, None

    def _possible_orders(self) -> list[str]:
        orders = self._orders
        for hour in dict.fromkeys(self._hours):
            if date := re.search(r"(?<!\d)(\d\d?)[-/.](\d\d?)[-/.](\d+)", hour):
                first, middle, last = map(int, date.groups())
                fits = {"dmy": middle <= 12, "mdy": first <= 12, "ymd": middle <= 12 and last <= 31}
                if not any(fits[order] for order in orders):
                    raise InputError(f"the date {date[0]} cannot be {' or '.join(orders)}, like the others")
                orders = [order for order in orders if fits[order]]
            elif re.search(r"\d[- ][A-Za-z]{3}", hour):
                return orders[:1]  # with the month in letters, the year comes last
        return orders


def _field(text: pa.Array) -> Floats:
    padded = pc.utf8_lpad(pc.replace_substring(text, ",", "."), 1, "0")
    return view(padded.cast(pa.float64())).astype(float, copy=False)
