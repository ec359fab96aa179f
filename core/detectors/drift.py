"""Has the plant moved further than the tolerance from a given centre?"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ..arrays import TINY, Array, before, energy, shorten
from ..settings import Settings
from .baseline import Baseline
from .evidence import first, log_wealth

_SPANS = (2, 8, 32)
_COUNTS = np.array(_SPANS, float)[:, None]
_STAKE = 0.98
RETURN = 0.75
"""The alarm clears within this share of the limit."""


@lru_cache
def _run_length(baseline: int, false_alarm_periods: float) -> int:
    """How many periods in a row must outdo all of `baseline`, on a side chosen beforehand.

    One does so with a chance p that is half a Beta(1, baseline) variable; this bounds the mean of pᵏ.
    """
    length, chance = 0, 1.0
    while chance * 2 * false_alarm_periods > 1 or length < 3:
        length += 1
        chance *= length / (2 * (baseline + length))
    return length


@dataclass(eq=False)
class Drift:
    """Two tests along the direction in which earlier periods say that the plant has gone.

    A bet that the next period lies beyond the limit has a factor 1 + tanh(stake × excess), whose mean is at
    most 1 under any symmetric noise; it finds small changes. A run of periods, each further out than any
    in the baseline, finds large ones sooner. Once active, the bet is reversed: that the plant is back.
    """

    recent: Array
    """The latest deviations, cut in length."""
    previous: Array
    wealth: Array
    run: int = 0
    active: bool = False

    @classmethod
    def start(cls, rank: int) -> Self:
        return cls(np.zeros((_SPANS[-1], rank)), np.zeros(rank), np.zeros((len(_SPANS), 1)))

    def update(
        self,
        settings: Settings,
        baseline: Baseline,
        deviations: Array,
        limit: float,
        slack: Array,
        noise: Array,
    ) -> int | None:
        """Take periods up to the first that changes `active`, and return its row.

        `slack` widens the limit per period, and `noise` is each period's noise energy over the baseline's.
        """
        count, longest = len(deviations), _SPANS[-1]
        recent = np.concatenate([self.recent, shorten(deviations, limit + 3 * baseline.scatter)])
        totals = np.zeros((len(recent), recent.shape[1]))
        recent[:-1].cumsum(axis=0, out=totals[1:])
        sums = np.empty((len(_SPANS), *deviations.shape))
        for row, span in enumerate(_SPANS):
            np.subtract(totals[longest:], totals[longest - span : -span], out=sums[row])
        lengths = np.sqrt(energy(sums)) + TINY
        # What the next period should show along each direction, were the plant where those periods put it.
        expected = lengths / _COUNTS - baseline.scatter**2 / np.maximum(lengths, baseline.scatter)
        along = np.vecdot(sums, deviations) / lengths - slack
        kept = 1 - baseline.correlation
        fresh = along
        if baseline.correlation:
            fresh = (
                along - baseline.correlation * np.vecdot(sums, before(self.previous, deviations)) / lengths
            )

        if self.active:
            surest = (expected - 2 * np.sqrt(baseline.variance / _COUNTS)).argmax(axis=0)
            inner = RETURN * limit * kept
            bets = inner / baseline.variance * (inner - (fresh + slack)[surest, np.arange(count)])[None]
        else:
            bets = np.maximum(expected - limit, 0) * (kept / baseline.variance) * (fresh - limit * kept)
        wealth = log_wealth(self.wealth, np.log1p(_STAKE * np.tanh(bets)))
        # The bets share one half of the false alarms allowed, and the run has the other.
        fired = wealth.max(axis=0) >= math.log(2 * len(_SPANS) * settings.false_alarm_periods)

        runs = None
        outside = () if self.active else np.flatnonzero(along[0] > limit)
        if len(outside):
            directions = sums[0, outside] / lengths[0, outside, None]
            reach = abs(directions @ baseline.deviations.T).max(axis=1) * np.sqrt(
                np.maximum(noise[outside], 1)
            )
            beyond = outside[(along[0, outside] - limit) * kept**2 > reach]
            if len(beyond):
                breaks = np.arange(count)
                breaks[beyond] = -1 - self.run
                runs = np.arange(count) - np.maximum.accumulate(breaks)
                fired |= runs >= _run_length(len(baseline.deviations), settings.false_alarm_periods)

        hit = first(fired)
        last = count - 1 if hit is None else hit
        self.recent, self.previous = recent[last + 1 : last + 1 + longest].copy(), deviations[last].copy()
        self.wealth, self.run = wealth[:, last : last + 1].copy(), 0 if runs is None else int(runs[last])
        if hit is not None:
            self.active, self.wealth, self.run = not self.active, np.zeros((len(_SPANS), 1)), 0
        return hit
