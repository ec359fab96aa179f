"""Which tags make which streams, and what a tag's value means."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from firmon.core.settings import MAX_CHANNELS

from ..config.section import OneOrMore, Section
from ..protocol.regimes import regime_label
from ..protocol.wire import MAX_NAME_BYTES, check_name
from .resampler import Value

_SWITCH = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}

TagList = Annotated[list[str], OneOrMore, Field(max_length=MAX_CHANNELS)]


class TaggedStream(Section):
    u: TagList = Field(min_length=1)
    y: TagList = Field(min_length=1)
    r: TagList = Field(default_factory=list)
    regime: str | None = None
    sample_rate: float = Field(gt=0, le=1e6)

    @property
    def tags(self) -> list[str]:
        return [*self.u, *self.y, *self.r, *filter(None, [self.regime])]

    @model_validator(mode="after")
    def _no_signal_is_a_copy(self) -> Self:
        for tags in (self.u + self.y, self.y + self.r):  # in open loop, the probe r may be u itself
            if twice := [tag for tag in tags if tags.count(tag) > 1]:
                raise ValueError(f"{twice[0]!r} is given twice; a field of an MQTT payload is TOPIC#KEY")
        return self


class TagTable(Section):
    streams: dict[Annotated[str, AfterValidator(check_name)], TaggedStream] = Field(min_length=1)


def number(value: Any) -> float:
    """A tag's value as a sample. A switch is 0 or 1; whatever is no finite number is bad."""
    try:
        sample = float(value)
    except (TypeError, ValueError, OverflowError):
        return _SWITCH.get(value.strip().lower(), math.nan) if isinstance(value, str) else math.nan
    return sample if math.isfinite(sample) else math.nan


def label(value: Any) -> Value:
    """A tag's value as a regime: text or a whole number. Whatever else is bad."""
    if isinstance(value, int | float):
        value = f"{value:.15g}" if math.isfinite(number(value)) else ""
    if not isinstance(value, str):
        return math.nan
    regime = regime_label(value)
    if isinstance(regime, int):
        return float(regime)
    return regime if 0 < len(regime.encode()) <= MAX_NAME_BYTES else math.nan
