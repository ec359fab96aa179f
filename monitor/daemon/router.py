"""Takes each message to its stream, or to all those of a scan."""

from collections import Counter
from collections.abc import Container, Mapping

from msgspec import UNSET

from ..logs import Throttle
from ..protocol.wire import (
    SCAN_KEY,
    Frame,
    MalformedError,
    batch_of,
    channels_of,
    check_label,
    check_name,
    decode_samples,
)
from ..stream.arrivals import PATIENCE
from ..stream.clock import Clock
from ..stream.ordering import Sequencer
from .fleet import Fleet
from .scans import ScanSplitter

MAX_IGNORED = 200_000
"""Names that are remembered as not watched here."""
LOGGED_NAME = 300


class Router:
    """The receiver of the daemon's source."""

    def __init__(self, fleet: Fleet, clock: Clock, counters: Counter[str]) -> None:
        self._fleet, self._clock, self._counters = fleet, clock, counters
        self._sequencers: dict[bytes, Sequencer] = {}
        """By topic, those that have had a message of their own."""
        self._ignored: set[bytes] = set()
        self._scans = ScanSplitter(self._admit_column, self._reject)
        self._warn = Throttle()
        self.patience = PATIENCE
        """Seconds for which messages may be gathered before their streams hear of them."""

    @property
    def topics(self) -> Container[bytes]:
        """Those known to name a stream."""
        return self._sequencers

    @property
    def streams(self) -> int:
        return len(self._sequencers) + len(self._ignored)

    @property
    def full(self) -> bool:
        return self._fleet.scheduler.full

    def received(self, size: int) -> None:
        self._fleet.scheduler.received(size)

    def deliver(self, messages: Mapping[bytes, list[Frame]], now: float) -> None:
        """Take the second frames of each topic, in order."""
        for topic, bodies in messages.items():
            if sequencer := self._sequencers.get(topic):
                self._scans.make_way(sequencer, now)
                if sequencer.receive_singles(bodies, now):
                    continue
            for body in bodies:
                try:
                    self._deliver(topic, body, now)
                except MalformedError as error:
                    self.reject(topic, str(error))

    def reject(self, topic: bytes, cause: str) -> None:
        self._reject(topic[:LOGGED_NAME].decode(errors="replace"), cause, 1)

    def hand_over(self, at_once: bool = False) -> None:
        """Give the streams the scans that have been gathered for long enough."""
        self._scans.hand_over(self._clock.now.listened, at_once)

    def forget(self) -> None:
        """Call it before the fleet is configured anew."""
        self._scans.forget(self._clock.now.listened)
        self._sequencers.clear()
        self._ignored.clear()
        self.patience = PATIENCE

    def _deliver(self, topic: bytes, body: Frame, now: float) -> None:
        sequencer = self._sequencers.get(topic)
        if sequencer is None and self._is_ignored(topic) and SCAN_KEY not in body:
            return
        read_r = bool(sequencer and sequencer.channels.instruments)
        message = decode_samples(body, read_r)
        if message.is_scan:
            self._scans.receive(message if read_r or message.r is UNSET else decode_samples(body), now)
        elif sequencer:
            self._scans.make_way(sequencer, now)
            sequencer.receive(message, now)
        else:
            self._open(topic, body, now)

    def _is_ignored(self, topic: bytes) -> bool:
        if topic in self._ignored:
            return True
        ignored = not self._fleet.is_mine(topic.decode(errors="replace"))
        if ignored and len(self._ignored) < MAX_IGNORED and len(topic) <= LOGGED_NAME:
            self._ignored.add(topic)
        return ignored

    def _open(self, topic: bytes, body: Frame, now: float) -> None:
        """A stream's first message. One that is malformed creates no stream."""
        name = check_name(topic.decode(errors="surrogateescape"))
        if not self._fleet.is_mine(name):
            return
        channels = channels_of(self._fleet.settings_for(name))
        message = decode_samples(body, read_r=channels.instruments > 0)
        check_label("run_id", batch_of(message, *channels).run_id or 0)
        sequencer = self._sequencers[topic] = self._fleet.admit(name).sequencer
        self.patience = min(self.patience, sequencer.arrivals.patience)
        self._scans.make_way(sequencer, now)
        sequencer.receive(message, now)

    def _admit_column(self, name: str) -> Sequencer | None:
        if not self._fleet.is_mine(check_name(name)):
            return None
        if max(channels_of(self._fleet.settings_for(name))) > 1:
            raise MalformedError("a scan is for streams of one input, one output and at most one instrument")
        return self._fleet.admit(name).sequencer

    def _reject(self, name: str, cause: str, messages: int) -> None:
        """Count and log messages that were refused."""
        self._counters["rejected"] += messages
        if pipeline := self._fleet.pipelines.get(name):
            pipeline.sequencer.reject(cause, messages)
        self._warn(f"rejected a message for {name[:LOGGED_NAME]!r}: {cause}")
