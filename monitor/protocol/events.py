"""The events that the daemon publishes, field for field as docs/wire.md lists them.

A new field is one line here. Give it a default, so that stored events from before it still decode. A field of
the same name in the core's `Quality` or `Alarm` then fills it in. A number that is not finite is None.
"""

import math
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct

from firmon.core import Settings
from firmon.core.names import AlarmName

from .wire import Label

if TYPE_CHECKING:
    from firmon.core import Quality

VERSION = 1

Kind = Literal["quality", "alarm", "status"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ALARM_NAMES: tuple[str, ...] = get_args(AlarmName)

StreamHealth = Literal["degraded", "stale", "uncertified", "learning", "good"]
"""The tracker's `Health`, or `stale`, which takes a clock to tell."""
HEALTHS: tuple[StreamHealth, ...] = get_args(StreamHealth)
"""Worst first."""

Change = Literal[
    "raised", "escalated", "revised", "cleared", "acknowledged", "shelved", "unshelved", "shelf_ended",
    "rebaselined", "closed",
]  # fmt: skip
"""What has happened to an alarm."""
Verb = Literal["ack", "shelve", "rebaseline"]


class Subject(NamedTuple):
    """What an event is about. A later event with the same subject supersedes it."""

    kind: Kind
    stream: str
    output: int | None = None
    name: str | None = None
    regime: Label = None


class _Fields(Struct, frozen=True, gc=False):
    """Events hold no cycles, so the garbage collector need not follow a fleet's many."""


class CheckFields(_Fields, frozen=True):
    independent: bool | None = None
    gaussian: bool | None = None
    white: bool | None = None
    steady: bool | None = None
    shape: str | None = None
    movement: float | None = None


class CertificateFields(_Fields, frozen=True):
    epsilon: float | None
    flips: int
    p_hat: float | None
    rho: float | None
    confidence: float
    p_bound: float | None
    p_bound_exact: float | None
    withheld: str | None


class RegionFields(_Fields, frozen=True):
    confidence: float
    radius2: float | None
    relative: float | None


class BoundedFields(_Fields, frozen=True):
    value: float | None
    low: float | None
    high: float | None


class ProcessFields(_Fields, frozen=True):
    form: str
    gain: BoundedFields
    time_constant: BoundedFields
    dead_time: BoundedFields
    frequency: BoundedFields | None
    damping: BoundedFields | None
    fit: float | None
    note: str | None


class MarginFields(_Fields, frozen=True):
    gain: BoundedFields
    phase: BoundedFields
    sensitivity: BoundedFields
    crossover: float | None
    certified: bool
    stable: bool | None
    note: str | None


class Counters(_Fields, frozen=True):
    """A stream's totals."""

    samples: int = 0
    periods: int = 0
    dropped_periods: int = 0
    gaps: int = 0
    missing: int = 0
    duplicates: int = 0
    restarts: int = 0
    rejected: int = 0


class Shelf(_Fields, frozen=True, omit_defaults=True):
    """Shelves present and future alarms until a Unix time. None matches every name, output or regime."""

    name: str | None
    output: int | None
    until: float
    regime: Label = None
    by: str | None = None
    note: str | None = None

    def covers(self, other: "AlarmEvent | Shelf") -> bool:
        return is_among(other, self.name, self.output, self.regime)


class ActionFields(_Fields, frozen=True):
    """An operator's action that no `alarm` event records."""

    verb: Verb
    by: str | None
    note: str | None
    shelf: Shelf | None = None
    """What was shelved. Its `until` is 0 where a shelf was ended."""


class _Envelope(_Fields, frozen=True, kw_only=True, tag_field="kind"):
    v: int = VERSION
    stream: str
    seq: int
    time: float
    regime: Label = None


class QualityEvent(_Envelope, frozen=True, kw_only=True, tag="quality"):
    """A certificate of one output."""

    kind: ClassVar[Literal["quality"]] = "quality"
    output: int
    period: int
    periods: int
    theta: list[float | None]
    offset: float | None
    rank: int
    intervals: list[list[float | None]]
    significant: list[bool]
    fit: float | None
    noise_rms: float | None
    misfit_rms: float | None
    checks: CheckFields
    certificate: CertificateFields
    region: RegionFields
    drift: float | None
    drift_limit: float | None
    expires: float
    signal: str | None = None
    baseline_noise_rms: float | None = None
    baseline_fit: float | None = None
    process: list[ProcessFields] | None = None
    margins: MarginFields | None = None

    @property
    def subject(self) -> Subject:
        return Subject("quality", self.stream, self.output, None, self.regime)


class AlarmEvent(_Envelope, frozen=True, kw_only=True, tag="alarm"):
    """An alarm's state after a change."""

    kind: ClassVar[Literal["alarm"]] = "alarm"
    name: str
    active: bool
    period: int
    since_period: int
    value: float | None
    limit: float | None
    message: str
    output: int | None
    acknowledged: bool
    shelved_until: float | None
    change: Change | None = None
    occurrence: int = 0
    since: float | None = None
    signal: str | None = None
    by: str | None = None
    note: str | None = None

    @property
    def subject(self) -> Subject:
        return Subject("alarm", self.stream, self.output, self.name, self.regime)

    def words(self, onset: str) -> str:
        """The message, with the onset as the reader tells the time in place of the period's number."""
        return self.message.replace(f"since period {self.since_period}", f"since {onset}")

    @property
    def needs_attention(self) -> bool:
        return not self.acknowledged and self.shelved_until is None

    @property
    def state(self) -> str:
        """In words, such as "active, acknowledged"."""
        words = ["active" if self.active else "normal"]
        if self.acknowledged:
            words.append("acknowledged")
        if self.shelved_until:
            words.append("shelved")
        return ", ".join(words)

    @property
    def stands(self) -> bool:
        """It is active, unacknowledged or shelved, and so belongs in the list of alarms."""
        return self.active or not self.acknowledged or self.shelved_until is not None


class StatusEvent(_Envelope, frozen=True, kw_only=True, tag="status"):
    """A stream's health: a change of it, or a heartbeat."""

    kind: ClassVar[Literal["status"]] = "status"
    health: StreamHealth
    reason: str
    heartbeat: bool
    counters: Counters
    rejection: str | None
    shelves: tuple[Shelf, ...]
    storage_error: str | None
    action: ActionFields | None = None

    @property
    def subject(self) -> Subject:
        return Subject("status", self.stream)


StreamEvent = QualityEvent | AlarmEvent | StatusEvent

encode_event = msgspec.msgpack.Encoder().encode
decode_event = msgspec.msgpack.Decoder[StreamEvent](StreamEvent).decode


def is_among(alarm: AlarmEvent | Shelf, name: str | None, output: int | None, regime: Label) -> bool:
    """None stands for all. A regime may be given as it is typed: "2" is the regime 2."""
    in_regime = regime is None or (alarm.regime is not None and str(regime) == str(alarm.regime))
    return name in (None, alarm.name) and output in (None, alarm.output) and in_regime


def is_news(event: StreamEvent) -> bool:
    """Whether something has happened to an alarm, or an operator has acted. A revision is only new words."""
    if isinstance(event, AlarmEvent):
        return event.change != "revised"
    return isinstance(event, StatusEvent) and event.action is not None


def topic(event: StreamEvent) -> bytes:
    """An event's first frame."""
    return f"{event.kind}/{event.stream}/".encode()


def wanted_precision(settings: Settings, quality: "QualityEvent | Quality") -> float | None:
    """The wanted precision on the scale of `region.relative`, also where it was given as ε."""
    if settings.epsilon is None:
        return settings.precision
    relative, radius2 = quality.region.relative, quality.region.radius2
    if not (relative and radius2 and math.isfinite(relative * radius2)):
        return None
    return relative * math.sqrt(settings.epsilon / radius2)
