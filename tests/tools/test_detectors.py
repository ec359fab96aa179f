"""tools/detectors.py measures what it says."""

import runpy
from pathlib import Path

import numpy as np
import pytest

tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/detectors.py"))


def test_the_nonlinearity_costs_20_points_of_fit_on_each_plant():
    for plant in tool["plants"](3, fault=("nonlinearity", 0.2)):
        plant.noise_rms = 0
        u, y = (signal[-plant.period :] for signal in plant.run((tool["ONSET"] + 3) * plant.period))
        quality = tool["certify"](np.tile(u, 2), np.tile(y, 2), **plant.model)
        assert quality.fit == pytest.approx(0.8, abs=0.005)


def test_a_delay_counts_from_the_fault_and_a_miss_is_no_number():
    delays, others = tool["responses"](3, "Gaussian", ("gain", 2, "drift"))
    assert all(1 <= delay <= 6 for delay in delays)
    assert others == "none"
    delays, others = tool["responses"](3, "Gaussian", ("gain", 2, "data_loss"))
    assert (tool["quantile"](delays), others) == ("missed", "`drift` 3")
