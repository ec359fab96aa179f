"""The means with which the inner loops are written."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from firmon.core import Tracker
from firmon.core.bounds.steadiness import robust_centre
from firmon.core.model.filters import filtered, filters
from firmon.core.plants import Plant


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
def test_a_copy_of_a_tracker_shares_no_state_with_it(duplicate):
    plant = Plant(u_noise=0.1)
    tracker = Tracker(**plant.model)
    tracker.update(*plant.run(100 * plant.period))
    twin, later = duplicate(tracker), plant.run(100 * plant.period)
    first, second = ([event.to_dict() for event in each.update(*later)] for each in (twin, tracker))
    assert first == second != []


@pytest.mark.parametrize("wrong", [np.zeros((4, 4)).T[1:], np.zeros(4), np.zeros((2, 2), np.float32)])
def test_shared_state_refuses_an_array_that_compiled_code_would_misread(wrong):
    with pytest.raises(TypeError, match="heads must be"):
        filters(0.5, 2, 1, 1).heads = wrong


@pytest.mark.parametrize("order", range(1, 11))
def test_laguerre_sections_in_fours_are_those_of_scipy(order):
    signal, pole = np.random.default_rng(order).standard_normal(50), 0.6
    terms = filtered(signal, pole, order, 0)
    expected = lfilter([1], [1, -pole], signal)
    for term in terms:
        np.testing.assert_allclose(term, expected, atol=1e-12)
        expected = lfilter([-pole, 1], [1, -pole], expected)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 33, 500])
def test_the_robust_centre_is_the_mean_of_shortened_deviations_from_the_median(count):
    rows = np.random.default_rng(count).standard_cauchy((count, 3)).round(1)
    start = np.sort(rows, axis=0)[count // 2]
    lengths = np.linalg.norm(rows - start, axis=1)
    longest = 3 * np.sort(lengths)[count // 2]
    cut = (rows - start) * np.minimum(longest / np.maximum(lengths, 1e-300), 1)[:, None]
    centre, deviations = robust_centre(rows)
    np.testing.assert_allclose(centre, start + cut.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(deviations, cut - cut.mean(axis=0), atol=1e-12)


AFTER_PREPARING = """
import gc, numba
from firmon.core import Tracker, tracker
from firmon.core.plants import Fault, example_loop

def loaded():
    kernels = (each for each in gc.get_objects() if isinstance(each, numba.core.registry.CPUDispatcher))
    return {(kernel.__name__, str(types)) for kernel in kernels for types in kernel.signatures}

loops = [example_loop(name, faults=[Fault("gain", at=90)]) for name in ("loop", "dither", "column")]
records = [loop.record(100 * loop.period) for loop in loops]
tracker.prepare()
before = loaded()
for loop, record in zip(loops, records):
    watcher = Tracker(**loop.model)
    watcher.update(record.u, record.y, record.r if "instruments" in loop.model else None)
    quality = Tracker.resume(watcher.settings, watcher.snapshot()).latest()
    quality.frequency_response(), quality.step_response(), quality.process
print(*loaded() - before)
"""


def test_nothing_is_left_to_compile_in_the_daemons_loop():
    assert subprocess.check_output([sys.executable, "-c", AFTER_PREPARING], text=True).strip() == ""
