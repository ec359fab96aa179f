"""A tracker, and what rebuilds it: a snapshot, then the calls made since.

A slow stream stores its few samples and a fast one only snapshots, so neither writes much. A clean stop
leaves only a snapshot.
"""

import itertools
import random
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from firmon.core import Settings, Tracker
from firmon.core.arrays import Array
from firmon.core.events import Event
from firmon.core.settings import MODEL_SETTINGS

from ..protocol.signals import StreamSettings
from ..protocol.stored import Call, Checkpoint, JournalEntry, ReadJournal, StoredStream
from ..protocol.wire import FLOAT64

LEAST_ALLOWANCE = 32_768
"""Bytes of calls that may follow even the smallest snapshot."""
_TABLES = 256
"""Settings whose plain values are remembered. A fleet's many streams share a few."""

_decode_checkpoint = msgspec.msgpack.Decoder(Checkpoint).decode
_decode_calls = msgspec.msgpack.Decoder(list[Call]).decode


@lru_cache(maxsize=_TABLES)
def model_of(settings: Settings) -> dict[str, Any]:
    """The settings under which alone what was learned holds, as plain values."""
    return settings.model_dump(mode="json", include=set(MODEL_SETTINGS))


def is_same_model(stored: dict[str, Any], model: dict[str, Any]) -> bool:
    """A setting that did not exist when a stream was stored had its default then."""
    return stored == model or all(
        stored.get(key, Settings.model_fields[key].default) == value for key, value in model.items()
    )


def stored_settings(stored: StoredStream) -> Settings:
    """Those under which a stream was last stored."""
    return _settings_from(_decode_checkpoint(stored.read_journal()[0]).settings)


@lru_cache(maxsize=_TABLES)
def _plain(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(Settings.model_fields))


def _settings_from(stored: dict[str, Any]) -> Settings:
    return StreamSettings.of(**{key: stored[key] for key in stored.keys() & StreamSettings.model_fields})


def _allowance(checkpoint: bytes) -> float:
    """The bytes of calls that may follow a checkpoint. Chance keeps a fleet's from falling due together."""
    return max(len(checkpoint), LEAST_ALLOWANCE) * random.uniform(0.5, 1)


def _table(rows: memoryview, count: int) -> Array:
    return np.frombuffer(rows, FLOAT64).reshape(count, -1)


def _perform(tracker: Tracker, call: Call) -> Sequence[Event]:
    match call.verb:
        case "update":
            u, y = _table(call.u, call.count), _table(call.y, call.count)
            return tracker.update(u, y, _table(call.r, call.count) if call.r.nbytes else None, call.regime)
        case "skip" | "excuse":
            return tracker.skip(call.count, excused=call.verb == "excuse")
        case "restart":
            return tracker.restart()
        case "rebaseline":
            return tracker.rebaseline()


def _joined(calls: Iterable[Call]) -> Iterable[Call]:
    """The same calls with adjacent updates as one, which gives the same state much sooner."""
    for (verb, regime), group in itertools.groupby(calls, lambda call: (call.verb, call.regime)):
        run = list(group)
        if verb == "update":
            u, y, r = (memoryview(b"".join(getattr(call, signal) for call in run)) for signal in "uyr")
            run = [Call(verb, sum(call.count for call in run), u, y, r, regime)]
        yield from run


class Journal:
    """Owns a tracker. It is rebuilt when first used, so that a large fleet starts at once."""

    def __init__(self, settings: Settings, read: ReadJournal = tuple, stored: bool = False) -> None:
        self._settings = settings
        self._read, self.stored = read, stored
        self._tracker: Tracker | None = None
        self._tracker_settings = settings
        self._calls: list[msgspec.Raw] | None = [] if stored else None
        """Those not yet stored; None when a snapshot is to be stored in their place."""
        self._allowance = 0.0

    def retune(self, settings: Settings) -> None:
        """Go on under other settings of the same model, from the next `load`."""
        self._settings = settings

    def load(self) -> Tracker:
        if self._tracker is None:
            self._tracker = self._rebuild()
        if self._tracker_settings is not self._settings:
            if self._tracker_settings != self._settings:
                self._tracker, self._calls = Tracker.resume(self._settings, self._tracker.snapshot()), None
            self._tracker_settings = self._settings
        return self._tracker

    def run(self, call: Call) -> Sequence[Event]:
        events = _perform(self.load(), call)
        self._allowance -= 64 + call.nbytes
        if self._allowance < 0:
            self._calls = None
        if self._calls is not None:
            self._calls.append(msgspec.Raw(msgspec.msgpack.encode(call)))
        return events

    def compact(self, calls_stored: bool) -> None:
        """Have a snapshot stored in place of any calls, so that the next start has nothing to replay."""
        if self.stored and (calls_stored or self._calls):
            self.load()
            self._calls = None

    def unsaved(self) -> JournalEntry | None:
        """What the store lacks. Answer with `saved`."""
        if self._calls is not None:
            return JournalEntry(msgspec.msgpack.encode(self._calls), False) if self._calls else None
        return self._checkpoint(self._tracker.snapshot() if self._tracker else None)

    def checkpoint(self) -> JournalEntry:
        """An entry that replaces all those stored."""
        return self._checkpoint(self.load().snapshot())

    def _checkpoint(self, state: bytes | None) -> JournalEntry:
        body = msgspec.msgpack.encode(Checkpoint(_plain(self._tracker_settings), state))
        self._allowance = _allowance(body)
        return JournalEntry(body, True)

    def saved(self) -> None:
        self._calls, self.stored = [], True

    def roll_back(self) -> None:
        """Distrust the tracker, and go on from what was last stored."""
        self._tracker, self._calls = None, [] if self.stored else None

    def start_afresh(self) -> None:
        self.stored = False
        self.roll_back()

    def _rebuild(self) -> Tracker:
        if not self.stored:
            self._tracker_settings = self._settings
            return Tracker.resume(self._settings, None)
        first, *rest = self._read()
        snapshot = _decode_checkpoint(first)
        unchanged = snapshot.settings == _plain(self._settings)
        self._tracker_settings = self._settings if unchanged else _settings_from(snapshot.settings)
        self._allowance = _allowance(first) - sum(map(len, rest))
        tracker = Tracker.resume(self._tracker_settings, snapshot.tracker)
        for call in _joined(call for body in rest for call in _decode_calls(body)):
            _perform(tracker, call)  # its events went out the first time
        return tracker
