"""Choosing the model and the limits from a recording's head and a trial run."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from firmon.core.selection.choice import MOST_SAMPLES, Choice, choose_for
from firmon.core.selection.fallback import is_useful
from firmon.core.selection.limits import Radius, Trial, supported_limits, trial_settings
from firmon.core.selection.signals import Signals

from ..protocol.regimes import Regime
from .analysis import Analysis, Plan, named_settings
from .files import Recording

_PAUSE_MARK = 16
"""A pause is closed up to this many bad samples, so that a night between two runs does not fill the head."""
_TRIAL_PERIODS, _TRIAL_SAMPLES = 4096, 2**19
"""A trial reads the more of these. It stops there, as it doubles the time that its stretch takes."""
_TRIAL_LOOKS = 64
"""How often a trial looks at how long the excitation has been missing."""


class _Head(NamedTuple):
    """The leading samples, with the pauses closed up."""

    signals: Signals
    regimes: dict[Regime | None, np.ndarray]
    runs: list[tuple[int, int]]
    """Where each run starts here, and in the recording."""
    is_whole: bool

    def run_at(self, sample: int) -> int:
        return bisect_right(self.runs, sample, key=lambda run: run[0]) - 1

    def in_recording(self, sample: int) -> int:
        here, there = self.runs[self.run_at(sample)]
        return there + sample - here


def chosen_plan(recording: Recording, fixed: Mapping[str, Any], given: Mapping[str, Any]) -> Plan:
    """`fixed` is what the user has `given`, with what the file tells."""
    head = _head(recording)
    draft, chosen = _drafted(recording, head, choose_for(head.signals, head.regimes, fixed, tried=False))
    trial, useful = _trial(recording, draft)
    if draft.shared and not draft.settings.periodic and not useful:
        draft, chosen = _drafted(recording, head, choose_for(head.signals, head.regimes, fixed))
        trial, _ = _trial(recording, draft)
    limits, reasons = supported_limits(draft.settings, trial, given)
    settings = named_settings(recording, chosen | limits)
    return replace(
        draft, settings=settings, reasons=[*draft.reasons, *reasons], is_loosened="precision" in limits
    )


def _drafted(recording: Recording, head: _Head, choice: Choice) -> tuple[Plan, dict[str, Any]]:
    """A plan with the usual limits, and its settings as keywords."""
    chosen = choice.settings.model_dump(exclude_unset=True)
    # Each pause costs the tracker the rest of a period.
    set_aside = choice.used_samples // choice.settings.period + head.run_at(choice.used_samples)
    end = head.in_recording(choice.end) if choice.end and head.is_whole else None
    return Plan(named_settings(recording, chosen), choice.reasons, set_aside, choice.shared, end), chosen


def _head(recording: Recording) -> _Head:
    size = min(recording.samples - sum(max(n - _PAUSE_MARK, 0) for _, n in recording.pauses), MOST_SAMPLES)
    widths = map(len, (recording.inputs, recording.outputs, recording.instruments))
    signals = Signals(*(np.full((size, width), np.nan) for width in widths))
    regimes: dict[Regime | None, np.ndarray] = defaultdict(lambda: np.zeros(size, bool))
    runs, filled = [(0, 0)], 0
    for block in recording.blocks():
        start = runs[-1][0] + block.k - runs[-1][1]
        if block.after_pause:
            start = min(start, filled + _PAUSE_MARK)
            runs.append((start, block.k))
        filled = start + len(block.u)
        if start >= size:
            break
        for whole, part in zip(signals, (block.u, block.y, block.r), strict=True):
            if part is not None:
                whole[start:filled] = part[: size - start]
        if recording.changes:
            regimes[block.regime][start:filled] = True
    return _Head(signals, dict(regimes), runs, size < MOST_SAMPLES)


def _trial(recording: Recording, draft: Plan) -> tuple[Trial, bool]:
    """What it shows, and whether its certificates are of use."""
    period, end = draft.settings.period, draft.end or recording.samples
    first = draft.set_aside * period
    paused = sum(length for _, length in recording.pauses)
    stop = min(first + paused + max(_TRIAL_PERIODS * period, _TRIAL_SAMPLES), end)
    analysis = Analysis("trial", recording, replace(draft, settings=trial_settings(draft.settings), end=stop))
    series, idle = defaultdict(list), [0]

    def look(share: float) -> None:
        idle.append(analysis.tracker.idle)

    for event in analysis.run(look, looks=1 if draft.settings.periodic else _TRIAL_LOOKS):
        if event.kind == "quality":
            relative = np.inf if event.region.relative is None else event.region.relative
            series[event.subject].append(Radius(event.periods, relative, event.drift_limit))
    share = max(stop - first - paused, 1) / max(end - first - paused, 1)
    closing = analysis.pipeline.models()
    is_refused = not closing and not draft.settings.instruments
    useful = is_refused or (bool(closing) and all(is_useful(quality, draft.settings) for quality in closing))
    return Trial(list(series.values()), share, recording.rows // period, max(idle)), useful
