"""The mathematics of firmon: no sockets, clocks or files."""

from typing import TYPE_CHECKING, Any

from .settings import Settings

if TYPE_CHECKING:
    from .events import Alarm, Quality, Uncertified
    from .tracker import Tracker, certify

__all__ = ["Alarm", "Quality", "Settings", "Tracker", "Uncertified", "certify"]


def __getattr__(name: str) -> Any:
    """The mathematics brings in scipy and the compiler, which take a second, so it is imported when used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import tracker

    return getattr(tracker, name)
