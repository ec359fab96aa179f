"""`firmon bridge mqtt` and `firmon bridge opcua`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from pydantic import ValidationError

from firmon.core.settings import problems

from ..config.remotes import Broker, OpcuaServer, Remote
from ..errors import InputError
from ..logs import log, log_to_stderr
from ..sources import payload
from ..sources.bridge import Bridge
from ..sources.resampler import LONGEST_WAIT
from ..sources.tags import TaggedStream, TagTable
from ..sources.timestamps import StampChoice
from ..transport.client import Endpoint, Publisher
from .endpoints import publishing
from .options import POSITIVE, Command, Number, until_interrupted

Server = TypeVar("Server", bound=Remote)
FILE = click.Path(dir_okay=False, path_type=Path)


def _shared(tag: str, hold: int) -> Callable[[Command], Command]:
    options = [
        click.option("--stream", help="The stream's name in the daemon."),
        click.option("--u", multiple=True, metavar=tag, help="An input's tag; repeat it for several."),
        click.option("--y", multiple=True, metavar=tag, help="An output's tag; repeat it for several."),
        click.option(
            "--r", multiple=True, metavar=tag, help="The setpoint's tag, or the probe's; repeatable."
        ),
        click.option("--regime", metavar=tag, help="The tag of the grade or mode: text or an integer."),
        click.option("--sample-rate", type=POSITIVE, help="Samples per second, by the source's time stamps."),
        click.option("--tags", type=FILE, help="A TOML file of many streams, in place of the options above."),
        click.option(
            "--wait", type=Number(0, LONGEST_WAIT), default=1.0, help="Seconds a tag may lag the rest."
        ),
        click.option(
            "--hold",
            type=click.IntRange(0, 10**6),
            default=hold,
            help="Samples an output may stay unchanged.",
        ),
        click.option("--username", help="The user to log in as."),
        click.option("--password-file", type=FILE, help="A private file that holds the password."),
        click.option("--cert-file", type=FILE, help="This client's certificate."),
        click.option("--key-file", type=FILE, help="Its private key, unencrypted."),
        click.option("--allow-plaintext", is_flag=True, help="Send the password off loopback unencrypted."),
    ]

    def decorate(command: Command) -> Command:
        command = publishing(command)
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.group("bridge")
def command() -> None:
    """Feed the daemon from a plant's own tags, put on one sample grid by their source time."""


@command.command()
@click.argument("url", default=Broker.model_fields["url"].default)
@_shared("TOPIC[#KEY]", hold=32)
@click.option("--ca-file", type=FILE, help="Authorities to trust, in place of the system's.")
@click.option("--client-id", default="", help="By default the broker picks one.")
@click.option("--mqtt5/--mqtt311", default=True, help="The protocol's version.")
@click.option("--value-key", multiple=True, default=payload.VALUE_KEYS, help="In a JSON payload; dots nest.")
@click.option("--time-key", multiple=True, default=payload.TIME_KEYS, help="Unix time or ISO 8601.")
@click.option("--quality-key", multiple=True, default=payload.QUALITY_KEYS, help="Without one, all is good.")
@click.option("--good", multiple=True, default=payload.GOOD, help="A quality that is good.")
def mqtt(**options: Any) -> None:
    """Read tags from the broker at URL, mqtt://HOST:PORT or mqtts://HOST:PORT.

    A tag is a topic. Where a payload holds several values, TOPIC#KEY names a field or an item's id.
    """
    broker = _server(Broker, options)
    words = (
        [word.lower() for word in options[key]] for key in ("value_key", "time_key", "quality_key", "good")
    )
    from ..sources.mqtt import follow

    with _bridge(options) as bridge:
        follow(broker, bridge, payload.PayloadFormat(*words))


@command.command()
@click.argument("url")
@_shared("NODE", hold=10_000)
@click.option("--server-cert-file", type=FILE, help="The one certificate to accept from the server.")
@click.option(
    "--policy",
    type=click.Choice(get_args(OpcuaServer.model_fields["policy"].annotation)),
    default=OpcuaServer.model_fields["policy"].default,
    help="How to sign and encrypt, given certificates.",
)
@click.option(
    "--timestamps",
    type=click.Choice(get_args(StampChoice)),
    default="auto",
    help="Whose to use; auto takes the source's until they prove unfit.",
)
def opcua(**options: Any) -> None:
    """Subscribe to nodes such as "ns=2;s=Reactor.Temp" on the server at URL, opc.tcp://HOST:PORT."""
    server = _server(OpcuaServer, options)
    from ..sources.opcua import follow

    with _bridge(options) as bridge:
        follow(server, bridge, options["timestamps"])


def _server(table: type[Server], options: dict[str, Any]) -> Server:
    """The configuration's own checks, with each setting named as its option."""
    try:
        return table(**{key: options[key] for key in table.model_fields})
    except ValidationError as error:
        keys = "|".join(key for key in table.model_fields if "_" in key)
        text = "; ".join(problems(error))
        raise InputError(
            re.sub(rf"(?<![\w/])({keys})\b", lambda key: f"--{key[0]}".replace("_", "-"), text)
        ) from None


def _streams(options: dict[str, Any]) -> dict[str, TaggedStream]:
    file, needed = options["tags"], [options[key] for key in ("stream", "u", "y", "sample_rate")]
    if file and not any([*needed, options["r"], options["regime"]]):
        return TagTable.read(file).streams
    if file or not all(needed):
        raise click.UsageError("give either --stream, --u, --y and --sample-rate, or --tags")
    table = {key: list(options[key]) for key in "uyr"} | {
        key: options[key] for key in ("regime", "sample_rate")
    }
    try:
        return TagTable.model_validate({"streams": {options["stream"]: table}}).streams
    except ValidationError as error:
        raise InputError("\n  ".join(["the tags are wrong:", *problems(error)])) from None


@contextmanager
def _bridge(options: dict[str, Any]) -> Iterator[Bridge]:
    endpoint: Endpoint = options["endpoint"]
    streams = _streams(options)
    log_to_stderr()
    with until_interrupted(), Publisher(endpoint) as publisher:
        log.info("publishing %d stream(s) on %s", len(streams), publisher.address)
        yield Bridge(streams, publisher, options["wait"], options["hold"])
