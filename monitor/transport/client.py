"""The two ends that talk to a daemon: a publisher of samples and a subscriber to events."""

import math
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import zmq

from firmon.core.arrays import Array

from ..config.curve import read_key
from ..config.hosts import bindable, is_exposed
from ..errors import InputError, RunError
from ..protocol import wire
from ..protocol.events import VERSION, StreamEvent, decode_event

SCAN_LABEL = "scan"
QUEUE = 1000
"""Messages that may wait for a peer."""
SILENCE = 30.0
"""Seconds without an event after which a subscriber connects anew, in case the link is half open."""


def secure_client(socket: zmq.Socket[bytes], key_file: Path | str, server_key_file: Path | str) -> None:
    """Make a socket a CURVE client of the daemon. Call it before `bind` or `connect`."""
    try:
        socket.curve_secretkey = read_key(Path(key_file), "secret")
        socket.curve_publickey = read_key(Path(key_file), "public")
        socket.curve_serverkey = read_key(Path(server_key_file), "public")
    except ValueError as error:
        raise InputError(str(error)) from None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A ZeroMQ address, and the CURVE keys with which to be the daemon's client there."""

    address: str
    bind: bool = False
    key_file: Path | None = None
    server_key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.bind and is_exposed(self.address) and self.key_file is None:
            raise InputError(f"listening on {self.address}, off loopback, needs --key and --server-key")

    def open(self, context: zmq.Context[zmq.Socket[bytes]], kind: int, sndhwm: int) -> zmq.Socket[bytes]:
        socket = context.socket(kind)
        socket.linger, socket.sndhwm, socket.rcvhwm = 0, sndhwm, QUEUE
        socket.ipv6 = "[" in self.address
        socket.immediate = kind == zmq.XPUB
        try:
            if self.key_file and self.server_key_file:
                secure_client(socket, self.key_file, self.server_key_file)
            if self.bind:
                socket.bind(bindable(self.address))
            else:
                socket.connect(self.address)
        except zmq.ZMQError as error:
            socket.close()
            failure = InputError if error.errno in (zmq.EINVAL, zmq.EPROTONOSUPPORT) else RunError
            verb = "bind" if self.bind else "connect to"
            raise failure(f"cannot {verb} {self.address}: {zmq.strerror(error.errno or 0)}") from None
        return socket


class Publisher:
    """Sends samples, with their index and a run's identity, and counts those that nobody could take."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = endpoint.open(self._context, zmq.XPUB, QUEUE)
        self._socket.setsockopt(zmq.XPUB_NODROP, 1)
        self._subscriptions: set[bytes] = set()
        self._next: dict[str | tuple[str, ...], int] = {}
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.run_id = uuid.uuid4().hex[:12]
        self.lost = 0
        """Samples that `send` gave up on."""

    def wait(self, stream: str, timeout: float = math.inf) -> bool:
        """Whether a subscriber to `stream` is there, or comes within `timeout` seconds."""
        name, deadline = stream.encode(), time.monotonic() + timeout
        while True:
            while self._socket.poll(0):
                frame = self._socket.recv()
                if frame[:1] == b"\1":
                    self._subscriptions.add(frame[1:])
                elif frame[:1] == b"\0":
                    self._subscriptions.discard(frame[1:])
            if any(name[:length] in self._subscriptions for length in range(len(name) + 1)):
                return True
            if not self._socket.poll(_slice(deadline)) and time.monotonic() >= deadline:
                return False

    def send(
        self,
        stream: str,
        u: Array,
        y: Array,
        *,
        r: Array | None = None,
        regime: wire.Label = None,
        k: int | None = None,
        t: float | None = None,
        timeout: float = math.inf,
    ) -> bool:
        """Send one message, waiting at most `timeout` seconds for a subscriber and for room in its queue.

        `k` defaults to the index after the stream's last samples, sent or lost, so a loss shows as a gap.
        """
        k = self._advance(stream, k, len(y))
        body = wire.encode_samples(u, y, k, t, self.run_id, r=r, regime=regime)
        return self._send(stream, body, len(y), timeout)

    def send_scan(
        self,
        streams: Sequence[str],
        u: Array,
        y: Array,
        *,
        r: Array | None = None,
        regime: wire.Label | Sequence[wire.Label] = None,
        k: int | None = None,
        t: float | None = None,
        timeout: float = math.inf,
    ) -> bool:
        """As `send`, for many one-input, one-output streams in one message. Signals are (samples, streams).

        `regime` is one for all or a list. `k` defaults to the index after the last scan of these streams.
        """
        k = self._advance(tuple(streams), k, len(y))
        body = wire.encode_samples(u, y, k, t, self.run_id, r=r, regime=regime, streams=streams)
        return self._send(SCAN_LABEL, body, y.size, timeout)

    def _advance(self, counted: str | tuple[str, ...], k: int | None, samples: int) -> int:
        k = self._next.get(counted, 0) if k is None else k
        self._next[counted] = k + samples
        return k

    def _send(self, topic: str, body: bytes, samples: int, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self.wait(topic, deadline - time.monotonic()):
            self._socket.sndtimeo = _slice(deadline)
            try:
                self._socket.send_multipart([topic.encode(), body])
                return True
            except zmq.Again:
                if time.monotonic() >= deadline:
                    break
        self.lost += samples
        return False

    def close(self, linger: float = 1.0) -> None:
        """Give queued messages `linger` seconds to leave; `math.inf` waits until all have."""
        self._context.destroy(linger=-1 if linger == math.inf else round(1000 * linger))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscriber:
    """Receives the events whose topic, `KIND/STREAM/`, starts with one of `topics`."""

    def __init__(self, endpoint: Endpoint, topics: Sequence[str] = ("",)) -> None:
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._endpoint, self._topics, self._heard = endpoint, topics, 0.0
        self._connect()

    def receive(self, timeout: float) -> StreamEvent | None:
        """The next event, or None after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not self._socket.poll(_slice(deadline)):
            if time.monotonic() - self._heard > SILENCE:
                self._socket.close()
                self._connect()
            if time.monotonic() >= deadline:
                return None
        self._heard = time.monotonic()
        with suppress(msgspec.DecodeError):
            event = decode_event(self._socket.recv_multipart()[-1])
            if event.v == VERSION:
                return event
        raise InputError(
            f"{self._endpoint.address} sends no firmon events; connect to a daemon's output.bind"
        )

    def close(self) -> None:
        self._context.destroy()

    def _connect(self) -> None:
        self._socket = self._endpoint.open(self._context, zmq.SUB, 0)
        for topic in self._topics:
            self._socket.subscribe(topic)
        self._heard = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _slice(deadline: float) -> int:
    """Milliseconds for the next wait: until the deadline, but a quarter of a second at most."""
    return math.ceil(1000 * min(max(deadline - time.monotonic(), 0), 0.25))
