"""The regressors Φ₁ of one period of input, and their singular value decomposition Φ₁ = A S Vᵀ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, energy
from ..settings import Settings
from . import basis
from .spectrum import flat, to_spectrum, to_wave

WEAK = 1e-3
"""Directions excited less than this share of the strongest are left out of the model."""
SINGULAR = 1e-7
"""The same for the paper's model, in which a mean may dwarf the probe and only A2 limits the rank."""
UNDETERMINED = 3e-3
"""A function of θ is unbounded if more than this share of it lies in the directions left out."""
_DROWNED = 6.0
"""With this variance a period, a baseline of 64 periods would hardly have a bound."""
_DISPENSABLE = 0.04
"""A direction excited more than this share of the strongest stays, however noisy."""


class _LineMaps(NamedTuple):
    """Between x and the output's excited lines, as real and imaginary parts. Each has a row for each of x."""

    from_x: Array
    to_x: Array
    """By weighted least squares."""


@dataclass(eq=False)
class Design:
    """Maps between a period's spectrum, its statistic x = VᵀY and the parameters θ = A S⁻¹ x.

    Φ₁ is the periodic steady state, formed bin by bin on the excited lines alone. Each input is scaled
    to unit length before the decomposition, so that units do not decide which directions count as weak.
    An input that does not repeat is stood in for by a periodic one with the same spectrum, once whitened.
    """

    settings: Settings
    period: int
    rate: float
    """The generator's cycles in that many samples: 1, unless its clock is off."""
    spectrum: Array
    """Of the input: one row per channel, zero off the excited lines."""
    scale: Array
    axes: Array
    """Aᵀ, for the directions kept."""
    strength: Array
    weights: Array | None = None
    """How much each excited line counts in the estimate; None where all count alike."""

    @classmethod
    def of(cls, settings: Settings, u: ArrayLike) -> Self:
        """The design for one period of an exactly known input, (T,) or (T, inputs)."""
        waves = np.atleast_2d(np.asarray(u, float).T)
        return cls.from_spectrum(settings, waves.shape[1], to_spectrum(waves))

    @classmethod
    def from_spectrum(
        cls, settings: Settings, period: int, spectrum: Array, rate: float = 1.0, earlier: Self | None = None
    ) -> Self:
        spectrum = np.where(abs(spectrum) > 1e-14 * abs(spectrum).max(axis=1, keepdims=True), spectrum, 0)
        if settings.offset:
            spectrum[:, 0] = 0
        if (
            earlier
            and (earlier.period, earlier.rate) == (period, rate)
            and (earlier.spectrum == spectrum).all()
        ):
            return earlier
        lengths = np.sqrt(energy(flat(spectrum)))
        scale = np.where(lengths > 0, lengths, 1.0).repeat(settings.order)
        regressors = _regressors(settings, rate / period, spectrum)
        if settings.offset:
            # The Gram matrix is several times faster, and exact enough down to the weakest direction kept.
            (strength, axes), least = _decomposed(regressors @ regressors.T, scale), WEAK
        else:
            _, strength, axes = np.linalg.svd(
                np.linalg.qr(regressors.T, mode="r") / scale, full_matrices=False
            )
            least = SINGULAR
        kept = strength > least * strength.max(initial=0)
        return cls(settings, period, rate, spectrum, scale, axes[kept], strength[kept])

    @classmethod
    def from_gram(cls, settings: Settings, gram: Array, period: int, spectrum: Array) -> Self:
        """For an input that does not repeat: ΦΦᵀ of a usual block, and the periodic input that stands in."""
        lengths = np.sqrt(gram.diagonal().reshape(settings.inputs, -1).mean(axis=1))
        scale = np.where(lengths > 0, lengths, 1.0).repeat(settings.order)
        strength, axes = _decomposed(gram, scale)
        kept = strength > WEAK * strength.max()
        return cls(settings, period, 1.0, spectrum, scale, axes[kept], strength[kept])

    @property
    def rank(self) -> int:
        return len(self.strength)

    def without_drowned(self, drowning: Array) -> "Design":
        """Less the weakest directions, as far as u's own noise drowns the instrument in them.

        `drowning` is the variance that one period adds to each column of A. No bound exists along such a
        direction, and the model's output has next to nothing in it.
        """
        drowned = (drowning > _DROWNED) & (self.strength < _DISPENSABLE * self.strength[0])
        rank = int(drowned.argmax()) if drowned.any() else self.rank
        return (
            self if rank == self.rank else replace(self, axes=self.axes[:rank], strength=self.strength[:rank])
        )

    @property
    def singular(self) -> Array:
        """The singular values of Φ₁."""
        return np.linalg.svd(self.x_map, compute_uv=False)

    @property
    def freedom(self) -> int:
        """The dimensions in which a period can vary."""
        return self.period - self.settings.offset

    @cached_property
    def theta_map(self) -> Array:
        """θ = theta_map @ x."""
        return np.ascontiguousarray(self.axes.T / self.strength / self.scale[:, None])

    @property
    def x_map(self) -> Array:
        """x = x_map @ θ."""
        result: Array = self.axes * self.strength[:, None] * self.scale
        return result

    @cached_property
    def lines(self) -> Array:
        """The bins that the input excites."""
        return _excited(self.spectrum)

    @property
    def frequencies(self) -> Array:
        """Where the input has power, in cycles per sample."""
        return self.lines * (self.rate / self.period)

    def statistic_of(self, response: Array) -> Array:
        """The x that a linear plant would give under this input, were there no noise.

        `response` is that plant's at `frequencies`, as (…, inputs, frequencies).
        """
        output = (response * self.spectrum[:, self.lines]).sum(axis=-2)
        result: Array = flat(np.ascontiguousarray(output)) @ self._kept_line_maps.to_x.T
        return result

    def estimate(self, spectrum: Array) -> Array:
        """x for one output spectrum, with each line at its weight."""
        result: Array = self._kept_line_maps.to_x @ flat(spectrum[self.lines])
        return result

    def output(self, x: Array) -> Array:
        """The spectrum of the model's output."""
        result = np.zeros(self.spectrum.shape[1], complex)
        result[self.lines] = (x @ self._kept_line_maps.from_x).view(complex)
        return result

    def _line_maps(self) -> _LineMaps:
        directions = self.theta_map.T @ _regressors(self.settings, self.rate / self.period, self.spectrum)
        weighted = directions if self.weights is None else directions * self.weights.repeat(2)
        estimator = np.linalg.lstsq(weighted @ directions.T, weighted)[0]
        return _LineMaps(directions, np.ascontiguousarray(estimator))

    _kept_line_maps = cached_property(_line_maps)
    """Fits of the process terms use them over and over. Other streams need only `instrument`, once."""

    @cached_property
    def instrument(self) -> Array:
        """Z, (rank, T): its product with one period's output is that period's estimate of x."""
        spectra = np.zeros((self.rank, self.spectrum.shape[1]), complex)
        spectra[:, self.lines] = self._line_maps().to_x.view(complex)
        return to_wave(spectra, self.period)

    @cached_property
    def directions(self) -> Array:
        """Vᵀ, (rank, T): under an input that repeats, a model's output is x @ directions."""
        return self.instrument if self.weights is None else replace(self, weights=None).instrument

    def residual(self, wave: Array) -> Array:
        """What the model of one period's output leaves of it."""
        result: Array = wave - self.instrument @ wave @ self.directions
        return result

    def functions(self, weights: Array, input: int, allowance: float) -> tuple[Array, Array]:
        """Each column of weights on one input's terms as a row of weights on x, and whether x fixes it."""
        terms = slice(input * self.settings.order, (input + 1) * self.settings.order)
        scaled = np.ascontiguousarray(weights) / self.scale[terms, None]
        inside = (self.axes[:, terms] @ flat(scaled)).view(scaled.dtype)
        whole, kept = ((abs(part) ** 2).sum(axis=0) for part in (scaled, inside))
        return inside.T / self.strength, whole - kept <= allowance**2 * whole

    @cached_property
    def unbounded(self) -> Array:
        """For each coefficient: 0 if the input fixes it, else infinity."""
        return np.where(1 - energy(self.axes.T) <= UNDETERMINED**2, 0, np.inf)


def _decomposed(gram: Array, scale: Array) -> tuple[Array, Array]:
    _, squares, axes = np.linalg.svd(gram / np.outer(scale, scale), hermitian=True)
    return np.sqrt(squares), axes


def _excited(spectrum: Array) -> Array:
    return np.flatnonzero(spectrum.any(axis=0))


def _regressors(settings: Settings, fundamental: float, spectrum: Array) -> Array:
    lines = _excited(spectrum)
    return flat(basis.responses(settings, lines * fundamental, spectrum[:, lines]))
