"""Gathers one stream's samples into calls to its tracker."""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from firmon.core import Settings

from ..protocol.stored import Call, Cursor, Fingerprints
from ..protocol.wire import SampleBatch
from .duplicates import DuplicateCheck

BLOCK_BYTES = 2**20
"""Larger calls gain nothing, leave the processor's cache and keep other streams waiting."""
BLOCK_UPDATES = 32
"""Certificates that one call may bring, for the same reasons."""
BLOCK_WORK = 10**10
"""Multiplications, or about a second. An operator's request waits for the call that is under way."""
BLOCK_CALLS = 64
"""Short calls that make up a block, such as those between frequent gaps."""
CALL_BYTES = 512
"""What a waiting call takes beside its samples."""


class SampleBuffer:
    """Calls `wake` once it holds something that the tracker should see."""

    def __init__(
        self, settings: Settings, cursor: Cursor, fingerprints: Fingerprints | None, wake: Callable[[], None]
    ) -> None:
        self._wake = wake
        self.cursor = cursor
        """The place of the first sample that is not yet in a call."""
        self._u, self._y, self._r = bytearray(), bytearray(), bytearray()
        self.gathered = 0
        """The samples from there on."""
        self._calls: deque[tuple[Call, Cursor]] | None = None
        """None while there are none: an empty deque takes 600 bytes, in each of a fleet's streams."""
        self._queued_bytes = 0
        self._missing = 1
        """The samples that must yet come before the tracker can use any."""
        self.retune(settings, fingerprints)

    def retune(self, settings: Settings, fingerprints: Fingerprints | None) -> None:
        period_bytes = 8 * max(settings.inputs, settings.outputs) * settings.period
        period_work = settings.parameters**2 * settings.period * settings.outputs
        periods = min(BLOCK_BYTES // period_bytes, BLOCK_UPDATES * settings.stride, BLOCK_WORK // period_work)
        self._block = settings.period * max(periods, 1)
        self.duplicates = DuplicateCheck(settings.period, settings.window, settings.outputs, fingerprints)

    @property
    def samples(self) -> int:
        """All that the stream has accepted."""
        return self.cursor.samples + self.gathered

    @property
    def waiting_bytes(self) -> int:
        return self._queued_bytes + len(self._u) + len(self._y) + len(self._r)

    def append(self, batch: SampleBatch) -> None:
        self._u += batch.u
        self._y += batch.y
        self._r += batch.r
        self.gathered += batch.count
        if self.gathered >= self._block:
            self.seal()
        self._missing -= batch.count
        if self._missing <= 0 < self._missing + batch.count:
            self._wake()

    def move(self, call: Call | None = None, **place: object) -> None:
        """The next samples come at another place, given as fields of `Cursor`, and after this call."""
        self.seal()
        self.cursor = replace(self.cursor, **place)
        if call:
            self.duplicates.forget()
            self._queue(call, self.cursor)

    def seal(self) -> None:
        """Make calls of the samples gathered so far."""
        for call, reaches in self._cut():
            self._queue(call, reaches)

    def take(self) -> list[tuple[Call, Cursor]]:
        """About one block of the oldest calls, each with the place that it reaches. Answer with `expect`."""
        if not self._calls:
            return self._cut()  # less than a block, or `append` would have sealed it
        taken, weight = [], 0
        while self._calls and weight < self._block:
            call, _ = item = self._calls.popleft()
            self._queued_bytes -= CALL_BYTES + call.nbytes
            weight += max(call.count if call.verb == "update" else 0, self._block // BLOCK_CALLS + 1)
            taken.append(item)
        self._calls = self._calls or None
        return taken

    def expect(self, samples: int) -> None:
        """Wake when this many samples are here."""
        self._missing = samples - self.gathered
        if self._missing <= 0 or self._calls:
            self._wake()

    def _cut(self) -> list[tuple[Call, Cursor]]:
        total, start = self.gathered, self.cursor
        if not total:
            return []
        signals = memoryview(self._u), memoryview(self._y), memoryview(self._r)
        self._u, self._y, self._r, self.gathered = bytearray(), bytearray(), bytearray(), 0
        self.duplicates.remember(start.samples, signals[1])
        parts, calls = max(total // self._block, 1), []
        for part in range(parts):
            first, end = total * part // parts, total * (part + 1) // parts
            u, y, r = (
                signals
                if parts == 1
                else (x[len(x) * first // total : len(x) * end // total] for x in signals)
            )
            k = None if start.k is None else start.k + end
            self.cursor = replace(start, samples=start.samples + end, k=k)
            calls.append((Call("update", end - first, u, y, r, start.regime), self.cursor))
        return calls

    def _queue(self, call: Call, reaches: Cursor) -> None:
        self._calls = self._calls or deque()
        self._calls.append((call, reaches))
        self._queued_bytes += CALL_BYTES + call.nbytes
        self._wake()
