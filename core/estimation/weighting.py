"""Weigh a probe's lines by the noise at each: weighted least squares.

A wandering load is loudest at the lowest lines. Counting those less shrinks the region several times. The
weights come from what does not repeat, and stay equal where the misfit outweighs the noise, because weights
would then change which model is the best.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array, energy, power_of_two
from ..excitation.framing import Fate, Periods
from ..model.design import Design
from ..model.filters import filtered
from ..model.spectrum import to_spectrum

FEWEST_PERIODS = 16
"""Fewer do not show the noise at each line well enough."""
_WORTHWHILE = 1.5
"""Weights must promise to cut the variance by this factor. On white noise chance promises about 1.1."""
_BETTER_END = 1.15
"""And a shorter end must promise this factor over the whole period."""
_TRIMMED = 0.15
"""The share of periods, the noisiest, that is left out: they hold load steps and spikes."""
_NEIGHBOURS = 0.15
"""The noise is averaged over bins within this share of a line's frequency."""
_SIGNIFICANT = 5.0
"""A line's mean residual is misfit only beyond this many times what the noise leaves in it."""
_AVERAGED = 64
"""The misfit is weighed against the noise that remains after this many periods."""


class Weighting(NamedTuple):
    weights: Array | None
    end_samples: int


def weigh(design: Design, periods: Periods, output: int, x: Array) -> Weighting:
    """From the residuals of the model x on recorded periods."""
    length = design.period
    residuals, shifts = _pairs(design, periods, output, design.theta_map @ x)
    if len(residuals) < FEWEST_PERIODS // 2:
        return Weighting(None, length)
    power = abs(to_spectrum(x @ design.directions)[design.lines]) ** 2
    power /= power.sum() + TINY
    negligible = 1e-12 * float(energy(x)) + TINY

    least, end_samples, noise, misfit = np.inf, length, power, 0.0
    for end in sorted({length, max(length // 8, 1), max(power_of_two(length) // 64, 1)}, reverse=True):
        found, repeating = _noise_and_misfit(
            to_spectrum(_without_ramps(residuals, shifts, end)), design.lines
        )
        variance = 1 / float(power @ (1 / (found + negligible)))
        if variance * _BETTER_END < least:
            least, end_samples, noise, misfit = variance, end, found, repeating
    noise = noise + _AVERAGED * misfit + negligible
    gain = float(power @ noise) * float(power @ (1 / noise))
    return Weighting(noise.min() / noise if gain > _WORTHWHILE else None, end_samples)


def _pairs(design: Design, periods: Periods, output: int, theta: Array) -> tuple[Array, Array]:
    """The residuals of adjacent usable periods, (pairs, 2, T), and the phase of each pair's second."""
    settings, length = design.settings, design.period
    periods = periods.part(periods.fates[:, output] == Fate.USED)
    lead = -(-min(settings.memory, 64 * length) // length)
    pairs, shifts = [np.zeros((0, 2, length))], [periods.shift[:0]]
    for rows in periods.stretches():
        signals = periods.part(rows).signals()
        residual = signals[settings.inputs + output].copy()
        for u, terms in zip(signals, theta.reshape(settings.inputs, -1), strict=False):
            u = np.concatenate([np.tile(u[:length], lead), u]) - u[:length].mean()
            u = u.cumsum() if settings.integrating else u
            residual -= terms @ filtered(u, settings.pole, settings.order, settings.delay)[:, lead * length :]
        residual = residual.reshape(-1, length)
        pairs.append(np.stack([residual[:-1], residual[1:]], axis=1))
        shifts.append(periods.shift[rows][1:])
    return np.concatenate(pairs), np.concatenate(shifts)


def _without_ramps(pairs: Array, shifts: Array, end: int) -> Array:
    length = pairs.shape[2]
    ends = pairs[:, :, -end:].mean(axis=2)
    level = pairs[:, 1] - np.diff(ends) * np.arange(length) / length
    level -= level.mean(axis=1, keepdims=True)
    return np.take_along_axis(level, (np.arange(length) + shifts[:, None]) % length, axis=1)


def _noise_and_misfit(spectra: Array, lines: Array) -> tuple[Array, float]:
    """The variance at each line, and the mean energy that repeats at the lines that would count most."""
    distances = energy(abs(spectra - spectra.mean(axis=0)))
    spectra = spectra[distances <= np.quantile(distances, 1 - _TRIMMED)]
    totals = np.append(0, spectra.var(axis=0, ddof=1).cumsum())
    reach = (_NEIGHBOURS * lines).astype(int)
    low, high = lines - reach, np.minimum(lines + reach + 1, spectra.shape[1])
    noise = np.maximum(totals[high] - totals[low], 0) / (high - low)
    repeating = abs(spectra.mean(axis=0)[lines]) ** 2 - _SIGNIFICANT * noise / len(spectra)
    return noise, float(
        np.average(np.maximum(repeating, 0), weights=1 / (noise + 1e-12 * noise.max() + TINY**0.5))
    )
