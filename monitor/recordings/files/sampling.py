"""From the times of the rows to their places among evenly spaced samples."""

from dataclasses import dataclass, field

import numpy as np

from ...errors import InputError
from .cells import Floats, Integers, Mask
from .series import Rows
from .stamps import ENOUGH, usual_step
from .table import counted

_LONGEST_GAP = 2**40
"""In samples. It keeps their numbers exact."""
_SHORTEST, _LONGEST = 0.5, 1.5
"""Between these shares of the usual step, a row is the next sample."""
_WIDE_JITTER = 0.05
"""Of a step, as a standard deviation. Beyond it, rounding each step alone may invent gaps."""
_MOST_EXTRA = 0.02
"""With a larger share of the rows between samples, the times show no grid."""
_SMOOTHING = 65
"""Rows over which jitter is averaged to find where the clock ticks."""
_PAUSE = (100, 3600)
"""A gap is a pause between runs if it is a tenth as long as a run, within these numbers of samples."""


def _none() -> Integers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Sampling:
    step: float | None = None
    """Seconds from one sample to the next."""
    gaps: Integers = field(default_factory=_none)
    """The rows before which samples are missing."""
    missed: Integers = field(default_factory=_none)
    """How many are missing before each of them."""
    extra: Integers = field(default_factory=_none)
    """The rows that fall between samples. `gaps` counts the rows without them."""

    def pauses(self, rows: int) -> Mask:
        """Which of the gaps part one run from the next. The others are lost rows."""
        run = rows / (1 + np.count_nonzero(self.missed >= _PAUSE[0]))
        return self.missed >= min(max(run / 10, _PAUSE[0]), _PAUSE[1])


def evenly_spaced(rows: Rows, notes: list[str]) -> tuple[Rows, Sampling]:
    """The rows that have a place among evenly spaced samples, and where samples are missing among them."""
    sampling = place(rows.times, notes)
    if len(extra := sampling.extra):
        notes += counted("Rows left out because they fall between two samples", rows.lines[extra])
        rows = rows[np.delete(np.arange(len(rows)), extra)]
    paused = sampling.pauses(len(rows))
    for which, what in (
        (paused, "Pauses between runs: {gaps:,}, of {samples:,} samples in all"),
        (~paused, "Samples missed: {samples:,}; gaps: {gaps:,}"),
    ):
        if len(missed := sampling.missed[which]):
            where = f"(first: before line {rows.lines[sampling.gaps[which][0]]}; longest: {missed.max():,})"
            notes.append(f"{what.format(gaps=len(missed), samples=missed.sum())} {where}.")
    return rows, sampling


def place(times: Floats, notes: list[str]) -> Sampling:
    """Find the sample interval and the missed samples of times that are in order."""
    steps = np.diff(times)
    usual = usual_step(steps)
    if usual == 0:
        notes.append("The time never advances, so the rows are taken as evenly spaced.")
        return Sampling()
    shortest, longest = float(steps.min()), float(steps.max())
    if longest > _LONGEST_GAP * usual:
        raise InputError(
            f"the time jumps by {longest:.3g} s, in steps of {usual:.3g} s; check it, or give --no-time"
        )
    if _SHORTEST * usual < shortest and longest < _LONGEST * usual:
        step = float(times[-1] - times[0]) / len(steps)
        _note_jitter(shortest / step, longest / step, notes)
        return Sampling(step)
    regular = (_SHORTEST * usual < steps) & (steps < _LONGEST * usual)
    try:
        step, gaps, missed, extra = _on_a_grid(times, steps, regular)
    except _NoGridError as reason:
        notes.append(f"{reason}, so each row is taken as the next sample, at the mean rate.")
        return _in_row_order(steps)
    shortest, longest = steps.min(where=regular, initial=step), steps.max(where=regular, initial=step)
    _note_jitter(shortest / step, longest / step, notes)
    return Sampling(step, gaps - np.searchsorted(extra, gaps), missed, extra)


class _NoGridError(Exception):
    """The times do not show which single samples are missed. The text says why."""


def _on_a_grid(times: Floats, steps: Floats, regular: Mask) -> tuple[float, Integers, Integers, Integers]:
    """The step, the rows after a gap, the samples missed in each gap, and the rows between two samples."""
    if regular.mean() < 0.5:
        raise _NoGridError("The times are too uneven to show single missed samples")
    step = float(steps.mean(where=regular))
    jitter = float(steps[np.flatnonzero(regular)[:ENOUGH]].std()) / step
    advance = steps / step
    np.rint(advance, out=advance)
    if jitter > _WIDE_JITTER:
        advance = min(advance, _by_phase(times / step), key=lambda a: int(np.count_nonzero(a != 1)))
    odd = np.flatnonzero(advance != 1)
    missed = _cancel(odd, advance[odd].astype(np.int64) - 1)
    if -missed[missed < 0].sum() > max(_MOST_EXTRA * len(steps), 2):
        raise _NoGridError("The times are too coarse or uneven to show single missed samples")
    extra, gaps, missed = odd[missed < 0] + 1, odd[missed > 0] + 1, missed[missed > 0]
    lengths = steps[gaps - 1] / step
    off_grid = np.abs(lengths - np.rint(lengths)) > max(5 * jitter, 0.02)
    if len(gaps) >= 5 and off_grid.mean() > 0.5:
        raise _NoGridError(f"The logger pauses {len(gaps):,} times, and not for whole samples")
    if len(gaps) > max(0.1 * len(steps), 5) and missed.max() == 1 and np.ptp(np.diff(gaps)) <= 1:
        raise _NoGridError("The times are rounded too coarsely to show single missed samples")
    # Of two rows that share a place, the extra one is further from a whole step from its other neighbour.
    before, after = (np.abs(steps.take(extra + i, mode="clip") - step) for i in (-2, 0))
    earlier = np.where(before > after, extra - 1, extra)
    return step, gaps, missed, earlier if len(np.unique(earlier)) == len(extra) else extra


def _by_phase(ticks: Floats) -> Floats:
    """The samples from row to row, for stamps that scatter about a steady clock by up to half a step."""
    sums = np.cumsum(np.pad(np.exp(2j * np.pi * ticks), (_SMOOTHING // 2 + 1, _SMOOTHING // 2)))
    phase = np.unwrap(np.angle(sums[_SMOOTHING:] - sums[:-_SMOOTHING])) / (2 * np.pi)
    places: Floats = np.rint(ticks - phase)
    return np.diff(places)


def _cancel(rows: Integers, missed: Integers) -> Integers:
    """A stamp that is late or early leaves a hole next to a crowd, and no sample is missed."""
    counts, places = missed.tolist(), rows.tolist()
    holes: list[int] = []
    crowds: list[int] = []
    for i, place in enumerate(places):
        own, other = (holes, crowds) if counts[i] > 0 else (crowds, holes)
        while counts[i] and other and place - places[other[-1]] <= 3 * abs(missed[other[-1]]):
            j = other[-1]
            shared = min(abs(counts[i]), abs(counts[j])) * (1 if counts[i] > 0 else -1)
            counts[i] -= shared
            counts[j] += shared
            if not counts[j]:
                other.pop()
        if counts[i]:
            own.append(i)
    return np.array(counts, np.int64)


def _in_row_order(steps: Floats) -> Sampling:
    """Each row is the next sample, but for pauses far beyond all the others."""
    paused = steps > 3 * np.percentile(steps[steps > 0], 98, method="lower")
    step = float(steps.mean(where=~paused))
    gaps = np.flatnonzero(paused)
    return Sampling(step, gaps + 1, np.rint(steps[gaps] / step).astype(np.int64) - 1)


def _note_jitter(shortest: float, longest: float, notes: list[str]) -> None:
    if (share := max(1 - shortest, longest - 1)) >= 0.005:
        notes.append(
            f"The time step jitters by up to {100 * share:.0f} %; the samples are taken as evenly spaced."
        )
