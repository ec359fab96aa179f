"""A recording's report: one HTML file that holds its data and the dashboard's own plot code."""

import base64
import html
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import Any

from firmon.core import Quality, Settings

from ..protocol.events import AlarmEvent, QualityEvent, StatusEvent, StreamEvent, Subject, is_news
from ..protocol.export import encode_json
from ..stream.certificates import quality_event
from . import STATIC
from .log import entry
from .plots import trend_point
from .sheet import sheet

STYLES = ("vendor/uplot/uPlot.min.css", "css/base.css", "css/tables.css", "css/sheet.css")
MAX_TREND = 4000
"""Points over time, per output. A longer record is thinned evenly."""

_IMPORT = re.compile(r'from "\./([\w-]+\.js)"')


def render_report(
    title: str,
    notes: Mapping[str, Sequence[str]],
    events: Sequence[StreamEvent],
    models: Sequence[Quality],
    *,
    warnings: Sequence[str] = (),
    utc_offset: float | None = None,
    settings: Settings | None = None,
) -> str:
    """`events` are those of one stream, in order, and `models` the last certificates that it published.

    `notes` are lines by heading. `utc_offset` is that of the recording's own clock, in seconds;
    without it the events' times count from the recording's start.
    """
    settings = settings or (models[0].settings if models else None)
    alarms = {event.subject: event for event in events if isinstance(event, AlarmEvent)}
    updates = [event for event in events if isinstance(event, QualityEvent)]
    data = {
        "title": title,
        "utc_offset": utc_offset,
        "status": next((event for event in reversed(events) if isinstance(event, StatusEvent)), None),
        "settings": settings,
        "sheets": [_sheets(title, model, updates) for model in models],
        "trend": list(_trend(updates)),
        "alarms": list(alarms.values()),
        "history": [entry(event) for event in reversed(events) if is_news(event)],
    }
    return Template(_read("report.html")).substitute(
        title=html.escape(title),
        warnings=_items(warnings),
        notes="".join(
            f"<h3>{html.escape(heading)}</h3><ul>{_items(lines)}</ul>"
            for heading, lines in notes.items()
            if lines
        ),
        data=encode_json(data).decode().replace("<", r"\u003c"),
        styles="".join(map(_read, STYLES)),
        modules=encode_json({"imports": _modules("report.js", {})}).decode(),
        uplot=_script(f"/*\n{_read('vendor/uplot/LICENSE')}*/\n{_read('vendor/uplot/uPlot.iife.min.js')}"),
        start=_script('import "report.js";'),
    )


def _items(lines: Sequence[str]) -> str:
    return "".join(f"<li>{html.escape(line)}</li>" for line in lines)


def _sheets(stream: str, model: Quality, updates: Sequence[QualityEvent]) -> list[dict[str, Any]]:
    """One for each input. The certificate takes the time of the first update that reaches its period."""
    time = next((update.time for update in updates if update.period >= model.period), 0.0)
    event = quality_event(model, stream=stream, seq=0, time=time, expires=time)
    return [sheet(event, model, input) for input in range(model.settings.inputs)]


def _trend(updates: Sequence[QualityEvent]) -> Iterator[dict[str, Any]]:
    """Thinning keeps the last update, and every one at which N changed."""
    trends: dict[Subject, list[QualityEvent]] = defaultdict(list)
    for update in updates:
        trends[update.subject].append(update)
    for trend in trends.values():
        stride = len(trend) // MAX_TREND + 1
        for index, update in enumerate(trend):
            if (len(trend) - 1 - index) % stride == 0 or update.periods != trend[index - 1].periods:
                yield trend_point(update)


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _script(source: str) -> str:
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(source.encode()).decode()}"


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """An import map of a module and all that it imports. A data: URL has no folder, so names become bare."""
    source = _read(f"js/{name}")
    found[name] = _script(_IMPORT.sub(r'from "\1"', source))
    for imported in _IMPORT.findall(source):
        if imported not in found:
            _modules(imported, found)
    return found
