"""The table of loops: which columns or tags of a wide export make up each loop."""

import re
from dataclasses import dataclass
from pathlib import Path

from firmon.core import Settings

from ..errors import InputError
from .files import SignalNames, read_cells

MOST_LOOPS = 2000
_HEADINGS = {
    "loop": ("name", "loop_name", "stream", "tag"),
    "u": ("op", "co", "mv", "out", "valve", "controller_output"),
    "y": ("pv", "cv", "measurement"),
    "r": ("sp", "setpoint", "set_point"),
    "regime": ("mode", "grade"),
}
_TUNING = ("kp", "kc", "ti", "td")
_UNIT = re.compile(r"[\[(]([^\[(]*)[\])]$")
_LEFT_OUT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")
"""A row that is commented out, as in #FEED, unlike one that begins with a spreadsheet's error."""
_SEVERAL = "|"
"""Between the columns of a loop that has several inputs or outputs."""


@dataclass(frozen=True)
class Loop:
    name: str
    signals: SignalNames
    tuning: dict[str, str]
    """Its controller's kp, ti and td, as they are written."""
    settings: dict[str, str]


def read_table(path: Path, notes: list[str]) -> list[Loop]:
    """Raises InputError, with the line, where the table itself is at fault."""
    rows = [(line, cells) for line, cells in enumerate(read_cells(path), start=1) if any(cells)]
    header = next((i for i, (_, cells) in enumerate(rows) if _is_header(cells)), None)
    if header is None:
        raise InputError(f"{path}: no row names the columns; they must include u and y, as in: loop,u,y,r")
    headings = rows[header][1]
    keys = _keys(headings)
    known = [key for key in keys if key in (*_HEADINGS, *_TUNING, *Settings.model_fields)]
    if twice := [key for key in known if known.count(key) > 1]:
        raise InputError(f"{path}: two columns stand for {twice[0]}")
    if unused := [heading for heading, key in zip(headings, keys, strict=True) if key and key not in known]:
        notes.append(f"Columns of {path.name} that are not used: {', '.join(map(repr, unused))}.")

    # A unit that does not belong, such as the % of a proportional band, is then refused as no number.
    units = {
        key: unit
        for key, unit in zip(keys, map(unit_of, headings), strict=True)
        if key in _TUNING and unit not in ("", "-")
    }

    loops: dict[str, Loop] = {}
    for line, cells in rows[header + 1 :]:
        if cells == headings or _LEFT_OUT.match(next(filter(None, cells))):
            continue
        if any(cells[len(keys) :]):
            raise InputError(f"{path}, line {line}: it has more cells than there are headings")
        row = {key: cell for key, cell in zip(keys, cells, strict=False) if cell}
        row |= {key: f"{row[key]} {unit}" for key, unit in units.items() if key in row}
        if not row.keys() & {"u", "y"}:
            notes.append(f"Line {line} of {path.name} names no signals, and is left out.")
            continue
        if lacking := {"u", "y"} - row.keys():
            raise InputError(f"{path}, line {line}: the loop has no {lacking.pop()}")
        loop = _loop(row)
        if loops.setdefault(loop.name, loop) != loop:
            raise InputError(f"{path}, line {line}: another loop is called {loop.name!r}")
    if not 0 < len(loops) <= MOST_LOOPS:
        raise InputError(f"{path}: it must list 1 to {MOST_LOOPS:,} loops, and lists {len(loops):,}")
    return list(loops.values())


def unit_of(heading: str) -> str:
    """Such as the min of "Ti [min]"."""
    return found[1].strip() if (found := _UNIT.search(heading)) else ""


def _is_header(cells: list[str]) -> bool:
    return {"u", "y"} <= set(_keys(cells))


def _keys(headings: list[str]) -> list[str]:
    keys = [re.sub(r"\W+", "_", _UNIT.sub("", heading).casefold()).strip("_") for heading in headings]
    keys = [next((key for key, others in _HEADINGS.items() if each in others), each) for each in keys]
    # To a process engineer the output is the controller's, and to a modeller the plant's.
    spare = {"input": "u", "output": "u" if "y" in keys else "y"}
    return [spare[key] if key in spare and spare[key] not in keys else key for key in keys]


def _loop(row: dict[str, str]) -> Loop:
    u, y, r = ([name.strip() for name in row[key].split(_SEVERAL)] if key in row else [] for key in "uyr")
    return Loop(
        row.get("loop", y[0]),
        SignalNames(u, y, r, row.get("regime")),
        {key: row[key] for key in _TUNING if key in row},
        {key: cell for key, cell in row.items() if key in Settings.model_fields},
    )
