"""One recording, from the settings that the user gave to its verdict."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from firmon.core import Uncertified

from ..errors import InputError
from ..protocol.events import StatusEvent, StreamEvent, Subject
from ..protocol.regimes import Regime
from ..recordings.analysis import Analysis, Plan
from ..recordings.files import Progress, Recording
from ..recordings.planning import plan
from .typed import at_rate
from .verdict import Verdict, obstacle

_TREND_POINTS = 64
"""A report's trends have at least about this many, even between two certificates."""
_KEPT_UPDATES = 4000
"""Per output. A report's plots cannot show more, so no more are kept."""


class Judged(NamedTuple):
    verdict: Verdict
    events: list[StreamEvent]
    """The alarms, a bounded number of updates, and the last status."""


def planned(recording: Recording, given: Mapping[str, Any]) -> Plan:
    """Raises Uncertified where the record allows no choice."""
    rate = given.get("sample_rate", recording.sample_rate)
    try:
        return plan(recording, {name: at_rate(value, rate) for name, value in given.items()})
    except Uncertified:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def judge(
    analysis: Analysis,
    progress: Progress = lambda share: None,
    publish: Callable[[StreamEvent], None] | None = None,
    trends: bool = False,
) -> Judged:
    """Raises Uncertified if the record ends with no certificate. `publish` is given each event."""
    settings = analysis.pipeline.settings
    stride = analysis.recording.rows // (settings.period * settings.stride * _KEPT_UPDATES) + 1
    turns: dict[Subject, Iterator[int]] = defaultdict(itertools.count)
    kept: list[StreamEvent] = []
    fullest: dict[tuple[int, Regime | None], tuple[int, int]] = {}  # the largest N, and the periods it took
    for event in analysis.run(progress, _TREND_POINTS if trends else 1, interim=trends):
        if publish and event.seq:
            publish(event)
        if event.kind == "quality":
            if event.seq and event.periods > fullest.get(key := (event.output, event.regime), (0, 0))[0]:
                fullest[key] = event.periods, event.period + 1 - analysis.plan.set_aside
            is_rare = (
                event.periods < settings.window or not event.seq or (event.process and not settings.process)
            )
            if trends and (is_rare or next(turns[event.subject]) % stride == 0):
                kept.append(event)
        elif event.kind == "alarm":
            kept.append(event)
    assert isinstance(event, StatusEvent)
    # A certificate is withdrawn where the loop turns out to be under feedback.
    models = [q for q in analysis.pipeline.models() if analysis.tracker.published(q.output, q.regime)]
    if not models:
        raise Uncertified(f"no certificate: {obstacle(event)}")
    alarms = [each for each in kept if each.kind == "alarm"]
    periods_per_useful = {key: max(passed / periods, 1.0) for key, (periods, passed) in fullest.items()}
    return Judged(Verdict(analysis, models, alarms, event, periods_per_useful), [*kept, event])
