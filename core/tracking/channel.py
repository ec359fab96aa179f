"""One output: its estimate and its detectors, kept in step."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import norm, power_of_two
from ..bounds.region import BLOCKS
from ..detectors.baseline import Baseline, periods_needed, stood_still
from ..detectors.margin import Margin
from ..detectors.precision import Precision, forecast, obtained, wanted
from ..detectors.watch import Watch, bets_a_block, no_bets
from ..estimation.aperiodic import AperiodicEstimator
from ..estimation.assessment import Findings, Target, quality_of
from ..estimation.periodic import PeriodicEstimator
from ..estimation.window import NOISE, PERIOD
from ..events import Alarm, Event, Quality
from ..excitation.framing import Periods
from ..settings import RegimeName
from .loops import take_blocks, take_periods

_REVIEW_EVERY = 16
"""Periods between looks at a troubled plant."""
_NARROWER = 0.75
"""A baseline is replaced only by one with under this share of its radius, so that few replacements can
follow."""
_QUIETER = 4.0
"""If the new one has this many times less noise energy, the periods before it only spoil the window."""
_NEVER = 2**62
_FORECAST_FROM = 128
"""From this N on it shows whether a full window will reach the precision."""
_SETTLING_OF_WEIGHTS = 160
"""Periods for which new weights are given the time to bring the precision."""
_WITHIN_REACH = 2.0
"""Shorter windows are tried at every update only while the precision is missed by less than this factor."""


class Update(NamedTuple):
    """A certificate, and what it is made of."""

    quality: Quality
    findings: Findings
    target: Target | None


class Channel:
    def __init__(self, estimator: PeriodicEstimator | AperiodicEstimator, regime: RegimeName | None) -> None:
        self.estimator, self._regime = estimator, regime
        self._settings = estimator.design.settings
        self.watch: Watch | None = None
        self.precision = Precision(estimator.output, regime)
        self.margin = Margin(estimator.output, regime)
        self.published: Update | None = None
        """The latest update, unless the window has since been given up."""
        self.excused_until = 0
        """Up to this period a want of precision raises no alarm."""
        self.refusals = 0
        """How often the latest periods were too unsteady for a baseline."""
        self.review_at: int | None = None
        """The window's count at which to look at the baseline or the alarms; None while the input is
        learned."""
        self.reconsidered = False
        """The latest `feed` did more than measure periods and place bets."""

    @property
    def alarms(self) -> list[Alarm]:
        others = self.margin.standing.alarm, self.precision.standing.alarm
        return [*(self.watch.alarms if self.watch else ()), *filter(None, others)]

    def latest(self) -> Quality | None:
        """On as many of the latest periods as can be used."""
        periods = self.estimator.usable_periods
        return self._assess(periods).quality if periods > 1 else None

    def beside(self, other: "Channel") -> Quality | None:
        """On the stretch of time that the other's `latest` covers."""
        window, periods = self.estimator.window, other.estimator.usable_periods
        if not self.estimator.alike:  # each has its own idea of which blocks are idle
            periods = window.since(int(other.estimator.window.latest(periods).notes[0, PERIOD]))
        periods = min(periods, self.estimator.usable_periods)
        return self._assess(periods).quality if periods > 1 else None

    def certificate(self, findings: Findings, target: Target | None) -> Update:
        design, output = self.estimator.design, self.estimator.output
        return Update(quality_of(design, findings, output, self._regime, target), findings, target)

    def resume(self) -> None:
        """After a snapshot: the settings may have changed, and made the baseline a poor one."""
        if self.review_at == _NEVER:
            self._schedule_review()

    def feed(self, periods: Periods, report: bool) -> list[Event]:
        """Take periods; with `report` false, only estimate."""
        estimator, window, row = self.estimator, self.estimator.window, 0
        events: list[Event] = []
        self.reconsidered = False
        while row < periods.size:
            row, won = self._take(periods, row, report)
            self.reconsidered |= won or window.count >= estimator.due
            if won:
                assert self.watch
                events += self._restart(*self.watch.react(int(periods.number[row - 1])))
            elif window.count >= estimator.due and not estimator.drop_warmup():
                estimator.schedule()
                if report:
                    between = estimator.updates_between_doublings
                    events += self._update(
                        estimator.usable_periods if between else estimator.scheduled_periods
                    )
                elif self.review_at is not None and window.holds_a and window.count % len(window) == 0:
                    spread = estimator.examine(estimator.scheduled_periods).spread
                    estimator.follow(spread, spread.radius())
            if report and self.review_at is not None and window.count >= self.review_at:
                self.reconsidered = True
                events += self._review(int(periods.number[row - 1]))
        return events

    def after_lesson(self, settled: bool, report: bool) -> list[Event]:
        """The recorded periods have been fed in silence. `settled`: there will be no other lesson."""
        estimator, periods = self.estimator, self.estimator.scheduled_periods
        events = self._update(periods) if report else []
        if settled:
            self.review_at = self._settings.baseline
            if report and estimator.window.count >= self.review_at:
                events += self._review(self._last_period)
        return events

    def conclude(self) -> list[Event]:
        """An update as of now, unless the latest is one."""
        periods = self.estimator.usable_periods
        if self.published and periods > 1:
            last = self.published.quality
            if (last.period, last.periods, last.drift is None) == (
                self._last_period,
                periods,
                not self.watch,
            ):
                return []
        return self._update(periods)

    def clear(self, period: int, message: str) -> list[Alarm]:
        return [
            *(self.watch.clear(period, message) if self.watch else ()),
            *self.margin.standing.clear(period, message),
            *self.precision.standing.clear(period, message),
        ]

    @property
    def _last_period(self) -> int:
        window = self.estimator.window
        return int(window.notes[window.end - 1, PERIOD])

    def _take(self, periods: Periods, row: int, report: bool) -> tuple[int, bool]:
        """Measure periods from `row` up to the next decision. Return the next row, and whether a bet
        was won."""
        estimator, window = self.estimator, self.estimator.window
        room = min(estimator.room, periods.size - row)
        if report and self.review_at is not None:
            room = min(room, max(self.review_at - window.count, 1))
        slots = estimator.slots(room)
        bets = self.watch.bets if self.watch and not estimator.obstacle else no_bets()
        if isinstance(estimator, PeriodicEstimator):
            end, added, won = take_periods(estimator.meter, periods, row, estimator.output, slots, bets)
            estimator.add(periods, slice(row, end), added)
            if end < periods.size and added < room and not won:
                window.begin_holding_a()
            if estimator.finish_survey():
                self.excused_until = int(periods.number[end - 1]) + _SETTLING_OF_WEIGHTS
            return end, won
        to_test = estimator.blocks_to_test if self.review_at is not None else None
        last = periods.size if to_test is None else min(row + to_test, periods.size)
        parts = bets_a_block(self._settings)
        end, added, won = take_blocks(
            estimator.meter, periods, row, last, estimator.output, slots, bets, parts
        )
        estimator.add(periods, slice(row, end), added)
        if to_test is not None and end - row >= to_test and not won:
            self.reconsidered = True
            estimator.test_feedback()
            if estimator.feedback:
                self.published = None
        return end, won

    def _assess(self, periods: int) -> Update:
        return self.certificate(self.estimator.examine(periods), self.watch.target if self.watch else None)

    def _update(self, periods: int) -> list[Event]:
        if periods < 2:
            return []
        self.published = self._without_the_past(self._assess(periods))
        quality, count = self.published.quality, self.estimator.window.count
        self.estimator.follow(quality._spread, math.sqrt(quality.region.radius2 / quality.periods))
        troubled = bool(self.watch and self.watch.troubled)
        alarms = self.precision.update(quality, explained=troubled or quality.period < self.excused_until)
        if count % quality.periods == 0 and not troubled:
            self._narrow_from(quality)
            if quality.periods >= _FORECAST_FROM and forecast(quality) > wanted(quality):
                self._survey()
        return [quality, *alarms, *self.margin.update(quality)]

    def _without_the_past(self, update: Update) -> Update:
        """Where a small change or a bad spell keeps the window from its precision, begin it after that."""
        quality, before = update.quality, self.published.quality if self.published else None
        missed = obtained(quality) / wanted(quality)
        if missed <= 1 or not self.watch or quality.periods != self.estimator.scheduled_periods:
            return update
        was_met = before is not None and obtained(before) <= wanted(before)
        nearly = missed < _WITHIN_REACH and quality.periods == self._settings.window
        periods = quality.periods // 2 if was_met or nearly or quality.checks.steady is False else 0
        while periods >= BLOCKS:
            shorter = self._assess(periods)
            sure = shorter.quality.region.confidence >= self._settings.confidence
            # Of several tries one may pass by luck, so the gain must be clear.
            if sure and obtained(shorter.quality) <= min(
                wanted(shorter.quality), _NARROWER * obtained(quality)
            ):
                self._begin_window(periods)
                return shorter
            periods //= 2
        return update

    def _survey(self) -> None:
        if isinstance(self.estimator, PeriodicEstimator):
            self.estimator.begin_survey()

    def _restart(self, keep: int, alarms: list[Alarm]) -> list[Event]:
        """Begin the window with its latest `keep` periods, if that is not all of them."""
        events: list[Event] = [*alarms]
        if any(alarm.active for alarm in alarms):
            events += self.precision.standing.clear(
                alarms[0].period, f"the {alarms[0].name} alarm now says why"
            )
        if keep < len(self.estimator.window) or self.estimator.window.count >= self.estimator.due:
            self._begin_window(keep)
            self.published = None
            events += self._update(self.estimator.scheduled_periods)
        self._schedule_review()
        return events

    def _begin_window(self, periods: int) -> None:
        if self.review_at is not None:
            self.review_at += periods - self.estimator.window.count
        self.estimator.restart(periods)

    def _review(self, period: int) -> list[Event]:
        if not self.watch:
            return self._learn_baseline()
        if self.watch.troubled:
            return self._restart(*self.watch.review(period))
        return self._restart(self._replace_poor_baseline(self.watch), [])

    def _schedule_review(self) -> None:
        assert self.watch
        count, baseline = self.estimator.window.count, self._settings.baseline
        if self.watch.undecided:
            self.review_at = count + 1
        elif self.watch.troubled:
            self.review_at = count + _REVIEW_EVERY - count % _REVIEW_EVERY
        else:
            self.review_at = count + baseline // 2 if self.watch.baseline_is_poor else _NEVER

    def _learn_baseline(self) -> list[Event]:
        estimator, settings, window = self.estimator, self._settings, self.estimator.window
        if len(window) < settings.baseline:
            self.review_at = window.count + settings.baseline - len(window)
            return []
        periods = settings.baseline if estimator.alike or self.refusals else len(window)
        baseline = Baseline.of(estimator, periods)
        while periods < (needed := self._periods_needed(baseline)) <= len(window):
            periods, baseline = needed, Baseline.of(estimator, needed)
        if periods < needed or not (baseline.size and math.isfinite(baseline.radius)):
            self.review_at = window.count + settings.baseline // 4
            return []
        if not stood_still(estimator, baseline, periods, self.refusals):
            self.refusals, self.review_at = self.refusals + 1, window.count + settings.baseline // 4
            return []
        self.watch = Watch(estimator, baseline, self._regime)
        return self._restart(periods if self.refusals else len(window), [])

    def _periods_needed(self, baseline: Baseline) -> int:
        return min(periods_needed(baseline, self._settings), power_of_two(self.estimator.window.capacity))

    def _replace_poor_baseline(self, watch: Watch) -> int:
        """Try the whole window, and its latest periods. Return how many of them are worth keeping."""
        settings, old, keep = self._settings, watch.baseline, len(self.estimator.window)
        if keep < settings.baseline or not watch.baseline_is_poor:
            return keep
        for periods in dict.fromkeys([keep, settings.baseline]):
            self._narrow(watch, periods, slack=settings.tolerance * old.size)
            if _QUIETER * watch.baseline.noise[0] < old.noise[0]:
                self._survey()
                loud = (
                    self.estimator.window.latest(keep).notes[:, NOISE] > _QUIETER**2 * watch.baseline.noise[0]
                )
                return max(int(np.append(loud[::-1], True).argmax()), settings.baseline // 4)
        return keep

    def _narrow_from(self, quality: Quality) -> None:
        """Go on narrowing the baseline while the plant is shown to be the same."""
        watch, radius = self.watch, math.sqrt(quality.region.radius2 / quality.periods)
        if watch and quality.periods > self._settings.baseline and radius < _NARROWER * watch.baseline.radius:
            self._narrow(watch, quality.periods, slack=0.0)

    def _narrow(self, watch: Watch, periods: int, slack: float) -> None:
        """Take the baseline from the latest periods, if it is then surer and agrees with the old one."""
        old, new = watch.baseline, Baseline.of(self.estimator, periods)
        agrees = norm(new.centre - old.centre) <= old.radius + slack
        narrower = new.radius < _NARROWER * old.radius and periods >= self._periods_needed(new)
        if narrower and agrees and stood_still(self.estimator, new, periods, 0):
            watch.aim(old.narrowed(new))
