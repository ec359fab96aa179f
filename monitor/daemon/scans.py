"""Scans, each a sample of many streams, turned into batches of one stream each.

Handing a stream its samples costs the same for one as for twenty. So successive scans of the same streams are
gathered, for longer the more streams they have.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..protocol.wire import (
    FLOAT64,
    NO_SAMPLES,
    Label,
    MalformedError,
    SampleBatch,
    SentSamples,
    names_of,
    scan_of,
)
from ..stream.arrivals import PATIENCE
from ..stream.ordering import Sequencer

SECONDS_PER_STREAM = 50e-6
"""The wait for each stream in a scan. Handing over then takes under a tenth of a core."""
GATHER_BYTES = 2**22
REMEMBERED_BYTES = 2**27
"""What the lists of names that are remembered may take in all."""
NAME_BYTES = 200
"""What a name takes there beside its text."""
GROUP_BYTES = 1000


@dataclass(eq=False)
class _Group:
    """The streams of one list of names, and their scans that have not been handed over."""

    width: int
    members: list[tuple[int, str, Sequencer]] = field(default_factory=list)
    """Those that are watched here, each with its column."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """Names and causes."""
    wait: float = 0.0
    displaced: bool = True
    """Scans of another list have been for some of its streams since its latest."""
    scans: list[SampleBatch] = field(default_factory=list)
    regimes: list[Label] = field(default_factory=list)
    handed: float = -PATIENCE


class ScanSplitter:
    """`admit` gives a name's sequencer, None if it is not watched here, or raises MalformedError."""

    def __init__(
        self, admit: Callable[[str], Sequencer | None], reject: Callable[[str, str, int], None]
    ) -> None:
        self._admit, self._reject = admit, reject
        self._groups: OrderedDict[bytes, _Group] = OrderedDict()
        """By `streams` as it was sent, least recently used first."""
        self._bytes = 0
        self._latest: dict[Sequencer, _Group] = {}
        """The group through which each stream last had a scan."""
        self._gathering: dict[_Group, None] = {}

    def receive(self, message: SentSamples, now: float) -> None:
        """Take a scan. A MalformedError leaves everything as it was."""
        streams = bytes(message.streams)
        group = self._groups.get(streams)
        names = [] if group else names_of(streams)
        scan, regimes = scan_of(message, group.width if group else len(names))
        if not scan.count:
            return
        group = group or self._add_group(streams, names, now)
        self._groups.move_to_end(streams)
        if group.displaced:
            self._claim(group, now)
        if group.scans and not (_follows(group.scans[-1], scan) and regimes == group.regimes):
            self._hand_over(group, now)
        group.scans.append(scan)
        group.regimes = regimes
        self._gathering[group] = None
        if now >= group.handed + group.wait or len(group.scans) * len(scan.y) >= GATHER_BYTES:
            self._hand_over(group, now)

    def make_way(self, sequencer: Sequencer, now: float) -> None:
        """A message for this stream alone must not overtake its scans."""
        if (group := self._latest.get(sequencer)) and group.scans:
            self._hand_over(group, now)

    def hand_over(self, now: float, at_once: bool = False) -> None:
        """Give the streams the scans that have waited long enough."""
        for group in [g for g in self._gathering if at_once or now >= g.handed + g.wait]:
            self._hand_over(group, now)

    def forget(self, now: float) -> None:
        """The streams are about to change."""
        self.hand_over(now, at_once=True)
        self._groups.clear()
        self._latest.clear()
        self._bytes = 0

    def _add_group(self, streams: bytes, names: list[str], now: float) -> _Group:
        group = self._groups[streams] = _Group(len(names))
        for column, name in enumerate(names):
            try:
                if sequencer := self._admit(name):
                    group.members.append((column, name, sequencer))
            except MalformedError as error:
                group.refused.append((name, str(error)))
        patience = min((sequencer.arrivals.patience for _, _, sequencer in group.members), default=PATIENCE)
        group.wait = min(SECONDS_PER_STREAM * len(group.members), patience)
        self._bytes += _size(streams, group)
        while self._bytes > REMEMBERED_BYTES and len(self._groups) > 1:
            self._drop_oldest(now)
        return group

    def _drop_oldest(self, now: float) -> None:
        streams, group = self._groups.popitem(last=False)
        self._bytes -= _size(streams, group)
        if group.scans:
            self._hand_over(group, now)
        for _, _, sequencer in group.members:
            if self._latest.get(sequencer) is group:
                del self._latest[sequencer]

    def _claim(self, group: _Group, now: float) -> None:
        """Scans of other lists that share streams with this one go first."""
        for _, _, sequencer in group.members:
            other = self._latest.get(sequencer, group)
            if other is not group:
                self.make_way(sequencer, now)
                other.displaced = True
            self._latest[sequencer] = group
        group.displaced = False

    def _hand_over(self, group: _Group, now: float) -> None:
        scans, first, regimes = group.scans, group.scans[0], group.regimes
        group.scans, group.handed = [], now
        del self._gathering[group]
        count = sum(scan.count for scan in scans)
        u = _by_stream([scan.u for scan in scans], count)
        y = _by_stream([scan.y for scan in scans], count)
        r = _by_stream([scan.r for scan in scans], count) if len(first.r) else None
        size, k, run_id, per_message = 8 * count, first.k, first.run_id, first.count
        for column, name, sequencer in group.members:
            own = slice(size * column, size * (column + 1))
            batch = SampleBatch(
                count, u[own], y[own], NO_SAMPLES, k, run_id, regimes[column] if regimes else None
            )
            try:
                if sequencer.channels.instruments:
                    if r is None:
                        raise MalformedError("the scan has no r, but the stream has instruments = 1")
                    batch.r = r[own]
                elif r is not None:
                    sequencer.note_ignored_r()
                sequencer.add(batch, per_message, now)
            except MalformedError as error:
                self._reject(name, str(error), len(scans))
        for name, cause in group.refused:
            self._reject(name, cause, len(scans))


def _size(streams: bytes, group: _Group) -> int:
    return 2 * len(streams) + NAME_BYTES * group.width + GROUP_BYTES


def _follows(earlier: SampleBatch, later: SampleBatch) -> bool:
    k = None if earlier.k is None else earlier.k + earlier.count
    return later.k == k and later.run_id == earlier.run_id and bool(len(later.r)) == bool(len(earlier.r))


def _by_stream(parts: list[memoryview], count: int) -> bytes:
    """Rows of samples, rearranged so that each stream's lie together."""
    return np.frombuffer(b"".join(parts), FLOAT64).reshape(count, -1).T.tobytes()
