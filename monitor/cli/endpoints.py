"""The options by which a command reaches a daemon's ZeroMQ sockets."""

import functools
from pathlib import Path
from typing import Any

import click

from ..config.hosts import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..transport.client import Endpoint
from .options import EXISTING_FILE, Command


def publishing(command: Command) -> Command:
    """Adds --bind, --connect and the key options, and passes them on as `endpoint`."""
    bind = click.option(
        "--bind", metavar="ADDRESS", help=f"Listen here for the daemon.  [default: {DEFAULT_INPUT}]"
    )
    connect = click.option("--connect", metavar="ADDRESS", help="Connect to a daemon's input.bind instead.")
    return bind(connect(_keyed(command)))


def subscribing(command: Command) -> Command:
    """Adds --connect and the key options, and passes them on as `endpoint`."""
    connect = click.option(
        "--connect", metavar="ADDRESS", default=DEFAULT_OUTPUT, help="The daemon's output.bind."
    )
    return connect(_keyed(command))


def _keyed(command: Command) -> Command:
    @click.option("--key", type=EXISTING_FILE, help="This client's secret CURVE key, from `firmon keygen`.")
    @click.option("--server-key", type=EXISTING_FILE, help="The daemon's public CURVE key.")
    @functools.wraps(command)
    def wrapper(
        connect: str | None, key: Path | None, server_key: Path | None, bind: str | None = None, **others: Any
    ) -> None:
        if bind and connect:
            raise click.UsageError("give --bind or --connect, not both")
        if (key is None) != (server_key is None):
            raise click.UsageError("--key and --server-key go together")
        command(endpoint=Endpoint(connect or bind or DEFAULT_INPUT, not connect, key, server_key), **others)

    return wrapper
