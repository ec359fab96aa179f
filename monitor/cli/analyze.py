"""`firmon analyze`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import msgspec

from firmon.core import Settings, Uncertified

from ..errors import InputError
from ..protocol.events import StreamEvent
from ..recordings.analysis import Analysis
from ..recordings.files import ReadOptions
from .flags import stream_settings
from .judging import judge, planned
from .options import EXISTING_FILE
from .products import Targets, check_targets, table_of, write_config, write_results
from .reading import describe, load, progress, reading
from .typed import names_a_file, understood
from .verdict import Paragraphs, model

_TARGET = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("analyze", context_settings={"token_normalize_func": lambda name: name.replace("_", "-")})
@reading
@click.argument("more", nargs=-1, type=EXISTING_FILE, metavar="[FILE]...")
@click.option(
    "--loops", type=EXISTING_FILE, metavar="TABLE", help="The loops in FILE: a table with loop, u, y and r."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print the events, one a line, in place of the verdict."
)
@click.option(
    "--report", type=_TARGET, metavar="OUT.html", help="Write the plots as one self-contained page."
)
@click.option(
    "--config", type=_TARGET, metavar="OUT.toml", help="Write the configuration for `firmon run` here."
)
@click.option(
    "--export", type=_TARGET, multiple=True, metavar="OUT", help="Write the model to OUT.json or OUT.mat."
)
@click.option("--force", is_flag=True, help="Let --config, --report and --export replace a file.")
@stream_settings(process=True)
def command(
    file: Path,
    more: tuple[Path, ...],
    loops: Path | None,
    options: ReadOptions,
    stream: str,
    as_json: bool,
    report: Path | None,
    config: Path | None,
    export: tuple[Path, ...],
    force: bool,
    given: dict[str, Any],
) -> None:
    """Find the plant's gain, time constant and dead time in the recording FILE, and how far to trust them.

    Without --order, it chooses the settings that are not given, says why, and writes a configuration for
    `firmon run`. With several files, or with --loops, it does so for each loop, and ranks them.
    """
    targets = Targets(config, report, export, force)
    typed = [Path(given[name]) for name in ("reference", "controller") if names_a_file(given.get(name))]
    given = understood(given)
    _check_settings(given)
    if more or loops:
        from .commission import commission  # slow to import

        if click.get_current_context().params["stream"]:
            raise click.UsageError(
                "--stream names one loop; several take their names from the files or the table"
            )
        commission([file, *more], loops, options, given, targets, typed, as_json)
    else:
        check_targets([targets], [file, *typed])
        _analyze(file, options, stream, given, targets, as_json)


def _analyze(
    file: Path, options: ReadOptions, stream: str, given: Mapping[str, Any], targets: Targets, as_json: bool
) -> None:
    recording = load(file, options)
    text = {"Recording": describe(recording)}
    _say(text, as_json)
    try:
        plan = planned(recording, given)
        try:
            with progress("Analyzing") as show:
                analysis = Analysis(stream, recording, plan, "all" if as_json else targets.shown)
                verdict, events = judge(analysis, show, _print if as_json else None, bool(targets.report))
        except Uncertified:
            _say({"Model": model(plan)}, as_json)
            raise
    except Uncertified as error:
        raise InputError(f"{file}: {error}") from None
    finally:
        sys.stdout.flush()

    if as_json:
        _say({"Model": [*model(plan), *verdict.warnings()]}, aside=True)
    if targets.report or not as_json:
        text |= (paragraphs := verdict.paragraphs())
        _say({} if as_json else paragraphs, aside=False)
    if targets.config or plan.reasons:
        path = write_config(targets, file.stem, {stream: table_of(plan.settings)})
        _say({"Configuration": [f"Written to {path}. To watch the plant: firmon run {path}"]}, as_json)
    _say(write_results(targets, verdict, text, events), as_json)


def _check_settings(given: Mapping[str, Any]) -> None:
    """Those that can be judged before the file is read, which may take long."""
    alone = {name: value for name, value in given.items() if name not in ("basis", "pole", "reference")}
    try:
        Settings.of(**{"period": 2, "order": 1} | alone)
    except ValueError as error:
        raise InputError(str(error)) from None


def _print(event: StreamEvent) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")


def _say(paragraphs: Paragraphs, aside: bool) -> None:
    for heading, lines in paragraphs.items():
        click.secho(heading, bold=True, err=aside)
        click.echo("".join(f"  {line}\n" for line in lines), err=aside)
