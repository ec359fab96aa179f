"""Certificates, secrets, a webhook's receiver and a running `firmon bridge`."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR
from types import SimpleNamespace

import msgpack
import numpy as np
import zmq

from .forked import Forked
from .programs import free_port, program, wait_for


def secret(path, text):
    path.touch(0o600)
    path.write_text(text + "\n")
    return path


def identity(folder, name):
    """A self-signed certificate that serves for TLS on 127.0.0.1 and for OPC UA."""
    made = SimpleNamespace(cert=folder / f"{name}.pem", key=folder / f"{name}-key.pem", uri=f"urn:{name}")
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += [
        "-addext",
        f"subjectAltName=URI:{made.uri},IP:127.0.0.1",
        "-keyout",
        made.key,
        "-out",
        made.cert,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return made


def _as_tuple(answer):
    return answer if isinstance(answer, tuple) else (answer,)


class Receiver:
    """Answers each POST with the next of `answers`, then by `rule`. `taken` holds what got a 2xx.

    An answer is a status, or (status, text), or (status, text, headers).
    """

    def __init__(self, answers=(), tls=None, rule=lambda body: 204):
        self.answers, self.rule, self.requests, self.taken = list(answers), rule, [], []
        self._port, self._tls, self._connections = free_port(), tls, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port}/hook/path-secret"

    @property
    def alarms(self):
        """What a receiver of firmon's own format believes: {(stream, name): active}."""
        return {(e["stream"], e["name"]): e["active"] for e in list(self.taken) if e["kind"] == "alarm"}

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                receiver._connections.append(self.connection)
                with suppress(OSError):
                    super().handle()

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.answer(
                    body, *_as_tuple(receiver.answers.pop(0) if receiver.answers else receiver.rule(body))
                )

            def answer(self, body, status, text="", headers=()):
                receiver.requests.append((self.path, self.headers))
                if 200 <= status < 300:
                    receiver.taken.append(body)
                self.send_response(status)
                usual = {"Location": "/elsewhere", "Content-Length": len(text.encode())}
                for name, value in (usual | dict(headers)).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._tls.cert, self._tls.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        while self._connections:
            with suppress(OSError):
                self._connections.pop().shutdown(SHUT_RDWR)
        self._server.server_close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class RunningBridge:
    def __init__(self, process, log_file, socket):
        self.process, self._log_file, self._socket = process, log_file, socket
        self.messages, self.samples = [], {}
        """{stream: {k: (u, y)}}, for streams of one input and one output."""

    @property
    def log(self):
        return self._log_file.read_text()

    def connected(self, times=1):
        wait_for(lambda: self.log.count("INFO reading") >= times or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def take(self, milliseconds):
        """Read one message, if it comes in time."""
        if not self._socket.poll(milliseconds):
            return False
        name, body = self._socket.recv_multipart()
        self.messages.append(message := msgpack.unpackb(body))
        rows = zip(np.frombuffer(message["u"]), np.frombuffer(message["y"]), strict=True)
        self.samples.setdefault(name.decode(), {}).update(enumerate(rows, message["k"]))
        return True

    def receive(self, stream, last):
        """Read on until sample `last`; return the rows from 0 on, with inf for those never sent."""
        while last not in self.samples.get(stream, {}):
            assert self.take(30_000), self.log
        return np.array([self.samples[stream].get(k, (np.inf, np.inf)) for k in range(last + 1)])


@contextmanager
def bridge(folder, *arguments, daemon=None):
    """`firmon bridge`, feeding the daemon, or else a socket that `receive` reads."""
    with (
        zmq.Context() as context,
        context.socket(zmq.SUB) as socket,
        socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor,  # before the bridge can connect
    ):
        socket.subscribe("")
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        address = daemon.addresses["input"][0] if daemon else address
        process = Forked(["bridge", *arguments, "--connect", address], folder / "bridge.log")
        try:
            running = RunningBridge(process, folder / "bridge.log", socket)
            assert daemon or monitor.poll(30_000), running.log
            socket.disable_monitor()
            socket.poll(0)  # a bound SUB sends its subscription only when it is polled
            yield running
        finally:
            process.kill()
            process.wait()
