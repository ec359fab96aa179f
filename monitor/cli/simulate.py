"""`firmon simulate`."""

import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import tomli_w

from firmon.core.plants import FAULTS, LOOPS, NOISES, Fault, Loop, example, example_loop

from ..errors import InputError
from ..protocol.wire import check_name
from ..sources.simulator import MESSAGE_SAMPLES, STREAMS, Simulation, messages, play, settings_for
from ..transport.client import Endpoint, Publisher
from .endpoints import publishing
from .options import ANY_PATH, POSITIVE, Number, duration, parsed_by, until_interrupted
from .tables import Rows, column_names, write_table

FAULT_PERIOD = 300
FAULT_FORM = "KIND[=SIZE][@FROM[-UNTIL]][:WHERE]"
RECORDED_PERIODS = 700
FAULTS_HELP = "\b\nFaults, with their usual SIZE:\n" + "\n".join(
    f"  {name:16} {kind.meaning}" + (f" ({kind.usual:g})" if "SIZE" in kind.meaning else "")
    for name, kind in FAULTS.items()
)


def _fault(text: str) -> Fault:
    timing, _, where = text.partition(":")
    if not (parts := re.fullmatch(r"([\w-]+)(?:=([^@]+))?(?:@([\d.]+)(?:-([\d.]+))?)?", timing)):
        raise ValueError(f"must be {FAULT_FORM}, such as gain=1.2@300")
    kind, size, at, until = parts.groups()
    element = re.fullmatch(r"(\d+),(\d+)", where)
    return Fault(
        kind.replace("-", "_"),
        float(at or FAULT_PERIOD),
        float(size) if size else None,
        float(until or "inf"),
        grade=None if element else where or None,
        element=(int(element[1]), int(element[2])) if element else None,
    )


fault_option = click.option(
    "--fault",
    "faults",
    type=parsed_by(_fault),
    multiple=True,
    metavar=FAULT_FORM,
    help=f"A fault, from period {FAULT_PERIOD} unless FROM says. WHERE is a grade, or OUTPUT,INPUT.",
)
speed_option = click.option("--speed", type=Number(1e-4), default=20.0, help="Periods a second.")


@click.command("simulate", epilog=FAULTS_HELP)
@click.option("--plant", "name", type=click.Choice(list(STREAMS)), default="reactor")
@click.option(
    "--stream", type=parsed_by(check_name), metavar="NAME", help="[default: reactor/temp, or the plant's own]"
)
@click.option("--copies", type=click.IntRange(1, 20_000), default=1, help="A fleet: NAME/0, NAME/1 ...")
@fault_option
@click.option("--noise", type=click.Choice(list(NOISES)), help="The kind of noise.")
@click.option("--noise-share", type=Number(0), help="Its level, as a share of the output's RMS.")
@click.option("--ar", type=Number(-0.9999, 0.9999), help="Its correlation from one sample to the next.")
@click.option("--u-noise", type=Number(0), help="Noise of the input's sensor, as a share of the probe's RMS.")
@click.option("--feedback", type=Number(), help="Close the loop with this proportional gain.")
@click.option(
    "--slip", type=Number(-0.5, 0.5), help="How much too fast the probe's clock runs, such as 0.001."
)
@click.option("--with-r", is_flag=True, help="Of a loop with a periodic probe: give the probe as r too.")
@click.option("--seed", type=click.IntRange(0), default=0)
@speed_option
@click.option("--fast", is_flag=True, help="As fast as the daemon takes the samples. None is lost.")
@click.option("--chunk", type=click.IntRange(1, MESSAGE_SAMPLES), help="Samples in a message.")
@click.option("--periods", type=POSITIVE, help="Stop after this many.")
@duration
@click.option("--print-config", is_flag=True, help="Only print a configuration for `firmon run`.")
@click.option("--output", "-o", type=ANY_PATH, help="Only write a recording, as CSV.")
@publishing
def command(
    name: str,
    stream: str | None,
    copies: int,
    with_r: bool,
    seed: int,
    speed: float,
    fast: bool,
    chunk: int | None,
    periods: float | None,
    duration: float | None,
    print_config: bool,
    output: Path | None,
    endpoint: Endpoint,
    **choices: Any,
) -> None:
    """Publish a simulated plant on ZeroMQ, once a daemon listens.

    \b
    firmon simulate --print-config > firmon.toml
    firmon run firmon.toml &
    firmon simulate --fault gain=1.2@300
    """
    stream, pace = stream or STREAMS[name], math.inf if fast else speed
    changes = {key: value for key, value in choices.items() if value is not None}
    names = [stream] if copies == 1 else [f"{stream}/{number}" for number in range(copies)]
    try:
        plant = simulation(name, with_r, seed=seed, **changes)
    except ValueError as error:
        raise InputError(str(error)) from None
    if print_config:
        config = {"input": {"connect" if endpoint.bind else "bind": endpoint.address}}
        table = {"streams": {stream if copies == 1 else f"{stream}/*": settings_for(plant, pace)}}
        click.echo(tomli_w.dumps(config | table), nl=False)
    elif output:
        samples = round((periods or (duration * speed if duration else RECORDED_PERIODS)) * plant.period)
        write_table(output, _header(plant), _rows(plant, samples, settings_for(plant, speed)["sample_rate"]))
    else:
        plants = {each: simulation(name, with_r, seed=seed + n, **changes) for n, each in enumerate(names)}
        _publish(endpoint, plants, pace, periods or math.inf, duration or math.inf, chunk)


def simulation(name: str, with_r: bool = False, **changes: Any) -> Simulation:
    """One of `STREAMS`, changed by the options that were given."""
    if name not in LOOPS:
        if with_r:
            raise ValueError(f"--with-r is for a loop: {', '.join(LOOPS)}")
        return example(name, **changes, **({"sigma": None} if "noise_share" in changes else {}))
    if unsuited := changes.keys() & {"feedback", "slip"}:
        raise ValueError(f"--{min(unsuited)} is not for a loop, which has its own controller and clock")
    usual = example_loop(name)
    if "noise_share" in changes:
        changes["sigma"] = changes.pop("noise_share") * usual.rms
    if with_r:
        changes["basis"] = usual.basis | {"instruments": usual.inputs}
    return example_loop(name, **changes)


def _header(plant: Simulation) -> list[str]:
    channels = {"u": plant.inputs, "y": plant.model.get("outputs", 1), "r": plant.model.get("instruments", 0)}
    signals = [name for signal, count in channels.items() for name in column_names(signal, count)]
    return ["time", *signals, "regime"] if isinstance(plant, Loop) and plant.grades else ["time", *signals]


def _rows(plant: Simulation, samples: int, rate: float) -> Iterator[Rows]:
    while plant.time < samples:
        for k, u, y, r, regime in messages(plant, min(samples - plant.time, MESSAGE_SAMPLES)):
            signals = [u, y] if r is None else [u, y, r]
            yield Rows(np.column_stack([np.arange(k, k + len(y)) / rate, *signals]), regime)


def _publish(
    endpoint: Endpoint,
    plants: dict[str, Simulation],
    speed: float,
    periods: float,
    seconds: float,
    chunk: int | None,
) -> None:
    deadline, (stream, plant) = time.monotonic() + seconds, next(iter(plants.items()))
    with until_interrupted(), Publisher(endpoint) as publisher:
        click.echo(f"Waiting for a daemon to take {stream!r} at {publisher.address}", err=True)
        if publisher.wait(stream, seconds):
            click.echo(f"Publishing {len(plants)} stream(s); Ctrl-C stops.", err=True)
            scans = len(plants) > 1 and plant.inputs == 1
            play(publisher, plants, speed, periods=periods, deadline=deadline, chunk=chunk, scans=scans)
            publisher.close(linger=max(deadline - time.monotonic(), 1))
    click.echo(f"Simulated {plant.time / plant.period:,.0f} periods.", err=True)
