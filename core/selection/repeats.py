"""Find a probe in an ordinary log: its period, and the stretches in which it runs.

A log also holds setpoint moves, load changes and rests, which hide the probe from a plain correlation. So a
lag is first guessed with these filtered out, then each period is held against the next, and only the longest
stretch of periods that agree is given to `find_period`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import TINY, Array, energy
from ..excitation.period import find_period
from .signals import Stretch, runs, steps

SLIP = 0.002
"""How far off the sample clock a probe may run for the tracker to follow it."""
_FIRST_LOOK = 2**17
"""Most probes show within this many samples, which saves the transform of a long record."""
_GIANTS = 8
"""This many of the largest steps are cut back: a start-up would outweigh the whole probe."""
_MOST_REFINED = 64
"""Periods enough to tell the period to far less than `SLIP`."""
_ALIKE, _ALIKE_IF_COARSE, _COARSE = 0.7, 0.9, 24
"""Periods agree from this likeness on. Seen at fewer than `_COARSE` points, they often reach it by chance."""
_PERMANENT = 0.75
"""If this share of all periods agrees with the next, the probe is simply on."""
_LEAST_RUN, _LEAST_CHANCE, _RISK = 4, 0.03, 1e-3
"""Otherwise a run of agreement must be this long, and so long that chance gives it only with this risk."""
_LEAST_PERIODS, _LEAST_SHARE = 7, 0.02
"""Such runs must also have this many periods in all, and this share of the record: half an hour a day."""
_SWEEP = 0.03
_MOST_PARTS = 22
"""A period is sought up to this many times one that nearly fits: short of a daily load on an hourly probe."""
_SMOOTHING = 16
"""A mean over this fraction of a period takes off most noise, and keeps the lines that nearly repeat."""
_LEFT_OVER = 0.01
"""What differs from period to period can be a line of the probe from this share of its energy on."""
_ONE_SINE = 0.7
"""A wave with this share of its energy in its fundamental is taken for one sine, with noise on it."""
_HOLE = 3
"""A load step or a setpoint move spoils up to this many comparisons in a row, and is no pause."""


class Repetition(NamedTuple):
    cycle: float
    """The input's own period, in samples."""
    period: int
    """Its least multiple that is near enough to a whole number."""
    stretches: list[Stretch]
    """Where the probe runs."""

    @property
    def longest_stretch(self) -> Stretch:
        return max(self.stretches, key=lambda stretch: stretch.size)


class _Agreement(NamedTuple):
    """How periods of `lag` samples compare, each with the next, when averaged over `scale` samples."""

    lag: int
    scale: int
    agrees: Array
    known: Array
    """Both periods have most of their samples."""
    likeness: float
    """The usual one among those that agree."""

    def runs(self) -> list[Stretch]:
        """The runs of agreement that are no chance, in periods."""
        found = runs(self.agrees)
        if not found or self.agrees.sum() >= _PERMANENT * self.known.sum():
            return found
        short = sum(run.size for run in found if run.size < _LEAST_RUN)
        chance = max(short / max(short + (self.known & ~self.agrees).sum(), 1), _LEAST_CHANCE)
        least = max(math.log(_RISK / self.known.sum()) / math.log(min(chance, 0.99)), _LEAST_RUN)
        sure = sum(run.size for run in found if run.size >= least)
        # A vibration or a ringing loop comes and goes in runs of every length. A probe is on or off.
        if sure < max(self.agrees.sum() / 2, _LEAST_SHARE * self.known.sum(), _LEAST_PERIODS):
            return []
        return [run for run in found if run.size >= least - 1]


def find_repetition(signal: Array, period: int | None = None) -> Repetition | None:
    """For (samples, channels), with NaN for a bad sample. With a `period`, only where it runs is sought."""
    signal, changes = _moving_channels(signal)
    if not signal.size:
        return None
    if period is not None:
        return _repetition(period, _agreement(signal, changes, period), len(signal))
    for look in dict.fromkeys([min(_FIRST_LOOK, len(signal)), len(signal)]):
        for lag in dict.fromkeys(_likely_lags(changes[:look])):
            if found := _confirmed(signal, changes, lag):
                return found
    return None


def longer_repetition(signal: Array, found: Repetition, load_cycle: float = math.inf) -> Repetition | None:
    """The longer period, if what differs from one period of `found` to the next repeats as well.

    The fast lines of a sparse multisine nearly repeat within its period, and filtering hides the slow ones.
    A lone sine that takes over `load_cycle` samples is left out, since it may be the cycle of a load.
    """
    part, stretch = found.period, found.longest_stretch
    samples = min(stretch.size, _LEAST_PERIODS * _MOST_PARTS * part, _FIRST_LOOK)
    longest = samples / _LEAST_PERIODS
    if longest < 2 * part:
        return None
    waves = _without_jumps(steps(signal[stretch.start :][:samples]), part)
    waves = _moving_mean(waves, max(part // _SMOOTHING, 1))
    fast, left_over = _less_moving_mean(waves, part), waves[part:] - waves[:-part]
    left_over = left_over[:, left_over.var(axis=0) > _LEFT_OVER * fast.var(axis=0)]
    own_cycle = find_period(left_over) if left_over.size else None
    if own_cycle is None or own_cycle > longest:
        return None
    if own_cycle > load_cycle and _is_one_sine(left_over, own_cycle):
        return None
    cycle = find_period(np.hstack([fast, left_over]))
    if cycle is None or not (1 + _SWEEP) * part < cycle <= longest:
        return None
    agreement = _agreement(*_moving_channels(signal), _whole_period(cycle, samples))
    return _repetition(cycle, agreement, len(signal))


def _moving_channels(signal: Array) -> tuple[Array, Array]:
    """Those that take any step, and their steps."""
    changes = steps(signal)
    moving = changes.any(axis=0)
    return signal[:, moving], changes[:, moving]


def _repetition(cycle: float, agreement: _Agreement, samples: int) -> Repetition | None:
    return Repetition(cycle, agreement.lag, _stretches(agreement, samples)) if agreement.runs() else None


def _is_one_sine(waves: Array, cycle: float) -> bool:
    length = round(cycle)
    each = waves[: len(waves) // length * length].reshape(-1, length, waves.shape[1])
    power = (abs(fft.rfft(each, axis=1)[:, 1:]) ** 2).sum(axis=(0, 2))
    return bool(power[0] > _ONE_SINE * power.sum())


def _likely_lags(changes: Array) -> Iterator[int]:
    """The peaks of two autocorrelations: with all that is no line flattened, and of the signal as it is."""
    size = fft.next_fast_len(len(changes) * 3 // 2 + 4, real=True)
    largest = np.partition(abs(changes), -min(_GIANTS, len(changes)), axis=0)[-min(_GIANTS, len(changes))]
    scaled = np.clip(changes / np.where(largest > 0, largest, abs(changes).max(axis=0) + TINY), -1, 1)
    power = abs(fft.rfft(scaled.T.astype(np.float32), size))[:, 1:].astype(float) ** 2
    undone = np.sin(np.arange(1, size // 2 + 1) * (np.pi / size)) ** 2
    for weighted in (power / _floor(power), power / undone):
        pooled = (weighted / (weighted.sum(axis=1, keepdims=True) + TINY)).sum(axis=0)
        correlation = fft.irfft(np.append(0, pooled).astype(np.float32), size)[: len(changes) // 2 + 1]
        first = int(np.argmax(correlation < 0))
        later = correlation[first:]
        if not first or later.max() <= 0:
            continue
        near = np.flatnonzero(later >= 0.8 * later.max())
        lobe = near[near - near[0] == np.arange(len(near))]
        yield first + int(lobe[later[lobe].argmax()])
        yield first + int(later.argmax())


def _floor(power: Array) -> Array:
    """What lies between the lines of each row: the median in bands of half an octave."""
    bins = power.shape[1]
    edges = np.unique(np.geomspace(32, bins + 32, max(int(2 * math.log2(bins / 32 + 1)), 2)).round() - 32)
    bands = np.split(power, edges[1:-1].astype(int), axis=1)
    medians = [np.median(band[:, :: band.shape[1] // 500 | 1], axis=1) for band in bands]
    floor = np.repeat(np.transpose(medians), [band.shape[1] for band in bands], axis=1)
    result: Array = floor + 1e-9 * power.max(axis=1, keepdims=True) + TINY  # for a signal with no noise
    return result


def _confirmed(signal: Array, changes: Array, lag: int) -> Repetition | None:
    agreement = _agreement(signal, changes, lag)
    if not agreement.runs():
        return None
    longest = max(agreement.runs(), key=lambda run: run.size)
    reaches_the_end = longest.stop == len(agreement.agrees)
    moves = changes[longest.start * lag : None if reaches_the_end else (longest.stop + 1) * lag]
    most = max(_MOST_REFINED * lag, 4096)
    cycle = _cycle(moves[:most], agreement)
    if cycle is None or _sweeps(moves, most, agreement):
        return None
    period = _whole_period(cycle, min(len(moves), most))
    if period != lag:
        agreement = _agreement(signal, changes, period)
    return _repetition(cycle, agreement, len(signal))


def _whole_period(cycle: float, samples: int) -> int:
    allowed = max(SLIP, 2 / samples)  # a short record tells the period no better than this
    cycles = next(n for n in range(1, 252) if abs(round(n * cycle) / (n * cycle) - 1) <= allowed)
    return round(cycles * cycle)


def _cycle(moves: Array, agreement: _Agreement) -> float | None:
    """The period of these steps of a run, apart from any jump of its level and its slow wander."""
    lag, scale = agreement.lag, agreement.scale
    waves = _without_jumps(moves, lag)
    if len(moves) // lag > _LEAST_PERIODS:  # a moving mean costs one
        waves = _less_moving_mean(waves, lag)
    if scale == 1:
        return find_period(waves) or find_period(np.diff(waves, axis=0))
    return find_period(_band_passed(waves, scale)) or find_period(waves)


def _without_jumps(moves: Array, lag: int) -> Array:
    """The signal that these steps make, less any step over twice the largest of a usual period."""
    periods = len(moves) // lag
    usual = np.median(abs(moves[: periods * lag]).reshape(periods, lag, -1).max(axis=1), axis=0)
    return np.where(abs(moves) > 2 * usual, 0, moves).cumsum(axis=0)


def _less_moving_mean(waves: Array, lag: int) -> Array:
    result: Array = waves[lag // 2 :][: len(waves) - lag] - _moving_mean(waves, lag)
    return result


def _moving_mean(waves: Array, width: int) -> Array:
    sums = waves.cumsum(axis=0)
    result: Array = (sums[width:] - sums[:-width]) / width
    return result


def _sweeps(moves: Array, most: int, agreement: _Agreement) -> bool:
    """In a swept sine too each cycle is like the next, but the run ends on another period than it began."""
    reach = min(len(moves) // 2, most // 4)
    if reach < 3 * agreement.lag:
        return False
    early, late = _cycle(moves[:reach], agreement), _cycle(moves[-reach:], agreement)
    if not (early and late):
        return False
    ratio = max(early, late) / min(early, late)
    return abs(ratio / round(ratio) - 1) > _SWEEP


def _band_passed(waves: Array, scale: int) -> Array:
    """The mean of `scale` samples, less that of the `scale` before them."""
    sums = waves.cumsum(axis=0)
    result: Array = sums[2 * scale :] - 2 * sums[scale:-scale] + sums[: -2 * scale]
    return result


def _agreement(signal: Array, changes: Array, lag: int) -> _Agreement:
    """At the scale where most periods agree: a fine one is blind to loads, and a coarse one to noise."""
    count = len(signal) // lag
    if count < 2 or lag < 2:
        return _Agreement(lag, 1, np.zeros(0, bool), np.zeros(0, bool), 0.0)
    shape = count, lag, signal.shape[1]
    present = np.isfinite(signal[: count * lag]).reshape(count, -1).mean(axis=1) > 0.8
    known = present[1:] & present[:-1]
    moves = changes[: count * lag].reshape(shape).transpose(2, 0, 1)
    found, scale, waves = [], 1, moves.cumsum(axis=2)
    while scale == 1 or waves.shape[2] >= 6:
        moves = moves - moves.mean(axis=2, keepdims=True)  # any smooth signal has a steady slope for a while
        energies = energy(moves)
        likeness = 2 * np.vecdot(moves[:, 1:], moves[:, :-1]) / (energies[:, 1:] + energies[:, :-1] + TINY)
        worst = likeness.min(axis=0)
        agrees = known & (worst > (_ALIKE if waves.shape[2] >= _COARSE or scale == 1 else _ALIKE_IF_COARSE))
        usual = float(np.median(worst[agrees])) if agrees.any() else 0.0
        found.append(_Agreement(lag, scale, agrees, known, usual))
        whole = waves.shape[2] // 3 * 3
        waves, scale = waves[..., 0:whole:3] + waves[..., 1:whole:3] + waves[..., 2:whole:3], 3 * scale
        moves = np.diff(waves, axis=2)
    return max(found, key=lambda each: sum(run.size for run in each.runs()) * each.likeness)


def _stretches(agreement: _Agreement, samples: int) -> list[Stretch]:
    """The runs in samples. Holes are bridged, and so are those at the record's ends."""
    # Missing samples say nothing of the probe, so they widen no hole.
    seen = np.append(0, agreement.known.cumsum())
    joined: list[Stretch] = []
    for run in agreement.runs():
        if joined and seen[run.start] - seen[joined[-1].stop] <= _HOLE:
            run = Stretch(joined.pop().start, run.stop)
        joined.append(run)
    return [
        Stretch(
            0 if seen[run.start] < _HOLE else run.start * agreement.lag,
            samples if seen[-1] - seen[run.stop] < _HOLE else (run.stop + 1) * agreement.lag,
        )
        for run in joined
    ]
