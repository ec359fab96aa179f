"""Finding outside programs, giving them a port, and waiting for them."""

import itertools
import os
import shutil
import socket
import time
from contextlib import suppress

import pytest
import zmq

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.cycle(range(20_000 + _WORKER % 120 * 100, 32_768)[:100])


def program(*names):
    """The path of the first of these on PATH. Without one the test is skipped, or fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")


def free_port():
    """It lies below the ports that the system picks by itself, in a range that no other worker uses."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as probe:
            return probe.getsockname()[1]


def bind_when_free(zmq_socket, address):
    """ZeroMQ lets go of a port some time after its socket was closed."""

    def binds():
        with suppress(zmq.ZMQError):
            return zmq_socket.bind(address)

    wait_for(binds)


def wait_for(condition, timeout=30):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result
