"""One stream from samples to events, with no I/O: the daemon and `analyze` both run this."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import UNSET
from numpy.typing import ArrayLike

from firmon.core import Alarm, Quality, Settings
from firmon.core.events import Event

from ..errors import InputError
from ..protocol.events import ActionFields, QualityEvent, StreamEvent
from ..protocol.service import Action, Certified, StreamView
from ..protocol.stored import Call, Cursor, StoredStream, StreamRecord
from ..protocol.wire import Label, Samples, rows_of
from .certificates import quality_event
from .context import Context
from .journal import Journal, is_same_model, model_of
from .ordering import Sequencer
from .reporter import Reporter

_NEVER_STORED = StoredStream()


class Job(NamedTuple):
    """`compute` touches only the journal, so it may run on any thread."""

    compute: Callable[[], Sequence[Event]]
    samples: int
    reaches: Cursor


class Pipeline:
    """Passes a stream's samples from its `sequencer` through its `journal`'s tracker to its `reporter`.

    Use `process` for a recording. The daemon fills the sequencer, and calls `job` and `finish`.
    """

    def __init__(
        self,
        name: str,
        settings: Settings,
        context: Context | None = None,
        stored: StoredStream = _NEVER_STORED,
    ) -> None:
        self.name, self.settings, self._model = name, settings, model_of(settings)
        self._context = context = context or Context()
        record, qualities = stored.record or StreamRecord(self._model), stored.qualities
        changed_model = not is_same_model(record.model, self._model)
        if changed_model:  # the alarms stay, until the new tracker has cleared them
            record, qualities = StreamRecord(self._model, alarms=record.alarms, shelves=record.shelves), ()
        self._cursor = record.cursor
        self._stand_ins: tuple[Quality, ...] = ()
        """The certificates that `recertify` has published, of which the tracker does not know."""
        self.ready = changed_model
        """There is a job to do."""
        self.sequencer = Sequencer(settings, record, context, self.wake)
        self.journal = Journal(settings, stored.read_journal, stored=record is stored.record)
        self.reporter = Reporter(name, context, self.sequencer, record, qualities, changed_model)

    def process(
        self,
        u: ArrayLike,
        y: ArrayLike,
        time: float,
        k: int | None = None,
        *,
        r: ArrayLike | None = None,
        regime: Label = None,
        run_id: Label = None,
    ) -> list[StreamEvent]:
        """Take samples, (S,) or (S, channels), at a Unix time. The others are as on the wire."""
        self._context.clock.set(time)  # a recording has no silences
        r_rows = UNSET if r is None else rows_of(r)
        self.sequencer.receive(Samples(rows_of(u), rows_of(y), r_rows, k, run_id=run_id, regime=regime), 0.0)
        events = []
        while self.ready:
            job = self.job()
            events += self.finish(job, job.compute())
        return events

    def wake(self) -> None:
        self.ready = True
        self._context.on_ready(self.name)

    def job(self) -> Job:
        """The next block of work."""
        taken = self.sequencer.buffer.take()
        self.ready = False
        calls = [call for call, _ in taken]
        if self.reporter.judge.fault:
            calls.insert(0, Call("restart"))

        def compute() -> list[Event]:
            self.journal.load()
            return [event for call in calls for event in self.journal.run(call)]

        reaches = taken[-1][1] if taken else self._cursor
        return Job(compute, reaches.samples - self._cursor.samples, reaches)

    def finish(self, job: Job, results: Sequence[Event]) -> list[StreamEvent]:
        """The events of a job that has been computed."""
        self._cursor = job.reaches
        reporter = self.reporter
        events = [*reporter.watch_silence(), *self._report(results)]
        return events if not events and reporter.is_at_ease else events + reporter.review()

    def fail(self, error: BaseException, job: Job | None = None) -> None:
        """The tracker has raised. Lose the job's samples, and go on from the stored state with the next."""
        if job:
            self._cursor = job.reaches
        self.journal.roll_back()
        self.reporter.judge.note_fault(error)
        self.sequencer.buffer.expect(self.settings.period)

    def act(self, action: Action) -> list[StreamEvent]:
        """Carry out an operator's request."""
        if action.output is not None and not 0 <= action.output < self.settings.outputs:
            raise InputError(f"{self.name} has no output {action.output}")
        reporter, now = self.reporter, self._context.clock.now.wall
        if action.verb == "ack":
            return [*reporter.alarms.acknowledge(action)]
        for alarm in reporter.alarms.standing:
            if action.names(alarm) and not action.has_seen(alarm):
                raise InputError(f"nothing was done: {self.name} has a newer {alarm.name} alarm to look at")
        if action.verb == "rebaseline":
            return self._rebaseline(action)
        shelved = reporter.alarms.shelve(action, now)
        record = None if shelved else ActionFields("shelve", action.by, action.note, action.shelf(now))
        return [*shelved, *reporter.review(restate=True, action=record)]

    def retune(self, settings: Settings) -> None:
        """Go on under other settings of the same model."""
        self.settings = settings
        self.journal.retune(settings)
        self.sequencer.retune(settings)
        self.wake()

    def models(self) -> list[Quality]:
        """The published certificates, with their bands."""
        return [certified.quality for certified in self.certified()]

    def certified(self) -> list[Certified]:
        """The latest published certificate of each output and regime. After a restart, `recertify` first."""
        found = ((event, self._quality_of(event)) for event in self.reporter.certificates.events)
        return [Certified(event, quality) for event, quality in found if quality]

    def recertify(self) -> list[StreamEvent]:
        """Publish a certificate in place of each whose bands were not stored, as in format 1."""
        lacking = [event for event in self.reporter.certificates.events if not self._quality_of(event)]
        fresh = [quality for event in lacking if (quality := self._latest(event))]
        self._stand_ins = (*self._stand_ins, *fresh)
        return self._report(fresh) if fresh else []

    def interim(self) -> list[QualityEvent]:
        """Estimates up to the latest period, where the certificate is older. They are not published."""
        now, current = self._context.clock.now.wall, self.reporter.certificates.current
        newer = [q for event in current if (q := self._latest(event)) and q.period > event.period]
        return [quality_event(q, stream=self.name, seq=0, time=now, expires=now) for q in newer]

    def view(self) -> StreamView:
        reporter = self.reporter
        assert reporter.status, "a stream is reviewed before it is shown"
        current, others = reporter.certificates.current, reporter.certificates.of_other_regimes
        return StreamView(
            self.name, self.settings, reporter.status, current, reporter.alarms.standing, others
        )

    def record(self, final: bool = False) -> StreamRecord:
        reporter = self.reporter
        return StreamRecord(
            self._model,
            reporter.counters,
            self._cursor,
            reporter.position,
            self.sequencer.arrivals.usual_silence,
            reporter.alarms.standing,
            reporter.alarms.shelves,
            self.sequencer.buffer.duplicates.fingerprints() if final else None,
            reporter.carry_alarms_until,
            self.sequencer.regimes,
        )

    def _quality_of(self, event: QualityEvent) -> Quality | None:
        if self.reporter.judge.fault:
            return None
        identity = attrgetter("output", "regime", "period", "periods")
        candidates = (*self._stand_ins, self.journal.load().published(event.output, event.regime))
        return next((q for q in reversed(candidates) if q and identity(q) == identity(event)), None)

    def _latest(self, event: QualityEvent) -> Quality | None:
        """The estimate as of now for a certificate's output and regime."""
        quality = (
            None if self.reporter.judge.fault else self.journal.load().latest(event.output, event.regime)
        )
        return quality if quality and quality.regime == event.regime else None

    def _rebaseline(self, action: Action) -> list[StreamEvent]:
        reporter = self.reporter
        if reporter.judge.fault:
            self.journal.start_afresh()  # the stored state may be the cause
        cleared = [alarm for alarm in self.journal.run(Call("rebaseline")) if isinstance(alarm, Alarm)]
        reporter.forget_baselines(self.journal.load().regimes)
        if self.settings.reference:
            cleared = [alarm for alarm in cleared if alarm.name != "drift"]
        return [
            *reporter.alarms.accept(cleared, action),
            *self._report([]),
            *reporter.review(restate=True, action=ActionFields("rebaseline", action.by, action.note)),
        ]

    def _report(self, results: Sequence[Event]) -> list[StreamEvent]:
        tracker = self.journal.load()
        events = self.reporter.report(results, tracker, self._cursor.regime)
        self.sequencer.buffer.expect(tracker.needed)
        return events
