"""Files that are not text: workbooks, Parquet, and the arrays of numpy and MATLAB."""

import csv
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from .cells import arrow
from .options import Progress, ReadOptions
from .stamps import stated_rate
from .table import Batch, Column, Table, listing, matches
from .text import delimited

_ROWS = 1 << 17
_SAMPLE = 200
_MAX_CHANNELS = 1024
_MATLAB_OBJECT = 0xDD000000
"""Begins the short vector that stands in a file for an object."""
_HOW_TO_SAVE = (
    "MATLAB objects, such as timeseries, iddata, tables and strings, cannot be read; save plain arrays, "
    "as in u = data.InputData; y = data.OutputData; Ts = data.Ts; save('log.mat', 'u', 'y', 'Ts'), "
    "or for a timeseries y = ts.Data; t = ts.Time"
)


@contextmanager
def _as(kind: str) -> Iterator[None]:
    """The libraries have no common exception for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"it cannot be read as {kind}: {error}") from None


def open_workbook(path: Path, options: ReadOptions, notes: list[str], progress: Progress) -> Table:
    """A sheet has the titles, units and footers of a text file, and is read as one."""
    text = sheet_text(path, options, notes)
    return delimited(lambda: io.StringIO(text), "\t", notes, lambda file: progress(file.tell() / len(text)))


def sheet_text(path: Path, options: ReadOptions, notes: list[str]) -> str:
    """With tabs between the cells."""
    from python_calamine import CellError, load_workbook

    with _as("a workbook"), path.open("rb") as file:
        book = load_workbook(file)
        names = book.sheet_names
        chosen = [names[i] for i in matches(options.sheet, [[n] for n in names])] if options.sheet else names
        if not chosen:
            raise InputError(
                f"no sheet is called {options.sheet!r}; there are {listing(list(map(repr, names)))}"
            )
        sheet = max(
            (book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen),
            key=lambda one: one.height,
        )
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if len(chosen) > 1:
        notes.append(
            f"Of {len(chosen)} sheets the longest, {sheet.name!r}, is read; --sheet chooses another."
        )
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(
        [cell.value if isinstance(cell, CellError) else _as_text(cell) for cell in row] for row in rows
    )
    return buffer.getvalue()


def _as_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())


def open_parquet(path: Path, options: ReadOptions, notes: list[str], progress: Progress) -> Table:
    import pyarrow.parquet

    with _as("Parquet"):
        file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
        names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        head = next(file.iter_batches(_SAMPLE, columns=names), None)
        if head is None:
            raise InputError("it is empty")
        columns = [_column(name, head[name]) for name in names]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        done = 0
        with _as("Parquet"), file:
            for batch in file.iter_batches(_ROWS, columns=list({names[i] for i in wanted})):
                yield Batch(done + 1 + np.arange(len(batch)), {i: _plain(batch[names[i]]) for i in wanted})
                done += len(batch)
                progress(done / file.metadata.num_rows)

    return Table(columns, batches)


def _plain(cells: pa.Array) -> pa.Array:
    """Zoned times as UTC, durations as seconds, and categories as their values."""
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return cells.cast(pa.timestamp(cells.type.unit)) if pa.types.is_timestamp(cells.type) else cells


def _column(name: str, cells: pa.Array, array: str | None = None, length: int | None = None) -> Column:
    sample = _plain(cells[:_SAMPLE]).cast(pa.string()).to_pylist()
    return Column(name, [cell for cell in sample if cell], array=array, length=length)


def open_numpy(path: Path, options: ReadOptions, notes: list[str], progress: Progress) -> Table:
    with _as("numpy arrays"), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return _variables({"data": loaded} if isinstance(loaded, np.ndarray) else dict(loaded))


def open_matlab(path: Path, options: ReadOptions, notes: list[str], progress: Progress) -> Table:
    try:
        from pymatreader import read_mat
    except ImportError:
        raise InputError("MATLAB files need an extra: pip install 'firmon[mat]'") from None
    with _as("a MATLAB file"), warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        variables = {name: value for name, value in read_mat(path).items() if name[0] not in "_#"}
    objects = any("cannot import" in str(one) or "Complex objects" in str(one) for one in complaints)
    if objects:
        notes.append(f"{_HOW_TO_SAVE}.")
    return _variables(variables, f"; {_HOW_TO_SAVE}" if objects else "")


def _flattened(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each array under its dotted name, through structures and records."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list) and all(isinstance(cell, str) for cell in value):
            yield prefix + name, np.array(value)
        elif isinstance(value, np.ndarray | np.generic | int | float):
            array = np.squeeze(value)
            if not (array.dtype == np.uint32 and _MATLAB_OBJECT in array.flat[:1]):
                yield prefix + name, array


def _variables(variables: Mapping[str, Any], advice: str = "") -> Table:
    """Each vector is a column, and so is each channel of a matrix, whose longer side is time."""
    arrays = dict(_flattened(variables))
    columns, data = [], []
    for name, array in arrays.items():
        if (
            array.dtype.kind not in "biufMmU"
            or array.ndim not in (1, 2)
            or not array.size
            or name.endswith("_names")
        ):
            continue
        channels = np.atleast_2d(array.T if len(array) >= array.shape[-1] else array)
        labels = arrays.get(f"{name}_names", np.zeros(0)).ravel().tolist()
        if len(labels) != len(channels):
            labels = [name] if array.ndim == 1 else [f"{name}[{i}]" for i in range(len(channels))]
        for label, channel in zip(labels[:_MAX_CHANNELS], channels, strict=False):
            channel = channel.astype(channel.dtype.newbyteorder("="), copy=False)
            columns.append(_column(str(label), arrow(channel[:_SAMPLE]), name, len(channel)))
            data.append(channel)
    if not columns:
        raise InputError(f"it holds no vector or matrix of real numbers{advice}")

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        if len({len(data[i]) for i in wanted}) > 1:
            lengths = [f"{columns[i].name!r} has {len(data[i]):,}" for i in wanted]
            raise InputError(f"the channels differ in their number of samples: {listing(lengths)}")
        for start in range(0, len(data[wanted[0]]), _ROWS):
            cells = {i: _plain(arrow(data[i][start : start + _ROWS])) for i in wanted}
            yield Batch(start + 1 + np.arange(len(cells[wanted[0]])), cells)

    def stated(*names: str) -> float | None:
        for name in set(names) & arrays.keys():
            value = arrays[name]
            if value.ndim or value.dtype.kind not in "iuf" or not 0 < value < np.inf:
                raise InputError(f"{name!r} must be one positive number")
            return float(value)
        return None

    period = stated("period")
    if period is not None and not period.is_integer():
        raise InputError(f"'period' must be a whole number of samples, not {period}")
    rate = stated("sample_rate", "fs", "Fs")
    fallback = stated_rate(
        [[name.split(".")[-1], str(value)] for name, value in arrays.items() if not value.ndim]
    )
    return Table(
        columns, batches, rate or fallback, int(period) if period else None, bool(rate), advice=advice
    )
