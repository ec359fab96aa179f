"""Cells to numbers, as any locale writes them, or to the codes of their labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...protocol.regimes import Regime, regime_label
from ...protocol.wire import MAX_NAME_BYTES
from .cells import (
    Floats,
    Integers,
    Mask,
    chosen,
    encoded,
    ends,
    floats,
    look_like_numbers,
    matching,
    texts,
    trimmed,
)
from .table import Column, Tally

EMPTY = np.nan
BAD = np.inf
"""A cell that says something other than a number. Unlike an empty one, it ends a held value."""
OVERLOAD = 9.9e37
"""SCPI instruments write this for a reading out of range, and 9.91e37 for none."""
UNREADABLE_SHARE = 0.1
"""Beyond this share of a column, unreadable cells are a format that is not understood, not accidents."""
MOST_REGIMES = 1000
"""A column with more labels is a measurement or a counter, named by mistake."""

_NO_LABEL = re.compile(r"|nan|null|#N/A", re.IGNORECASE)
_BAD_LABEL = re.compile(r"bad([ _].*)?|no data|i/o timeout|comm fail|too many cells", re.IGNORECASE)
_UNIT = r"(?: ?[%°]| [^\W\d])[^\s\d]{0,7}"
_NUMBER = re.compile(
    rf"(?:[-+−(] *)?[.,]?\d(?:[\d.,'’]|\s\d{{3}})*(?:e[-+−]?\d+)?[-)]?(?P<unit>{_UNIT})?"
    r"|[-+]?(?:nan|inf)|true|false|on|off",
    re.IGNORECASE,
)
_WRITTEN = {
    mark: rf"^[-+]?((\d+|[1-9]\d?\d?([{group} '’]\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}
_RESPELLINGS = (
    ("−", "-"),
    ("^([-+]) +", r"\1"),
    (r"^\((.*)\)$|^(.*)-$", r"-\1\2"),
    ("(?i)^(true|on)$", "1"),
    ("(?i)^(false|off)$", "0"),
)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark under which more cells are numbers; None for a tie, as with 12 or 1,234."""
    point, comma = (re.compile(_WRITTEN[mark]).match for mark in ".,")
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in cells)
    return None if lead == 0 else "." if lead > 0 else ","


class NumberReader:
    """Reads one column, batch by batch, and accounts for each cell that is no number."""

    def __init__(self, name: str, column: Column, neighbours: Sequence[Column], mark: str | None) -> None:
        self.name = name
        sample = column.sample[:200]
        units = {match["unit"] for cell in sample if (match := _NUMBER.fullmatch(cell))}
        self.unit = units.pop() if len(units) == 1 else None
        self._mark = (
            mark
            or decimal_mark(cell.removesuffix(self.unit or "") for cell in sample)
            or decimal_mark(
                cell for other in neighbours for cell in other.sample[: 1 + 1000 // len(neighbours)]
            )
        )
        self._count = self._good = 0
        self._all_plain = True
        """So far. A conversion that fails is slow, so it is not tried again."""
        self._bad, self._grouped, self._garbled, self._doubtful = Tally(), Tally(), Tally(), Tally()

    def read(self, cells: pa.Array, lines: Integers) -> Floats:
        """A value for each cell: a number, EMPTY or BAD."""
        is_text = cells.type in (pa.string(), pa.large_string())
        values, empty = self._read_plain(cells, is_text) or self._read_text(trimmed(cells), lines)
        good = np.abs(values) < OVERLOAD
        self._count += len(cells)
        self._good += int(np.count_nonzero(good))
        if good.all():
            return values
        if not is_text:  # an array has no other way to leave a cell empty
            empty = np.isnan(values)
        self._bad.add(~good & ~empty, lines, cells)
        return np.where(good, values, np.where(empty, EMPTY, BAD))

    def finish(self) -> list[str]:
        """Notes on the cells that were no plain numbers. Refuses a column that was not understood."""
        if self._doubtful.count:
            raise InputError(
                f"the comma in {self.name!r} ({self._doubtful.first}) may mark decimals or thousands; "
                "say which with --decimal , or --decimal ."
            )
        if self._garbled.count > max(UNREADABLE_SHARE * self._count, 1):
            raise InputError(
                f"{self._garbled.count:,} of the {self._count:,} cells of {self.name!r} cannot be read "
                f"as numbers (first: {self._garbled.first}); check the column, --decimal and --separator"
            )
        if not self._good:
            raise InputError(f"{self.name!r} holds no numbers ({self._bad.first or 'it is empty'})")
        return [
            *self._bad.note(f"Cells of {self.name!r} that are no number, taken as bad samples"),
            *self._grouped.note(f"Cells of {self.name!r} read with a mark between thousands"),
        ]

    def _read_plain(self, cells: pa.Array, is_text: bool) -> tuple[Floats, Mask] | None:
        if self._all_plain and not cells.null_count:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return floats(cells, self._mark if is_text else "."), np.zeros(len(cells), bool)
            self._all_plain = False
        return None

    def _read_text(self, text: pa.Array, lines: Integers) -> tuple[Floats, Mask]:
        """The values, and which cells are empty. Most cells need none of the work on the odd ones."""
        values, plain, empty = np.full(len(text), EMPTY), look_like_numbers(text), ends(text)[0] == 0
        try:
            values[plain] = floats(chosen(text, plain), self._mark)
        except pa.ArrowInvalid:
            plain = matching(text, rf"^[-+]?\d+([{self._mark or '.'}]\d*)?([eE][-+]?\d+)?$")
            values[plain] = floats(chosen(text, plain), self._mark)
        if (odd := ~plain & ~empty).any():
            values[odd] = self._read_as_written(chosen(text, odd), lines[odd])
        return values, empty

    def _read_as_written(self, text: pa.Array, lines: Integers) -> Floats:
        if self.unit:
            text = pc.replace_substring(text, self.unit, "")
        text = pc.utf8_normalize(text, "NFKC")
        for pattern, replacement in _RESPELLINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
        self._mark = self._mark or decimal_mark(chosen(text, matching(text, "[.,]")).to_pylist())
        if self._mark is None:  # a point is taken for a decimal mark, but a comma must prove to be one
            self._doubtful.add(matching(text, r"^[-+]?\d+,\d\d\d$"), lines, text)
        mark = self._mark or "."
        valid = matching(text, _WRITTEN[mark])
        digits = chosen(text, valid)
        self._grouped.add(valid & matching(text, "," if mark == "." else r"\."), lines, text)
        for group in ".,' ’".replace(mark, ""):
            digits = pc.replace_substring(digits, group, "")
        values = np.full(len(text), np.nan)
        values[valid] = floats(digits, mark)
        self._garbled.add(~valid & matching(text, r"^[^\pL]*\d"), lines, text)
        return values


def read_numbers(
    cells: Sequence[str], lines: Sequence[int], beside: Sequence[Sequence[str]] = ()
) -> list[float]:
    """A few cells that must all be numbers with no unit. Raises ValueError for the first that is not.

    The columns `beside` them may show what a comma means.
    """
    mark = decimal_mark(cells) or decimal_mark(cell for other in beside for cell in other)
    reader = NumberReader("", Column("", []), [], mark)
    values: list[float] = reader.read(texts(cells), np.array(lines)).tolist()
    for line, cell, value in zip(lines, cells, values, strict=True):
        where = f"line {line}: " if line else ""
        if not np.isfinite(value):
            raise ValueError(f"{where}{cell!r} is not a number")
        if mark is None and "," in cell:
            raise ValueError(
                f"{where}{cell!r} is not a number as it stands: its comma may mark decimals or thousands"
            )
    return values


class RegimeReader:
    """Reads a column of labels, batch by batch, as their positions in `labels`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.labels: dict[Regime, int] = {}
        self._bad = Tally()

    def read(self, cells: pa.Array, lines: Integers) -> Floats:
        distinct, which = encoded(cells)
        codes: Floats = np.array([self._code(text) for text in distinct], float)[which]
        self._bad.add(codes == BAD, lines, cells)
        return codes

    def finish(self) -> list[str]:
        if not 0 < len(self.labels) <= MOST_REGIMES:
            raise InputError(f"as a regime, {self.name!r} must hold 1 to {MOST_REGIMES:,} different labels")
        return self._bad.note(f"Cells of {self.name!r} that are no label, taken as bad samples")

    def _code(self, text: str) -> float:
        if _NO_LABEL.fullmatch(text) or len(self.labels) > MOST_REGIMES:
            return EMPTY
        if _BAD_LABEL.fullmatch(text) or len(text.encode()) > MAX_NAME_BYTES:
            return BAD
        return self.labels.setdefault(regime_label(text), len(self.labels))
