"""`footprint` bounds what a tracker takes, and not by far."""

import gc
import tracemalloc

import numpy as np
import pytest

from firmon.core import Settings, Tracker
from firmon.core.tracking.memory import footprint


@pytest.mark.parametrize(
    ("shape", "u_noise"),
    [
        ({"period": 64, "order": 8, "window": 512, "outputs": 3}, 0.1),
        ({"period": 64, "order": 24, "window": 256}, 0.1),
        ({"period": 64, "order": 24, "window": 256, "instruments": 1}, 0.0),
        ({"period": 256, "order": 24, "window": 128, "periodic": False, "instruments": 1}, 0.0),
        ({"period": 2048, "order": 4, "window": 32, "outputs": 4}, 0.0),
        ({"period": 2048, "order": 64, "window": 32}, 0.1),
    ],
)
def test_the_estimate_is_an_upper_one_within_a_factor_of_five(shape, u_noise):
    """The precision is out of reach, so that a second model is learned beside the first."""
    settings, rng = Settings.of(**shape, baseline=32, precision=1e-4), np.random.default_rng(0)
    periods = 2 * settings.window + 16
    probe = rng.normal(size=settings.period * (1 if settings.periodic else periods))
    r = np.resize(probe, (periods * settings.period, 1))
    y = np.roll(r, 1) + 0.1 * rng.normal(size=(len(r), settings.outputs))
    u = r + u_noise * rng.normal(size=r.shape)
    tracemalloc.start()
    tracker, stored = Tracker.resume(settings), 0
    for part in np.split(np.arange(len(u)), periods // 8):
        tracker.update(u[part], y[part], r[part] if settings.instruments else None)
        stored = max(stored, len(tracker.snapshot()))
    assert tracker.latest()
    gc.collect()
    with_it, peak = tracemalloc.get_traced_memory()
    del tracker
    gc.collect()
    held = with_it - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    estimate = footprint(settings)
    assert estimate.held / 5 < held < estimate.held
    assert peak < estimate.held + estimate.working
    assert stored < estimate.stored
