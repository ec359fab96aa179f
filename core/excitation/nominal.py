"""The input as it is meant to repeat, and how far a measured period is from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..arrays import TINY, Array, energy, every, median
from ..model.spectrum import advance, flat, radians, to_spectrum, to_wave

EXACT = 1e-9
"""A period this close to the nominal one, as a share of its RMS, is taken to equal it."""


class Match(NamedTuple):
    """Per period: the input is about `gain` × the nominal one, `shift` samples late."""

    shift: Array
    gain: Array
    mismatch: Array
    """What is left in the worst channel, as a share of the nominal RMS."""


@dataclass(eq=False)
class Nominal:
    """The mean period of the input, one row per channel."""

    wave: Array
    scatter: float
    """The usual mismatch of a period."""

    @classmethod
    def mean_of(cls, spectra: Array, period: int) -> Self:
        """From the spectra of two or more aligned periods."""
        nominal = cls(to_wave(spectra.mean(axis=0), period), 0.0)
        nominal.scatter = float(
            median(nominal.strays(spectra)) * np.sqrt((len(spectra) + 1) / (len(spectra) - 1))
        )
        return nominal

    @property
    def period(self) -> int:
        return int(self.wave.shape[1])

    @cached_property
    def levels(self) -> Array:
        result: Array = self.wave.mean(axis=1)
        return result

    @cached_property
    def _spectrum(self) -> Array:
        return to_spectrum(self.wave - self.levels[:, None])

    @cached_property
    def _weights(self) -> Array:
        """One over each channel's energy; zero for a constant channel, which takes no part in matching."""
        return np.where(varies(self.wave), 1 / (energy(flat(self._spectrum)) + TINY), 0)

    @cached_property
    def _power(self) -> Array:
        """Each bin's share of the input."""
        power = self._weights @ abs(self._spectrum) ** 2
        result: Array = power / power.sum()
        return result

    @cached_property
    def steepness(self) -> float:
        """The mismatch that a small shift causes, per sample of shift."""
        return float(np.sqrt(self._power @ radians(self.period) ** 2))

    @cached_property
    def _rounding(self) -> Array:
        result: Array = EXACT**2 * energy(flat(self._spectrum)) + 1e-28 * energy(self.wave)
        return result

    def equals(self, u: Array) -> Array:
        """For each period of `u`, (periods, channels, T), whether it is the nominal one to rounding."""
        return every(energy(u - self.wave) <= self._rounding)

    def match(self, u: Array, levels: Array) -> Match:
        """Compare each period with the nominal. One within the usual scatter is left as it is."""
        strays = energy(u - self.wave) - self.period * (levels - self.levels) ** 2
        mismatch = np.sqrt(np.maximum((strays * self._weights).max(axis=1), 0))
        shift, gain = np.zeros(len(u)), np.ones(len(u))
        far = np.flatnonzero(mismatch > self.scatter * (1.25 + 2 / np.sqrt(self.period)) + EXACT)
        if len(far):
            shift[far], gain[far], mismatch[far] = self.align(to_spectrum(u[far] - levels[far, :, None]))
        return Match(shift, gain, mismatch)

    def distance(self, shifts: Array) -> Array:
        """The mismatch between the nominal input and itself, shifted."""
        result: Array = np.sqrt(np.maximum(2 - 2 * advance(shifts, self.period).real @ self._power, 0))
        return result

    def lags(self, shifts: Array) -> Array:
        """Small shifts, less any whole repeats of the input that they hold."""
        slopes = self._power * radians(self.period)
        result: Array = advance(shifts, self.period).imag @ slopes / self.steepness**2
        return result

    def strays(self, spectra: Array) -> Array:
        """The mismatch of each aligned period."""
        result: Array = np.sqrt((energy(flat(spectra - self._spectrum)[..., 2:]) * self._weights).max(axis=1))
        return result

    def align(self, spectra: Array) -> Match:
        """Maximise the cross-correlation: on a grid of quarter samples, then by Newton's method."""
        weighted = self._spectrum.conj() * self._weights[:, None]
        cross = (spectra * weighted).sum(axis=1)
        shift = np.fft.irfft(cross, 4 * self.period).argmax(axis=1) / 4
        omega = radians(self.period)
        for _ in range(2):
            turned = cross * advance(shift, self.period)
            shift -= np.clip(turned.imag @ omega / (abs(turned.real @ omega**2) + TINY), -0.25, 0.25)
        spectra = spectra * advance(shift, self.period)[:, None]
        gain = (spectra * weighted).real.sum(axis=(1, 2)) / np.count_nonzero(self._weights)
        gain = np.maximum(gain, 1e-6)
        return Match(shift, gain, self.strays(spectra / gain[:, None, None]))


def varies(waves: Array) -> Array:
    """For each row, whether it moves by more than rounding."""
    result: Array = np.ptp(waves, axis=-1) > 1e-13 * abs(waves[..., 0])
    return result


def excited_lines(spectra: Array, period: int, slip: float) -> Array:
    """The mean of aligned spectra, with zero in each bin that is only noise or leakage.

    A generator that slips by `slip` samples a period leaks each line into its neighbours. That leakage
    repeats for a while and then changes, so it must not pass for excitation.
    """
    mean = spectra.mean(axis=0)
    power = abs(mean) ** 2
    noise = spectra.var(axis=0, ddof=1)
    floor = np.maximum(noise, median(noise.T)[:, None]) * max(8 / len(spectra), 1)
    if slip:
        spread = np.fft.irfft(np.append(0, 1 / np.arange(1.0, power.shape[1]) ** 2), period) * period
        source = np.fft.irfft(power * (slip * radians(period) / (2 * np.pi)) ** 2, period)
        floor += np.minimum(12 * np.fft.rfft(source * spread).real, power.max(axis=1, keepdims=True) / 4)
    lines = power > floor
    lines[:, 0] = True
    return np.where(lines, mean, 0)
