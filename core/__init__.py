"""The mathematics of firmon: no sockets, clocks or files."""

from .events import Alarm, Quality, Uncertified
from .settings import Settings
from .tracker import Tracker, certify

__all__ = ["Alarm", "Quality", "Settings", "Tracker", "Uncertified", "certify"]
