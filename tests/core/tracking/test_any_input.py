"""Inputs that do not repeat: setpoint changes, dithers and bump tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from firmon.core import Tracker, Uncertified, certify
from firmon.core.plants import Dither, Loop, Plant, example_loop
from firmon.core.plants.noise import Noise
from support import literal
from support.tracking import alarms, assert_rate_at_least, assert_same_events, names
from support.watching import band_holds, error, fault_at, hours_at, watch

MODEL = {"periodic": False, "basis": "laguerre", "order": 4, "pole": 0.7}
THETA = Plant().theta(order=4)


def open_loop(seed, samples=2500, hold=1, noise="gaussian", ar=0.0):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=samples // hold + 1).repeat(hold)[:samples]
    clean = lfilter(Plant.b, Plant.a, u)
    return u, clean + 0.25 * clean.std() * Noise(noise, ar, 64, rng).draw(samples)


def test_the_estimate_is_that_of_instrumental_variables():
    """With no offset there is no whitener, and with r = u the instrument is u."""
    u, y = open_loop(0, 16 * 50)
    q = certify(u, y, **MODEL, period=16, offset=False)
    used = slice(len(u) - 16 * q.periods, None)
    phi = literal.filtered(u, 4, basis="laguerre", pole=0.7)[:, used]
    assert q.periods == 48
    np.testing.assert_allclose(q.theta, literal.estimate(phi, y[used]), atol=1e-5)


@pytest.mark.parametrize("hold", [1, 50])
@pytest.mark.parametrize("noise", [{}, {"noise": "cauchy"}, {"ar": 0.99}], ids=str)
def test_the_region_holds_in_open_loop(hold, noise):
    found = [certify(*open_loop(seed, hold=hold, **noise), **MODEL) for seed in range(25)]
    assert_rate_at_least([q.region.contains(THETA) for q in found], 0.95)
    assert np.median([q.region.relative for q in found]) < 0.3
    assert all(q.certificate.p_bound is None for q in found)


def test_one_setpoint_change_an_hour_gives_a_true_band_and_finds_a_change():
    held, delays = [], []
    for seed in range(8):
        loop = example_loop("setpoints", seed=seed, faults=fault_at(48, "gain", 0.75))
        tracker, events = watch(loop, 48)
        assert names(events) == []
        held.append(band_holds(tracker.latest(), loop))
        events = watch(loop, 40, tracker)[1]
        assert names(events) == ["drift"]
        delays.append(hours_at(tracker, alarms(events)[0]) - 48)
    assert_rate_at_least(held, 0.95)
    assert np.median(delays) < 24


@pytest.mark.parametrize("gain", [0.75, 2, 0.4])
def test_a_dither_finds_a_change_within_an_hour(gain):
    for seed in range(3):
        loop = example_loop("dither", seed=seed, faults=fault_at(8, "gain", gain))
        tracker, events = watch(loop, 8)
        assert (names(events), tracker.health) == ([], "good")
        assert names(watch(loop, 1, tracker)[1]) == ["drift"]
        assert names(watch(loop, 5, tracker)[1]) == []
        assert error(tracker.latest(), loop, loop.faults) < 0.05


def test_an_integrator_under_a_dither():
    loop = example_loop("level", excitation=Dither(), faults=fault_at(24, "gain", 0.75))
    tracker, events = watch(loop, 24, period=64, precision=0.05)
    assert (names(events), tracker.health) == ([], "good")
    assert error(tracker.latest(), loop) < 0.05
    assert names(watch(loop, 4, tracker)[1]) == ["drift"]


@pytest.mark.parametrize("name", ["dither", "upsets", "setpoints"])
@pytest.mark.parametrize("model", [{}, {"delay": 0}, {"basis": "fir", "pole": None, "delay": 0}], ids=str)
def test_a_loop_without_r_is_told_to_supply_it(name, model):
    loop = example_loop(name, seed=2)
    tracker, _ = watch(loop, 6, **model, instruments=0)
    assert tracker.health == "uncertified"
    assert "Supply `r`" in tracker.reason
    with pytest.raises(Uncertified, match="feedback"):
        certify(*loop.run(loop.hours(3)), **loop.model | model | {"instruments": 0})


def test_a_loop_that_goes_from_manual_to_automatic_is_noticed():
    loop = Loop(excitation=Dither(), manual=True)
    tracker, _ = watch(loop, 6)
    assert tracker.health == "good"
    loop.manual = False
    assert (names(watch(loop, 2, tracker)[1]), tracker.health) == ([], "uncertified")
    loop.manual = True
    assert (names(watch(loop, 6, tracker)[1]), tracker.health) == ([], "good")


def test_upsets_alone_are_never_good_with_a_wrong_model():
    for seed in range(4):
        tracker, loop = None, example_loop("upsets", seed=seed)
        for _ in range(10):
            tracker, events = watch(loop, 20, tracker, precision=0.2, tolerance=0.2)
            assert names(events) == []
            assert tracker.health != "good" or error(tracker.latest(), loop) < 0.2


def test_idle_stretches_neither_enter_the_window_nor_age_it():
    u, y = open_loop(1, 6000, hold=40)
    tracker = Tracker(**MODEL, sample_rate=1, precision=0.05, idle_limit=4000)
    assert (tracker.update(np.zeros(5000), 0.1 * np.sin(np.arange(5000) ** 2)), tracker.health) == (
        [],
        "learning",
    )
    assert tracker.reason == "waiting for excitation; there has been none yet"
    tracker.update(u, y)
    rest = lfilter(Plant.b, Plant.a, np.append(u, np.full(70_000, u[-1])))[6000:]
    rest += 0.2 * np.random.default_rng(0).normal(size=len(rest))
    tracker.update(np.full(1000, u[-1]), rest[:1000])
    before = tracker.latest()
    assert names(tracker.update(np.full(49_000, u[-1]), rest[1000:50_000])) == []
    assert (tracker.latest().period, tracker.health, tracker.dropped_periods) == (before.period, "good", 0)
    assert "waiting for excitation; the last was 13 h" in tracker.reason
    assert names(tracker.update(np.full(20_000, u[-1]), rest[50_000:])) == ["excitation"]
    assert tracker.health == "uncertified"


def test_four_bump_tests_give_a_bound():
    held = []
    for seed in range(10):
        loop = example_loop("bumps", seed=seed)
        q = certify(*loop.run(4320), **loop.model | {"order": 4, "period": 16})
        assert q.region.relative < 0.5
        held.append(error(q, loop) < 0.15)
    assert_rate_at_least(held, 0.95)


@pytest.mark.parametrize("wild", ["u", "y"])
@pytest.mark.parametrize("at", [300, 5000])
def test_a_wild_sample_costs_little(wild, at):
    u, y = open_loop(3, 7000)
    {"u": u, "y": y}[wild][at] = 32767
    tracker = Tracker(**MODEL)
    assert (names(tracker.update(u, y)), tracker.health) == ([], "good")
    assert 1 <= tracker.dropped_periods <= 3
    assert tracker.latest().region.contains(THETA)


@pytest.mark.parametrize(
    ("spoil", "name"),
    [(lambda y, rng: y + rng.normal(size=len(y)), "noise"), (lambda y, rng: 0 * y + y[0], "data_loss")],
)
def test_a_failing_sensor_raises_its_own_alarm(spoil, name):
    for seed in range(4):
        u, y = open_loop(seed, 8000)
        y[6000:] = spoil(y[6000:], np.random.default_rng(seed))
        assert names(Tracker(**MODEL).update(u, y)) == [name]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.sampled_from([1, 30]), st.booleans(), st.sampled_from([32, 512]), st.integers(0, 2**32))
def test_events_depend_neither_on_chunks_nor_on_snapshots(hold, with_r, window, seed):
    rng = np.random.default_rng(seed)
    u, y = open_loop(seed, 8000, hold, noise="t3")
    y[6000:] *= 1.5
    y[rng.integers(0, len(y), 2)], u[rng.integers(0, len(u))] = (np.nan, 1e4), np.nan
    signals = (u, y, u) if with_r else (u, y)
    whole = Tracker(**MODEL, window=window)
    expected = whole.update(*signals)
    cuts = np.sort(rng.integers(0, len(u), rng.choice([5, 100])))
    tracker, found = Tracker.resume(whole.settings), []
    for chunk in zip(*(np.split(signal, cuts) for signal in signals), strict=True):
        found += tracker.update(*chunk)
        if rng.random() < 0.3:
            tracker = Tracker.resume(whole.settings, tracker.snapshot())
    assert_same_events(found, expected)
    assert (tracker.reason, tracker.dropped_periods) == (whole.reason, whole.dropped_periods)


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.5])
def test_a_static_plant_under_a_held_input_is_not_taken_for_a_controller(noise):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], 300), 8)
    q = certify(u, -2 * u + noise * rng.normal(size=len(u)), periodic=False, period=16, order=1, delay=0)
    assert q.theta == pytest.approx([-2], rel=0.05)


@pytest.mark.parametrize(("order", "pole"), [(1, 0.8), (4, 0.5)])
def test_one_step_with_no_noise_has_no_noise(order, pole):
    u = np.repeat([0.0, 1.0], [100, 200])
    y = lfilter([0, 0, 0.2], [1, -0.8], u)
    q = certify(u, y, periodic=False, period=4, basis="laguerre", order=order, pole=pole)
    assert 0 <= q.noise_rms < 0.05


@pytest.mark.parametrize(
    ("signal", "code", "stuck"),
    [("y", 32767, np.s_[:300]), ("y", 0, np.s_[600:1200]), ("u", -9999, np.s_[2500:2800])],
)
def test_a_signal_that_sticks_at_an_error_code_during_learning_leaves_no_lasting_harm(signal, code, stuck):
    for seed in range(3):
        loop = example_loop("dither", seed=seed)
        record, tracker = loop.record(loop.hours(24)), Tracker(**loop.model)
        getattr(record, signal)[stuck] = code
        tracker.update(record.u, record.y, record.r)
        assert tracker.health == "good"
        assert tracker.latest().region.relative < 0.015
