"""Plants, a daemon, a publisher in another process, and the printing of results."""

import multiprocessing
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import zmq

from firmon.core.plants import Plant
from firmon.core.probe import multisine
from support.daemon import Daemon


def fir_plant(period=64, order=16, inputs=1, **changes):
    """A plant in the class of its model, under a multisine that excites up to 1,000 lines."""
    probe = multisine(period, range(1, (period + 1) // 2, period // 2048 + 1), inputs=inputs)
    if period == 4:
        probe = [2.330, 1.254, 0.150, 0.703]
    return Plant(probe=probe, b=[[0, 0.9, 0.3, 0.6]] * inputs, a=[1], basis={"order": order}, **changes)


@contextmanager
def daemon(streams, **tables):
    with tempfile.TemporaryDirectory() as folder, closing(Daemon(Path(folder), streams, **tables)) as running:
        yield running.start()


def cpu_seconds(running):
    """Of the whole process: every thread, in user and in system mode."""
    return sum(psutil.Process(running.process.pid).cpu_times()[:2])


def publisher(address):
    """A socket that loses nothing, once its subscriber is there."""
    socket = zmq.Context.instance().socket(zmq.XPUB)
    socket.setsockopt(zmq.XPUB_NODROP, 1)
    socket.connect(address)
    socket.recv()
    return socket


@contextmanager
def child(function, *arguments):
    """Run `function(pipe, *arguments)` in another process; yields the pipe's other end."""
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=function, args=(there, *arguments))
    process.start()
    there.close()
    try:
        yield here
    finally:
        process.kill()
        process.join()


def best(work, repeats=5):
    """The least CPU time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)
