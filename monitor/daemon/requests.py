"""The daemon as other threads see it: `Service`, answered from released state or on the daemon's loop."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..errors import RunError
from ..logs import log
from ..protocol.events import QualityEvent, StreamEvent
from ..protocol.service import Action, Certified, HistoryQuery, SinkStats, StreamView, Vitals
from ..storage import history
from ..stream.pipeline import Pipeline
from .checkpoints import Checkpointer
from .clock import SystemClock
from .fleet import Fleet

T = TypeVar("T")

REQUEST_TIMEOUT = 20.0
"""Seconds that a request may wait for the loop."""
ALIVE_WITHIN = 10.0


class _NotYetError(Exception):
    """A worker thread has the stream's tracker."""


@dataclass
class DaemonService:
    """Any thread may call the methods of `Service`; the loop calls `open`, `serve` and `close`."""

    fleet: Fleet
    checkpointer: Checkpointer
    clock: SystemClock
    folder: Path
    counters: Counter[str]
    sinks: Callable[[], Mapping[str, SinkStats]]
    wake: Callable[[], None]
    publish: Callable[[], None]

    def __post_init__(self) -> None:
        self._ready = False
        self._closed = False
        self._started = self.clock.now.wall
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def vitals(self) -> Vitals:
        alive = time.monotonic() < self.clock.monotonic + ALIVE_WITHIN
        error, counters = self.checkpointer.storage_error, dict(self.counters)
        return Vitals(
            self._started,
            self.clock.now.wall,
            alive,
            self._ready,
            error,
            self.checkpointer.seq,
            counters,
            self.sinks(),
        )

    def streams(self) -> Sequence[StreamView]:
        return list(self.checkpointer.views.values())

    def stream(self, name: str) -> StreamView:
        return self.checkpointer.views[name]

    def certified(self, name: str) -> Sequence[Certified]:
        return self._ask(lambda: self._certified(name))

    def interim(self, name: str) -> Sequence[QualityEvent]:
        return self._ask(lambda: self._at_rest(name).interim())

    def history(self, query: HistoryQuery) -> list[StreamEvent]:
        if "quality" in query.kinds:  # the other kinds are stored before they are published
            self._ask(self.checkpointer.save_history)
        return history.query(self.folder, query)

    def act(self, *actions: Action) -> list[StreamEvent]:
        return self._ask(lambda: self._act(actions))

    def open(self) -> None:
        self._ready = True

    def serve(self) -> None:
        for _ in range(len(self._requests)):
            request, future = item = self._requests.popleft()
            if future.cancelled():
                continue
            try:
                outcome = partial(future.set_result, request())
            except _NotYetError:
                self._requests.append(item)
                continue
            except Exception as error:
                outcome = partial(future.set_exception, error)
            if future.set_running_or_notify_cancel():
                outcome()

    def close(self) -> None:
        self._ready, self._closed = False, True
        while self._requests:
            self._requests.popleft()[1].cancel()

    def _ask(self, request: Callable[[], T]) -> T:
        future: Future[T] = Future()
        self._requests.append((request, future))
        self.wake()
        try:
            return future.result(0 if self._closed else REQUEST_TIMEOUT)
        except (TimeoutError, CancelledError):
            future.cancel()
            raise RunError("the daemon is busy or stopping; try again") from None

    def _at_rest(self, name: str) -> Pipeline:
        pipeline = self.fleet.pipelines[name]
        if pipeline in self.fleet.scheduler.busy:
            raise _NotYetError
        return pipeline

    def _certified(self, name: str) -> list[Certified]:
        pipeline = self._at_rest(name)
        self.checkpointer.add(pipeline, pipeline.recertify())
        self.publish()
        return pipeline.certified()

    def _act(self, actions: Sequence[Action]) -> list[StreamEvent]:
        """However many the actions, they are stored together."""
        pipelines = [
            self._at_rest(action.stream)
            if action.verb == "rebaseline"
            else self.fleet.pipelines[action.stream]
            for action in actions
        ]
        events: list[StreamEvent] = []
        for action, pipeline in zip(actions, pipelines, strict=True):
            if own := pipeline.act(action):
                self.checkpointer.add(pipeline, own, urgent=True)
                events += own
        for first in actions[:1]:
            others = len({action.stream for action in actions}) - 1
            more = f" and {others} more stream(s)" if others else ""
            log.info("%s on %r%s by %r", first.verb, first.stream, more, first.by or "an operator")
        self.checkpointer.try_again_now()
        self.publish()
        if error := self.checkpointer.storage_error:
            raise RunError(f"the action is in force, but a restart would undo it: {error}")
        return events
