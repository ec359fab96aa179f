"""Only listed CURVE clients get anything from the daemon or into it."""

from collections import Counter
from contextlib import suppress
from functools import partial
from socket import create_connection

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from firmon.monitor.config.curve import CurveConfig, write_keys
from firmon.monitor.protocol.wire import encode_samples
from firmon.monitor.transport.client import secure_client
from firmon.monitor.transport.sockets import Reactor, SocketGroup
from support.daemon import ANY_PORT, Feed
from support.programs import bind_when_free, free_port

STREAMS = {"a": {"period": 8, "order": 2}}
FAILURES = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_DISCONNECTED


@pytest.fixture
def key(tmp_path):
    """Secures a socket as the named client."""
    for name in ("daemon", "allowed/friend", "stranger"):
        write_keys(tmp_path / name)
    return lambda name: partial(
        secure_client, key_file=tmp_path / f"{name}.key_secret", server_key_file=tmp_path / "daemon.key"
    )


def is_turned_away(socket, prepare, attach):
    """Waits for the handshake to fail, having tried to send and to subscribe."""
    prepare(socket)
    monitor = socket.get_monitor_socket(FAILURES)
    monitor.rcvtimeo = 30_000
    attach()
    if socket.type == zmq.SUB:
        socket.subscribe(b"")
    else:
        socket.send_multipart([b"a", encode_samples([1.0] * 100, [1.0] * 100)])
    recv_monitor_message(monitor)
    socket.disable_monitor()
    monitor.close(linger=0)
    silent = not socket.poll(0)
    socket.close(linger=0)
    return silent


def test_both_sides_admit_only_listed_keys_until_they_are_revoked(daemons, key, tmp_path):
    curve, connect = {"key_file": "daemon.key_secret", "allow": "allowed"}, f"tcp://127.0.0.1:{free_port()}"
    tables = {
        "input": {"bind": ANY_PORT, "connect": connect, "curve": curve},
        "output": {"bind": ANY_PORT, "curve": curve},
    }
    daemon, friend = daemons(STREAMS, **tables).start(), key("allowed/friend")
    events, addresses = daemon.listen(prepare=friend), daemon.addresses
    for prepare in (lambda socket: None, key("stranger")):
        for kind, address in ((zmq.SUB, addresses["output"]), (zmq.XPUB, addresses["input"][0])):
            socket = daemon.socket(kind)
            assert is_turned_away(socket, prepare, partial(socket.connect, address))
    socket = daemon.socket(zmq.XPUB)
    assert is_turned_away(socket, key("stranger"), partial(socket.bind, connect))
    assert "not in input.curve.allow" in daemon.log

    daemon.feed(friend).send("a", [1.0], [1.0])
    friend(socket := daemon.socket(zmq.XPUB))
    bind_when_free(socket, connect)
    socket.recv()
    Feed(socket).send("a", [1.0], [1.0])
    events.status("a", samples=2)

    (tmp_path / "allowed" / "friend.key").unlink()
    assert daemon.reload(STREAMS, **tables)
    assert socket.recv() == b"\x00"  # the open connection is dropped
    socket = daemon.socket(zmq.SUB)
    assert is_turned_away(socket, friend, partial(socket.connect, daemon.addresses["output"]))
    assert (tmp_path / "daemon.key_secret").read_text().split('"')[3] not in daemon.log


@pytest.mark.parametrize("kind", [zmq.SUB, zmq.XPUB])
def test_nobody_gets_in_when_the_authenticator_has_stopped(key, tmp_path, kind):
    curve = CurveConfig(key_file=tmp_path / "daemon.key_secret", allow=tmp_path / "allowed")
    side = SocketGroup("input", curve, Reactor(), Counter())
    server = side.socket(kind, ANY_PORT, listens=True)
    if kind == zmq.SUB:
        server.subscribe(b"")
    address = side.attach(server, ANY_PORT, listens=True)
    side.authenticator.unbind("inproc://zeromq.zap.01")
    with zmq.Context() as context:
        for prepare in (lambda socket: None, key("stranger"), key("allowed/friend")):
            client = context.socket(zmq.XPUB if kind == zmq.SUB else zmq.SUB)
            assert is_turned_away(client, prepare, partial(client.connect, address))
    assert not server.poll(0)
    side.close()


def test_an_http_request_to_a_plain_loopback_port_injects_nothing(daemons):
    daemon = daemons(STREAMS).start()
    events, body = daemon.listen(), encode_samples([1.0] * 2, [1.0] * 2)
    # Read as ZMTP 1, "P" is the length of an identity, and a message follows it.
    request = b"POST /".ljust(81, b"x") + b"\x02\x01a" + bytes([len(body) + 1, 0]) + body
    with create_connection(("127.0.0.1", daemon.addresses["input"][0].rsplit(":")[-1]), 30) as peer:
        peer.sendall(request)
        with suppress(ConnectionResetError):
            while peer.recv(999):
                pass
    daemon.feed().send("a", [1.0], [1.0])
    events.status("a", samples=1)
