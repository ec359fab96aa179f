"""`firmon watch`."""

import json
import math
import time
from fnmatch import fnmatchcase

import click
import msgspec

from ..errors import RunError
from ..protocol.events import KINDS
from ..transport.client import Endpoint, Subscriber
from .board import Board, Screen
from .endpoints import subscribing
from .options import duration, until_interrupted


@click.command("watch")
@click.argument("streams", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the events, one a line.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="With --json, only these.")
@duration
@subscribing
def command(
    streams: tuple[str, ...],
    as_json: bool,
    kinds: tuple[str, ...],
    duration: float | None,
    endpoint: Endpoint,
) -> None:
    """Show a running daemon's streams, worst first: all, or those that STREAMS name or match as globs.

    A terminal gets a live table. A pipe gets a line for each alarm, change of health and new N.
    """
    if kinds and not as_json:
        raise click.UsageError("--kind goes with --json")
    board, heard, deadline = Board(), False, time.monotonic() + (duration or math.inf)
    screen = Screen(board)
    with until_interrupted(), Subscriber(endpoint) as subscriber:
        click.echo(f"Watching {endpoint.address}; Ctrl-C stops.", err=True)
        while (left := deadline - time.monotonic()) > 0:
            event = subscriber.receive(min(left, 0.5))
            heard |= event is not None
            if event and streams and not any(_matches(event.stream, glob) for glob in streams):
                event = None
            if not as_json:
                screen.show(event)
            elif (
                event
                and event.kind in (kinds or KINDS)
                and getattr(board.take(event), "seq", None) != event.seq
            ):
                click.echo(json.dumps(msgspec.to_builtins(event)))
        if not heard:
            raise RunError(f"no event came from {endpoint.address}; is a daemon with a stream running there?")
    if not as_json:
        screen.finish()


def _matches(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)
