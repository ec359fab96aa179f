"""Where to start looking for a richer form, by linear least squares on the basis model's response.

Once a dead time is taken out, response × denominator = numerator is linear in their coefficients. Dividing by
the last denominator, a few times over, makes that the error of the response itself. The method is
Sanathanan and Koerner's.
"""

import numpy as np

from ..arrays import TINY, Array
from .element import Element
from .forms import SECOND_ORDER, THREE_LAGS, WITH_LEAD

_ROUNDS = 4
_DEGREES = {SECOND_ORDER: (2, 0), WITH_LEAD: (2, 1), THREE_LAGS: (3, 0)}
"""Of each form's denominator and numerator."""


def guesses(element: Element, parameters: int, dead_times: Array) -> Array:
    """A shape of that length for each dead time. It may lie outside the limits of a shape."""
    poles, zeros = _DEGREES[parameters]
    coefficients = _fitted(element, poles, zeros, dead_times)
    denominators, numerators = abs(coefficients[:, :poles]) + TINY, coefficients[:, poles:]
    lags = np.array([-np.roots([1, *each]) for each in denominators])
    # The most nearly real of three lags is the third.
    lags = np.take_along_axis(lags, np.argsort(-abs(lags.imag), kind="stable"), axis=1)
    lag = np.sqrt(abs(lags[:, 0] * lags[:, 1])) + TINY
    damping = abs(lags[:, 0] + lags[:, 1]) / (2 * lag) + TINY
    pair = [dead_times, np.log(lag), np.log(damping)]
    if parameters == SECOND_ORDER:
        return np.column_stack(pair)
    if parameters == WITH_LEAD:
        return np.column_stack([*pair, numerators[:, 1] / (numerators[:, 0] * lag + TINY)])
    return np.column_stack([*pair, np.zeros(len(lag)), abs(lags[:, 2])])


def _fitted(element: Element, poles: int, zeros: int, dead_times: Array) -> Array:
    """For each dead time, a₁ … and then b₀ … of (b₀ + b₁ s) / (1 + a₁ s + a₂ s² + a₃ s³)."""
    frequencies, weights, response = element.sketch
    s = 2j * np.pi * frequencies
    if element.integrating:
        response, weights = response * s, weights / abs(s)
    undelayed = response / element.size * np.exp(np.outer(dead_times + 0.5, s))  # the hold adds half a sample
    powers = s[:, None] ** np.arange(poles + 1)
    numerator_terms = np.broadcast_to(powers[:, : zeros + 1], (*undelayed.shape, zeros + 1))
    terms = np.concatenate([-undelayed[..., None] * powers[:, 1:], numerator_terms], axis=2)
    denominators = np.ones(undelayed.shape)
    for _ in range(_ROUNDS):
        weighted = (terms * (weights / denominators)[..., None] ** 2).conj().swapaxes(1, 2)
        normal, sides = (weighted @ terms).real, (weighted @ undelayed[..., None]).real
        scale = np.sqrt(normal.diagonal(axis1=1, axis2=2))[..., None] + TINY**0.25
        inverse = np.linalg.pinv(normal / scale / scale.swapaxes(1, 2), hermitian=True)
        coefficients: Array = (inverse @ (sides / scale) / scale)[..., 0]
        denominators = abs(1 + coefficients[:, :poles] @ powers[:, 1:].T) + TINY**0.25
    return coefficients
