"""Boil the head of a recording down to one settled mean period and its noise."""

from dataclasses import dataclass

import numpy as np

from ..arrays import TINY, Array, energy, every, median, power_of_two
from ..events import Uncertified
from ..excitation.framing import sound
from ..excitation.nominal import Nominal, excited_lines, varies
from ..model.spectrum import advance, to_spectrum, to_wave

MOST_PERIODS = 128
"""More would sharpen the choice little, and are better spent on the certificate."""
LEAST_APART = 8
"""A record with fewer periods cannot spare any."""
_SHOWS = 8.0
"""Times the variance of the mean."""
_DROPPED = 0.04
"""The share of the periods that upsets may yet cost the certificate."""
_DISTURBED = 1.6
"""A period with this many times the usual mismatch holds an upset, and stays out of the mean."""
_UNLIKE = 0.8
"""A usual mismatch this large, as a share of the input's RMS, is no probe's."""


@dataclass(frozen=True)
class Survey:
    u: Array
    """The input's mean spectrum, one row per channel, zero off the excited lines."""
    y: Array
    """The mean spectrum of each output that moves."""
    noise: Array
    """The variance of each bin of `y`."""
    input_noise: Array
    """And of `u`."""
    periods: int
    """How many went into the mean."""
    settling: int
    """The index of the first period that shows no transient; 0 if none does."""
    settled: bool
    """False if the transient lasts as far as the survey may read."""
    end: int
    """The index of the first period that was not read."""
    shared: bool
    """The record is too short to leave periods for the certificate."""


def survey(
    u: Array, y: Array, period: int, warmup: int | None, ramps: bool = True, thorough: bool = False
) -> Survey:
    """For (samples, channels) of each. A `warmup` of None is found from the data. `ramps` are removed.

    A `thorough` survey spares no periods for a certificate.
    """
    count = len(u) // period
    u, y = (x[: count * period].reshape(count, period, x.shape[1]).transpose(0, 2, 1) for x in (u, y))
    index = _usable(u, y, warmup or 0)
    shared = len(index) < LEAST_APART
    most = len(index) if shared or thorough else len(index) // 2
    lead = most if shared else min(most, 2 * MOST_PERIODS) if thorough else _spare(len(index))
    while True:
        rows = index[:lead]
        level_u, level_y = (_without_ramps(x[rows], rows) if ramps else x[rows] for x in (u, y))
        kept, turns, slip = _alignment(level_u)
        outputs = to_wave(to_spectrum(y[rows[kept]]) * turns, period)
        transient = _transient(outputs) if warmup is None else 0
        settled = transient < max(len(kept) // 2, 1)
        if settled or lead >= most:
            break
        lead = min(2 * lead, most)
    inputs, outputs = (to_spectrum(x[kept[transient:]]) * turns[transient:] for x in (level_u, level_y))
    spectra = to_spectrum(_without_spikes(to_wave(outputs, period)))
    moving = varies(to_wave(spectra.mean(axis=0), period))
    if not moving.any():
        raise Uncertified("the output does not move")
    return Survey(
        u=_probe_lines(inputs, period, slip),
        y=spectra.mean(axis=0)[moving],
        noise=spectra.var(axis=0, ddof=1)[moving] / len(spectra),
        input_noise=inputs.var(axis=0, ddof=1) / len(inputs),
        periods=len(spectra),
        settling=int(index[kept[transient]]) if transient else 0,
        settled=settled,
        end=int(index[lead - 1]) + 1,
        shared=shared,
    )


def _probe_lines(spectra: Array, period: int, slip: float) -> Array:
    """The mean, with zero off the probe's lines.

    A controller all but cancels a probe's slowest lines, and loads are loudest there. Yet they tell the
    static gain, so below the clear lines it is enough that one shows in the mean.
    """
    lines, mean = excited_lines(spectra, period, slip), spectra.mean(axis=0)
    below = np.arange(lines.shape[1]) < 1 + lines[:, 1:].any(axis=0).argmax()
    shows = abs(mean) ** 2 > _SHOWS * spectra.var(axis=0, ddof=1) / len(spectra)
    return np.where(below & shows & (len(spectra) >= 4), mean, lines)


def _usable(u: Array, y: Array, first: int) -> Array:
    """The periods from `first` on that have no bad sample, and in which the probe is on."""
    if len(u) < first + 2:
        after = f" after a warm-up of {first}" if first else ""
        raise Uncertified(
            f"the record is too short: it holds {len(u)} whole period(s), and 2 are needed{after}"
        )
    index = first + np.flatnonzero(every(sound(u[first:])) & every(sound(y[first:])))
    if len(index) < 2:
        raise Uncertified("fewer than two periods are free of bad or missing samples")
    waves = u[index]
    sizes = np.where(varies(waves), waves.std(axis=2), 0)
    usual = np.quantile(sizes, 0.9, axis=0, method="lower")
    if not usual.any():
        raise Uncertified("the input does not move, so it excites nothing")
    on: Array = index[(sizes >= usual / 4).all(axis=1)]
    if len(on) < 2:
        raise Uncertified("the probe is on for fewer than two periods")
    return on


def _spare(count: int) -> int:
    """A fifth of the periods, or fewer where that leaves the certificate a larger power of two."""
    fifth = min(max(count // 5, 4), MOST_PERIODS)
    over = count - power_of_two(count) - int(_DROPPED * count)
    return over if max(fifth // 3, 4) <= over < fifth else fifth


def _without_ramps(waves: Array, numbers: Array) -> Array:
    """A load's ramp would pass for a sawtooth. Its slope is the lesser of those to its neighbours."""
    rises = np.diff(waves.mean(axis=2), axis=0)
    rises[np.diff(numbers) != 1] = 0
    before, after = np.vstack([rises[:1], rises]), np.vstack([rises, rises[-1:]])
    rise = np.median([before, after, np.zeros_like(after)], axis=0)
    period = waves.shape[2]
    result: Array = waves - rise[..., None] * (np.arange(period) - (period - 1) / 2) / period
    return result


def _alignment(u: Array) -> tuple[Array, Array, float]:
    """The rows that match the probe, the factors that give their spectra one phase, and the usual slip."""
    period, levels = u.shape[2], u.mean(axis=2)
    changes = (np.diff(u, axis=0).var(axis=2) / (u.var(axis=2).mean(axis=0) + TINY)).sum(axis=1)
    closest = int(np.argmin(changes))
    match = Nominal.mean_of(to_spectrum(u[closest : closest + 2]), period).match(u, levels)
    usual = median(match.mismatch)
    kept = np.flatnonzero(match.mismatch <= _DISTURBED * usual + 0.02)
    if len(kept) < 2 or not usual < _UNLIKE:
        raise Uncertified(f"the input does not repeat every {period} samples")
    turns = advance(match.shift[kept], period)[:, None]
    turns[..., 1:] /= match.gain[kept, None, None]
    slips = abs((np.diff(match.shift) + period / 2) % period - period / 2)
    return kept, turns, float(median(slips))


def _transient(y: Array) -> int:
    """How many leading periods, at most half, lie farther from the later half than its noise explains."""
    half = len(y) // 2
    if len(y) < 3:
        return 0
    shapes = y - y.mean(axis=2, keepdims=True)
    later = np.median(shapes[half:], axis=0)
    noise = np.median(energy(np.diff(shapes[half:], axis=0)), axis=0) / 2
    limit = (3 + 16 / y.shape[2]) * noise + 1e-6 * energy(later) + 1e-26 * energy(y[-1])
    return int(np.argmin(np.append((energy(shapes[:half] - later) > limit).any(axis=1), False)))


def _without_spikes(y: Array) -> Array:
    """The periods with their outliers pulled in, so that a spike does not pick the model."""
    if len(y) < 3:
        return y
    levels = np.median(y - np.median(y, axis=0), axis=2, keepdims=True)
    centre = np.median(y - levels, axis=0) + levels
    reach = 3 * np.quantile(abs(y - centre), 0.8, axis=(0, 2), keepdims=True)
    return np.clip(y, centre - reach, centre + reach)
