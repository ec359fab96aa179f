"""Measure how often firmon's statements hold: the table in docs/measurements.md.

python tools/validity.py [--runs 1000] [--only TEXT]
"""

import argparse
from typing import Any, NamedTuple

import numpy as np
from conditions import INPUTS, NOISES, WHITE_NOISES, percent, table
from scipy.stats import chi2
from threadpoolctl import threadpool_limits

from firmon.core import certify
from firmon.core.bounds.response import frequency_response, step_response
from firmon.core.plants import Plant, example


class Rates(NamedTuple):
    region: float
    interval: float
    """The worst coefficient's."""
    frequency_band: float
    step_band: float
    published: float
    radius: float
    """The mean ratio to the χ² radius that knows σ."""


def measure(plant_name: str, changes: dict[str, Any], periods: int, runs: int) -> Rates:
    """The share of seeded runs in which each statement about θ* holds, under default settings."""
    results = []
    for seed in range(runs):
        plant = (
            Plant(seed=seed, **changes) if plant_name == "lag" else example(plant_name, seed=seed, **changes)
        )
        q = certify(*plant.run((periods + periods // 2) * plant.period), **plant.model)
        theta = plant.theta()
        bode, step = q.frequency_response(), q.step_response()
        bode_error = abs(frequency_response(q.settings, theta, bode.frequency) - bode.response)
        step_error = abs(step_response(q.settings, theta, len(step.response)) - step.response)
        known = chi2.ppf(0.95, q.rank) * plant.noise_rms**2
        results.append(
            [
                q.region.contains(theta),
                (bode_error <= bode.radius).all(),
                (step_error <= step.radius + 1e-9).all(),
                q.certificate.withheld is None,
                np.sqrt(q.region.radius2 / known) if known else np.nan,
                *((q.intervals[:, 0] <= theta) & (theta <= q.intervals[:, 1])),
            ]
        )
    region, bode_rate, step_rate, published, radius, *intervals = np.mean(results, axis=0)
    return Rates(region, min(intervals), bode_rate, step_rate, published, radius)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="Run only the rows whose label holds this text.")
    options = parser.parse_args()
    rows = [(plant, name, changes, 512) for plant in ("paper", "lag") for name, changes in NOISES.items()]
    rows += [("lag", name, changes, 512) for name, changes in INPUTS.items() if name != "Closed loop"]
    rows += [("lag", name, changes, 32) for name, changes in WHITE_NOISES.items()]

    def cells(plant: str, name: str, changes: dict[str, Any], periods: int) -> list[object]:
        *shares, radius = measure(plant, changes, periods, options.runs)
        return [plant, name, periods, *map(percent, shares), "" if changes else f"{radius:.2f}"]

    header = ["Plant", "Condition", "N", "Region", "Worst interval", "Frequency band", "Step band"]
    chosen = (cells(*row) for row in rows if options.only in f"{row[0]} {row[1]} {row[3]}")
    with threadpool_limits(1):
        table(f"Coverage in {options.runs} runs", [*header, "p bounds published", "Radius / χ²"], chosen)


if __name__ == "__main__":
    main()
