"""A daemon's streams as text: a table of their latest state, and a line for each piece of news."""

import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import click
from tabulate import tabulate

from ..protocol.events import (
    HEALTHS,
    ActionFields,
    AlarmEvent,
    QualityEvent,
    Shelf,
    StatusEvent,
    StreamEvent,
    Subject,
)
from ..protocol.ranking import natural_order, urgency

SILENCE = 12.0
"""Seconds without any event after which nothing is known. Heartbeats come at least every five."""
REDRAW = 0.5
_ORDER = ("unknown", *HEALTHS)
_COLOURS = {"degraded": "red", "stale": "yellow", "uncertified": "yellow", "unknown": "yellow"}
_HEADER = ("STREAM", "HEALTH", "N", "FIT", "PRECISION", "P_HAT", "P_BOUND", "DRIFT", "NOTE")
_NO_FIGURES = ("-",) * 6
_ALIGNMENT = ("left", "left", "right", "right", "right", "right", "right", "right")


@dataclass
class _Stream:
    status: StatusEvent | None = None
    qualities: dict[Subject, QualityEvent] = field(default_factory=dict)
    alarms: dict[Subject, AlarmEvent] = field(default_factory=dict)

    @property
    def active(self) -> list[AlarmEvent]:
        return [alarm for alarm in self.alarms.values() if alarm.active]


class Board:
    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._heard = time.monotonic()

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._heard > SILENCE

    def take(self, event: StreamEvent) -> StreamEvent | None:
        """Note an event, and return the one it replaces: of the same `seq`, if the daemon repeats itself."""
        self._heard = time.monotonic()
        stream = self._streams.setdefault(event.stream, _Stream())
        earlier: StreamEvent | None
        match event:
            case StatusEvent():
                earlier, stream.status = stream.status, event
            case QualityEvent():
                earlier = stream.qualities.get(event.subject)
                stream.qualities[event.subject] = event
            case AlarmEvent():
                earlier = stream.alarms.get(event.subject)
                stream.alarms[event.subject] = event
        return earlier

    def alarms_of(self, stream: str) -> list[AlarmEvent]:
        return self._streams[stream].active

    def table(self, most: int = sys.maxsize, width: int = sys.maxsize) -> list[str]:
        """At most `most` lines, the worst streams first."""
        healths = {name: self._health(stream) for name, stream in self._streams.items()}
        ranks = {
            name: (urgency(healths[name], s.active), natural_order(name)) for name, s in self._streams.items()
        }
        names = sorted(ranks, key=ranks.__getitem__)[:most]
        rows = [row for name in names for row in self._rows(name, healths[name])]
        rows.insert(0, _HEADER)
        aligned = tabulate(
            [row[:-1] for row in rows], tablefmt="plain", colalign=_ALIGNMENT, disable_numparse=True
        )
        lines = []
        for figures, (_, health, *_, note) in zip(aligned.split("\n"), rows, strict=True):
            line = f"{figures}  {note}"
            parts = [line if len(line) <= width else figures[:width]]
            if len(line) > width and health in _COLOURS:  # what is wrong is worth lines of its own
                parts += [f"  {part}" for part in textwrap.wrap(note, max(width - 2, 1))]
            lines += [click.style(part, _COLOURS[health]) if health in _COLOURS else part for part in parts]
        counts = Counter(healths.values())
        total = ", ".join(f"{counts[health]} {health}" for health in _ORDER if counts[health])
        return [*lines[: most - 1], (total or "No stream has been heard of yet.")[:width]]

    def _health(self, stream: _Stream) -> str:
        return "unknown" if self.silent or stream.status is None else stream.status.health

    def _rows(self, name: str, health: str) -> list[tuple[str, ...]]:
        stream = self._streams[name]
        note = "".join(f"[{title(alarm)}] " for alarm in stream.active)
        note += _told(stream.status.reason, stream.active) if stream.status else ""
        note = "the daemon has fallen silent" if self.silent else note
        regime = stream.status and stream.status.regime
        present = sorted((q for q in stream.qualities.values() if q.regime == regime), key=lambda q: q.output)
        rows = [(_label(quality), *_figures(quality)) for quality in present]
        rows = rows or [(printable(name), *_NO_FIGURES)]
        return [(label, health, *rest, printable(note)) for label, *rest in rows]


class Screen:
    """Shows a board: on a terminal as a table that is drawn over itself, elsewhere as a log of news."""

    def __init__(self, board: Board) -> None:
        self._board, self._live = board, sys.stdout.isatty()
        self._drawn, self._due, self._silent = 0, 0.0, False

    def show(self, event: StreamEvent | None) -> None:
        """Call it with each event, and with None now and then while there is none."""
        news = event and _news(event, self._board.take(event), self._board.alarms_of(event.stream))
        if not self._live:
            if news:
                click.echo(news)
            if self._board.silent and not self._silent:
                click.echo(f"{time.strftime('%H:%M:%S')} the daemon is silent: no stream's health is known")
            self._silent = self._board.silent
        elif time.monotonic() >= self._due:
            size = shutil.get_terminal_size()
            self._draw(self._board.table(size.lines - 1, size.columns - 1))
            self._due = time.monotonic() + REDRAW

    def finish(self) -> None:
        """Leave the whole table behind."""
        self._draw(self._board.table())

    def _draw(self, lines: list[str]) -> None:
        erase = f"\r\x1b[{self._drawn}A\x1b[J" if self._drawn else ""  # codes that Windows consoles know too
        click.echo(erase + "\n".join(lines))
        self._drawn = len(lines)


def _news(event: StreamEvent, earlier: StreamEvent | None, alarms: Iterable[AlarmEvent]) -> str | None:
    """A line for an alarm, a change of health, or a certificate on a new number of periods."""
    if earlier and earlier.seq == event.seq:
        return None
    if isinstance(event, AlarmEvent):
        state = event.state.replace("active", "ACTIVE")
        state += f", {event.change}" if event.change in ("escalated", "revised", "unshelved") else ""
        text = f"{event.name} alarm ({state}{_signature(event)}): {_told(event.message, [event])}"
    elif isinstance(event, StatusEvent) and event.action and event.action.verb == "rebaseline":
        text = f"{event.health} (rebaselined{_signature(event.action)}): {event.reason}"
    elif isinstance(event, StatusEvent) and event.health != getattr(earlier, "health", None):
        text = f"{event.health}: {_told(event.reason, alarms)}"
    elif isinstance(event, QualityEvent) and event.periods != getattr(earlier, "periods", None):
        text = "quality: " + ", ".join(
            f"{k.lower()} {v}" for k, v in zip(_HEADER[2:], _figures(event), strict=False)
        )
    else:
        return None
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    label = printable(event.stream) if isinstance(event, StatusEvent) else _label(event)
    return f"{clock} {label} {printable(text)}"


def _figures(quality: QualityEvent) -> tuple[str, ...]:
    def number(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    certificate = quality.certificate
    return (
        str(quality.periods),
        number(quality.fit, ".1%"),
        number(quality.region.relative, ".2%"),
        number(certificate.p_hat, ".3f"),
        "withheld" if certificate.withheld else number(certificate.p_bound, ".3f"),
        number(quality.drift, ".1%"),
    )


def title(alarm: AlarmEvent | Shelf) -> str:
    """Such as "drift of TI101.PV in regime B"."""
    signal = getattr(alarm, "signal", None if alarm.output is None else f"output {alarm.output}")
    regime = "" if alarm.regime is None else f" in regime {alarm.regime}"
    return f"{alarm.name or 'all alarms'}{f' of {signal}' if signal else ''}{regime}"


def local_time(unix_time: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_time))


def _told(text: str, alarms: Iterable[AlarmEvent]) -> str:
    """With the onset of each alarm that it quotes as a time of day."""
    for alarm in alarms:
        if alarm.since is not None:
            text = text.replace(alarm.message, alarm.words(local_time(alarm.since)))
    return text


def _signature(act: AlarmEvent | ActionFields) -> str:
    return (f", by {act.by}" if act.by else "") + (f": {act.note}" if act.note else "")


def _label(event: QualityEvent | AlarmEvent) -> str:
    parts = [event.signal, None if event.regime is None else f"regime {event.regime}"]
    return printable(event.stream + (f" [{', '.join(filter(None, parts))}]" if any(parts) else ""))


def printable(text: str) -> str:
    """Without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() else "?" for c in text)
