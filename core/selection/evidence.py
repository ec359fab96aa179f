"""The part of a record that chooses its model, as lines."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import TINY, Array, energy
from ..durations import span
from ..events import Uncertified
from ..settings import Settings
from .ordinary import Spectra, ordinary_lines
from .probed import probed_lines
from .scoring import Lines
from .signals import Signals, Stretch, count_moves, move_energies, part_length, steps
from .survey import Survey

_LEADING_SHARE, _LEAST_MOVES, _LEAST_SAMPLES = 0.2, 12, 1000
"""This share of an ordinary record's excitation chooses the model, if it has that many moves and samples."""
_ENOUGH_SAMPLES = 2**16
"""Where this many hold twice those moves, more would sharpen the choice little."""
_MOST_SAMPLES = 2**19
_UNLIKE = 2.0
"""A leading part whose briskness is off by this factor does not stand for the record."""


class Evidence(NamedTuple):
    parts: list[Lines]
    source: str
    """In words."""
    end: int
    """The first sample after it."""
    shared: bool
    """It leaves no samples for the certificate."""
    is_mean_period: bool = False
    """Otherwise the lines are mostly noise, and a fit on them says little."""


def from_periods(draft: Settings, heads: Sequence[Survey], first: int) -> Evidence:
    """From a survey of each regime, whose periods count from the sample `first`."""
    if not all(head.u[:, 1:].any() for head in heads):
        raise Uncertified("no frequency of the input stands out from its noise")
    return Evidence(
        [probed_lines(draft, head) for head in heads],
        f"the mean of {min(head.periods for head in heads)} periods",
        first + draft.period * max(head.end for head in heads),
        any(head.shared for head in heads),
        is_mean_period=True,
    )


def from_samples(
    draft: Settings, regimes: Sequence[Signals], fixed: Mapping[str, Any], thorough: bool = False
) -> Evidence:
    """From the record once for each regime, with the others' samples bad.

    If `thorough`, it takes the whole record.
    """
    leads = [None if thorough else _leading(signals) for signals in regimes]
    lines = []
    for signals, lead in zip(regimes, leads, strict=True):
        if len(present := np.flatnonzero(signals.present[:lead])) < 4:
            raise Uncertified("hardly any samples are free of bad or missing values")
        read = signals.part(Stretch(present[0], present[-1] + 1))
        if read.samples > _MOST_SAMPLES:
            read = _busiest(read)
        lines += [ordinary_lines(draft, spectra, fixed) for spectra in Spectra.of(read)]
    end = max(lead or regimes[0].samples for lead in leads)
    source = f"the first {span(end, draft.sample_rate)}" if all(leads) else "the record"
    return Evidence(lines, source, end, not all(leads))


def _outside_steps(signals: Signals) -> Array:
    return steps(signals.r if signals.r.shape[1] else signals.u)


def _leading(signals: Signals) -> int | None:
    """How many samples choose the model, or None if the record cannot spare any."""
    changes, length = _outside_steps(signals), part_length(signals.samples)
    energies = move_energies(changes)
    parts = int(np.argmax(energies.cumsum() >= _LEADING_SHARE * energies.sum())) + 2
    enough = _ENOUGH_SAMPLES // length
    if enough < parts and count_moves(energies[:enough]) >= 2 * _LEAST_MOVES:
        parts = enough
    lead = parts * length
    if count_moves(energies[:parts]) < _LEAST_MOVES or lead < _LEAST_SAMPLES:
        return None
    unlike = abs(np.log(_briskness(changes[:lead]) / _briskness(changes))).max()
    return lead if unlike < np.log(_UNLIKE) else None


def _briskness(changes: Array) -> Array:
    """For each channel, about the mean square of its frequency. The start of a sweep has little of it."""
    result: Array = (energy(np.diff(changes, axis=0).T) + TINY) / (energy(changes.T) + TINY)
    return result


def _busiest(signals: Signals) -> Signals:
    length = part_length(signals.samples)
    within = np.convolve(
        move_energies(_outside_steps(signals)), np.hanning(_MOST_SAMPLES // length) ** 0.25, "valid"
    )
    start = int(within.argmax()) * length
    return signals.part(Stretch(start, start + _MOST_SAMPLES))
