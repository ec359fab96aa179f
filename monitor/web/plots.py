"""The numbers behind the plots of one model, for the dashboard and the report alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmon.core import Quality
from firmon.core.arrays import Array
from firmon.core.bounds.response import frequency_response, step_response

from ..protocol.events import QualityEvent

POINTS = 600
"""Longer curves are thinned to about this many points, which is what a plot can show."""

_TRENDED = (
    "seq", "time", "output", "regime", "period", "periods", "fit", "noise_rms", "misfit_rms", "drift",
    "drift_limit", "process", "margins",
)  # fmt: skip

Curves = dict[str, Any]


def model_plots(quality: Quality, input: int) -> Curves:
    """Everything that is drawn for one output, against one of its inputs."""
    flips = np.sort(quality.flips)[::-1]
    shown = _log_spaced(len(flips))
    return {
        "baseline": quality.baseline_theta,
        "frequency": _frequency(quality, input),
        "step": _step(quality, input),
        "period": _period(quality, input),
        "flips": {"size": flips[shown], "share": (shown + 1) / len(flips)},
    }


def trend_point(quality: QualityEvent) -> dict[str, Any]:
    """The part of a quality event that is drawn over time."""
    return {
        **{key: getattr(quality, key) for key in _TRENDED},
        **{key: getattr(quality.certificate, key) for key in ("p_hat", "p_bound", "p_bound_exact")},
        "precision": quality.region.relative,
        "interim": quality.seq == 0,
    }


def _log_spaced(length: int) -> NDArray[np.intp]:
    if length <= POINTS:
        return np.arange(length)
    return np.unique(np.geomspace(1, length, POINTS).round().astype(np.intp)) - 1


def _extremes(*curves: Array) -> NDArray[np.intp]:
    """Indexes that keep the curves' ends, and their highest and lowest point in each stretch."""
    length = len(curves[0])
    width = -(-2 * length // POINTS)
    if width <= 2:
        return np.arange(length)
    starts = np.arange(0, length, width)
    stretches = np.minimum(starts[:, None] + np.arange(width), length - 1)
    picks = [starts + pick(curve[stretches], axis=1) for curve in curves for pick in (np.argmin, np.argmax)]
    return np.unique(np.concatenate([[0, length - 1], *picks]))


def _frequency(quality: Quality, input: int) -> Curves:
    """The response on a fine grid that spans the excited lines. Only those lines have a `radius`."""
    settings, band = quality.settings, quality.frequency_response(input)
    shown = np.flatnonzero(band.frequency > 0)
    shown = shown[_log_spaced(len(shown))]
    lines = band.frequency[shown]
    low, high = (lines[0], lines[-1]) if len(lines) else (1 / settings.period, 0.5)
    grid = np.union1d(lines, np.geomspace(low, high, POINTS // 4 if low < high else 0)[1:-1])
    radius = np.full(len(grid), np.nan)
    radius[np.searchsorted(grid, lines)] = band.radius[shown]

    # The known delay is taken out while the phase is unwrapped: it may turn many times between two points.
    lag = 2 * np.pi * grid * settings.delay
    response = frequency_response(settings, quality.theta, grid, input)
    phase = np.unwrap(np.angle(response * np.exp(1j * lag))) - lag
    curves = {"frequency": grid, "gain": np.abs(response), "phase": np.degrees(phase), "radius": radius}
    if quality.baseline_theta is not None:
        baseline = quality.reference_response(grid, input)
        if baseline is None:
            baseline = frequency_response(settings, quality.baseline_theta, grid, input)
        curves["baseline_gain"] = np.abs(baseline)
        curves["baseline_phase"] = np.degrees(phase + np.unwrap(np.angle(baseline * response.conj())))
        curves["change"] = np.abs(response - baseline)
    return curves


def _step(quality: Quality, input: int) -> Curves:
    band = quality.step_response(input)
    shown = _extremes(band.response)
    curves = {"sample": shown, "response": band.response[shown], "radius": band.radius[shown]}
    if quality.baseline_theta is not None:
        baseline = step_response(quality.settings, quality.baseline_theta, len(band.response), input)
        curves["baseline"] = baseline[shown]
    return curves


def _period(quality: Quality, input: int) -> Curves:
    period = quality.mean_period()
    shown = _extremes(period.measured, period.measured - period.modelled, period.u[:, input])
    return {
        "sample": shown,
        "u": period.u[shown, input],
        "measured": period.measured[shown],
        "modelled": period.modelled[shown],
    }
