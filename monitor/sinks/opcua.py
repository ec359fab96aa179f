"""The OPC UA output, as the daemon sees it: a child process that is sent lines of JSON.

asyncua is pure Python. In the daemon's process, its start, a large fleet's nodes or a busy client would
hold the interpreter's lock and slow ingestion.
"""

import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, cast

import msgspec

from ..config.outputs import OpcuaConfig
from ..protocol.events import StreamEvent
from ..transport.listening import listen
from .outlet import Outlet, Refusals

ANSWER_SECONDS = 60.0


class OpcuaOutlet(Outlet):
    batch = 1000

    def __init__(self, config: OpcuaConfig) -> None:
        self._config = config
        self._child: subprocess.Popen[bytes] | None = None
        listen(config.bind, "opcua").close()  # so that a port in use stops the daemon's start

    def connect(self) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.opcua_server", self._config.model_dump_json()]
        # A session of its own, or on Windows a process group, keeps Ctrl-C from it. It ends with its input.
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def deliver(self, events: Sequence[StreamEvent]) -> Refusals:
        child = self._child
        assert child
        lines, answers = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        watchdog = threading.Timer(ANSWER_SECONDS, child.kill)  # a pipe has no time-out
        watchdog.daemon = True
        watchdog.start()
        try:
            lines.write(msgspec.json.encode(events) + b"\n")
            lines.flush()
            answered = answers.read(1)
        except OSError:
            answered = b""
        finally:
            watchdog.cancel()
        if not answered:
            raise ConnectionError("the server's process has ended, or did not answer")
        return {}

    def disconnect(self) -> None:
        if child := self._child:
            with suppress(OSError), child:  # closes the pipes, and waits
                child.kill()
            child.wait()
