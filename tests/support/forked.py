"""`firmon` in a process of its own, forked from one that has done the imports. That saves most of a start.

Tests that give a daemon its own command or environment, and the tools, start the installed program.
"""

import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

from .daemon import Daemon


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preloaded"])
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    with patch.dict(os.environ, PYTHONPATH=path):  # the server does not take this process's `sys.path`
        multiprocessing.forkserver.ensure_running()
    return context


def _run(arguments, log, environment):
    from firmon.monitor.cli import main

    os.environ.clear()
    os.environ.update(environment)
    with open(log, "w") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    main(arguments, "firmon")


class Forked:
    """As much of `Popen` as the tests use. Standard error goes to the file `log`."""

    def __init__(self, arguments, log):
        log.write_text("")
        self.args = list(map(str, arguments))
        self._process = _context().Process(target=_run, args=(self.args, log, dict(os.environ)))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkedDaemon(Daemon):
    def launch(self, **options):
        if options:
            return super().launch(**options)
        (self.state / "addresses.json").unlink(missing_ok=True)
        self.process = Forked(self.arguments, self._log_file)
        return self
