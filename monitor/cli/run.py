"""`firmon run`."""

import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from firmon.core.cache_folder import fall_back_to

from ..config.file import load
from ..config.shards import Shard
from ..logs import log_to_stderr
from .options import ANY_PATH, parsed_by


@click.command("run")
@click.argument("config", type=ANY_PATH)
@click.option(
    "--shard",
    type=parsed_by(Shard.parse),
    default="0/1",
    metavar="I/N",
    help="Watch share I of N of the streams.",
)
def command(config: Path, shard: Shard) -> None:
    """Run the daemon on the configuration file CONFIG. SIGHUP reloads it; Ctrl-C or SIGTERM stops."""
    log_to_stderr()
    with suppress(ImportError, ValueError):  # Windows has no such module, and no such limit
        import resource

        # Each peer takes a descriptor, and the usual soft limit is 1,024.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    fall_back_to(load(config, shard).storage.dir / "cache")
    from ..daemon.loop import Daemon

    daemon = Daemon(partial(load, config, shard), shard)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the backlog
        daemon.stop()

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, lambda *_: daemon.stop())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload())
    if hasattr(signal, "SIGBREAK"):  # Windows sends it for Ctrl-Break
        signal.signal(signal.SIGBREAK, lambda *_: daemon.stop())
    daemon.run()
