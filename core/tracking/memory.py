"""The memory that a tracker may take, from its settings alone. The tests hold it to what trackers do take."""

from typing import NamedTuple

from ..settings import Settings

_FLOAT = 8
_OBJECTS_PER_STREAM, _OBJECTS_PER_OUTPUT = 16_000, 20_000
"""Bytes of Python objects and small arrays."""
_MOST_MATRIX_ENTRIES = 2**22
"""A window merges its matrices A so that they have no more entries in all."""
_PERIODIC_MATRICES = 200
"""With a periodic input and no instrument, it keeps no more than this many of them."""
_RECENT_SAMPLES = 4096
"""Without a probe, it keeps about this many to test for feedback and to plot."""
_BATCH_VALUES = 2**18
"""About what one step through a long input holds of its samples."""


class Footprint(NamedTuple):
    """Upper estimates in bytes, for one regime and for an input that is noisy."""

    held: int
    working: int
    """More for a moment, while it computes or takes a snapshot."""
    stored: int
    """A snapshot."""


def footprint(settings: Settings) -> Footprint:
    period, n, outputs = settings.period, settings.parameters, settings.outputs
    probe_only = settings.periodic and not settings.instruments
    signals = settings.inputs + outputs + settings.instruments
    rows = settings.capacity * 5 // 4 + 32
    matrices = min(rows, _PERIODIC_MATRICES) if probe_only else rows
    matrix_entries = min(matrices * n * n, max(_MOST_MATRIX_ENTRIES, 4 * n * n) * 3 // 2)
    learning = 66 * period if probe_only else 0  # an exact input needs no matrices, but keeps this longer
    window = rows * (n + 7 + settings.inputs) + max(matrix_entries, learning)
    flips = 420 * n
    mean_output = 20 * period
    fitted = settings.process or settings.controller or settings.reference
    regressors = (4 if fitted else 2) * n * period + 4 * n * n
    recent_samples = (
        82 * settings.inputs * period if probe_only else signals * (10 * period + _RECENT_SAMPLES)
    )
    stored = outputs * (window + flips + mean_output) + recent_samples + _second_try(settings, probe_only)
    held = stored + 2 * outputs * regressors
    working = 3 * stored + 4 * regressors + 16 * max(signals * period, _BATCH_VALUES)
    objects = _OBJECTS_PER_STREAM + outputs * _OBJECTS_PER_OUTPUT
    return Footprint(_FLOAT * held + objects, _FLOAT * working, _FLOAT * stored)


def _second_try(settings: Settings, probe_only: bool) -> int:
    """The values in the window and the record of a second model, while one is learned."""
    rows, n = settings.baseline * 3 // 2, settings.parameters
    # With a probe, the first model has merged enough of its matrices by then to make room for half.
    matrix_entries = min(rows * n * n // (2 if probe_only else 1), max(_MOST_MATRIX_ENTRIES, 4 * n * n))
    signals = settings.inputs + settings.outputs + settings.instruments
    record = 0 if probe_only else 2 * signals * (settings.baseline * settings.period + _RECENT_SAMPLES)
    return settings.outputs * (rows * (n + 7 + settings.inputs) + matrix_entries) + record
