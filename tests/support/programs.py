"""Finding outside programs, giving them a port, and waiting for them."""

import os
import shutil
import socket
import time

import pytest


def program(*names):
    """The path of the first of these on PATH. Without one the test is skipped, or fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, timeout=30):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result
