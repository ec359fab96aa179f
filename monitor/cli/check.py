"""`firmon check`."""

from pathlib import Path

import click

from ..config.file import load
from ..config.memory import megabytes, stream_bytes
from ..config.shards import Shard
from .options import ANY_PATH, shards


@click.command("check")
@click.argument("config", type=ANY_PATH)
@shards
def command(config: Path, shards: int) -> None:
    """Validate the configuration file CONFIG, list every error, and say what its streams cost."""
    loaded = load(config)
    budgets = [loaded.budget(Shard(index, shards)) for index in range(shards)]
    click.echo(f"{config} is valid: {len(loaded.streams)} stream table(s), state in {loaded.storage.dir}")
    click.echo("The most memory that a stream takes, for each of its regimes:")
    for name, settings in loaded.streams.items():
        click.echo(f"  {megabytes(stream_bytes(settings)):>9}  {name}")
    fullest = max(budgets, key=lambda budget: budget.used)
    used, limit = megabytes(fullest.used), megabytes(fullest.limit(len(loaded.names) // shards))
    click.echo(f"With room to compute, the named streams take {used} of a budget of {limit} on this machine.")
