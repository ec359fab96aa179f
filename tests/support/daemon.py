"""The real `firmon run` on free loopback ports, and plain ZeroMQ peers for it."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import msgpack
import zmq

from firmon.monitor.protocol.wire import encode_samples

from .programs import wait_for

FIRMON = str(Path(sys.executable).with_name("firmon"))
ANY_PORT = "tcp://127.0.0.1:*"


def firmon(*arguments, **options):
    """Run a command to its end."""
    command = [FIRMON, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def toml(value):
    """A value as inline TOML."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, default=str)


def write_config(path, streams, **tables):
    """A configuration on free ports, unless its tables name others."""
    tables = {
        "input": {"bind": ANY_PORT},
        "output": {"bind": ANY_PORT},
        "http": {"bind": "127.0.0.1:0"},
    } | tables
    path.write_text("".join(f"{k} = {toml(v)}\n" for k, v in (tables | {"streams": streams}).items()))
    return path


class Daemon:
    """`Daemon(folder, {"a": {"period": 64, "order": 8}}, webhook=[...]).start()`; keywords are tables."""

    def __init__(self, folder, streams, shard="0/1", **tables):
        folder.mkdir(exist_ok=True)
        index, count = shard.split("/")
        self.config = write_config(folder / "firmon.toml", streams, **tables)
        self.state = folder / "state" / (f"shard-{index}-of-{count}" if count != "1" else "")
        self.arguments = ["run", self.config, "--shard", shard]
        self._log_file = folder / f"daemon-{index}.log"
        self._context = zmq.Context()
        self._sockets = []
        self.process = None

    def launch(self, command=(FIRMON,), **options):
        (self.state / "addresses.json").unlink(missing_ok=True)
        with self._log_file.open("w") as log:
            self.process = subprocess.Popen([*command, *self.arguments], stderr=log, **options)
        return self

    def ready(self):
        wait_for(lambda: (self.state / "addresses.json").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def start(self, **options):
        """Keywords go to `Popen`."""
        return self.launch(**options).ready()

    def stop(self, how=signal.SIGTERM, timeout=30):
        """Return the exit status."""
        self.process.send_signal(how)
        return self.process.wait(timeout)

    def reload(self, streams, **tables):
        """Rewrite the configuration, and return whether the daemon took it."""
        before = len(self.log)
        write_config(self.config, streams, **tables)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reload" in self.log[before:] and "INFO ready:" in self.log[before:])
        return "reloaded" in self.log[before:]

    def close(self):
        if self.process:
            self.stop(signal.SIGKILL)
        self._context.destroy(linger=0)

    @property
    def log(self):
        return self._log_file.read_text()

    @property
    def addresses(self):
        """{"input": [...], "output": ..., "http": url}."""
        return json.loads((self.state / "addresses.json").read_text())

    def get(self, path, **parameters):
        return httpx.get(
            self.addresses["http"] + path, params=parameters, verify=False, trust_env=False, timeout=30
        )

    def socket(self, kind):
        """A socket that is closed with the daemon."""
        self._sockets.append(socket := self._context.socket(kind))
        socket.linger = socket.sndhwm = socket.rcvhwm = 0
        socket.rcvtimeo = 30_000
        return socket

    def feed(self, prepare=None):
        """A publisher that the daemon has subscribed to. `prepare` gets the socket before it connects."""
        socket = self.socket(zmq.XPUB)
        if prepare:
            prepare(socket)
        socket.connect(self.addresses["input"][0])
        socket.recv()
        return Feed(socket)

    def listen(self, topic="", prepare=None):
        """A subscriber whose subscription has arrived. The daemon must have a stream to say so with."""
        socket = self.socket(zmq.SUB)
        if prepare:
            prepare(socket)
        socket.subscribe(topic)
        socket.connect(self.addresses["output"])
        assert socket.poll(30_000), self.log
        return Listener(socket)


class Feed:
    def __init__(self, socket):
        self.socket = socket

    def raw(self, *frames):
        self.socket.send_multipart(frames)

    def send(self, stream, u, y, k=None, chunk=None, **fields):
        """In the fast form, `chunk` samples a message."""
        for start in range(0, len(u), chunk or len(u)):
            part = slice(start, start + (chunk or len(u)))
            self.raw(
                stream.encode(), encode_samples(u[part], y[part], None if k is None else k + start, **fields)
            )


class Listener:
    def __init__(self, socket):
        self.socket, self.events = socket, []
        self._seen = set()

    def until(self, test=bool, timeout=30, **fields):
        """Read on to the next event that has these fields and passes the test. Repeats are left out."""
        deadline = time.monotonic() + timeout
        while True:
            assert self.socket.poll(max(1000 * (deadline - time.monotonic()), 0)), self.events[-3:]
            event = msgpack.unpackb(self.socket.recv_multipart()[1])
            if event["seq"] not in self._seen:
                self._seen.add(event["seq"])
                self.events.append(event)
                if fields.items() <= event.items() and test(event):
                    return event

    def status(self, stream, **counters):
        """The next `status` with these counters."""
        return self.until(lambda e: counters.items() <= e["counters"].items(), kind="status", stream=stream)

    def of(self, **fields):
        """The events read so far that have these fields."""
        return [event for event in self.events if fields.items() <= event.items()]
