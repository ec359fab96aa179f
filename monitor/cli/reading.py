"""What `analyze` and `replay` share: the file, the options that say how to read it, and the progress bar."""

import codecs
import functools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from ..protocol.wire import MalformedError, check_name
from ..recordings.files import DATE_ORDERS, Progress, ReadOptions, Recording, read
from ..recordings.files.table import listing
from .options import EXISTING_FILE, Command, parsed_by

_SEPARATORS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}


def _text_encoding(name: str) -> str:
    try:
        "u".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding; try cp1252, utf-8 or shift-jis") from None
    return codecs.lookup(name).name


_OPTIONS = (
    click.argument("file", type=EXISTING_FILE),
    click.option(
        "--u", multiple=True, metavar="COL", help="An input: a column's name or 0-based number, or a tag."
    ),
    click.option("--y", multiple=True, metavar="COL", help="An output, likewise. Both may be repeated."),
    click.option(
        "--r", multiple=True, metavar="COL", help="The setpoint, or the probe before it joins u; repeatable."
    ),
    click.option("--no-r", is_flag=True, help="Do not use the file's column r."),
    click.option("--regime", metavar="COL", help="The grade, mode or operating point: text or an integer."),
    click.option(
        "--from",
        "start",
        metavar="WHEN",
        help="Begin at a date, a clock time, a duration or a sample number.",
    ),
    click.option(
        "--until", metavar="WHEN", help="End before this: 2024-03-04 14:00, 14:00, 2h30min or 9000."
    ),
    click.option(
        "--time", multiple=True, metavar="COL", help="The time column; twice for a date and a clock."
    ),
    click.option("--no-time", is_flag=True, help="Take each row as the next sample, whatever its time."),
    click.option(
        "--hold", multiple=True, metavar="COL", help="A signal that is logged only when it changes."
    ),
    click.option("--value", metavar="COL", help="The values' column, where each tag has its own row."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet.  [default: the longest]"),
    click.option("--separator", type=click.Choice(list(_SEPARATORS)), help="What stands between cells."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="The order of day, month and year."),
    click.option("--encoding", type=parsed_by(_text_encoding), metavar="NAME", help="The text's encoding."),
    click.option("--stream", metavar="NAME", help="The stream's name.  [default: the file's name]"),
)


def reading(command: Command) -> Command:
    """Adds FILE and the reader's options, and passes them on as `file`, `options` and `stream`."""

    @functools.wraps(command)
    def wrapper(file: Path, stream: str | None, **others: Any) -> None:
        others["separator"] = _SEPARATORS.get(others["separator"])
        own = {
            field.name: others.pop(field.name) for field in fields(ReadOptions) if field.name != "sample_rate"
        }
        # --sample-rate belongs to the command, and also gives a duration in --from its length.
        options = ReadOptions(**own, sample_rate=click.get_current_context().params.get("sample_rate"))
        if options.r and options.no_r:
            raise click.UsageError("give --r or --no-r, not both")
        if options.time and options.no_time:
            raise click.UsageError("give --time or --no-time, not both")
        try:
            name = check_name(stream or re.sub(r"[^\w.-]+", "_", file.stem))
        except MalformedError as error:
            raise click.BadParameter(str(error), param_hint="--stream") from None
        command(file=file, options=options, stream=name, **others)

    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), wrapper)


@contextmanager
def progress(doing: str) -> Iterator[Progress]:
    """A bar on standard error if that is a terminal, for work that takes more than a second."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm  # slow to import

    form = "{desc} {percentage:3.0f} % |{bar:30}| {remaining} left"
    with tqdm(desc=doing, total=100, delay=1, mininterval=0.5, leave=False, bar_format=form) as bar:

        def show(share: float) -> None:
            bar.update(int(100 * share) - bar.n)

        yield show


def load(file: Path, options: ReadOptions) -> Recording:
    with progress("Reading") as show:
        return read(file, options, show)


def describe(recording: Recording) -> list[str]:
    """What was read, and then all that was left out, repaired or assumed."""
    rate = f" at {recording.sample_rate:.6g} Hz" if recording.sample_rate else ""
    signals = {"u": recording.inputs, "y": recording.outputs, "r": recording.instruments}
    parts = [f"{role} is {', '.join(map(repr, names))}" for role, names in signals.items() if names]
    if recording.regimes:
        parts.append(f"the regimes are {listing(list(map(repr, recording.regimes)), 12)}")
    return [f"{recording.rows:,} samples{rate}; {'; '.join(parts)}.", *recording.notes]
