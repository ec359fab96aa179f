"""Measure the process terms, the margins, the words of alarms, references and exports: docs/process.md.

    python tools/process.py [--size 0.1] [bounds inputs plants words column references margin exports speed]

The loops have all the upsets of the reference loop. The true margins are python-control's.
"""

import argparse
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import control
import numpy as np
from detectors import table
from threadpoolctl import threadpool_limits

from firmon.core import Tracker, Uncertified, certify
from firmon.core.plants import PI, Dither, Dynamics, Fault, Loop, Multisine, Upsets, example_loop
from firmon.core.process.bounded import Bounded
from firmon.core.selection import choose

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.loops import certified, first_alarms, named, pi, sampled, true_margins

Row = list[object]
EXCITATIONS = {"Probe": "loop", "Dither": "dither", "One setpoint change an hour": "setpoints"}
ONSET = 150
"""The period of each fault: a day after the start."""


def first_order_loop(example: str, seed: int, **changes: Any) -> Loop:
    """A random first-order loop, tuned like the reference loop."""
    rng = np.random.default_rng(seed)
    gain, lag, dead_time = rng.uniform(1, 2), rng.uniform(40, 80), float(rng.integers(10, 21))
    process, tuning = Dynamics(gain, (lag,), dead_time), PI(0.48 * lag / gain / dead_time, lag)
    return example_loop(example, process=process, controller=tuning, seed=seed, **changes)


def reference_loop(example: str, seed: int, **changes: Any) -> Loop:
    return example_loop(example, seed=seed, **changes)


KINDS = {"First-order": first_order_loop, "Reference": reference_loop}


def controller_of(loop: Loop) -> dict[str, float]:
    return loop.controller._asdict()


Trial = list[tuple[Bounded, float]]
"""Each term as it was found, with its truth."""


def terms_of(found: Any, true: Dynamics) -> Trial:
    return [(getattr(found, name), truth) for name, truth in true.first_order.items()]


def coverage(trials: Sequence[Trial]) -> Iterator[str]:
    """For each term: how often its bounds hold, and their median (95th percentile) half-width in %.

    Only bounds with both sides count. Where some runs have none, the cell says how many do.
    """
    for term in zip(*trials, strict=True):
        given = [(found, truth) for found, truth in term if None not in (found.low, found.high)]
        if not given:
            yield "No bounds"
            continue
        held = np.mean([found.holds(truth) for found, truth in given])
        widths = [(found.high - found.low) / 2 / abs(truth) for found, truth in given]
        usual, wide = 100 * np.quantile(widths, [0.5, 0.95], method="higher")
        count = f" of {len(given)}" if len(given) < len(term) else ""
        yield f"{100 * held:.0f} %{count}, ±{usual:.1f} ({wide:.1f})"


TERMS = ["Gain", "Time constant", "Dead time"]


def bounds(runs: int) -> None:
    def row(kind: str, excitation: str) -> Row:
        trials = []
        for seed in range(runs):
            loop = KINDS[kind](EXCITATIONS[excitation], seed)
            quality = certified(loop, 48, controller=controller_of(loop))
            margins = quality.margins.gain, quality.margins.phase, quality.margins.sensitivity
            truths = true_margins(loop.process, *loop.controller)
            trials.append([*terms_of(quality.process[0], loop.process), *zip(margins, truths, strict=True)])
        lag_errors = [abs(found.value / truth - 1) for _, (found, truth), *_ in trials]
        return [kind, excitation, *coverage(trials), f"{100 * np.quantile(lag_errors, 0.95):.1f}"]

    names = [*TERMS, "Gain margin", "Phase margin", "Ms", "True error of the time constant"]
    rows = (row(kind, excitation) for kind in KINDS for excitation in EXCITATIONS)
    table(f"Bounds after 48 h; {runs} runs", ["Loops", "Excitation", *names], rows)


def column_loops(seed: int, **changes: Any) -> Loop:
    return example_loop("column", seed=seed, **changes)


def coupled_loops(seed: int, **changes: Any) -> Loop:
    """Two random first-order loops, each of whose valves also moves the other's output."""
    rng = np.random.default_rng(seed)
    gains = rng.uniform([[1, 0.3], [0.3, -2]], [[2, 0.8], [0.8, -1]]) * [[1, rng.choice([-1, 1])], [1, 1]]
    rows = [[Dynamics(gain, (rng.uniform(15, 50),), rng.uniform(2, 14)) for gain in row] for row in gains]
    own = rows[0][0], rows[1][1]
    tunings = [PI(0.25 * each.lags[0] / each.gain / (each.dead_time + 5), each.lags[0]) for each in own]
    return Loop(process=tuple(map(tuple, rows)), controller=tunings, seed=seed, **changes)


def inputs(runs: int) -> None:
    cases = [
        ("Column", column_loops, 12_000, Dither(0.3, 300), [(9, 0.79, 3), (10, 0.85, 1), (6, 0.85, 2)]),
        ("Column", column_loops, 12_000, Multisine(0.5, 32), [(10, 0.85, 1)]),
        ("Random", coupled_loops, 30_000, Dither(1.5, 10), [(8, 0.9, 2), (5, 0.93, 1)]),
        ("Random", coupled_loops, 30_000, Multisine(3, 40), [(8, 0.9, 2)]),
    ]

    def rows() -> Iterator[Row]:
        for name, make, samples, excitation, bases in cases:
            is_dither = isinstance(excitation, Dither)
            for order, pole, delay in bases:
                trials = []
                for seed in range(runs):
                    loop, output = make(seed, excitation=excitation), seed % 2
                    record = loop.record(samples)
                    model = {"basis": "laguerre", "order": order, "pole": pole, "delay": delay}
                    model |= {"periodic": not is_dither, "period": 16 if is_dither else loop.period}
                    r = record.r if is_dither else None
                    quality = certify(record.u, record.y[:, output], r, sample_rate=1 / loop.scan, **model)
                    trials += map(terms_of, quality.process, loop.dynamics()[output])
                yield [
                    name,
                    "Dither" if is_dither else "Probe",
                    f"{order}, {pole}, {delay}",
                    *coverage(trials),
                ]

    names = ["Loops", "Excitation", "Order, pole, delay", *TERMS]
    table(f"Bounds with two inputs; {runs} runs of two elements", names, rows())


PLANTS = {
    # from a time of 15 to 60 samples and a share between 0 and 1: the lags and the dead time
    "One lag": lambda time, share: ((time,), share * time / 2),
    "Long dead time": lambda time, share: ((time / 3,), (0.7 + 1.3 * share) * time),
    "Lag of 1 to 3 samples": lambda time, share: ((time / 20,), 1 + 5 * share),
    "Lag of 150 to 600 samples": lambda time, share: ((10 * time,), 5 + 15 * share),
    "Two lags": lambda time, share: ((time, (0.3 + 0.7 * share) * time), time / 10),
    "Three lags": lambda time, share: ((time, time / 2, time / 4), share * time / 5),
    "Integrator": lambda time, share: ((time / 5,), 2 + 13 * share),
}


def unknown_loop(plant: str, example: str, seed: int) -> Loop:
    """With a gain of either sign, at 10 Hz to 0.2 Hz, under a PI by Skogestad's rules."""
    rng = np.random.default_rng(seed)
    scan, gain = float(rng.choice([0.1, 1, 5])), rng.choice([-1, 1]) * rng.uniform(0.5, 3)
    lags, dead_time = PLANTS[plant](rng.uniform(15, 60), rng.uniform())
    integrating = plant == "Integrator"
    gain /= 100 * scan if integrating else 1
    process = Dynamics(gain, tuple(scan * lag for lag in lags), scan * dead_time, integrating)
    _, lag, delay = process.first_order.values()
    delay += scan + (lag if integrating else 0)
    wanted = max(delay, lag / 6)
    tuning = PI(lag / gain / (delay + 1.3 * wanted), min(lag, 8 * wanted))
    usual, is_fast = Upsets(), lags[0] <= 3 and not integrating
    upsets = Upsets(
        walk=usual.walk / scan**0.5,
        step_every=usual.step_every * scan,
        setpoint_every=scan * (1500 if example == "setpoints" else usual.setpoint_every),
    )
    return example_loop(
        example,
        process=process,
        controller=PI(0.4 / gain / delay, 10 * delay) if integrating else tuning,
        scan=scan,
        period=100 if is_fast else 600,
        upsets=upsets,
        seed=seed,
        **({"excitation": Dither(hold=scan * (3 if is_fast else 20))} if example == "dither" else {}),
    )


def plants(runs: int) -> None:
    def row(plant: str) -> Row:
        trials, wrong_kind, refused = [], 0, 0
        for seed in range(runs):
            example = [*EXCITATIONS.values()][seed % len(EXCITATIONS)]
            loop = unknown_loop(plant, example, seed)
            record = loop.record(60_000)
            signals = [record.u, record.y] + ([] if example == "loop" else [record.r])
            try:
                choice = choose(
                    *signals, process=True, sample_rate=1 / loop.scan, controller=controller_of(loop)
                )
                settings = choice.settings.model_dump() | {"warmup": 0}
                quality = certify(*(signal[choice.used_samples :] for signal in signals), **settings)
            except Uncertified:
                refused += 1
                continue
            if choice.settings.integrating != loop.process.integrating:
                wrong_kind += 1
                continue
            frequencies = np.geomspace(1e-5, 0.5, 4000)
            control = choice.settings.controller.response(frequencies, loop.scan)
            peak = 1 / abs(1 + control * loop.process.response(frequencies, loop.scan)).min()
            trials.append([*terms_of(quality.process[0], loop.process), (quality.margins.sensitivity, peak)])
        return [plant, refused, wrong_kind, *coverage(trials)]

    names = ["Plant", "Refused", "Lag and integrator mixed up", *TERMS, "Ms"]
    table(f"Bounds on a model that firmon chose; {runs} runs", names, map(row, PLANTS))


CHANGES = {
    "Gain × 0.75": ("gain", 0.75, "gain down"),
    "Gain × 1.3": ("gain", 1.3, "gain up"),
    "Lag × 1.5": ("time_constant", 1.5, "time constant up"),
    "Lag × 0.7": ("time_constant", 0.7, "time constant down"),
    "Dead time + 10 s": ("dead_time", 10, "dead time up"),
    "Dead time − 6 s": ("dead_time", -6, "dead time down"),
}


def words(runs: int) -> None:
    def cell(kind: str, example: str, fault: str, size: float, wanted: str) -> str:
        onset, hours = (4 * ONSET, 200) if example == "setpoints" else (ONSET, 36)
        loops = (KINDS[kind](example, seed, faults=[Fault(fault, onset, size)]) for seed in range(runs))
        messages = [alarms[0].message for loop in loops if (alarms := first_alarms(loop, hours, "drift"))]
        return f"{sum(named(message) == [wanted] for message in messages)} of {len(messages)}"

    rows = (
        [kind, excitation, *(cell(kind, example, *change) for change in CHANGES.values())]
        for kind in KINDS
        for excitation, example in EXCITATIONS.items()
    )
    title = f"First `drift` alarms that name the one change, and only it, with its sign; {runs} runs"
    table(title, ["Loops", "Excitation", *CHANGES], rows)


def column(runs: int) -> None:
    def element_cell(output: int, input: int, fault: str, size: float, wanted: str) -> str:
        right = 0
        for seed in range(runs):
            loop = example_loop(
                "column", seed=seed, faults=[Fault(fault, ONSET, size, element=(output, input))]
            )
            alarms = first_alarms(loop, 2 * ONSET * loop.period * loop.scan / 3600, "drift")
            right += (
                {alarm.output for alarm in alarms} == {output}
                and named(alarms[0].message) == [wanted]
                and f"through input {input} to output {output}" in alarms[0].message
            )
        return f"{right} of {runs}"

    changes = {name: CHANGES[name] for name in ("Gain × 0.75", "Lag × 1.5")}
    changes["Dead time + 2 min"] = "dead_time", 4, "dead time up"
    rows = ([str(each), *(element_cell(*each, *c) for c in changes.values())] for each in np.ndindex(2, 2))
    table("Wood and Berry's column: runs that name the element too", ["Output, input", *changes], rows)


def references(runs: int) -> None:
    def forms(process: Dynamics) -> dict[str, dict[str, Any]]:
        (lag,), dead_time = process.lags, process.dead_time
        step = control.step_response(sampled(process), np.arange(round(dead_time + 6 * lag))).outputs
        return {
            "First-order": {"gain": process.gain, "time_constant": lag, "dead_time": dead_time},
            "Transfer function": {"num": [process.gain], "den": [lag, 1], "dead_time": dead_time},
            "Step response": {"step": step},
        }

    def rows() -> Iterator[Row]:
        for excitation, example in EXCITATIONS.items():
            for form in forms(Dynamics(lags=(1,))):
                true = high = 0
                for seed in range(runs):
                    process = first_order_loop(example, seed).process
                    right, wrong = (forms(replace(process, gain=k * process.gain))[form] for k in (1, 4 / 3))
                    wanted = {} if example == "loop" else {"precision": 0.1}
                    loop = first_order_loop(example, seed)
                    true += bool(first_alarms(loop, 200, reference=right, **wanted))
                    high += bool(first_alarms(first_order_loop(example, seed), 200, "drift", reference=wrong))
                yield [excitation, form, true, high]

    names = ["Excitation", "Form", "The true plant: any alarm", "Gain a third too high: `drift`"]
    table(f"Runs of 200 h with an alarm, of {runs}", names, rows())


def margin(runs: int) -> None:
    changes = {"None": ("gain", 1), "Gain × 0.7": ("gain", 0.7), "Gain × 1.2": ("gain", 1.2)}
    changes |= {"Gain × 1.8": ("gain", 1.8), "Dead time + 12 s": ("dead_time", 12)}

    def rows() -> Iterator[Row]:
        for name, (kind, size) in changes.items():
            faults, cells = [Fault(kind, ONSET, size)], []
            for example in EXCITATIONS.values():
                loops = [reference_loop(example, seed, faults=faults) for seed in range(runs)]
                found = [first_alarms(loop, 100, "margin", controller=controller_of(loop)) for loop in loops]
                period = Tracker(**loops[0].model).settings.period
                hours = [(alarms[0].period * period - ONSET * 600) / 3600 for alarms in found if alarms]
                cells.append(f"{len(hours)}, after {np.median(hours):.1f} h" if hours else "0")
            yield [name, f"{true_margins(loops[0].dynamics(faults)[0][0], *PI())[2]:.2f}", *cells]

    table(f"Runs of 100 h that raise `margin`, of {runs}", ["Change", "True Ms", *EXCITATIONS], rows())


def exports(runs: int) -> None:
    def row(excitation: str) -> Row:
        gains, sound, stable = [], 0, 0
        for seed in range(runs):
            # Bases of the kinds that a search may choose, some of them poor below the probe's band.
            rng = np.random.default_rng(seed)
            basis = {"order": int(rng.integers(5, 13)), "pole": 1 - 10 ** rng.uniform(-2, -1)}
            model = certified(reference_loop(EXCITATIONS[excitation], seed), 48, **basis).export()
            system, transfer = control.ss(*(model[key] for key in "ABCD"), 1), model["transfer_function"][0]
            gains.append([system.dcgain(), transfer["num"][-1], model["step"][0, -1]])
            sound += model["static_gain"][0]["sound"]
            stable += abs(control.feedback(pi(*PI()) * system).poles()).max() < 1
        wrong = np.count_nonzero(np.min(gains, axis=1) <= 0)
        return [excitation, wrong, f"{np.min(gains):.2f} to {np.max(gains):.2f}", sound, stable]

    names = ["Excitation", "Wrong sign", "Static gains (true: 1.5)", "Called sound", "Stable under the PI"]
    table(f"Exports of the reference loop after 48 h, {runs} runs", names, map(row, EXCITATIONS))


def speed(runs: int) -> None:
    calls = {
        "`process`": lambda quality: quality.process,
        "`margins`": lambda quality: quality.margins,
        "`tuning()`": lambda quality: quality.tuning(),
        "`export()`": lambda quality: quality.export(),
    }

    def row(kind: str, excitation: str) -> Row:
        times = np.zeros((runs, len(calls)))
        for seed in range(runs):
            loop = KINDS[kind](EXCITATIONS[excitation], seed)
            quality = certified(loop, 24, controller=controller_of(loop))
            quality.export()  # what depends only on the input is kept from one update to the next
            for index, call in enumerate(calls.values()):
                began = time.process_time()
                call(replace(quality))
                times[seed, index] = time.process_time() - began
        return [kind, excitation, *(f"{1000 * each:.0f}" for each in np.median(times, axis=0))]

    rows = (row(kind, excitation) for kind in KINDS for excitation in ("Probe", "Dither"))
    table(f"CPU time on a new certificate, in ms; median of {runs}", ["Loops", "Excitation", *calls], rows)


MEASUREMENTS = {bounds: 200, inputs: 200, plants: 60, words: 20, column: 40}
MEASUREMENTS |= {references: 5, margin: 8, exports: 100, speed: 10}
"""With their usual numbers of runs."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=float, default=1.0, help="scales the number of runs")
    parser.add_argument("names", nargs="*", help="the measurements to make; all unless told")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for measure, runs in MEASUREMENTS.items():
            if measure.__name__ in (arguments.names or [measure.__name__]):
                measure(math.ceil(runs * arguments.size))
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
