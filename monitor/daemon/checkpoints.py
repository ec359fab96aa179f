"""What is stored when. Events pass through here, so none is published before what it reports is safe."""

import itertools
import logging
import sqlite3
import time
from collections import Counter, OrderedDict, deque
from functools import partial

from ..errors import RunError
from ..logs import Throttle, log
from ..protocol.events import QualityEvent, StatusEvent, StreamEvent
from ..protocol.service import StreamView
from ..protocol.stored import JournalEntry, StoredStream
from ..storage import database, history
from ..storage.store import Store
from ..stream.pipeline import Pipeline

SAVE_AFTER = 2.0
"""Seconds for which periods may stay unsaved."""
SLICE = 0.02
"""Seconds of routine saving before the sockets get a turn."""
BATCH = 400
"""Streams in one routine transaction. A commit costs as much as a few dozen of them."""
RELEASED_PAGES = 2**14
"""At a stop: 64 MB. Moving all that a large fleet frees would take minutes, and it is soon used again."""
RETRY_AFTER = 1.0
SEQ_RESERVE = 10**8
"""The store is told of this many `seq` in advance: none repeats after a crash, even with the disk full."""
MAX_UNSAVED = {"quality": 2000, "alarm": 50_000, "status": 20_000}
"""Events held for the history while storage fails."""


class Checkpointer:
    """Stores pipelines and their events."""

    def __init__(self, store: Store, history_bytes: float, counters: Counter[str]) -> None:
        self._store, self._history_bytes, self._counters = store, history_bytes, counters
        self.seq, self._names = store.seq, dict.fromkeys(store.names())
        """`seq` is the latest that has been given out."""
        self.storage_error: str | None = None
        self.views: dict[str, StreamView] = {}
        """What has been released of each stream. Other threads read it."""
        self._events: list[StreamEvent] = []
        self._touched: dict[Pipeline, None] = {}
        self._urgent: dict[Pipeline, None] = {}
        """Those with news that must be stored before it is published."""
        self._unsaved: OrderedDict[Pipeline, float] = OrderedDict()
        """When each is to be saved, soonest first."""
        self._recertified: set[Pipeline] = set()
        self._lent: set[Pipeline] = set()
        self._history: dict[str, deque[StreamEvent]] = {kind: deque() for kind in MAX_UNSAVED}
        self._retry_at = 0.0
        self._complain = Throttle(logging.ERROR, repeats_after=0)
        self._reserved = self.seq + SEQ_RESERVE
        try:
            with store.transaction(sync=True):
                store.reserve_seq(self._reserved)
        except sqlite3.Error as error:
            raise database.refusal(store.folder, error) from None

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def names(self) -> list[str]:
        """The streams that have been stored."""
        return list(self._names)

    def read(self, name: str) -> StoredStream:
        if name not in self._names:
            return StoredStream(read_journal=partial(self._store.journal, name))
        try:
            return self._store.read(name)
        except sqlite3.Error as error:
            raise database.refusal(self._store.folder, error) from None

    def limit_history(self, history_bytes: float) -> None:
        self._history_bytes = history_bytes

    def retire(self, pipeline: Pipeline) -> None:
        """Store a stream for the last time; it comes back as it is if it is configured again."""
        self.add(pipeline, pipeline.reporter.retire())
        self.views.pop(pipeline.name, None)
        self.save_finally([pipeline])
        self.forget(pipeline)

    def forget(self, pipeline: Pipeline) -> None:
        """Store no more of a pipeline."""
        self._unsaved.pop(pipeline, None)
        self._touched.pop(pipeline, None)
        self._urgent.pop(pipeline, None)
        self._recertified.discard(pipeline)

    def lend(self, pipeline: Pipeline) -> None:
        """Another thread is to use this journal. Bring the store level with it, then leave it alone."""
        if pipeline in self._unsaved:
            self._save([pipeline])
        self._lent.add(pipeline)

    def take_back(self, pipeline: Pipeline) -> None:
        self._lent.discard(pipeline)

    def add(
        self, pipeline: Pipeline, events: list[StreamEvent], changed: bool = False, urgent: bool = False
    ) -> None:
        """Hold a stream's events until `release`. It is stored first if `urgent`, and soon if `changed`."""
        urgent |= pipeline.reporter.take_milestone()
        for event in events:
            if isinstance(event, StatusEvent) and event.heartbeat:
                continue
            self._history[event.kind].append(event)
            if isinstance(event, QualityEvent):
                self._recertified.add(pipeline)
                changed = True
            else:
                urgent = True
        self._events += events
        if changed or urgent:
            self._unsaved.setdefault(pipeline, time.monotonic() + SAVE_AFTER)
        if events or urgent:
            self._touched[pipeline] = None
        if urgent:
            self._urgent[pipeline] = None

    def release(self) -> list[StreamEvent]:
        """Store what is urgent, and give up the events that may now be published."""
        if self._urgent:
            self._save(list(self._urgent))
        elif (
            self.seq > self._reserved - SEQ_RESERVE // 2
            or len(self._history["quality"]) > MAX_UNSAVED["quality"] // 2
        ):
            self._save([])
        self.views.update({pipeline.name: pipeline.view() for pipeline in self._touched})
        events, self._events, self._touched = self._events, [], {}
        return events

    def save_due(self) -> bool:
        """Routine saving, for one slice of time. Return whether all that was due is done."""
        now = time.monotonic()
        while due := [p for p, at in itertools.islice(self._unsaved.items(), BATCH) if at <= now]:
            if not self._save(due):
                break
            if time.monotonic() > now + SLICE:
                return False
        return True

    def save_finally(self, pipelines: list[Pipeline]) -> None:
        """Store streams that take no more samples, with nothing left to replay."""
        self._save(pipelines, final=True)

    def save_history(self) -> None:
        if any(self._history.values()):
            self._save([])

    def try_again_now(self) -> None:
        self._retry_at = 0.0

    def close(self) -> None:
        """Store everything, and hand back the unused `seq`."""
        self.try_again_now()
        if not self._save(list(self._unsaved), final=True, last=True):
            raise RunError(f"stopped, but the latest state is lost: {self.storage_error}")
        self._store.release_space(RELEASED_PAGES)

    def _save(self, pipelines: list[Pipeline], final: bool = False, last: bool = False) -> bool:
        """A failure is reported and nothing more: what was to be saved stays due, and monitoring goes on."""
        now = time.monotonic()
        reserved = self.seq if last else self.seq + SEQ_RESERVE
        try:
            if now >= self._retry_at:
                self._write(
                    pipelines,
                    last or any(pipeline in self._urgent for pipeline in pipelines),
                    reserved,
                    final,
                )
        except (sqlite3.Error, OverflowError) as error:
            self._retry_at = now + RETRY_AFTER
            self._counters["storage_failures"] += 1
            if self.storage_error is None:
                self._complain(f"storage fails: {error}. Monitoring goes on, but a crash would lose state")
            self.storage_error = f"storage fails: {error}"
        for pipeline in pipelines:
            self._urgent.pop(pipeline, None)
        if now < self._retry_at:
            self._trim_history()
            return False
        self._reserved = reserved
        if self.storage_error and pipelines:
            log.info("storage works again")
            self.storage_error = None
        return True

    def _write(self, pipelines: list[Pipeline], sync: bool, reserved: int, final: bool) -> None:
        journals = []
        with self._store.transaction(sync):
            self._store.reserve_seq(reserved)
            for pipeline in pipelines:
                lent = pipeline in self._lent
                if lent and not pipeline.journal.stored:
                    continue
                entry = None if lent else self._entry(pipeline, final)
                latest = pipeline.reporter.certificates.events
                renewed = pipeline in self._recertified or (entry and entry.is_checkpoint) or not latest
                self._store.write(pipeline.name, pipeline.record(final), latest if renewed else None)
                if entry:
                    self._store.append(pipeline.name, entry)
                    journals.append(pipeline.journal)
            for kind, events in self._history.items():
                if events:
                    history.append(self._store.db, kind, events, self._history_bytes)
        for journal in journals:
            journal.saved()
        for pipeline in pipelines:
            self._unsaved.pop(pipeline, None)
            self._recertified.discard(pipeline)
            self._names[pipeline.name] = None
        for events in self._history.values():
            events.clear()

    def _entry(self, pipeline: Pipeline, final: bool) -> JournalEntry | None:
        try:
            if final:
                pipeline.journal.compact(self._store.has_calls(pipeline.name))
            return pipeline.journal.unsaved()
        except Exception as error:
            self._complain(
                f"stream {pipeline.name!r} cannot be stored, and goes on from its stored state", error
            )
            pipeline.fail(error)
            return pipeline.journal.unsaved()

    def _trim_history(self) -> None:
        for kind, events in self._history.items():
            while len(events) > MAX_UNSAVED[kind]:
                events.popleft()
                self._counters["history_dropped"] += 1
