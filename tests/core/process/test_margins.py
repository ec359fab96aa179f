import numpy as np
import pytest

from firmon.core.plants import Dither, Dynamics, Multisine
from firmon.core.systems.given import parse_controller
from support.loops import certified, in_manual, pi, sampled, true_margins
from support.tracking import assert_rate_at_least

PROCESS = Dynamics(1.5, (12.0, 2.0), 2.0)


def measured(kp=1.4, seed=0, process=PROCESS, **settings):
    loop = in_manual(process, period=128, excitation=Multisine(3, 24), sigma=0.5, seed=seed)
    return certified(loop, 2.5, controller={"kp": kp, "ti": 13}, **settings)


def test_the_bounds_hold_python_controls_margins():
    truth, held = true_margins(PROCESS, 1.4, 13), []
    loop = pi(1.4, 13) * sampled(PROCESS)
    for seed in range(40):
        quality = measured(seed=seed)
        found, curve = quality.margins, quality.nyquist()
        each = found.gain, found.phase, found.sensitivity
        assert all(margin.high / margin.low < 1.2 for margin in each)
        inside = abs(curve.response - loop(np.exp(2j * np.pi * curve.frequency))) <= curve.radius
        held.append([margin.holds(true) for margin, true in zip(each, truth, strict=True)] + [inside.all()])
    for outcomes in np.transpose(held):
        assert_rate_at_least(outcomes, 0.95)


@pytest.mark.parametrize("kp", [8.0, -1.4])
def test_an_unstable_loop_has_no_sensitivity(kp):
    found = measured(kp).margins
    assert (found.stable, found.sensitivity.value) == (False, None)
    assert found.phase.high < 0


def test_a_crossover_below_the_band_is_not_certified():
    found = measured(0.1).margins
    assert (found.certified, found.gain.low, found.phase.low, found.sensitivity.high) == (
        False,
        None,
        None,
        None,
    )
    assert "not certified" in found.note
    assert found.phase.value == pytest.approx(true_margins(PROCESS, 0.1, 13)[1], abs=3)


def test_a_dither_certifies_the_slow_crossover_of_a_long_dead_time():
    process = Dynamics(1.0, (8.0,), 60.0)
    loop = in_manual(process, excitation=Dither(1.5, 10), basis={"order": 4, "pole": 0.8, "delay": 60})
    found = certified(loop, 6, controller={"kp": 0.05, "ti": 8}).margins
    assert found.certified
    assert found.sensitivity.high == pytest.approx(true_margins(process, 0.05, 8)[2], rel=0.03)


def test_a_controller_in_s_is_the_same_as_its_pid():
    frequencies = np.geomspace(1e-3, 0.5)
    pid = parse_controller({"kp": 2, "ti": 10, "td": 3})
    rational = parse_controller({"num": [60, 20, 2], "den": [10, 0]})
    np.testing.assert_allclose(pid.response(frequencies, 0.5), rational.response(frequencies, 0.5))


@pytest.mark.parametrize("process", [PROCESS, Dynamics(-0.2, (8.0,), 4.0)])
@pytest.mark.parametrize("limit", [1.4, 2.0])
def test_the_advised_tuning_keeps_the_true_loop_within_the_limit(process, limit):
    tuning = measured(process=process, sensitivity_limit=limit).tuning()
    assert 1.2 < true_margins(process, tuning.kp, tuning.ti)[2] <= tuning.sensitivity <= limit
