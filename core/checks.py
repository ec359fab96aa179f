"""Tests of Theorem 3.6's assumptions: white Gaussian noise on a plant that stands still."""

import math
from dataclasses import dataclass

from .arrays import TINY, Array, averager, energy
from .region import Spread
from .steadiness import STILL, Shape, chi_square_limit, movement, serial, squared_gram

LEAST_PERIODS = 8
_MOST_PERIODS = 512
"""The tests on x read this many of the latest periods; those on the noise and the blocks read them all."""
_Z = 3.2
"""Each test rejects beyond this many standard deviations: about 1 % of Gaussian windows in all."""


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


def check(x: Array, noise: Array, spread: Spread, freedom: int) -> Checks:
    """`noise` is half the energy of each difference of adjacent periods, in `freedom` dimensions."""
    if len(x) < LEAST_PERIODS:
        return Checks()
    moved = movement(spread.blocks, spread.floor) if spread.correlated else STILL
    share = moved.least / (math.sqrt(energy(spread.mean)) + TINY)
    steadiness = (moved.shape == "steady", moved.shape, share)
    recent = x[-_MOST_PERIODS:]
    count, rank = recent.shape
    centred = recent - averager(count) @ recent
    lengths = energy(centred)
    total = float(lengths.sum())
    if total <= count * spread.floor**2:
        return Checks(True, True, True, *steadiness)
    gram = squared_gram(centred)
    moments = serial(centred, lengths, gram)

    # John's test: white noise is equally strong in every direction of x.
    pairs = rank * (rank + 1) / 2 - 1
    unevenness = (rank * gram / total / total - 1) * (count - 1) * rank / 2
    white = rank == 1 or unevenness <= pairs * chi_square_limit(pairs, _Z)
    if white and freedom > rank:
        # It is also as strong within the model's directions as outside them.
        inside = total - (moments.correlation - 1 / count) * total - (lengths[0] + lengths[-1]) / 2
        outside = max(float(noise[1 - count :].sum()) - inside, TINY)
        ratio = math.log(max(inside, TINY) / rank) - math.log(outside / (freedom - rank))
        white = abs(ratio) <= (_Z + 0.3) * math.sqrt(3 / count * (1 / rank + 1 / (freedom - rank)))

    gaussian = _even(lengths, moments.dimensions) and (not white or _even(noise, freedom))
    return Checks(abs(moments.z) <= _Z, gaussian, bool(white), *steadiness)


def _even(energies: Array, freedom: float) -> bool:
    """A kurtosis test, after Mardia: do the energies vary no more than χ² with this freedom does?"""
    count, total = len(energies), float(energies.sum()) + TINY
    dispersion = (count * float(energies @ energies) / total / total - 1) * freedom / 2
    return dispersion <= math.exp((_Z + 0.3) * math.sqrt(2 * (freedom + 2) / (freedom * count)))
