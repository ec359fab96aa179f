"""All that is known of the plant in one regime: its input stage, and a channel for each output."""

import itertools
import sys
from typing import NamedTuple

from ..detectors.excitation import Excitation
from ..events import Alarm, Event
from ..excitation.aperiodic import AperiodicStage
from ..excitation.framing import Fate, Periods, consecutive
from ..excitation.periodic import PeriodicStage
from ..excitation.stage import Lesson, State
from ..settings import RegimeName, Settings
from . import second_try
from .channel import Channel
from .lessons import relearn_aperiodic, relearn_periodic, succeeding

_EXCITED: dict[int, bool] = {Fate.USED: True, Fate.IDLE: False, Fate.NO_PROBE: False}
"""Any other fate tells nothing of the excitation."""


class Fed(NamedTuple):
    periods: Periods
    """Those that were dealt with, with their fates."""
    all_used: bool
    routine: bool
    """They were simply more of the same, so the health and the alarms are as before."""
    events: list[Event]


class Regime:
    def __init__(self, settings: Settings, name: RegimeName | None, watched: bool = True) -> None:
        """With `watched` false it only estimates."""
        self.settings, self.name, self._watched = settings, name, watched
        self.stage: PeriodicStage | AperiodicStage
        self.stage = PeriodicStage(settings) if settings.periodic else AperiodicStage(settings)
        self.channels: dict[int, Channel] = {}
        """By output, once it has a model."""
        self.excitation = Excitation(settings, name)
        self.dropped = 0
        self.doubt: str | None = None
        """Why the latest lesson gave no model."""
        self.timetable: second_try.Timetable | None = None
        """From the end of learning until the models have proved good."""
        self.understudy: Regime | None = None
        """A second try at learning, from later periods."""

    @property
    def alarms(self) -> list[Alarm]:
        own = [self.excitation.standing.alarm] if self.excitation.standing.alarm else []
        return own + [alarm for channel in self.channels.values() for alarm in channel.alarms]

    @property
    def obstacle(self) -> str | None:
        """Why the input allows no certificate now."""
        if self.stage.fruitless:
            return self.stage.cause
        if alarm := self.excitation.standing.alarm:
            return alarm.message
        return next(filter(None, (channel.estimator.obstacle for channel in self.channels.values())), None)

    @property
    def why_no_model(self) -> str | None:
        if isinstance(self.stage, PeriodicStage):
            return self.stage.cause if self.stage.misses > 1 else None
        if self.stage.state is State.SEARCHING:
            return f"{'r' if self.settings.instruments else 'u'} does not move, so there is no excitation"
        return self.doubt or "there are too few settled samples with excitation for this model"

    def appetite(self, position: int) -> int | None:
        """The most periods to offer at once from this one on, where there is such a limit."""
        if self.timetable:
            return min(self.stage.appetite or sys.maxsize, max(self.timetable.next_look - position, 1))
        return self.stage.appetite

    def interrupt(self) -> None:
        """The next period does not follow on from the last."""
        if self.understudy:
            self.understudy.interrupt()
        self.stage.interrupt()
        for channel in self.channels.values():
            channel.estimator.interrupt()

    def clear(self, period: int, message: str) -> list[Alarm]:
        """Return each alarm to normal."""
        alarms = self.excitation.standing.clear(period, message)
        return alarms + [
            alarm for channel in self.channels.values() for alarm in channel.clear(period, message)
        ]

    def feed(self, periods: Periods) -> Fed:
        """Deal with the first one or more of these periods."""
        learning = self.stage.state is not State.RUNNING
        if learning and isinstance(self.stage, PeriodicStage) and (first := self.stage.probe_in_r(periods)):
            # r holds the probe itself, which is a better instrument than the periodic part of u.
            self.dropped -= first.dropped
            self.stage = AperiodicStage(self.settings)
            first.fates[:] = Fate.USED
            self.stage.learn(self.stage.admit(first))
        stage = self.stage
        periods = stage.admit(periods)
        events: list[Event] = []
        routine = not (learning or self.excitation.idle)
        if not (learning and stage.lesson_follows(periods)):
            for channel in self.channels.values():
                events += channel.feed(periods, self._watched)
                routine &= not channel.reconsidered
        all_used = periods.all_used
        self.dropped += periods.dropped
        if learning:
            events += self._learn(periods)
        if all_used:
            events += self.excitation.note_excited(int(periods.number[0]), periods.size)
        else:
            events += self._note_excitation(periods)
        all_used = periods.all_used if learning else all_used
        if self.timetable:
            events += self._try_again(self.timetable, periods)
        return Fed(periods, all_used, routine and all_used and not events, events)

    def conclude(self) -> list[Event]:
        """At the end of a record: learn from all of it, and bring each output's update up to date."""
        stage = self.stage
        if (
            isinstance(stage, AperiodicStage)
            and stage.state is State.LEARNING
            and (lesson := stage.last_lesson())
        ):
            self._relearn(lesson, last=True)
            self.dropped += lesson.periods.dropped - lesson.dropped
        if not self._watched:
            return []
        return [event for channel in self.channels.values() for event in channel.conclude()]

    def _learn(self, periods: Periods) -> list[Event]:
        lesson, events = self.stage.learn(periods), list[Event]()
        if (
            lesson
            and not self._watched
            and isinstance(self.stage, AperiodicStage)
            and not self.stage.has_enough
        ):
            self.stage.go_on(spoilt=False)  # nobody would see this model before the next replaces it
        elif lesson:
            self._relearn(lesson)
            self.dropped += lesson.periods.dropped - lesson.dropped
            periods.fates[-1] = lesson.periods.fates[-1]
            settled = self.stage.state is State.RUNNING
            for channel in self.channels.values():
                events += channel.after_lesson(settled, self._watched)
            if settled and self._watched:
                born, now = int(lesson.periods.number[0]), int(periods.number[-1]) + 1
                self.timetable = second_try.Timetable(born, next_look=now + 1)
        if self.stage.state is State.SEARCHING and self.channels:
            period = int(periods.number[-1])
            events += [
                a for each in self.channels.values() for a in each.clear(period, "the excitation is lost")
            ]
            self.channels = {}
        return events

    def _relearn(self, lesson: Lesson, last: bool = False) -> None:
        stage, settings, outputs = self.stage, self.settings, range(self.settings.outputs)
        if isinstance(stage, PeriodicStage):
            assert lesson.design
            assert stage.probe
            self.channels = {
                n: relearn_periodic(
                    lesson.design, stage.probe.wave, lesson.periods, n, self.name, self.channels.get(n)
                )
                for n in outputs
            }
            return
        outcomes = [
            relearn_aperiodic(settings, lesson.periods, n, self.name, self.channels.get(n)) for n in outputs
        ]
        self.channels = {n: outcome.channel for n, outcome in enumerate(outcomes) if outcome.channel}
        self.doubt = next(filter(None, (outcome.obstacle for outcome in outcomes)), None)
        if last:
            return
        spoilt = any(outcome.spoilt for outcome in outcomes)
        enough = stage.has_enough and all(
            outcome.clearly
            and outcome.channel
            and outcome.channel.estimator.window.count >= settings.baseline
            for outcome in outcomes
        )
        all_there = len(self.channels) == settings.outputs
        if not spoilt and (enough or (stage.full and all_there and any(o.responds for o in outcomes))):
            stage.settle()
        else:
            stage.go_on(spoilt)

    def _try_again(self, timetable: second_try.Timetable, periods: Periods) -> list[Event]:
        """Pass the periods on to any understudy. When it is time, begin a try or end it."""
        first, now, baseline = int(periods.number[0]), int(periods.number[-1]) + 1, self.settings.baseline
        while self.understudy and first < now:
            samples = periods.samples[first - now :][: self.understudy.appetite(first)]
            first += self.understudy.feed(consecutive(first, samples, self.settings.outputs)).periods.size
        if now < timetable.next_look:
            return []
        timetable.next_look = now + baseline // 4
        understudy = self.understudy
        if all(map(second_try.is_proven, self.channels.values())):
            self.timetable = self.understudy = None
        elif not understudy:
            if any(map(second_try.is_wanting, self.channels.values())):
                self.understudy = Regime(self.settings, self.name, watched=False)
                timetable.begin_try(now, least=2 * baseline)
        elif understudy._has_learned:
            self.understudy, timetable.next_look = None, timetable.try_ends
            pairs = [(channel, understudy.channels[output]) for output, channel in self.channels.items()]
            return self._adopt(understudy) if second_try.should_replace(pairs) else []
        elif now >= timetable.try_ends:
            self.understudy = None
        return []

    @property
    def _has_learned(self) -> bool:
        """And each output has the periods for a baseline."""
        counts = (channel.estimator.window.count for channel in self.channels.values())
        return self.stage.state is State.RUNNING and min(counts) >= self.settings.baseline

    def _adopt(self, understudy: "Regime") -> list[Event]:
        self.stage = understudy.stage
        self.channels = {n: succeeding(self.channels[n], new) for n, new in understudy.channels.items()}
        return [event for each in self.channels.values() for event in each.after_lesson(True, report=True)]

    def _note_excitation(self, periods: Periods) -> list[Alarm]:
        """Follow the runs of periods with and without excitation, each judged by its best output."""
        alarms, found = [], self.stage.state is not State.SEARCHING or self.excitation.last is not None
        numbers, end = periods.number.tolist(), 0
        for excited, run in itertools.groupby(map(min, periods.fates.tolist()), _EXCITED.get):
            start, end = end, end + len(list(run))
            if excited:
                alarms += self.excitation.note_excited(numbers[start], end - start)
            elif excited is False:
                first = numbers[start] - self.stage.faltered
                alarms += self.excitation.note_idle(
                    first, numbers[end - 1] + 1 - first, self.stage.cause, found
                )
        return alarms
