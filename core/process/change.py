"""What has changed between two statistics, in the engineer's words.

Each candidate moves one term of the baseline's own response, such as its dead time. The fewest moves that
leave only noise are the explanation.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array, energy, shorten
from ..bounds.region import Spread
from ..durations import figures, span, time_unit
from ..model.design import Design
from .descent import descend
from .fitting import fit_inputs
from .moves import AMOUNTS, DELAY, GAIN, MAIN, Move, Path, gain_move
from .terms import reaches_low_enough

PRICE = 12.0
"""A further move must explain this many times the noise's variance: 3.5 σ, as several are tried."""
MINOR = 0.15
"""And this share of the whole change, which keeps the forms' own small errors out of the words."""
RARE = 4.0
"""The extra price of a move of the second lag, which looks much like a commoner one of the dead time."""
DOUBT = 3.0
"""Another single move that explains the change to within this many variances is mentioned too."""
UNEXPLAINED = 0.35
"""If the best explanation leaves this share of the change, noise apart, none is given."""
LEAST_NOISE = 1e-3
"""As a share of the baseline."""
FAINT_NOISE = 0.1
"""Of the mean variance, in the directions that the flips miss. Loads crowd the noise into the slow ones, and
more than this would drown the fast ones, which alone can then tell a lag from a gain."""
LONGEST_FLIP = 4.0
"""In usual lengths."""
MOST_MOVES = 4
BEAM = 3
"""This many of the best explanations are each tried with one move more."""
MOST_INPUTS = 4
"""Only those that have changed most are moved one by one."""


class Explanation(NamedTuple):
    moves: tuple[int, ...]
    sizes: Array
    cost: float
    """The squared distance that it leaves, in variances of the noise."""


@dataclass(eq=False)
class Origin:
    """What a plant is held against. Its forms are fitted once, when the first change is described."""

    design: Design
    x: Array
    usual: Spread
    """The baseline's, which shows in which directions noise lies."""
    exact: bool = False
    """x is a reference's, and has none of that noise."""
    output: int = 0

    def describe(self, after: Array, errors: Array) -> str:
        """How the plant has moved to the statistic `after`, such as "gain up 20 %, from 1.5 to 1.8".

        Each column of `errors` is as large and as likely as the error of `after`, and three will do.
        """
        errors = errors[:, np.isfinite(errors).all(axis=0)]
        search = _Search(self, after, self._whitener(errors))
        best, rival = search.explain()
        if best is None:
            noise = float(energy(errors.T).sum()) / max(errors.shape[1], 1)
            size = math.sqrt(max(float(energy(after - self.x)) - noise, 0) / (energy(self.x) + TINY))
            return f"response changed by {100 * size:.0f} %, in its shape"
        return f"{search.say(best)} (or else {search.say(rival)})" if rival else search.say(best)

    @cached_property
    def paths(self) -> list[Path]:
        return [Path(fits) for fits in fit_inputs(self.design, self.x, None if self.exact else self.usual)]

    @cached_property
    def leftover(self) -> Array:
        """The part of x that the paths' responses do not give."""
        result: Array = self.x - self.design.statistic_of(np.array([path.response for path in self.paths]))
        return result

    def _whitener(self, errors: Array) -> Array:
        """The map that gives the noise of the change a variance of 1 in each direction."""
        rank, flips = len(self.x), self.usual.flips.T
        least = (LEAST_NOISE**2 * energy(self.x) + TINY) / rank * np.eye(rank)
        # A flip that the data does not bound is stretched without limit, and says nothing of the rest.
        usual, unseen = _scatter(shorten(flips, LONGEST_FLIP * math.sqrt(np.median(energy(flips)))).T)
        usual += unseen * FAINT_NOISE * np.trace(usual) / rank * np.eye(rank) + least
        # A few errors show the size of the noise, but of its directions only those of an upset in them.
        measured, unseen = _scatter(errors)
        size = np.trace(np.linalg.solve(usual, measured)) / rank
        covariance = measured + unseen * size * usual + (least if self.exact else usual)
        return np.linalg.inv(np.linalg.cholesky(covariance))


def _scatter(errors: Array) -> tuple[Array, float]:
    """The covariance of some errors, one a column; and the share of the true one that so few may miss."""
    rank, count = errors.shape
    return errors @ errors.T / max(count, 1), 2 * rank / (count + 2 * rank)


@dataclass(eq=False)
class _Search:
    origin: Origin
    after: Array
    whitener: Array

    def __post_init__(self) -> None:
        self.paths, change = self.origin.paths, self.after - self.origin.x
        ranking = sorted(self.paths, key=lambda path: -energy(path.fits.element.axes @ change))
        self.moves = [move for path in ranking[:MOST_INPUTS] for move in path.moves()]
        if len(self.paths) > 1:  # the output's sensor
            self.moves.insert(0, gain_move(tuple(range(len(self.paths)))))
        self.total = float(energy(self.whitener @ change))

    def explain(self) -> tuple[Explanation | None, Explanation | None]:
        """The best explanation, if there is one, and another that is about as good."""
        nothing, price = Explanation((), np.empty(0), self.total), max(PRICE, MINOR**2 * self.total)
        gain = self._fitted(nothing, 0)
        if len(self.paths) == 1 and gain.cost <= price:  # only a lag can then look like it
            self.moves = [move for move in self.moves if move.amounts in ((GAIN,), (MAIN,))]
        singles = [gain, *(self._fitted(nothing, index) for index in range(1, len(self.moves)))]
        found = level = singles = sorted(singles, key=lambda each: each.cost)
        most = min(MOST_MOVES, len(self.after) - 1)
        while level and len(level[0].moves) < most and level[0].cost > price:
            level = self._extended(level[:BEAM])
            found = found + level
        closest = min(found, key=lambda each: each.cost)
        # What the richest explanation leaves is a second measure of the noise.
        variance = max(closest.cost / max(len(self.after) - len(closest.moves), 1), 1)
        price = max(price, PRICE * variance)

        def priced(each: Explanation) -> float:
            rare = any(self.moves[move].term == "second lag" for move in each.moves)
            return each.cost + price * len(each.moves) + (RARE * variance if rare else 0)

        if closest.cost - PRICE * len(self.after) / 2 > UNEXPLAINED**2 * self.total:
            return None, None
        best = min(found, key=priced)
        term = self.moves[best.moves[0]].term
        rivals = (each for each in singles if self.moves[each.moves[0]].term != term)
        return best, next((each for each in rivals if priced(each) < priced(best) + DOUBT * variance), None)

    def say(self, explanation: Explanation) -> str:
        amounts, clauses = self._amounts(explanation.moves, explanation.sizes[None])[0], []
        chosen = [self.moves[index] for index in explanation.moves]
        for move in sorted(chosen, key=lambda move: (move.inputs, move.term != "gain", move.term)):
            input = move.inputs[0]
            clause = _clause(move, self.paths[input], amounts[input])
            if len(self.paths) > 1:
                clause += f", through input {input}" if len(move.inputs) == 1 else ", through every input"
                clause += (
                    f" to output {self.origin.output}" if self.origin.design.settings.outputs > 1 else ""
                )
            clauses.append(clause)
        return ", and ".join(clauses)

    def _extended(self, explanations: list[Explanation]) -> list[Explanation]:
        """Each with one more move, the best first. No term of an input moves twice."""
        extended: dict[frozenset[int], Explanation] = {}
        for earlier in explanations:
            taken = {(self.moves[i].term, input) for i in earlier.moves for input in self.moves[i].inputs}
            for index, move in enumerate(self.moves):
                key = frozenset((*earlier.moves, index))
                if key not in extended and not any((move.term, input) in taken for input in move.inputs):
                    extended[key] = self._fitted(earlier, index)
        return sorted(extended.values(), key=lambda each: each.cost)

    def _fitted(self, earlier: Explanation, added: int) -> Explanation:
        moves, starts = (*earlier.moves, added), self.moves[added].starts

        def residuals(sizes: Array) -> Array:
            amounts = self._amounts(moves, sizes)
            responses = np.stack([path.moved(amounts[:, i]) for i, path in enumerate(self.paths)], axis=1)
            predicted = self.origin.leftover + self.origin.design.statistic_of(responses)
            result: Array = (self.after - predicted) @ self.whitener.T
            return result

        points = np.column_stack([np.tile(earlier.sizes, (len(starts), 1)), starts])
        low, high = np.array([(self.moves[move].starts[0], self.moves[move].most) for move in moves]).T
        return Explanation(moves, *descend(residuals, points, low, high))

    def _amounts(self, moves: tuple[int, ...], sizes: Array) -> Array:
        """For each row of sizes: (inputs, amounts)."""
        amounts = np.zeros((len(sizes), len(self.paths), AMOUNTS))
        for index, size in zip(moves, sizes.T, strict=True):
            for input in self.moves[index].inputs:
                amounts[:, input, self.moves[index].amounts] += size[:, None]
        return amounts


def _clause(move: Move, path: Path, amounts: Array) -> str:
    """The words for one move."""
    terms, rate = path.terms, path.fits.element.design.settings.sample_rate
    seconds, amount = 1 / (rate or 1), amounts[move.amounts[0]]
    direction = "up" if amount > 0 else "down"

    def times(old: float, new: float) -> str:
        unit, size = time_unit(max(old, new), rate)
        old, new = (round(time / size, 2) for time in (old, new))
        return f"{move.term} from {figures(old)} {unit} to {figures(new)} {unit}"

    if move.term == "gain":
        return _gain_clause(path, amounts[GAIN], known=len(move.inputs) == 1)
    if move.term == "dead time":
        if not path.has_form:
            return f"dead time {direction} by {span(abs(amounts[DELAY]), rate)}"
        old = terms.dead_time.value or 0
        return times(old, max(old + amounts[DELAY] * seconds, 0))
    if move.term == "time constant":
        old, factor = terms.time_constant.value or 0, path.time_constant_factor(amounts)
        if not reaches_low_enough(path.fits.best):
            return f"time constant {direction} {100 * abs(factor - 1):.0f} %"
        return times(old, old * factor)
    if move.term == "second lag":
        return times(*seconds * path.lags(np.array([np.zeros(AMOUNTS), amounts]))[1])
    form = path.form
    if move.term == "damping":
        return f"damping from {figures(form.damping)} to {figures(form.damping * math.exp(amount))}"
    old, unit = 1 / (2 * math.pi * form.lag * seconds), "Hz" if rate else "cycles a sample"
    return f"resonance from {figures(old)} {unit} to {figures(old / math.exp(amounts[MAIN]))} {unit}"


def _gain_clause(path: Path, change: float, known: bool) -> str:
    direction = "up" if change > 0 else "down"
    words = f"gain {direction} {100 * min(abs(change), 1 if change < 0 else math.inf):.0f} %"
    if change < -1 - MINOR:
        words = "gain reversed"
    old = path.terms.gain.value
    if known and old and path.has_form and reaches_low_enough(path.fits.best):
        words += f", from {figures(old)} to {figures(old * round(1 + change, 3))}"
    return words
