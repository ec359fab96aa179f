"""Reproduce sections 3.1 and 4 of Campi, Ooi and Weyer with firmon's library: docs/paper.md.

python tools/paper.py [--runs 200] [--figures docs/paper]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from conditions import heading, row
from scipy.linalg import hadamard
from scipy.special import chdtrc, fdtri

from firmon.core import Quality, certify
from firmon.core.arrays import Array, energy
from firmon.core.plants import Plant, example

N, SIGMA, EPSILON = 512, 0.3, 0.70335
TABLE_1 = [
    # ε, ρ, and the paper's μ_h and μ_s
    (0.56259, 0.03, 0.601, 0.985),
    (0.56259, 0.04, 0.805, 1),
    (0.56259, 0.05, 0.922, 1),
    (0.70335, 0.04, 0.805, 1),
    (0.70335, 0.05, 0.922, 1),
]


class Run:
    """One realisation of N periods, and its certificate."""

    def __init__(self, plant: Plant) -> None:
        u, self.y = plant.run(N * plant.period)
        self.quality: Quality = certify(u, self.y, **plant.model)
        self.best = plant.theta()
        settings = self.quality.settings
        self.phi: Array = np.array([np.roll(u, settings.delay + lag) for lag in range(settings.order)])
        self.residuals: Array = self.y - self.quality.theta @ self.phi
        self.error = float(energy((self.quality.theta - self.best) @ self.phi))
        """(θ̂−θ*)ᵀΦΦᵀ(θ̂−θ*)."""

    def p_hat(self, epsilon: float) -> float:
        return float(np.mean(self.quality.flips >= epsilon))

    def fisher_radius2(self) -> float:
        """Of the 95 % ellipsoid from equation (8)."""
        n, samples = self.phi.shape
        return float(n * energy(self.residuals) / (samples - n) * fdtri(n, samples - n, 0.95))

    def halves(self) -> Array:
        """θ′ − θ″ for each β: the difference of the estimates from the two halves of the periods."""
        one_period = self.phi[:, : len(self.y) // N]
        each = np.linalg.lstsq(one_period.T, self.y.reshape(N, -1).T)[0].T
        differences: Array = hadamard(N)[1:] @ each * (2 / N)
        return differences


def listed(values: Array, digits: int) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in values)


def true_p(epsilon: float) -> float:
    return float(chdtrc(3, epsilon / SIGMA**2))


def section_4(runs: list[Run]) -> None:
    first, matrix = runs[0], runs[0].quality.region.matrix()
    heading("Quantity", "Paper", "firmon")
    row("θ*", "2.0272, 0.9352, 0.7910", listed(first.best, 4))
    row("θ̂, one realisation", "2.0289, 0.9203, 0.7968", listed(first.quality.theta, 4))
    row("S̄", "89.72, 50.87, 30.15", listed(np.sqrt(np.linalg.eigvalsh(matrix)[::-1]), 2))
    row("Error of one coefficient alone at ε = 0.70335", 0.014, f"{math.sqrt(EPSILON / matrix[0, 0]):.3f}")
    row(
        "Flips beyond the true error, one realisation",
        "88 of 511",
        f"{(first.quality.flips > first.error).sum()} of 511",
    )
    for epsilon, p in ((EPSILON, 0.05), (0.56259, 0.1)):
        row(
            f"Mean p̂ at ε = {epsilon}",
            f"near p = {p}",
            f"{np.mean([run.p_hat(epsilon) for run in runs]):.4f}",
        )

    heading("ε", "ρ", "μ_h, paper", "μ_h", "μ_s, paper", "μ_s")
    for epsilon, rho, promised, seen in TABLE_1:
        held = np.mean([true_p(epsilon) <= run.p_hat(epsilon) + rho for run in runs])
        row(epsilon, rho, promised, f"{1 - math.exp(-2 * (N - 1) * rho**2):.3f}", seen, f"{held:.3f}")


def fisher(cases: dict[str, list[Run]]) -> None:
    heading("Plant", "F: covers θ*", "F: median radius²", "Flips: covers θ*", "Flips: median radius²")
    for name, runs in cases.items():
        errors, cells = np.array([run.error for run in runs]), []
        for radii in ([run.fisher_radius2() for run in runs], [run.quality.region.radius2 for run in runs]):
            cells += [f"{np.mean(errors <= radii):.1%}", f"{np.median(radii):.3g}"]
        row(name, *cells)


def bootstrap(count: int) -> None:
    """The example of section 3.1: U₁ = [2, 0, −1, 0], Ȳ₁ = [4, 6, −2, 6], and the model y = θu."""
    model = {"order": 1, "delay": 0, "offset": False, "warmup": 0}
    rng, centres, naive, flips = np.random.default_rng(0), [], [], []
    for seed in range(count):
        plant = Plant(probe=[2, 0, -1, 0], b=[1], a=[1], shape=_bent, sigma=SIGMA, basis=model, seed=seed)
        run = Run(plant)
        u, (theta,) = run.phi[0], run.quality.theta
        resampled = theta + rng.choice(run.residuals, (200, len(u))) @ u / energy(u)
        centres.append([theta, resampled.mean()])
        naive.append(np.quantile(abs(resampled - theta), 0.95))
        flips.append(run.quality.intervals[0, 1] - theta)
    theta, resampled = np.array(centres).T
    heading("Quantity", "Paper", "firmon")
    row("θ*", 2, f"{run.best[0]:.3f}")
    row("Mean of the bootstrap's estimates", "about 2.6", f"{resampled.mean():.3f}")
    row("95 % point of the true error of θ̂", "", f"{np.quantile(abs(theta - run.best[0]), 0.95):.4f}")
    row("The same, as the bootstrap has it", "erroneous", f"{np.median(naive):.4f}")
    row("The same, as the flips have it", "", f"{np.median(flips):.4f}")


def _bent(u: Array) -> Array:
    return np.where(abs(u) < 0.5, 6.0, 2 * u)


def figures(runs: list[Run], folder: Path) -> None:
    from matplotlib.figure import Figure  # only the figures need it

    first = runs[0]
    axes, squares, _ = np.linalg.svd(first.quality.region.matrix())
    cloud, cross = (
        each @ axes * np.sqrt(squares) for each in (first.halves(), first.quality.theta - first.best)
    )
    plots = [Figure(figsize=(4.2, 3.6), layout="constrained") for _ in range(3)]
    for plot, dimensions in zip(plots, (3, 2), strict=False):
        ax = plot.add_subplot(projection="3d" if dimensions == 3 else None)
        ax.plot(*cloud.T[:dimensions], ".", markersize=3, color="0.45", label="S̄Uᵀ(θ′ − θ″)")
        ax.plot(*cross[:dimensions], "X", markersize=9, color="tab:red", label="S̄Uᵀ(θ̂ − θ*)")
        ax.set(**{f"{axis}label": axis for axis in "xyz"[:dimensions]})
        ax.legend(loc="upper right")
    ax = plots[2].add_subplot(xlabel="p̂ at ε = 0.70335", ylabel="Realisations")
    ax.hist(
        [run.p_hat(EPSILON) for run in runs], np.arange(7.5, 46, 4) / (N - 1), color="0.65", edgecolor="white"
    )
    ax.axvline(true_p(EPSILON), color="tab:red", label="p = 0.05")
    ax.legend()
    folder.mkdir(parents=True, exist_ok=True)
    for number, plot in enumerate(plots, 1):
        plot.savefig(folder / f"figure{number}.png", dpi=80, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="draw Figures 1 to 3 there")
    arguments = parser.parse_args()

    def realisations(**changes: object) -> list[Run]:
        return [Run(example("paper", seed=seed, **changes)) for seed in range(arguments.runs)]

    runs = realisations()
    section_4(runs)
    fisher({"Without the square: in the class": realisations(shape=None), "The paper's: outside it": runs})
    bootstrap(arguments.runs)
    if arguments.figures:
        figures(runs, arguments.figures)


if __name__ == "__main__":
    main()
