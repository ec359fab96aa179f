"""A recording that has been read and checked, ready to be played."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...protocol.regimes import Regime
from .cells import Floats
from .sampling import Sampling

_BLOCK_VALUES = 1 << 19


class Block(NamedTuple):
    """Consecutive samples of one regime, a row each. NaN is a bad sample."""

    k: int
    """The index of the first. It jumps over missed samples and pauses."""
    u: Floats
    y: Floats
    r: Floats | None
    regime: Regime | None
    after_pause: bool
    """It begins a new run, so the jump in `k` is no loss of data."""


@dataclass(frozen=True)
class Recording:
    inputs: Sequence[str]
    outputs: Sequence[str]
    instruments: Sequence[str]
    """The names of r."""
    sample_rate: float | None
    period: int | None
    """Where the file states it."""
    start: float | None
    """The Unix time of the first sample, where the file tells it."""
    utc_offset: float
    """The seconds by which the file's own clock is ahead of UTC, at its start."""
    notes: Sequence[str]
    """All that was left out, repaired or assumed."""
    columns: Sequence[Floats]
    """Inputs, outputs and r, with a value for each sample that is present. Long ones lie on disk."""
    changes: Sequence[tuple[int, Regime]]
    """Each row from which a new regime holds."""
    sampling: Sampling

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    @property
    def samples(self) -> int:
        """From the first sample to the last, the missed ones and the pauses included."""
        return self.rows + int(self.sampling.missed.sum())

    @property
    def regimes(self) -> list[Regime]:
        """In the order in which they first occur."""
        return list(dict.fromkeys(regime for _, regime in self.changes))

    @property
    def pauses(self) -> list[tuple[int, int]]:
        """For each pause between two runs, the index of the sample after it, and its length in samples."""
        gaps, missed, which = self.sampling.gaps, self.sampling.missed, self.sampling.pauses(self.rows)
        return list(zip((gaps + np.cumsum(missed))[which].tolist(), missed[which].tolist(), strict=True))

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """The whole record, at most `size` samples at a time."""
        size = size or _BLOCK_VALUES // len(self.columns)
        missed = dict(zip(self.sampling.gaps.tolist(), self.sampling.missed.tolist(), strict=True))
        changes, resumed, shift, regime = dict(self.changes), dict(self.pauses), 0, None
        for first, last in pairwise(sorted({0, *missed, *changes, self.rows})):
            shift, regime = shift + missed.get(first, 0), changes.get(first, regime)
            for row in range(first, last, size):
                values = np.column_stack([column[row : min(row + size, last)] for column in self.columns])
                values[np.isinf(values)] = np.nan
                yield Block(row + shift, *self._split(values), regime, row + shift in resumed)

    def _split(self, values: Floats) -> tuple[Floats, Floats, Floats | None]:
        inputs, measured = len(self.inputs), len(self.inputs) + len(self.outputs)
        return (
            values[:, :inputs],
            values[:, inputs:measured],
            values[:, measured:] if self.instruments else None,
        )
