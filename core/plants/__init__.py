"""Seeded simulations of plants under a periodic probe, with the noise and the faults of real ones.

>>> plant = Plant(seed=1, noise="t3", faults=[Fault("gain", at=200)])
>>> u, y = plant.run(300 * plant.period)
>>> events = Tracker(**plant.model).update(u, y)
"""

from .examples import EXAMPLES, example
from .faults import FAULTS, Fault
from .noise import NOISES
from .plant import Plant

__all__ = ["EXAMPLES", "FAULTS", "NOISES", "Fault", "Plant", "example"]
