"""Tests of Theorem 3.6's assumptions: white Gaussian noise on a plant that stands still."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import TINY, norm
from .region import Spread
from .scatter import Scatter
from .steadiness import STILL, Shape, chi_square_limit, movement

LEAST_PERIODS = 8
_Z = 3.2
"""Each test rejects beyond this many standard deviations: about 1 % of Gaussian windows in all."""
_SKEWED_Z = 3.5
"""The same for the two statistics whose upper tail is longer than a Gaussian's."""


@dataclass(frozen=True, slots=True)
class Checks:
    """True where the data agrees with an assumption, None where there are too few periods to tell."""

    independent: bool | None = None
    gaussian: bool | None = None
    white: bool | None = None
    steady: bool | None = None
    shape: Shape | None = None
    movement: float | None = None
    """How far the plant has at least moved within the window, on the scale of `precision`."""

    @property
    def objection(self) -> str | None:
        """The rejected assumptions in words."""
        if self.steady is False:
            return (
                "the window holds a step" if self.shape == "step" else "the plant wanders within the window"
            )
        findings = {
            "is correlated between periods": self.independent,
            "has heavy tails or a varying level": self.gaussian,
            "is not white": self.white,
        }
        rejected = [text for text, holds in findings.items() if holds is False]
        return "the noise " + ", and ".join(rejected) if rejected else None


def check_steadiness(spread: Spread) -> Checks:
    """The one test that needs no equal periods."""
    if len(spread.blocks) < LEAST_PERIODS:
        return Checks()
    moved = movement(spread.blocks, spread.floor) if spread.correlated and spread.floor < math.inf else STILL
    share = moved.least and moved.least / (norm(spread.mean) + TINY)
    return Checks(steady=moved.shape == "steady", shape=moved.shape, movement=share)


class PeriodNoise(NamedTuple):
    """Half the energy of each difference of adjacent periods."""

    freedom: int
    """Its dimensions."""
    values: int
    dispersion: float
    """As in `Scatter`, over that many values."""
    outside: float
    """The mean of its part beyond the model's directions, over the periods of the `Scatter`."""


def check(scatter: Scatter, noise: PeriodNoise, spread: Spread) -> Checks:
    count, rank, freedom, outside = scatter.rows, len(spread.mean), noise.freedom, noise.outside
    if count < LEAST_PERIODS:
        return Checks()
    moved = check_steadiness(spread)
    steadiness = (moved.steady, moved.shape, moved.movement)
    if scatter.total <= count * spread.floor**2 < math.inf:
        return Checks(True, True, True, *steadiness)

    # John's test: white noise is equally strong in every direction of x.
    pairs = rank * (rank + 1) / 2 - 1
    unevenness = (rank * scatter.concentration - 1) * (count - 1) * rank / 2
    white = rank == 1 or unevenness <= pairs * chi_square_limit(pairs, _Z)
    if white and freedom > rank:
        # It is also as strong within the model's directions as outside them.
        ratio = math.log(max(scatter.stepwise / rank, TINY)) - math.log(max(outside / (freedom - rank), TINY))
        white = abs(ratio) <= _SKEWED_Z * math.sqrt(3 / count * (1 / rank + 1 / (freedom - rank)))

    gaussian = _even(count, scatter.dispersion, scatter.dimensions) and (
        not white or _even(noise.values, noise.dispersion, freedom)
    )
    return Checks(abs(scatter.z) <= _Z, gaussian, white, *steadiness)


def _even(count: int, dispersion: float, freedom: float) -> bool:
    """A kurtosis test, after Mardia: do some energies vary no more than χ² with this freedom does?"""
    return dispersion * freedom / 2 <= math.exp(_SKEWED_Z * math.sqrt(2 * (freedom + 2) / (freedom * count)))
