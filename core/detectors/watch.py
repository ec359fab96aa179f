"""The detectors that share one output's baseline. Where one cause wins two bets, the larger effect is
reported."""

import math
from functools import cache

import numpy as np

from ..arrays import Array, median
from ..estimation.assessment import Target
from ..estimation.estimator import Estimator
from ..estimation.periodic import PeriodicEstimator
from ..events import Alarm
from ..settings import RegimeName, Settings
from . import change
from .baseline import Baseline, misfit_shares
from .bets import Bets, DriftBet, DriftState, LevelBet, Normal
from .drift import Drift
from .misfit import Misfit
from .noise import Noise

_FOLLOW_AFTER = 16
"""Periods of a drifted plant from which its new centre is taken."""
_MOSTLY_LINEAR = 0.5
"""A misfit is a change of dynamics if a longer linear filter would explain this share of it. By chance such a
filter explains up to 0.4 of a nonlinearity's."""
_SUSPECTED = 1.5
"""The wealth of two high values in a row."""
_MISFIT_WAIT = 32
"""Periods for which a drift that comes with a larger misfit waits for that alarm."""
_MOSTLY_MISFIT = 0.6
"""A nonlinearity also moves the best linear model, by about as much as it costs in fit. A change of dynamics
costs far less. So a misfit of this share of the drift is taken to be the cause of both."""
_CLEARLY_LARGER = 1.25
"""A drift that a misfit explained gets its own alarm once it is this much beyond that."""
_FEWEST_FOR_A_WINDOW = 8
"""A change of noise restarts the window only if this many periods show it, which idle ones do not."""
_LEAST_POWER = 0.25
"""The misfit is a share of the output, but of no less than this much of the baseline's."""
_BET_SAMPLES, _MOST_BETS = 32, 16
"""Whitened noise is independent within a block too, so a long block is bet on in parts of that many
samples."""


def bets_a_block(settings: Settings) -> int:
    return min(max(settings.period // _BET_SAMPLES, 1), _MOST_BETS)


class Watch:
    def __init__(self, estimator: Estimator, baseline: Baseline, regime: RegimeName | None) -> None:
        settings, self._estimator = estimator.design.settings, estimator
        self.drift = Drift(estimator, regime, 1 if estimator.alike else bets_a_block(settings))
        self.noise = Noise(settings, estimator.output, regime)
        self.misfit = Misfit(settings, estimator.output, regime)
        self.aim(baseline)

    @property
    def alarms(self) -> list[Alarm]:
        return [
            alarm for detector in (self.drift, self.noise, self.misfit) if (alarm := detector.standing.alarm)
        ]

    @property
    def troubled(self) -> bool:
        return self.drift.away or bool(self.noise.bet.beyond or self.misfit.bet.beyond)

    @property
    def undecided(self) -> bool:
        """The plant is away, and it is not yet clear whether that is a drift or a misfit."""
        return self.drift.away and not (self.drift.standing.alarm or self.misfit.standing.alarm)

    @property
    def baseline_is_poor(self) -> bool:
        """Its radius makes the limit of drift more than twice the tolerance, unless none was asked for."""
        tolerance = self._estimator.design.settings.tolerance
        return self.drift.spread is not None and 0 < tolerance * self.baseline.size < self.baseline.radius

    @property
    def target(self) -> Target:
        estimator, baseline, bet = self._estimator, self.baseline, self.drift.bet
        samples = estimator.design.freedom if estimator.alike else estimator.design.settings.period
        noise_rms = math.sqrt(baseline.noise[0] / samples)
        return Target(
            bet.centre.copy(), self.drift.spread, float(bet.state.limit), noise_rms, 1 - baseline.misfit_share
        )

    def aim(self, baseline: Baseline) -> None:
        """Hold the plant against this baseline. The evidence so far stays."""
        self.baseline = baseline
        self.drift.aim(baseline)
        self.noise.aim(baseline)
        self.misfit.aim(baseline)
        normal = Normal(
            scatter=baseline.scatter,
            variance=baseline.variance,
            correlation=baseline.correlation,
            noise=baseline.noise[0],
            least_power=_LEAST_POWER * baseline.size**2,
        )
        self.bets = Bets(
            normal=normal,
            deviations=np.ascontiguousarray(baseline.deviations),
            drift=self.drift.bet,
            further=self.drift.further,
            noise=self.noise.bet,
            misfit=self.misfit.bet,
        )

    def resume(self) -> None:
        """After a snapshot, take up any new limits. The marks of a plant that is away stay as they were
        set for it."""
        if self.drift.away:
            self.drift.aim(self.baseline)
        else:
            self.aim(self.baseline)

    def react(self, period: int) -> tuple[int, list[Alarm]]:
        """After a bet has been won: how many of the window's latest periods show today's plant, and the
        alarms."""
        keep, alarms = len(self._estimator.window), []
        for level in (self.noise, self.misfit):
            if level.bet.turned:
                alarms += level.report_turn(period)
                keep = min(keep, self._periods_since(int(level.bet.since)))
        if self.drift.bet.state.turned or self.drift.further.state.turned:
            before = (self.drift.further if self.drift.further.state.on else self.drift.bet).centre.copy()
            count = self.drift.locate_move(self._estimator)
            # The first of them holds the moment of the change.
            keep = min(keep, max(count - 1, 2))
            alarms += self._report_move(period, keep, before)
        return keep, alarms

    def review(self, period: int) -> tuple[int, list[Alarm]]:
        """As `react`, every few periods while the plant is troubled."""
        estimator, drift = self._estimator, self.drift
        keep, alarms = len(estimator.window), self.noise.review(period) + self.misfit.review(period)
        if alarms:
            return self._periods_since(alarms[0].since_period), alarms
        misfit = self.misfit.standing.alarm
        if self.undecided and (not self._misfit_suspected or period - drift.since > _MISFIT_WAIT):
            return keep, self._announce_drift(period, change.present(estimator, keep, *self._origin))
        if not drift.away or keep < _FOLLOW_AFTER:
            return keep, []
        now = change.present(
            estimator, min(keep, 4 * _FOLLOW_AFTER) if estimator.alike else keep, *self._origin
        )
        if not drift.further.state.on:
            self._follow(Baseline.of(estimator, min(keep, 4 * _FOLLOW_AFTER)), drift.size(now))
        if drift.standing.alarm or (
            misfit and _MOSTLY_MISFIT * drift.size(now) > _CLEARLY_LARGER * misfit.value
        ):
            alarms = drift.report(period, now, moved=False)
        return keep, alarms

    def clear(self, period: int, message: str) -> list[Alarm]:
        return [
            a for each in (self.drift, self.noise, self.misfit) for a in each.standing.clear(period, message)
        ]

    @property
    def _origin(self) -> tuple[Array, float]:
        return self.drift.bet.centre, self.baseline.scatter

    def _report_move(self, period: int, periods: int, before: Array) -> list[Alarm]:
        estimator, drift = self._estimator, self.drift
        now = change.present(estimator, periods, *self._origin)
        estimator.adopt(now.x)
        if not drift.away:
            self.noise.aim(self.baseline)
            self.misfit.aim(self.baseline)
            return drift.report_return(period, now)
        if self._noise_is_a_load and not self.noise.bet.beyond:
            self.noise.bet.on, self.noise.bet.wealth = False, 0.0  # until the new plant is known
        if self._new_misfit(periods, now) > _MOSTLY_MISFIT * change.distance(before, now):
            return []
        return self._announce_drift(period, now)

    def _announce_drift(self, period: int, now: change.Present) -> list[Alarm]:
        if not self.misfit.bet.beyond:
            # It rests until the new plant's own misfit is known.
            self.misfit.bet.on, self.misfit.bet.wealth, self.drift.further.state.on = False, 0.0, False
        return self.drift.report(period, now, moved=True)

    @property
    def _noise_is_a_load(self) -> bool:
        """It may then pass through the plant, and change with it."""
        return not self._estimator.alike or self._estimator.design.weights is not None

    @property
    def _misfit_suspected(self) -> bool:
        return bool(self._estimator.alike and self.misfit.bet.wealth > _SUSPECTED)

    def _new_misfit(self, periods: int, now: change.Present) -> float:
        """The loss of fit in the latest periods, if it is probably beyond its limit and no linear change."""
        if alarm := self.misfit.standing.alarm:
            return alarm.value
        if not self._misfit_suspected:
            return 0.0
        assert isinstance(self._estimator, PeriodicEstimator)
        if self._estimator.linear_misfit() > _MOSTLY_LINEAR:
            return 0.0
        share = float(median(misfit_shares(self._estimator.window.latest(periods).notes, now.x)))
        return math.sqrt(max(share, 0)) - self.misfit.normal

    def _follow(self, present: Baseline, drift_size: float) -> None:
        if not math.isfinite(present.radius):
            return
        self.drift.follow(present)
        # A plant that has moved may suit the basis less well. That is the same cause.
        lost_fit = present.misfit_share - self.baseline.misfit_share
        if not self.misfit.bet.on:
            self.misfit.aim(present if 0 < lost_fit <= drift_size else self.baseline)
        if not self.noise.bet.on:
            gain = present.size / self.baseline.size
            if lost_fit > self._estimator.design.settings.misfit_limit:
                # What the model now misses passes the wander of u into the residual.
                gain = max(gain, math.sqrt(present.noise[1] / self.baseline.noise[0]))
            self.noise.aim(self.baseline, gain)

    def _periods_since(self, period: int) -> int:
        window = self._estimator.window
        count = window.since(period)
        return count if count >= _FEWEST_FOR_A_WINDOW else len(window)


@cache
def no_bets() -> Bets:
    """For an output that has no baseline yet."""
    drift, level = DriftBet(state=DriftState()), LevelBet()
    return Bets(normal=Normal(), drift=drift, further=drift, noise=level, misfit=level)
