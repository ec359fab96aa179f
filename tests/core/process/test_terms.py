import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import cont2discrete, lfilter

from firmon.core import certify
from firmon.core.plants import Dither, Dynamics, Multisine, Plant, example, example_loop
from firmon.core.probe import dither, multisine
from firmon.core.process.bounded import Bounded
from firmon.core.selection import choose
from support.loops import certified, in_manual
from support.tracking import assert_rate_at_least


@pytest.mark.parametrize("lags", [1, 2])
def test_the_bounds_hold_the_truth_at_their_level(lags):
    rng, held = np.random.default_rng(lags), []
    for seed in range(60):
        main, scan = rng.uniform(5, 25), rng.choice([0.5, 2.0])
        times = scan * np.array([main, main * rng.uniform(0.2, 0.8), rng.uniform(0, 12)])
        process = Dynamics(rng.choice([-2, 0.7]), tuple(times[:lags]), times[-1])
        loop = in_manual(process, scan=scan, period=128, excitation=Multisine(3, 16), noise="t3", seed=seed)
        (found,) = certify(*loop.run(70 * 128), **loop.model | {"delay": 1}).process
        held.append([getattr(found, name).holds(truth) for name, truth in process.first_order.items()])
        assert found.gain.high - found.gain.low < 0.3 * abs(process.gain)
    for outcomes in np.transpose(held):
        assert_rate_at_least(outcomes, 0.95)


def test_two_lags_are_given_by_the_half_rule():
    (found,) = certified(in_manual(Dynamics()), 24).process
    values = found.gain.value, found.time_constant.value, found.dead_time.value
    assert values == pytest.approx((1.5, 65, 15), rel=0.01)
    assert "two lags" in found.note


def test_a_resonance_has_a_frequency_and_a_damping():
    plant = example("servo")
    (found,) = certify(*plant.run(70 * 128), **plant.model, sample_rate=100).process
    pole = 100 * np.log(np.roots(plant.a)[0])
    assert (found.form, found.time_constant.value) == ("resonant", None)
    assert found.frequency.value == pytest.approx(abs(pole) / (2 * np.pi), rel=0.01)
    assert found.damping.value == pytest.approx(-pole.real / abs(pole), rel=0.03)
    assert found.frequency.high - found.frequency.low < 0.1


def test_each_input_has_its_own_terms():
    plant = example("mixer")
    first, second = certify(*plant.run(70 * 128), **plant.model).process
    assert (first.gain.value, second.gain.value) == pytest.approx((1.5, -1.25), rel=0.04)
    assert first.time_constant.value == pytest.approx(-1 / np.log(0.8), rel=0.03)


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (Plant(b=[0, 1, 0, 0, -0.7, 0, 0, 0.9], a=[1], basis={"order": 10}), "form does not fit"),
        (Plant(b=[0, 0.02], a=[1, -0.99], probe=multisine(64, range(4, 30))), "does not reach low enough"),
        (Plant(b=[0, 0.0], sigma=1), "clear of the noise"),
    ],
)
def test_no_bound_is_given_where_none_would_be_true(plant, cause):
    (found,) = certify(*plant.run(70 * 64), **plant.model | {"warmup": 1}).process
    assert cause in found.note
    assert found.gain == found.time_constant == Bounded()


@pytest.mark.parametrize("order", [1, 2])
def test_a_model_of_few_terms_gives_a_gain_without_bounds(order):
    (found,) = certified(in_manual(Dynamics(1.5, (30.0,), 5.0)), 6, order=order, pole=0.965).process
    assert found.gain == Bounded(pytest.approx(1.5, rel=0.1))
    assert "too few terms" in found.note


def test_the_example_of_the_docs_runs(capsys):
    page = (Path(__file__).parents[3] / "docs" / "process.md").read_text()
    code, shown = re.findall(r"```(?:python|text)\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    printed, expected = (
        [float(n) for n in re.findall(r"[\d.]+", text)] for text in (capsys.readouterr().out, shown)
    )
    assert printed == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("order", "pole", "delay"), [(6, 0.85, 2), (10, 0.85, 1)])
def test_what_the_basis_misses_of_one_input_does_not_spoil_the_terms_of_another(order, pole, delay):
    model = {
        "periodic": False,
        "period": 16,
        "basis": "laguerre",
        "order": order,
        "pole": pole,
        "delay": delay,
    }
    held, bounded = [], []
    for seed in range(12):
        loop = example_loop("column", seed=seed, excitation=Dither(0.3, 300))
        record = loop.record(8000)
        found = certify(record.u, record.y[:, 0], record.r, **model, sample_rate=1 / loop.scan).process
        for terms, true in zip(found, loop.dynamics()[0], strict=True):
            held += [getattr(terms, name).holds(truth) for name, truth in true.first_order.items()]
            bounded.append(None not in (terms.gain.low, terms.gain.high))
    assert_rate_at_least(held, 0.97)
    assert_rate_at_least(bounded, 0.95)


def analyzed(numerator, denominator, seed):
    """The terms of a plant with 5 samples of dead time, under a dither, on the model chosen for it."""
    b, a, _ = cont2discrete((numerator, denominator), 1)
    u = dither(20000, 4, seed=seed).ravel()
    y = lfilter(np.r_[np.zeros(5), b[0]], a, u)
    y += 0.1 * y.std() * np.random.default_rng(seed).standard_normal(len(y))
    choice = choose(u, y, process=True, periodic=False)
    rest = slice(choice.used_samples, None)
    return certify(u[rest], y[rest], **choice.settings.model_dump()).process[0]


@pytest.mark.parametrize(
    ("numerator", "denominator", "form", "note"),
    [
        ([2], reduce(np.convolve, [[20, 1], [10, 1], [5, 1]]), "first_order", "three lags"),
        ([-20, 2], np.convolve([12, 1], [4, 1]), "first_order", "an inverse response"),
        ([2], np.convolve([16, 1.2, 1], [6, 1]), "resonant", ""),
        ([2], [5, 0.25, 1], "resonant", ""),
    ],
)
def test_a_richer_plant_has_a_true_gain_and_no_bounded_time_constant(numerator, denominator, form, note):
    found = analyzed(numerator, denominator, seed=1)
    assert (found.form, found.time_constant.high) == (form, None)
    assert note in (found.note or "")
    assert found.gain.holds(2)
    assert found.gain.high - found.gain.low < 0.4


@pytest.mark.parametrize("dead_time", [1.88, 2.1, 2.97])
def test_a_lag_of_one_sample_does_not_misplace_the_dead_time(dead_time):
    loop = in_manual(Dynamics(2, (0.85,), dead_time), excitation=Dither(1.5, 3))
    (found,) = certified(loop, 3, order=8, pole=0.3, delay=1).process
    assert (found.time_constant.value, found.dead_time.value) == pytest.approx((0.85, dead_time), rel=0.03)
    assert found.note is None


def test_a_lag_too_short_to_show_is_bounded_by_the_whole_delay():
    loop = in_manual(Dynamics(0.01, (), 12.0, integrating=True), basis={"order": 4, "pole": 0.5, "delay": 12})
    (found,) = certified(loop, 12).process
    assert found.time_constant.high < 13
    assert found.dead_time.low < 12 < found.dead_time.high < 13
