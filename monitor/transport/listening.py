"""A TCP port for one of the daemon's servers."""

import socket

from ..config.hosts import split_address
from ..errors import RunError


def listen(bind: str, table: str) -> socket.socket:
    """`bind` is the HOST:PORT that this table of the configuration gives."""
    host, port = split_address(bind)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise RunError(f"cannot listen on {table}.bind {bind}: {cause}") from None
