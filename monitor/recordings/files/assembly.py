"""From one loop's signals to its recording."""

import numpy as np

from ...errors import InputError
from ...protocol.regimes import Regime
from .alignment import align
from .columns import WideTable
from .numbers import BAD, RegimeReader
from .options import ReadOptions, SignalNames
from .ordering import without_strays
from .recording import Recording
from .sampling import Sampling, evenly_spaced
from .series import Rows, Signal, Track
from .stretch import select
from .table import Table, counted
from .tags import LongTable


class Assembly:
    """Asks for a loop's signals before the file is read, and makes them a recording afterwards."""

    def __init__(self, source: WideTable | LongTable, names: SignalNames) -> None:
        self._u, self._y, self._r = (
            [signal for name in some for signal in source.want(name)] for some in (names.u, names.y, names.r)
        )
        self._regime = source.want(names.regime, labels=True) if names.regime else []
        self._measured = self._u + self._y
        self._held = [signal for signal in self._measured if source.holds(signal)]
        for signals in (self._measured, self._y + self._r):  # in open loop, the probe r may be u itself
            if twice := [signal.name for signal in signals if signals.count(signal) > 1]:
                raise InputError(f"{twice[0]!r} is given twice")
        if len(self._regime) > 1:
            raise InputError(f"--regime takes one column, and {names.regime!r} has {len(self._regime)}")

    def recording(self, table: Table, options: ReadOptions, notes: list[str]) -> Recording:
        stepped = [signal for signal in self._r + self._regime if signal not in self._measured]
        rows, track = align(self._measured, stepped, self._held, notes)
        times = track.times
        stated = None if times.kind in ("dates", "clock", "seconds") else table.sample_rate
        rows = select(without_strays(rows, notes), times, options.sample_rate or stated, options, notes)
        rows, sampling = evenly_spaced(rows, notes) if track.time else (rows, Sampling())
        if stated and not table.evenly_spaced:
            notes.append(f"The sample rate, {stated:.6g} Hz, is the one that the file states.")
        rate = stated or _rate(track, sampling, notes)

        for signal in self._measured + self._r:
            notes += _absent(rows, signal, held=signal in stepped + self._held)
        columns = [rows.columns[signal] for signal in self._measured + self._r]
        if self._regime and (unlabelled := np.isinf(rows.columns[self._regime[0]])).any():
            columns = [np.where(unlabelled, BAD, column) for column in columns]
        inputs, outputs, instruments = (
            [signal.name for signal in some] for some in (self._u, self._y, self._r)
        )
        start = times.zero + float(rows.times[0]) if times.kind == "dates" else None
        offset = times.offsets[min(times.offsets)] if times.offsets else 0.0
        changes = _changes(rows, self._regime[0]) if self._regime else []
        notes = list(dict.fromkeys(notes))
        return Recording(
            inputs, outputs, instruments, rate, table.period, start, offset, notes, columns, changes, sampling
        )


def _rate(track: Track, sampling: Sampling, notes: list[str]) -> float | None:
    kind = track.times.kind
    if track.time and kind in ("assumed seconds", "unknown unit"):
        reading = " and is read as seconds" if kind == "assumed seconds" else ""
        notes.append(f"{track.time.name!r} states no unit{reading}; --sample-rate sets the rate.")
    return float(f"{1 / sampling.step:.9g}") if sampling.step and kind != "unknown unit" else None


def _absent(rows: Rows, signal: Signal, held: bool) -> list[str]:
    absent = np.isnan(rows.columns[signal])
    count, name = int(np.count_nonzero(absent)), repr(signal.name)
    if 2 * count >= len(rows) and not held:
        raise InputError(
            f"{name} has no value in {count:,} of {len(rows):,} samples; "
            f"if it is logged only when it changes, give --hold {name}"
        )
    what = f"Samples before the first value of {name}" if held else f"Samples in which {name} has no value"
    return counted(f"{what}, taken as bad", rows.lines[absent]) if count else []


def _changes(rows: Rows, regime: Signal) -> list[tuple[int, Regime]]:
    assert isinstance(regime.reader, RegimeReader)
    labels, codes = list(regime.reader.labels), rows.columns[regime]
    known = np.flatnonzero(np.isfinite(codes))
    changed = known[np.diff(codes[known], prepend=-1) != 0]
    return [(row, labels[int(codes[row])]) for row in changed.tolist()]
