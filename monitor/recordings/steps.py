"""A step response in a file: one column with a value for each sample, or two, the time and the value."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from firmon.core.durations import parse_duration

from ..errors import InputError
from .files import read_cells
from .files.layout import COMMENT
from .files.numbers import is_number, read_numbers
from .loops import unit_of

_TIME = re.compile(r"(t|time|zeit|temps|tiempo|tempo)\b", re.IGNORECASE)
_NO_VALUE = re.compile(r"(?i:n/?a|bad( .*)?)|#[A-Z/0]+[!?]?")
"""Stands where a value should, so it is no heading and no footer."""


def read_step_response(path: Path) -> dict[str, list[float]]:
    """Its `step`, and its `times` in seconds if it has them. Raises InputError."""
    content = dict(enumerate(read_cells(path), start=1))
    blank = {line for line, cells in content.items() if not any(cells)}
    rows = {
        line: [unicodedata.normalize("NFKC", cell) for cell in cells]
        for line, cells in content.items()
        if line not in blank and not COMMENT.match(cells[0])
    }
    valued = [line for line, row in rows.items() if any(is_number(c) or _NO_VALUE.fullmatch(c) for c in row)]
    lines = [line for line in rows if valued and valued[0] <= line <= valued[-1]]
    headings = next((rows[line] for line in reversed(rows) if lines and line < lines[0]), [])
    table = [[_cell(rows[line], i) for line in lines] for i in range(max(map(len, rows.values()), default=0))]
    numeric = [i for i, cells in enumerate(table) if 2 * sum(map(is_number, cells)) > len(cells)]
    timed = [i for i, heading in enumerate(headings) if _TIME.match(heading)][:1]
    if len(lines) < 2 or len(numeric) not in ((2,) if timed else (1, 2)) or not {*timed} <= {*numeric}:
        raise InputError(f"{path} must hold a step response: one column of values, or times and values")
    try:
        columns = {i: read_numbers(table[i], lines, [table[other] for other in numeric]) for i in numeric}
    except ValueError as error:
        raise InputError(f"{path}, {error}") from None
    if len(numeric) == 1:
        if empty := [line for line in range(lines[0] - 1, lines[-1]) if line in blank and line > min(rows)]:
            raise InputError(
                f"{path}, line {empty[0]} is empty, which in a single column may be a lost value"
            )
        return {"step": columns[numeric[0]]}
    times = columns.pop((timed or numeric)[0])
    if not (times[0] >= 0 and (np.diff(times) > 0).all()):
        raise InputError(f"the times in {path} must rise from 0 or more")
    unit = unit_of(headings[timed[0]]) if timed else ""
    if (seconds := parse_duration(f"1 {unit or 's'}")) is None:
        raise InputError(f"the times in {path} are in {unit!r}, which is no unit of time")
    return {"step": columns.popitem()[1], "times": [time * seconds for time in times]}


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""
