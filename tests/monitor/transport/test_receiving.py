"""Both ways to receive give each message as it was sent."""

import random
import signal

import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from firmon.monitor.transport.receiving import receiver, through_pyzmq

BOTH = pytest.mark.parametrize("way", [receiver, lambda: through_pyzmq], ids=["usual", "pyzmq"])
frames = st.sampled_from([0, 1, 5, 33, 34, 255, 256, 70_000]).map(
    lambda size: random.Random(size).randbytes(size)
)


@pytest.fixture(scope="module")
def pair():
    with zmq.Context() as context, context.socket(zmq.PAIR) as one, context.socket(zmq.PAIR) as other:
        one.bind("inproc://pair")
        other.connect("inproc://pair")
        yield one, other


@BOTH
@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    messages=st.lists(st.lists(frames, min_size=1, max_size=5), max_size=12),
    most=st.integers(1, 20),
    enough_bytes=st.sampled_from([6, 40, 300, 2**19]),
)
def test_each_message_ends_where_it_did(pair, way, messages, most, enough_bytes):
    expected, found = [], []
    for message in messages:
        pair[0].send_multipart(message)
        expected += message if len(message) == 2 else [message[0], min(len(message), 3)]
    while True:
        received, size = way()(pair[1], most, enough_bytes)
        found += received
        assert len(received) <= 2 * most
        assert sum(len(frame) for frame in received[:-2] if isinstance(frame, bytes)) < enough_bytes
        if len(received) < 2 * most and size < enough_bytes:
            break
    assert found == expected


@BOTH
def test_signals_split_no_message(pair, way):
    earlier = signal.signal(signal.SIGVTALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4, 1e-4)
    try:
        for _ in range(40):
            for _ in range(500):
                pair[0].send_multipart([b"name", b"body"])
            assert way()(pair[1], 1000, 2**19)[0] == [b"name", b"body"] * 500
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def test_a_pyzmq_that_hides_libzmq_is_used_as_it_is(monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda path: object())
    assert receiver.__wrapped__() is through_pyzmq
