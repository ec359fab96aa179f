"""The ways in which a plant may have moved from its baseline, and the statistic that each would give."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .fit import FITS
from .fitting import Fits
from .forms import (
    DEAD_TIME,
    FIRST_ORDER,
    LEAD,
    LOG_DAMPING,
    LOG_LAG,
    SECOND_ORDER,
    WITH_LEAD,
    Form,
    shape_of_lags,
    two_lags,
    unit_response,
)
from .terms import Process, fitted_terms

GAIN, DELAY, MAIN, SECOND = range(4)
"""The amounts by which one input's path has moved: the gain's factor less 1, the samples added to its dead
time, and the logarithms of the factors on its main and second lag, or on its period and damping.
A first-order path has no second lag to multiply: there SECOND is a new one, as a share of the main lag."""
AMOUNTS = 4
LOG_FACTORS = np.linspace(-2, 2, 9)
MOST_LOG_FACTOR = 2.5
"""A lag that had grown more than twelvefold could not be told from a lost gain."""
NEW_LAGS = np.array([0.0, 0.03, 0.1, 0.3, 1.0])
"""Such as a fouled sensor adds."""
NO_LAG = 1e-6
"""In samples. A second-order shape cannot hold a lag of 0."""


class Move(NamedTuple):
    term: str
    """Its name for an engineer."""
    inputs: tuple[int, ...]
    amounts: tuple[int, ...]
    """Those that move together."""
    starts: Array
    """Sizes from which to look for it, from the least possible."""
    most: float


@dataclass(eq=False)
class Path:
    """The baseline's response to one input. Gain and dead time can move whether or not a form fits it."""

    fits: Fits

    @cached_property
    def terms(self) -> Process:
        return fitted_terms(self.fits)

    @property
    def has_form(self) -> bool:
        return not self.fits.obstacle and self.fits.best.share >= FITS

    @property
    def form(self) -> Form:
        return self.fits.best.form

    @cached_property
    def response(self) -> Array:
        element = self.fits.element
        if self.has_form:
            return self.fits.best.response(element.design.frequencies)[0]
        result: Array = element.target @ element.basis_response(element.design.frequencies)
        return result

    def moves(self) -> list[Move]:
        element, own = self.fits.element, (self.fits.element.input,)
        moves = [gain_move(own)]
        if self.fits.obstacle:
            return moves
        longest = 0.25 / element.band[0]
        earliest = max(self.form.dead_time, 0) + 1 if self.has_form else longest
        delays = np.r_[-earliest * np.geomspace(1, 0.05, 8), 0, np.geomspace(0.25, longest, 24)]
        moves.append(Move("dead time", own, (DELAY,), delays, 2 * longest))
        if not self.has_form:
            return moves
        starts = np.r_[-MOST_LOG_FACTOR, LOG_FACTORS]
        if len(self.form.shape) == FIRST_ORDER:
            main = Move("time constant", own, (MAIN,), starts, MOST_LOG_FACTOR)
            return [*moves, main, Move("second lag", own, (SECOND,), NEW_LAGS, NEW_LAGS[-1])]
        lags = [("time constant", (MAIN,)), ("time constant", (MAIN, SECOND)), ("second lag", (SECOND,))]
        if self.terms.form == "resonant":
            lags = [("resonance", (MAIN,)), ("damping", (SECOND,))]
        elif len(self.form.shape) == WITH_LEAD:  # the lead may all but cancel either lag
            lags[-1] = "time constant", (SECOND,)
        return moves + [Move(term, own, amounts, starts, MOST_LOG_FACTOR) for term, amounts in lags]

    def moved(self, amounts: Array) -> Array:
        """The response after each row of amounts."""
        frequencies = self.fits.element.design.frequencies
        if self.has_form and amounts[:, DELAY:].any():
            form = self.form
            responses = unit_response(self._shapes(amounts), frequencies, form.integrating)
            factors = responses / unit_response(form.shape, frequencies, form.integrating)
        else:
            factors = np.exp(-2j * np.pi * frequencies * amounts[:, DELAY, None])
        result: Array = self.response * factors * (1 + amounts[:, GAIN, None])
        return result

    def lags(self, amounts: Array) -> Array:
        """The main and the second lag, after each row of amounts."""
        form = self.form
        if len(form.shape) == FIRST_ORDER:
            return np.stack([form.lag * np.exp(amounts[:, MAIN]), form.lag * amounts[:, SECOND]])
        main, second = two_lags(form.lag, form.damping)
        return np.stack([main * np.exp(amounts[:, MAIN]), second * np.exp(amounts[:, SECOND])])

    def time_constant_factor(self, amounts: Array) -> float:
        """By the half rule, where there were two lags."""
        if len(self.form.shape) == FIRST_ORDER:
            return math.exp(amounts[MAIN])
        lags = self.lags(np.array([np.zeros(AMOUNTS), amounts]))
        before, after = lags.max(axis=0) + lags.min(axis=0) / 2
        return float(after / before)

    def _shapes(self, amounts: Array) -> Array:
        """The form's shape after each row of amounts."""
        form = self.form
        shapes = np.tile(form.shape, (len(amounts), 1))
        shapes[:, DEAD_TIME] += amounts[:, DELAY]
        if len(form.shape) == FIRST_ORDER:
            if amounts[:, SECOND].any():
                return shape_of_lags(shapes[:, DEAD_TIME], *np.maximum(self.lags(amounts), NO_LAG))
            shapes[:, LOG_LAG] += amounts[:, MAIN]
        elif self.terms.form == "resonant":
            shapes[:, [LOG_LAG, LOG_DAMPING]] += amounts[:, MAIN:]
        else:
            # As a difference, since a damping a little under 1 is taken for two equal lags.
            before, after = (shape_of_lags(amounts[:, DELAY], *self.lags(a)) for a in (0 * amounts, amounts))
            shapes[:, :SECOND_ORDER] += after - before
        if len(form.shape) == WITH_LEAD:
            shapes[:, LEAD] *= form.lag / np.exp(shapes[:, LOG_LAG])
        return shapes


def gain_move(inputs: tuple[int, ...]) -> Move:
    return Move("gain", inputs, (GAIN,), np.array([-1e12, -2.0, -0.5, 0.0, 1.0]), 1e12)
