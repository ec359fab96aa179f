"""What the statistical tools share: the conditions that they test under, and their tables."""

from collections.abc import Iterable, Sequence
from typing import Any

WHITE_NOISES: dict[str, dict[str, Any]] = {
    "Gaussian": {},
    "Student t(3)": {"noise": "t3"},
    "Cauchy": {"noise": "cauchy"},
    "Spiky": {"noise": "spiky"},
    "Level varying": {"noise": "varying"},
}
NOISES = WHITE_NOISES | {f"AR({pole})": {"ar": pole} for pole in (0.5, 0.9, 0.99)}
INPUTS: dict[str, dict[str, Any]] = {
    "10 % noise on u": {"u_noise": 0.1},
    "Closed loop": {"feedback": 0.6},
    "Tighter loop": {"feedback": 0.8},
    "Clock 0.1 % off": {"slip": 0.001},
    "Clock 0.2 % off, noise 2 %": {"slip": -0.002, "noise_share": 0.02},
    "Started from rest, no noise": {"settled": False, "noise_share": 0.0},
}
CONDITIONS = NOISES | INPUTS
"""Each as changes to a `Plant`."""


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row at a time as they are computed."""
    print(f"\n{title}")
    heading(*header)
    for cells in rows:
        row(*cells)


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"
