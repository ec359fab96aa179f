"""`firmon probe`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from firmon.core import Settings, probe
from firmon.core.arrays import Array
from firmon.core.model.design import Design

from ..errors import InputError
from .flags import stream_settings
from .options import ANY_PATH, POSITIVE, Number
from .probe_report import (
    Report,
    dither_figures,
    dither_words,
    margin_figures,
    model_figures,
    periodic_words,
    signal_figures,
)
from .probe_waves import USUAL_PERIOD, Band, design_wave, longest_hold
from .tables import Rows, column_names, write_table

_BLOCK_SAMPLES = 2**14
_SIZE = Number(1e-30, 1e30)
_SIGNAL_SETTINGS = ("period", "inputs", "sample_rate")
_MODEL_SETTINGS = ("basis", "order", "pole", "delay", "offset", "confidence", "precision")


@click.command("probe")
@click.option("--kind", type=click.Choice(["multisine", "prbs", "square", "dither"]), default="multisine")
@click.option("--band", type=POSITIVE, nargs=2, metavar="LOW HIGH", help="In Hz. It sets the period.")
@click.option("--amplitude", type=_SIZE, default=1.0, help="The largest distance from the centre.")
@click.option("--centre", type=Number(-1e30, 1e30), default=0.0, help="The operating point.")
@click.option(
    "--lines", type=click.IntRange(1), help="Thin a multisine to this many per input, on a log scale."
)
@click.option("--duration", type=POSITIVE, metavar="SECONDS", help="The length of a dither's table.")
@click.option("--seed", type=click.IntRange(0), help="Of a dither.  [default: a new one each time]")
@click.option("--output", "-o", type=ANY_PATH, help="Write the table as CSV; - for stdout.")
@click.option("--noise", type=_SIZE, help="The output's noise, RMS. With --order it gives the forecast.")
@click.option("--gain", type=_SIZE, default=1.0, help="The RMS of the response over that of one input.")
@click.option("--rho", type=Number(1e-6, 1), default=0.05, help="The wanted margin of the bound on p.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@stream_settings(*_SIGNAL_SETTINGS, *_MODEL_SETTINGS)
def command(
    kind: str,
    band: Band | None,
    amplitude: float,
    centre: float,
    lines: int | None,
    duration: float | None,
    seed: int | None,
    output: Path | None,
    noise: float | None,
    gain: float,
    rho: float,
    as_json: bool,
    given: dict[str, Any],
) -> None:
    """Design a probe, periodic or a dither that never repeats, and say how long a precision takes.

    \b
    firmon probe --sample-rate 10 --band 0.05 2 --amplitude 3 -o probe.csv \\
        --basis laguerre --order 8 --pole 0.7 --noise 0.2
    """
    if noise and "order" not in given:
        raise click.UsageError("--noise needs the model's --order")
    if lines and kind != "multisine":
        raise click.UsageError("--lines is for a multisine")
    if kind == "dither" and "period" in given:
        raise click.UsageError("a dither has no --period; --duration sets the length of its table")
    if kind != "dither" and (duration or seed is not None):
        raise click.UsageError("--duration and --seed are for a dither")
    try:
        settings = Settings.of(**{"period": USUAL_PERIOD, "order": 1} | given)
        rate = settings.sample_rate or 1.0
        if band and not band[0] <= band[1] <= rate / 2:
            raise ValueError(f"--band must rise, and end at or below half the sample rate, {rate / 2:g} Hz")
        band = band and (max(band[0] / rate, 1e-30), band[1] / rate)
        wave = amplitude * design_wave(kind, band, given.get("period"), settings.inputs, lines)
        settings = Settings.of(**{"order": 1} | given | {"period": len(wave)})
    except ValueError as error:
        raise InputError(str(error)) from None

    report = signal_figures(kind, wave, rate)
    if "order" in given:
        report |= model_figures(Design.of(settings, wave if settings.offset else centre + wave), noise, gain)
    table: Iterable[Array] = [wave]
    if kind == "dither":
        report = dither_figures(report, longest_hold(band), duration, seed, rate)
        table, lines_of_text = _dither(report, amplitude, settings.inputs), dither_words(report, settings)
    else:
        report |= margin_figures(rho, settings.confidence)
        lines_of_text = periodic_words(report, settings)
    if output:
        write_table(output, ["time", *column_names("u", settings.inputs)], _timed(table, centre, rate))
    click.echo(json.dumps(report) if as_json else "\n".join(lines_of_text), err=str(output) == "-")
    if not output:
        click.echo(
            f"Give --output FILE for the table{'' if kind == 'dither' else ' of one period'}.", err=True
        )


def _timed(blocks: Iterable[Array], centre: float, rate: float) -> Iterator[Rows]:
    first = 0
    for block in blocks:
        yield Rows(np.column_stack([np.arange(first, first + len(block)) / rate, centre + block]))
        first += len(block)


def _dither(report: Report, amplitude: float, inputs: int) -> Iterator[Array]:
    hold, seed = report["hold"], report["seed"]
    for start in range(0, report["samples"], _BLOCK_SAMPLES):
        samples = min(report["samples"] - start, _BLOCK_SAMPLES)
        yield probe.dither(samples, hold, amplitude=amplitude, inputs=inputs, seed=seed, start=start)
