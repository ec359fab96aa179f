"""The stream settings, declared once for the library, the configuration file and the command line."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from .systems.given import Controller, PlantModels, holds_models, parse_controller, parse_models, plain

MAX_PERIOD = 262_144
MAX_PARAMETERS = 2048
MAX_CHANNELS = 64
MAX_WINDOW = 262_144
MAX_CELLS = 2**27
"""Bound on parameters × period and on parameters × window: 1 GiB of float64."""
_LEAST_KEPT = 128
"""Periods that are kept even for a short window, so that the onset of a change can be found."""
MAX_REGIMES = 16
"""Each regime has a window and a baseline of its own, so their number multiplies a stream's memory."""

MODEL_SETTINGS = frozenset(
    {"periodic", "period", "inputs", "outputs", "instruments"}
    | {"basis", "order", "pole", "delay", "integrating", "offset"}
)
"""What a tracker has learned holds only while these stay the same. The others may change under it."""

_PROBE_IDLE_LIMIT = 3
"""A permanent probe is missed in the fourth period without it: fewer can be a glitch."""
_LONG_IDLE_SECONDS, _LONG_IDLE_BLOCKS = 7 * 86_400, 100_000
"""Ordinary operation may well be quiet for days. The second figure serves where the sample rate is
unknown."""
_BLOCKS_IN_MEMORY = 16
"""A step response then fills several blocks, whose signs can be flipped one by one."""
_SHORTEST_BLOCK = 16

RegimeName = str | int
Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """How one stream is modelled and watched."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    periodic: bool = Field(True, description="The input holds a probe that repeats. False: any input.")
    period: int = Field(
        None,
        validate_default=True,
        description="Samples in one period of the input, T; if it is not periodic, in one block.",
    )
    inputs: int = Field(1, ge=1, le=MAX_CHANNELS, description="Input channels.")
    outputs: int = Field(1, ge=1, le=MAX_CHANNELS, description="Output channels, each with its own model.")
    instruments: int = Field(0, ge=0, le=MAX_CHANNELS, description="Channels of r, such as the setpoint.")
    basis: Literal["fir", "laguerre", "kautz"] = Field("fir", description="The model's basis filters.")
    order: int = Field(ge=1, le=MAX_PARAMETERS, description="Terms per input.")
    pole: float | tuple[float, float] | None = Field(
        None, validate_default=True, description="Laguerre: a real pole. Kautz: real and imaginary part."
    )
    delay: int = Field(1, ge=0, le=MAX_PERIOD, description="Lag of the first term, in samples.")
    integrating: bool = Field(False, description="The plant is an integrator times the basis model.")
    offset: bool = Field(True, description="Remove levels and ramps. False gives the paper's model.")
    warmup: Literal["auto"] | int = Field("auto", description="Periods to discard while the plant settles.")
    window: int = Field(512, ge=2, le=MAX_WINDOW, description="Largest N, a power of two.")
    hop: int | None = Field(None, ge=1, description="Periods between updates of a full window (window/16).")
    confidence: float = Field(0.95, gt=0, lt=1, description="For the certificate and the region.")
    precision: Positive = Field(0.02, description="Wanted model error, as a share of the model's RMS output.")
    epsilon: Positive | None = Field(None, description="ε on the paper's scale, in place of precision.")
    baseline: int = Field(64, ge=8, le=MAX_WINDOW, description="Periods that define normal behaviour.")
    reference: tuple[tuple[float, ...], ...] | PlantModels | None = Field(
        None,
        description="Deployed model: {gain, time_constant, dead_time}, {num, den, dead_time}, {step} or θ.",
    )
    tolerance: float = Field(0.05, ge=0, description="Change in the model's output that is no drift.")
    fit_limit: float = Field(0.5, ge=0, lt=1, description="A model that fits worse is not good.")
    noise_limit: float = Field(2.0, gt=1, description="Rise in the noise level that raises an alarm.")
    misfit_limit: float = Field(0.1, gt=0, lt=1, description="Loss of fit that raises an alarm.")
    loss_limit: float = Field(0.1, gt=0, lt=1, description="Share of lost periods that raises an alarm.")
    controller: Controller | None = Field(None, description="{kp, ti, td} or {num, den}, for the margins.")
    sensitivity_limit: float = Field(2.0, gt=1, description="The peak sensitivity Ms that raises an alarm.")
    process: bool = Field(False, description="Put gain, time constant and dead time in each quality event.")
    idle_limit: int | None = Field(None, ge=0, description="Periods without excitation that are normal.")
    idle_regimes: tuple[RegimeName, ...] = Field((), description="Regimes that are not watched.")
    false_alarm_periods: float = Field(
        100_000, ge=10, description="Least mean number of periods between false alarms, per detector."
    )
    sample_rate: Positive | None = Field(None, description="Samples per second: times are then in seconds.")
    stale_after: Positive | None = Field(None, description="Seconds of silence that make a stream stale.")

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Validate a caller's keywords, numpy values included; a ValueError names each wrong one."""
        try:
            return cls(**plain(keywords))
        except ValidationError as error:
            raise ValueError("; ".join(problems(error))) from None

    @property
    def parameters(self) -> int:
        """The length of θ: all terms of the first input, then those of the second, and so on."""
        return self.order * self.inputs

    @property
    def scan(self) -> float:
        """The length of a sample in the unit of all times: seconds, or samples without a sample rate."""
        return 1 / (self.sample_rate or 1)

    @property
    def capacity(self) -> int:
        """The periods that are kept."""
        return max(self.window, self.baseline, _LEAST_KEPT)

    @property
    def stride(self) -> int:
        """`hop`, or its default."""
        return self.hop or max(self.window // 16, 1)

    @property
    def memory(self) -> int:
        """Roughly the number of samples after which every basis filter has come to rest."""
        radius = abs(complex(*self.pole) if isinstance(self.pole, tuple) else self.pole or 0.0)
        return self.delay + int((self.order * (1 + radius) + 5) / (1 - radius))

    @property
    def idle_periods(self) -> int:
        """`idle_limit`, or its default."""
        if self.idle_limit is not None:
            return self.idle_limit
        if self.periodic:
            return _PROBE_IDLE_LIMIT
        if self.sample_rate:
            return math.ceil(_LONG_IDLE_SECONDS * self.sample_rate / self.period)
        return _LONG_IDLE_BLOCKS

    @field_validator("period", mode="plain")
    @classmethod
    def _period(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and info.data.get("periodic", True):
            raise ValueError("is required")
        if value is not None and (type(value) is not int or not 2 <= value <= MAX_PERIOD):
            raise ValueError(f"should be a valid integer from 2 to {MAX_PERIOD}")
        return value

    @model_validator(mode="after")
    def _block_suits_the_basis(self) -> Self:
        if self.period is None:
            samples = 1 << (self.memory // _BLOCKS_IN_MEMORY).bit_length()
            longest = min(MAX_PERIOD, MAX_CELLS // self.parameters)
            vars(self)["period"] = min(max(samples, _SHORTEST_BLOCK), longest)
        return self

    @field_validator("offset")
    @classmethod
    def _an_integrator_has_no_level(cls, offset: bool, info: ValidationInfo) -> bool:
        if info.data.get("integrating") and not offset:
            raise ValueError("must be true for an integrating plant, whose level is arbitrary")
        return offset

    @field_validator("idle_regimes", mode="before")
    @classmethod
    def _idle_regimes(cls, value: Any) -> Any:
        names = value if isinstance(value, list | tuple) else [value]
        if not all(type(name) in (str, int) for name in names):
            raise ValueError('must be a list of texts or integers, such as ["manual", "shutdown"]')
        return tuple(names)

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
        if parameters * (info.data.get("period") or 1) > MAX_CELLS:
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
        if holds_models(value):
            known: dict[str, Any] = {"outputs": 1, "inputs": 1, "integrating": False} | info.data
            return parse_models(value, known["outputs"], known["inputs"], known["integrating"])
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

    @field_validator("controller", mode="plain")
    @classmethod
    def _controller(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None:
            return None
        if info.data.get("inputs", 1) * info.data.get("outputs", 1) > 1:
            raise ValueError(
                "margins are those of one loop, so the stream must have one input and one output"
            )
        return parse_controller(value)

    @field_serializer("pole", "reference", "controller")
    def _as_given(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._as_given, value))
        return value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value


def problems(error: ValidationError) -> list[str]:
    """One line per validation error, as `key: what is wrong`."""
    words = {"extra_forbidden": "unknown key", "missing": "is required"}
    lines = []
    for item in error.errors():
        parts = (
            str(part) if str(part).isidentifier() or isinstance(part, int) else f'"{part}"'
            for part in item["loc"]
        )
        text = words.get(item["type"], item["msg"].removeprefix("Value error, ").removeprefix("Input "))
        lines.append(f"{'.'.join(parts)}: {text}" if item["loc"] else text)
    return lines
