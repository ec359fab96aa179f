"""Has the plant moved further than the tolerance from a given centre?"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import TINY, Array, before, energy, shorten
from ..settings import Settings
from .baseline import Baseline
from .evidence import first, log_wealth

_SPANS = (2, 8, 32)
_COUNTS = np.array(_SPANS, float)[:, None]
_STAKE = 0.98
_SHARES = np.log([[6.0], [6.0], [6.0], [2.0]])
"""The bets on the sign share one half of the false alarms allowed, and the bet on the rank has the other."""
_RETURN = 0.75
"""The alarm clears within this share of the limit."""
_MISSED = math.log(0.14)


@dataclass(eq=False)
class Drift:
    """Bets that the next period lies beyond the limit, in the direction where earlier periods have gone.

    Three bets are on its sign, along the mean of the last 2, 8 and 32 periods. Their factor is
    1 + tanh(stake × excess), whose mean is at most 1 under any symmetric noise; they find small changes.
    The fourth is on its rank among the baseline's deviations, which pays more and finds large ones sooner.
    Once active, the bet is reversed: that the plant is back.
    """

    recent: Array
    """The latest deviations, cut in length."""
    previous: Array
    wealth: Array
    active: bool = False

    @classmethod
    def start(cls, rank: int) -> Self:
        return cls(np.zeros((_SPANS[-1], rank)), np.zeros(rank), np.zeros_like(_SHARES))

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
        count = len(deviations)
        recent = np.concatenate([self.recent, shorten(deviations, limit + 3 * baseline.scatter)])
        sums = _trailing_sums(recent)
        lengths = np.sqrt(energy(sums)) + TINY
        # What the next period should show along each direction, were the plant where those periods put it.
        expected = lengths / _COUNTS - baseline.scatter**2 / np.maximum(lengths, baseline.scatter)
        along = fresh = np.vecdot(sums, deviations) / lengths
        kept = 1 - baseline.correlation
        if baseline.correlation:
            fresh = (
                along - baseline.correlation * np.vecdot(sums, before(self.previous, deviations)) / lengths
            )

        log_factors = np.full((len(_SHARES), count), _MISSED)
        if self.active:
            surest = (expected - 2 * np.sqrt(baseline.variance / _COUNTS)).argmax(axis=0)
            inner = _RETURN * limit * kept
            log_factors[0] = _sign_bet(inner / baseline.variance, inner - fresh[surest, np.arange(count)])
        else:
            stakes = np.maximum(expected - limit, 0) * (kept / baseline.variance)
            log_factors[:-1] = _sign_bet(stakes, fresh - slack - limit * kept)
            excess = along[0] - slack - limit
            (outside,) = (excess > 0).nonzero()
            if len(outside):
                # A noisier period, or a correlated one, must stand out by that much more.
                excess = excess[outside] * kept**2 / np.sqrt(np.maximum(noise[outside], 1))
                log_factors[-1, outside] = _rank_bet(baseline, sums[0, outside], excess * lengths[0, outside])

        wealth = log_wealth(self.wealth, log_factors)
        hit = first((wealth - _SHARES).max(axis=0) >= math.log(settings.false_alarm_periods))
        end = count if hit is None else hit + 1
        self.recent, self.previous = recent[end : end + _SPANS[-1]].copy(), deviations[end - 1].copy()
        self.wealth = wealth[:, end - 1 : end] * (hit is None)
        self.active ^= hit is not None
        return hit


def _trailing_sums(rows: Array) -> Array:
    """For each span, and each row past the longest span, the sum of that many rows before it."""
    longest = _SPANS[-1]
    totals = np.zeros(rows.shape)
    rows[:-1].cumsum(axis=0, out=totals[1:])
    sums = np.empty((len(_SPANS), len(rows) - longest, rows.shape[1]))
    for out, span in zip(sums, _SPANS, strict=True):
        np.subtract(totals[longest:], totals[longest - span : -span], out=out)
    return sums


def _sign_bet(stakes: Array | float, excess: Array) -> Array:
    result: Array = np.log1p(_STAKE * np.tanh(stakes * excess))
    return result


def _rank_bet(baseline: Baseline, directions: Array, excess: Array) -> Array:
    """The log of a factor that is a share of the stake over the chance of the outcome, so its mean is 1.

    On a side chosen beforehand, a period outdoes all B of the baseline with chance 1/(2B + 2), and four
    fifths of them with chance 1/10.
    """
    count = len(baseline.deviations)
    further = np.count_nonzero(abs(directions @ baseline.deviations.T) >= excess[:, None], axis=1)
    good = np.where(further < (count + 1) // 5, math.log(4), _MISSED)
    return np.where(further, good, math.log(0.47 * (2 * count + 2)))
