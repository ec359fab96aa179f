"""The life of a stream's alarms, in the manner of ISA-18.2: active, acknowledged, normal again, shelved.

An *occurrence* lasts from one rise, or escalation, to the next. An acknowledgement covers one occurrence.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from firmon.core import Alarm
from firmon.core.durations import duration

from ..protocol.events import AlarmEvent, Change, Shelf
from ..protocol.service import Action
from ..protocol.wire import Label
from .context import Stamp

AlarmKey = tuple[str, int | None, Label]

Describe = Callable[[Alarm], dict[str, Any]]
"""Gives the fields that a tracker cannot: `since`, `signal`, and a `message` with the signals' names."""

REVISE_AFTER = 10.0
"""Seconds from an alarm's last event to one that only revises its words. Until then, readers of the standing
alarms get the new words, but nobody is sent them."""
REVISE_SILENCE_AFTER = 60.0
"""The same for `stale`, whose later revisions wait until the silence has doubled."""

NOTICEABLE = 0.1
"""An alarm keeps its words until one of their figures has moved by this share. Less would be chatter."""

_FIGURE = re.compile(r"\d+(?:\.\d+)?")
_STALE: AlarmKey = ("stale", None, None)
_NOBODY = {"by": None, "note": None}


def _key(alarm: Alarm | AlarmEvent) -> AlarmKey:
    return alarm.name, alarm.output, alarm.regime


def _signature(action: Action) -> dict[str, Any]:
    return {"by": action.by, "note": action.note}


def _says_otherwise(message: str, earlier: str) -> bool:
    if message == earlier:
        return False
    if _FIGURE.sub("#", message) != _FIGURE.sub("#", earlier):
        return True
    pairs = zip(_FIGURE.findall(message), _FIGURE.findall(earlier), strict=False)
    return not all(math.isclose(float(now), float(before), rel_tol=NOTICEABLE) for now, before in pairs)


def silence_words(seconds: float) -> str:
    return f"no samples for over {duration(seconds)}: look at the publisher and the network"


class AlarmList:
    """Each method returns the events of the changes that it made."""

    def __init__(
        self, stamp: Stamp, describe: Describe, standing: Iterable[AlarmEvent], shelves: Iterable[Shelf]
    ) -> None:
        self._stamp, self._describe = stamp, describe
        self._standing = {_key(alarm): alarm for alarm in standing}
        self.shelves = list(shelves)
        """Oldest first; the latest that covers an alarm counts. One that ends at 0 makes an exception."""
        self.carried: Sequence[AlarmKey] = ()
        """Active alarms that the tracker has forgotten, though their cause remains."""
        self._revised: frozenset[AlarmKey] = frozenset()
        """Those whose words have changed since their last event."""

    @property
    def standing(self) -> list[AlarmEvent]:
        """The present state of each alarm that is active, unacknowledged or shelved."""
        return list(self._standing.values())

    @property
    def stale(self) -> bool:
        """The `stale` alarm is active."""
        return self._is_active(_STALE)

    @property
    def carried_message(self) -> str | None:
        return self._standing[self.carried[0]].message if self.carried else None

    def as_told(self, reason: str, active: Iterable[Alarm]) -> str:
        """If a reason is one of these alarms' newest words: the words that operators see on that alarm."""
        return next((self._standing[_key(a)].message for a in active if a.message == reason), reason)

    def carry_all(self) -> None:
        """The tracker may lack any of the active alarms. If it finds one, that is no new occurrence."""
        self.carried = [key for key, alarm in self._standing.items() if alarm.active and key != _STALE]

    def report(self, alarm: Alarm) -> list[AlarmEvent]:
        """A detector's news. Of an alarm that is active already, it is that things are worse or different."""
        key = _key(alarm)
        if not alarm.active:
            return [self._clear(alarm, "cleared", _NOBODY)] if self._is_active(key) else []
        if key in self.carried:
            self.carried = [other for other in self.carried if other != key]
            self._revise(alarm)
            return []
        stamp = self._stamp()
        state = {
            "change": "escalated" if self._is_active(key) else "raised",
            "occurrence": stamp["seq"],
            "acknowledged": False,
            "shelved_until": None,
        }
        event = msgspec.convert(alarm.to_dict() | self._describe(alarm) | state | stamp, AlarmEvent)
        return [self._keep(replace(event, shelved_until=self._shelved_until(event)))]

    def agree_with(
        self, active: Sequence[Alarm], period: int, persists: Callable[[AlarmEvent], bool]
    ) -> list[AlarmEvent]:
        """Follow the tracker's active alarms: their words, and after a rebuild which of them there are.

        One that the tracker no longer holds ends, unless its cause `persists`.
        """
        if not active and not self._standing:
            return []
        held = {_STALE, *map(_key, active)}
        forgotten = [alarm for key, alarm in self._standing.items() if alarm.active and key not in held]
        was_carried, self.carried = self.carried, [_key(alarm) for alarm in forgotten if persists(alarm)]
        events = []
        for gone in forgotten:
            ended = {"active": False, "period": period}
            if _key(gone) in self.carried:
                continue
            if _key(gone) in was_carried:
                message = "its cause is no longer found"
                events.append(self._change(gone, "cleared", **ended, message=message))
            else:
                message = "no longer raised: the stream's settings or stored state have changed"
                events.append(self._change(gone, "closed", **ended, message=message))
        for alarm in active:
            if self._is_active(_key(alarm)):
                self._revise(alarm)
            else:
                events += self.report(alarm)
        return events

    def revisions(self, now: float, at_once: bool = False) -> list[AlarmEvent]:
        """Bring the length of a silence up to date, and tell of the revised words that are due."""
        due = []
        if self._revised:
            revised = (alarm for key, alarm in self._standing.items() if key in self._revised)
            due = [alarm for alarm in revised if at_once or now >= alarm.time + REVISE_AFTER]
        if self.stale and (stale := self._standing[_STALE]).since is not None:
            silence = max(now - stale.since, stale.value or 0)
            self._standing[_STALE] = replace(stale, value=silence, message=silence_words(silence))
            if now >= stale.time + max(REVISE_SILENCE_AFTER, stale.time - stale.since):
                due.append(self._standing[_STALE])
        return [self._change(alarm, "revised", by=alarm.by, note=alarm.note) for alarm in due]

    def acknowledge(self, action: Action) -> list[AlarmEvent]:
        waiting = [a for a in self.standing if action.names(a) and action.has_seen(a) and not a.acknowledged]
        return [self._change(a, "acknowledged", acknowledged=True, **_signature(action)) for a in waiting]

    def shelve(self, action: Action, now: float) -> list[AlarmEvent]:
        shelf = action.shelf(now)
        self.shelves = [*(old for old in self.shelves if not shelf.covers(old)), shelf]
        return self._settle_shelves(now, "shelved" if action.seconds else "unshelved", _signature(action))

    def accept(self, cleared: Iterable[Alarm], action: Action) -> list[AlarmEvent]:
        """The alarms that a rebaseline has returned to normal."""
        ended = [alarm for alarm in cleared if self._is_active(_key(alarm))]
        return [self._clear(alarm, "rebaselined", _signature(action)) for alarm in ended]

    def expire(self, now: float) -> list[AlarmEvent]:
        """End the shelves whose time has come."""
        return self._settle_shelves(now, "shelf_ended", _NOBODY)

    def shift(self, seconds: float, now: float) -> list[AlarmEvent]:
        """The wall clock has jumped: each shelf keeps the time that it had left, and each alarm its age."""
        self.shelves = [replace(s, until=s.until + seconds) if s.until else s for s in self.shelves]
        for key, alarm in self._standing.items():
            since = alarm.since and alarm.since + seconds
            self._standing[key] = replace(alarm, time=alarm.time + seconds, since=since)
        return self._settle_shelves(now, "revised", {})

    def close(self, message: str) -> list[AlarmEvent]:
        """End every alarm, for a stream that is no longer watched."""
        ended = {"active": False, "acknowledged": True, "shelved_until": None, "message": message}
        return [self._change(alarm, "closed", **ended) for alarm in self.standing]

    def _is_active(self, key: AlarmKey) -> bool:
        return key in self._standing and self._standing[key].active

    def _clear(self, alarm: Alarm, change: Change, signature: dict[str, Any]) -> AlarmEvent:
        found = alarm.to_dict() | self._describe(alarm)
        news = {name: found[name] for name in ("active", "period", "value", "limit", "message")}
        return self._change(self._standing[_key(alarm)], change, **news, **signature)

    def _revise(self, alarm: Alarm) -> None:
        """Take an active alarm's present words and value. Its onset stays."""
        old = self._standing[key := _key(alarm)]
        found = alarm.to_dict() | self._describe(alarm)
        found["message"] = found["message"].replace(
            f"since period {alarm.since_period}", f"since period {old.since_period}"
        )
        new = replace(old, **{name: found[name] for name in ("value", "limit", "message", "signal")})
        if new.signal != old.signal or _says_otherwise(new.message, old.message):
            self._standing[key] = new
            self._revised |= {key}

    def _settle_shelves(self, now: float, change: Change, signature: dict[str, Any]) -> list[AlarmEvent]:
        self.shelves = [shelf if shelf.until > now else replace(shelf, until=0) for shelf in self.shelves]
        while self.shelves and not self.shelves[0].until:
            del self.shelves[0]
        return [
            self._change(
                alarm, change, shelved_until=until, **{"by": alarm.by, "note": alarm.note} | signature
            )
            for alarm in self.standing
            if (until := self._shelved_until(alarm)) != alarm.shelved_until
        ]

    def _shelved_until(self, alarm: AlarmEvent) -> float | None:
        return next((shelf.until for shelf in reversed(self.shelves) if shelf.covers(alarm)), None) or None

    def _change(self, alarm: AlarmEvent, change: Change, **fields: Any) -> AlarmEvent:
        return self._keep(replace(alarm, change=change, **_NOBODY | fields, **self._stamp()))

    def _keep(self, alarm: AlarmEvent) -> AlarmEvent:
        key = _key(alarm)
        self._standing[key] = alarm
        self._revised -= {key}
        if not alarm.active:
            self.carried = [other for other in self.carried if other != key]
        if not alarm.stands:
            del self._standing[key]
        return alarm
