"""One form, held against an element's statistic."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import TINY, Array, energy, norm
from .descent import linearised
from .element import Element
from .forms import Form, unit_response

FITS = 0.9
"""A form fits if it leaves, noise apart, at most a tenth of the response."""
WORTH_A_TERM = 0.7
"""A richer form may leave, noise apart, at most this share of what the simpler one left."""
SIGNIFICANT = 1.7
"""And it must gain this many times the noise's bound: 3.3 σ, lest chance picks it and spoils the bounds."""
SPECTRUM_ERROR = 0.2
"""An input that does not repeat is known by the spectrum of its first hours. At any frequency, that may be
off by this share, which is what two strongly coupled loops need."""
UNRELATED = 0.6
"""A form that misses this much of the basis model's response matches its statistic only by accident."""
BASIS_ALLOWANCE = 1.2
"""A true form differs from the basis model by that model's misfit, or by this many times as much."""
ROUNDING = 1e-9
"""A slope this small beside the others is lost in the rounding of its finite difference."""


@dataclass(eq=False)
class Fit:
    """A form, and how the noise of the statistic passes into its parameters."""

    element: Element
    form: Form
    slopes: Array
    """Of the form's statistic, along the logarithm of the gain and then along the shape."""

    @property
    def statistic(self) -> Array:
        result: Array = self.slopes[0]
        return result

    @cached_property
    def distance(self) -> float:
        """Between the form's statistic and the measured one."""
        return norm(self.element.target - self.statistic)

    @cached_property
    def sensitivities(self) -> Array:
        """The error of each parameter for each unit of error in the element's target: one row each.

        A direction that the data does not fix gives a huge error, where a pseudo-inverse would give none.
        """
        axes, strengths, directions = np.linalg.svd(self.slopes, full_matrices=False)
        result: Array = axes / np.maximum(strengths, ROUNDING * strengths[0] + TINY) @ directions
        return result

    @cached_property
    def misfit(self) -> float:
        """The part of `distance` that noise cannot explain."""
        element, flips = self.element, self.element.flips
        disagreement = float(element.disagreements(self.form.shape))
        if len(self.slopes) >= len(element.target) or disagreement > UNRELATED:
            # The statistic cannot show this form to be wrong, but the basis model's whole response can.
            excess = disagreement - BASIS_ALLOWANCE * (1 - element.basis_fit)
            return max(self.distance, excess * element.size)
        left = None if flips is None else flips - self.slopes.T @ (self.sensitivities @ flips)
        return math.sqrt(max(self.distance**2 - element.noise_length(left) ** 2, 0))

    @property
    def share(self) -> float:
        """How much of the response the form explains, noise apart."""
        return 1 - self.misfit / self.element.size

    def chance(self, rows: Array) -> Array:
        """A bound on each row times the error that the element's target would have, were this the plant."""
        return np.hypot(self.element.noise(rows), self._spectrum_error(rows))

    def _spectrum_error(self, rows: Array) -> Array:
        """The same for the error of the form's own statistic, which rests on the input's spectrum.

        Inside the basis, any spectrum gives the same statistic. So only what lies beyond it can be weighed
        wrongly, and only at the frequencies on which a row draws.
        """
        element, design = self.element, self.element.design
        if design.settings.periodic and not design.settings.instruments:
            return np.zeros(len(rows))
        drawn = abs(np.array([design.output(row) for row in rows @ element.axes]))
        result: Array = SPECTRUM_ERROR * (drawn @ self._beyond_basis) * energy(rows) / (energy(drawn) + TINY)
        return result

    @cached_property
    def _beyond_basis(self) -> Array:
        return abs(self.element.beyond_basis(self.form) + self.element.crosstalk)

    def or_richer(self, richer: "Fit | None") -> "Fit":
        if richer is None or richer.misfit > WORTH_A_TERM * self.distance:
            return self
        direction = richer.statistic - self.statistic
        noise = richer.chance(direction[None])[0] / math.sqrt(energy(direction) + TINY)
        return richer if self.distance**2 - richer.distance**2 > (SIGNIFICANT * noise) ** 2 else self

    def response(self, frequencies: Array) -> tuple[Array, Array]:
        """The best estimate of the plant's response, and its change for each unit of x: (rank, frequencies).

        It is the form plus the basis model of what the form leaves. The form thus fills in what lies outside
        the basis, such as a dead time, and the basis corrects the form.
        """
        element, form = self.element, self.form
        basis_model = element.basis_response(frequencies)
        if self.share < FITS:
            return element.target @ basis_model, element.axes.T @ basis_model
        unit, slopes = linearised(
            lambda shapes: unit_response(shapes, frequencies, form.integrating), form.shape
        )
        beyond_basis = form.gain * np.vstack([unit, slopes[form.parameters]]) - self.slopes @ basis_model
        changes = basis_model + self.sensitivities.T @ beyond_basis
        return element.target @ basis_model + beyond_basis[0], element.axes.T @ changes
