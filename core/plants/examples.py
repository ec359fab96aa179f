"""The paper's plant and a few of the kinds met in industry."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..probe import multisine, prbs
from .plant import Plant

EXAMPLES: dict[str, Callable[[], dict[str, Any]]] = {
    # Campi, Ooi and Weyer, section 4: a squared FIR, so not in the model class.
    "paper": lambda: {
        "probe": [2.330, 1.254, 0.150, 0.703],
        "b": [0, 0.9, 0.3, 0.6],
        "a": [1],
        "shape": np.square,
        "sigma": 0.3,
        "basis": {"order": 3, "offset": False, "warmup": 0, "epsilon": 0.70335},
    },
    # Two equal lags, with the noise at a quarter of the output.
    "reactor": dict,
    # A lag and a dead time far from zero, with coloured noise.
    "heater": lambda: {
        "probe": 40 + prbs(5, 4, amplitude=5),
        "b": [0, 0, 0, 0, 0.08],
        "a": [1, -0.9],
        "level": 21.0,
        "noise_share": 0.08,
        "ar": 0.5,
        "basis": {"basis": "laguerre", "order": 4, "pole": 0.9, "delay": 4},
    },
    # A resonance, with heavy-tailed noise.
    "servo": lambda: {
        "probe": multisine(128, range(1, 33)),
        "b": [0, 0.15, 0.1],
        "a": [1, -1.6, 0.8425],
        "noise": "t3",
        "noise_share": 0.15,
        "basis": {"basis": "kautz", "order": 4, "pole": [0.8, 0.45]},
    },
    # A loop under control, probed at its set point, with a noisy sensor on the valve.
    "flow": lambda: {
        "probe": multisine(64),
        "b": [0, 0.5, 0.3, 0.15, 0.05],
        "a": [1],
        "feedback": 0.6,
        "u_noise": 0.02,
        "noise_share": 0.1,
        "basis": {"order": 6},
    },
    # Two valves and one temperature.
    "mixer": lambda: {
        "probe": multisine(128, range(1, 41), inputs=2),
        "b": [[0, 0.3, -0.24], [0, 0, -0.05]],
        "a": [1, -1.6, 0.64],
        "noise_share": 0.15,
        "basis": {"basis": "laguerre", "order": 4, "pole": 0.8},
    },
}


def example(name: str, **changes: Any) -> Plant:
    """One of `EXAMPLES`, with any of `Plant`'s fields changed."""
    return Plant(**_fields(name) | changes)


@cache
def _fields(name: str) -> dict[str, Any]:
    return EXAMPLES[name]()
