"""Decide, period by period, whether the probe is still in the input, and at what phase.

The shape of u is no test of that: under feedback it depends on the plant. A change of plant leaves the
probe's lines where they are, and turns neighbouring lines by about the same angle. Another probe does not.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..arrays import TINY, Array, energy
from ..compiled import Matrix, Shared, Vector, average, kernel, step
from ..model.spectrum import flat, to_spectrum
from .framing import LARGEST_SAMPLE, Fate, Periods
from .nominal import EXACT, varies

QUIETEST = 0.4
"""Below this share of its size in both u and y, the probe counts as gone. A loop alone shrinks only one."""
_VANISHED = 0.1
"""Below this share in u it is gone whatever y does."""
_ALIKE = 0.8
"""A period that correlates this well with the nominal input needs no closer look."""
_NEAREST = 0.5
"""Nor does one that does so between two whole shifts, as under a slipping clock, and this well at the present
one. Half a sample leaves a probe of all frequencies 0.64."""
_LOUD_ENOUGH = 1.5 * QUIETEST
CLEAN = 1e-4
"""Where less than this share of u's energy strays, a sudden rise is a flaw and not the plant's noise."""
_SUDDEN = 16.0
_LEAST_STRAY = 1e-6
_CLEARLY_BETTER = 0.2
"""A jump of phase must gain this much correlation. Following every small gain would fit the noise."""
_STRONG = 0.1
"""Lines above this share of the strongest one's amplitude are those by which the probe is known."""
_FEW_LINES = 4
"""With fewer, any phases could be the work of the loop, and only the size tells."""
_CHANCE = 7.0
"""Random phases on L lines agree better than √(_CHANCE / L) about once in a hundred periods."""


class Phase(Shared):
    shift: int
    stray: float
    """The share of the latest period's energy that was not the nominal input."""
    usual_stray: float


class Probe(Shared):
    """The nominal input, and where the generator stands in it."""

    wave: Matrix
    """(inputs, T)."""
    swing: Matrix
    """(inputs, 2T): the wave less its mean, twice over, so that any shift of it is one slice."""
    energies: Vector
    """Of one period of `swing`; zero for a constant input."""
    output_sizes: Vector
    """Each output's RMS on the probe's lines."""
    phase: Phase

    @classmethod
    def of(cls, wave: Array, output_sizes: Array, shift: int, usual_stray: float) -> Self:
        swing = wave - wave.mean(axis=1, keepdims=True)
        return cls(
            wave=wave.copy(),
            swing=np.tile(swing, 2),
            energies=np.where(varies(wave), energy(swing), 0.0),
            output_sizes=output_sizes.copy(),
            phase=Phase(shift=shift, usual_stray=usual_stray),
        )


class Sighting(NamedTuple):
    """What a close look finds in one period."""

    fate: Fate
    size: float
    """Of the input on the probe's lines, as a share of the nominal."""


def strong_lines(swing: Array) -> Array:
    """For each input and bin, the weight of its evidence: the amplitude, or 0 off the strong lines."""
    amplitudes = abs(to_spectrum(swing))
    return np.where(amplitudes > _STRONG * amplitudes.max(axis=1, keepdims=True), amplitudes, 0)


def sizes_on_lines(waves: Array, lines: Array) -> Array:
    """The length of each row's part on the lines of any input."""
    result: Array = np.sqrt(energy(flat(to_spectrum(waves).compress(lines.any(axis=0), axis=-1))))
    return result


def look_closely(probe: Probe, period: Periods) -> Sighting:
    """Judge one period that `follow` stopped at, and fill in its phase and its fates."""
    inputs, length = probe.wave.shape
    moving = probe.energies > 0
    swing, u = probe.swing[moving, :length], period.samples[0, :inputs][moving]
    weights, nominal = strong_lines(swing), to_spectrum(swing)
    measured = to_spectrum(u - u.mean(axis=1, keepdims=True))
    size = min(
        float(np.median(abs(found[on > 0] / wanted[on > 0])))
        for found, wanted, on in zip(measured, nominal, weights, strict=True)
    )

    turns = measured * nominal.conj()
    turns *= weights / weights.sum(axis=1, keepdims=True) / (abs(turns) + TINY)
    agreements = np.fft.irfft(turns, length) * (length / 2)
    overall = agreements.mean(axis=0)
    best, shift = int(overall.argmax()), int(probe.phase.shift)
    clean = probe.phase.usual_stray < CLEAN
    if overall[best] > overall[shift] + (1e-12 if clean else _CLEARLY_BETTER):
        shift = best
    turns *= np.exp(2j * np.pi * np.arange(turns.shape[1]) * best / length)
    same = all(
        _same_probe(line[on > 0], float(peak))
        for line, on, peak in zip(turns, weights, agreements[:, best], strict=True)
    )

    y = period.samples[0, inputs : inputs + len(probe.output_sizes)]
    output_size = np.nan_to_num(sizes_on_lines(y, weights) / (probe.output_sizes + TINY)).max()
    if not same or size < _VANISHED or max(size, output_size) < QUIETEST:
        period.fates[0] = Fate.NO_PROBE
        return Sighting(Fate.NO_PROBE, size)
    probe.phase.shift = shift
    if follow(probe, period, True):
        return Sighting(Fate.USED, size)
    period.fates[0] = Fate.GLITCH
    return Sighting(Fate.GLITCH, size)


def _same_probe(turns: Array, agreement: float) -> bool:
    """From each line's turn against the nominal input, with lengths that add up to 1."""
    weights = abs(turns)
    lines = 1 / (float(weights @ weights) + TINY)
    smoothness = float(abs(np.vdot(turns[:-1], turns[1:])) / (weights[:-1] @ weights[1:] + TINY))
    return lines < _FEW_LINES or max(agreement, smoothness) > min(math.sqrt(_CHANCE / lines), _ALIKE)


@kernel
def follow(probe: Probe, periods: Periods, vouched: bool) -> int:
    """Fill in the phase and the fates of the leading periods that plainly hold the probe; return how many.

    With `vouched`, a close look has found the probe, and only a flaw in the input stops a period.
    """
    inputs, length = probe.wave.shape
    phase = probe.phase
    for row in range(len(periods.number)):
        samples, fates = periods.samples[row], periods.fates[row]
        shift = phase.shift
        if _equals(probe, samples, shift):
            periods.exact[row], phase.stray = True, 0.0
        elif not all_sound(samples[:inputs]):
            fill_fates(fates, Fate.BAD_INPUT)
            continue
        else:
            likeness, between, size, neighbour = _compare(probe, samples, shift)
            usual, stray = max(phase.stray, phase.usual_stray), 1 - likeness * abs(likeness)
            flawed = is_flaw(stray, usual)
            plain = likeness > _ALIKE or (likeness > _NEAREST and between > _ALIKE)
            if not vouched and (flawed or not plain or size < _LOUD_ENOUGH):
                return row
            phase.stray = stray
            if flawed:
                return row
            # A slipping clock is followed from the next period on, so that no period's noise picks its
            # own instrument.
            phase.shift = (shift + neighbour) % length
        periods.shift[row] = shift
        for output in range(len(fates)):
            fates[output] = _output_fate(samples[inputs + output])
    return len(periods.number)


@step
def is_flaw(stray: float, usual: float) -> bool:
    return usual < CLEAN and stray > _SUDDEN * usual + _LEAST_STRAY


@step
def all_sound(rows: Array) -> bool:
    bad = 0
    for row in range(len(rows)):
        for t in range(rows.shape[1]):
            bad += not abs(rows[row, t]) < LARGEST_SAMPLE
    return bad == 0


@step
def is_still(wave: Array) -> bool:
    for t in range(1, len(wave)):  # noqa: SIM110
        if abs(wave[t] - wave[0]) > 1e-13 * abs(wave[0]):
            return False
    return True


@step
def fill_fates(fates: Array, fate: Fate) -> None:
    for output in range(len(fates)):
        fates[output] = fate.value


@step
def _output_fate(y: Array) -> int:
    bad = 0
    for t in range(len(y)):
        bad += not abs(y[t]) < LARGEST_SAMPLE
    if bad:
        return Fate.BAD_OUTPUT.value
    return Fate.FROZEN.value if is_still(y) else Fate.USED.value


@step
def _equals(probe: Probe, samples: Array, shift: int) -> bool:
    inputs, length = probe.wave.shape
    for channel in range(inputs):
        level = probe.wave[channel, 0] - probe.swing[channel, 0]
        swing, u, stray = probe.swing[channel, length - shift :], samples[channel], 0.0
        for t in range(length):
            stray += (u[t] - level - swing[t]) ** 2
        if not stray <= EXACT**2 * probe.energies[channel] + 1e-28 * length * level**2:
            return False
    return True


@step
def _compare(probe: Probe, samples: Array, shift: int) -> tuple[float, float, float, int]:
    """For the worst input: its correlation with the nominal, the same for the best blend with the next
    shift, and its size. Last, the step of shift that would gain."""
    inputs, length = probe.wave.shape
    likeness, between, size, earlier, later = 1.0, 1.0, math.inf, 0.0, 0.0
    for channel in range(inputs):
        nominal = probe.energies[channel]
        if nominal > 0:
            u, swing, level = samples[channel], probe.swing[channel], average(samples[channel])
            at = swing[length - shift :]
            ahead, behind = swing[(length - shift + 1) % length :], swing[length - shift - 1 :]
            own = product = product_ahead = product_behind = overlap = 0.0
            for t in range(length):
                value = u[t] - level
                own += value * value
                product += value * at[t]
                product_ahead += value * ahead[t]
                product_behind += value * behind[t]
                overlap += at[t] * ahead[t] / nominal
            # The next shift, less what it shares with the present one.
            gained = max(max(product_ahead, product_behind) - overlap * product, 0.0)
            blended = math.sqrt(product**2 + gained**2 / (1 - overlap**2 + EXACT))
            scale = math.sqrt(own * nominal + TINY)
            likeness, between = min(likeness, product / scale), min(between, blended / scale)
            size = min(size, blended / nominal)
            earlier += (product_ahead - product) / nominal
            later += (product_behind - product) / nominal
    return likeness, between, size, 0 if max(earlier, later) <= 0 else 1 if later > earlier else -1
