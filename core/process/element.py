"""One input's path to one output, as a statistic shows it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import TINY, Array, energy, norm
from ..bounds.region import Spread
from ..model import basis
from ..model.design import Design
from .forms import Form, unit_response

SKETCH_POINTS = 96
MOST_CELLS = 2**18
"""Complex numbers in one batch of responses."""
FAINT = 0.01
"""The band ends where the statistic feels the response less than this share of the most."""
_WEIGHTS: WeakKeyDictionary[Design, dict[int, tuple[Array, Array]]] = WeakKeyDictionary()
"""Those of each input's sketch, for as long as the design is in use."""


class Sketch(NamedTuple):
    """The basis model's response at a few of the input's frequencies."""

    frequencies: Array
    weights: Array
    """How strongly the statistic feels the response around each."""
    response: Array


@dataclass(eq=False)
class Element:
    """The part of a statistic x that only one input can explain."""

    design: Design
    input: int
    x: Array
    spread: Spread | None
    """The noise of x, where it is known."""
    basis_fit: float
    """The share of the output that the basis model explains, noise apart."""
    crosstalk: Array | float = 0.0
    """What the basis misses of the other inputs' responses, as `beyond_basis` gives it."""

    @cached_property
    def axes(self) -> Array:
        """Orthonormal rows that span the directions of x which no other input's terms reach."""
        settings = self.design.settings
        if settings.inputs == 1:
            return np.eye(len(self.x))
        by_input = np.split(self.design.x_map, settings.inputs, axis=1)
        others = [terms / (np.linalg.norm(terms) + TINY) for terms in by_input]
        del others[self.input]
        axes, strengths, _ = np.linalg.svd(np.hstack(others))
        result: Array = axes[:, np.count_nonzero(strengths > 1e-6) :].T
        return result

    @cached_property
    def target(self) -> Array:
        result: Array = self.axes @ self.x
        return result

    @cached_property
    def size(self) -> float:
        return norm(self.target)

    @cached_property
    def flips(self) -> Array | None:
        """Of `target`, one a column."""
        return None if self.spread is None else self.axes @ self.spread.flips

    @property
    def integrating(self) -> bool:
        return self.design.settings.integrating

    @cached_property
    def sketch(self) -> Sketch:
        known = _WEIGHTS.setdefault(self.design, {})
        if self.input not in known:
            known[self.input] = self._weights()
        frequencies, weights = known[self.input]
        return Sketch(frequencies, weights, self.target @ self.basis_response(frequencies))

    @cached_property
    def band(self) -> tuple[float, float]:
        """The lowest and the highest frequency of this input, in cycles per sample."""
        moving = self.sketch.frequencies[self.sketch.frequencies > 0]
        return (float(moving.min()), float(moving.max())) if len(moving) else (0.5, 0.5)

    @cached_property
    def middle_frequency(self) -> float:
        """Half of the response's energy lies below it."""
        frequencies, weights, response = self.sketch
        energies = (abs(weights * response) ** 2).cumsum()
        return float(frequencies[np.argmax(energies >= energies[-1] / 2)])

    def noise(self, functions: Array) -> Array:
        """A bound on each row times the error of `target`; 0 where the noise is not known."""
        return self.spread.each(functions @ self.axes) if self.spread else np.zeros(len(functions))

    def noise_length(self, flips: Array | None) -> float:
        """A bound on the length of an error that has these flips; 0 where the noise is not known."""
        if self.spread is None or flips is None:
            return 0.0
        return math.sqrt(ranked(self.spread, energy(flips.T)))

    def beyond_basis(self, form: Form) -> Array:
        """The spectrum of what the basis model would miss of this form's output."""
        design = self.design
        output = np.zeros(design.spectrum.shape[1], complex)
        output[design.lines] = form.response(design.frequencies) * design.spectrum[self.input, design.lines]
        result: Array = output - design.output(design.estimate(output))
        return result

    def whole_statistics(self, shapes: Array) -> Array:
        """The x that each shape would give, at a gain of 1 and with no other input."""
        frequencies = self.design.frequencies
        batches = (shapes[rows] for rows in self._batches(len(shapes)))
        return np.concatenate(
            [self._driven(unit_response(b, frequencies, self.integrating)) for b in batches]
        )

    def statistics(self, shapes: Array) -> Array:
        """The same, as `target`."""
        result: Array = self.whole_statistics(shapes) @ self.axes.T
        return result

    def basis_response(self, frequencies: Array) -> Array:
        """The basis model's response to this input for each unit of `target`: (directions, frequencies)."""
        settings = self.design.settings
        terms = np.split(self.design.theta_map, settings.inputs)[self.input]
        result: Array = self.axes @ terms.T @ basis.responses(settings, frequencies)
        return result

    def disagreements(self, shapes: Array) -> Array:
        """For each shape at its best gain: the share of the basis model's response that it misses."""
        frequencies, weights, response = self.sketch
        forms, wanted = unit_response(shapes, frequencies, self.integrating) * weights, response * weights
        powers = np.vecdot(forms, forms).real * np.vdot(wanted, wanted).real
        result: Array = np.sqrt(np.maximum(1 - np.vecdot(forms, wanted).real ** 2 / (powers + TINY), 0))
        return result

    def _weights(self) -> tuple[Array, Array]:
        """Found by trying the design on one frequency at a time."""
        frequencies = self.design.frequencies
        picked = every = np.arange(len(frequencies))
        if len(every) > SKETCH_POINTS:
            ends = 1, len(every), SKETCH_POINTS // 2
            picked = np.unique(np.r_[np.linspace(*ends), np.geomspace(*ends)].astype(int)) - 1
        lines = (picked[rows, None] == every for rows in self._batches(len(picked)))
        powers = np.concatenate(
            [energy(self._driven(line)) + energy(self._driven(1j * line)) for line in lines]
        )
        widths = np.gradient(picked) if len(picked) > 1 else 1
        excited = powers >= FAINT**2 * powers.max()
        return frequencies[picked[excited]], np.sqrt(powers * widths)[excited]

    def _batches(self, count: int) -> list[slice]:
        rows = max(MOST_CELLS // (self.design.settings.inputs * len(self.design.frequencies)), 1)
        return [slice(first, first + rows) for first in range(0, count, rows)]

    def _driven(self, responses: Array) -> Array:
        every_input = np.zeros((len(responses), self.design.settings.inputs, responses.shape[1]), complex)
        every_input[:, self.input] = responses
        return self.design.statistic_of(every_input)


def ranked(spread: Spread, values: Array) -> float:
    """Of one value for each flip, that which the true error's stays under at the spread's level."""
    return float(np.sort(values)[min(round(spread.confidence * (len(values) + 1)), len(values)) - 1])
