"""The simple forms that engineers give a process, sampled behind a zero-order hold. Times are in samples.

    first order     gain · e^(−dead_time s) / (lag s + 1)
    second order    gain · e^(−dead_time s) / (lag² s² + 2 damping lag s + 1)
    with a lead     the same, times (lead s + 1); a negative lead is an inverse response
    three lags      the second-order form, over (third s + 1)

An integrating process is any of these over s. A form's *shape* is the vector of its parameters but the gain,
in the order of the indices below, and the length of that vector tells the forms apart.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

DEAD_TIME, LOG_LAG, LOG_DAMPING, LEAD, THIRD = range(5)
FIRST_ORDER, SECOND_ORDER, WITH_LEAD, THREE_LAGS = 2, 3, 4, 5
"""The length of each form's shape. The lead is kept as a multiple of the lag; with three lags it is 0."""
LEAST_SPLIT = 1e-3
"""Two equal lags are taken to differ by this share, as partial fractions need; the error is its square."""


@dataclass(frozen=True, eq=False)
class Form:
    gain: float
    shape: Array
    integrating: bool

    @property
    def dead_time(self) -> float:
        return float(self.shape[DEAD_TIME])

    @property
    def lag(self) -> float:
        return math.exp(self.shape[LOG_LAG])

    @property
    def damping(self) -> float:
        return math.exp(self.shape[LOG_DAMPING])

    @property
    def slowest(self) -> float:
        """The longest of its time constants."""
        return float(max(abs(lag[0]) for lag, _ in _fractions(self.shape)))

    @property
    def parameters(self) -> list[int]:
        """Those of its shape that are fitted."""
        return [index for index in range(len(self.shape)) if (index, len(self.shape)) != (LEAD, THREE_LAGS)]

    def response(self, frequencies: Array) -> Array:
        return self.gain * unit_response(self.shape, frequencies, self.integrating)

    def polynomials(self) -> tuple[list[float], list[float]]:
        """Its numerator and denominator, in falling powers of s."""
        numerator, denominator = [self.gain], [self.lag, 1.0]
        if len(self.shape) >= SECOND_ORDER:
            denominator = [self.lag**2, 2 * self.damping * self.lag, 1.0]
        if len(self.shape) == WITH_LEAD:
            numerator = [self.gain * float(self.shape[LEAD]) * self.lag, self.gain]
        if len(self.shape) == THREE_LAGS:
            denominator = np.convolve(denominator, [self.shape[THIRD], 1.0]).tolist()
        return numerator, [*denominator, 0.0] if self.integrating else denominator


def unit_response(shapes: Array, frequencies: Array, integrating: bool) -> Array:
    """The response of each shape, (…, parameters), at a gain of 1 and frequencies in cycles per sample."""
    whole, fraction = np.divmod(shapes[..., DEAD_TIME, None], 1)
    angle = -2j * np.pi * frequencies
    back = np.exp(angle)  # z⁻¹
    total = (1 - fraction + fraction * back) / (1 - back) if integrating else 0
    for lag, weight in _fractions(shapes):
        # A held input acts for the last 1 − fraction of one sample, and for the first part of the next.
        late, both = -np.expm1((fraction - 1) / lag), -np.expm1(-1 / lag)
        lagged = (late + (both - late) * back) / (1 - back + both * back)
        total = total + (-weight * lag if integrating else weight) * lagged  # 1/(s(τs+1)) = 1/s − τ/(τs+1)
    if whole.min() == whole.max():  # as is usual in a batch, and exp is slow
        whole = whole.max()
    result: Array = total * np.exp(angle * (whole + 1))
    return result


def two_lags(lag: float, damping: Array | float) -> tuple[Array, Array]:
    """The main and the second lag of a second-order form; equal ones where its damping is below 1."""
    split = np.sqrt(np.maximum(damping**2 - 1, 0))
    return lag * (damping + split), lag * (damping - split)


def shape_of_lags(dead_time: Array, one: Array, other: Array) -> Array:
    """The second-order shapes that have these two lags."""
    lag = np.sqrt(one * other)
    return np.stack([dead_time, np.log(lag), np.log((one + other) / (2 * lag))], axis=-1)


def with_lag(shapes: Array, lags: Array, earliest: float) -> Array:
    """Shapes of one or two lags, each with one more in place of as much dead time, down to `earliest`."""
    dead_times = np.maximum(shapes[:, DEAD_TIME] - lags, earliest)
    if shapes.shape[1] == FIRST_ORDER:
        return shape_of_lags(dead_times, np.exp(shapes[:, LOG_LAG]), lags)
    return np.column_stack([dead_times, shapes[:, LOG_LAG:], np.zeros(len(lags)), lags])


def _fractions(shapes: Array) -> list[tuple[Array, Array | float]]:
    """The form as a weighted sum of first-order lags, which are complex for a resonance."""
    lag = np.exp(shapes[..., LOG_LAG, None])
    if shapes.shape[-1] == FIRST_ORDER:
        return [(lag, 1.0)]
    damping = np.exp(shapes[..., LOG_DAMPING, None])
    split = np.sqrt(damping**2 - 1 + 0j)
    ratio = damping + np.where(abs(split) < LEAST_SPLIT, LEAST_SPLIT, split)
    slow, fast = lag * ratio, lag / ratio
    lead = shapes[..., LEAD, None] * lag if shapes.shape[-1] == WITH_LEAD else 0
    pair = [(slow, (slow - lead) / (slow - fast)), (fast, (lead - fast) / (slow - fast))]
    if shapes.shape[-1] != THREE_LAGS:
        return list(pair)
    third = shapes[..., THIRD, None]
    third = third * np.where((third == slow) | (third == fast), 1 + LEAST_SPLIT, 1)
    shared = [(each, weight * each / (each - third)) for each, weight in pair]
    return [*shared, (third, third**2 / ((third - slow) * (third - fast)))]
