"""The mathematics of firmon: no sockets, clocks or files."""

from .settings import Settings

__all__ = ["Settings"]
