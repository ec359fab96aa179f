"""From text to lines, and from a line to its cells."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from .layout import Row

MAX_LINE = 1 << 17
"""Characters in a line, and so in a cell."""
BLANKS = " "
"""As a separator: any run of spaces and tabs."""
_MOST_BREAKS = 100
"""Within one quoted cell. With more, its quote is taken for a stray one."""
QUOTED_TEXT = r'(?>(?:[^"\n]++|"")*)'
"""All that follows an opening quote on its line. Python before 3.11.5 mismatches the shorter `(...)*+`."""
_FOLDED = re.compile(
    rf'"(?<![^,;\t|\n]"){QUOTED_TEXT}(?:\n{QUOTED_TEXT}){{1,{_MOST_BREAKS}}}"(?![^,;\t|\n]).*'
)
"""A quoted cell with line breaks in it, and the rest of its row."""


def chunks(file: TextIO, size: int) -> Iterator[str]:
    """Whole lines, and never half of a quoted cell that has a line break in it."""
    while text := file.read(size) + file.readline(MAX_LINE):
        if '"' in text and text.count('"') % 2:
            for line in islice(file, _MOST_BREAKS):
                text += line
                if line.count('"') % 2:
                    break
        yield text.replace("\r", "") if "\r" in text else text  # the search is much the faster


def unfolded(text: str) -> str:
    """A row with line breaks inside a cell is put on its first line, and the others stay empty."""
    return _FOLDED.sub(lambda row: row[0].replace("\n", " ") + "\n" * row[0].count("\n"), text)


def split_lines(text: str) -> list[str]:
    return unfolded(text).removesuffix("\n").split("\n")


def single_blanks(text: str) -> str:
    return "\n".join(map(" ".join, map(str.split, text.split("\n"))))


def split_cells(line: str, separator: str) -> Row:
    line = line[:MAX_LINE]
    if separator == BLANKS:
        line = re.sub(r"(?<=^#) |(?<=[^\W\d]) (?=[(\[])", "", single_blanks(line))  # "# t (s)" is one name
    cells = next(csv.reader([line], delimiter=separator), [])
    return [cell.strip().strip('"\0\ufeff').strip() for cell in cells]
