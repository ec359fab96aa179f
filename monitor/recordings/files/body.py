"""The samples below a text file's header. Arrow reads the usual lines, and Python looks at the odd ones."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .cells import Integers, Mask, arrow, chosen, ends, is_digit, matching, texts
from .layout import Layout, Row
from .lines import BLANKS, QUOTED_TEXT, chunks, single_blanks, split_cells, unfolded
from .table import Batch, Tally

_CHUNK = 1 << 21
"""Characters that are read at once."""
_COMMENT = re.compile(rb'#(?<![^\n\d ]#)(?<![^\n\d "] #)')
"""A # at the start of a line or after a number, unlike those of `#N/A` and `Pump #1`."""
_VALUE = r'^[ "]*[-+]?\.?\d|\d:\d'
"""How a number, a date or a clock time begins."""


class _Parsed(NamedTuple):
    cells: dict[int, pa.Array]
    """Of the lines that have the usual number of cells, and of the blank ones."""
    fits: Mask
    """For each line, whether it is one of those."""


class Body:
    def __init__(self, layout: Layout, separator: str, wanted: Sequence[int]) -> None:
        self._layout, self._separator, self._wanted = layout, separator, wanted
        self._done = layout.start
        """Lines read so far."""
        self._others, self._overlong, self._blank = Tally(), Tally(), Tally()
        mark, quoted = re.escape(separator), f'"{QUOTED_TEXT}'
        whole_cell = rf'(?:{quoted}"|(?!"))[^{mark}\n]*+{mark}'
        self._unclosed = re.compile(rf"^(?>(?:{whole_cell})*){quoted}$", re.MULTILINE)
        """A line that ends inside a quoted cell."""

    def read(self, file: TextIO, notes: list[str]) -> Iterator[Batch]:
        batches = map(self._batch, chunks(file, _CHUNK))
        with ThreadPoolExecutor(1) as pool:  # reads the next chunk while the caller works on this one
            ahead = pool.submit(next, batches, None)
            while batch := ahead.result():
                ahead = pool.submit(next, batches, None)
                if len(batch.lines):
                    yield batch
        notes += self._others.note("Lines of text left out, among or below the samples")
        notes += self._blank.note("Blank or continued lines left out")
        notes += self._overlong.note("Rows with too many cells, taken as bad samples")

    def _batch(self, text: str) -> Batch:
        text = single_blanks(text) if self._separator == BLANKS else text
        text = text if text.endswith("\n") else text + "\n"
        cells, fits = self._parse(data := text.encode())
        if '"' in text and len(fits) != text.count("\n"):  # a quote has joined some lines
            text = unfolded(text)
            data = text.encode()
            cells, fits = self._parse(self._unclosed.sub("", text).encode())
        numbers = np.arange(self._done + 1, self._done + 1 + len(fits))
        self._done += len(fits)
        valued = self._have_values(cells)
        comments = [found.start() for found in _COMMENT.finditer(data)] if "#" in text else []
        if fits.all() and valued.all() and not comments:
            return Batch(numbers, cells)

        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        usual = fits.copy()
        usual[fits] = valued
        usual[np.searchsorted(breaks, comments)] = False
        starts, odd = np.append(0, breaks + 1), {}
        for line in np.flatnonzero(~usual).tolist():
            if row := self._sample(int(numbers[line]), data[starts[line] : breaks[line]].decode()):
                odd[line] = row
        return self._merged(numbers, _Parsed(cells, fits), usual, odd)

    def _parse(self, data: bytes) -> _Parsed:
        names = [str(i) for i in range(self._layout.width)]
        taken = [names[i] for i in {0, self._layout.key, *self._wanted}]
        misfits: list[int] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            misfits.append(row.number - 1)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                quote_char='"' if b'"' in data else False,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(taken, pa.string()), include_columns=taken, check_utf8=False
            ),
        )
        fits = np.ones(len(table) + len(misfits), bool)
        fits[misfits] = False
        return _Parsed({int(name): _whole(table[name]) for name in taken}, fits)

    def _have_values(self, cells: dict[int, pa.Array]) -> Mask:
        """Which rows have a value where a sample has one, and no label in the margin."""
        layout = self._layout
        valued = _begin_as_values(cells[layout.key])
        if not layout.keyed:
            for i in self._wanted:
                valued = valued if valued.all() else valued | _begin_as_values(cells[i])
        elif layout.key > 0:
            valued &= ends(cells[0])[0] == 0
        return valued

    def _sample(self, line: int, text: str) -> Row | None:
        """An odd line's cells, if it is a sample. A damaged one keeps its place, so no other moves."""
        layout = self._layout
        row = layout.without_note(split_cells(text, self._separator))
        if not layout.is_sample(row):
            (self._others if any(row) else self._blank).add_one(line, text)
            return None
        if any(row[max([layout.width, *map(len, layout.header[:1])]) :]):
            self._overlong.add_one(line, text)
            return ["too many cells"] * layout.width
        return [*row, *[""] * layout.width]

    def _merged(self, numbers: Integers, parsed: _Parsed, usual: Mask, odd: dict[int, Row]) -> Batch:
        """The usual lines and the odd samples, in the order of the file."""
        source, kept = np.cumsum(parsed.fits) - 1, usual.copy()
        source[list(odd)] = np.count_nonzero(parsed.fits) + np.arange(len(odd))
        kept[list(odd)] = True
        order, merged = arrow(source[kept]), {}
        for i in self._wanted:
            added = texts([row[i] for row in odd.values()])
            merged[i] = pa.concat_arrays([parsed.cells[i], added]).take(order)
        return Batch(numbers[kept], merged)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _begin_as_values(text: pa.Array) -> Mask:
    first, last = ends(text)
    valued: Mask = is_digit(first) | ((first == ord("-")) & is_digit(last))
    if (unsure := ~valued & (first != 0)).any():
        valued[unsure] = matching(chosen(text, unsure), _VALUE)
    return valued
