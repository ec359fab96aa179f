"""A model's frequency and step response, and simultaneous bands on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..model import basis
from ..model.design import UNDETERMINED, WEAK, Design
from ..model.spectrum import to_spectrum
from ..settings import Settings
from .region import Spread
from .shortfall import shortfall

_MOST_STEP_SAMPLES = 4096
_AT_A_LINE = 0.05
"""The directions left out have next to no output at an excited line, so more of its response may lie in
them."""
_BROADBAND_POWER = 0.1
"""Steps and dithers have some power everywhere. Where the output has under this share of its peak amplitude,
the model only guesses."""


class FrequencyBand(NamedTuple):
    """The best model's response lies within `radius` of `response`, in the complex plane, at every line.

    Where the mean period shows that the model class misses part of the plant, the radius covers that too.
    """

    frequency: Array
    """The excited lines, in cycles per sample."""
    response: Array
    radius: Array


class StepBand(NamedTuple):
    """The best model's step response lies within `radius` of `response`, at every sample from 0."""

    response: Array
    radius: Array
    """Infinite where the probe does not determine the response."""


def frequency_response(settings: Settings, theta: ArrayLike, frequencies: ArrayLike, input: int = 0) -> Array:
    """The complex response to one input, at frequencies in cycles per sample."""
    result: Array = basis.transfer(settings, _terms(settings, theta, input), frequencies)[0]
    return result


def step_response(settings: Settings, theta: ArrayLike, samples: int, input: int = 0) -> Array:
    """The response to a unit step in one input at sample 0."""
    return _terms(settings, theta, input) @ basis.step_responses(settings, samples)


def frequency_band(design: Design, spread: Spread, input: int, mean_output: Array | None) -> FrequencyBand:
    """`mean_output` is one period, if the input repeats."""
    amplitudes, least = abs(design.spectrum[input]), WEAK
    if mean_output is None:
        theta, bins = design.theta_map @ spread.mean, np.fft.rfftfreq(design.period)[1:]
        amplitudes[1:] *= abs(frequency_response(design.settings, theta, bins, input))
        least = _BROADBAND_POWER
    frequency = np.flatnonzero(amplitudes > least * amplitudes[1:].max()) * design.rate / design.period
    response, radius = _band(design, spread, basis.responses(design.settings, frequency), input, _AT_A_LINE)
    if mean_output is not None:
        radius += shortfall(design, to_spectrum(design.residual(mean_output)), frequency, input)
    return FrequencyBand(frequency, response, radius)


def step_band(design: Design, spread: Spread, input: int) -> StepBand:
    samples = min(design.settings.memory, _MOST_STEP_SAMPLES)
    return StepBand(
        *_band(design, spread, basis.step_responses(design.settings, samples), input, UNDETERMINED)
    )


def _terms(settings: Settings, theta: ArrayLike, input: int) -> Array:
    result: Array = np.reshape(theta, (-1, settings.order))[input]
    return result


def _band(
    design: Design, spread: Spread, responses: Array, input: int, allowance: float
) -> tuple[Array, Array]:
    on_x, known = design.functions(responses, input, allowance)
    radius = np.full(len(on_x), np.inf)
    radius[known] = spread.band(on_x[known])
    return on_x @ spread.mean, radius
