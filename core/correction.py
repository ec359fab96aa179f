"""Refer each period's output to the nominal input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from . import basis
from .arrays import TINY, Array, energy
from .design import Design
from .periods import Frames
from .spectrum import advance, to_spectrum
from .steadiness import tamed

_MOST_PERIODS = 512


@dataclass(eq=False)
class Correction:
    """Replaces Yᵢ by θ₀'s response to the nominal input, plus what θ₀ leaves unexplained in period i.

    The nominal input thereby serves as an instrument: noise on the u sensor and feedback bias nothing, and
    an error in θ₀ matters only in its product with the input's variation. θ₀ filters the input as it was
    measured, the period before included, so a slipping phase leaves no error at the period's edge.
    """

    x: Array
    """θ₀, as a statistic."""
    transfer: Array | None = None

    @classmethod
    def fitted(cls, design: Design, x: Array) -> Self:
        """From some periods' statistics. Directions lost in the noise are shrunk, lest they amplify it."""
        mean, deviations = tamed(x[-_MOST_PERIODS:])
        signal = design.strength**2 * (energy(mean) / energy(design.strength))
        noise = energy(deviations).mean() / deviations.size
        return cls(mean * (signal / (signal + noise + TINY)))

    def spectra(self, design: Design, frames: Frames, y: Array) -> Array:
        """The corrected spectrum of each row of `y`."""
        if frames.exact.all():
            return to_spectrum(y)
        period = design.period
        if self.transfer is None:
            frequencies = np.fft.rfftfreq(2 * period)
            self.transfer = basis.transfer(design.settings, design.theta_map @ self.x, frequencies)
        driven = np.fft.rfft(np.concatenate([frames.u_before, frames.u], axis=2))
        explained = np.fft.irfft(np.einsum("pif,if->pf", driven, self.transfer))[:, period:]
        spectra = aligned(to_spectrum(y - explained), frames, period)
        spectra += design.output(self.x)
        return spectra


def aligned(spectra: Array, frames: Frames, period: int) -> Array:
    """Undo, in place, each period's shift and gain in spectra of shape (periods, …, bins)."""
    moved = np.flatnonzero((frames.shift != 0) | (frames.gain != 1))
    if len(moved):
        turns = advance(frames.shift[moved], period) / frames.gain[moved, None]
        if period % 2 == 0:
            turns[:, -1].imag = 0
        spectra[moved] *= turns.reshape(len(moved), *[1] * (spectra.ndim - 2), -1)
    return spectra
