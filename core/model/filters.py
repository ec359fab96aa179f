"""The filters of `basis`, run sample by sample on signals as they came."""

import numpy as np

from ..arrays import Array
from ..compiled import Integers, Matrices, Matrix, Shared, Vector, fill, kernel, step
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
    for section in range(chain.states.shape[1]):
        state = chain.states[signal, section]
        if len(chain.heads) == 1:
            _first_order(-chain.denominator[1], state, feed, terms[section])
        else:
            # With an odd order the last section has no second term, and its first takes that row.
            second = min(2 * section + 1, len(terms) - 1)
            _second_order(chain, state, feed, terms[2 * section], terms[second])
        if abs(state[0]) + abs(state[1]) < _VANISHED:
            fill(state, 0.0)


@step
def _first_order(pole: float, state: Array, feed: Array, term: Array) -> None:
    before = state[0]
    for t in range(len(feed)):
        now = feed[t] + pole * before
        term[t], feed[t] = now, before - pole * now
        before = now
    state[0] = before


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
