"""What a tracker reports. Attributes are the fields of the events on the wire."""

import math
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from . import response
from .arrays import Array
from .certificate import Certificate
from .checks import Checks
from .design import Design
from .region import Region, Spread
from .settings import Settings
from .spectrum import to_wave

AlarmName = Literal["drift", "noise", "misfit", "precision", "excitation", "data_loss", "stale"]
Health = Literal["learning", "good", "degraded", "uncertified"]

_LOCAL = {"wire": False}


class Uncertified(ValueError):
    """The data allows no certificate; the message gives the cause."""


class MeanPeriod(NamedTuple):
    u: Array
    """(T, inputs)."""
    measured: Array
    modelled: Array


@dataclass(frozen=True, slots=True)
class Alarm:
    """A change of an alarm's state."""

    kind: ClassVar[Literal["alarm"]] = "alarm"
    name: AlarmName
    active: bool
    period: int
    since_period: int
    value: float
    limit: float
    message: str
    output: int | None = None
    """None where the cause lies with the whole stream."""

    def to_dict(self) -> dict[str, Any]:
        """The event's fields as plain values, with None where a number is not finite."""
        return {"kind": self.kind} | _plain_fields(self)


@dataclass(slots=True, eq=False)
class Quality:
    """The estimate from the latest N periods of one output, and how far it can be trusted."""

    kind: ClassVar[Literal["quality"]] = "quality"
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
    """The N − 1 values that p̂ compares with ε."""
    _design: Design = field(repr=False)
    _spread: Spread = field(repr=False)
    _residual: Array = field(repr=False)
    _levels: Array = field(repr=False)
    drift: float | None = None
    """The distance from the baseline or reference, on the scale of `tolerance`."""
    drift_limit: float | None = None
    baseline_theta: Array | None = field(default=None, repr=False, metadata=_LOCAL)

    @property
    def settings(self) -> Settings:
        return self._design.settings

    def frequency_response(self, input: int = 0) -> response.FrequencyBand:
        """The response to one input at its excited lines, with a simultaneous band at the region's level."""
        return response.frequency_band(self._design, self._spread, input)

    def step_response(self, input: int = 0) -> response.StepBand:
        """The response to a step in one input, with a simultaneous band at the region's level."""
        return response.step_band(self._design, self._spread, input)

    def mean_period(self) -> MeanPeriod:
        """The nominal input, the window's mean output and the model's output, over one period."""
        design = self._design
        levels = self._levels * self.settings.offset
        modelled = to_wave(design.output(self._spread.mean), design.period) + levels[0]
        u = to_wave(design.spectrum, design.period).T + levels[1:]
        return MeanPeriod(u, modelled + to_wave(self._residual, design.period), modelled)

    def to_dict(self) -> dict[str, Any]:
        """The event's fields as plain values, with None where a number is not finite."""
        return {"kind": self.kind} | _plain_fields(self)


Event = Quality | Alarm


@cache
def _published(kind: type) -> list[str]:
    return [f.name for f in fields(kind) if f.name[0] != "_" and f.metadata.get("wire", True)]


def _plain_fields(record: Any) -> dict[str, Any]:
    plain = {}
    for name in _published(record.__class__):
        value = getattr(record, name)
        if isinstance(value, float):
            value = float(value) if math.isfinite(value) else None
        elif isinstance(value, np.ndarray):
            finite = np.isfinite(value)
            value = (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
        elif isinstance(value, Checks | Certificate | Region):
            value = _plain_fields(value)
        plain[name] = value
    return plain
