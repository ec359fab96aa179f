"""What a tracker reports. Attributes are the fields of the events on the wire."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, energy
from .bounds import response
from .bounds.assumptions import Checks
from .bounds.certificate import Certificate
from .bounds.region import Region, Spread
from .model.design import Design
from .names import AlarmName
from .process.bounded import Bounded
from .process.export import export_model
from .process.fitting import Fits, fit_inputs
from .process.margins import Margins, Nyquist, Tuning, advise, margins, nyquist
from .process.reference import reference_response
from .process.terms import Process, process_terms
from .settings import RegimeName, Settings

_LOCAL = {"wire": False}
_SIGNIFICANT = 3.0
"""A misfit is believed from this many times the noise energy that averaging has left."""


class Uncertified(ValueError):
    """The data allows no certificate; the message gives the cause."""


class MeanPeriod(NamedTuple):
    """One period; or the latest stretch of an input that does not repeat."""

    u: Array
    """(T, inputs)."""
    measured: Array
    modelled: Array


@dataclass(frozen=True, slots=True)
class Alarm:
    """A change of an alarm's state, or an active alarm that has got much worse."""

    kind: ClassVar[Literal["alarm"]] = "alarm"
    acknowledged: ClassVar[bool] = False
    shelved_until: ClassVar[None] = None
    """Operators, and so these two, exist only in the daemon."""
    name: AlarmName
    active: bool
    period: int
    since_period: int
    value: float
    limit: float
    message: str
    output: int | None = None
    """None where the cause lies with the whole stream."""
    regime: RegimeName | None = None

    def to_dict(self) -> dict[str, Any]:
        """The event's fields as plain values, with None where a number is not finite."""
        return {"kind": self.kind} | _plain_fields(self)


@dataclass(frozen=True, eq=False)
class Quality:
    """The estimate from the latest N periods of one output, and how far it can be trusted."""

    kind: ClassVar[Literal["quality"]] = "quality"
    expires: ClassVar[None] = None
    """Only the daemon has a clock."""
    output: int
    period: int
    """The index of the last of them."""
    periods: int
    theta: Array
    offset: float
    """The constant in y = φᵀθ + offset."""
    rank: int
    intervals: Array
    """Lower and upper limit per coefficient; infinite where the input does not determine it."""
    significant: Array
    """Per coefficient: its interval excludes zero."""
    fit: float
    noise_rms: float
    misfit_rms: float
    checks: Checks
    certificate: Certificate
    region: Region
    flips: Array = field(repr=False, metadata=_LOCAL)
    """The values that p̂ compares with ε."""
    _design: Design = field(repr=False)
    _spread: Spread = field(repr=False)
    _mean_output: Array | None = field(repr=False)
    _period: Callable[[], MeanPeriod] = field(repr=False)
    drift: float | None = None
    """The distance from the baseline or reference, on the scale of `tolerance`."""
    drift_limit: float | None = None
    regime: RegimeName | None = None
    _baseline: Array | None = field(default=None, repr=False)
    """The statistic that the plant should have."""
    _baseline_spread: Spread | None = field(default=None, repr=False)
    baseline_noise_rms: float | None = None
    baseline_fit: float | None = None

    @property
    def settings(self) -> Settings:
        return self._design.settings

    @property
    def baseline_theta(self) -> Array | None:
        return None if self._baseline is None else self._design.theta_map @ self._baseline

    @property
    def fit_noise_apart(self) -> float:
        """`fit`, were there no noise; 1 where the noise could explain the misfit."""
        modelled, misfit = float(energy(self._spread.mean)) / self.settings.period, self.misfit_rms**2
        if misfit <= _SIGNIFICANT * self.noise_rms**2 / self.periods:
            return 1.0
        return 1 - math.sqrt(misfit / (modelled + misfit))

    @cached_property
    def process(self) -> list[Process]:
        """Gain, time constant and dead time, with their bounds, for each input."""
        return [process_terms(fits) for fits in self._fits]

    @cached_property
    def baseline_process(self) -> list[Process] | None:
        """The same for the baseline, or without bounds for the reference."""
        if self._baseline is None:
            return None
        if self.settings.reference:
            return [
                replace(process_terms(fits), note=None) for fits in fit_inputs(self._design, self._baseline)
            ]
        basis_fit = 1.0 if self.baseline_fit is None else self.baseline_fit
        inputs = fit_inputs(self._design, self._baseline, self._baseline_spread, basis_fit)
        return [process_terms(fits) for fits in inputs]

    @cached_property
    def margins(self) -> Margins | None:
        """The stability margins of the loop under `controller`, if that is set."""
        return margins(self._fits[0], self.settings.controller) if self.settings.controller else None

    def nyquist(self) -> Nyquist | None:
        """The loop's response under `controller`, with a simultaneous band; None where there is none."""
        return nyquist(self._fits[0], self.settings.controller) if self.settings.controller else None

    def tuning(self) -> Tuning | None:
        """A PI that keeps Ms within `sensitivity_limit` over the whole band, if the data shows one."""
        if self.settings.inputs * self.settings.outputs > 1:
            return None
        return advise(self._fits[0], self.settings.sensitivity_limit)

    def export(self) -> dict[str, Any]:
        """The model as a transfer function, a step response and a state space; ValueError if too large."""
        return export_model(self._fits)

    def reference_response(self, frequencies: ArrayLike, input: int = 0) -> Array | None:
        """The deployed model's response to one input, at frequencies in cycles per sample."""
        if not self.settings.reference:
            return None
        result: Array = reference_response(self.settings, self.output, np.atleast_1d(frequencies))[input]
        return result

    def frequency_response(self, input: int = 0) -> response.FrequencyBand:
        """The response to one input at its excited lines, with a simultaneous band at the region's level."""
        return response.frequency_band(self._design, self._spread, input, self._mean_output)

    def step_response(self, input: int = 0) -> response.StepBand:
        """The response to a step in one input, with a simultaneous band at the region's level."""
        return response.step_band(self._design, self._spread, input)

    def mean_period(self) -> MeanPeriod:
        """The nominal input, the window's mean output and the model's output, over one period."""
        return self._period()

    def to_dict(self) -> dict[str, Any]:
        """The event's fields as plain values, with None where a number is not finite."""
        process = [_plain_fields(each) for each in self.process] if self.settings.process else None
        on_demand = {"process": process, "margins": self.margins and _plain_fields(self.margins)}
        return {"kind": self.kind} | _plain_fields(self) | on_demand

    @cached_property
    def _fits(self) -> list[Fits]:
        return fit_inputs(self._design, self._spread.mean, self._spread, self.fit_noise_apart)


Event = Quality | Alarm


@cache
def _published(kind: type) -> list[str]:
    return [f.name for f in fields(kind) if f.name[0] != "_" and f.metadata.get("wire", True)]


def _plain_fields(record: Any) -> dict[str, Any]:
    plain = {}
    for name in _published(record.__class__):
        value = getattr(record, name)
        convert = _PLAIN.get(type(value))
        plain[name] = convert(value) if convert else value
    return plain


def _plain_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _plain_array(value: Array) -> Any:
    if value.dtype != bool and not math.isfinite(np.vdot(value, value)):
        value = np.where(np.isfinite(value), value, np.array(None))
    return value.tolist()


_PLAIN: dict[type, Callable[[Any], Any]] = {
    np.ndarray: _plain_array,
    **dict.fromkeys([float, np.float64], _plain_number),
    **dict.fromkeys([Checks, Certificate, Region, Bounded], _plain_fields),
}
