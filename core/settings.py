"""The stream settings, declared once for the library, the configuration file and the command line."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

MAX_PERIOD = 262_144
MAX_PARAMETERS = 2048
MAX_CHANNELS = 64
MAX_WINDOW = 262_144
MAX_CELLS = 2**27
"""Bound on parameters × period and on parameters × window: 1 GiB of float64."""

MODEL_SETTINGS = frozenset({"period", "basis", "order", "pole", "delay", "inputs", "outputs", "offset"})
"""What a tracker has learned holds only while these stay the same. The others may change under it."""

Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """How one stream is modelled and watched."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    period: int = Field(ge=2, le=MAX_PERIOD, description="Samples in one period of the input, T.")
    inputs: int = Field(1, ge=1, le=MAX_CHANNELS, description="Input channels.")
    outputs: int = Field(1, ge=1, le=MAX_CHANNELS, description="Output channels, each with its own model.")
    basis: Literal["fir", "laguerre", "kautz"] = Field("fir", description="The model's basis filters.")
    order: int = Field(ge=1, le=MAX_PARAMETERS, description="Terms per input.")
    pole: float | tuple[float, float] | None = Field(
        None, validate_default=True, description="Laguerre: a real pole. Kautz: real and imaginary part."
    )
    delay: int = Field(1, ge=0, le=MAX_PERIOD, description="Lag of the first term, in samples.")
    offset: bool = Field(True, description="Remove each period's mean. False gives the paper's model.")
    warmup: Literal["auto"] | int = Field("auto", description="Periods to discard while the plant settles.")
    window: int = Field(512, ge=2, le=MAX_WINDOW, description="Largest N, a power of two.")
    hop: int | None = Field(None, ge=1, description="Periods between updates of a full window (window/16).")
    confidence: float = Field(0.95, gt=0, lt=1, description="For the certificate and the region.")
    precision: Positive = Field(0.02, description="Wanted model error, as a share of the model's RMS output.")
    epsilon: Positive | None = Field(None, description="ε on the paper's scale, in place of precision.")
    baseline: int = Field(64, ge=8, le=MAX_WINDOW, description="Periods that define normal behaviour.")
    reference: tuple[tuple[float, ...], ...] | None = Field(
        None, description="θ of the deployed model; one list per output if there are several."
    )
    tolerance: float = Field(0.05, ge=0, description="Change in the model's output that is no drift.")
    noise_limit: float = Field(2.0, gt=1, description="Rise in the noise level that raises an alarm.")
    misfit_limit: float = Field(0.1, gt=0, lt=1, description="Loss of fit that raises an alarm.")
    loss_limit: float = Field(0.1, gt=0, lt=1, description="Share of lost periods that raises an alarm.")
    false_alarm_periods: float = Field(
        100_000, ge=10, description="Least mean number of periods between false alarms, per detector."
    )
    sample_rate: Positive | None = Field(None, description="Samples per second, for axes and time-outs.")
    stale_after: Positive | None = Field(None, description="Seconds of silence that make a stream stale.")

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Validate a caller's keywords, numpy values included; a ValueError names each wrong one."""
        plain = {k: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for k, v in keywords.items()}
        try:
            return cls(**plain)
        except ValidationError as error:
            raise ValueError("; ".join(problems(error))) from None

    @property
    def parameters(self) -> int:
        """The length of θ: all terms of the first input, then those of the second, and so on."""
        return self.order * self.inputs

    @property
    def stride(self) -> int:
        """`hop`, or its default."""
        return self.hop or max(self.window // 16, 1)

    @field_validator("basis", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("order")
    @classmethod
    def _order_fits(cls, order: int, info: ValidationInfo) -> int:
        parameters = order * info.data.get("inputs", 1)
        if parameters > MAX_PARAMETERS:
            raise ValueError(f"order × inputs is {parameters}, over the limit of {MAX_PARAMETERS}")
        if parameters * info.data.get("period", 1) > MAX_CELLS:
            raise ValueError(f"order × inputs × period is over the limit of {MAX_CELLS}")
        return order

    @field_validator("window", "baseline")
    @classmethod
    def _buffer_fits(cls, periods: int, info: ValidationInfo) -> int:
        if info.field_name == "window" and periods & (periods - 1):
            raise ValueError(f"must be a power of two, such as {1 << periods.bit_length()}")
        width = info.data.get("order", 1) * info.data.get("inputs", 1) * info.data.get("outputs", 1)
        if periods * width > MAX_CELLS:
            raise ValueError(f"order × inputs × outputs × {info.field_name} is over the limit of {MAX_CELLS}")
        return periods

    @field_validator("warmup", mode="plain")
    @classmethod
    def _warmup(cls, value: Any) -> Any:
        if str(value).lower() == "auto":
            return "auto"
        if type(value) is not int or value < 0:
            raise ValueError('must be "auto" or a whole number of periods, 0 or more')
        return value

    @field_validator("pole", mode="plain")
    @classmethod
    def _pole(cls, value: Any, info: ValidationInfo) -> Any:
        basis = info.data.get("basis")
        if basis is None:
            return None
        if basis == "fir":
            if value is not None:
                raise ValueError('a FIR model has no pole; set basis to "laguerre" or "kautz"')
            return None
        match value:
            case bool():
                pole = None
            case int() | float() | complex():
                pole = complex(value)
            case [int() | float() as real, int() | float() as imaginary]:
                pole = complex(real, imaginary)
            case _:
                pole = None
        if basis == "laguerre":
            if pole is None or pole.imag or not abs(pole) < 1:
                raise ValueError("a Laguerre model needs a real pole between -1 and 1")
            return pole.real
        if pole is None or not abs(pole) < 1:
            raise ValueError("a Kautz model needs a pole [real, imaginary] inside the unit circle")
        return pole.real, pole.imag

    @field_validator("reference", mode="plain")
    @classmethod
    def _reference(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None:
            return None
        try:
            theta = np.atleast_2d(value)
        except ValueError:
            raise ValueError("must hold the same number of values for each output") from None
        if theta.dtype.kind not in "if" or not np.isfinite(theta).all():
            raise ValueError("must be a list of finite numbers")
        if {"order", "inputs", "outputs"} <= info.data.keys():
            outputs, parameters = info.data["outputs"], info.data["order"] * info.data["inputs"]
            if theta.shape != (outputs, parameters):
                raise ValueError(
                    f"must hold {parameters} values (order × inputs) for each of {outputs} outputs"
                )
        return tuple(map(tuple, theta.astype(float).tolist()))


def problems(error: ValidationError) -> list[str]:
    """One line per validation error, as `key: what is wrong`."""
    plain = {"extra_forbidden": "unknown key", "missing": "is required"}
    lines = []
    for item in error.errors():
        parts = (
            str(part) if str(part).isidentifier() or isinstance(part, int) else f'"{part}"'
            for part in item["loc"]
        )
        text = plain.get(item["type"], item["msg"].removeprefix("Value error, ").removeprefix("Input "))
        lines.append(f"{'.'.join(parts)}: {text}" if item["loc"] else text)
    return lines
