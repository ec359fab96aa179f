"""What excites the plant in a record, and when."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import TINY, Array
from ..durations import HOUR, span
from ..events import Uncertified
from ..settings import MAX_PERIOD
from .oscillation import comes_through_the_controller
from .repeats import Repetition, find_repetition, longer_repetition
from .rests import running_stretch
from .signals import Signals, Stretch, count_moves, steps

_FEW_PERIODS, _FEW_STEPS = 8, 17
"""Fewer periods, made of fewer steps, are bump tests. Cut into short blocks they give a far better bound."""
_IDLE_MARGIN = 1.5
"""Times the longest pause: a campaign may come late, and one that is left out is still noticed."""
_LOAD_CYCLE, _LOAD_SAMPLES = 6 * HOUR, 1000
"""Loads cycle with the shift or the day. With no sample rate: a day is 1,440 samples, at one a minute."""


@dataclass(frozen=True)
class Excitation:
    settings: dict[str, Any]
    reasons: list[str]
    stretches: list[Stretch]
    """Where it runs."""
    in_r: bool = False
    """It is a probe, and r shows it."""


def find_excitation(signals: Signals, fixed: Mapping[str, Any]) -> Excitation:
    """Raises Uncertified if a probe is asked for, and the record has none."""
    if fixed.get("periodic") is False:
        return _ordinary(signals, [], fixed)
    period = fixed.get("period")
    insisted = period is not None or "periodic" in fixed
    doubt, stepped = "no probe repeats in the input", False
    for signal in (signals.r, signals.u):
        found = find_repetition(signal, period)
        if not found:
            continue
        # The answer of u to a few steps of r repeats as they do, and is no probe either.
        if not insisted and _is_brief(found) and (stepped := stepped or _is_stepped(signal)):
            doubt = "the input's few steps are taken one by one"
            continue
        if not insisted and signal is signals.u:
            cycles = f"u cycles every {span(found.cycle, fixed.get('sample_rate'))}"
            if comes_through_the_controller(signals, found):
                doubt = f"{cycles}, but only as a controller's answer to y, which is no probe"
                break
            if _is_brief(found) and signals.r.shape[1] and not _is_stepped(signals.r):
                doubt = f"{cycles}, but only a few times, as under a daily load; the moves of r tell more"
                break
        if period is None:
            longer = (
                longer_repetition(signal, found)
                if signal is signals.r
                else _longer_in_u(signals, found, fixed.get("sample_rate"))
            )
            found = longer or found
        return _probe(found, signal is signals.r, fixed)
    if period is not None:
        return Excitation(
            {}, [], [Stretch(0, signals.samples)]
        )  # the survey of its periods tells what is wrong
    if insisted:
        raise Uncertified("the input is not periodic, or the record is too short to hold two of its periods")
    return _ordinary(signals, [f"Not periodic: {doubt}."], fixed)


def _ordinary(signals: Signals, reasons: list[str], fixed: Mapping[str, Any]) -> Excitation:
    running = running_stretch(signals) if signals.r.shape[1] else Stretch(0, signals.samples)
    for end, samples in (("first", running.start), ("last", signals.samples - running.stop)):
        if samples:
            length = span(samples, fixed.get("sample_rate"))
            reasons.append(
                f"The {end} {length} are left out: the loop is off, or is being started or stopped."
            )
    return Excitation({"periodic": False}, reasons, [running])


def _longer_in_u(signals: Signals, found: Repetition, rate: float | None) -> Repetition | None:
    """Unlike r, u also holds the controller's answer to loads, and those may cycle too."""
    longer = longer_repetition(signals.u, found, _LOAD_CYCLE * rate if rate else _LOAD_SAMPLES)
    if longer is None:
        return None
    without_probe = Signals(*(x - np.roll(x, found.period, axis=0) for x in signals))
    return None if comes_through_the_controller(without_probe, longer) else longer


def _is_brief(found: Repetition) -> bool:
    return sum(stretch.size for stretch in found.stretches) < _FEW_PERIODS * found.cycle


def _is_stepped(signal: Array) -> bool:
    changes = steps(signal)
    return count_moves(((changes / np.ptp(changes, axis=0).clip(TINY)) ** 2).sum(axis=1)) < _FEW_STEPS


def _probe(found: Repetition, in_r: bool, fixed: Mapping[str, Any]) -> Excitation:
    settings: dict[str, Any] = {"period": found.period}
    reasons, rate = [], fixed.get("sample_rate")
    if found.period > MAX_PERIOD:
        raise Uncertified(f"the input's period of {found.period} samples is over the limit of {MAX_PERIOD}")
    if "period" not in fixed:
        because = f"{'r' if in_r else 'the input'} repeats every {found.cycle:.6g} samples"
        because += f" ({span(found.cycle, rate)})" if rate else ""
        if (cycles := round(found.period / found.cycle)) > 1:
            because += f", and {cycles} such cycles make a whole number"
        reasons.append(f"Period {found.period}: {because}.")
    if len(found.stretches) > 1:
        pause = max(later.start - earlier.stop for earlier, later in pairwise(found.stretches))
        reason = f"The probe runs in {len(found.stretches)} campaigns, up to {span(pause, rate)} apart"
        if "idle_limit" not in fixed:
            limit = settings["idle_limit"] = math.ceil(_IDLE_MARGIN * pause / found.period)
            reason += f", so the idle limit is {limit} periods ({span(limit * found.period, rate)})"
        reasons.append(f"{reason}.")
    if start := found.stretches[0].start:
        reasons.append(f"The first {span(start, rate)} are left out: the probe is not yet on.")
    return Excitation(settings, reasons, found.stretches, in_r)
