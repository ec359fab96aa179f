"""Measure the detectors' false alarms and delays, beside those of other packages: docs/measurements.md.

    python tools/detectors.py [--size 0.1] [--no-peers]

The peers need the `bench` extra. Every setting is firmon's default.
"""

import argparse
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from conditions import CONDITIONS, WHITE_NOISES, table
from threadpoolctl import threadpool_limits

from firmon.core import Alarm, Settings, Tracker, certify
from firmon.core.plants import Fault, Plant, example

PLANTS = ("reactor", "servo", "flow")
PLAIN = {"noise": "gaussian", "noise_share": 0.25, "u_noise": 0, "feedback": 0}
PROMISED = [*WHITE_NOISES, "AR(0.9)", "Closed loop", "Clock 0.1 % off"]
TESTED = [*PROMISED, "AR(0.99)"]
ALARMS = ("drift", "noise", "misfit", "excitation", "data_loss", "precision")
ONSET = 592
"""Half-way between two checks of those peers that look every 32 periods."""
HORIZON, STREAM = 400, 4000
CHANGES = {
    "Gain +20 %": ("gain", 1.2, "drift"),
    "Gain doubled": ("gain", 2, "drift"),
    "Gain +10 %": ("gain", 1.1, "drift"),
    "Time constant × 1.5": ("time_constant", 1.5, "drift"),
    "Dead time + 1 sample": ("dead_time", 1, "drift"),
    "Ramp, 0.05 % a period": ("ramp", 0.0005, "drift"),
    "Noise tripled": ("noise", 3, "noise"),
    "Nonlinearity, 20 points of fit": ("nonlinearity", 0.2, "misfit"),
}
BREAKDOWNS = {
    "Probe stopped": ("probe_stopped", 1, "excitation"),
    "Probe changed": ("probe_changed", 1, "excitation"),
    "Sensor frozen": ("frozen", 1, "data_loss"),
    "2 % bad samples": ("bad_samples", 0.02, "data_loss"),
}
HARMLESS = {
    "Gain +3 %": ("gain", 1.03),
    "Probe 15 % louder": ("probe_louder", 1.15),
    "Operating point moved": ("operating_point", 2),
    "One spike": ("spike", 50),
    "One lost sample": ("lost_sample", 1),
}
_seeds = itertools.count()


def plants(count: int, condition: str = "Gaussian", fault: Sequence[Any] = ()) -> Iterator[Plant]:
    """The three plants in turn, each with a seed of its own. A fault begins within period ONSET."""
    sizes = {name: fault and _size(name, *fault[:2]) for name in PLANTS}
    for name, seed in zip(itertools.islice(itertools.cycle(PLANTS), count), _seeds, strict=False):
        faults = [Fault(fault[0], ONSET + seed * 0.618 % 1, sizes[name])] if fault else []
        yield example(name, **PLAIN | CONDITIONS[condition], faults=faults, seed=seed)


def _size(name: str, kind: str, size: float) -> float:
    """A nonlinearity is given by the fit that it costs, so its size is solved for."""
    if kind != "nonlinearity":
        return size
    wanted = size
    for _ in range(4):
        plant = example(name, **PLAIN, sigma=0, faults=[Fault(kind, 0, size)])
        size *= wanted / (1 - certify(*plant.run(4 * plant.period), **plant.model).fit)
    return size


def raised(plant: Plant, periods: int) -> list[Alarm]:
    events = Tracker(**plant.model).update(*plant.run(periods * plant.period))
    return [event for event in events if isinstance(event, Alarm) and event.active]


def quantile(delays: Sequence[float], share: float = 0.5) -> str:
    value = np.quantile(delays, share, method="higher") if delays else math.nan
    return "missed" if value == math.inf else "–" if math.isnan(value) else f"{value:.0f}"


def delay(period: int | None) -> float:
    """Periods from the one in which the fault begins to that of the alarm, both counted."""
    return math.inf if period is None else period - ONSET + 1


def false_alarms(condition: str, streams: int) -> list[object]:
    counts = Counter(alarm.name for plant in plants(streams, condition) for alarm in raised(plant, STREAM))
    return [condition, *(counts[name] for name in ALARMS)]


def responses(runs: int, condition: str, fault: Sequence[Any]) -> tuple[list[float], str]:
    """The delays of the alarm that the fault should raise, and in how many runs each other alarm came."""
    delays, others = [], Counter[str]()
    for plant in plants(runs, condition, fault):
        alarms = [alarm for alarm in raised(plant, ONSET + HORIZON) if alarm.period >= ONSET]
        wanted = next((alarm for alarm in alarms if alarm.name in fault[2:]), None)
        delays.append(delay(wanted and wanted.period))
        others.update({alarm.name for alarm in alarms if alarm is not wanted})
    return delays, ", ".join(f"`{name}` {count}" for name, count in others.most_common()) or "none"


def own_tables(streams: int, runs: int) -> None:
    title = f"Alarms raised in {streams * STREAM:,} periods without a fault ({streams} streams)"
    header = ["Condition", *(f"`{name}`" for name in ALARMS)]
    table(title, header, (false_alarms(condition, streams) for condition in TESTED))

    def timing(name: str, fault: Sequence[Any]) -> list[object]:
        delays, others = responses(runs, "Gaussian", fault)
        return [
            name,
            f"`{fault[2]}`",
            quantile(delays),
            quantile(delays, 0.9),
            delays.count(math.inf),
            others,
        ]

    header = ["Fault", "Alarm", "Median", "90 %", "Missed", "Runs with a further alarm"]
    faults = (CHANGES | BREAKDOWNS).items()
    table(f"Delay in periods, Gaussian noise, {runs} runs", header, itertools.starmap(timing, faults))

    chosen = ["Gain +20 %", "Gain doubled", "Noise tripled", "Nonlinearity, 20 points of fit"]
    rows = (
        [condition, *(quantile(responses(runs // 3, condition, CHANGES[name])[0]) for name in chosen)]
        for condition in TESTED[1:]
    )
    table(f"Median delay under the other conditions, {runs // 3} runs", ["Condition", *chosen], rows)

    rows = ([name, responses(runs, "Gaussian", fault)[1]] for name, fault in HARMLESS.items())
    table(f"Changes that are no fault, {runs} runs", ["Change", "Runs with an alarm"], rows)


def peer_tables(streams: int, runs: int) -> None:
    from detector_peers import PEERS, Peer, Record  # the `bench` extra

    def records(source: Iterable[Plant], periods: int) -> list[Record]:
        return [Record(Settings.of(**plant.model), *plant.run(periods * plant.period)) for plant in source]

    healthy = {condition: records(plants(streams, condition), STREAM) for condition in PROMISED}
    tunings: list[tuple[str, Peer, float]] = []
    for peer in PEERS:
        everything = peer.calibrate(itertools.chain(*healthy.values()))
        settings = {
            "default": peer.default,
            "Gaussian": peer.calibrate(healthy["Gaussian"]),
            "all": everything,
        }
        tunings += [(f"{peer.name}, {name}", peer, value) for name, value in settings.items()]

    def rate(peer: Peer, value: float, condition: str) -> str:
        alarms = [peer.first_alarm(record, value) for record in healthy[condition]]
        watched = sum(STREAM if period is None else period + 1 for period in alarms)
        return f"{1e5 * (len(alarms) - alarms.count(None)) / watched:.0f}"

    rows: Iterable[list[object]] = (
        [name, f"{peer.knob} {value:.3g}", *(rate(peer, value, condition) for condition in PROMISED)]
        for name, peer, value in tunings
    )
    title = (
        f"Peers: false alarms per 100,000 periods; each calibration is on {streams * STREAM:,} a condition"
    )
    table(title, ["Peer, calibration", "Setting", *PROMISED], rows)

    def alarms(peer: Peer, value: float, changed: list[Record]) -> list[float]:
        """Runs with a false alarm before the fault are left out."""
        delays = [delay(peer.first_alarm(record, value)) for record in changed]
        return [each for each in delays if each > 0]

    def share(delays: list[float]) -> str:
        return f"{100 - 100 * delays.count(math.inf) / len(delays):.0f}" if delays else "–"

    for faults, title, summary in (
        (CHANGES, "Peers: median delay in periods, Gaussian noise", quantile),
        (HARMLESS, "Peers: % of runs with an alarm on a change that is no fault", share),
    ):
        changed = [records(plants(runs, fault=fault), ONSET + HORIZON) for fault in faults.values()]
        rows = (
            [name, *(summary(alarms(peer, value, each)) for each in changed)] for name, peer, value in tunings
        )
        table(f"{title}, {runs} runs", ["Peer, calibration", *faults], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=float, default=1.0, help="scales the number of runs")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        own_tables(math.ceil(75 * arguments.size), 3 * math.ceil(30 * arguments.size))
        if not arguments.no_peers:
            peer_tables(math.ceil(25 * arguments.size), 3 * math.ceil(7 * arguments.size))
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
