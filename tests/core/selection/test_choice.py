import numpy as np
import pytest

from firmon.core import Settings, Uncertified, certify
from firmon.core.model.design import Design
from firmon.core.plants import Fault, Plant, example
from firmon.core.probe import multisine, prbs, square
from firmon.core.selection import choose
from firmon.core.selection.probed import probed_lines
from firmon.core.selection.scoring import best_of
from firmon.core.selection.survey import survey
from support.files import shared


def certified(u, y, **fixed):
    choice = choose(u, y, **fixed)
    rest = slice(choice.used_samples, None)
    return choice, certify(u[rest], y[rest], **choice.settings.model_dump() | {"warmup": 0})


def structure(settings):
    return settings.model_dump(include={"period", "basis", "order", "pole", "delay"})


def misfit(plant, settings):
    """Of the best model of that structure on the true plant, as a share of its output."""
    u, y = plant.steady_state()
    swing = y - y.mean()
    return np.linalg.norm(Design.of(settings, u).residual(swing)) / np.linalg.norm(swing)


def resonances(*poles):
    return np.poly([*poles, *np.conj(poles)]).real


CASES = {
    # the plant's fields, the periods recorded, and the most terms that it should take
    "two lags": ({}, 300, 3),
    "no noise": ({"sigma": 0}, 40, 3),
    "Cauchy noise": ({"noise": "cauchy"}, 300, 4),
    "closed loop, noisy u": ({"feedback": 0.8, "u_noise": 0.1}, 300, 4),
    "slipping clock": ({"slip": 0.001}, 300, 4),
    "tiny, on a large mean": ({"b": [0, 2e-10, -1.1e-10], "level": 1e-3}, 300, 3),
    "long dead time": (
        {"probe": multisine(256, range(1, 60)), "b": [0] * 70 + [0.1], "a": [1, -0.9]},
        150,
        3,
    ),
    "direct term": ({"probe": prbs(6), "b": [1, 0.5], "a": [1]}, 200, 2),
    "resonance": ({"probe": multisine(256), "b": [0, 1], "a": resonances(0.98 * np.exp(0.7j))}, 150, 4),
    "two resonances": (
        {
            "probe": multisine(512, range(1, 150)),
            "b": [0, 1],
            "a": resonances(0.9 + 0.28j, 0.43 + 0.85j),
            "noise_share": 0.05,
        },
        40,
        80,
    ),
    "long FIR": ({"probe": prbs(7), "b": np.cos(np.arange(41) ** 2), "a": [1], "noise_share": 0.05}, 60, 42),
    "very long period": ({"probe": prbs(13), "b": [0, 0, 0.01], "a": [1, -0.99], "noise_share": 0.1}, 10, 3),
    "late probe, lost sample, bad cells": (
        {
            "faults": [
                Fault("probe_stopped", 0, until=50.3),
                Fault("lost_sample", 70),
                Fault("bad_samples", 0, 0.002),
            ]
        },
        400,
        4,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_choice_describes_the_plant_with_few_terms(case):
    fields, periods, most = CASES[case]
    plant = Plant(**fields)
    choice = choose(*plant.run(periods * plant.period))
    assert (choice.settings.period, choice.shared) == (plant.period, False)
    assert choice.settings.order <= most
    assert misfit(plant, choice.settings) < 0.03


def test_several_inputs_and_outputs_share_a_structure():
    first, second = example("mixer"), example("mixer", b=[[0, 0, 0.1], [0, 0.2, 0]], seed=1)
    (u, y), (_, other) = first.run(200 * 128), second.run(200 * 128)
    settings = choose(u, np.c_[y, 1e6 * other, np.ones(len(y))]).settings
    assert (settings.inputs, settings.outputs) == (2, 3)
    assert settings.order <= 4
    assert max(misfit(first, settings), misfit(second, settings)) < 0.02


def test_distortion_is_not_fitted_with_terms():
    plant = Plant(shape=lambda z: np.tanh(2 * z), noise_share=0.02)
    assert choose(*plant.run(200 * 64)).settings.order <= 4


def test_a_slow_plant_is_left_to_warm_up():
    probe, lags = 50 + square(200, amplitude=10), np.poly([0.998, 0.95])
    plant = Plant(probe=probe, b=[0, 0, 1e-4], a=lags, level=20, noise_share=0.03, settled=False)
    u, y = plant.run(110 * 200)
    choice, quality = certified(u, y)
    assert 12 <= choice.settings.warmup <= 40
    assert choice.used_samples >= 200 * choice.settings.warmup
    assert quality.fit > 0.98


def test_a_period_of_no_whole_number_of_samples_is_taken_twice():
    plant = Plant(probe=multisine(125, [2, 4, 6]))
    assert choose(*plant.run(40 * 125)).settings.period == 125


def test_the_region_of_a_chosen_model_covers_its_best_parameters():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        b = [0] * rng.integers(1, 5) + rng.normal(size=2).tolist()
        a = resonances(rng.uniform(0.3, 0.9) * np.exp(1j * rng.uniform(0, 1)))
        plant = Plant(probe=prbs(5), b=b, a=a, basis={}, noise=("gaussian", "t3")[seed % 2], seed=seed)
        choice, quality = certified(*plant.run(80 * 31))
        covered.append(quality.region.contains(plant.theta(**structure(choice.settings))))
    assert np.mean(covered) >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / len(covered))


def test_the_periods_that_are_certified_have_no_say_in_the_choice():
    u, y = Plant().run(300 * 64)
    choice = choose(u, y)
    y[choice.used_samples :] = np.random.default_rng(0).normal(size=len(y) - choice.used_samples)
    assert choose(u, y) == choice
    assert 300 - choice.used_samples // 64 >= 256


def test_a_short_record_is_said_to_be_shared():
    choice, quality = certified(*Plant().run(5 * 64))
    assert choice.shared
    assert quality.periods == 4


@pytest.mark.parametrize(
    "fixed",
    [
        {"basis": "fir"},
        {"basis": "kautz", "order": 5},
        {"pole": 0.5, "delay": 0},
        {"pole": (0.5, 0.2), "warmup": 7, "period": 128, "tolerance": 0.1},
    ],
)
def test_what_is_given_stays(fixed):
    choice = choose(*Plant().run(100 * 64), **fixed)
    assert fixed.items() <= choice.settings.model_dump().items()
    assert choice.used_samples >= fixed.get("warmup", 0) * choice.settings.period


def test_a_model_that_is_given_whole_uses_up_no_periods():
    plant = Plant()
    assert choose(*plant.run(100 * 64), **plant.model, delay=1).used_samples == 0


@pytest.mark.parametrize(("basis", "pole"), [("fir", None), ("laguerre", 0.6), ("kautz", (0.6, 0.3))])
def test_the_fast_residuals_are_those_of_least_squares(basis, pole):
    plant = example("mixer", sigma=0, b=[[0, 1, 0, 0.5], [0, 0, 1, 0]])
    u, y = plant.run(4 * 128)
    lines = probed_lines(Settings.of(**plant.model), survey(u, y[:, None], 128, 0))
    for order, delay in [(1, 0), (2, 3), (3, 1)]:
        settings = Settings.of(**plant.model | {"basis": basis, "pole": pole, "order": order, "delay": delay})
        found = best_of([lines], basis, pole, (delay,), range(order, order + 1))
        assert found.fit == pytest.approx(1 - misfit(plant, settings), abs=1e-3)


@pytest.mark.parametrize(
    ("spoil", "fixed", "cause"),
    [
        (lambda u, y: (np.random.default_rng(0).normal(size=len(u)), y), {}, "does not respond"),
        (lambda u, y: (np.random.default_rng(0).normal(size=len(u)), y), {"periodic": True}, "not periodic"),
        (lambda u, y: (u, np.random.default_rng(0).normal(size=len(u))), {}, "does not respond"),
        (lambda u, y: (u[:100], y[:100]), {"period": 64}, "too short"),
        (lambda u, y: (u[:0], y[:0]), {}, "too short"),
        (lambda u, y: (u, 0 * y + 5), {}, "output does not move"),
        (lambda u, y: (0 * u + 5, y), {"period": 64}, "input does not move"),
        (lambda u, y: (u, y * np.nan), {}, "bad or missing"),
        (lambda u, y: (np.random.default_rng(0).normal(size=len(u)), y), {"period": 64}, "does not repeat"),
    ],
)
def test_data_that_allows_no_choice_is_refused_with_the_cause(spoil, fixed, cause):
    with pytest.raises(Uncertified, match=cause):
        choose(*spoil(*Plant().run(40 * 64)), **fixed)


@pytest.mark.parametrize(
    ("name", "fit"),
    [("motor_bench_a", 0.9), ("motor_bench_b", 0.95), ("battery_sine_T20", 0.99), ("battery_sine_T50", 0.99)],
)
def test_real_recordings(name, fit):
    recording = np.load(shared(f"recordings/{name}.npz"))
    u, y = recording["u"], recording["y"]
    choice, quality = certified(u, y.reshape(len(y), -1)[:, 0])
    assert (choice.settings.period, choice.shared) == (recording["period"], False)
    assert quality.fit >= fit
