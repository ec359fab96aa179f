"""Finding the table among a file's titles, settings, names and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

from ...errors import InputError
from .dates import is_stamp
from .numbers import is_number
from .stamps import TIME_NAME, is_key
from .table import Column

Row = Sequence[str]

_EMPTY, _VALUE, _TEXT = " ", "v", "t"
_MARGIN = _EMPTY + _VALUE
"""An empty first column, which holds the labels of the settings."""
_LONGEST_VALUE = 100
_HEADER_ROWS = 40
_SETTINGS = 8
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$|#+$)")
"""Not a spreadsheet's #N/A or #DIV/0!, which stand for values."""
_UNIT = re.compile(
    r"[\[(].*[\])]|-|%|°.?|deg ?[CF]?|[mµuk]?(s|V|A|W|Pa|Hz|bar|m)|(sec(ond)?|volt|amp(ere)?)s?|rpm", re.I
)


@dataclass(frozen=True)
class Layout:
    start: int
    """The number of rows above the first sample."""
    width: int
    """The usual number of cells in a row."""
    header: Sequence[Row]
    """The rows that name the columns, the best first."""
    columns: Sequence[Column]
    key: int
    """The first column that holds a value in any ordinary row."""
    keyed: bool
    """The first column counts time or rows, or is empty, so text in it marks a row that is no sample."""
    name_problem: str | None

    def is_sample(self, row: Row) -> bool:
        """False for blanks, comments, totals and repeated headers. A row of bad cells is still a sample."""
        if not any(row) or _cut(row) in self.header or COMMENT.match(row[0]):
            return False
        return not ((self.keyed or len(row) == 1) and _kind(row[0]) == _TEXT)

    def without_note(self, row: Row) -> Row:
        """A comment may follow a row's last value."""
        for i, cell in enumerate(row):
            value, mark, note = cell.partition("#")
            if mark and COMMENT.match(mark + note) and (is_number(value.strip()) or i >= self.width):
                return [*row[:i], value.strip()]
        return row


def find_layout(rows: Sequence[Row], by_blanks: bool) -> Layout:
    """The layout of the table in a file's leading rows, whose cells are clean.

    Where blanks part the cells, a name of two words would shift all the later ones.
    """
    shapes = ["".join(map(_kind, _cut(row))) for row in rows]
    usual = _usual_shape(shapes)
    valued = [i for i, kind in enumerate(usual) if kind == _VALUE]
    start = _first_sample(rows, shapes, usual, valued)
    body = [row for row, shape in zip(rows[start:], shapes[start:], strict=True) if _VALUE in shape]
    width = mode(len(row) for row, shape in zip(rows, shapes, strict=True) if shape == usual)
    header = _header(rows[:start], len(valued), width)

    columns = []
    for i in range(width):
        above = [row[i].removeprefix("#").strip() if i < len(row) else "" for row in header] or [""]
        if header and header[0].count(above[0]) > 1:  # TwinCAT calls each time column "Name"
            above.sort(key=lambda name: not TIME_NAME.search(name))
        sample = [row[i] for row in body if i < len(row) and row[i]]
        columns.append(Column(above[0] or f"column {i}", sample, [cell for cell in above[1:] if cell]))

    problem = None
    names = rows[_index(rows, header[0])] if header else []
    if names and (
        len(names) <= valued[-1] or (len(_cut(names)) > width and (by_blanks or "" in names[1:width]))
    ):
        problem = (
            f"line {_index(rows, header[0]) + 1} has {len(header[0])} names, but the rows below have "
            f"{len(usual)} cells; give the columns by number, or check --separator"
        )
    keyed = usual.startswith(_MARGIN) or (usual[0] == _VALUE and is_key(columns[0]))
    return Layout(start, width, header, columns, valued[0], keyed, problem)


def _kind(cell: str) -> str:
    if len(cell) <= _LONGEST_VALUE and (is_number(cell) or is_stamp(cell)):
        return _VALUE
    if cell.startswith("#") and cell != "#" and not COMMENT.match(cell):
        return _VALUE
    return _TEXT if cell else _EMPTY


def _cut(row: Row) -> Row:
    """Without its trailing empty cells."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _index(rows: Sequence[Row], row: Row) -> int:
    return next(i for i, other in enumerate(rows) if _cut(other) == row)


def _usual_shape(shapes: Sequence[str]) -> str:
    """Which cells of a sample hold values. Settings, such as `Gain, 10`, have few, and start with a label."""
    for least in (2, 1):
        if found := Counter(shape for shape in shapes if shape.count(_VALUE) >= least):
            return max(found, key=lambda shape: found[shape] * (0.1 if shape[0] == _TEXT else 1))
    raise InputError("it holds no rows of numbers" if any(shapes) else "it is empty")


def _first_sample(rows: Sequence[Row], shapes: Sequence[str], usual: str, valued: Sequence[int]) -> int:
    def kinds(i: int) -> set[str]:
        return {shapes[i][column : column + 1] for column in valued}

    # Settings may have the shape of a sample, but they are few, and the names come after them.
    filled = [i for i, shape in enumerate(shapes) if shape]
    samples: list[int] = []
    seen: list[Row] = []
    for i in filled:
        if shapes[i] == usual:
            samples.append(i)
            if len(samples) > _SETTINGS:
                break
        elif kinds(i) == {_TEXT} and rows[i] not in seen and usual in shapes[i:]:
            seen.append(rows[i])
            if len({rows[i][column] for column in valued}) == len(valued) and not COMMENT.match(rows[i][0]):
                samples = []
    start = samples[0]

    # Samples with a bad cell may come first. So may a header with numbers for names, or labelled settings.
    above = [i for i in filled if i < start]
    named = any(kinds(i) == {_TEXT} for i in above)
    timed = is_key(Column("t", [rows[i][0] for i in filled if i >= start]))
    for i in reversed(above):
        is_remark = COMMENT.match(rows[i][0]) and kinds(i) != {_TEXT}
        if is_remark or (_VALUE not in shapes[i] and rows[i] in rows[:i]):  # or a repeated header
            continue
        labelled = shapes[i][0] == _TEXT and usual[0] != _TEXT
        if _VALUE not in kinds(i) or (labelled and (timed or usual.startswith(_MARGIN))):
            break
        if not (named or kinds(i) == {_VALUE} or shapes[i][0] == usual[0] == _VALUE):
            break
        start = i
    if not above and _numbers_its_columns(rows[start], rows[start + 1 : start + 9]):
        start += 1
    return start


def _numbers_its_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row is the header 0, 1, 2 … that data frames get by default."""
    cells = [cell for cell in row if cell]
    decimals = bool(below) and all(other and not other[-1].isdecimal() for other in below)
    return decimals and cells == [str(i) for i in range(len(cells))]


def _header(above: Sequence[Row], values: int, width: int) -> list[Row]:
    """The rows just above the samples. Names differ more than groups or units do."""
    block: list[Row] = []
    for row in [row for row in map(_cut, reversed(above)) if row][:_HEADER_ROWS]:
        if sum(map(bool, row)) >= min(values, 2):
            block.append(row)

    def merit(row: Row) -> tuple[int, int, int]:
        names = {cell for cell in row[:width] if cell and not is_stamp(cell)}
        units = sum(bool(_UNIT.fullmatch(name)) for name in names)
        return len(names), -sum(map(is_number, names)), -units if 2 * units >= len(names) else 0

    return sorted(block, key=merit, reverse=True)
