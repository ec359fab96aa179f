"""What the HTTP side costs a real daemon whose loop is kept as busy as a publisher can make it.

Prints the time that each route takes to answer, and the ingest throughput with and without ten dashboard
pages open in Chromium. Throughput is per CPU second of the whole daemon, so that the browser's own use of
the processor does not count against it. Needs the `test` extra, Linux, and Chromium on PATH.
"""

import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import httpx
import numpy as np
import zmq

from firmon.core.plants import Plant
from firmon.monitor.protocol.wire import encode_samples
from firmon.monitor.web.cache import Cache
from support.browser import chromium, open_page
from support.daemon import Daemon
from support.programs import wait_for
from support.web import Site

from .harness import cpu_seconds, publisher

NAME = "line{0}/loop{1:05}"
ROUTES = {
    "fleet view": "/api/v1/streams?limit=100",
    "search": "/api/v1/streams?limit=100&search=loop00",
    "all streams": "/api/v1/streams",
    "stream view": f"/api/v1/stream?stream={NAME.format(0, 0)}",
    "alarms view": "/api/v1/alarms?limit=100&fold=true",
    "log": "/api/v1/log?limit=50",
    "log, no match": "/api/v1/log?limit=50&search=nowhere",
    "/metrics": "/metrics",
    "plots": f"/api/v1/plots?stream={NAME.format(0, 0)}",
    "trend": f"/api/v1/trend?stream={NAME.format(0, 0)}",
    "history": "/api/v1/history?newest=true",
}
LEARNED = 130
"""Periods that give each stream a baseline before anything is timed."""


def publish(address, names, samples):
    """Send as fast as the daemon takes. Streams are out of step, so that the daemon's work is even."""
    plant = Plant(seed=1)
    u, y = plant.run(2048 * plant.period)
    bodies = [encode_samples(u[k : k + samples], y[k : k + samples]) for k in range(0, len(u), samples)]
    starts = np.random.default_rng(0).integers(LEARNED, 2 * LEARNED, len(names), endpoint=True)
    starts = (starts * plant.period + np.arange(len(names)) % plant.period) // samples
    streams = [(name.encode(), start) for name, start in zip(names, starts.tolist(), strict=True)]
    socket = publisher(address)
    for topic, start in streams:
        socket.send_multipart([topic, encode_samples(u[: start * samples], y[: start * samples])])
    for step in itertools.count():
        for topic, start in streams:
            socket.send(topic, zmq.SNDMORE)
            socket.send(bodies[(start + step) % len(bodies)])


def progress(client, daemon):
    """Messages taken and CPU seconds spent so far."""
    messages = client.get("/api/v1/daemon").json()["counters"]["messages"]
    return np.array([messages, cpu_seconds(daemon)])


def time_routes(client):
    """The pause between two rounds outlasts the server's cache of the fleet and of the metrics."""
    times = {name: [] for name in ROUTES}
    for _ in range(3):
        for name, path in ROUTES.items():
            start = time.perf_counter()
            client.get(path).raise_for_status()
            times[name].append(time.perf_counter() - start)
        time.sleep(5)
    for name, taken in times.items():
        print(f"{name:14} median {statistics.median(taken):.3f} s, worst {max(taken):.3f} s")


def time_acknowledging(client, token):
    start = time.perf_counter()
    answer = client.post("/api/v1/ack", json={"stream": "*"}, headers={"authorization": f"Bearer {token}"})
    print(f"acknowledging {len(answer.json()['events']):,} alarms: {time.perf_counter() - start:.3f} s")


def cost_of_routes(names):
    """CPU time with no daemon's loop beside the server, and nothing kept from one request to the next."""
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        site.add(names[0], 2 * LEARNED, stale_after=5.0)
        learned = site.stream(names[0]).qualities
        site.fall_silent(names)
        views = [replace(site.stream(name), qualities=learned) for name in names]
        site.streams = lambda: views
        print(f"{len(names)} streams, each with a stale alarm")
        with patch.object(Cache, "get", lambda self, make, key=None: make()):
            for name, path in ROUTES.items():
                request = partial(site.client.get, path)
                request().raise_for_status()
                taken = timeit.repeat(request, timer=time.process_time, repeat=5, number=1)
                print(f"{name:14} {1000 * statistics.median(taken):.0f} ms")


def cost_of_pages(client, daemon, names, seconds, rounds):
    """The pages go off line and on again in short turns, so that other load on the machine cancels."""

    def throughput(offline):
        for page in pages:
            page.context.set_offline(offline)
        before = progress(client, daemon)
        time.sleep(seconds)
        messages, cpu = progress(client, daemon) - before
        return messages / cpu

    views = ["", "", "", "?search=loop00", "alarms", *(f"stream?stream={name}" for name in names[:5])]
    with chromium() as browser, ExitStack() as stack:
        pages = [stack.enter_context(open_page(browser, f"{client.base_url}/#/{view}")) for view in views]
        for page in pages:
            page.wait_for_selector("canvas" if "stream=" in page.url else "#link time", timeout=120_000)
        alone, watched = np.array([(throughput(True), throughput(False)) for _ in range(rounds)]).T
    print(f"messages per CPU second: {alone.mean():,.0f} alone, {watched.mean():,.0f} with ten pages")
    error = (watched - alone).std(ddof=1) / np.sqrt(rounds) / alone.mean()
    print(f"ten pages cost {1 - watched.mean() / alone.mean():.1%} ± {error:.1%} (standard error)")


@click.command(help=__doc__)
@click.option("--streams", default=1000)
@click.option("--samples", default=1, help="In each message.")
@click.option("--seconds", default=4.0, help="Of each measurement of throughput.")
@click.option("--rounds", default=40, help="Measurements with the pages open; 0 times the routes only.")
@click.option("--alone", is_flag=True, help="Only each route's CPU time, with no daemon. It takes seconds.")
def web(streams, samples, seconds, rounds, alone):
    names = [NAME.format(n % 10, n) for n in range(streams)]
    if alone:
        return cost_of_routes(names)
    table = {"*": {**Plant().model, "stale_after": 3600.0}}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fleet = {"buffer_megabytes": 4}
        daemon = stack.enter_context(closing(Daemon(folder, table, fleet=fleet))).start()
        addresses = daemon.addresses
        client = stack.enter_context(httpx.Client(base_url=addresses["http"], trust_env=False, timeout=60))
        sender = multiprocessing.get_context("spawn").Process(
            target=publish, args=(addresses["input"][0], names, samples)
        )
        sender.start()
        stack.callback(sender.kill)
        while (good := client.get("/api/v1/streams?limit=0").json()["counts"]["good"]) < streams:
            print(f"{good} of {streams} streams have a baseline", end="\r", file=sys.stderr)
            time.sleep(1)
        print(f"\n{streams} streams, {samples} sample(s) a message")
        time_routes(client)
        if rounds:
            cost_of_pages(client, daemon, names, seconds, rounds)
        sender.kill()
        daemon.reload({"*": table["*"] | {"stale_after": 1.0}}, fleet=fleet)
        wait_for(lambda: client.get("/api/v1/streams?limit=0").json()["counts"]["stale"] == streams, 300)
        print("After an outage of the publisher")
        time_routes(client)
        time_acknowledging(client, (daemon.state / "token").read_text().strip())
