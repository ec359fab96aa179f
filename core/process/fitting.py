"""The simple forms that would have given an element's statistic.

The basis model's static gain is an extrapolation, and can have the wrong sign at a fit of 0.99. So a form is
not fitted to that model's response. It is fitted so that, under this input, it would have given this model.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..bounds.region import Spread
from ..model.design import Design
from .element import Element
from .fit import FITS, Fit
from .forms import (
    FIRST_ORDER,
    SECOND_ORDER,
    WITH_LEAD,
)
from .search import CLOSE, Search

CROSSTALK = 0.05
"""With several inputs, up to this share of one's response may be what the basis misses of the others'. A form
with a lead would follow that, and give any static gain at all."""


@dataclass(eq=False)
class Fits:
    """An element's forms, each fitted when it is first asked for."""

    element: Element
    unbounded: bool = False
    """The statistic has noise of unknown size, which a form with a lead would only follow."""

    @property
    def obstacle(self) -> str | None:
        """Why no form can be fitted."""
        if len(self.element.target) <= FIRST_ORDER:
            return (
                "the model has too few terms for three parameters: raise `order`, or excite more frequencies"
            )
        return None if 0 < self.element.size < math.inf else "the output does not respond to this input"

    @cached_property
    def first_order(self) -> Fit:
        return Search(self.element).first_order()

    @cached_property
    def second_order(self) -> Fit | None:
        """None where it is not needed, or has more parameters than the statistic."""
        if not self._is_worth_trying(SECOND_ORDER, self.first_order):
            return None
        return Search(self.element).second_order(self.first_order.form)

    @cached_property
    def three_lags(self) -> Fit | None:
        """None where one lag will do. Two of the three may be a resonance."""
        simpler, second = self._one_or_two_lags, self.second_order
        if not second or self.unbounded or len(self.element.target) <= SECOND_ORDER + 1:
            return None
        if simpler is self.first_order and simpler.share >= FITS:
            return None
        return Search(self.element).three_lags(second.form)

    @cached_property
    def _one_or_two_lags(self) -> Fit:
        return self.first_order.or_richer(self.second_order)

    @cached_property
    def best(self) -> Fit:
        """The simplest form that no richer one betters by more than noise."""
        best = self._one_or_two_lags
        if best.misfit:
            best = best.or_richer(self.three_lags)
        crosstalk = CROSSTALK * self.element.size if self.element.design.settings.inputs > 1 else 0
        lead_may_help = (
            best.misfit > crosstalk and not self.unbounded and self._is_worth_trying(WITH_LEAD, best)
        )
        if not self.second_order or not lead_may_help:
            return best
        with_lead = Search(self.element).with_lead(self.second_order.form)
        # A lead can follow a small error by turning round below the input's lowest frequency.
        turns_round = best.share >= FITS and with_lead.form.gain * best.form.gain < 0
        return best if turns_round else best.or_richer(with_lead)

    def _is_worth_trying(self, parameters: int, simpler: Fit) -> bool:
        return len(self.element.target) > parameters and simpler.distance > CLOSE * self.element.size


def fit_inputs(design: Design, x: Array, spread: Spread | None = None, basis_fit: float = 1.0) -> list[Fits]:
    """One for each input. A `spread` that bounds nothing counts as none."""
    unbounded = spread is not None and not math.isfinite(spread.radius())
    spread = None if unbounded else spread
    alone = [
        Fits(Element(design, input, x, spread, basis_fit), unbounded)
        for input in range(design.settings.inputs)
    ]
    if len(alone) == 1:
        return alone
    # Under feedback the inputs move together, and what one's basis misses would be put down to the others.
    explained = np.zeros((len(alone), len(x)))
    missed = np.zeros((len(alone), design.spectrum.shape[1]), complex)
    for input, fits in enumerate(alone):
        if not fits.obstacle and fits.best.share >= FITS:
            form = fits.best.form
            explained[input] = form.gain * fits.element.whole_statistics(form.shape[None])[0]
            missed[input] = fits.element.beyond_basis(form)
    own, crosstalk = x - explained.sum(axis=0) + explained, missed.sum(axis=0) - missed
    return [
        Fits(Element(design, input, own[input], spread, basis_fit, crosstalk[input]), unbounded)
        for input in range(len(alone))
    ]
