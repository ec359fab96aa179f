import compileall
import gc
import os
import signal
from pathlib import Path

import pytest

from firmon.core.plants import Loop
from firmon.core.tracker import prepare
from firmon.monitor.transport.receiving import receiver
from support.forked import ForkedDaemon


def pytest_configure(config):
    """Compile once, before any test waits for a daemon."""
    gc.set_threshold(50_000)  # as the commands do: collecting less often saves much time
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # under nohup, commands would inherit the ignoring
    if not hasattr(config, "workerinput"):
        # Each worker has one core. Its BLAS threads would spin while they wait for another.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        # Under PYTHONDONTWRITEBYTECODE, each firmon process would compile the source anew.
        for package in ("core", "monitor"):
            compileall.compile_dir(Path(__file__).parents[1] / package, quiet=2)
        prepare()
        receiver()
        Loop().run(1)


@pytest.fixture
def daemons(tmp_path):
    """Makes a `support.daemon.Daemon` of streams and tables, which is killed when the test ends."""
    made = []

    def make(streams, folder=tmp_path, **tables):
        made.append(ForkedDaemon(folder, streams, **tables))
        return made[-1]

    yield make
    for daemon in made:
        daemon.close()
