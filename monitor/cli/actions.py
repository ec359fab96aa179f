"""`firmon ack`, `shelve` and `rebaseline`: an operator's actions, posted to a running daemon."""

import functools
import getpass
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from firmon.core.durations import parse_duration

from ..config.shards import Shard
from ..protocol.events import ALARM_NAMES, AlarmEvent, Change, StatusEvent, StreamEvent
from ..transport.remote import NoSuchStreamError, RemoteDaemon
from .board import local_time, printable, title
from .options import EXISTING_FILE, Command, parsed_by, shards

Post = Callable[..., list[StreamEvent]]


def _seconds(text: str) -> float:
    seconds = 0 if text == "0" else parse_duration(text)
    if seconds is None:
        raise ValueError("must be a number and a unit, such as 90s, 15m, 8h or 2d; or 0")
    return seconds


def _login_name() -> str | None:
    """None where the system has no name for this user, as in some containers."""
    try:
        return getpass.getuser()[:100]
    except (OSError, KeyError, ImportError):
        return None


def _post_to_shards(
    config: Path | None, shards: int, verb: str, stream: str, **fields: Any
) -> list[StreamEvent]:
    """To the stream's own shard. A glob, which is no stream's name, goes to them all."""
    own = RemoteDaemon.configured(config, Shard.of(stream, shards))
    if shards == 1 or verb == "rebaseline" or not set(stream) & set("*?["):
        return own.act(verb, stream=stream, **fields)
    with suppress(NoSuchStreamError):
        return own.act(verb, stream=stream, glob=False, **fields)
    answers = []
    for daemon in [RemoteDaemon.configured(config, Shard(index, shards)) for index in range(shards)]:
        with suppress(NoSuchStreamError):
            answers.append(daemon.act(verb, stream=stream, **fields))
    if not answers:
        raise NoSuchStreamError(f"no stream of any shard matches {stream!r}")
    return [event for events in answers for event in events]


def _on_a_daemon(command: Command) -> Command:
    """Adds STREAM and the options that find the daemon. The command gets `post`, which acts on it."""

    @click.argument("stream")
    @click.option("--note", help="Words for the history, such as a work order's number.")
    @click.option("--by", metavar="NAME", help="Who acts, for the history.  [default: the login name]")
    @click.option(
        "--config", type=EXISTING_FILE, help="The daemon's configuration. Without it, ./state is tried."
    )
    @shards
    @click.option("--url", help="A daemon's address, in place of --config.")
    @click.option("--token-file", type=EXISTING_FILE, help="Holds the operator's token, for --url.")
    @click.option(
        "--ca-file", type=EXISTING_FILE, help="Authorities to trust for --url, in place of the system's."
    )
    @functools.wraps(command)
    def wrapper(
        stream: str,
        note: str | None,
        by: str | None,
        config: Path | None,
        shards: int,
        url: str | None,
        token_file: Path | None,
        ca_file: Path | None,
        **others: Any,
    ) -> None:
        if url and token_file and not config:
            post: Post = RemoteDaemon.at(url, token_file, ca_file).act
        elif url or token_file or ca_file:
            raise click.UsageError("give either --config, or --url with --token-file")
        else:
            post = functools.partial(_post_to_shards, config, shards)
        command(post=functools.partial(post, stream=stream, by=by or _login_name(), note=note), **others)

    return wrapper


_alarm = click.option("--alarm", type=click.Choice(ALARM_NAMES), help="Only this alarm.")
_output = click.option("--output", type=click.IntRange(0), help="Only the alarms of this output, from 0.")
_regime = click.option("--regime", help="Only the alarms of this regime.")


def _report(events: list[StreamEvent], change: Change, outcome: str, otherwise: str) -> None:
    """Only what the action did: an answer also holds what else has just happened to its streams."""
    alarms = [event for event in events if isinstance(event, AlarmEvent) and event.change == change]
    for alarm in alarms:
        until = alarm.shelved_until and f", shelved until {local_time(alarm.shelved_until)}"
        click.echo(printable(f"{alarm.stream}: {title(alarm)} {outcome}{until or ''}"))
    if not alarms:
        click.echo(otherwise)


@click.command()
@_alarm
@_output
@_regime
@_on_a_daemon
def ack(post: Post, **which: Any) -> None:
    """Acknowledge the alarms of STREAM, a name or a glob such as 'line1/*'.

    An alarm stays active for as long as its cause lasts.
    """
    _report(post("ack", **which), "acknowledged", "is acknowledged", "There was no alarm to acknowledge.")


@click.command()
@click.option(
    "--for", "seconds", default="1h", type=parsed_by(_seconds), metavar="TIME", help="0 ends the shelving."
)
@_alarm
@_output
@_regime
@_on_a_daemon
def shelve(post: Post, seconds: float, **which: Any) -> None:
    """Silence the alarms of STREAM, a name or a glob, for a time such as 15m, 8h or 2d.

    Its health still shows them.
    """
    events = post("shelve", seconds=seconds, **which)
    if seconds:
        _report(
            events,
            "shelved",
            "is silenced",
            "No such alarm stands. One that comes within that time is shelved.",
        )
    else:
        _report(
            events, "unshelved", "is no longer shelved", "The shelf is ended. No standing alarm was on it."
        )


@click.command()
@_on_a_daemon
def rebaseline(post: Post) -> None:
    """Accept STREAM's plant and probe as they are now. The baseline is forgotten and learned again.

    A stream with a `reference` is still held against that.
    """
    status = [event for event in post("rebaseline") if isinstance(event, StatusEvent)][-1]
    click.echo("The baseline is being learned again.")
    if status.health == "degraded":
        click.echo(
            "The drift alarm stays, as it is from `reference`: change that setting to accept the plant."
        )
    for shelf in status.shelves:
        if shelf.until:
            click.echo(printable(f"A shelf remains on {title(shelf)} until {local_time(shelf.until)}."))
