"""`firmon replay`."""

import math
import time
from pathlib import Path

import click

from ..recordings.files import ReadOptions
from ..transport.client import Endpoint, Publisher
from .endpoints import publishing
from .options import POSITIVE, until_interrupted
from .reading import describe, load, progress, reading

_MESSAGE_VALUES = 8192
_MESSAGE_SECONDS = 0.05


@click.command("replay")
@reading
@click.option("--speed", type=POSITIVE, help="A multiple of the recorded pace.  [default: 1]")
@click.option("--fast", is_flag=True, help="As fast as the daemon takes the samples. None is lost.")
@click.option("--sample-rate", type=POSITIVE, help="The recorded pace in Hz.  [default: the file's]")
@publishing
def command(
    file: Path,
    options: ReadOptions,
    stream: str,
    speed: float | None,
    fast: bool,
    sample_rate: float | None,
    endpoint: Endpoint,
) -> None:
    """Publish the recording FILE on ZeroMQ, once a daemon listens.

    A file that does not tell its sample rate is sent as with --fast.
    """
    if fast and speed:
        raise click.UsageError("give --speed or --fast, not both")
    recording = load(file, options)
    recorded = sample_rate or recording.sample_rate
    if speed and not recorded:
        raise click.UsageError("--speed needs a time column or --sample-rate")
    rate = recorded * (speed or 1) if recorded and not fast else math.inf
    channels = len(recording.columns)
    size = max(int(min(rate * _MESSAGE_SECONDS, _MESSAGE_VALUES / channels)), 1)
    click.echo("\n".join(describe(recording)), err=True)

    with Publisher(endpoint) as publisher, until_interrupted():
        click.echo(f"Waiting for a daemon to take {stream!r} at {publisher.address}", err=True)
        publisher.wait(stream)
        began, total = time.monotonic(), recording.samples
        with progress("Replaying") as show:
            run = 0
            for k, u, y, r, regime, after_pause in recording.blocks(size):
                run = k if after_pause else run  # an index that starts again tells the daemon of a new run
                while (early := began + (k + len(u)) / rate - time.monotonic()) > 0:
                    time.sleep(min(early, 60))
                publisher.send(stream, u, y, r=r, regime=regime, k=k - run)
                show((k + len(u)) / total)
        publisher.close(linger=math.inf)
        click.echo(f"Sent {recording.rows:,} samples in {time.monotonic() - began:.3g} s.", err=True)
