"""The daemon as a service: a large fleet, latency, and starting."""

import subprocess
import time
from functools import partial

import click
import msgpack
import numpy as np
import psutil
import zmq

from support.daemon import FIRMON
from support.programs import wait_for

from .harness import child, cpu_seconds, daemon, fir_plant, heading, publisher, row


def publish_fleet(pipe, address, streams, ticks, u_noise):
    """One sample of every stream each tenth of a second, all in phase."""
    socket, more = publisher(address), int(zmq.SNDMORE)
    topics = [b"line/%d" % stream for stream in range(streams)]
    records = [
        np.column_stack(fir_plant(seed=seed, u_noise=u_noise).run(ticks)).tolist() for seed in range(100)
    ]
    start = time.monotonic()
    pipe.send("started")
    for k in range(ticks):
        bodies = [msgpack.packb({"u": record[k][0], "y": record[k][1], "k": k}) for record in records]
        time.sleep(max(start + k / 10 - time.monotonic(), 0))
        for stream, topic in enumerate(topics):
            socket.send(topic, more)
            socket.send(bodies[stream % 100])
    pipe.send(time.monotonic() - start)
    pipe.recv()


def fill(running, names, periods, u_noise=0.0):
    """Give each stream its past at once; the periods that follow go on from index 0 after it."""
    feed, (u, y) = running.feed(), fir_plant(seed=100, u_noise=u_noise).run(periods * 64)
    for first in range(0, len(names), 200):
        for name in names[first : first + 200]:
            feed.raw(name.encode(), msgpack.packb({"u": u.tobytes(), "y": y.tobytes()}))
        wait_for(partial(has_certificate, running, name), 120)


def has_certificate(running, name):
    reply = running.get("/api/v1/history", stream=name, kind="quality", limit=1)
    return reply.is_success and "theta" in reply.text


def catch_up(running, streams, periods):
    """Wait until the heartbeats count every period, or for two minutes. Returns the periods missing."""
    events, counts, deadline = running.listen("status"), {}, time.monotonic() + 120
    missing = streams * periods
    while missing and time.monotonic() < deadline:
        status = events.until()
        missing -= status["counters"]["periods"] - counts.get(status["stream"], 0)
        counts[status["stream"]] = status["counters"]["periods"]
    return missing


@click.command()
@click.option("--streams", default=10_000)
@click.option("--periods", default=10, help="Timed periods of 6.4 s.")
@click.option("--u-noise", default=0.0)
def fleet(streams, periods, u_noise):
    """Streams at 10 Hz in one-sample messages, T = 64, n = 8, on one core: new, then with full windows."""
    heading(f"{streams:,} streams", "Share of a core", "Periods lost", "All counted after", "kB a stream")
    for label, past in [("From their first sample", 0), ("With full windows", 640)]:
        with daemon({"line/*": {"period": 64, "order": 8}}) as running:
            process = psutil.Process(running.process.pid)
            process.cpu_affinity([0])
            empty = process.memory_info().rss
            if past:
                fill(running, [f"line/{stream}" for stream in range(streams)], past, u_noise)
            with child(publish_fleet, running.addresses["input"][0], streams, periods * 64, u_noise) as pipe:
                pipe.recv()
                start = cpu_seconds(running)
                seconds = pipe.recv()
                held = seconds - periods * 6.4
                share = (cpu_seconds(running) - start) / seconds
                memory = (process.memory_info().rss - empty) / streams
                start = time.monotonic()
                lost = catch_up(running, streams, past + periods)
            row(
                label,
                f"{share:.0%}",
                f"{lost}",
                f"{held + time.monotonic() - start:.0f} s",
                f"{memory / 1000:.0f}",
            )
            if past:
                stopping, starting = timed(running.stop), timed(running.start)
                history = timed(partial(running.get, "/api/v1/history", stream="line/7"))
                size = sum(file.stat().st_size for file in running.state.iterdir())
                print(
                    f"\nWith a store of {size / 1e6:.0f} MB: stopping takes {stopping:.1f} s, "
                    f"starting {starting:.1f} s, and one stream's history {1000 * history:.0f} ms."
                )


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
        row("Daemon ready", f"{ready:.2f} s", "≤ 2 s")
        before = cpu_seconds(running)
        time.sleep(20)
        row("Idle daemon, share of a core", f"{(cpu_seconds(running) - before) / 20:.2%}", "≤ 1 %")
