"""A continuous plant with a dead time, sampled exactly behind a zero-order hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array


class Sampled(NamedTuple):
    """x[k+1] = a x[k] + late u[k − delay] + early u[k − delay − 1]."""

    a: Array
    late: Array
    early: Array
    delay: int

    @classmethod
    def of(cls, a: Array, b: Array, dead_time: float) -> Self:
        """From dx/dt = a x + b u(t − dead_time), with time in samples."""
        from scipy.linalg import expm  # slow to import, and most streams never need it

        order, delay = len(b), math.floor(dead_time + 1e-9)
        rates = np.block([[a, b[:, None]], [np.zeros((1, order + 1))]])
        whole, late = expm(rates), expm(rates * (delay + 1 - dead_time))[:order, order]
        return cls(whole[:order, :order], late, whole[:order, order] - late, delay)

    def states(self, frequencies: ArrayLike) -> Array:
        """The response of each state, (frequencies, states), at frequencies in cycles per sample."""
        z = np.exp(2j * np.pi * np.atleast_1d(frequencies))[:, None]
        driven = (self.late + self.early / z) / z**self.delay
        solved: Array = np.linalg.solve(z[..., None] * np.eye(len(self.a)) - self.a, driven[..., None])
        return solved[..., 0]


class Rational(NamedTuple):
    """A transfer function in s with a dead time, as sampled states and the weights that make y of them."""

    sampled: Sampled
    weights: Array
    direct: float
    """The weight of the input itself, as it was `direct_delay` samples ago."""
    direct_delay: int

    @classmethod
    def of(cls, num: Sequence[float], den: Sequence[float], dead_time: float, scan: float = 1.0) -> Self:
        """From falling powers of s. `scan` is the time between samples."""
        order = len(den) - 1
        per_sample = scan ** np.arange(order + 1) / den[0]
        denominator, numerator = per_sample * den, per_sample * np.r_[np.zeros(len(den) - len(num)), num]
        a = np.eye(order, k=-1)
        a[:1] = -denominator[1:]
        sampled = Sampled.of(a, np.eye(1, order)[0], dead_time / scan)
        weights = (numerator - numerator[0] * denominator)[1:]
        return cls(sampled, weights, float(numerator[0]), math.ceil(dead_time / scan - 1e-9))

    def response(self, frequencies: Array) -> Array:
        direct = self.direct * np.exp(-2j * np.pi * frequencies * self.direct_delay)
        result: Array = self.sampled.states(frequencies) @ self.weights + direct
        return result

    def step(self, samples: int) -> Array:
        """The response to a unit step at sample 0."""
        a, late, early, delay = self.sampled
        response, state, both = np.zeros(samples), late, late + early
        for sample in range(delay + 1, samples):
            response[sample], state = self.weights @ state, a @ state + both
        response[self.direct_delay :] += self.direct
        return response

    def state_space(self) -> tuple[Array, Array, Array, Array]:
        """Discrete-time (A, B, C, D), in which the dead time is a chain of states that hold past inputs."""
        a, late, early, delay = self.sampled
        order, size = len(a), len(a) + delay + 1
        # Signals are rows of weights on (state, input), and inputs[n] is the input of n samples ago.
        signals = np.eye(size + 1)
        states, inputs = signals[:order], np.roll(signals[order:], 1, axis=0)
        advanced = np.vstack(
            [a @ states + np.outer(late, inputs[-2]) + np.outer(early, inputs[-1]), inputs[:-1]]
        )
        output = (self.weights @ states + self.direct * inputs[self.direct_delay])[None]
        return advanced[:, :size], advanced[:, size:], output[:, :size], output[:, size:]
