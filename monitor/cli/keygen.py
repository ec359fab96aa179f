"""`firmon keygen`."""

from pathlib import Path

import click

from ..config.curve import write_keys
from .options import ANY_PATH


@click.command("keygen")
@click.argument("name", type=ANY_PATH, default="firmon")
def command(name: Path) -> None:
    """Make a pair of CURVE keys: NAME.key to hand out, and NAME.key_secret to keep."""
    public, secret = write_keys(name)
    click.echo(f"public key: {public}\nsecret key: {secret}")
