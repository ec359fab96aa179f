"""Makes one stream's events: from what its tracker finds, and from the passing of time."""

import math
import zlib
from collections.abc import Container, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from firmon.core import Alarm, Tracker
from firmon.core.events import Event

from ..protocol.events import ActionFields, AlarmEvent, Counters, QualityEvent, StatusEvent, StreamEvent
from ..protocol.signals import signal_name, with_names
from ..protocol.stored import StreamRecord
from ..protocol.wire import Label
from .certificates import LatestCertificates
from .context import Context
from .health import HealthJudge, StreamVerdict
from .lifecycle import AlarmList
from .ordering import Sequencer
from .timeline import Timeline

CHANGED_MODEL = "a model setting has changed, so the stream starts afresh"
IGNORED_R = "The messages carry an r, which is ignored until the stream's `instruments` is set"
_NAME = attrgetter("name")


class Reporter:
    """Each method returns the events that it made, in order of `seq`."""

    def __init__(
        self,
        name: str,
        context: Context,
        sequencer: Sequencer,
        record: StreamRecord,
        qualities: Sequence[QualityEvent],
        changed_model: bool,
    ) -> None:
        self._name, self._context, self._sequencer = name, context, sequencer
        self.alarms = AlarmList(self._stamp, self._describe, record.alarms, record.shelves)
        self.carry_alarms_until = record.carry_alarms_until
        if record.position < self.carry_alarms_until:
            self.alarms.carry_all()
        self._timeline = Timeline()
        self.certificates = LatestCertificates(
            self._stamp, sequencer.arrivals, context.longest_wait, record.cursor.regime, qualities
        )
        self.judge = HealthJudge(sequencer.arrivals, restored=record.cursor.samples > 0)
        self.changed_model = changed_model
        """The stream is still learning after a change of a model setting."""
        self.position = record.position
        """The tracker's, which may itself be in another thread's hands or not loaded."""
        self._periods, self._dropped_periods = record.counters.periods, record.counters.dropped_periods
        self.status: StatusEvent | None = None
        self._milestone = False
        self._next_beat = 0.0
        self._beat_phase = zlib.crc32(name.encode()) / 2**32
        """Each stream has its own, so that a fleet's heartbeats are spread out."""

    @property
    def counters(self) -> Counters:
        sequencer = self._sequencer
        return replace(
            sequencer.counters,
            samples=sequencer.buffer.samples,
            periods=self._periods,
            dropped_periods=self._dropped_periods,
        )

    @property
    def is_at_ease(self) -> bool:
        """The stream is good and has said so, and only time can change that. Its timer is set."""
        status, now = self.status, self._context.clock.now.wall
        in_time = now < min(self._next_beat, self.certificates.hold_until)
        return in_time and status is not None and status.health == "good" and self.judge.is_good

    def take_milestone(self) -> bool:
        """Whether the tracker has a new baseline or health since the last call, which is to be stored."""
        reached, self._milestone = self._milestone, False
        return reached

    def report(self, results: Sequence[Event], tracker: Tracker, regime: Label) -> list[StreamEvent]:
        """The events for a tracker's results, and for the state in which they leave it."""
        now, alarms = self._context.clock.now.wall, tracker.alarms
        position, dropped = tracker.position, tracker.dropped_periods
        new_periods = position - dropped - self._periods
        self._timeline.mark(position, now)
        events: list[StreamEvent] = []
        for result in results:
            if isinstance(result, Alarm):
                events += self.alarms.report(result)
            else:
                event, brings_baseline = self.certificates.issue(result, now)
                events.append(event)
                self._milestone |= brings_baseline
        events += self.alarms.agree_with(alarms, position, self._persists)
        health, reason = tracker.verdict
        verdict = StreamVerdict(health, self.alarms.as_told(reason, alarms) if alarms else reason)
        if verdict.health in ("learning", "good") and (message := self.alarms.carried_message):
            verdict = StreamVerdict("degraded", message)
        self.certificates.enter(regime)
        if verdict.health != "uncertified" and "excitation" not in map(_NAME, alarms):
            self.certificates.confirm(new_periods, now)
        self._milestone |= self.judge.follow(verdict, new_period=new_periods > 0)
        self.position, self._periods, self._dropped_periods = position, position - dropped, dropped
        self.changed_model &= verdict.health == "learning"
        return events

    def forget_baselines(self, kept: Container[Label]) -> None:
        """After a rebaseline, which has left the tracker with these regimes."""
        self.certificates.keep_only(kept)
        self.carry_alarms_until = 0

    def watch_silence(self) -> list[AlarmEvent]:
        alarm = self.judge.watch_silence(self._context.clock.now, self.alarms.stale, self.position)
        return self.alarms.report(alarm) if alarm else []

    def review(self, restate: bool = False, action: ActionFields | None = None) -> list[StreamEvent]:
        """What the passing of time has brought. `restate` adds a `status` that goes into the history."""
        now, alarms = self._context.clock.now, self.alarms
        events: list[StreamEvent] = [*self.watch_silence(), *alarms.revisions(now.wall)]
        if alarms.shelves and any(0 < shelf.until <= now.wall for shelf in alarms.shelves):
            events += alarms.expire(now.wall)
            restate = True
        silent = alarms.stale
        if now.wall >= self.certificates.hold_until:
            events += self.certificates.renew(self._sequencer.settings, now.wall, self.judge.unconfirmed)
        verdict, changes_at = self.judge.judge(now, silent, self.certificates.hold_until)
        is_news = restate or self._differs(verdict)
        if is_news or now.wall >= self._next_beat:
            events.append(self._announce(verdict, is_news, action))
        silent_at = math.inf if silent else self.judge.silent_at(now)
        self._context.on_due(self._name, min(self._next_beat, changes_at, silent_at))
        for shelf in alarms.shelves:
            self._context.on_due(self._name, shelf.until or math.inf)
        return events

    def heartbeat(self) -> list[StreamEvent]:
        """As `review`, but it holds back no alarm's revision, and always ends with a `status` event."""
        self._next_beat = 0.0
        return [*self.alarms.revisions(self._context.clock.now.wall, at_once=True), *self.review()]

    def shift(self, seconds: float) -> list[StreamEvent]:
        """The wall clock has jumped. Say on the new clock until when certificates and shelves hold."""
        now = self._context.clock.now.wall
        self._timeline.shift(seconds)
        return [*self.certificates.shift(seconds), *self.alarms.shift(seconds, now), *self.heartbeat()]

    def retire(self) -> list[StreamEvent]:
        """The last events of a stream that the configuration no longer names."""
        verdict = StreamVerdict("stale", "the stream is no longer watched")
        return [*self.alarms.close(verdict.reason), self._announce(verdict, self._differs(verdict))]

    def _describe(self, alarm: Alarm) -> dict[str, Any]:
        settings = self._sequencer.settings
        if alarm.name == "stale":
            since = self._context.clock.now.wall - alarm.value
        else:
            per_sample = 1 / settings.sample_rate if settings.sample_rate else 0
            per_sample = self._sequencer.arrivals.seconds_per_sample or per_sample
            since = self._timeline.time_of(alarm.since_period, settings.period * per_sample)
        signal = signal_name(settings, "output", alarm.output)
        return {"since": since, "signal": signal, "message": with_names(settings, alarm.message)}

    def _persists(self, alarm: AlarmEvent) -> bool:
        """Whether an alarm that the tracker does not hold is to stay active."""
        return self.position < self.carry_alarms_until or self._is_off_reference(alarm)

    def _is_off_reference(self, alarm: AlarmEvent) -> bool:
        """No rebaseline moves a `reference`, so a drift from one lasts until a certificate shows it gone."""
        if alarm.name != "drift" or not self._sequencer.settings.reference:
            return False
        own = (q for q in self.certificates.events if (q.output, q.regime) == (alarm.output, alarm.regime))
        return not any(q.drift is not None and q.drift <= (q.drift_limit or 0) for q in own)

    def _explain(self, verdict: StreamVerdict) -> str:
        reason = with_names(self._sequencer.settings, verdict.reason)
        reason = f"{CHANGED_MODEL}: {reason}" if self.changed_model else reason
        if verdict.health == "uncertified" and self._sequencer.ignores_r:
            return f"{reason.rstrip('.')}. {IGNORED_R}"
        return reason

    def _differs(self, verdict: StreamVerdict) -> bool:
        return self.status is None or self.status.health != verdict.health

    def _announce(
        self, verdict: StreamVerdict, is_news: bool, action: ActionFields | None = None
    ) -> StatusEvent:
        context = self._context
        now, interval = context.clock.now.wall, context.heartbeat_seconds()
        self._next_beat = (
            now + interval * (1 - (now / interval + self._beat_phase) % 1) if interval else math.inf
        )
        self.status = StatusEvent(
            stream=self._name,
            seq=context.next_seq(),
            time=now,
            health=verdict.health,
            regime=self.certificates.regime,
            reason=self._explain(verdict),
            heartbeat=not is_news,
            counters=self.counters,
            rejection=self._sequencer.rejection,
            shelves=tuple(self.alarms.shelves),
            storage_error=context.storage_error(),
            action=action,
        )
        return self.status

    def _stamp(self) -> dict[str, Any]:
        return {"stream": self._name, "seq": self._context.next_seq(), "time": self._context.clock.now.wall}
