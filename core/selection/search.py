"""Search the bases for the pole, delay and order that explain the most with the fewest terms."""

import cmath
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from .scoring import Candidate, Lines, Pole

MOST_TERMS = 256
MOST_PARAMETERS = 768
BROAD = 16
"""Up to this order every pole of a grid is tried; above it, only the neighbours of the best so far."""


def search(lines: Lines, fixed: Mapping[str, Any]) -> list[Candidate]:
    """The best structure of each basis that `fixed` allows, the best of all first."""
    bases = [fixed["basis"]] if "basis" in fixed else ["fir", "laguerre", "kautz"]
    best: dict[str, Candidate] = {}
    lags = lines.lags()
    for orders in _stages(lines, fixed):
        if best and lines.best_possible + lines.price * orders[0] > min(best.values()).score:
            break
        for basis in bases:
            earlier = [best[basis]] if basis in best else []
            poles = [c.pole for c in earlier]
            if "pole" in fixed or basis == "fir":
                poles = [fixed.get("pole")]
            elif orders[-1] <= BROAD or not earlier:
                poles += _grid(lines, basis)
            delays = _delays(lines, fixed, [*lags, *(c.delay for c in best.values())])
            found = min(lines.best(basis, pole, delays, orders) for pole in poles)
            found = _refined(lines, fixed, found, orders)
            best[basis] = min([found, *earlier])
    return sorted(best.values())


def _stages(lines: Lines, fixed: Mapping[str, Any]) -> Iterator[range]:
    """Orders in octaves, since the best pole depends on the order. It takes two terms to show a phase."""
    if "order" in fixed:
        yield range(fixed["order"], fixed["order"] + 1)
        return
    # With as many parameters as dimensions, any basis would fit a nonlinear plant's distortion too.
    determined = min(lines.dimensions, max(2 * lines.dimensions // 3, 8)) // int(lines.u.any(axis=1).sum())
    most = max(min(MOST_TERMS, MOST_PARAMETERS // len(lines.u), determined), 1)
    low = min(2, most)
    for power in range(1, max((most - 1).bit_length(), 1) + 1):
        yield range(low, min(2**power, most) + 1)
        low = 2**power + 1


def _delays(lines: Lines, fixed: Mapping[str, Any], around: Iterable[int]) -> tuple[int, ...]:
    if "delay" in fixed:
        return (fixed["delay"],)
    near = {centre + step for centre in around for step in (-16, -8, -4, -3, -2, -1, 0, 1, 2, 4, 8)}
    return tuple(sorted({0, 1} | {delay for delay in near if 0 < delay < 0.75 * lines.settings.period}))


def _grid(lines: Lines, basis: str) -> list[Pole]:
    """Poles from fast to as slow as the period; for Kautz, across the band and at the output's peak."""
    if basis == "laguerre":
        return [-0.8, -0.4, *(_pole(-rate).real for rate in np.geomspace(2, 1 / lines.settings.period, 10))]
    moving = lines.frequency > 0
    frequency, output = lines.frequency[moving], (abs(lines.y[:, moving]) ** 2).sum(axis=0)
    centres = [*np.geomspace(frequency[0], frequency[-1], 7), frequency[output.argmax()]]
    poles = (
        _pole(2 * math.pi * f * complex(-damping, 1)) for f, damping in product(centres, (0.04, 0.2, 0.8))
    )
    return list(dict.fromkeys((pole.real, pole.imag) for pole in poles))


def _refined(lines: Lines, fixed: Mapping[str, Any], best: Candidate, orders: range) -> Candidate:
    """A compass search on the pole, with the delays around the best one tried at each point."""
    step, tried = 0.4, set()
    for _ in range(24 if orders[-1] <= BROAD else 1024 // (orders[-1] * len(lines.u)) + 2):
        delays = _delays(lines, fixed, [best.delay])
        poles = [best.pole] if "pole" in fixed else [best.pole, *_neighbours(best.pole, step)]
        fresh = [pole for pole in poles if (pole, delays) not in tried]
        tried |= {(pole, delays) for pole in fresh}
        found = min((lines.best(best.basis, pole, delays, orders) for pole in fresh), default=best)
        if found.score < best.score - 1e-4:
            best = found
        elif (step := step / 2) < 0.002:
            break
    return best


def _neighbours(pole: Pole, step: float) -> list[Pole]:
    """Poles whose rate of decay, or whose frequency, differs by the share `step`."""
    factors = math.exp(step), math.exp(-step)
    if pole is None:
        return []
    if not isinstance(pole, tuple):
        return [math.copysign(_pole(math.log(abs(pole) or 0.01) * factor).real, pole) for factor in factors]
    s = cmath.log(complex(*pole) or 0.01)
    moved = [complex(s.real * factor, s.imag) for factor in factors]
    moved += [complex(s.real, s.imag + sign * step * min(abs(s), -2 * s.real)) for sign in (1, -1)]
    return [(p.real, abs(p.imag)) for p in map(_pole, moved)]


def _pole(s: complex) -> complex:
    """exp(s), rounded to the digits that matter, which are those of its distance from the unit circle."""
    pole = cmath.exp(complex(min(s.real, -1e-6), s.imag))
    digits = 2 - math.floor(math.log10(1 - abs(pole)))
    return complex(round(pole.real, digits), round(pole.imag, digits))
