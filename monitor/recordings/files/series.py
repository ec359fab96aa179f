"""The values of the wanted signals, as they are gathered from a table's batches."""

import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .cells import Floats, Integers, Mask
from .dates import Times
from .numbers import NumberReader, RegimeReader
from .stamps import TimeReader
from .table import Batch

_IN_MEMORY = 1 << 20
"""Bytes of one signal."""


class Spool:
    """Numbers that wait in a temporary file once they are many, so that memory does not limit a record."""

    def __init__(self, dtype: type = np.float64) -> None:
        self.dtype = dtype
        self.file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def append(self, values: NDArray[Any]) -> None:
        self.file.write(np.ascontiguousarray(values, self.dtype).data)

    @cached_property
    def values(self) -> NDArray[Any]:
        size = self.file.tell()
        if size > _IN_MEMORY:
            return cast(NDArray[Any], _OnDisk(self, range(size // np.dtype(self.dtype).itemsize)))
        self.file.seek(0)
        return np.frombuffer(self.file.read(), self.dtype)


@dataclass(frozen=True)
class _OnDisk:
    """Stands for an array. A slice of it stays on disk, and numpy maps it only while it is at work on it."""

    spool: Spool
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice) and which.step is None:
            return _OnDisk(self.spool, self.rows[which])
        return np.asarray(self)[which]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.memmap(self.spool.file, self.spool.dtype, "r")[self.rows.start : self.rows.stop]


@dataclass(eq=False)
class Signal:
    """A column or a tag. Its values are numbers or a regime's codes, EMPTY or BAD."""

    reader: NumberReader | RegimeReader
    column: int
    track: "Track"
    spool: Spool = field(default_factory=Spool)

    @property
    def name(self) -> str:
        return self.reader.name

    def add(self, batch: Batch) -> None:
        self.spool.append(self.reader.read(batch.cells[self.column], batch.lines))

    def rows(self, notes: list[str]) -> "Rows":
        """Once the file is read. Refuses a signal that was not understood."""
        times = self.track.times.seconds
        notes += self.reader.finish()
        return Rows(times, times, self.track.lines.values, {self: self.spool.values})


class Track:
    """The rows of a file that share a time column, or have none."""

    def __init__(self, time: TimeReader | None) -> None:
        self.time, self.lines = time, Spool(np.uint32)
        self.notes: list[str] = []

    def add(self, batch: Batch) -> Mask:
        """Returns which rows are kept: those with a time."""
        kept = self.time.read(batch) if self.time else np.ones(len(batch.lines), bool)
        self.lines.append(batch.lines if kept.all() else batch.lines[kept])
        return kept

    @cached_property
    def times(self) -> Times:
        """With no time column, the rows' numbers."""
        if self.time:
            return self.time.finish(self.notes)
        return Times(np.arange(len(self.lines.values), dtype=float), kind="unknown unit")


@dataclass(frozen=True)
class Rows:
    times: Floats
    stamps: Floats
    """The times as the file has them, though its clock may have been set back."""
    lines: Integers
    columns: Mapping[Signal, Floats]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: slice | Mask | Integers) -> "Rows":
        columns = {signal: values[which] for signal, values in self.columns.items()}
        return Rows(self.times[which], self.stamps[which], self.lines[which], columns)
