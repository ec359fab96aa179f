"""The `firmon` command. Each subcommand is a module with a `command`, imported only when it is used."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from ..errors import InputError, RunError

COMMANDS = {
    "demo": ("demo", "command", "Watch simulated plants being certified, with no set-up."),
    "run": ("run", "command", "Run the daemon."),
    "check": ("check", "command", "Validate a configuration and list every error."),
    "probe": ("probe", "command", "Design a probe or a dither, and predict the precision it gives."),
    "analyze": ("analyze", "command", "Certify a recording, and choose a model for it."),
    "simulate": ("simulate", "command", "Publish a simulated plant on ZeroMQ."),
    "replay": ("replay", "command", "Publish a recording on ZeroMQ."),
    "bridge": ("bridge", "command", "Feed the daemon from MQTT or OPC UA tags."),
    "watch": ("watch", "command", "Show a running daemon's streams in the terminal."),
    "ack": ("actions", "ack", "Acknowledge a stream's alarms."),
    "shelve": ("actions", "shelve", "Silence a stream's alarms for a time."),
    "rebaseline": ("actions", "rebaseline", "Accept a plant as it is now."),
    "keygen": ("keygen", "command", "Make a pair of CURVE keys."),
}


_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_STREAM_GLOBS = ("ack", "shelve", "rebaseline", "watch")
"""Their arguments match streams, so they are not expanded to files, as click would do on Windows."""


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Before numpy loads. On a busy machine, BLAS threads cost more in waiting than they save.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # The libraries make a great many objects that stay. Searching those for garbage, while they load
        # and again at the end, would take a fifth of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's code page may lack a letter of some name
            sys.stdout.reconfigure(errors="backslashreplace")
        options.setdefault("windows_expand_args", not set(sys.argv[1:2]) & set(_STREAM_GLOBS))
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute, _ = COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f".{module}", __name__), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from firmon.core.interrupts import plain_interrupts  # it brings in numpy, which --help does not need

        try:
            with plain_interrupts():
                return super().invoke(ctx)
        except (InputError, RunError) as error:
            click.echo(f"firmon: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="firmon")
def main() -> None:
    """Tell, live, whether a plant's model can still be trusted."""
