"""Rows in the order of their times, each once."""

from dataclasses import replace

import numpy as np

from firmon.core.durations import HOUR

from ...errors import InputError
from .series import Rows
from .stamps import usual_step
from .table import counted

_STRAYS = 5
"""The most rows at either end that may be left out for a time far from all others."""


def put_in_order(rows: Rows, notes: list[str]) -> Rows:
    """Undo reversal, the end of summer time, shuffling and repeats."""
    if (rows.times[1:] > rows.times[:-1]).all():
        return rows
    steps = np.diff(rows.times)
    if (steps < 0).sum() > (steps > 0).sum():
        notes.append("The newest row comes first, so the file is read from the end.")
        rows, steps = rows[::-1], -steps[::-1]
    usual = usual_step(steps)
    set_back = np.flatnonzero(np.abs(steps + HOUR - usual) < 0.5 * usual)
    if len(set_back) == 1 and usual < HOUR / 4 and not _repeats(rows):
        notes.append(f"The clock goes back one hour on line {rows.lines[set_back[0] + 1]}: summer time ends.")
        rows = replace(rows, times=rows.times + np.where(np.arange(len(rows)) > set_back[0], HOUR, 0))
    return _sorted(rows, usual, notes)


def _sorted(rows: Rows, usual: float, notes: list[str]) -> Rows:
    """Refuses a time that starts again: sorting would shuffle two runs into each other."""
    steps = np.diff(rows.times)
    if not len(backward := np.flatnonzero(steps < 0)):
        return _without_repeats(rows, notes)
    line = rows.lines[backward[0] + 1]
    rows = _without_repeats(rows[np.argsort(rows.times, kind="stable")], notes)
    sorted_steps = np.diff(rows.times)
    crowded = (sorted_steps < 0.6 * min(usual, np.percentile(sorted_steps, 90))) | (sorted_steps == 0)
    if steps.min() < -2 * usual and crowded.any():
        raise InputError(
            f"line {line}: the time goes back by {-steps[backward[0]]:.6g} s, to times that other "
            "rows have; split the file there, or take the rows in order with --no-time"
        )
    notes.append(f"Sorted by time, which went back {len(backward):,} times (first: line {line}).")
    return rows


def _without_repeats(rows: Rows, notes: list[str]) -> Rows:
    if not _repeats(rows):
        return rows
    repeated = np.diff(rows.times, prepend=-np.inf) == 0
    notes += counted("Repeats left out", rows.lines[repeated])
    return rows[~repeated]


def without_strays(rows: Rows, notes: list[str]) -> Rows:
    """A few times at either end that lie many records' lengths away come from an unset clock."""
    if len(times := rows.times) < 4 * _STRAYS:
        return rows
    span = (times[-_STRAYS - 1] - times[_STRAYS]) or np.inf
    early = np.flatnonzero(np.diff(times[: _STRAYS + 1]) > 10 * span)
    late = np.flatnonzero(np.diff(times[-_STRAYS - 1 :]) > 10 * span)
    first, end = int(early.max(initial=-1)) + 1, len(times) - _STRAYS + int(late.min(initial=_STRAYS))
    strays = np.append(rows.lines[:first], rows.lines[end:])
    notes += counted("Rows left out because their time is far from all others", strays)
    return rows[first:end]


def _repeats(rows: Rows) -> bool:
    """Whether some rows have the same time, and those all hold the same values."""
    order = np.argsort(rows.times, kind="stable")
    same = np.flatnonzero(np.diff(rows.times[order]) == 0)
    pairs = ((values[order[same]], values[order[same + 1]]) for values in rows.columns.values())
    return len(same) > 0 and all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
