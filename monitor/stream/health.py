"""What time does to a stream's health: silence, and certificates that expire."""

import math
from typing import NamedTuple

from firmon.core import Alarm

from ..protocol.events import StreamHealth
from .arrivals import ArrivalTimer
from .clock import Moment
from .lifecycle import silence_words


class StreamVerdict(NamedTuple):
    health: StreamHealth
    reason: str


NEW = StreamVerdict("learning", "no samples have come yet")
SILENT = StreamVerdict("stale", "no samples are coming: look at the publisher and the network")
UNCONFIRMED = StreamVerdict("stale", "waiting for a whole period after a silence or a restart")
EXPIRED = StreamVerdict("stale", "the latest certificate has expired, and the next is overdue")


class HealthJudge:
    """The tracker's verdict, unless time or a fault has overtaken it."""

    def __init__(self, arrivals: ArrivalTimer, restored: bool) -> None:
        self._arrivals = arrivals
        self._verdict = UNCONFIRMED if restored else NEW
        self.unconfirmed = restored
        """No whole period has come since the latest silence, fault or restart."""
        self.fault: str | None = None

    @property
    def is_good(self) -> bool:
        """Unless silence or an expired certificate says otherwise."""
        return self._verdict.health == "good" and not self.unconfirmed

    def follow(self, verdict: StreamVerdict, new_period: bool) -> bool:
        """Take the tracker's verdict. Return whether its health has changed."""
        changed = verdict.health != self._verdict.health
        self._verdict, self.fault = verdict, None
        if new_period:
            self.unconfirmed = False
        return changed

    def note_fault(self, error: BaseException) -> None:
        self.fault = f"an internal error ({type(error).__name__}) cost the latest samples; see the log"
        self.unconfirmed = True

    def silent_at(self, now: Moment) -> float:
        """The Unix time at which the stream's silence becomes, or became, too long."""
        return now.wall + (self._arrivals.heard + self._arrivals.timeout - now.listened)

    def watch_silence(self, now: Moment, was_silent: bool, period: int) -> Alarm | None:
        """The `stale` alarm, if it is to change."""
        silence, limit = now.listened - self._arrivals.heard, self._arrivals.timeout
        silent = silence > limit or (was_silent and not self._arrivals.started)
        if silent == was_silent:
            return None
        self.unconfirmed = True
        message = silence_words(silence) if silent else "samples come again"
        return Alarm("stale", silent, period, period, silence, limit, message)

    def judge(self, now: Moment, silent: bool, hold_until: float) -> tuple[StreamVerdict, float]:
        """The health now, and the Unix time at which the certificates' expiry will change it."""
        if silent:
            return SILENT, math.inf
        if self.fault:
            return StreamVerdict("uncertified", self.fault), math.inf
        good = self._verdict.health == "good"
        if self.unconfirmed and (good or not self._arrivals.started):
            return UNCONFIRMED, math.inf
        if good and now.wall >= hold_until:
            return EXPIRED, math.inf
        return self._verdict, hold_until if good else math.inf
