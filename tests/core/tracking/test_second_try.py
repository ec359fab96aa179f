"""A signal that is faulty while the plant is learned does no lasting harm."""

import numpy as np
import pytest

from firmon.core import Tracker
from firmon.core.plants import example_loop
from support.tracking import assert_same_events, names, qualities
from support.watching import band_holds, fault_at

FAULTY_HOURS = 3


def spoilt(name, signal, value, share, hours, seed=0, **changes):
    """A loop and its signals, of which one has a wrong value in some of its first samples."""
    loop = example_loop(name, seed=seed, **changes)
    record = loop.record(loop.hours(hours))
    signals = {"u": record.u.copy(), "y": record.y.copy(), "r": record.r}
    wrong = np.random.default_rng(seed).random(loop.hours(FAULTY_HOURS)) < share
    signals[signal][: len(wrong)][wrong] = value
    return loop, [signals[key] for key in ("uyr" if loop.model.get("instruments") else "uy")]


@pytest.mark.parametrize(
    ("name", "signal", "value", "share", "hours"),
    [
        ("loop", "y", 3e38, 0.03, 48),
        ("loop", "y", 32767, 0.3, 48),
        ("dither", "u", 0, 0.03, 16),
        ("dither", "u", 0, 1.0, 24),
    ],
)
def test_the_stream_becomes_good_with_a_true_model(name, signal, value, share, hours):
    for seed in range(2):
        loop, signals = spoilt(name, signal, value, share, hours, seed)
        tracker = Tracker(**loop.model)
        events = tracker.update(*signals)
        assert (tracker.health, tracker.alarms) == ("good", [])
        assert set(names(events)) <= {"precision", "data_loss"}
        assert band_holds(tracker.latest(), loop)


def test_a_change_after_the_second_try_is_found():
    loop, signals = spoilt("dither", "u", 0, 0.03, 18, faults=fault_at(16, "gain", 1.2))
    assert names(Tracker(**loop.model).update(*signals))[-1:] == ["drift"]


def test_a_plant_that_is_only_noisy_keeps_its_first_model():
    for seed in range(4):
        loop, signals = spoilt("dither", "u", 0, 0.0, 20, seed, sigma=0.6)
        tracker = Tracker(**loop.model)
        found = qualities(tracker.update(*signals))
        first = next(number for number, quality in enumerate(found) if quality.drift is not None)
        assert tracker.health == "degraded"
        assert all(quality.drift is not None for quality in found[first:])


@pytest.mark.parametrize("case", [("loop", "y", 3e38, 0.03, 40), ("dither", "u", 0, 0.03, 12)])
def test_it_depends_neither_on_chunks_nor_on_snapshots(case):
    loop, signals = spoilt(*case)
    whole = Tracker(**loop.model)
    expected = whole.update(*signals)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(signals[0]), 40))
    tracker, found = Tracker.resume(whole.settings), []
    for chunk in zip(*(np.split(signal, cuts) for signal in signals), strict=True):
        found += tracker.update(*chunk)
        tracker = Tracker.resume(whole.settings, tracker.snapshot())
    second = [event.periods for event in qualities(expected) if event.drift is None][-1]
    assert second >= whole.settings.baseline
    assert (tracker.health, whole.health) == ("good", "good")
    assert_same_events(found[-2:], expected[-2:])
    assert [event.period for event in found] == [event.period for event in expected]
