"""Throughput over ZeroMQ, per CPU second of the receiving process."""

import json
import statistics
from dataclasses import dataclass, field

import click
import msgpack
import numpy as np
import padasip
import pandas as pd
import zmq
from numpy.lib.stride_tricks import sliding_window_view
from river.linear_model import BayesianLinearRegression

from .harness import best, child, cpu_seconds, daemon, fir_plant, heading, publisher, row

FORMS = {
    "single": lambda u, y, k: msgpack.packb({"u": u.item(), "y": y.item(), "k": k}),
    "binary": lambda u, y, k: msgpack.packb({"u": u.tobytes(), "y": y.tobytes(), "k": k}),
    "lists": lambda u, y, k: msgpack.packb({"u": u.tolist(), "y": y.tolist(), "k": k}),
    "json": lambda u, y, k: json.dumps({"u": u.tolist(), "y": y.tolist(), "k": k}).encode(),
}


@dataclass
class Load:
    """`windows` full windows of samples are timed, after one that is not."""

    form: str = "binary"
    windows: int = 200
    window: int = 4096
    period: int = 64
    plant: dict = field(default_factory=dict)
    outputs: int = 1

    @property
    def size(self):
        return 1 if self.form == "single" else 1024

    @property
    def lead(self):
        return self.window * self.period // self.size

    @property
    def samples(self):
        return self.windows * self.window * self.period


def publish(pipe, address, load):
    """Pack everything first, so that the receiver sets the pace."""
    plant = fir_plant(load.period, **load.plant)
    bodies = []
    for window in range(load.windows + 1):
        u, y = plant.run(load.window * load.period)
        y = np.column_stack([y] * load.outputs) if load.outputs > 1 else y
        for start in range(0, len(u), load.size):
            part = slice(start, start + load.size)
            bodies.append(FORMS[load.form](u[part], y[part], window * len(u) + start))
    socket, more = publisher(address), int(zmq.SNDMORE)
    for part in (bodies[: load.lead], bodies[load.lead :]):
        for body in part:
            socket.send(b"plant", more)
            socket.send(body)
        pipe.recv()


def firmon_rate(load):
    model = fir_plant(load.period, **load.plant).model | {"window": load.window, "outputs": load.outputs}
    with daemon({"plant": model | {"warmup": 0, "stale_after": 600.0}}) as running:
        events = running.listen()
        with child(publish, running.addresses["input"][0], load) as pipe:
            events.until(periods=load.window, timeout=600)
            start = cpu_seconds(running)
            pipe.send("go")
            last = (load.windows + 1) * load.window - load.window // 16
            end = (
                events.until(lambda event: event["period"] >= last, timeout=600, kind="quality")["period"] + 1
            )
            return (end - load.window) * load.period / (cpu_seconds(running) - start)


def bare_loop(socket, load, messages):
    recv, decode = socket.recv, json.loads if load.form == "json" else msgpack.unpackb
    for _ in range(messages):
        recv()
        decode(recv())


def rls_loop(socket, load, messages):
    rls, past = padasip.filters.FilterRLS(16, mu=1.0), np.zeros(16)
    for _ in range(messages):
        sample = msgpack.unpackb(socket.recv_multipart()[1])
        rls.adapt(sample["y"], past)
        past[1:], past[0] = past[:-1], sample["u"]


def loop_rate(loop, load):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe("")
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        with child(publish, f"tcp://127.0.0.1:{port}", load) as pipe:
            bare_loop(socket, load, load.lead)
            pipe.send("go")
            return load.samples / best(lambda: loop(socket, load, load.samples // load.size), 1)


def river_rate():
    """With no wire, and with the regressors' frames built beforehand."""
    u, y = fir_plant().run(1024 * 500 + 16)
    x = pd.DataFrame(sliding_window_view(u[:-1], 16)[:, ::-1].copy())
    batches = [(x[k : k + 1024], pd.Series(y[16 + k : 16 + k + 1024])) for k in range(0, len(x), 1024)]
    model = BayesianLinearRegression()
    return len(x) / best(lambda: [model.learn_many(*batch) for batch in batches], 3)


def millions(rate):
    return f"{rate / 1e6:.3g} M"


@click.command()
@click.option("--rounds", default=3)
def wire(rounds):
    """The daemon beside the bare receive loop, padasip and river: T = 64, n = 16, window 4096."""
    single, binary, noisy = Load("single", 8), Load(), Load(plant={"u_noise": 0.1})
    runs = {
        "single": lambda: firmon_rate(single),
        "bare single": lambda: loop_rate(bare_loop, single),
        "rls": lambda: loop_rate(rls_loop, Load("single", 1)),
        "binary": lambda: firmon_rate(binary),
        "bare binary": lambda: loop_rate(bare_loop, binary),
        "river": river_rate,
        "noisy": lambda: firmon_rate(noisy),
    }
    measured = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    heading("Messages", "firmon, samples/s", "Beside", "Its samples/s", "Ratio (range)", "Target")
    for label, ours, other_label, other, target in [
        ("One sample", "single", "two `recv` and `unpackb`", "bare single", "≥ 0.5"),
        ("One sample", "single", "`recv_multipart` into padasip's RLS", "rls", "≥ 5"),
        ("1,024 samples, binary", "binary", "two `recv` and `unpackb`", "bare binary", "≥ 0.25"),
        ("1,024 samples, binary", "binary", "river's `learn_many`, no wire", "river", "≥ 4"),
        ("The same, 10 % noise on u", "noisy", "firmon with an exact u", "binary", "≥ 0.67"),
    ]:
        ratios = [run[ours] / run[other] for run in measured]
        rates = [millions(statistics.median(run[name] for run in measured)) for name in (ours, other)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        row(label, rates[0], other_label, rates[1], ratio, target)


@click.command()
def shapes():
    """The daemon on other models and payloads, beside the bare loop on the same messages."""
    heading("1,024-sample messages", "firmon, samples/s", "Bare loop", "Ratio")
    for label, load in {
        "The default window, 512": Load(window=512, windows=400),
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
