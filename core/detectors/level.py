"""An alarm on a quantity that each period shows, such as its noise."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ..events import Alarm
from ..names import AlarmName
from ..settings import RegimeName, Settings
from .bets import RECENT, LevelBet
from .standing import Standing

_MUCH_WORSE = 2.0
"""It asks for attention again at this many times the value announced."""


class Level(ABC):
    name: AlarmName

    def __init__(self, settings: Settings, output: int, regime: RegimeName | None) -> None:
        self._settings = settings
        self.standing = Standing(self.name, output, regime)
        self.bet = LevelBet(marks=np.zeros(5), recent=np.zeros(RECENT))
        self.bet.enough = math.log(settings.false_alarm_periods)

    def report_turn(self, period: int) -> list[Alarm]:
        """After the bet has been won, either way."""
        self.bet.turned = False
        value, since = self._value(self._median(self.bet.run)), int(self.bet.since)
        if not self.bet.beyond:
            return self.standing.clear(period, self._words_of_return(value), value)
        return self.standing.announce(period, since, value, self._limit, self._words(value, since))

    def review(self, period: int) -> list[Alarm]:
        """Keep an active alarm's words true, and ask for attention again if it has got much worse."""
        alarm, value = self.standing.alarm, self._value(self._median(RECENT))
        if not alarm or value < self._limit:
            return []
        if value > _MUCH_WORSE * max(self.standing.announced, self._limit):
            since = period - RECENT // 2
            return self.standing.announce(period, since, value, self._limit, self._words(value, since))
        if self.standing.is_outdated(value):
            self.standing.revise(period, value, self._words(value, alarm.since_period))
        return []

    def _mark(self, normal: float, clearing: float, limit: float, high: float) -> None:
        self.bet.marks[:], self.bet.on = (normal, clearing, limit, (limit + high) / 2, high), True

    def _median(self, count: int) -> float:
        """Of the latest values."""
        latest = np.arange(max(self.bet.seen - min(count, RECENT), 0), self.bet.seen)
        return float(np.median(self.bet.recent[latest % RECENT])) if len(latest) else 0.0

    @property
    @abstractmethod
    def _limit(self) -> float: ...

    @abstractmethod
    def _value(self, energy_ratio: float) -> float:
        """What the alarm reports, on the scale of its limit."""

    @abstractmethod
    def _words(self, value: float, since: int) -> str: ...

    @abstractmethod
    def _words_of_return(self, value: float) -> str: ...
