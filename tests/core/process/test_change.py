import re

import numpy as np
import pytest

from firmon.core.bounds.region import Spread
from firmon.core.model.design import Design
from firmon.core.plants import Dynamics, Fault, Loop, Plant, example, example_loop
from firmon.core.process.change import Origin
from firmon.core.settings import Settings
from support.loops import named
from support.tracking import assert_rate_at_least


def described(model, probe, before, after, noise=0.02, seed=0, output=0):
    """From 64 periods of one response and 4 of another, each with noise of that share."""
    design, rng = Design.of(Settings.of(**model), probe), np.random.default_rng(seed)
    old, new = (design.statistic_of(response(design.frequencies)) for response in (before, after))
    size = noise * np.linalg.norm(old) / len(old) ** 0.5
    baseline, now = (
        Spread.of(x + size * rng.standard_normal((periods, len(x))), 0.95)
        for x, periods in ((old, 64), (new, 4))
    )
    return Origin(design, baseline.mean, baseline, output=output).describe(now.mean, now.flips)


def in_loop(loop, *faults, output=0, **others):
    def response(faults):
        return lambda frequencies: loop.response(frequencies, faults)[output]

    probe = loop.record(loop.period).r
    return described(loop.model, probe, response(()), response(faults), output=output, **others)


@pytest.mark.parametrize(
    "process", [Dynamics(), Dynamics(-0.8, (40.0,), 25.0), Dynamics(2, (50.0, 25.0, 12.0), 5.0)]
)
def test_a_single_change_is_named_with_its_sign(process):
    changes = {
        "gain up": Fault("gain", 0, 1.2),
        "gain down": Fault("gain", 0, 0.4),
        "time constant up": Fault("time_constant", 0, 1.4),
        "time constant down": Fault("time_constant", 0, 0.7),
        "dead time up": Fault("dead_time", 0, 4),
    }
    right = [
        named(in_loop(Loop(process=process), fault, noise=0.05, seed=seed)) == [kind]
        for kind, fault in changes.items()
        for seed in range(8)
    ]
    assert_rate_at_least(right, 0.97)


@pytest.mark.parametrize(
    ("sizes", "words", "numbers"),
    [
        ({"gain": 1.2}, "gain up # %, from # to #", [20, 1.5, 1.8]),
        ({"gain": -1}, "gain reversed, from # to #", [1.5, -1.5]),
        ({"dead_time": 12}, "dead time from # s to # s", [10, 22]),
        ({"time_constant": 2}, "time constant from # s to # s", [60, 120]),
        (
            {"gain": 1.5, "time_constant": 1.5},
            "gain up # %, from # to #, and time constant from # s to # s",
            [50, 1.5, 2.25, 60, 90],
        ),
    ],
)
def test_the_words_say_from_what_to_what(sizes, words, numbers):
    faults = [Fault(kind, 0, size) for kind, size in sizes.items()]
    change = in_loop(Loop(process=Dynamics(1.5, (60.0,), 10.0)), *faults, noise=0.002)
    found = re.fullmatch(words.replace("#", r"(-?[\d.]+)"), change)
    assert [float(number) for number in found.groups()] == pytest.approx(numbers, rel=0.02)


def test_a_new_second_lag_is_called_so():
    loop = Loop()
    before, after = (Dynamics(1.5, lags, 10.0) for lags in ((60.0,), (60.0, 12.0)))
    responses = (
        lambda frequencies, plant=plant: plant.response(frequencies)[None] for plant in (before, after)
    )
    words = described(loop.model, loop.record(loop.period).r, *responses, noise=0.002)
    assert float(re.fullmatch(r"second lag from 0 s to (\S+) s", words)[1]) == pytest.approx(12, rel=0.05)


@pytest.mark.parametrize("element", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_element_of_a_column_is_named(element):
    output, input = element
    change = in_loop(example_loop("column"), Fault("gain", 0, 0.7, element=element), output=output)
    assert named(change) == ["gain down"]
    assert change.endswith(f", through input {input} to output {output}")


def fir(*taps):
    return lambda frequencies: np.polyval(taps[::-1], np.exp(-2j * np.pi * frequencies))[None]


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (fir(0, 1.3, 0, 0, -0.91, 0, 0, 1.17), "gain up 30 %"),
        (fir(0, 0, 0, 1, 0, 0, -0.7, 0, 0, 0.9), "dead time up by 2 samples"),
        (fir(0, 1, 0, 0, 0.7, 0, 0, 0.9), r"response changed by \d+ %, in its shape"),
    ],
)
def test_a_plant_of_no_simple_form_gets_no_false_terms(after, words):
    before = fir(0, 1, 0, 0, -0.7, 0, 0, 0.9)
    model, probe = {"period": 64, "order": 12}, example("flow").probe
    assert re.fullmatch(words, described(model, probe, before, after, noise=0.001))


def test_a_resonance_that_moves_is_called_so():
    def resonance(omega):
        poles = np.poly(np.exp(omega * np.array([-0.2 + 0.98j, -0.2 - 0.98j]))).real
        return lambda frequencies: poles.sum() * fir(0, 0.5, 0.5)(frequencies) / fir(*poles)(frequencies)

    model = example("servo").model | {"order": 8}
    words = described(model, Plant().probe.repeat(2), resonance(0.5), resonance(0.4))
    found = re.fullmatch(r"resonance from (\S+) cycles a sample to (\S+) cycles a sample", words)
    assert [2 * np.pi * float(number) for number in found.groups()] == pytest.approx([0.5, 0.4], rel=0.02)
