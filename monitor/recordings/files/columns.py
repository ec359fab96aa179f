"""Wide format: a column for each signal."""

import re
from collections.abc import Sequence
from itertools import groupby

from firmon.core.durations import seconds_in

from .numbers import NumberReader, RegimeReader
from .options import ReadOptions
from .series import Signal, Track
from .stamps import TimeReader, time_columns
from .table import Column, Table


class WideTable:
    """Finds signals among the columns, and reads each once, however many loops use it."""

    def __init__(self, table: Table, signals: Sequence[int], options: ReadOptions, notes: list[str]) -> None:
        self._table, self._options = table, options
        self._signals: dict[tuple[int, bool], Signal] = {}
        self._held = {i for name in options.hold for i in table.find(name)}
        times = _times(table, signals, options, notes)
        self._tracks = {
            first: Track(TimeReader(table.columns, time, options, len(times) > 1) if time else None)
            for first, time in times.items()
        }

    def want(self, name: str, labels: bool = False) -> list[Signal]:
        columns = self._table.columns
        for i in (found := self._table.find(name)):
            numbers = NumberReader(columns[i].name, columns[i], columns, self._options.decimal)
            track = self._tracks[max(first for first in self._tracks if first <= i)]
            self._signals.setdefault(
                (i, labels), Signal(RegimeReader(numbers.name) if labels else numbers, i, track)
            )
        return [self._signals[i, labels] for i in found]

    def holds(self, signal: Signal) -> bool:
        return signal.column in self._held

    def read(self) -> None:
        tracks = {signal.track for signal in self._signals.values()}
        times = [i for track in tracks if track.time for i in track.time.chosen]
        for batch in self._table.batches(sorted({*times, *(i for i, _ in self._signals)})):
            timed = {track: batch.where(track.add(batch)) for track in tracks}
            for signal in self._signals.values():
                signal.add(timed[signal.track])


def _times(
    table: Table, signals: Sequence[int], options: ReadOptions, notes: list[str]
) -> dict[int, list[int]]:
    """The time columns, each under the first column that it serves."""
    if options.time or options.no_time or table.evenly_spaced:
        return {0: [i for name in options.time for i in table.find(name)]}
    columns = table.columns
    free = [i for i in range(len(columns)) if i not in signals]
    timelike = [i for i in free if time_columns(columns, [i])]
    # Scopes and historians may save a time column, or a date and a clock, before each channel or group.
    runs = [[i for _, i in run] for _, run in groupby(enumerate(timelike), lambda pair: pair[1] - pair[0])]
    runs = [run for run in runs if run[-1] + 1 < len(columns)]
    titles = {frozenset(_words(columns[run[-1]]) - _words(columns[run[-1] + 1])) for run in runs}
    if len(runs) > 1 and len(titles) == 1 and runs[0][0] < min(signals, default=0):
        notes.append("Each signal's time is taken from the time column before it.")
        return {run[0]: time_columns(columns, run) for run in runs}
    lengths = {columns[i].length for i in signals}
    found = time_columns(columns, [i for i in free if columns[i].length in lengths])
    if found:
        notes.append(f"The time is taken from {' and '.join(repr(columns[i].name) for i in found)}.")
    elif timelike:
        notes.append(f"{columns[timelike[0]].name!r} is not used as the time, because it has another length.")
    return {0: found}


def _words(column: Column) -> set[str]:
    """Those of its name, without a unit of time."""
    return {word for word in re.findall(r"[^\W\d_]+", column.name.lower()) if not seconds_in(word)}
