"""A model in the forms that other tools load, with a static gain that can be trusted where the data allows.

The basis model is exact where the input has power, but below the input's band it can be anything. So for each
input whose static gain it gets wrong, the simple form that fits takes its place.
"""

import io
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import basis
from ..settings import MAX_PARAMETERS
from ..systems.given import MOST_STEP_SAMPLES
from ..systems.sampling import Rational
from .bounded import Bounded
from .fit import FITS, Fit
from .fitting import Fits
from .forms import Form
from .terms import process_terms, static_gain

MAX_STATES = MAX_PARAMETERS + 1024
SAME_GAIN, NEAR_GAIN = 0.03, 0.15
"""The basis model stays if its static gain is this near to the form's: the second, if within its bounds."""
FITS_WITH_NOISE = 0.5
"""Where the data does not bound the model, much of what a form leaves may be noise."""
SAME_PLANT = 0.99
"""A form that fits this well gives the step response in any case, as it has no ripples."""
FLAT = 0.1
"""Where no form fits, the basis's misfit and its change below the lowest frequency must stay under this."""
SETTLING = 8
"""A step response runs for this many of the slowest time constants: to within 0.03 % of its end."""


def export_model(inputs: list[Fits]) -> dict[str, Any]:
    """One output's model as plain data and arrays. Lists have an item for each input.

    Raises ValueError if its state-space form would be too large.
    """
    from scipy.linalg import block_diag  # slow to import

    settings, models = inputs[0].element.design.settings, [_Model(fits) for fits in inputs]
    if sum(model.states for model in models) > MAX_STATES:
        raise ValueError(f"order × inputs + delay is over the limit of {MAX_STATES} for a state-space model")
    a, b, c, d = zip(*(model.state_space() for model in models), strict=True)
    samples = min(max(model.settling for model in models), MOST_STEP_SAMPLES)
    return {
        "dt": settings.scan,
        "A": block_diag(*a),
        "B": block_diag(*b),
        "C": np.hstack(c),
        "D": np.hstack(d),
        "source": ["form" if model.replaced else "basis" for model in models],
        "transfer_function": [model.transfer_function() for model in models],
        "step": np.array([model.step(samples) for model in models]),
        "static_gain": [asdict(model.gain) | {"sound": model.is_sound} for model in models],
        "warnings": [warning for model in models for warning in model.warnings()],
    }


def mat_file(model: Mapping[str, Any]) -> bytes:
    """Plain data as a MATLAB file: a map is a struct, a list of maps or of texts a cell array, None a NaN."""
    from scipy.io import savemat  # slow to import

    file = io.BytesIO()
    savemat(file, _for_matlab(model), long_field_names=True, do_compression=True)
    return file.getvalue()


@dataclass(eq=False)
class _Model:
    """Of one input."""

    fits: Fits

    def __post_init__(self) -> None:
        element = self.fits.element
        self.settings = element.design.settings
        self.theta = np.split(element.design.theta_map @ element.x, self.settings.inputs)[element.input]

    @property
    def fit(self) -> Fit | None:
        return None if self.fits.obstacle else self.fits.best

    @cached_property
    def form(self) -> Form | None:
        """The simple form, if one fits."""
        least = FITS_WITH_NOISE if self.fits.unbounded else FITS
        return self.fit.form if self.fit and self.fit.share >= least else None

    @cached_property
    def gain(self) -> Bounded:
        element = self.fits.element
        if self.fit and self.form:
            return static_gain(self.fits, self.fit)
        if element.integrating or self.fits.obstacle:
            return Bounded()
        rows = element.basis_response(np.array([0, element.band[0]]))
        static, lowest = element.target @ rows
        doubt = abs(abs(static) - abs(lowest)) + (1 - element.basis_fit) * abs(lowest)
        if element.spread is None or doubt > FLAT * abs(lowest) or (lowest / static).real <= 0:
            return Bounded.of(static.real)
        error = element.noise(rows.real.T[:1])[0] + doubt
        return Bounded.of(static.real, static.real - error, static.real + error)

    @property
    def is_sound(self) -> bool:
        """The static gain is bounded on both sides, away from zero."""
        return self.gain.low is not None and self.gain.high is not None and not self.gain.holds(0)

    @cached_property
    def replaced(self) -> bool:
        """The form stands in for the basis model."""
        if self.form is None or self.form.integrating:
            return self.form is not None
        static = self.theta @ basis.static_gains(self.settings.pole, self.settings.order)
        allowed = NEAR_GAIN if self.gain.holds(static) else SAME_GAIN
        return bool(abs(static - self.form.gain) > allowed * abs(self.form.gain))

    @property
    def states(self) -> int:
        if self.form and self.replaced:
            return len(self.form.shape) + math.ceil(self.form.dead_time)
        return self.settings.order + self.settings.delay

    @property
    def settling(self) -> int:
        """The samples that its step response takes."""
        if form := self._step_form:
            slowest = max(form.slowest, form.lag / form.damping) if len(form.shape) > 2 else form.slowest
            return math.ceil(form.dead_time + SETTLING * slowest) + 2
        return self.settings.memory

    def state_space(self) -> tuple[Array, Array, Array, Array]:
        if self.form and self.replaced:
            return _sampled(self.form).state_space()
        return basis.state_space(self.settings, self.theta)

    def step(self, samples: int) -> Array:
        if form := self._step_form:
            return _sampled(form).step(samples)
        result: Array = self.theta @ basis.step_responses(self.settings, samples)
        return result

    def transfer_function(self) -> dict[str, Any] | None:
        """The best simple form in s, whether or not it fits."""
        if not self.fit:
            return None
        form, scan = self.fit.form, self.settings.scan
        num, den = (np.array(terms) * scan ** np.arange(len(terms))[::-1] for terms in form.polynomials())
        lowest = den[-2] if form.integrating else den[-1]
        return {
            "num": (num / lowest).tolist(),
            "den": (den / lowest).tolist(),
            "dead_time": max(form.dead_time, 0) * scan,
            "fit": self.fit.share,
        }

    def warnings(self) -> list[str]:
        warnings = []
        if not self.is_sound:
            cause = process_terms(self.fits).note or "the data does not bound it"
            warnings.append(f"the static gain is not sound, and must not be relied on: {cause}")
        if self.fit and not self.form:
            share = f"{100 * max(self.fit.share, 0):.0f} %"
            warnings.append(
                f"the transfer function explains only {share} of the response: use the state space"
            )
        where = f"input {self.fits.element.input}: " if self.settings.inputs > 1 else ""
        return [where + warning for warning in warnings]

    @property
    def _step_form(self) -> Form | None:
        return self.form if self.fit and (self.replaced or self.fit.share >= SAME_PLANT) else None


def _sampled(form: Form) -> Rational:
    return Rational.of(*form.polynomials(), max(form.dead_time, 0))


def _for_matlab(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _for_matlab(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_for_matlab(item) for item in value]
        if any(isinstance(item, str | dict) for item in items):
            cells = np.empty(len(items), object)
            cells[:] = items
            return cells
        return np.array(items)
    # MATLAB's integers do not mix with other numbers, so all are doubles.
    return math.nan if value is None else float(value) if type(value) is int else value
