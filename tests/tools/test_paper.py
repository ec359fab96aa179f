"""A short run of tools/paper.py gives the paper's numbers."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from firmon.core.plants import example

paper = runpy.run_path(str(Path(__file__).parents[2] / "tools/paper.py"))


@pytest.fixture(scope="module")
def runs():
    return [paper["Run"](example("paper", seed=seed)) for seed in range(40)]


def cells(capsys):
    """The last cells of each printed row, by its first."""
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    return {row[0]: row[1:] for row in rows}


def test_section_4(runs, capsys):
    paper["section_4"](runs)
    table = cells(capsys)
    for name, error in (("θ*", 3e-4), ("S̄", 0.011)):
        printed, found = (np.array(cell.split(", "), float) for cell in table[name])
        np.testing.assert_allclose(found, printed, atol=error)
    # p̂ is binomial on 511 flips, so these are three standard errors of its mean over 40 runs.
    assert float(table["Mean p̂ at ε = 0.70335"][1]) == pytest.approx(0.05, abs=0.0046)
    assert float(table["Mean p̂ at ε = 0.56259"][1]) == pytest.approx(0.1, abs=0.0063)
    _, promised, computed, _, held = table["0.70335"]
    assert promised == computed
    assert float(held) == 1


def test_the_flips_are_the_differences_of_partial_estimates(runs):
    halves, quality = runs[0].halves(), runs[0].quality
    np.testing.assert_allclose(np.vecdot(halves @ quality.region.matrix(), halves) / 4, quality.flips)


def test_misfit_inflates_the_f_ellipsoid_and_not_the_flips(runs):
    assert np.median([run.fisher_radius2() for run in runs]) > 2 * paper["EPSILON"]
    assert np.median([run.quality.region.radius2 for run in runs]) < 1.44 * paper["EPSILON"]


def test_the_naive_bootstrap_is_off(capsys):
    paper["bootstrap"](5)
    table = cells(capsys)
    assert float(table["Mean of the bootstrap's estimates"][-1]) == pytest.approx(2.6, abs=0.02)
    assert float(table["The same, as the flips have it"][-1]) < 0.03


def test_the_figures_are_drawn(runs, tmp_path):
    paper["figures"](runs, tmp_path)
    assert [file.read_bytes()[1:4] for file in tmp_path.glob("figure[123].png")] == [b"PNG"] * 3
