"""Events to ZeroMQ subscribers. One that stalls loses its own events and holds up nobody."""

from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import zmq

from ..config.file import OutputConfig
from ..protocol.events import KINDS, StreamEvent, encode_event, topic
from ..protocol.service import SinkStats, StreamView
from ..transport.sockets import Reactor, SocketGroup

QUEUE_EVENTS = 100_000
QUEUE_BYTES = 2**27
"""Bounds on what is held for a subscriber that does not read."""
MAX_SUBSCRIPTION = 4096
TURN_SUBSCRIPTIONS = 2000
TURN_GREETINGS = 500
LINGER_MS = 1000

_MORE = int(zmq.SNDMORE)
_send = zmq.backend.Socket.send  # without the wrapper, which costs more than the sending


class ZeromqSink:
    """The output side. It greets each new subscriber with the latest state of its topics."""

    name = "zeromq"

    def __init__(
        self, config: OutputConfig, parameters: int, reactor: Reactor, counters: Counter[str]
    ) -> None:
        """`parameters` is the longest θ of any stream, which sets the size of an event."""
        self.stats = SinkStats(up=True)
        self._reactor = reactor
        self._prefixes: set[bytes] = set()
        self._owed: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._sockets = SocketGroup("output", config.curve, reactor, counters)
        self._socket = socket = self._sockets.socket(zmq.XPUB, config.bind, listens=True)
        socket.xpub_verbose, socket.maxmsgsize = True, MAX_SUBSCRIPTION
        socket.sndhwm = min(QUEUE_EVENTS, QUEUE_BYTES // (1000 + 30 * parameters))
        try:
            self.address = self._sockets.attach(socket, config.bind, listens=True)
        except BaseException:
            self._sockets.close()
            raise
        reactor.add(socket, self._read_subscriptions)

    def offer(self, events: Sequence[StreamEvent]) -> None:
        # With no pause between them, ZeroMQ's own thread is woken once and not for each.
        for first, second in [(topic(event), encode_event(event)) for event in events]:
            _send(self._socket, first, _MORE)
            _send(self._socket, second)
        self.stats.delivered += len(events)

    def greet(self, views: Mapping[str, StreamView]) -> bool:
        """Send some of what new subscribers are owed. Return whether that was all."""
        if self._prefixes:
            self._owed.update(dict.fromkeys(_matching(self._prefixes, views)))
            self._prefixes.clear()
        for name, kind in list(islice(self._owed, TURN_GREETINGS)):
            del self._owed[name, kind]
            if view := views.get(name):
                self.offer([event for event in view.events if event.kind == kind])
        return not self._owed

    def close(self) -> None:
        self._reactor.remove(self._socket)
        self._socket.close(linger=LINGER_MS)
        self._sockets.close()

    def _read_subscriptions(self) -> None:
        for _ in range(TURN_SUBSCRIPTIONS):
            try:
                first, *others = self._socket.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
            if first.startswith(b"\x01") and not others:  # a peer can send anything
                self._prefixes.add(first[1:])


def _matching(prefixes: set[bytes], views: Mapping[str, StreamView]) -> Iterator[tuple[str, str]]:
    """The stream and kind of each topic that starts with one of the prefixes."""
    tails = sorted(f"{name}/".encode() for name in views)
    for kind in KINDS:
        head = f"{kind}/".encode()
        for prefix in prefixes:
            if head.startswith(prefix[: len(head)]):
                start = prefix[len(head) :]
                for place in range(bisect_left(tails, start), len(tails)):
                    if not tails[place].startswith(start):
                        break
                    yield tails[place][:-1].decode(), kind
