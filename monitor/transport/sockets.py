"""What the daemon's two ZeroMQ sides share: waiting on sockets, binding, and admitting peers."""

from collections import Counter
from collections.abc import Callable

import zmq

from ..config.curve import CurveConfig
from ..errors import RunError
from ..logs import Throttle

Socket = zmq.Socket[bytes]

ZAP_ENFORCE_DOMAIN = 93
"""pyzmq lists this option only in draft builds, but libzmq 4.3 always has it."""


class Reactor:
    """Calls a socket's handler when it has something to read."""

    def __init__(self) -> None:
        self._poller = zmq.Poller()
        self._handlers: dict[Socket | int, Callable[[], object]] = {}

    def add(self, socket: Socket | int, handler: Callable[[], object]) -> None:
        self._poller.register(socket, zmq.POLLIN)
        self._handlers[socket] = handler

    def remove(self, socket: Socket | int) -> None:
        self._poller.unregister(socket)
        del self._handlers[socket]

    def wait(self, seconds: float) -> list[Callable[[], object]]:
        """The handlers to call."""
        return [self._handlers[socket] for socket, _ in self._poller.poll(int(1000 * seconds))]


class SocketGroup:
    """The input's or the output's sockets. Their own context gives them their own allow-list and ports.

    It answers ZeroMQ's authentication requests (RFC 27) on the daemon's loop. With no answer, nobody gets in.
    """

    def __init__(
        self, name: str, curve: CurveConfig | None, reactor: Reactor, counters: Counter[str]
    ) -> None:
        self._name, self._curve, self._reactor, self._counters = name, curve, reactor, counters
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.max_sockets = 8192
        self._warn = Throttle()
        self.authenticator = self._context.socket(zmq.REP)
        self.authenticator.linger = 0
        self.authenticator.bind("inproc://zeromq.zap.01")
        reactor.add(self.authenticator, self._answer)

    def socket(self, kind: int, address: str, listens: bool) -> Socket:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.ipv6 = address.startswith("tcp://[")
        # TCP finds a vanished peer. ZMTP heartbeats would too, but they abort a process whose queue is full.
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 20
        socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 5, 4
        if self._curve:
            self._curve.secure_server(socket)
        if self._curve or listens:
            # A domain also shuts out ZMTP 1, as which a web page's request to a loopback port could pass.
            socket.zap_domain = b"firmon"
            socket.set(ZAP_ENFORCE_DOMAIN, 1)
        return socket

    def attach(self, socket: Socket, address: str, listens: bool) -> str:
        """Bind or connect. Return the address, with the port that was chosen."""
        try:
            (socket.bind if listens else socket.connect)(address)
        except zmq.ZMQError as error:
            verb, key = ("listen on", "bind") if listens else ("connect to", "connect")
            cause = zmq.strerror(error.errno or 0)
            raise RunError(f"cannot {verb} {self._name}.{key} {address}: {cause}") from None
        return socket.getsockopt_string(zmq.LAST_ENDPOINT) if listens else address

    def close(self) -> None:
        self._reactor.remove(self.authenticator)
        self._context.destroy()

    def _answer(self) -> None:
        version, request, _domain, address, _identity, mechanism, *keys = self.authenticator.recv_multipart()
        admitted = self._curve is None or (mechanism == b"CURVE" and self._curve.admits(keys[0]))
        if not admitted:
            self._counters["peers_refused"] += 1
            self._warn(f"refused a peer at {address.decode()}: its key is not in {self._name}.curve.allow")
        self.authenticator.send_multipart([version, request, b"200" if admitted else b"400", b"", b"", b""])
