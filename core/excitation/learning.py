"""Learn the periodic part of the input from the periods that hold the probe. It is the instrument."""

from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array, energy, median
from ..model.design import Design
from ..model.spectrum import advance, to_spectrum, to_wave
from ..settings import Settings
from .framing import Fate, Periods, sound
from .matching import Probe, is_flaw, sizes_on_lines, strong_lines
from .nominal import Nominal, excited_lines, varies
from .repetition import MOST_SLIP

_CLEAR_GAIN = 0.5
"""A period is given a phase of its own only if that halves its mismatch. Less would fit its noise."""
_FAR = 0.5
"""Or if that phase is as far from the last as this mismatch: the generator has started again."""
_DISTURBED = 2.0
"""A period with this many times the usual mismatch holds an upset, and stays out of the mean."""


class Learned(NamedTuple):
    probe: Probe
    design: Design
    periods: Periods
    """Those that it was learned from, with their phases and fates."""


def learn_probe(settings: Settings, periods: Periods, earlier: Design | None = None) -> Learned | None:
    """From two or more periods; None if no line of the input stands out from its noise.

    The `earlier` design serves again if the input is still the same to the last bit.
    """
    inputs, length = settings.inputs, periods.samples.shape[2]
    u = periods.samples[:, :inputs]
    adjacent = np.diff(periods.number) == 1
    typical = Nominal(u[_most_typical(u)], 0.0)
    shifts, slip = _phases(typical, u, adjacent)
    whole = np.rint(shifts).astype(np.int64) % length
    rolled = np.take_along_axis(u, (np.arange(length) + whole[:, None, None]) % length, axis=2)
    exact = typical.equals(rolled)

    if 2 * exact.sum() > len(u):
        wave, lines, slip = typical.wave, to_spectrum(typical.wave), 0.0
    else:
        exact[:] = False
        spectra = to_spectrum(_without_ramp(u, adjacent)) * advance(shifts, length)[:, None]
        # The loop may still be settling in the first quarter.
        spectra = _undisturbed(spectra[len(u) // 4 :], length)
        wave, lines = to_wave(spectra.mean(axis=0), length), excited_lines(spectra, length, slip)
    if not lines[:, 1:].any() or not varies(wave).any():
        return None
    rate = 1 - min(max(slip / length, -MOST_SLIP), MOST_SLIP)
    design = Design.from_spectrum(settings, length, lines, rate, earlier)
    if not design.rank:
        return None

    strays = _strays(wave, rolled)
    usual, fates = float(median(strays)), periods.fates.copy()
    fates[[is_flaw.py_func(stray, usual) for stray in strays]] = Fate.GLITCH  # type: ignore[attr-defined]
    y = periods.samples[:, inputs : inputs + settings.outputs]
    sizes = sizes_on_lines(y, strong_lines(wave - wave.mean(axis=1, keepdims=True)))
    output_sizes = median(np.where(sound(y), sizes, np.inf))
    probe = Probe.of(wave, output_sizes, int(whole[-1]), usual)
    return Learned(probe, design, Periods(periods.number, periods.samples, fates, whole, exact))


def _most_typical(u: Array) -> int:
    """The latest period of those that differ least from the one before."""
    changes = (np.diff(u, axis=0).var(axis=2) / (median(u.var(axis=2)) + TINY)).sum(axis=1)
    return len(changes) - int(changes[::-1].argmin())


def _phases(typical: Nominal, u: Array, adjacent: Array) -> tuple[Array, float]:
    """How many samples late each period is, and how many the generator slips in a period."""
    if typical.equals(u).all():
        return np.zeros(len(u)), 0.0
    spectra = to_spectrum(u - u.mean(axis=2, keepdims=True))
    best = typical.align(spectra)
    spectra /= best.gain[:, None, None]
    shifts, shift = np.zeros(len(u)), np.zeros(1)
    for row in range(len(u)):
        kept = typical.strays(spectra[row : row + 1] * advance(shift, typical.period)[:, None])[0]
        far = typical.distance(best.shift[row] - shift)[0] > _FAR
        if far or best.mismatch[row] < _CLEAR_GAIN * kept:
            shift = best.shift[row : row + 1]
        shifts[row] = shift[0]
    slips = typical.lags(np.diff(best.shift)[adjacent])
    steady = len(slips) and abs(np.sign(slips).mean()) > 0.8
    return shifts, float(np.median(slips)) if steady else 0.0


def _without_ramp(u: Array, adjacent: Array) -> Array:
    """A steady ramp would pass for a periodic sawtooth."""
    if not adjacent.any():
        return u
    rise = np.median(np.diff(u.mean(axis=2), axis=0)[adjacent], axis=0)
    result: Array = u - rise[:, None] * (np.arange(u.shape[2]) - (u.shape[2] - 1) / 2) / u.shape[2]
    return result


def _undisturbed(spectra: Array, length: int) -> Array:
    centre = Nominal(np.median(to_wave(spectra, length), axis=0), 0.0)
    mismatch = centre.strays(spectra)
    return spectra.compress(mismatch <= _DISTURBED * median(mismatch) + TINY, axis=0)


def _strays(wave: Array, rolled: Array) -> Array:
    """For each period, the share of its worst input's energy that is not the nominal input."""
    swing, swings = (x - x.mean(axis=-1, keepdims=True) for x in (wave, rolled))
    likeness = np.vecdot(swings, swing) / np.sqrt(energy(swings) * energy(swing) + TINY)
    worst = likeness[:, varies(wave)].min(axis=1)
    result: Array = 1 - worst * abs(worst)
    return result
