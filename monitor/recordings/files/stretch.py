"""The rows that --from and --until select."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from operator import mul

import numpy as np

from firmon.core.durations import DAY, HOUR, MINUTE, parse_duration

from ...errors import InputError
from .cells import Floats
from .dates import DATE, Times, moment, unix_time
from .options import ReadOptions
from .sampling import place
from .series import Rows
from .stamps import usual_step

_FORMS = "give a date, a clock time, a duration such as 1h30min, or a sample number"
_CLOCK = re.compile(r"\d+:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?|\d\d? ?[ap]m", re.IGNORECASE)


def select(rows: Rows, times: Times, rate: float | None, options: ReadOptions, notes: list[str]) -> Rows:
    """From the first row at or after --from to the last before --until. A `rate` overrules the times."""
    if not (options.start or options.until):
        return rows
    record = _Record(rows, times, rate, options.date_order)
    first = record.row("--from", options.start, None) if options.start else 0
    end = (
        record.row("--until", options.until, first if options.start else None) if options.until else len(rows)
    )
    if first >= end:
        raise InputError(f"--from and --until select none of its {len(rows):,} rows, {record.extent(0, -1)}")
    notes.append(f"Of {len(rows):,} rows, {end - first:,} are selected, {record.extent(first, end - 1)}.")
    return rows[first:end]


@dataclass(frozen=True)
class _Record:
    rows: Rows
    times: Times
    rate: float | None
    date_order: str | None

    def row(self, flag: str, text: str, after: int | None) -> int:
        """The first row that is not before what `text` names."""
        try:
            if re.fullmatch(r"\d+([,_ ]\d\d\d)*", text := text.strip()):
                return _first(self._sample_numbers(), int(re.sub(r"\D", "", text)))
            if re.search(DATE, text):
                return self._on_date(text)
            if not _CLOCK.fullmatch(text):
                if (seconds := parse_duration(text.lstrip("+-"))) is None:
                    raise ValueError(_FORMS)
                return self._after(seconds, from_end=text.startswith("-"))
            if self.times.kind in ("dates", "clock"):
                return self._at_clock(text, after)
            counts = map(float, text.replace(",", ".").split(":"))
            return self._after(sum(map(mul, counts, (HOUR, MINUTE, 1))))
        except ValueError as error:
            raise InputError(f"{flag} {text!r}: {error}") from None

    def extent(self, first: int, last: int) -> str:
        ends = [f"line {self.rows.lines[row]:,}" for row in (first, last)]
        if self.times.kind == "dates":
            ends = [
                f"{datetime.fromtimestamp(self._clock[row], UTC):%Y-%m-%d %H:%M:%S}" for row in (first, last)
            ]
        return "from {} to {}".format(*ends)

    @cached_property
    def _clock(self) -> Floats:
        """What the file's own clock showed at each row, in seconds since 1970."""
        unix = self.rows.stamps + self.times.zero
        if not self.times.offsets:
            return unix
        hours, offsets = np.transpose(sorted(self.times.offsets.items()))
        return np.asarray(unix + offsets[np.searchsorted(hours[1:], unix, side="right")])

    def _sample_numbers(self) -> Floats:
        sampling, advance = place(self.rows.times, []), np.ones(len(self.rows))
        kept = np.delete(np.arange(len(advance)), sampling.extra)
        advance[sampling.extra] = 0
        advance[kept[sampling.gaps]] += sampling.missed
        return np.cumsum(advance) - 1

    def _after(self, seconds: float, from_end: bool = False) -> int:
        if not self.rate and self.times.kind == "unknown unit":
            raise ValueError("a duration needs a time column or --sample-rate; or give a sample number")
        elapsed = self._sample_numbers() / self.rate if self.rate else self.rows.times - self.rows.times[0]
        return _first(elapsed, elapsed[-1] - seconds if from_end else seconds)

    def _on_date(self, text: str) -> int:
        if self.times.kind != "dates":
            raise ValueError("the file has no dates, or needs --date-order to read them")
        orders = [self.date_order] if self.date_order else ["dmy", "mdy"]
        typed = [_typed(text, order) for order in orders]
        clock = self.rows.stamps + self.times.zero if typed[0].tzinfo else self._clock
        readings = list(map(unix_time, typed))
        inside = [t for t in readings if clock[0] - DAY < t < clock[-1] + DAY]
        found = {_first(clock, t) for t in inside or readings}
        if len(found) > 1:
            raise ValueError("the day or the month may come first; write it as 2024-03-31")
        return found.pop()

    def _at_clock(self, text: str, after: int | None) -> int:
        """The one such time in the record; for --until, the first one after --from."""
        start, end = self._clock[min(after or 0, len(self.rows) - 1)], self._clock[-1]
        second = start + (unix_time(_typed(text, "ymd")) - start) % DAY
        if after is None and second + DAY < end:
            raise ValueError("that time comes on several days; add the date")
        nearer_before_the_start = second - end > start - (second - DAY)
        return _first(self._clock, second - DAY if nearer_before_the_start else second)


def _typed(text: str, order: str) -> datetime:
    if found := moment(text, order):
        return found
    raise ValueError("there is no such date or time")


def _first(values: Floats, bound: float) -> int:
    reached = values >= bound - usual_step(np.diff(values[:1000])) / 100  # rounding must not lose a row
    return int(reached.argmax()) if reached.any() else len(values)
