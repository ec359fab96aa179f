"""One loop's signals, each with its own times and holes, as one table with a row for each sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import InputError
from .cells import Floats, Mask
from .numbers import EMPTY
from .ordering import put_in_order
from .series import Rows, Signal, Track
from .stamps import usual_step


def align(
    measured: Sequence[Signal], stepped: Sequence[Signal], held: Sequence[Signal], notes: list[str]
) -> tuple[Rows, Track]:
    """The rows are those of the input or output that has most, whose track is returned too.

    The `stepped` signals, r and the regime, keep their value until their next entry, as do the `held`.
    """
    held = [*held, *stepped]
    groups: dict[int, Rows] = {}
    for signal in dict.fromkeys([*measured, *stepped]):
        rows = signal.rows(notes)
        notes += signal.track.notes
        known = groups.get(id(rows.times), rows)
        groups[id(rows.times)] = replace(rows, columns={**known.columns, **rows.columns})
    ordered = [put_in_order(rows, notes) for rows in groups.values()]
    own = {signal: rows for rows in ordered for signal in rows.columns}
    lead = max(measured, key=lambda signal: (signal not in held, len(own[signal])))

    samples, columns = own[lead], {}
    for signal, rows in own.items():
        values = _filled(rows.columns[signal], signal, notes) if signal in held else rows.columns[signal]
        if rows is not samples:
            times = rows.times + (signal.track.times.zero - lead.track.times.zero)
            # A signal with few entries does not show where summer time ends, so its times are as written.
            as_written = signal in held and np.array_equal(rows.times, rows.stamps)
            wanted = samples.stamps if as_written else samples.times
            values = _at(wanted, lead, times, values, signal, signal in held, notes)
        columns[signal] = values
    aligned = replace(samples, columns=columns)

    if lead.track.time:
        # A change of setpoint or mode may have a row of its own, and so may another loop that is faster.
        unmeasured = _all_empty(samples, measured)
        mostly = 2 * np.count_nonzero(unmeasured) >= len(samples) and lead not in held
        if unmeasured.any():
            aligned = aligned[~unmeasured if mostly else ~unmeasured | _all_empty(samples, stepped)]
    return aligned, lead.track


def _all_empty(rows: Rows, signals: Sequence[Signal]) -> Mask:
    empty = np.ones(len(rows), bool)
    for signal in rows.columns.keys() & signals:
        empty &= np.isnan(rows.columns[signal])
    return empty


def _filled(values: Floats, signal: Signal, notes: list[str]) -> Floats:
    """Each empty cell takes the value before it. So a bad cell stays bad until the next entry."""
    empty = np.isnan(values)
    if not empty.any():
        return values
    notes.append(f"Empty cells of {signal.name!r}, filled with the value before: {empty.sum():,}.")
    entries = np.flatnonzero(~empty)
    return np.repeat(np.append(EMPTY, values[entries]), np.diff(entries, prepend=0, append=len(values)))


def _at(
    times: Floats, lead: Signal, own: Floats, values: Floats, signal: Signal, held: bool, notes: list[str]
) -> Floats:
    """The value that a signal has within half a step of each of the lead's times."""
    step = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    if len(own) == len(times) and (step == 0 or np.array_equal(own, times)):
        return values
    if step == 0 and not held:
        raise InputError(f"the times are too coarse to pair the rows of {signal.name!r} and {lead.name!r}")
    if not held and (own_step := usual_step(np.diff(own))) > 1.4 * step:
        raise InputError(
            f"{signal.name!r} and {lead.name!r} are logged at different rates, every {own_step:.6g} s and "
            f"{step:.6g} s; if {signal.name!r} keeps its value between its times, give --hold {signal.name!r}"
        )
    latest = np.searchsorted(own, times + step / 2, side="left" if step else "right") - 1
    found = (latest >= 0) & (held | (own[latest] >= times - step / 2))
    if unused := len(own) - len(np.unique(latest[found])):
        notes.append(f"Rows of {signal.name!r} left out, as {lead.name!r} has none at that time: {unused:,}.")
    return np.where(found, values[latest], EMPTY)
