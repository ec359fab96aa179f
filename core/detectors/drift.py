"""The `drift` alarm: the plant has moved further than the tolerance from its baseline or its reference."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import energy, norm
from ..bounds.region import Spread
from ..estimation.estimator import Estimator
from ..estimation.window import PERIOD
from ..events import Alarm
from ..process.change import Origin
from ..process.reference import reference_statistic
from ..settings import RegimeName
from . import change
from .baseline import Baseline
from .bets import DriftBet, DriftState
from .standing import Standing

_SPANS = {True: (0.7, 4.0, 16.0), False: (4.0, 24.0, 160.0)}
"""Over which the bets find their direction. A block that is not like the others shows only a few
directions."""
_ONSET_PERIODS = 512
_MUCH_WORSE, _MUCH_WORSE_TOLERANCES = 2.0, 4.0
"""It asks for attention again at this many times its size, if that is also this many tolerances more."""
_ANOTHER_KIND = 0.5
"""Or when the plant has moved again, to where the cosine with the change announced is below this."""
_SURER = 3.0
"""The first words come from a few periods. They are renewed when the variance has fallen this many times."""


class Drift:
    def __init__(self, estimator: Estimator, regime: RegimeName | None, bets_a_period: int) -> None:
        settings = estimator.design.settings
        self._estimator, self._settings = estimator, settings
        self.standing = Standing("drift", estimator.output, regime)
        self.bet, self.further = (_new_bet(estimator.design.rank, estimator.alike) for _ in range(2))
        for bet in (self.bet, self.further):
            bet.state.enough = math.log(settings.false_alarm_periods * bets_a_period)
        self.spread: Spread | None = None
        """The uncertainty of what the plant is held against."""
        self._origin: Origin
        self.since = 0
        """The period in which the plant's latest move began."""
        self.direction = np.zeros(estimator.design.rank)
        """Of the change that was announced."""
        self.worded_variance = 0.0
        """That of the estimate from which the alarm's words were made."""

    @property
    def away(self) -> bool:
        """The plant is beyond the limit, whether or not this is the alarm that says so."""
        return self.bet.state.beyond

    def aim(self, baseline: Baseline) -> None:
        """Hold the plant against this baseline, or against the reference if there is one."""
        centre, radius, self.spread = baseline.centre, baseline.radius, baseline.spread
        if self._settings.reference:
            centre = reference_statistic(self._estimator.design, self._estimator.output)
            radius, self.spread = 0.0, None
        estimator, exact = self._estimator, self.spread is None
        self._origin = Origin(estimator.design, centre, baseline.spread, exact, estimator.output)
        self.bet.centre[:] = centre
        self.bet.state.limit = self._settings.tolerance * norm(centre) + radius
        self.bet.state.on = True

    def follow(self, present: Baseline) -> None:
        """Watch a plant that is away for its next move, at which the window must restart again."""
        further = self.further
        for values in (further.sums, further.weights, further.variances, further.wealth, further.previous):
            values[:] = 0
        further.centre[:] = present.centre
        size = min(present.size, norm(self.bet.centre))
        further.state.limit = self._settings.tolerance * size + present.radius
        further.state.on, further.state.beyond = True, False

    def locate_move(self, estimator: Estimator) -> int:
        """After a bet has been won: how many of the window's latest periods show today's plant."""
        rows, centre, further = estimator.window.latest(_ONSET_PERIODS), self.bet.centre, self.further
        count = len(rows.b)
        if not self.bet.state.turned:
            count = change.onset(rows, further.centre, estimator.alike)
        elif self.away:
            count = change.onset(rows, centre, estimator.alike)
        elif further.state.on and energy(further.centre - centre) > self.bet.state.limit**2:
            count = change.periods_changed(rows, further.centre, centre - further.centre)
        self.bet.state.turned = further.state.turned = further.state.on = False
        further.state.suspicion = 0.0
        self.since = int(rows.notes[-count, PERIOD])
        return count

    def size(self, now: change.Present) -> float:
        """The change as a share of the model's output. It has been shown to be at least the tolerance."""
        return max(change.distance(self.bet.centre, now), self._settings.tolerance)

    def report(self, period: int, now: change.Present, moved: bool) -> list[Alarm]:
        """Say where a plant that is away has gone. `moved`: it has just been found to have moved again."""
        settings, alarm = self._settings, self.standing.alarm
        size, direction, announced = self.size(now), now.x - self.bet.centre, self.standing.announced
        worse = size > max(_MUCH_WORSE * announced, announced + _MUCH_WORSE_TOLERANCES * settings.tolerance)
        turned = direction @ self.direction < _ANOTHER_KIND * math.sqrt(
            energy(direction) * energy(self.direction)
        )
        beyond = energy(direction) - now.variance > self.bet.state.limit**2
        if alarm and not worse and not (moved and turned and beyond):
            if self.standing.is_outdated(size) or _SURER * now.variance < self.worded_variance:
                self.standing.revise(period, size, self._message(now, alarm.since_period))
            return []
        self.direction = direction
        return self.standing.announce(
            period, self.since, size, settings.tolerance, self._message(now, self.since)
        )

    def report_return(self, period: int, now: change.Present) -> list[Alarm]:
        message = f"the plant is back within tolerance of {self._target}, since period {self.since}"
        return self.standing.clear(period, message, change.distance(self.bet.centre, now))

    @property
    def _target(self) -> str:
        return "the deployed model" if self._settings.reference else "its baseline"

    def _message(self, now: change.Present, since: int) -> str:
        remedy = "update `reference`" if self._settings.reference else "retune and rebaseline"
        if self._origin.design is not self._estimator.design:  # the lines have been weighted since
            self._origin = replace(self._origin, design=self._estimator.design)
        what, self.worded_variance = self._origin.describe(now.x, now.errors), now.variance
        return (
            f"{what}, since period {since}: the plant has moved from "
            f"{self._target}. Look at the actuator, the sensor and the operating point; "
            f"if the change is meant, {remedy}"
        )


def _new_bet(rank: int, alike: bool) -> DriftBet:
    spans = len(_SPANS[alike])
    return DriftBet(
        centre=np.zeros(rank),
        spans=np.array(_SPANS[alike]),
        sums=np.zeros((spans, rank)),
        weights=np.zeros(spans),
        variances=np.zeros(spans),
        wealth=np.zeros(spans + 1),
        score=np.zeros(rank),
        previous=np.zeros(rank),
        state=DriftState(),
    )
