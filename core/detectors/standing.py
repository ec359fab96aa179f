"""The one place where an alarm's state is kept."""

from dataclasses import replace

from ..events import Alarm
from ..names import AlarmName
from ..settings import RegimeName

_NOTICEABLE = 0.15
"""An active alarm's words are renewed when its value has moved by this share. Less is the estimate's
noise."""


class Standing:
    """Each method returns the events that it causes."""

    def __init__(self, name: AlarmName, output: int | None = None, regime: RegimeName | None = None) -> None:
        self._name, self._output, self._regime = name, output, regime
        self.alarm: Alarm | None = None
        """While it is active."""
        self.announced = 0.0
        """Its value when it last asked for attention."""

    def announce(self, period: int, since: int, value: float, limit: float, message: str) -> list[Alarm]:
        """Raise it, or ask for attention again."""
        self.alarm = Alarm(self._name, True, period, since, value, limit, message, self._output, self._regime)
        self.announced = value
        return [self.alarm]

    def is_outdated(self, value: float) -> bool:
        return self.alarm is not None and abs(value - self.alarm.value) > _NOTICEABLE * abs(self.alarm.value)

    def revise(self, period: int, value: float, message: str) -> None:
        """Keep its words true, with no event."""
        if self.alarm:
            self.alarm = replace(self.alarm, period=period, value=value, message=message)

    def clear(self, period: int, message: str, value: float | None = None) -> list[Alarm]:
        alarm, self.alarm = self.alarm, None
        if not alarm:
            return []
        value = alarm.value if value is None else value
        return [replace(alarm, active=False, period=period, value=value, message=message)]
