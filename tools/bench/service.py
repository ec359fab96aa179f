"""The daemon as a service: a large fleet, latency, and starting."""

import itertools
import subprocess
import time
from contextlib import closing
from functools import partial

import click
import msgpack
import numpy as np
import psutil
import zmq
from conditions import heading, row
from msgspec.structs import replace

from firmon.monitor.protocol.stored import JournalEntry
from firmon.monitor.protocol.wire import encode_samples
from firmon.monitor.storage.store import Store
from support.daemon import FIRMON
from support.programs import wait_for

from .harness import child, cpu_seconds, daemon, fir_plant, publisher

PLANTS = 100
"""A fleet's streams take turns with so many different records."""
PAST = 640
"""Periods that fill a window."""
SPREAD = 96
"""About the most periods between two snapshots of a stream."""
UNTIMED = 3
"""Periods in which the daemon finds the fleet's rate."""


def publish_fleet(pipe, address, streams, ticks, u_noise, in_scans):
    """One sample of every stream each tenth of a second, all in phase."""
    socket, more = publisher(address), int(zmq.SNDMORE)
    names = [f"line/{stream}" for stream in range(streams)]
    topics = [name.encode() for name in names]
    u, y = np.stack([fir_plant(seed=seed, u_noise=u_noise).run(ticks) for seed in range(PLANTS)], axis=-1)
    start = time.monotonic()
    for k in range(ticks):
        if k == UNTIMED * 64:
            pipe.send("the timing begins")
        if in_scans:
            rows = {"u": np.resize(u[k], streams).tolist(), "y": np.resize(y[k], streams).tolist()}
            messages = [(b"scan", msgpack.packb({"streams": names, **rows, "k": k}))]
        else:
            samples = zip(u[k].tolist(), y[k].tolist(), strict=True)
            bodies = [msgpack.packb({"u": u_k, "y": y_k, "k": k}) for u_k, y_k in samples]
            messages = zip(topics, itertools.cycle(bodies))
        time.sleep(max(start + k / 10 - time.monotonic(), 0))
        for topic, body in messages:
            socket.send(topic, more)
            socket.send(body)
    pipe.send(time.monotonic() - start - UNTIMED * 6.4)
    pipe.recv()


def fill(running, streams, u_noise):
    """Give one stream a full window, and store copies of it. Returns the daemon's memory before that."""
    u, y = fir_plant(seed=PLANTS, u_noise=u_noise).run(PAST * 64)
    running.feed().send("line/0", u, y)
    wait_for(lambda: running.get("/api/v1/stream", stream="line/0").is_success)
    events = running.listen()
    events.status("line/0", periods=PAST)
    events.socket.close()
    memory = psutil.Process(running.process.pid).memory_info().rss
    running.stop()
    with closing(Store(running.state)) as store:
        record, qualities, read_journal = store.read("line/0")
        checkpoint = JournalEntry(*read_journal(), is_checkpoint=True)
        for name in (f"line/{stream}" for stream in range(1, streams)):
            with store.transaction(sync=False):
                store.write(name, record, [replace(quality, stream=name) for quality in qualities])
                store.append(name, checkpoint)
    running.launch()
    wait_for((running.state / "addresses.json").exists, 600)
    return memory


def wake(running, streams, u_noise, spread):
    """Have the daemon load each tracker, and return the periods sent.

    Each stream gets up to `spread`, so that certificates and snapshots fall due as in a fleet that is old.
    """
    u, y = (signal[64:] for signal in fir_plant(u_noise=u_noise).run((1 + spread) * 64))
    counts, socket = (
        [1 + stream % spread for stream in range(streams)],
        publisher(running.addresses["input"][0]),
    )
    for stream, periods in enumerate(counts):
        socket.send_multipart(
            [f"line/{stream}".encode(), encode_samples(u[: periods * 64], y[: periods * 64])]
        )
    socket.close()
    return sum(counts)


def catch_up(running, periods, seconds):
    """Wait until the heartbeats count every period, or for so long. Returns the periods missing."""
    events, counts, deadline = running.listen("status").socket, {}, time.monotonic() + seconds
    missing = periods
    while missing and time.monotonic() < deadline:
        status = msgpack.unpackb(events.recv_multipart()[1])
        missing -= status["counters"]["periods"] - counts.get(status["stream"], 0)
        counts[status["stream"]] = status["counters"]["periods"]
    events.close()
    return missing


def hold_fleet(streams, in_scans, full, periods, u_noise):
    """Print one row of the fleet's table. For full windows, returns a sentence on the store."""
    with daemon({"line/*": {"period": 64, "order": 8, "stale_after": 3600.0}}) as running:
        empty = fill(running, streams if full else 1, u_noise)
        process = psutil.Process(running.process.pid)
        process.cpu_affinity([0])
        counted = PAST * (streams if full else 1) + wake(running, streams, u_noise, SPREAD if full else 1)
        assert not catch_up(running, counted, 900), "the fleet has not woken"
        address, ticks = running.addresses["input"][0], (UNTIMED + periods) * 64
        with child(publish_fleet, address, streams, ticks, u_noise, in_scans) as pipe:
            pipe.recv()
            start = cpu_seconds(running)
            seconds = pipe.recv()
            late = seconds - periods * 6.4
            memory = (process.memory_info().rss - empty) / streams
            used, ended = cpu_seconds(running) - start, time.monotonic()
            lost = catch_up(running, counted + streams * (UNTIMED + periods), 120)
        row(
            f"{streams:,} in {'scans' if in_scans else 'one-sample messages'}",
            "full" if full else "new",
            f"{used / seconds:.0%}",
            "≤ 80 %" if in_scans else "≤ 60 %",
            f"{lost}",
            f"{late + time.monotonic() - ended:.0f} s",
            f"{memory / 1000:.0f}",
        )
        if not full:
            return []
        stopping = timed(lambda: running.stop(timeout=900))
        size = sum(file.stat().st_size for file in running.state.iterdir())
        starting = timed(lambda: wait_for((running.launch().state / "addresses.json").exists, 600))
        return [
            f"{streams:,} streams take {size / 1e6:.0f} MB of disk, {stopping:.1f} s to stop, and "
            f"{starting:.1f} s to start."
        ]


@click.command()
@click.option("--singles", default=10_000, help="Streams in one-sample messages.")
@click.option("--scans", default=30_000, help="Streams in scans.")
@click.option("--windows", type=click.Choice(["new", "full"]), multiple=True, default=["new", "full"])
@click.option("--periods", default=32, help="Timed periods of 6.4 s. Certificates come every 32.")
@click.option("--u-noise", default=0.0)
def fleet(singles, scans, windows, periods, u_noise):
    """Streams at 10 Hz, T = 64, n = 8, on one core: from their first sample, and with full windows."""
    heading(
        "Streams", "Windows", "Share of a core", "Target", "Periods lost", "All counted after", "kB a stream"
    )
    notes = []
    for streams, in_scans in [(singles, False), (scans, True)]:
        for state in windows if streams else ():
            notes += hold_fleet(streams, in_scans, state == "full", periods, u_noise)
    print("", *notes, sep="\n")


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def echo(pipe):
    context = zmq.Context()
    source, sink = context.socket(zmq.SUB), context.socket(zmq.PUB)
    source.subscribe("")
    pipe.send([f"tcp://127.0.0.1:{s.bind_to_random_port('tcp://127.0.0.1')}" for s in (source, sink)])
    while True:
        sink.send_multipart(source.recv_multipart())


def round_trips(address, events, count):
    """Milliseconds from the last sample of each period to the answer, at 50 periods a second."""
    socket, plant, delays = publisher(address), fir_plant(), []
    for period in range(-520, count):
        u, y = plant.run(64)
        socket.send_multipart([b"plant", msgpack.packb({"u": u[:63].tobytes(), "y": y[:63].tobytes()})])
        last = [b"plant", msgpack.packb({"u": u[63].item(), "y": y[63].item()})]
        time.sleep(0.02 if period >= -5 else 0.002)
        while events.poll(0):
            events.recv_multipart()
        start = time.perf_counter()
        socket.send_multipart(last)
        if period >= 0:
            events.recv_multipart()
            delays.append(1000 * (time.perf_counter() - start))
    socket.close()
    return [f"{value:.2f} ms" for value in np.percentile(delays, [50, 99])]


@click.command()
@click.option("--count", default=1000)
def latency(count):
    """From a period's last sample to its `quality` event: T = 64, n = 16, window 512, hop 1."""
    heading("Round trip", "Median", "99th percentile")
    with daemon({"plant": fir_plant().model | {"hop": 1, "warmup": 0}}) as running:
        for label, topic in [("firmon", "quality"), ("A bare echo", "")]:
            with child(echo) as pipe:
                addresses = pipe.recv()
                if topic:
                    addresses = running.addresses["input"][0], running.addresses["output"]
                events = running.socket(zmq.SUB)
                events.subscribe(topic)
                events.connect(addresses[1])
                row(label, *round_trips(addresses[0], events, count))


@click.command()
def start():
    """How soon the command answers and the daemon is ready, and what it costs when idle."""
    heading("Start", "Measured", "Target")
    helped = np.median(
        [timed(partial(subprocess.run, [FIRMON, "--help"], capture_output=True)) for _ in range(9)]
    )
    row("`firmon --help`", f"{helped:.2f} s", "≤ 0.3 s")
    with daemon({"plant": fir_plant().model}) as running:
        ready = np.median([(running.stop(), timed(running.start))[1] for _ in range(5)])
        row("Daemon ready", f"{ready:.2f} s", "≤ 3 s")
        before = cpu_seconds(running)
        time.sleep(20)
        row("Idle daemon, share of a core", f"{(cpu_seconds(running) - before) / 20:.2%}", "≤ 1 %")
