"""What the daemon offers to the parts around it, and asks of them. They import this, never the daemon."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from firmon.core import Settings

from ..errors import InputError
from .events import (
    ALARM_NAMES,
    KINDS,
    AlarmEvent,
    Kind,
    QualityEvent,
    Shelf,
    StatusEvent,
    StreamEvent,
    Verb,
    is_among,
)
from .wire import Label

if TYPE_CHECKING:
    from firmon.core import Quality


@dataclass(slots=True)
class SinkStats:
    """A sink's own account of its deliveries."""

    up: bool = False
    delivered: int = 0
    dropped: int = 0
    failures: int = 0


class Sink(Protocol):
    """A consumer of events. The daemon's loop calls it, so no call but `close` may wait."""

    name: str
    stats: SinkStats

    def offer(self, events: Sequence[StreamEvent]) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class StreamView:
    """The latest events of one stream."""

    name: str
    settings: Settings
    status: StatusEvent
    qualities: Sequence[QualityEvent]
    """The latest of each output that has one, in the regime that `status` names."""
    alarms: Sequence[AlarmEvent]
    """Those that are active, unacknowledged or shelved, in any regime."""
    other_qualities: Sequence[QualityEvent] = ()
    """The latest of the other regimes."""

    @property
    def events(self) -> list[StreamEvent]:
        return [*self.other_qualities, *self.qualities, *self.alarms, self.status]


@dataclass(frozen=True, slots=True)
class Vitals:
    """The state of the daemon itself."""

    started: float
    last_tick: float
    """Unix time at which the loop last made progress."""
    alive: bool
    """The loop has made progress lately, by the monotonic clock."""
    ready: bool
    storage_error: str | None
    seq: int
    counters: Mapping[str, int]
    """Totals that only grow, such as `messages` and `rejected`."""
    sinks: Mapping[str, SinkStats]


@dataclass(frozen=True, slots=True)
class Action:
    """An operator's request. `alarm`, `output` and `regime` narrow it; None means all."""

    verb: Verb
    stream: str
    alarm: str | None = None
    output: int | None = None
    seconds: float | None = None
    """How long to shelve; 0 ends the shelving."""
    regime: Label = None
    seen: int | None = None
    """The latest `occurrence` that the operator has seen. The action does not apply to a later one."""
    by: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        if self.alarm is not None and self.alarm not in ALARM_NAMES:
            raise InputError(f"there is no alarm {self.alarm!r}; the alarms are {', '.join(ALARM_NAMES)}")
        if self.verb == "shelve" and (self.seconds is None or not 0 <= self.seconds < math.inf):
            raise InputError("shelving needs a finite time of 0 seconds or more")

    def names(self, alarm: AlarmEvent) -> bool:
        return is_among(alarm, self.alarm, self.output, self.regime)

    def has_seen(self, alarm: AlarmEvent) -> bool:
        return self.seen is None or alarm.occurrence <= self.seen

    def shelf(self, now: float) -> Shelf:
        until = now + self.seconds if self.seconds else 0
        return Shelf(self.alarm, self.output, until, self.regime, self.by, self.note)


class Certified(NamedTuple):
    """One published certificate: its event, and the same with its bands."""

    event: QualityEvent
    quality: "Quality"


@dataclass(frozen=True, slots=True)
class HistoryQuery:
    """Which stored events to read. None sets no condition."""

    stream: str | None = None
    kinds: Sequence[Kind] = KINDS
    after_seq: int | None = None
    before_seq: int | None = None
    since: float | None = None
    until: float | None = None
    words: Sequence[str] = ()
    """Each is part of the stream's name, in any case."""
    news_only: bool = False
    """No revision of an alarm, and no status but one that records an action."""
    limit: int = 1000
    newest: bool = False
    """Take the last `limit` that match, not the first."""


class Service(Protocol):
    """A running daemon, seen from any other thread. An unknown stream raises KeyError."""

    def vitals(self) -> Vitals: ...

    def streams(self) -> Sequence[StreamView]: ...

    def stream(self, name: str) -> StreamView: ...

    def certified(self, name: str) -> Sequence[Certified]:
        """The latest published certificate of each output and regime. Waits for the loop."""

    def interim(self, name: str) -> Sequence[QualityEvent]:
        """Unpublished estimates, for the trends between two certificates. Waits for the loop."""

    def history(self, query: HistoryQuery) -> list[StreamEvent]:
        """Stored events in order of `seq`."""

    def act(self, *actions: Action) -> list[StreamEvent]:
        """Carry out and store actions; return their events. Raises InputError or RunError with the cause."""
