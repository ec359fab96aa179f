"""Samples from ZeroMQ publishers: one SUB socket an address, each rebuilt when it stops working."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from typing import Protocol

import zmq
from zmq.utils.monitor import parse_monitor_message

from ..config.file import InputConfig
from ..errors import RunError
from ..logs import Throttle
from ..protocol.wire import SCAN_KEY, Frame
from ..stream.arrivals import ArrivalTimer
from ..stream.clock import Clock
from ..transport.receiving import receiver
from ..transport.sockets import Reactor, SocketGroup

TURN_MESSAGES = 1000
TURN_BYTES = 2**19
"""What one socket may deliver before the others get a turn."""
SMALL_BYTES = 128
"""Up to this size messages come by the million."""
CROWD_STREAMS, CROWD_RATE = 200, 5000
"""Above these, in streams and messages a second, messages are gathered for a while. Each stream's state has
left the processor's cache by its next message, and fetching it costs several times as much as the message."""
GATHER_MESSAGES, GATHER_BYTES = 16, 2**24
"""At most so many for each stream, and so much in all."""
FRAME_MARGIN = 4
"""A frame this many times over the limit is not even read: ZeroMQ drops the connection."""
QUEUE_BYTES = 2**29
"""Messages so large that a full queue would pass this are dropped under overload, not left queued."""
RETRY_WITHIN = 0.5
"""Seconds in which ZeroMQ shows that it is reconnecting, if it is."""
LONGEST_SILENCE = 600.0
_MISFRAMED = {1: "it has one frame, not the name and the samples as two", 3: "it has more than two frames"}


class Receiver(Protocol):
    def deliver(self, messages: Mapping[bytes, list[Frame]], now: float) -> None: ...

    @property
    def topics(self) -> Container[bytes]: ...

    @property
    def streams(self) -> int: ...

    @property
    def patience(self) -> float: ...

    @property
    def full(self) -> bool: ...

    def reject(self, topic: bytes, cause: str) -> None: ...

    def received(self, size: int) -> None: ...


class ZeromqSource:
    """The input side."""

    def __init__(
        self, config: InputConfig, receiver: Receiver, clock: Clock, reactor: Reactor, counters: Counter[str]
    ) -> None:
        self.config, self.receiver, self.reactor, self.counters = config, receiver, reactor, counters
        self.sockets = SocketGroup("input", config.curve, reactor, counters)
        self.warn = Throttle()
        self._clock = clock
        self.delivered = False
        """Messages have come in this turn of the loop."""
        self.behind = False
        """The latest pass over the sockets ended with more messages queued."""
        self.held_back = False
        """The latest pass left messages unread, as the receiver was full."""
        self.gathered: defaultdict[bytes, list[Frame]] = defaultdict(list)
        self._messages = self._bytes = 0
        self._rate, self._handed = 0.0, self.now
        self._links: list[_Link] = []
        try:
            for address in config.bind:
                self._links.append(_Link(self, address, listens=True))
            for address in config.publishers:
                self._links.append(_Link(self, address, listens=False))
        except BaseException:
            self.close()
            raise

    @property
    def addresses(self) -> list[str]:
        """Those bound, then those connected to."""
        return [link.address for link in self._links]

    @property
    def now(self) -> float:
        """The time to give to arrivals."""
        return self._clock.now.listened

    def begin_turn(self) -> None:
        self.delivered = False

    def begin_pass(self) -> None:
        self.behind = self.held_back = False

    def hold_back(self) -> None:
        self.held_back = True

    def count(self, messages: int, size: int, more_queued: bool) -> None:
        """A socket has been read."""
        self.delivered = True
        self.behind |= more_queued
        self._messages, self._bytes = self._messages + messages, self._bytes + size
        self.hand_over()

    def deliver_scan(self, label: bytes, body: Frame) -> None:
        """It may be for any stream, so it must keep its place among all messages."""
        self.hand_over(at_once=True)
        self.receiver.deliver({label: [body]}, self.now)

    def reject(self, topic: bytes, cause: str) -> None:
        """Earlier messages go first: one of them may create the stream that this one is counted against."""
        if topic in self.gathered:
            self.receiver.deliver({topic: self.gathered.pop(topic)}, self.now)
        self.receiver.reject(topic, cause)

    def hand_over(self, at_once: bool = False) -> None:
        """Give the receiver what has been gathered, unless more for the same streams will soon be here."""
        waited, few = self.now - self._handed, self._messages < GATHER_MESSAGES * len(self.gathered)
        rate = self._rate * math.exp(-waited) + self._messages
        crowded = rate > CROWD_RATE and self.receiver.streams > CROWD_STREAMS
        if not at_once and few and crowded and waited < self.receiver.patience and self._bytes < GATHER_BYTES:
            return
        self.receiver.deliver(self.gathered, self.now)
        self.receiver.received(self._bytes)
        self.gathered.clear()
        self.counters["messages"] += self._messages
        self._rate, self._handed, self._messages, self._bytes = rate, self.now, 0, 0

    def tend(self) -> None:
        self.hand_over()
        for link in self._links:
            link.tend()

    def close(self) -> None:
        self.hand_over(at_once=True)
        for link in self._links:
            link.close()
        self._links.clear()
        self.sockets.close()


class _Link:
    def __init__(self, source: ZeromqSource, address: str, listens: bool) -> None:
        self._source, self.address, self._listens = source, address, listens
        self._limit = source.config.max_message_megabytes * 2**20
        self._large = min(QUEUE_BYTES // source.config.queue, self._limit)
        self._saw_large = False
        self._arrivals = ArrivalTimer(source.now)
        self._backoff, self._receive = 1, receiver()
        self._open()

    def _open(self) -> None:
        source = self._source
        self._socket = socket = source.sockets.socket(zmq.SUB, self.address, self._listens)
        socket.rcvhwm, socket.maxmsgsize = source.config.queue, FRAME_MARGIN * self._limit
        socket.backlog = 1024
        socket.subscribe(
            b""
        )  # prefixes cannot express names or globs, and a misspelt name should be reported
        self._connected_at: float | None = None
        self._lost_at: float | None = None
        self._monitor = socket.get_monitor_socket(
            zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
        )
        source.reactor.add(socket, self._drain)
        source.reactor.add(self._monitor, self._note)
        try:
            self.address = source.sockets.attach(socket, self.address, self._listens)
        except RunError:
            self.close()
            raise

    def close(self) -> None:
        self._socket.disable_monitor()
        for socket in (self._monitor, self._socket):
            self._source.reactor.remove(socket)
            socket.close(linger=0)

    def tend(self) -> None:
        """Rebuild a connection that ZeroMQ has given up, or that has been silent for very long."""
        source = self._source
        if self._lost_at is not None and source.now > self._lost_at + RETRY_WITHIN:
            cause = "a frame far over input.max_message_megabytes, or a peer with other CURVE settings"
            counter = "connections_broken"
        elif self._connected_at is not None and self._silent_for_long(self._connected_at):
            cause, counter = "it has been silent for long", "connections_silent"
            self._backoff = min(2 * self._backoff, 64)
        else:
            return
        if not self._socket.poll(0):
            source.counters[counter] += 1
            source.warn(f"connecting to {self.address} again: {cause}")
            self.close()
            self._open()

    def _silent_for_long(self, connected_at: float) -> bool:
        limit = min(3 * self._backoff * self._arrivals.timeout, max(LONGEST_SILENCE, self._arrivals.timeout))
        return self._source.now - max(self._arrivals.heard, connected_at) > limit

    def _note(self) -> None:
        event = parse_monitor_message(self._monitor.recv_multipart())["event"]
        if event == zmq.EVENT_DISCONNECTED:
            self._source.counters["disconnects"] += 1
        if not self._listens:  # else it is the publisher that connects again
            self._connected_at = self._source.now if event == zmq.EVENT_CONNECTED else None
            self._lost_at = self._source.now if event == zmq.EVENT_DISCONNECTED else None

    def _drain(self) -> None:
        source = self._source
        full = source.receiver.full
        if full and not self._saw_large:
            source.hold_back()
            return
        received, size = self._receive(self._socket, TURN_MESSAGES, TURN_BYTES)
        self._saw_large, count, earlier_of = False, len(received) // 2, source.gathered.get
        for topic, body in zip(received[::2], received[1::2], strict=True):
            if type(body) is bytes and len(body) <= SMALL_BYTES and (earlier := earlier_of(topic)):
                earlier.append(body)
            else:
                self._take_other(topic, body, full)
        if count:
            self._backoff = 1
            source.count(count, size, more_queued=count == TURN_MESSAGES or size >= TURN_BYTES)
            self._arrivals.arrive(source.now)

    def _take_other(self, topic: bytes, body: bytes | int, full: bool) -> None:
        """Any message but a small one that joins others of its topic."""
        source = self._source
        if isinstance(body, int):
            source.reject(topic, _MISFRAMED[body])
        elif len(body) > self._large and not self._takes_large(topic, len(body), full):
            return
        elif topic in source.receiver.topics or SCAN_KEY not in body:
            source.gathered[topic].append(body)
        else:
            source.deliver_scan(topic, body)

    def _takes_large(self, topic: bytes, size: int, full: bool) -> bool:
        self._saw_large = True
        if size > self._limit:
            self._source.reject(topic, f"it is larger than input.max_message_megabytes ({self._limit >> 20})")
            return False
        if full:
            self._source.counters["shed"] += 1
            self._source.warn(f"overloaded: dropping large messages from {self.address}")
        return not full
