"""A linear plant with an optional static nonlinearity, its sensors and its probe."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import lfilter, resample

from ..arrays import Array
from ..model.basis import responses
from ..probe import multisine
from ..settings import Settings
from .faults import Fault, stretches_between
from .noise import Noise

OVERSAMPLING = 128
"""A probe off the sample clock is interpolated in a table this much finer."""


@cache
def _usual_probe() -> Array:
    return multisine(64, range(1, 17))


@dataclass(kw_only=True, eq=False)
class Plant:
    """y = shape(B(q⁻¹)/A(q⁻¹) u) + level + noise. The default lies in the class that `model` names."""

    probe: ArrayLike = field(default_factory=_usual_probe)
    """One period, (T,) or (T, inputs)."""
    b: ArrayLike = (0, 0.2, -0.11)
    """B, from lag 0; one row per input if there are several."""
    a: ArrayLike = (1, -1.4, 0.49)
    shape: Callable[[Array], Array] | None = None
    level: float = 0.0
    basis: dict[str, Any] = field(default_factory=lambda: {"basis": "laguerre", "order": 8, "pole": 0.7})
    """Stream settings that suit the plant, apart from the period."""
    noise: str = "gaussian"
    noise_share: float = 0.25
    """The noise level as a share of the output's RMS, unless `sigma` gives it."""
    sigma: float | None = None
    ar: float = 0.0
    """Pole of the noise, from one sample to the next."""
    u_noise: float = 0.0
    """Noise of the input's sensor, as a share of the probe's RMS."""
    feedback: float = 0.0
    """Closes the loop: u = probe − feedback × (the linear part's output + noise)."""
    slip: float = 0.0
    """How much faster the probe's clock runs than the sampler's, such as 0.001."""
    settled: bool = True
    """Start in steady state, not from rest."""
    faults: Sequence[Fault] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        self._probe = np.asarray(self.probe, float).reshape(len(np.asarray(self.probe)), -1)
        self.period, self.inputs = self._probe.shape
        self._b, self._a = np.atleast_2d(np.asarray(self.b, float)), np.asarray(self.a, float)
        if len(self._b) != self.inputs:
            raise ValueError(f"b needs one row for each of the probe's {self.inputs} inputs")
        if self.feedback and (self.inputs > 1 or self._b[0, 0]):
            raise ValueError("feedback needs one input, and a delay of a sample or more")
        poles = np.roots(self._loop(self._b, self._a)) if self.feedback else np.empty(0)
        slowest = np.abs([*np.roots(self._a), *poles, self.ar]).max()
        if slowest >= 1:
            raise ValueError("the plant, its loop and its noise must be stable")
        for fault in self.faults:
            if fault.grade or fault.element:
                raise ValueError("this plant has no grades and no elements for a fault to name")
            if fault.kind == "dead_time" and fault.amount < 0:
                raise ValueError("only a loop's dead time can shrink")
            if np.abs(np.roots(self._dynamics({fault.kind: fault.amount})[1])).max(initial=0) >= 1:
                raise ValueError(f"this plant cannot be sampled once {fault}")

        steady = self.steady_state()[1]
        self._mean, self.rms = float(steady.mean()) - self.level, float(steady.std())
        self.noise_rms = self.noise_share * self.rms if self.sigma is None else self.sigma
        self._square_rms = float(np.std((steady - steady.mean()) ** 2)) or 1.0
        noise, self._u_rng, self._loss_rng = np.random.default_rng(self.seed).spawn(3)
        self._noise = Noise(self.noise, self.ar, self.period, noise)
        self._states: dict[int | str, Array] = {}
        self._tables: dict[bool, Array] = {}
        self._last, self._uncounted = self.level, 0
        periods = int(40 / (1 - slowest) + self._b.shape[1]) // self.period + 1
        self.time = -periods * self.period if self.settled else 0
        """The index of the next sample."""
        self.run(-self.time)

    @property
    def model(self) -> dict[str, Any]:
        """Keywords for `Tracker` and `certify`."""
        return {"period": self.period} | ({"inputs": self.inputs} if self.inputs > 1 else {}) | self.basis

    def run(self, samples: int) -> tuple[Array, Array]:
        """The next samples of u and y, less those of a silence. They do not depend on the chunking."""
        nothing = self.time, self._squeezed(self._probe[:0]), np.empty(0)
        _, u, y = zip(nothing, *self.pieces(samples), strict=True)
        return np.concatenate(u), np.concatenate(y)

    def pieces(self, samples: int) -> Iterator[tuple[int, Array, Array]]:
        """As `run`, in unbroken stretches, each with the index of its first sample."""
        for start, stop, faults in stretches_between(
            self.time, self.time + samples, self.faults, self.period
        ):
            active = {fault.kind: fault for fault in faults}
            if "lost_sample" in active:
                lost = round(active["lost_sample"].amount)
                self._simulate(lost, active)
                self._uncounted += lost
            u, y = self._simulate(stop - start, active)
            self.time = stop
            if "silence" not in active:
                yield start, self._squeezed(u), y

    def steady_state(self) -> tuple[Array, Array]:
        """One period of the healthy plant's u, (T, inputs), and y, without noise."""
        lag = np.exp(-2j * np.pi * np.fft.rfftfreq(self.period))
        response = (
            np.polynomial.polynomial.polyval(lag, self._b.T).T / np.polyval(self._a[::-1], lag)[:, None]
        )
        spectrum = np.fft.rfft(self._probe, axis=0) / (1 + self.feedback * response)
        y = np.fft.irfft((response * spectrum).sum(axis=1), self.period)
        return np.fft.irfft(spectrum, self.period, axis=0), (self.shape(y) if self.shape else y) + self.level

    def theta(self, **settings: Any) -> Array:
        """θ*, the healthy plant's best model in the class of `model` as changed by `settings`."""
        model = Settings.of(**self.model | settings)
        u, y = self.steady_state()
        spectrum = np.fft.rfft(u - u.mean(axis=0) if model.offset else u, axis=0).T
        filtered = spectrum[:, None] * responses(model, np.fft.rfftfreq(self.period))
        return np.linalg.lstsq(np.fft.irfft(filtered, self.period).reshape(-1, self.period).T, y)[0]

    def _simulate(self, samples: int, faults: dict[str, Fault]) -> tuple[Array, Array]:
        size = {kind: fault.amount for kind, fault in faults.items()}
        u = self._played(samples, size)
        b, a = self._dynamics(size)
        noise = self._noise.draw(samples) * (self.noise_rms * size.get("noise", 1))
        if self.feedback:
            u = self._filter("loop", a, self._loop(b, a), u[:, 0] - self.feedback * noise)[:, None]
        y = self._filter(0, b[0], a, u[:, 0])
        for channel in range(1, self.inputs):
            y += self._filter(channel, b[channel], a, u[:, channel])
        if self.shape:
            y = self.shape(y)
        if "nonlinearity" in size:
            y += size["nonlinearity"] * self.rms * ((y - self._mean) ** 2 - self.rms**2) / self._square_rms
        if "ramp" in size:
            y *= 1 + size["ramp"] * ((self.time + np.arange(samples)) / self.period - faults["ramp"].at)
        y += noise + (self.level + size.get("spike", 0) * self.rms)
        if "frozen" in size:
            y[:] = self._last
        self._last = y[-1]
        if "bad_samples" in size:
            y[self._loss_rng.random(samples) < size["bad_samples"]] = np.nan
        if self.u_noise:
            u = u + self._u_rng.standard_normal(u.shape) * (self.u_noise * self._probe.std(axis=0))
        return u, y

    def _played(self, samples: int, size: dict[str, float]) -> Array:
        """The probe as the generator plays it from now on."""
        table, first = self._table("probe_changed" in size), self.time + self._uncounted
        mean, rms = self._probe.mean(axis=0), self._probe.std(axis=0)
        u: Array
        if self.slip:
            place = np.arange(first, first + samples) * ((1 + self.slip) * OVERSAMPLING)
            below = np.floor(place)
            index = below.astype(np.intp) % (len(table) - 1)
            u = table[index] + (place - below)[:, None] * (table[index + 1] - table[index])
        else:
            u = np.tile(np.roll(table, -first, axis=0), (samples // self.period + 1, 1))[:samples]
        if size.keys() & {"probe_stopped", "probe_louder", "operating_point"}:
            loudness = 0 if "probe_stopped" in size else size.get("probe_louder", 1)
            u = (u - mean) * loudness + mean + size.get("operating_point", 0) * rms
        return u

    def _table(self, changed: bool) -> Array:
        if changed not in self._tables:
            table = self._probe
            if changed:
                other = np.random.default_rng(0).standard_normal(table.shape)
                standardised = (other - other.mean(axis=0)) / other.std(axis=0)
                table = table.mean(axis=0) + standardised * table.std(axis=0)
            if self.slip:
                table = resample(table, OVERSAMPLING * self.period)
                table = np.concatenate([table, table[:1]])
            self._tables[changed] = table
        return self._tables[changed]

    def _dynamics(self, size: dict[str, float]) -> tuple[Array, Array]:
        b, a = self._b * size.get("gain", 1), self._a
        if "time_constant" in size:
            poles = np.roots(a) if len(a) > 1 else np.zeros(1)
            a = np.poly(1 - (1 - poles) / size["time_constant"]).real
            b = b * a.sum() / self._a.sum()
        if "dead_time" in size:
            b = np.pad(b, [(0, 0), (round(size["dead_time"]), 0)])
        return b, a

    def _loop(self, b: Array, a: Array) -> Array:
        """The closed loop's denominator."""
        return np.asarray(np.polynomial.polynomial.polyadd(a, self.feedback * b[0]))

    def _filter(self, name: int | str, b: Array, a: Array, x: Array) -> Array:
        order = max(len(a), len(b)) - 1
        state = np.concatenate([self._states.get(name, []), np.zeros(order)])[:order]
        y: Array
        y, self._states[name] = lfilter(b, a, x, zi=state)
        return y

    def _squeezed(self, u: Array) -> Array:
        return u[:, 0] if self.inputs == 1 else u
