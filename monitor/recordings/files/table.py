"""What every file format is reduced to: named columns whose cells come in batches."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from ...errors import InputError
from .cells import Integers, Mask, chosen


@dataclass(frozen=True)
class Column:
    name: str
    sample: Sequence[str]
    """Its leading cells that are not empty, as text."""
    aliases: Sequence[str] = ()
    """The other cells above it, such as its unit."""
    array: str | None = None
    """The variable of which it is one channel."""
    length: int | None = None
    """Where columns may differ in it, as the variables of an array file do."""


@dataclass(frozen=True)
class Batch:
    lines: Integers
    """Where each row stands in the file, from 1."""
    cells: Mapping[int, pa.Array]
    """By the number of their column."""

    def where(self, keep: Mask) -> "Batch":
        if keep.all():
            return self
        return Batch(self.lines[keep], {i: chosen(cells, keep) for i, cells in self.cells.items()})


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    """Reads the columns with these numbers, once."""
    sample_rate: float | None = None
    """As the file states it, for rows whose times do not tell."""
    period: int | None = None
    evenly_spaced: bool = False
    """The stated rate overrules any time column."""
    name_problem: str | None = None
    """Why the names cannot be trusted to stand above their own columns."""
    advice: str = ""
    """For a user who misses a column."""

    def candidates(self, wanted: str) -> list[int]:
        """The columns with this name or number, or the channels of this array."""
        if channels := [i for i, column in enumerate(self.columns) if column.array == wanted]:
            return channels
        found = matches(wanted, [[column.name] for column in self.columns])
        if wanted.isdecimal() and int(wanted) < len(self.columns) and (self.name_problem or not found):
            return [int(wanted)]
        return found or matches(wanted, [column.aliases for column in self.columns])

    def find(self, wanted: str) -> list[int]:
        """The one column or array that is meant."""
        if not (found := self.candidates(wanted)):
            garbled = "" if wanted.isascii() else "; if these look garbled, give --encoding"
            raise InputError(f"no column is called {wanted!r}; the columns are {self.listing()}{garbled}")
        if self.name_problem and not wanted.isdecimal():
            raise InputError(self.name_problem)
        if len(found) > 1 and self.columns[found[0]].array != wanted:
            raise InputError(f"{wanted!r} names columns {', '.join(map(str, found))}; give one by its number")
        return found

    def listing(self) -> str:
        return listing([f"{i} {column.name!r}" for i, column in enumerate(self.columns)]) + self.advice


def matches(wanted: str, names: Sequence[Sequence[str]]) -> list[int]:
    """Which entries of `names` hold the wanted one, by the strictest comparison that finds any."""
    for spelling in (str.strip, _folded, _without_unit, _without_accents):
        key = spelling(wanted)
        if key and (found := [i for i, entry in enumerate(names) if key in map(spelling, entry)]):
            return found
    return []


@lru_cache(maxsize=1 << 14)
def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=1 << 14)
def _without_unit(name: str) -> str:
    return re.sub(r" ?(\[[^\[]*\]|\([^(]*\))$", "", _folded(name))


@lru_cache(maxsize=1 << 14)
def _without_accents(name: str) -> str:
    """A few accented letters are too little to tell one code page from another."""
    plain = _without_unit(name).encode("ascii", "replace").decode()
    return plain if 2 * plain.count("?") < len(plain) else ""


def listing(items: Sequence[str], most: int = 40) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def quoted(cell: object) -> str:
    """A cell for a message: short, and with no control characters."""
    text = "" if cell is None else str(cell).strip(" ")
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(what: str, lines: Integers) -> list[str]:
    """A note on these lines of the file, if there are any."""
    return [f"{what}: {len(lines):,} (first: line {lines[0]})."] if len(lines) else []


class Tally:
    """Counts rows or cells of one kind, and remembers the first."""

    def __init__(self) -> None:
        self.count = 0
        self.first = ""

    def add(self, which: Mask, lines: Integers, cells: pa.Array) -> None:
        if count := int(which.sum()):
            row = int(which.argmax())
            self.add_one(int(lines[row]), cells[row].as_py())
            self.count += count - 1

    def add_one(self, line: int, cell: object) -> None:
        self.first = self.first or f"line {line}, {quoted(cell)}"
        self.count += 1

    def note(self, what: str) -> list[str]:
        return [f"{what}: {self.count:,} (first: {self.first})."] if self.count else []
