"""All streams at a glance, worst first."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from ..protocol.events import AlarmEvent, QualityEvent, StatusEvent, StreamHealth, wanted_precision
from ..protocol.ranking import has_words, natural_order, urgency
from ..protocol.service import Service, StreamView

STALLED = "The daemon has stopped making progress, so nothing is known about this stream now."


def current_status(view: StreamView, alive: bool) -> StatusEvent:
    """A stalled daemon cannot mark its own streams stale, so that is done here."""
    return view.status if alive else replace(view.status, health="stale", reason=STALLED)


def summary(view: StreamView, alive: bool) -> dict[str, Any]:
    """One row of the fleet. Each figure is that of the output in alarm for it, or else of the worst."""
    status = current_status(view, alive)
    loosest = _worst(view, "precision", _looseness)
    moved = _worst(view, "drift", _share_of_limit)
    misfit = _worst(view, "misfit", lambda quality: -(quality.fit or 0))
    return {
        "stream": view.name,
        "health": status.health,
        "reason": status.reason,
        "regime": status.regime,
        "alarms": view.alarms,
        "updated": max((q.time for q in view.qualities), default=None),
        "periods": loosest and loosest.periods,
        "precision": loosest and loosest.region.relative,
        "wanted_precision": loosest and wanted_precision(view.settings, loosest),
        "fit": misfit and misfit.fit,
        "drift": moved and moved.drift,
        "drift_limit": moved and moved.drift_limit,
        "signals": {
            figure: quality.signal
            for figure, quality in (("drift", moved), ("precision", loosest), ("fit", misfit))
            if quality and view.settings.outputs > 1
        },
    }


def _worst(view: StreamView, alarm: str, badness: Callable[[QualityEvent], float]) -> QualityEvent | None:
    if len(view.qualities) == 1 and not view.other_qualities:
        return view.qualities[0]
    alarmed = {(a.output, a.regime) for a in view.alarms if a.active and a.name == alarm}
    in_alarm = [q for q in (*view.qualities, *view.other_qualities) if (q.output, q.regime) in alarmed]
    return max(in_alarm or view.qualities, key=badness, default=None)


def _looseness(quality: QualityEvent) -> float:
    relative = quality.region.relative
    return math.inf if relative is None else relative


def _share_of_limit(quality: QualityEvent) -> float:
    return -math.inf if quality.drift is None else quality.drift / (quality.drift_limit or 1)


@dataclass(frozen=True)
class Overview:
    """The streams of one moment, and their standing alarms, each most urgent first."""

    alive: bool
    streams: list[StreamView]
    alarms: list[AlarmEvent]

    @classmethod
    def of(cls, service: Service) -> Self:
        streams = sorted(service.streams(), key=_urgency)
        alarms = [alarm for view in streams for alarm in view.alarms]
        alarms.sort(key=lambda alarm: (not alarm.needs_attention, not alarm.active, -alarm.occurrence))
        return cls(service.vitals().alive, streams, alarms)

    def health(self, view: StreamView) -> StreamHealth:
        return view.status.health if self.alive else "stale"

    def find(self, search: str) -> list[StreamView]:
        words = search.split()
        return [view for view in self.streams if has_words(view.name, words)] if words else self.streams


def _urgency(view: StreamView) -> tuple[int, bool, str]:
    unseen = bool(view.alarms) and any(alarm.needs_attention for alarm in view.alarms)
    return urgency(view.status.health, view.alarms), not unseen, natural_order(view.name)
