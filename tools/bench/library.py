"""The library, with no wire."""

import time
import tracemalloc
from functools import partial

import click
import numpy as np
from conditions import heading, row
from scipy.stats import permutation_test
from threadpoolctl import threadpool_limits

from firmon.core import Tracker, certify
from firmon.core.bounds import hadamard
from firmon.core.plants import example_loop

from .harness import best, fir_plant


def flips(x):
    return hadamard.flips(x)


def butterfly(x):
    x, half = x.copy(), 1
    while half < len(x):
        pairs = x.reshape(-1, 2, half, x.shape[1])
        total = pairs[:, 0] + pairs[:, 1]
        np.subtract(pairs[:, 0], pairs[:, 1], out=pairs[:, 1])
        pairs[:, 0] = total
        half *= 2
    return np.einsum("ij,ij->i", x, x)[1:] / len(x)


def resampled(x):
    """As many random sign flips of whole periods."""

    def statistic(signs, axis):
        return ((signs @ x) ** 2).sum(axis=-1) / len(x)

    permutation_test((np.ones(len(x)),), statistic, permutation_type="samples", n_resamples=len(x) - 1, rng=0)


def feed(tracker, u, y, size):
    for start in range(0, len(u), size):
        tracker.update(u[start : start + size], y[start : start + size])


def compare_flips():
    x = np.random.default_rng(0).standard_normal((4096, 16))
    np.testing.assert_allclose(flips(x), butterfly(x))
    theirs = best(partial(resampled, x), 3)
    ours, plain = (best(lambda way=way: [way(x) for _ in range(100)]) / 100 for way in (flips, butterfly))
    heading("All flips, N = 4096, n = 16", "Time", "firmon is faster by", "Target")
    row("firmon", f"{1e3 * ours:.2f} ms", "", "")
    row("A numpy butterfly", f"{1e3 * plain:.2f} ms", f"{plain / ours:.1f}", "≥ 3")
    row("`scipy.stats.permutation_test`", f"{1e3 * theirs:.0f} ms", f"{theirs / ours:,.0f}", "≥ 1,000")


def time_calls():
    plant = fir_plant()
    tracker, (u, y) = Tracker(**plant.model), plant.run(512 * 64)
    tracker.update(u, y)
    pairs, q = list(zip(u.tolist(), y.tolist(), strict=True)), tracker.latest()
    noisy = fir_plant(u_noise=0.1)
    other, samples = Tracker(**noisy.model), noisy.run(512 * 64)
    other.update(*samples)
    heading("Library call, T = 64, n = 16, window 512", "CPU time")
    for label, work, count in [
        ("`update`, one sample", lambda: [tracker.update(*pair) for pair in pairs], len(u)),
        ("`update`, one period", partial(feed, tracker, u, y, 64), 512),
        ("The same, 10 % noise on u", partial(feed, other, *samples, 64), 512),
        ("`update`, 512 periods", partial(tracker.update, u, y), 1),
        ("`certify`, 512 periods", partial(certify, u, y, **plant.model), 1),
        ("Both bands", lambda: [(q.frequency_response(), q.step_response()) for _ in range(20)], 20),
    ]:
        row(label, f"{1e6 * best(work) / count:,.1f} µs")


def time_loop(label, name, **settings):
    """One row for a simulated loop: its first day, then one more period, then ten days in one call."""
    loop = example_loop(name)
    tracker = Tracker(**loop.model | settings)

    def take(records, size=None):
        for record in records:
            r = record.r if "instruments" in loop.model else None
            for start in range(0, len(record.u), size or len(record.u)):
                part = slice(start, size and start + size)
                events = tracker.update(
                    record.u[part], record.y[part], r if r is None else r[part], record.regime
                )
                [event.to_dict() for event in events]

    period, times = tracker.settings.period, []
    for hours, size in [(24, period), (240, None), (48, period)]:
        times.append(best(partial(take, list(loop.stretches(loop.hours(hours))), size), 1))
    first_day, ten_days, by_period = times
    each = by_period / (loop.hours(48) / period)
    row(label, f"{period}", f"{first_day:.2f} s", f"{ten_days:.2f} s", f"{1e6 * each:,.0f} µs")


def time_loops():
    heading("Process loop", "T", "First day", "Ten days in one call", "One period a call")
    time_loop("A probe", "loop")
    time_loop("The same, with `process`", "loop", process=True)
    time_loop("The same, with a `controller`", "loop", controller={"kp": 1.4, "ti": 65})
    time_loop("Three regimes", "grades")
    time_loop("Two inputs and two outputs", "column")
    time_loop("A dither", "dither")
    time_loop("The same, with `process`", "dither", process=True)
    time_loop("Setpoint changes", "setpoints")


def check_growth():
    heading("Growth", "CPU time a sample", "Peak memory")
    usual = {"period": 512, "order": 16, "window": 512}
    for change in [{}, {"window": 8192}, {"period": 5120}, {"order": 160}]:
        period, order, window = (usual | change).values()
        u, y = fir_plant(period, order).run(2 * window * period)
        tracemalloc.start()
        tracker = Tracker(period=period, order=order, window=window)
        feed(tracker, u, y, 2**16)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        each = best(partial(feed, tracker, u, y, 2**16), 3) / len(u)
        row(f"T = {period}, n = {order}, window {window}", f"{1e9 * each:.0f} ns", f"{peak / 1e6:.1f} MB")


def check_spinning():
    plant = fir_plant()
    tracker, (u, y) = Tracker(**plant.model, window=4096), plant.run(2**23)
    start = time.perf_counter()
    cpu = best(partial(feed, tracker, u, y, 2**16), 1)
    print(
        f"\nWith BLAS threads left on, `update` keeps {cpu / (time.perf_counter() - start):.2f} cores busy."
    )


@click.command()
def library():
    """The flips beside their peers, each library call, and growth with the window, period and order."""
    with threadpool_limits(1):
        compare_flips()
        time_calls()
        time_loops()
        check_growth()
    check_spinning()
