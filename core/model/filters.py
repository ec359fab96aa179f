"""The filters of `basis`, run sample by sample on signals as they came."""

import numpy as np

from ..arrays import Array
from ..compiled import Integers, Matrices, Matrix, Shared, Vector, fill, kernel, multiply_add, step
from .basis import polynomials

_VANISHED = 1e-150
"""A state that has decayed this far is set to zero: arithmetic on still smaller numbers is slow."""


class Filters(Shared):
    """One chain of filters for each of several signals, with its memory of their past."""

    heads: Matrix
    denominator: Vector
    states: Matrices
    """(signals, sections, 2)."""
    delayed: Matrix
    """(signals, delay): the samples on their way through the dead time, as a ring."""
    oldest: Integers
    """Per signal, the place of the oldest in that ring."""


def filters(pole: float | tuple[float, float] | None, order: int, delay: int, signals: int) -> Filters:
    """At rest."""
    heads, denominator = polynomials(pole)
    sections = -(-order // len(heads))
    return Filters(
        heads=heads,
        denominator=denominator,
        states=np.zeros((signals, sections, 2)),
        delayed=np.zeros((signals, delay)),
        oldest=np.zeros(signals, np.int64),
    )


def filtered(signal: Array, pole: float | tuple[float, float] | None, order: int, delay: int) -> Array:
    """Each filter's response to one signal, from rest: `order` rows."""
    terms = np.empty((order, len(signal)))
    _run_once(filters(pole, order, delay, 1), signal.astype(float), terms)
    return terms


@step
def rest(chain: Filters) -> None:
    """Forget the past of every signal."""
    for signal in range(len(chain.states)):
        fill(chain.delayed[signal], 0.0)
        for section in range(chain.states.shape[1]):
            fill(chain.states[signal, section], 0.0)


@step
def run(chain: Filters, signal: int, feed: Array, terms: Array) -> None:
    """Write each filter's response to the next samples of one signal into `terms`. `feed` is used up."""
    ring, place = chain.delayed[signal], chain.oldest[signal]
    if len(ring):
        for t in range(len(feed)):
            feed[t], ring[place] = ring[place], feed[t]
            place = place + 1 if place + 1 < len(ring) else 0
        chain.oldest[signal] = place
    states, pole = chain.states[signal], -chain.denominator[1]
    fours = len(states) // 4 * 4 if len(chain.heads) == 1 else 0
    for section in range(0, fours, 4):
        _four_of_first_order(pole, states[section:], feed, terms[section:])
    for section in range(fours, len(states)):
        if len(chain.heads) == 1:
            _first_order(pole, states[section], feed, terms[section])
        else:
            # With an odd order the last section has no second term, and its first takes that row.
            second = min(2 * section + 1, len(terms) - 1)
            _second_order(chain, states[section], feed, terms[2 * section], terms[second])
    for section in range(len(states)):
        if abs(states[section, 0]) + abs(states[section, 1]) < _VANISHED:
            states[section, 0] = states[section, 1] = 0.0


@step
def _laguerre(pole: float, state: float, fed: float) -> tuple[float, float]:
    """One sample through one section: its term, which is its next state, and what it feeds the next one."""
    term = multiply_add(pole, state, fed)
    return term, multiply_add(-pole, term, state)


@step
def _first_order(pole: float, state: Array, feed: Array, term: Array) -> None:
    a = state[0]
    for t in range(len(feed)):
        a, feed[t] = _laguerre(pole, a, feed[t])
        term[t] = a
    state[0] = a


@step
def _four_of_first_order(pole: float, states: Array, feed: Array, terms: Array) -> None:
    """Each sample must wait for the one before. Meanwhile the processor can work on the other sections."""
    a, b, c, d = states[0, 0], states[1, 0], states[2, 0], states[3, 0]
    for t in range(len(feed)):
        a, fed = _laguerre(pole, a, feed[t])
        b, fed = _laguerre(pole, b, fed)
        c, fed = _laguerre(pole, c, fed)
        d, feed[t] = _laguerre(pole, d, fed)
        terms[0, t], terms[1, t], terms[2, t], terms[3, t] = a, b, c, d
    states[0, 0], states[1, 0], states[2, 0], states[3, 0] = a, b, c, d


@step
def _second_order(chain: Filters, state: Array, feed: Array, first: Array, second: Array) -> None:
    heads, d1, d2 = chain.heads, chain.denominator[1], chain.denominator[2]
    before, earlier = state[0], state[1]
    for t in range(len(feed)):
        now = feed[t] - d2 * earlier - d1 * before
        second[t] = heads[1, 1] * before
        first[t] = heads[0, 0] * now + heads[0, 1] * before
        feed[t] = d2 * now + d1 * before + earlier
        before, earlier = now, before
    state[0], state[1] = before, earlier


@kernel
def _run_once(chain: Filters, feed: Array, terms: Array) -> None:
    run(chain, 0, feed, terms)
