"""What is done to a whole column of cells at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_SWAPPED_MARKS = bytes.maketrans(b".,", b",.")


def view(array: pa.Array) -> NDArray[np.generic]:
    """Numbers with no nulls as numpy sees them. Arrow's own `to_numpy` imports pandas if it is installed."""
    return np.from_dlpack(array)


def arrow(values: NDArray[np.generic]) -> pa.Array:
    """The way back. Arrow's own `array` imports pandas too."""
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def texts(cells: Sequence[str]) -> pa.Array:
    """As `arrow`, for text."""
    data = [cell.encode() for cell in cells]
    offsets = np.cumsum([0, *map(len, data)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(data), pa.py_buffer(offsets), pa.py_buffer(b"".join(data)))


def chosen(cells: pa.Array, which: Mask) -> pa.Array:
    return cells if which.all() else cells.filter(arrow(which.view(np.uint8)).cast(pa.bool_()))


def trimmed(cells: pa.Array) -> pa.Array:
    cells = cells.cast(pa.string())
    return pc.utf8_trim(cells.fill_null("") if cells.null_count else cells, ' \t\n\0"\xa0')


def matching(text: pa.Array, pattern: str) -> Mask:
    return view(pc.match_substring_regex(text, pattern).cast(pa.uint8())).astype(bool)


def encoded(cells: pa.Array) -> tuple[list[str], Integers]:
    """The distinct texts, and which of them each cell holds."""
    encoding = pc.dictionary_encode(trimmed(cells))
    return encoding.dictionary.to_pylist(), view(encoding.indices).astype(np.int64)


def floats(cells: pa.Array, mark: str | None = ".") -> Floats:
    """Plain numbers with this decimal mark. Raises ArrowInvalid if a cell holds anything else."""
    if mark == ",":
        cells = translated(cells, _SWAPPED_MARKS)
    return view(cells.cast(pa.float64(), safe=False)).astype(float, copy=False)


def translated(text: pa.Array, table: bytes) -> pa.Array:
    """As `bytes.translate` on each cell."""
    nulls, offsets, characters = text.buffers()
    changed = pa.py_buffer(characters.to_pybytes().translate(table))
    return pa.Array.from_buffers(text.type, len(text), [nulls, offsets, changed], offset=text.offset)


def ends(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The first and the last byte of each cell, or 0 for an empty one. A pattern costs ten times as much."""
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1]
    data = np.frombuffer(characters or b"\0", np.uint8)
    first, last = data.take(bounds[:-1], mode="clip"), data.take(bounds[1:] - 1, mode="clip")
    empty = bounds[:-1] == bounds[1:]
    first[empty] = last[empty] = 0
    return first, last


def is_digit(byte: NDArray[np.uint8]) -> Mask:
    return (byte >= ord("0")) & (byte <= ord("9"))


def look_like_numbers(text: pa.Array) -> Mask:
    """Which cells begin with a digit or one of + , - . / and end in a digit."""
    first, last = ends(text)
    return (first >= ord("+")) & (first <= ord("9")) & is_digit(last)
