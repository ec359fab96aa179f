"""Host names and addresses."""

import ipaddress
from urllib.parse import urlsplit

DEFAULT_INPUT = "tcp://127.0.0.1:5555"
DEFAULT_OUTPUT = "tcp://127.0.0.1:5556"


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_exposed(address: str) -> bool:
    """Whether other machines could reach a ZeroMQ socket that is bound to this address."""
    host = address.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    return address.startswith("tcp://") and bool(host) and not is_loopback(host)


def bindable(address: str) -> str:
    """libzmq binds to no host name."""
    return address.replace("tcp://localhost:", "tcp://127.0.0.1:")


def split_address(bind: str) -> tuple[str, int]:
    """The host and the port of HOST:PORT."""
    try:
        parts = urlsplit(f"//{bind}")
        if parts.hostname and parts.port is not None and parts.netloc == bind and "@" not in bind:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError('must be HOST:PORT, such as "127.0.0.1:8750" or "[::1]:8750"')
