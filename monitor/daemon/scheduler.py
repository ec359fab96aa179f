"""Which stream computes next, and on which thread."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from firmon.core import Settings
from firmon.core.events import Event

from ..logs import Throttle
from ..stream.clock import Clock
from ..stream.pipeline import Job, Pipeline
from .checkpoints import Checkpointer
from .pacing import Pacer

SLICE = 0.01
"""Seconds of computing before the sockets get a turn."""
HEAVY_RATE = 500
"""Periods a second above which a tracker's fixed cost per call matters more than a short delay."""
RATE_MEMORY = 0.15
HOLD = 0.04
"""Seconds for which samples gather under such load."""
HOLD_BYTES = 2**21
EXPANSION = 32
"""The most that a byte of message adds to the bytes that wait."""


def is_slow(settings: Settings) -> bool:
    """Whether one call to such a tracker can take long enough to hold up other streams."""
    columns = settings.parameters * settings.outputs
    return (
        settings.parameters * columns * settings.period > 10**8
        or columns * max(settings.window, settings.period) > 10**6
    )


class Scheduler:
    """Hands the events of every job to the checkpointer. A worker thread calls `wake` when it is done."""

    def __init__(
        self, clock: Clock, checkpointer: Checkpointer, counters: Counter[str], wake: Callable[[], None]
    ) -> None:
        self._clock, self._checkpointer, self._counters, self._wake = clock, checkpointer, counters, wake
        self._pacer = Pacer()
        self._ready: OrderedDict[Pipeline, None] = OrderedDict()
        """Those with samples to compute, longest waiting first."""
        self.busy: dict[Pipeline, tuple[Job, Future[Sequence[Event]]]] = {}
        """Those whose tracker a worker thread is using."""
        self._workers = ThreadPoolExecutor(2, "firmon-slow")
        self._complain = Throttle()
        self._limit = self._waiting = self._gathered = 0
        self._round = 0
        self._round_ended = self._periods = 0.0

    def queue(self, pipeline: Pipeline) -> None:
        if not self._pacer.defers(pipeline, self._clock.now.listened):
            self._ready[pipeline] = None

    def pace(self, pipelines: Mapping[str, Pipeline]) -> None:
        """Queue those whose wait is over."""
        now = self._clock.now.listened
        self._pacer.adjust(len(pipelines), now)
        while name := self._pacer.pop(now):
            if (pipeline := pipelines.get(name)) and pipeline.ready:
                self._ready[pipeline] = None

    def drop(self, pipeline: Pipeline) -> None:
        self._ready.pop(pipeline, None)
        self._pacer.forget(pipeline.name)

    def limit_buffer(self, size: int) -> None:
        """The bytes of samples that may wait."""
        self._limit = size

    def received(self, size: int) -> None:
        self._waiting += EXPANSION * size
        self._gathered += size

    @property
    def full(self) -> bool:
        """As many samples wait as may."""
        if self._waiting > self._limit:
            self._waiting = sum(
                pipeline.sequencer.buffer.waiting_bytes for pipeline in {*self._ready, *self.busy}
            )
        return self._waiting > self._limit

    @property
    def in_round(self) -> bool:
        """`work` ran out of time."""
        return self._round > 0 and bool(self._ready)

    @property
    def has_work(self) -> bool:
        return any(pipeline not in self.busy for pipeline in self._ready)

    def work(self, more_coming: bool) -> None:
        """Compute for one slice of time, in rounds over the streams that are ready."""
        if done := [pipeline for pipeline, (_, future) in self.busy.items() if future.done()]:
            for pipeline in done:
                self._collect(pipeline)
            return  # so that requests find these trackers at rest before their next jobs
        ready, now = self._ready, time.monotonic()
        if not ready or (not self._round and more_coming and self._may_hold(now)):
            return
        self._round = self._round or len(ready)
        while self._round and ready and time.monotonic() < now + SLICE:
            self._step(next(iter(ready)))
            self._round -= 1
            if not self._round and self.has_work:
                self._round = len(ready)
        if not (self._round and ready):
            self._periods *= math.exp((self._round_ended - now) / RATE_MEMORY)
            self._round, self._round_ended, self._gathered = 0, now, 0

    def settle(self) -> None:
        """Wait for the worker threads."""
        for pipeline in list(self.busy):
            self._collect(pipeline)

    def finish(self, pipelines: Iterable[Pipeline]) -> Iterator[None]:
        """Compute all that waits. Yields after each slice."""
        self._pacer = Pacer()
        self._ready.update(dict.fromkeys(pipeline for pipeline in pipelines if pipeline.ready))
        while self._ready:
            self.work(more_coming=False)
            self.settle()
            yield
        self.settle()
        self._workers.shutdown()

    def _may_hold(self, now: float) -> bool:
        heavy = self._periods > HEAVY_RATE * RATE_MEMORY
        return heavy and now < self._round_ended + HOLD and self._gathered < HOLD_BYTES

    def _step(self, pipeline: Pipeline) -> None:
        if pipeline in self.busy:
            del self._ready[pipeline]  # it says so again when its job ends
            return
        job = pipeline.job()
        del self._ready[pipeline]
        periods = job.samples / pipeline.settings.period
        self._periods += periods
        self._pacer.note_job(pipeline.name, periods, self._clock.now.listened)
        if is_slow(pipeline.settings):
            self._checkpointer.lend(pipeline)
            future = self._workers.submit(job.compute)
            future.add_done_callback(lambda _: self._wake())
            self.busy[pipeline] = job, future
        else:
            self._conclude(pipeline, job, job.compute)

    def _collect(self, pipeline: Pipeline) -> None:
        job, future = self.busy.pop(pipeline)
        self._conclude(pipeline, job, future.result)
        self._checkpointer.take_back(pipeline)

    def _conclude(self, pipeline: Pipeline, job: Job, results: Callable[[], Sequence[Event]]) -> None:
        try:
            events = pipeline.finish(job, results())
        except Exception as error:
            self._counters["stream_faults"] += 1
            self._complain(f"stream {pipeline.name!r} failed, and goes on from its stored state", error)
            pipeline.fail(error, job)
            events = pipeline.reporter.review()
        self._checkpointer.add(pipeline, events, changed=True)
