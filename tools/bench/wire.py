"""Throughput over ZeroMQ, per CPU second of the receiving process."""

import json
import statistics
from dataclasses import dataclass, field, replace

import click
import msgpack
import numpy as np
import padasip
import pandas as pd
import zmq
from conditions import heading, row
from numpy.lib.stride_tricks import sliding_window_view
from river.linear_model import BayesianLinearRegression
from scipy.signal import lfilter

from .harness import best, child, cpu_seconds, daemon, fir_plant, publisher

FORMS = {
    "single": (np.ndarray.item, msgpack.packb),
    "binary": (np.ndarray.tobytes, msgpack.packb),
    "lists": (np.ndarray.tolist, msgpack.packb),
    "json": (np.ndarray.tolist, lambda message: json.dumps(message).encode()),
}
"""How each packs a signal, and a message."""


@dataclass
class Load:
    """`windows` full windows of samples are timed, after two that are not.

    The flood first fills the daemon's buffer, and on a virtual machine that fresh memory can cost half a
    second. A run of a few dozen windows would show that as much as the speed.
    """

    form: str = "binary"
    windows: int = 200
    window: int = 4096
    period: int = 64
    plant: dict = field(default_factory=dict)
    outputs: int = 1
    periodic: bool = True
    """False: a random r, which u follows, in place of the probe."""

    @property
    def model(self):
        model = fir_plant(self.period, **self.plant).model | {"window": self.window, "outputs": self.outputs}
        return model if self.periodic else model | {"periodic": False, "instruments": 1}

    def windows_of_signals(self):
        plant, rng = fir_plant(self.period, **self.plant), np.random.default_rng(0)
        length, state = self.window * self.period, np.zeros(3)
        while self.periodic:
            u, y = plant.run(length)
            yield {"u": u, "y": np.column_stack([y] * self.outputs) if self.outputs > 1 else y}
        while True:
            r, in_u, in_y = rng.normal(size=(3, length))
            u = r + 0.3 * in_u
            y, state = lfilter([0, 0.9, 0.3, 0.6], 1, u, zi=state)
            yield {"u": u, "y": y + 0.1 * in_y, "r": r}

    @property
    def size(self):
        return 1 if self.form == "single" else 1024

    @property
    def lead(self):
        return 2 * self.window * self.period // self.size

    @property
    def samples(self):
        return self.windows * self.window * self.period


def publish(pipe, address, load):
    """Pack everything first, so that the receiver sets the pace."""
    (pack_signal, pack), bodies = FORMS[load.form], []
    for window, signals in zip(range(load.windows + 2), load.windows_of_signals(), strict=False):
        length = len(signals["u"])
        for start in range(0, length, load.size):
            message = {key: pack_signal(signal[start : start + load.size]) for key, signal in signals.items()}
            bodies.append(pack(message | {"k": window * length + start}))
    socket, more = publisher(address), int(zmq.SNDMORE)
    for part in (bodies[: load.lead], bodies[load.lead :]):
        for body in part:
            socket.send(b"plant", more)
            socket.send(body)
        pipe.recv()


def firmon_rate(load):
    with daemon({"plant": load.model | {"warmup": 0, "stale_after": 600.0}}) as running:
        events = running.listen()
        with child(publish, running.addresses["input"][0], load) as pipe:
            events.until(lambda e: e["counters"]["periods"] >= 2 * load.window - 8, 600, kind="status")
            start = cpu_seconds(running)
            pipe.send("go")
            last = (load.windows + 2) * load.window - load.window // 8
            quality = events.until(lambda event: event["period"] >= last, timeout=600, kind="quality")
            return (quality["period"] + 1 - 2 * load.window) * load.period / (cpu_seconds(running) - start)


def bare_loop(socket, load, messages):
    recv, decode = socket.recv, json.loads if load.form == "json" else msgpack.unpackb
    for _ in range(messages):
        recv()
        decode(recv())


def regressors_of(socket, load, messages):
    """Each message's lagged inputs and outputs, as a peer's user would build them."""
    order = load.model["order"]
    past = np.zeros(order)
    for _ in range(messages):
        message = msgpack.unpackb(socket.recv_multipart()[1])
        u = np.concatenate([past, np.frombuffer(message["u"])])
        past = u[-order:]
        yield sliding_window_view(u[:-1], order)[:, ::-1], np.frombuffer(message["y"])


def rls_loop(socket, load, messages):
    rls = padasip.filters.FilterRLS(load.model["order"], mu=1.0)
    for x, y in regressors_of(socket, load, messages):
        for lagged, target in zip(x, y, strict=True):
            rls.adapt(target, lagged)


def river_loop(socket, load, messages):
    model = BayesianLinearRegression()
    for x, y in regressors_of(socket, load, messages):
        model.learn_many(pd.DataFrame(x), pd.Series(y))


def loop_rate(loop, load):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe("")
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        with child(publish, f"tcp://127.0.0.1:{port}", load) as pipe:
            bare_loop(socket, load, load.lead)
            pipe.send("go")
            return load.samples / best(lambda: loop(socket, load, load.samples // load.size), 1)


def millions(rate):
    return f"{rate / 1e6:.3g} M"


BARE = "two `recv` and `unpackb`"
ANY_INPUT = Load(periodic=False, plant={"order": 8})
ROWS = {
    "single": ("One sample", Load("single", 8), BARE, bare_loop, 0.55),
    "batch": ("1,024 samples", Load(), BARE, bare_loop, 0.3),
    "default": ("The same, window 512", Load(window=512, windows=800), BARE, bare_loop, 0.15),
    "noisy": ("The same, 10 % noise on u", Load(plant={"u_noise": 0.1}), BARE, bare_loop, None),
    "river": ("Not periodic, with `r`, n = 8", ANY_INPUT, "river's `learn_many`", river_loop, 2),
    "padasip": ("The same", ANY_INPUT, "padasip's RLS", rls_loop, 10),
}


@click.command()
@click.option("--rounds", default=3)
@click.option("--only", type=click.Choice(list(ROWS)), multiple=True, default=list(ROWS))
def wire(rounds, only):
    """The daemon beside the bare receive loop, river and padasip: T = 64, n = 16, window 4096."""
    heading("Messages", "firmon, samples/s", "Beside", "Its samples/s", "Ratio (range)", "Target")
    for label, load, other_label, loop, target in map(ROWS.get, only):
        other_load = replace(load, windows=1) if loop is rls_loop else load
        rates = [(firmon_rate(load), loop_rate(loop, other_load)) for _ in range(rounds)]
        ours, other = (millions(statistics.median(column)) for column in zip(*rates, strict=True))
        ratios = [first / second for first, second in rates]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        row(label, ours, other_label, other, ratio, f"≥ {target}" if target else "")


@click.command()
def shapes():
    """The daemon on other models and payloads, beside the bare loop on the same messages."""
    heading("1,024-sample messages", "firmon, samples/s", "Bare loop", "Ratio")
    for label, load in {
        "n = 3": Load(windows=100, plant={"order": 3}),
        "T = 4, n = 3": Load(period=4, windows=300, plant={"order": 3}),
        "T = 8192, n = 16, window 512": Load(period=8192, window=512, windows=10),
        "T = 8192, n = 800, window 512": Load(period=8192, window=512, windows=4, plant={"order": 800}),
        "3 inputs, 3 outputs, T = 256, n = 48": Load(period=256, windows=8, plant={"inputs": 3}, outputs=3),
        "A clock 0.1 % off": Load(windows=50, plant={"slip": 0.001}),
        "msgpack lists": Load("lists", 40),
        "JSON": Load("json", 20),
    }.items():
        ours, bare = firmon_rate(load), loop_rate(bare_loop, load)
        row(label, millions(ours), millions(bare), f"{ours / bare:.2f}")
