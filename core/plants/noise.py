"""Measurement noise of several kinds, at one level."""

import numpy as np
from scipy.signal import lfilter

from ..arrays import Array

NOISES = {
    "gaussian": "Gaussian",
    "t3": "Student t with 3 degrees of freedom",
    "cauchy": "Cauchy, with the median size of the Gaussian",
    "spiky": "Gaussian, with one sample in 1,000 thirty times as large",
    "varying": "Gaussian, with a log-normal level that is drawn anew each period",
}


class Noise:
    """Symmetric noise of unit level through an AR(1) filter, the same however it is drawn in chunks."""

    def __init__(self, kind: str, pole: float, period: int, rng: np.random.Generator) -> None:
        if kind not in NOISES:
            raise ValueError(f"noise must be one of {', '.join(NOISES)}")
        if not abs(pole) < 1:
            raise ValueError("ar must lie between -1 and 1")
        self._kind, self._pole, self._period = kind, pole, period
        self._values, self._levels = rng.spawn(2)
        self._unused_levels = np.empty(0)
        self._state = np.zeros(1)

    def draw(self, samples: int) -> Array:
        values = self._white(samples)
        if self._pole:
            values, self._state = lfilter(
                [(1 - self._pole**2) ** 0.5], [1, -self._pole], values, zi=self._state
            )
        return values

    def _white(self, samples: int) -> Array:
        if self._kind == "t3":
            return self._values.standard_t(3, samples) / 3**0.5
        if self._kind == "cauchy":
            return 0.6745 * self._values.standard_cauchy(samples)
        values = self._values.standard_normal(samples)
        if self._kind == "spiky":
            values[self._levels.random(samples) < 1e-3] *= 30
        elif self._kind == "varying":
            periods = -((len(self._unused_levels) - samples) // self._period)
            fresh = np.repeat(self._levels.lognormal(-0.25, 0.5, periods), self._period)
            levels, self._unused_levels = np.split(np.concatenate([self._unused_levels, fresh]), [samples])
            values *= levels
        return values
