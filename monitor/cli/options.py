"""Options that several commands share."""

import functools
import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from firmon.core.interrupts import plain_interrupts

from ..config.shards import MAX_SHARDS

T = TypeVar("T")
Command = Callable[..., None]


class Number(click.FloatRange):
    """A finite number in a range."""

    name = "number"

    def _describe_range(self) -> str:
        return "" if self.min is None and self.max is None else super()._describe_range()

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail("must be finite", param, ctx)
        return number


def parsed_by(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An option's type that tells the text of a ValueError. Older versions of click show only the value."""

    @functools.wraps(parse)
    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return convert


POSITIVE = Number(0, min_open=True)

ANY_PATH = click.Path(path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

shards = click.option(
    "--shards", type=click.IntRange(1, MAX_SHARDS), default=1, help="N of `run --shard I/N`."
)
duration = click.option("--duration", type=POSITIVE, metavar="SECONDS", help="Stop after this long.")


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and the closing of the terminal leave the block, as a normal end."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt), plain_interrupts():
        yield
