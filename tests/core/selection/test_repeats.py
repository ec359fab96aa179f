import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from firmon.core.plants import Multisine, Upsets, example_loop
from firmon.core.probe import multisine, prbs, square
from firmon.core.selection.excitation import find_excitation
from firmon.core.selection.repeats import find_repetition, longer_repetition
from firmon.core.selection.signals import Signals

DAILY_LOAD = Upsets(walk=0, step=0, setpoint=0)


def logged(name, hours, **changes):
    loop = example_loop(name, **changes)
    return loop.record(loop.hours(hours))


@pytest.mark.parametrize("probe", [Multisine(), Multisine(0.6), Multisine(lines=1)])
def test_the_period_is_found_in_a_day_of_a_loop_with_upsets(probe):
    found = [find_repetition(logged("loop", 24, excitation=probe, seed=seed).u[:, None]) for seed in range(8)]
    assert [each.period for each in found] == [600] * 8


def test_each_night_of_a_campaign_is_a_stretch():
    found = find_repetition(logged("nightly", 72).u[:, None])
    assert found.period == 600
    assert np.array(found.stretches) == pytest.approx(np.add([0, 7200], [[0], [86400], [172800]]), abs=1800)


@pytest.mark.parametrize("name", ["dither", "setpoints", "upsets"])
def test_ordinary_operation_is_no_probe(name):
    for seed in range(6):
        record = logged(name, 24, seed=seed)
        signals = Signals(record.u[:, None], record.y[:, None], record.r[:, None])
        assert find_excitation(signals, {}).settings == {"periodic": False}


def test_setpoint_changes_on_the_hour_are_no_probe():
    for seed in range(20):
        assert not find_repetition(
            np.random.default_rng(seed).uniform(-2, 2, 200).cumsum().repeat(360)[:, None]
        )


@pytest.mark.parametrize("rate", [5e-6, 2e-5, 1e-4, 3e-4])
def test_a_sweep_is_no_probe(rate):
    assert not find_repetition(np.sin(rate * np.arange(4000) ** 2)[:, None])


def test_a_cycle_that_only_the_controller_puts_into_u_is_no_probe():
    record = logged("upsets", 120, upsets=DAILY_LOAD, scan=5.0)
    u, y = record.u[:, None], record.y[:, None]
    assert find_repetition(u).period == pytest.approx(86400 / 5, rel=0.01)
    excitation = find_excitation(Signals(u, y, u[:, :0]), {})
    assert excitation.settings == {"periodic": False}
    assert "controller's answer" in excitation.reasons[0]


@pytest.mark.parametrize("in_r", [False, True])
@pytest.mark.parametrize(
    ("period", "lines"),
    [(600, [1, 2, 4, 8, 16, 32]), (600, [1, 3, 6, 15]), (600, [7, 8, 15]), (200, [2, 13, 15])],
)
def test_a_sparse_multisine_gets_its_whole_period(period, lines, in_r):
    probe = np.tile(multisine(period, lines), 60)[:, None]
    u, y = (probe + 0.02 * np.random.default_rng(seed).normal(size=probe.shape) for seed in (1, 2))
    assert find_excitation(Signals(u, y, probe[:, :in_r]), {}).settings == {"period": period}


@pytest.mark.parametrize("rate_known", [False, True])
def test_a_daily_load_is_no_line_of_a_slow_probe(rate_known):
    record = logged("loop", 240, upsets=DAILY_LOAD, scan=5.0, period=1800)
    u, y = record.u[::6, None], record.y[::6, None]  # too seldom to show the controller's law
    fixed = {"sample_rate": 1 / 30} if rate_known else {}
    assert find_excitation(Signals(u, y, u[:, :0]), fixed).settings == {"period": 300}


def test_a_quick_cycle_that_comes_through_the_controller_is_no_line_of_the_probe():
    record = logged("loop", 240, upsets=DAILY_LOAD, scan=5.0, period=1800, excitation=Multisine(0.6))
    u, y = record.u[:, None], record.y[:, None]
    assert longer_repetition(u, find_repetition(u))
    assert find_excitation(Signals(u, y, u[:, :0]), {"sample_rate": 100}).settings == {"period": 1800}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    probe=st.sampled_from([square(20), square(150), prbs(5, 3), multisine(48), multisine(200, [1, 3, 8])]),
    before=st.floats(0, 40),
    after=st.floats(0, 40),
    rest=st.sampled_from(["off", "moving"]),
    level=st.floats(-100, 100),
    wander=st.floats(0, 3),
)
@example(probe=multisine(200, [1, 3, 8]), before=1.296875, after=26, rest="off", level=0, wander=0)
def test_a_probe_is_found_among_rests_levels_and_waves(probe, before, after, rest, level, wander):
    period, rng = len(probe), np.random.default_rng(0)
    first, last = round(before * period), round(before * period) + 50 * period
    u = np.zeros(last + round(after * period))
    if rest == "moving":
        u += lfilter([0.4], [1, -0.8], rng.normal(size=len(u)))
    u[first:last] = level + np.tile(probe, 50) + wander * np.sin(np.linspace(0, 5, 50 * period))
    u[first + 31 * period + 3 : last] += 10
    found = find_repetition(u[:, None])
    found = longer_repetition(u[:, None], found) or found
    assert found.period == period
    assert np.array(found.stretches) == pytest.approx(np.array([[first, last]]), abs=3 * period)
