"""Dates and clock times, in any usual spelling, to seconds."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firmon.core.durations import DAY, HOUR

from ...errors import InputError
from .cells import Floats, Integers, arrow, encoded, translated, view
from .options import DATE_ORDERS
from .table import quoted

TimeKind = Literal["dates", "clock", "seconds", "assumed seconds", "unknown unit"]

DATE = (
    r"\b\d{1,4}[-/.](\d\d?|[A-Z][A-Za-z]{2})[-/.](\d\d){1,2}(\b|T)"
    r"|\b\d\d?,? \d{4}\b.*[a-z]{3}|[a-z]{2}\.? (\d\d?, )?\d{4}\b"
)
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)[T _-]?([0-2]\d)([0-5]\d)([0-5]\d)\b"
_WITHOUT_COLONS = (
    (_COMPACT, r"\1 \2:\3:\4"),
    (r"^([^:]+[ _T]\d\d?)[-.](\d\d)[-.](\d\d([.,]\d+)?)$", r"\1:\2:\3"),
    (rf"^([^:]*({DATE}))$", r"\1 00:00"),
)
_STAMP = re.compile(rf"\d:\d\d?\b|{DATE}|{_COMPACT}")
_CLOCK = re.compile(
    rb".*?0(?P<after_hour>:(?P<minute>00?(?:[.,]0+)?)(?::(?P<second>00?(?:[.,]0+)?)(?::(?P<milli>0{1,3}))?)?)"
)
"""In a stamp's form, which has 0 for each digit."""
_AS_FORM = bytes.maketrans(b"123456789", b"0" * 9)
_CLOCK_UNITS = {"minute": 60.0, "second": 1.0, "milli": 1e-3}


@dataclass(frozen=True)
class Times:
    """The time of each row."""

    seconds: Floats
    zero: float = 0.0
    """What the file's clock read at second 0: Unix time, or the seconds since midnight."""
    kind: TimeKind = "seconds"
    """`clock` is for times of day whose date is absent or ambiguous."""
    offsets: Mapping[float, float] = field(default_factory=dict)
    """The seconds by which the file's clock is ahead of UTC, from each of these Unix times on."""


def is_stamp(cell: str) -> bool:
    return _STAMP.search(cell) is not None


@lru_cache(maxsize=4096)
def moment(text: str, order: str) -> datetime | None:
    """A date, a clock time or both. With no date it falls in January 1970."""
    from dateutil import parser  # slow to import

    epoch = datetime(1970, 1, 1)
    try:
        if elapsed := re.fullmatch(r"(?:(\d+)(?:\.| days?,? ))?(\d+):00", text):
            return epoch + timedelta(days=int(elapsed[1] or 0), hours=int(elapsed[2]))
        text = re.sub(
            r"^L?DT#|[_日]|-(?=\d\d:00$)(?<=\d-\d\d-\d\d-)", " ", re.sub("[年月]", "-", text)
        ).strip()
        dayfirst = order == "dmy" and not re.match(r"\d{4}", text)
        found = parser.parse(
            text, default=epoch, dayfirst=dayfirst, yearfirst=order == "ymd", tzinfos=lambda _, offset: offset
        )
        found.utcoffset()  # raises for an offset that cannot be
    except (ValueError, OverflowError):
        return None
    return found


def unix_time(moment: datetime | None) -> float:
    """A date that names no offset is taken as UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else np.nan


def _by_form(text: pa.Array) -> Iterator[tuple[bytes, Integers, pa.Array]]:
    """Stamps that differ only in their digits are read together. Gives each form, its rows and its stamps."""
    forms, which = encoded(translated(text, _AS_FORM))
    if not all("0:0" in form for form in forms):
        for pattern, replacement in _WITHOUT_COLONS:
            text = pc.replace_substring_regex(text, pattern, replacement)
        forms, which = encoded(translated(text, _AS_FORM))
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for form, rows in zip(forms, groups, strict=True):
        yield form.encode(), rows, text.take(arrow(rows))


def _since_the_hour(stamps: pa.Array, clock: re.Match[bytes]) -> Floats:
    """In seconds. The stamps have one form, so each of their digits has a fixed place and worth."""
    shape = len(stamps), len(clock.string)
    characters = np.frombuffer(stamps.buffers()[2], np.uint8, shape[0] * shape[1]).reshape(shape)
    seconds = np.zeros(len(stamps))
    for part, unit in _CLOCK_UNITS.items():
        if clock[part]:
            places = [place for place in range(*clock.span(part)) if clock.string[place] == ord("0")]
            decimals = len(clock[part].replace(b",", b".").partition(b".")[2])
            digits = characters[:, places] - ord("0")
            seconds += digits @ 10.0 ** np.arange(len(places))[::-1] / 10**decimals * unit
    return seconds


class Calendar:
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
        """Seconds since the hour, NaN where there is no time. Arrow itself reads ISO dates with no zone."""
        try:
            text[:1].cast(pa.timestamp("ns"))  # to fail on every cell would take longer than to read them
            moments = view(text.cast(pa.timestamp("ns")).cast(pa.int64())).astype(np.int64, copy=False)
        except pa.ArrowInvalid:
            return self._read_as_written(text, lines)
        hour = int(moments[0]) // (HOUR * 10**9) * HOUR
        self._hours.append((datetime(1970, 1, 1) + timedelta(seconds=hour)).isoformat())
        self._rows.append(len(text))
        return (moments - hour * 10**9) / 1e9

    def _read_as_written(self, text: pa.Array, lines: Integers) -> Floats:
        seconds, codes = np.zeros(len(text)), np.full(len(text), -1)
        names: list[str] = []
        for form, rows, stamps in _by_form(text):
            if clock := _CLOCK.match(form):
                seconds[rows] = _since_the_hour(stamps, clock)
                self._in_minutes |= not clock["minute"].isdigit()
                hours, which = encoded(pc.binary_replace_slice(stamps, *clock.span("after_hour"), ":00"))
                known = np.array([bool(moment(hour, self._orders[0])) for hour in hours])
                codes[rows] = np.where(known[which], len(names) + which, -1)
                names += hours
        readable = codes >= 0
        codes = codes[readable]
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self._hours += [names[code] for code in codes[starts]]
        self._rows += np.diff(starts, append=len(codes)).tolist()
        if readable.any() and not self._example:
            self._example = f"line {lines[readable.argmax()]}, {quoted(text[int(readable.argmax())].as_py())}"
        return np.where(readable, seconds, np.nan)

    def finish(self, seconds: Floats, notes: list[str]) -> Times:
        readings = {
            order: np.array([unix_time(moment(hour, order)) for hour in self._hours])
            for order in self._possible_orders()
        }
        order, (hours, *others) = next(iter(readings)), readings.values()
        certain = all(np.array_equal(hours, other) for other in others)
        if any(np.ptp(hours - other) != 0 for other in others):
            unbroken = [order for order, reading in readings.items() if np.abs(np.diff(reading)).max() <= DAY]
            if len(unbroken) != 1:
                raise InputError(
                    f"the order of day and month is ambiguous ({self._example}) and changes the time "
                    f"between rows; give --date-order {' or '.join(readings)}"
                )
            notes.append(f"Dates are read as {unbroken[0]}, the one order in which the record is unbroken.")
            order, hours, certain = unbroken[0], readings[unbroken[0]], True
        elif not certain:
            notes.append(
                f"The order of day and month is ambiguous ({self._example}), but changes no time step."
            )
        seconds += np.repeat(hours - hours[0], self._rows)
        if hours[0] > 365 * DAY or re.search(DATE, self._hours[0]):
            local = (moment(hour, order) for hour in self._hours)
            offsets = {
                t.timestamp(): ahead.total_seconds()
                for t in local
                if t and (ahead := t.utcoffset()) is not None
            }
            return Times(seconds, float(hours[0]), "dates" if certain else "clock", offsets)
        # A clock with no date starts again at midnight, and a spreadsheet's mm:ss.0 on the hour.
        if self._in_minutes:
            return Times(np.unwrap(seconds / 60, period=HOUR))
        return Times(
            np.unwrap(seconds, period=DAY) if hours.max() < DAY else seconds, float(hours[0]), "clock"
        )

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
