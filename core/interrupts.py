"""Ctrl-C that comes while compiled code is returning."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """numba passes it on as the first cause of a SystemError. Raise it as what it was."""
    try:
        yield
    except SystemError as error:
        first: BaseException = error
        while first.__cause__:
            first = first.__cause__
        if isinstance(first, KeyboardInterrupt):
            raise first from None
        raise
