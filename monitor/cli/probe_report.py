"""What `firmon probe` says of a signal: its figures, and the same in words."""

import math
import secrets
from typing import Any

import numpy as np

from firmon.core import Settings, probe
from firmon.core.arrays import Array
from firmon.core.bounds.certificate import hoeffding_margin
from firmon.core.durations import span
from firmon.core.model.design import Design

from ..errors import InputError

Report = dict[str, Any]

USUAL_TOSSES = 2**14
MOST_DITHER_SAMPLES = 10**8


def signal_figures(kind: str, wave: Array, rate: float) -> Report:
    power = abs(np.fft.rfft(wave / abs(wave).max(), axis=0)[1:]) ** 2
    strong = 1 + np.flatnonzero((power >= power.max(axis=0) / 2.001).any(axis=1))
    rms = np.sqrt(np.mean(wave**2, axis=0))
    return {
        "kind": kind,
        "period": len(wave),
        "seconds": len(wave) / rate,
        "band": (strong[[0, -1]] * rate / len(wave)).tolist(),
        "rms": float(rms.mean()),
        "crest_factor": float((abs(wave).max(axis=0) / rms).max()),
    }


def dither_figures(
    stand_in: Report, hold: int, duration: float | None, seed: int | None, rate: float
) -> Report:
    """The figures that a dither shares with its periodic stand-in, and its own."""
    samples = duration * rate if duration else hold * USUAL_TOSSES
    if not 1 <= samples <= MOST_DITHER_SAMPLES:
        raise InputError(
            f"a dither's table must hold 1 to {MOST_DITHER_SAMPLES:,} samples: change --duration"
        )
    shared = "kind", "rms", "crest_factor", "parameters", "rank", "condition", "output_rms", "precision"
    report = {key: stand_in[key] for key in shared if key in stand_in} | {
        "hold": hold,
        "samples": round(samples),
        "seconds": round(samples) / rate,
        "band": [0.0, stand_in["band"][1]],
        "seed": secrets.randbelow(10**9) if seed is None else seed,
    }
    if "forecast" in stand_in:
        row = stand_in["forecast"][0]
        periods = row["periods"] * (row["precision"] / stand_in["precision"]) ** 2
        report["samples_for_precision"] = math.ceil(periods * stand_in["period"])
    return report


def margin_figures(rho: float, confidence: float) -> Report:
    periods = probe.periods_for_margin(rho, confidence)
    window = 1 << (periods - 1).bit_length()
    return {"confidence": confidence, "rho": rho, "periods_for_rho": periods, "window_for_rho": window}


def model_figures(design: Design, noise: float | None, gain: float) -> Report:
    settings, singular = design.settings, design.singular
    condition = float(singular[0] / singular[-1])
    report: Report = {"parameters": settings.parameters, "rank": design.rank, "condition": condition}
    if noise is None:
        return report
    output_rms = gain * float(np.linalg.norm(design.spectrum, axis=1).mean()) / math.sqrt(design.period)
    forecast = probe.Forecast(design, noise, output_rms)
    needed = forecast.periods_needed(settings.precision)
    counts = [2**power for power in range(5, min(max(needed, 1024), 2**18).bit_length())]
    return report | {
        "output_rms": output_rms,
        "fisher_information": forecast.information.tolist(),
        "fisher_eigenvalues": ((singular / noise) ** 2).tolist(),
        "forecast": [
            {
                "periods": n,
                "precision": forecast.precision(n),
                "rho": hoeffding_margin(n - 1, settings.confidence),
            }
            for n in counts
        ],
        "precision": settings.precision,
        "periods_for_precision": needed,
    }


def periodic_words(report: Report, settings: Settings) -> list[str]:
    def takes(periods: int) -> str:
        return span(periods * report["period"], settings.sample_rate)

    seconds = f" ({takes(1)})" if settings.sample_rate else ""
    lines = [f"Probe: {report['kind']}, period {report['period']} samples{seconds}"]
    lines += _common_words(report, settings)
    if "forecast" in report:
        eigenvalues, needed = report["fisher_eigenvalues"], report["periods_for_precision"]
        lines += [
            f"  Fisher information of one period: eigenvalues {eigenvalues[-1]:.4g} to {eigenvalues[0]:.4g}",
            f"Forecast, for white noise and a response of {report['output_rms']:.4g} RMS (see --gain):",
            "        N  precision    rho  takes",
        ]
        for row in report["forecast"]:
            periods, percent = row["periods"], 100 * row["precision"]
            lines.append(f"  {periods:7}  {percent:7.3g} %  {row['rho']:5.3f}  {takes(periods)}")
        lines.append(f"A precision of {100 * settings.precision:g} % needs N = {needed} ({takes(needed)}).")
    wish = f"rho = {report['rho']:g} at {100 * settings.confidence:g} % confidence"
    window = report["window_for_rho"]
    return [
        *lines,
        "Only for the bound on p, on which neither the model's bounds nor the alarms depend:",
        f"  {wish} needs {report['periods_for_rho']} periods, so N = {window} ({takes(window)}).",
    ]


def dither_words(report: Report, settings: Settings) -> list[str]:
    hold, length = (span(report[key], settings.sample_rate) for key in ("hold", "samples"))
    lines = [f"Probe: dither for {length}, drawn anew every {hold}, seed {report['seed']}"]
    lines += _common_words(report, settings)
    if needed := report.get("samples_for_precision"):
        time = span(needed, settings.sample_rate)
        lines.append(
            f"A precision of {100 * settings.precision:g} % takes about {time}, "
            f"for white noise and a response of {report['output_rms']:.4g} RMS (see --gain)."
        )
    return [*lines, "Give the stream `periodic = false`; under feedback, record the dither too, as r."]


def _common_words(report: Report, settings: Settings) -> list[str]:
    low, high = report["band"]
    lines = [
        f"  Half power from {low:.4g} to {high:.4g} {'Hz' if settings.sample_rate else 'cycles a sample'}",
        f"  RMS {report['rms']:.4g}, crest factor {report['crest_factor']:.2f}",
    ]
    if "rank" in report:
        rank, parameters = report["rank"], report["parameters"]
        lines.append(f"Model: rank {rank} of {parameters}, condition number {report['condition']:.3g}")
        if rank < parameters:
            lines.append("  The probe cannot determine every term: widen the band, or lower the order.")
    return lines
