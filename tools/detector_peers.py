"""Other change detectors, behind one interface, for tools/detectors.py.

They are given the best features that we know, three per period and standardised on the baseline: the gain
and the lag against the baseline's model, and the logarithm of the residual's energy.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from changepoint_online import MDFocus, MDGaussian
from river.drift import ADWIN, PageHinkley

from firmon.core import Settings
from firmon.core.arrays import Array, energy
from firmon.core.bounds import hadamard
from firmon.core.model.design import Design
from firmon.core.model.spectrum import to_spectrum, to_wave


class Record:
    """What the peers see of one run."""

    def __init__(self, settings: Settings, u: Array, y: Array) -> None:
        period, self._settings = settings.period, settings
        inputs, outputs = (to_spectrum(signal.reshape(-1, period)) for signal in (u, y))
        inputs[:, 0] = outputs[:, 0] = 0
        # Each period is turned into the phase of the first, so that a slipping clock is no handicap.
        lines = abs(inputs[0]) > abs(inputs[0]).max() / 2
        shifts = np.fft.irfft(inputs * inputs[0].conj() * lines, 32 * period).argmax(axis=1) / 32
        turns = np.exp(2j * np.pi * np.outer(shifts, np.fft.rfftfreq(period)))
        inputs, outputs = inputs * turns, outputs * turns

        design = Design.of(settings, to_wave(inputs[: settings.baseline].mean(axis=0), period))
        self._x = to_wave(outputs, period) @ design.directions.T
        model = to_spectrum(np.median(self._x[: settings.baseline], axis=0) @ design.directions)
        probe = design.spectrum[0]
        residuals = outputs - np.outer((inputs @ probe.conj()).real / energy(abs(probe)), model)
        along = (residuals @ np.array([model, 1j * np.arange(len(model)) * model]).conj().T).real
        features = np.column_stack([along, np.log(energy(abs(residuals)))])
        low, middle, high = np.quantile(features[: settings.baseline], [0.16, 0.5, 0.84], axis=0)
        self.features: Array = (features - middle) / (high - low) * 2

    @cached_property
    def focus(self) -> Array:
        """MDFocus's statistic after each period."""
        detector, trace = MDFocus(MDGaussian()), []
        for row in self.features:
            detector.update(row)
            trace.append(detector.statistic())
        return np.array(trace)

    @cached_property
    def p_hat(self) -> Array:
        """p̂ at each update of a full window, with ε set so that the first window gives 0.05."""
        window, trace, epsilon = self._settings.window, np.zeros(len(self._x)), None
        for end in range(window, len(trace) + 1, self._settings.stride):
            flips = energy(hadamard.transform(self._x[end - window : end]))[1:]
            epsilon = epsilon or np.quantile(flips, 0.95)
            trace[end - 1] = np.mean(flips >= epsilon)
        return trace


@dataclass(frozen=True)
class Peer:
    name: str
    knob: str
    default: float
    ladder: Sequence[float]
    """Settings of the knob, from the most sensitive to the least."""
    first_alarm: Callable[[Record, float], int | None]

    def calibrate(self, records: Iterable[Record]) -> float:
        """The most sensitive setting that raises no alarm on any of these."""
        rung = 0
        for record in records:

            def silent(setting: float, record: Record = record) -> bool:
                return self.first_alarm(record, setting) is None

            if not silent(self.ladder[rung]):
                rung = min(bisect_left(self.ladder, True, lo=rung, key=silent), len(self.ladder) - 1)
        return self.ladder[rung]


def _crossing(trace: Array, threshold: float) -> int | None:
    return next(iter(np.flatnonzero(trace > threshold).tolist()), None)


def _river(make: Callable[[], Any], record: Record) -> int | None:
    """One detector per feature; any of them alarms."""
    detectors = [make() for _ in record.features.T]
    for period, row in enumerate(record.features.tolist()):
        for detector, value in zip(detectors, row, strict=True):
            detector.update(value)
            if detector.drift_detected:
                return period
    return None


_THRESHOLDS = np.geomspace(1, 1e14, 660).tolist()
PEERS = [
    Peer(
        "ADWIN",
        "delta",
        0.002,
        np.exp(-np.geomspace(0.01, 690, 120)).tolist(),
        lambda record, delta: _river(lambda: ADWIN(delta=delta), record),
    ),
    Peer(
        "Page-Hinkley",
        "threshold",
        50,
        _THRESHOLDS,
        lambda record, threshold: _river(lambda: PageHinkley(threshold=threshold), record),
    ),
    # MDFocus has no default: 50 is the threshold of its documentation's example.
    Peer("MDFocus", "threshold", 50, _THRESHOLDS, lambda record, limit: _crossing(record.focus, limit)),
    # p̂ has none either: this is 0.05 + ρ.
    Peer(
        "p̂ alone",
        "threshold",
        0.104,
        np.linspace(0.05, 1, 191).tolist(),
        lambda record, limit: _crossing(record.p_hat, limit),
    ),
]
