"""The daemon's pipeline on a recording."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import convert
from msgspec.structs import replace

from firmon.core import Settings, Tracker
from firmon.core.durations import span

from ..protocol.events import AlarmEvent, ProcessFields, QualityEvent, StreamEvent
from ..protocol.signals import MAX_NAME, StreamSettings
from ..stream.pipeline import Pipeline
from .files import Progress, Recording

Shown = Literal["nothing", "trends", "all"]
"""What is made of the updates before the closing one."""

_LONGEST_BLOCK = 2**19
"""In values."""
_MANY_UPDATES = 400
"""Beyond this many they take longer than reading the file, and their process terms far longer."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    """For a daemon that watches this plant."""
    reasons: Sequence[str] = ()
    """Why the settings are what they are; empty if the user gave them."""
    set_aside: int = 0
    """The leading periods that lack the probe, settle the plant or chose the model, and are not certified."""
    shared: bool = False
    """Some periods both chose the model and certify it."""
    end: int | None = None
    """The sample at which to stop, if that is before the record's end."""
    is_loosened: bool = False
    """The precision is what the record supports, and not the usual one."""


def named_settings(recording: Recording, settings: Mapping[str, Any]) -> StreamSettings:
    """With the recording's names for the signals."""
    inputs, outputs = ([name[:MAX_NAME] for name in names] for names in (recording.inputs, recording.outputs))
    return StreamSettings.of(**settings, input_names=inputs, output_names=outputs)


def _without_unseen_work(settings: Settings, periods: int, shown: Shown) -> Settings:
    excess = periods // (settings.stride * _MANY_UPDATES)
    changes: dict[str, object] = {"process": False} if excess or shown == "nothing" else {}
    if excess and shown != "all" and not settings.hop:
        changes["hop"] = min(settings.stride << excess.bit_length(), settings.window)
    return settings.model_copy(update=changes)


class Analysis:
    """One run of the pipeline. Afterwards `pipeline` holds the closing certificates and the alarms."""

    def __init__(self, stream: str, recording: Recording, plan: Plan, shown: Shown = "nothing") -> None:
        self.recording, self.plan = recording, plan
        # As a warm-up, the periods set aside still count, so events number periods from the file's start.
        # The plant's own warm-up takes over at once, for the runs that follow a pause.
        warmup = {"warmup": plan.set_aside} if plan.set_aside or plan.shared else {}
        settings = _without_unseen_work(plan.settings, recording.rows // plan.settings.period, shown)
        self._adds_terms = shown != "nothing" and plan.settings.process and not settings.process
        self.pipeline = Pipeline(stream, settings.model_copy(update=warmup))
        self.pipeline.journal.load()
        self.pipeline.retune(settings)
        self._marks: list[tuple[int, int]] = []
        """After each block: the period that is being filled, and its first sample. Pauses come between."""

    @property
    def tracker(self) -> Tracker:
        return self.pipeline.journal.load()

    def run(self, progress: Progress, looks: int = 1, interim: bool = False) -> Iterator[StreamEvent]:
        """All events, the last a `status`. Their times are the recording's own.

        The record is played in at least `looks` parts. With `interim`, each is followed by estimates that
        are not published, and have a `seq` of 0.
        """
        recording, pipeline = self.recording, self.pipeline
        end, part = self.plan.end or recording.samples, (self.plan.end or recording.rows) // looks + 1
        run = reached = looked = 0
        for k, u, y, r, regime, after_pause in recording.blocks(
            min(part, _LONGEST_BLOCK // len(recording.columns))
        ):
            if k >= end:
                break
            run, reached = k if after_pause else run, min(k + len(u), end)
            kept = slice(reached - k)
            outside = r[kept] if r is not None and self.plan.settings.instruments else None
            events = pipeline.process(u[kept], y[kept], 0.0, k - run, r=outside, regime=regime, run_id=run)
            self._marks.append(
                (self.tracker.position, reached + self.tracker.needed - self.plan.settings.period)
            )
            if interim and reached - looked >= part:
                events, looked = [*events, *pipeline.interim()], reached
            yield from (self._dated(event, reached) for event in events)
            progress(reached / end)
        tracker, reporter = self.tracker, pipeline.reporter
        events = [*reporter.report(tracker.conclude(), tracker, tracker.regime), *reporter.heartbeat()]
        yield from (self._dated(event, reached) for event in events)

    def sample_of(self, period: int) -> int:
        """The first sample of one of the tracker's periods."""
        mark = min(bisect_right(self._marks, period, key=lambda mark: mark[0]), len(self._marks) - 1)
        later, sample = self._marks[mark]
        return max(sample - (later - period) * self.plan.settings.period, 0)

    def time_of(self, sample: int) -> float:
        """A Unix time if the file has dates; else seconds from its start, or samples without a rate."""
        return (self.recording.start or 0.0) + sample / (self.plan.settings.sample_rate or 1.0)

    def when(self, sample: int) -> str:
        """As the file's own clock tells it, or else as the time from its start."""
        rate = self.plan.settings.sample_rate
        if self.recording.start is None or not rate:
            return f"{span(sample, rate)} into the record" if rate else f"sample {sample:,}"
        moment = datetime.fromtimestamp(self.time_of(sample) + self.recording.utc_offset, UTC)
        return f"{moment:%Y-%m-%d %H:%M:%S}"

    def _with_terms(self, event: QualityEvent) -> QualityEvent:
        """In a long record, only the last update of each part gets the process terms."""
        latest = self.tracker.published(event.output, event.regime) if self._adds_terms else None
        if not latest or (latest.period, latest.periods) != (event.period, event.periods):
            return event
        return replace(event, process=convert(latest.process, list[ProcessFields], from_attributes=True))

    def _dated(self, event: StreamEvent, reached: int) -> StreamEvent:
        period = self.plan.settings.period
        if isinstance(event, QualityEvent):
            time = self.time_of(self.sample_of(event.period) + period)
            return replace(self._with_terms(event), time=time, expires=time + event.expires - event.time)
        if isinstance(event, AlarmEvent):
            sample = reached if event.change == "revised" else self.sample_of(event.period) + period
            return replace(
                event, time=self.time_of(sample), since=self.time_of(self.sample_of(event.since_period))
            )
        return replace(event, time=self.time_of(reached))
