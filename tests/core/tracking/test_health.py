"""A stream is never good falsely, and the reason says what is missing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmon.core import Tracker, certify
from firmon.core.plants import FAULTS, Fault, Plant
from support.tracking import alarms, names, qualities, track

MODEL = Plant().model


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(
        st.builds(Fault, st.sampled_from(sorted(set(FAULTS) - {"silence"})), st.floats(0, 200)), max_size=2
    ),
    st.floats(0.05, 1),
    st.integers(0, 2**32),
)
def test_good_means_all_that_it_promises(faults, noise_share, seed):
    plant, tracker = Plant(seed=seed, faults=faults, noise_share=noise_share), Tracker(**MODEL)
    for _ in range(30):
        tracker.update(*plant.run(640))
        if tracker.health == "good":
            q = tracker.published()
            assert (q.region.relative <= 0.02, q.region.confidence >= 0.95, q.fit >= 0.5) == (True,) * 3
            assert q.drift is None or q.drift <= q.drift_limit <= 0.1
            assert tracker.alarms == []


def test_a_plant_that_no_linear_model_describes_is_not_good():
    u, y = Plant(shape=np.abs, noise_share=0.02).run(300 * 64)
    tracker = Tracker(**MODEL)
    tracker.update(u, y)
    assert tracker.health == "uncertified"
    assert "no linear model" in tracker.reason
    assert certify(u, y, **MODEL).fit < 0.5


def test_an_output_that_does_not_respond_is_told_so():
    for seed in range(5):
        u = Plant().run(130 * 64)[0]
        tracker = Tracker(**MODEL)
        tracker.update(u, np.random.default_rng(seed).normal(size=len(u)))
        assert (tracker.health, "does not respond to u" in tracker.reason) == ("uncertified", True)


def test_the_wanted_confidence_must_be_attained():
    plant = Plant(noise_share=0.05)
    tracker, _ = track(plant, 100, confidence=0.999)
    assert (tracker.health, "confidence of 0.999" in tracker.reason) == ("learning", True)
    tracker.update(*plant.run(500 * 64))
    assert (tracker.health, "`window` to 1024" in tracker.reason) == ("uncertified", True)
    assert track(plant, 1030, confidence=0.999, window=1024)[0].health == "good"


@pytest.mark.parametrize("u_noise", [0, 0.05])
def test_a_baseline_from_noisy_periods_is_narrowed(u_noise):
    for seed in range(6):
        faults = [Fault("noise", 0, 20, until=80), Fault("gain", 260, 1.15)]
        plant = Plant(seed=seed, u_noise=u_noise, faults=faults)
        tracker, events = track(plant, 100)
        assert tracker.health != "good"
        events += tracker.update(*plant.run(160 * 64))
        assert (names(events), tracker.health) == ([], "good")
        assert tracker.latest().drift_limit < 0.08
        assert names(tracker.update(*plant.run(40 * 64))) == ["drift"]


@pytest.mark.parametrize("signal", [0, 1], ids=["u", "y"])
@pytest.mark.parametrize(("value", "at"), [(3.4e38, 70), (32767, 5), (32767, 20 * 64), (32767, 150 * 64 - 1)])
@pytest.mark.parametrize("u_noise", [0, 0.1])
def test_a_gross_outlier_costs_its_period_and_is_counted(signal, value, at, u_noise):
    plant = Plant(seed=at, u_noise=u_noise, faults=[Fault("gain", 270, 3)])
    samples = plant.run(270 * 64)
    samples[signal][at] = value
    tracker = Tracker(**MODEL)
    assert (names(tracker.update(*samples)), tracker.health) == ([], "good")
    assert 1 <= tracker.dropped_periods <= 2
    assert (tracker.latest().region.relative < 0.012, tracker.latest().drift_limit < 0.075) == (True, True)
    assert names(tracker.update(*plant.run(8 * 64))) == ["drift"]


def test_a_sensor_that_spikes_in_every_period_raises_data_loss():
    u, y = Plant().run(200 * 64)
    y[150 * 64 :: 61] = 32767
    tracker = Tracker(**MODEL)
    (alarm,) = [alarm for alarm in alarms(tracker.update(u, y)) if alarm.name != "noise"]
    assert (alarm.name, "wild values" in alarm.message) == ("data_loss", True)
    assert tracker.latest().region.contains(Plant().theta())


def test_a_step_within_the_tolerance_raises_nothing_on_a_full_window():
    for seed in range(8):
        tracker, events = track(Plant(seed=seed, faults=[Fault("gain", 600, 1.03)]), 1300)
        assert (names(events), tracker.health) == ([], "good")


@pytest.mark.parametrize(
    ("faults", "raised"),
    [
        ([Fault("nonlinearity", 150, 0.3)], ["misfit"]),
        ([Fault("gain", 150, 1.5), Fault("noise", 150, 3)], ["drift", "noise"]),
        ([Fault("gain", 150, 1.5), Fault("nonlinearity", 220, 0.3)], ["drift", "misfit"]),
        ([Fault("nonlinearity", 150, 0.3), Fault("gain", 220, 0.5)], ["misfit", "drift"]),
    ],
)
def test_one_cause_raises_one_alarm_and_two_raise_two(faults, raised):
    found = [list(dict.fromkeys(names(track(Plant(seed=seed, faults=faults), 330)[1]))) for seed in range(8)]
    assert found == [raised] * 8


def test_an_alarm_follows_the_plant():
    plant = Plant(faults=[Fault("noise", 150, 3, until=250), Fault("noise", 250, 10)])
    tracker, events = track(plant, 200)
    assert qualities(events)[-1].noise_rms == pytest.approx(3 * plant.noise_rms, rel=0.1)
    assert qualities(events)[-1].baseline_noise_rms == pytest.approx(plant.noise_rms, rel=0.1)
    events += tracker.update(*plant.run(100 * 64))
    assert [alarm.value for alarm in alarms(events)] == pytest.approx([3, 10], rel=0.2)

    plant = Plant(faults=[Fault("ramp", 100, 0.001)])
    tracker, events = track(plant, 730)
    assert tracker.alarms[0].value == pytest.approx(0.63, rel=0.2)
    assert (set(names(events)), len(alarms(events)) <= 3) == ({"drift"}, True)


def test_a_record_is_judged_to_its_end():
    tracker, _ = track(Plant(faults=[Fault("gain", 180, 1.055)]), 250)
    (closing,) = tracker.conclude()
    assert (closing.period, tracker.published(), tracker.conclude()) == (249, closing, [])
    assert tracker.health != "good" or closing.region.relative <= 0.02


@pytest.mark.parametrize("kind", ["gain", "noise", "nonlinearity"])
def test_the_health_that_is_kept_between_periods_is_the_one_worked_out_afresh(kind):
    size = {"gain": 1.15, "noise": 4.0, "nonlinearity": 0.5}[kind]
    plant = Plant(faults=[Fault(kind, at=140, size=size)])
    tracker = Tracker(**plant.model, window=64)
    for period in range(220):
        u, y = plant.run(plant.period)
        tracker.update(u * (period not in range(100, 112)), y * (np.nan if period == 80 else 1))
        afresh = Tracker.resume(tracker.settings, tracker.snapshot())
        assert (tracker.verdict, tracker.alarms) == (afresh.verdict, afresh.alarms)
    assert tracker.health == "degraded"
