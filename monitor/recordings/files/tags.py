"""Long format, as historians and panels save it: a row for each tag at each time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from .cells import Integers, Mask, arrow, encoded
from .numbers import BAD, NumberReader, RegimeReader, is_number
from .options import ReadOptions
from .series import Rows, Signal, Spool, Track
from .stamps import TimeReader, holds_stamps, time_columns
from .table import Batch, Column, Table, counted, listing, matches

_TAG = re.compile(r"tag|name|item|point|variable|signal|channel|sensor|field|metric|entity|topic|node", re.I)
_VALUE = re.compile(r"val(ue|eur|or|\b)|wert|reading", re.I)
_QUALITY = re.compile(r"quality|validity|^status(.?code)?$", re.I)
_POOR = re.compile("bad|uncertain|questionable|invalid|fail|error", re.I)


def is_numeric(column: Column) -> bool:
    cells = column.sample[:300]
    return 2 * sum(map(is_number, cells)) > len(cells)


def tag_column(table: Table, names: Sequence[str]) -> int | None:
    """The column that holds these names, or would further down."""
    texts = [i for i, c in enumerate(table.columns) if c.sample and not is_numeric(c) and not holds_stamps(c)]
    for i in texts:
        if any(matches(name, [list(set(table.columns[i].sample))]) for name in names):
            return i
    numbered = [i for i, column in enumerate(table.columns) if set(names) <= set(column.sample)]
    return next((i for i in texts + numbered if _TAG.search(table.columns[i].name)), None)


def _value_column(table: Table, taken: Sequence[int]) -> int:
    free = [i for i, c in enumerate(table.columns) if i not in taken and not _QUALITY.search(c.name)]
    numeric = [i for i in free if is_numeric(table.columns[i])]
    named = [i for i in free if _VALUE.search(table.columns[i].name)]
    candidates = [i for i in named if i in numeric] or named or numeric
    if len(candidates) != 1:
        raise InputError(
            f"it has a row for each tag; name the values' column with --value: {table.listing()}"
        )
    return candidates[0]


class LongTable:
    """Finds signals among the tags in one column. The rows of other tags are not looked at."""

    def __init__(self, table: Table, tag: int, options: ReadOptions, notes: list[str]) -> None:
        self.table, self._tag, self._options = table, tag, options
        columns = table.columns
        time = [i for name in options.time for i in table.find(name)]
        time = time or time_columns(columns, [i for i in range(len(columns)) if i != tag])
        if not time or options.no_time:
            raise InputError(f"the names are not those of columns, and tags need --time: {table.listing()}")
        self._track = Track(TimeReader(columns, time, options))
        self._value = table.find(options.value)[0] if options.value else _value_column(table, [tag, *time])
        self._quality = [i for i, column in enumerate(columns) if _QUALITY.search(column.name)][:1]
        self._wanted = sorted({tag, self._value, *time, *self._quality})
        self._signals: dict[tuple[str, bool], _Tag] = {}
        self.tags: dict[str, int] = {}
        """Every tag in the file, and its code."""
        self._kept = 0
        self._grades: dict[str, int] = {}
        self._graded = Spool(np.int64)
        notes.append(
            f"One row for each tag in {columns[tag].name!r}, with values in {columns[self._value].name!r} "
            f"and times in {' and '.join(repr(columns[i].name) for i in time)}."
        )

    def want(self, name: str, labels: bool = False) -> list[Signal]:
        numbers = NumberReader(
            name, self.table.columns[self._value], self.table.columns, self._options.decimal
        )
        tag = _Tag(RegimeReader(name) if labels else numbers, self._value, self._track, source=self)
        return [self._signals.setdefault((name, labels), tag)]

    def holds(self, signal: Signal) -> bool:
        return any(matches(signal.name, [[name]]) for name in self._options.hold)

    def read(self) -> None:
        for batch in self.table.batches(self._wanted):
            present, which = encoded(batch.cells[self._tag])
            for tag in present:
                if tag not in self.tags:
                    self.tags[tag] = len(self.tags)
                    for signal in self._signals.values():
                        if matches(signal.name, [[tag]]):
                            signal.spellings[self.tags[tag]] = _Entries(Spool(), Spool(np.int64))
            codes = np.array([self.tags[tag] for tag in present], np.int64)[which]
            wanted = np.isin(codes, [code for signal in self._signals.values() for code in signal.spellings])
            if wanted.any():
                self._add(batch.where(wanted), codes[wanted])

    def _add(self, batch: Batch, codes: Integers) -> None:
        timed = self._track.add(batch)
        batch, codes = batch.where(timed), codes[timed]
        for i in self._quality:
            present, which = encoded(batch.cells[i])
            grades = [self._grades.setdefault(grade, len(self._grades)) for grade in present]
            self._graded.append(np.take(grades, which))
        order = np.argsort(codes, kind="stable")
        values, lines = batch.cells[self._value].take(arrow(order)), batch.lines[order]
        bounds = np.searchsorted(codes[order], np.arange(len(self.tags) + 1))
        for signal in self._signals.values():
            for code, own in signal.spellings.items():
                rows = slice(bounds[code], bounds[code + 1])
                own.values.append(signal.reader.read(values[rows], lines[rows]))
                own.positions.append(self._kept + order[rows])
        self._kept += len(codes)

    @cached_property
    def poor(self) -> Mask:
        """For each row that is kept, whether its quality is poor."""
        if not self._quality:
            return np.zeros(self._kept, bool)
        counts = dict(zip(self._grades, np.bincount(self._graded.values), strict=True))
        # Makers disagree on which number means good: it is OPC's 192 if that occurs, else the commonest.
        good = (
            "192" if "192" in counts else max(filter(is_number, counts), key=counts.__getitem__, default="")
        )
        poor = [grade != good if is_number(grade) else bool(_POOR.search(grade)) for grade in counts]
        return np.array(poor).take(self._graded.values)


class _Entries(NamedTuple):
    values: Spool
    positions: Spool
    """Among the rows that are kept."""


@dataclass(eq=False, kw_only=True)
class _Tag(Signal):
    source: LongTable
    spellings: dict[int, _Entries] = field(default_factory=dict)
    """The tags that are spelt like its name. Which is the closest shows only at the end of the file."""

    def rows(self, notes: list[str]) -> Rows:
        source, tags = self.source, list(self.source.tags)
        found = matches(self.name, [[tag] for tag in tags])
        if len(found) > 1:
            raise InputError(
                f"{self.name!r} may be any of the tags {listing([repr(tags[i]) for i in found])}"
            )
        if not found:
            raise InputError(
                f"no column or tag is called {self.name!r}; the columns are {source.table.listing()}, "
                f"and the tags {listing(sorted(map(repr, tags)))}"
            )
        values, positions = (np.asarray(spool.values) for spool in self.spellings[found[0]])
        times, lines = self.track.times.seconds[positions], self.track.lines.values[positions]
        poor = source.poor[positions]
        notes += self.reader.finish()
        notes += counted(f"Values of {self.name!r} of poor quality, taken as bad samples", lines[poor])
        return Rows(times, times, lines, {self: np.where(poor, BAD, values)})
