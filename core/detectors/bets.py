"""The evidence for each alarm, gathered period by period as the wealth of a gambler.

The gambler starts afresh whenever behind: Wᵢ = max(Wᵢ₋₁, 1)·factorᵢ. If each factor has mean at most 1 while
nothing has changed, W reaches L no more than once in L periods on average, however long it is watched.
This is the e-detector of Shin, Ramdas and Rinaldo. Wealth is kept as its logarithm.
"""

import math

import numpy as np

from ..arrays import TINY, Array
from ..compiled import Matrix, Shared, Vector, copy, dot, fill, step
from ..estimation.window import INFORMATION, MISFIT, NOISE, PERIOD

_STAKE = 0.98
"""The share of the wealth that one bet can lose. The rest survives a single spike."""
_SIGN_SHARE, _RANK_SHARE = math.log(6), math.log(2)
"""The three bets on the sign share one half of the false alarms allowed, and the bet on the rank has
the other."""
_LOST, _HIGH, _HIGHEST = math.log(0.14), math.log(4), 0.47
"""On a side chosen beforehand, a period outdoes all B of the baseline with chance 1/(2B + 2), and four fifths
of them with chance 1/10. Each factor is a share of the stake over that chance, so their mean is 1."""
_LONGEST_STEP = 3.0
"""A period moves the direction of the bets by at most the limit plus this many times the usual scatter."""
_RETURN = 0.75
"""Drift clears within this share of the limit."""
_SUSPECTED = 3.0
"""From this wealth on a drift may be what raises the noise, so that alarm needs twice its evidence."""

# A value is graded by the marks that it exceeds. While its median is at most the limit, it exceeds the limit,
# the point halfway to the high mark and that mark with chances of at most 1/2, about 1/4 and 1/8, so the
# raising factor has mean at most 1. The clearing factor does while the median is at least the clearing mark.
_RAISING = np.log([0.28, 0.28, 0.28, 0.95, 1.9, 3.0])
_CLEARING = np.log([1.9, 1.3, 0.5, 0.4, 0.4, 0.4])
RECENT = 16


class Normal(Shared):
    """What the bets need of the `Baseline`."""

    scatter: float
    variance: float
    correlation: float
    noise: float
    least_power: float


class LevelBet(Shared):
    """That a value per period has risen above its limit; once `beyond`, that it is back."""

    on: bool
    beyond: bool
    turned: bool
    """It has just been won."""
    yields_to_drift: bool
    marks: Vector
    """Normal, clearing, limit, halfway and high."""
    enough: float
    wealth: float
    since: int
    run: int
    """When the wealth began to grow, and for how many values it has."""
    recent: Vector
    """A ring of the latest of all `seen` values."""
    seen: int


class DriftState(Shared):
    on: bool
    beyond: bool
    turned: bool
    limit: float
    enough: float
    suspicion: float


class DriftBet(Shared):
    """That the next period lies beyond the limit, in the direction where earlier periods have gone.

    Three bets are on its sign, along averages over a short, a middling and a long span. Their factor is
    1 + tanh(stake × excess), whose mean is at most 1 under any symmetric noise; they find small changes. The
    fourth is on its rank among the baseline's deviations, which pays more and finds large ones sooner. Once
    `beyond`, the bet is reversed: that the plant is back.
    """

    centre: Vector
    spans: Vector
    """In usual periods' worth of information, so that idle hours make nothing forgotten."""
    sums: Matrix
    """Of the scores, fading over each span."""
    weights: Vector
    """Of the information, fading likewise."""
    variances: Vector
    """Of each sum, in those of a usual period."""
    wealth: Vector
    score: Vector
    previous: Vector
    state: DriftState


class Bets(Shared):
    """All of one output's."""

    normal: Normal
    deviations: Matrix
    """Of the baseline's periods from their centre; none where periods are not alike."""
    drift: DriftBet
    """Against the baseline, or the reference."""
    further: DriftBet
    """While the plant is away: against where it has gone, for its next move."""
    noise: LevelBet
    misfit: LevelBet


@step
def bet_on_moves(bets: Bets, b: Array, a: Array, information: float, noise: float) -> bool:
    """Take one score; `a` is empty where A is the identity. Return whether a bet has been won."""
    won = bets.drift.state.on and _bet_on_drift(bets, bets.drift, b, a, information, noise)
    return (bets.further.state.on and _bet_on_drift(bets, bets.further, b, a, information, noise)) or won


@step
def bet_on_noise(bets: Bets, noise: float, period: float) -> bool:
    return bets.noise.on and _bet_on_level(bets, bets.noise, noise / bets.normal.noise, period)


@step
def bet_on_misfit(bets: Bets, notes: Array, model: Array) -> bool:
    if not bets.misfit.on:
        return False
    power = notes[INFORMATION] * max(dot(model, model), bets.normal.least_power) + max(notes[MISFIT], 0.0)
    limit = bets.misfit.marks[2]
    excess = notes[MISFIT] / power - limit
    if excess > 0:
        # More noise scatters the product of residuals more, which must not pass for a higher one.
        excess /= max((notes[NOISE] - _repeating(bets, notes)) / bets.normal.noise, 1.0)
    return _bet_on_level(bets, bets.misfit, limit + excess, notes[PERIOD])


@step
def _repeating(bets: Bets, notes: Array) -> float:
    """The part of a block's residual that is misfit. A period's noise holds none."""
    return 0.0 if len(bets.deviations) else notes[MISFIT]


@step
def _bet_on_level(bets: Bets, bet: LevelBet, value: float, period: float) -> bool:
    bet.recent[bet.seen % RECENT] = value
    bet.seen += 1
    if bet.wealth == 0:
        bet.since, bet.run = int(period), 0
    bet.run += 1
    grade = 0
    while grade < len(bet.marks) and value > bet.marks[grade]:
        grade += 1
    bet.wealth = max(bet.wealth + (_CLEARING[grade] if bet.beyond else _RAISING[grade]), 0.0)
    drifting = max(bets.drift.state.suspicion, bets.further.state.suspicion) > _SUSPECTED
    if bet.wealth < (2 * bet.enough if drifting and bet.yields_to_drift and not bet.beyond else bet.enough):
        return False
    bet.beyond, bet.turned, bet.wealth = not bet.beyond, True, 0.0
    return True


@step
def _bet_on_drift(bets: Bets, bet: DriftBet, b: Array, a: Array, information: float, noise: float) -> bool:
    state, normal, score = bet.state, bets.normal, bet.score
    for direction in range(len(score)):
        score[direction] = b[direction] - (dot(a[direction], bet.centre) if len(a) else bet.centre[direction])
    evidence = _bet_on_return(normal, bet, a) if state.beyond else _bet_on_leaving(bets, bet, a, noise)

    longest = state.limit * information + _LONGEST_STEP * normal.scatter * math.sqrt(information)
    shortened = min(longest / (math.sqrt(dot(score, score)) + TINY), 1.0)
    for span in range(len(bet.spans)):
        kept = 1 / (1 + information / bet.spans[span])
        for direction in range(len(score)):
            bet.sums[span, direction] = kept * bet.sums[span, direction] + shortened * score[direction]
        bet.weights[span] = kept * bet.weights[span] + information
        bet.variances[span] = kept * kept * bet.variances[span] + information
    copy(score, bet.previous)

    state.suspicion = 0.0 if state.beyond else evidence
    if evidence < state.enough:
        return False
    state.beyond, state.turned, state.suspicion = not state.beyond, True, 0.0
    fill(bet.wealth, 0.0)
    return True


@step
def _bet_on_leaving(bets: Bets, bet: DriftBet, a: Array, noise: float) -> float:
    normal, limit, evidence = bets.normal, bet.state.limit, -math.inf
    kept = 1 - normal.correlation
    for span in range(len(bet.spans)):
        stake = (_expected(normal, bet, span) - limit) * kept / normal.variance
        if stake > 0:
            excess = _fresh(normal, bet, span) - limit * kept * _seen(bet, span, a)
            bet.wealth[span] = max(bet.wealth[span] + _sign_bet(stake * excess), 0.0)
        evidence = max(evidence, bet.wealth[span] - _SIGN_SHARE)
    if len(bets.deviations):
        direction = bet.sums[0]
        length, factor = math.sqrt(dot(direction, direction)) + TINY, _LOST
        along = dot(direction, bet.score) / length
        excess = along - limit * _seen(bet, 0, a) if along > 0 else 0.0
        if excess > 0:
            # A noisier period, or a correlated one, must stand out by that much more.
            excess *= kept**2 / math.sqrt(max(noise / normal.noise, 1.0))
            factor = _rank_bet(bets.deviations, direction, excess * length)
        bet.wealth[-1] = max(bet.wealth[-1] + factor, 0.0)
    return max(evidence, bet.wealth[-1] - _RANK_SHARE)


@step
def _bet_on_return(normal: Normal, bet: DriftBet, a: Array) -> float:
    """Along the span that shows the plant away most surely."""
    surest, least = 0, -math.inf
    for span in range(len(bet.spans)):
        doubt = 2 * math.sqrt(normal.variance * bet.variances[span]) / (bet.weights[span] + TINY)
        if _expected(normal, bet, span) - doubt > least:
            surest, least = span, _expected(normal, bet, span) - doubt
    inner = _RETURN * bet.state.limit * (1 - normal.correlation)
    shortfall = inner * _seen(bet, surest, a) - _fresh(normal, bet, surest)
    bet.wealth[0] = max(bet.wealth[0] + _sign_bet(inner / normal.variance * shortfall), 0.0)
    return float(bet.wealth[0]) - _SIGN_SHARE


@step
def _expected(normal: Normal, bet: DriftBet, span: int) -> float:
    """How far the plant is, going by one span, less what its noise adds to that distance."""
    length = math.sqrt(dot(bet.sums[span], bet.sums[span]))
    noise = normal.scatter**2 * bet.variances[span]
    return float((length - noise / (max(length, math.sqrt(noise)) + TINY)) / (bet.weights[span] + TINY))


@step
def _fresh(normal: Normal, bet: DriftBet, span: int) -> float:
    """The score along one span's direction, less what the period before predicts of it."""
    direction = bet.sums[span]
    along = dot(direction, bet.score) - normal.correlation * dot(direction, bet.previous)
    return float(along / (math.sqrt(dot(direction, direction)) + TINY))


@step
def _seen(bet: DriftBet, span: int, a: Array) -> float:
    """eᵀAe: how much of a unit change along one span's direction e this period shows."""
    if not len(a):
        return 1.0
    direction, total = bet.sums[span], 0.0
    for row in range(len(a)):
        total += direction[row] * dot(a[row], direction)
    return total / (dot(direction, direction) + TINY)


@step
def _sign_bet(staked: float) -> float:
    return math.log1p(_STAKE * math.tanh(staked))


@step
def _rank_bet(deviations: Array, direction: Array, excess: float) -> float:
    further, count = 0, len(deviations)
    for period in range(count):
        further += abs(dot(deviations[period], direction)) >= excess
    if not further:
        return math.log(_HIGHEST * (2 * count + 2))
    return _HIGH if further < (count + 1) // 5 else _LOST
