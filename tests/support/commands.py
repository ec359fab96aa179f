"""A command that runs beside the test."""

import os
import subprocess
from contextlib import contextmanager

from .daemon import FIRMON


@contextmanager
def started(*arguments, program=FIRMON, environment=None, **options):
    """With its output on text pipes. It is killed at the end of the block, if it still runs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | (environment or {})
    with subprocess.Popen([program, *map(str, arguments)], env=environment, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def line_with(process, text):
    """The next line of its output that holds the text."""
    line = next((line for line in process.stdout if text in line), None)
    assert line, process.stderr.read()
    return line
