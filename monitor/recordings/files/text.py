"""Delimited text: CSV, TSV, LabVIEW's .lvm and the like."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from ...errors import InputError
from .body import Body
from .layout import Row, find_layout
from .lines import BLANKS, MAX_LINE, chunks, split_cells, split_lines
from .options import Progress, ReadOptions
from .stamps import stated_rate
from .table import Batch, Table, quoted

HEAD_LINES = 2000
"""The table must start well within this many lines."""
_HEAD = 1 << 20
"""And within this many characters."""
_SEPARATORS = ",;\t|"
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030", "big5"),
)


def open_text(path: Path, options: ReadOptions, notes: list[str], progress: Progress) -> Table:
    size = path.stat().st_size
    return delimited(
        opener(path, options), options.separator, notes, lambda file: progress(file.buffer.tell() / size)
    )


def opener(path: Path, options: ReadOptions) -> Callable[[], TextIO]:
    with path.open("rb") as raw:
        head = raw.read(1 << 16)
    # Thousands of plain rows would drown the few letters that tell the encoding.
    telling = b"".join(
        line for line in head.splitlines(True) if not line.isascii() or 3 * line.count(0) > len(line)
    )
    encoding = options.encoding or (None if telling else "utf-8")
    if encoding is None:
        import chardet  # slow to import

        encoding = chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            "it is not text, nor named .xlsx, .mat, .npz, .parquet or the like; or give --encoding"
        )
    newline = "\n" if b"\r\r\n" in head else None  # one line end, not two
    return lambda: path.open(encoding=encoding, errors="replace", newline=newline)


def cells_of(text: str, separator: str | None = None) -> list[Row]:
    """A row for each line of a small table, which need hold no samples."""
    lines = [line[:MAX_LINE] for line in split_lines(text.replace("\r", ""))]
    separator = separator or _sniff([line for line in lines if line.strip()[:1] not in "#"] or lines)
    return [split_cells(line, separator) for line in lines]


def delimited(
    reopen: Callable[[], TextIO], separator: str | None, notes: list[str], progress: Callable[[TextIO], None]
) -> Table:
    with reopen() as file:
        head = split_lines(next(chunks(file, _HEAD), ""))[:HEAD_LINES]
    if max(map(len, head)) >= MAX_LINE:
        raise InputError(f"a line is longer than {MAX_LINE:,} characters; each sample needs a row of its own")
    separator = separator or _sniff(head)
    rows = [split_cells(line, separator) for line in head]
    layout = find_layout(rows, separator == BLANKS)
    if layout.width == 1:
        raise InputError(
            f"its rows, such as {quoted(head[layout.start])}, are one cell each; check --separator"
        )
    if layout.start > 1:
        notes.append(f"The samples start on line {layout.start + 1}.")
    elif not layout.header:
        notes.append("The columns have no names.")

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        with reopen() as file:
            deque(islice(file, layout.start), maxlen=0)
            for batch in Body(layout, separator, wanted).read(file, notes):
                progress(file)
                yield batch

    rate = stated_rate(rows[: layout.start])
    advice = "" if layout.header else "; give them by number, or check --separator"
    return Table(layout.columns, batches, rate, name_problem=layout.name_problem, advice=advice)


def _sniff(head: Sequence[str]) -> str:
    """The separator of the lines that are furthest from any title and footer."""
    lines = [line for line in head if len(re.findall(r"\d[\d.]*", line)) > 1] or head
    middle = lines[len(lines) * 2 // 3 : len(lines) * 9 // 10 + 1][-20:]
    if all(";" in line or "\t" in line for line in middle):
        middle = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in middle]  # such a comma is part of a number
    present = [{mark for mark in _SEPARATORS if mark in line} for line in middle]
    if len(present[0]) <= 1 and all(marks == present[0] for marks in present):
        return "".join(present[0]) or BLANKS
    import clevercsv  # slow to import

    dialect = clevercsv.Sniffer().sniff("\n".join(middle).replace("\0", ""), delimiters=_SEPARATORS)
    if dialect is None:
        raise InputError("its separator is not clear; give it with --separator")
    return dialect.delimiter or BLANKS
