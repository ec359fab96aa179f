"""The statistics of one block of an input that need not repeat.

u, y and r pass through one whitener: a difference, less what its own past predicts of the noise. The basis
filters then turn u into the regressors Φ, and the part of u that r predicts into the instrument Z.
"""

from typing import NamedTuple

from ..arrays import TINY, Array
from ..compiled import (
    Matrices,
    Matrix,
    Shared,
    Vector,
    add,
    add_rows,
    average,
    copy,
    dot,
    fill,
    step,
)
from ..excitation.framing import Fate, Periods
from ..excitation.matching import all_sound, is_still
from ..model.filters import Filters, rest, run
from .outliers import GROSS, HARMFUL, OutlierScreen, follow_median, is_outlier, weight_of
from .window import INFORMATION, INPUT_LEVELS, LEVEL, MISFIT, NOISE, PERIOD

PREDICTOR_TERMS = 8
"""Laguerre terms in the whitener, and in the filter from r to u."""
_VISIBLE, _FAINT = 10.0, 0.05
"""A block with too little information is still used if its response has that many times a sample's
noise energy, and it has that share of the least information."""
IDLE_MARGIN = 1.3
"""Residual energy beyond this many times that of idle blocks comes from the excitation: it is misfit."""
_OFTEN_IDLE, _IDLE_MEMORY = 0.25, 128
"""The noise level of idle blocks is trusted while they are that share of about that many of the latest."""
_FROZEN_SAMPLES = 64
"""A noisy sensor that repeats one value for this long is frozen."""
_EXPECTED_MOVE = 25.0
"""So is a coarse one, while the model's output has this many times the noise's energy."""
_LARGEST_CHANGE = 16.0
"""A residual up to this many times the modelled output's energy may be a change of plant, and no outlier."""
_LARGEST_MOVE = 25.0
"""That holds up to this many times the usual energy: beyond it the wild sample may be in u."""
_UPSET, _MISFIT_ALLOWED = 2.0, 0.1
"""A block holds an upset if its residual has that many times the usual energy, plus that share of the
response."""


class BlockMemory(Shared):
    next_number: int
    settled_samples: int
    still_samples: int
    last_output: float
    stood_in: bool
    idle_noise: float
    idle_share: float
    discount: float
    weight: float
    unexplained: float


class BlockMeter(Shared):
    """All that one output needs to turn blocks into statistics."""

    theta_map: Matrix
    whitener_weights: Vector
    instrument_weights: Matrices
    """(inputs, instruments, 1 + PREDICTOR_TERMS). With no instruments, u is its own."""
    differences: bool
    integrating: bool
    settling_samples: int
    least_information: float
    distortion: float
    """A large move counts for less, by the residual that it brings with it."""
    may_rest: bool
    """The sensor is coarse or free of noise, so that it can repeat a value for long."""

    model: Vector
    """The latest estimate of x."""

    latest: Vector
    """The latest sample of each input, the output and each instrument; last, the output's latest step."""
    whitener: Filters
    predictor: Filters
    """Of u from r."""
    basis: Filters
    """For each input, and then for its instrument."""
    memory: BlockMemory
    screen: OutlierScreen


class Workspace(NamedTuple):
    white: Array
    """(signals, T), and one more row for whatever a filter uses up."""
    terms: Array
    """(PREDICTOR_TERMS or parameters, T)."""
    regressors: Array
    """Φ for x, (rank, T)."""
    instrument: Array
    predicted: Array
    """(inputs, T)."""
    modelled: Array
    """The model's whitened output."""
    one_sample: Array
    """(PREDICTOR_TERMS, 1)."""
    saved: Array
    """The state of the output's whitener before this block."""


@step
def measure_block(
    meter: BlockMeter, periods: Periods, row: int, output: int, work: Workspace, notes: Array
) -> int:
    """Fill in one block's Φ, Z, whitened output and notes, and return its fate."""
    memory, samples = meter.memory, periods.samples[row]
    inputs, instruments = meter.instrument_weights.shape[:2]
    y, r = samples[inputs + output], samples[len(samples) - instruments :]
    if not (all_sound(samples[:inputs]) and all_sound(r)):
        return Fate.BAD_INPUT.value
    if periods.number[row] != memory.next_number:
        _start_afresh(meter, samples[:inputs], r)
    memory.next_number = periods.number[row] + 1

    for channel in range(inputs):
        notes[INPUT_LEVELS + channel] = average(samples[channel])
        _whiten(meter, channel, samples[channel], work)
    for channel in range(instruments):
        _whiten(meter, inputs + 1 + channel, r[channel], work)
    _regress(meter, work.white, 0, work, work.regressors)
    if instruments:
        _predict_input(meter, work)
        _regress(meter, work.predicted, inputs, work, work.instrument)
    fill(work.modelled, 0.0)
    add_rows(work.regressors, meter.model, 1.0, work.modelled)

    if not all_sound(samples[inputs + output : inputs + output + 1]):
        _stand_in(meter, y, work, False)
        return Fate.BAD_OUTPUT.value
    memory.still_samples = memory.still_samples + len(y) if is_still(y) and y[0] == memory.last_output else 0
    notes[PERIOD] = periods.number[row]
    notes[LEVEL] = (y[-1] - memory.last_output) / len(y) if meter.integrating else average(y)
    memory.last_output = y[-1]
    if memory.settled_samples < meter.settling_samples:
        memory.settled_samples += len(y)
        _stand_in(meter, y, work, True)
        return Fate.SETTLING.value

    _save_output_state(meter, work.saved)
    _whiten(meter, inputs, y, work)
    fate = _judge(meter, work, notes)
    if fate < Fate.OUTLIER.value:
        memory.stood_in = False
    elif (
        fate == Fate.OUTLIER.value
        and dot(work.modelled, work.modelled) * memory.discount > HARMFUL * notes[NOISE]
    ):
        memory.next_number = -1  # the wild sample is in u, and so in every filter
    else:
        _restore_output_state(meter, work.saved)
        # A second outlier in a row is no spike: the output has another level.
        _stand_in(meter, y, work, memory.stood_in and fate == Fate.OUTLIER.value)
    return fate


@step
def _stand_in(meter: BlockMeter, y: Array, work: Workspace, take_level: bool) -> None:
    """Give the output's whitener what the model expects in place of y, so that it can go on after this block.

    With `take_level` it goes on from the level of y, and for an integrator from its slope.
    """
    meter.memory.stood_in = True
    if not meter.differences:
        return
    signal, length, feed = len(meter.instrument_weights), len(y), work.white[-1, :1]
    level, slope, mean, trend = meter.latest[signal], meter.latest[-1], 0.0, 0.0
    for t in range(length):
        run(meter.whitener, signal, feed, work.one_sample)
        change = work.modelled[t]
        for term in range(PREDICTOR_TERMS):
            change += meter.whitener_weights[term] * work.one_sample[term, 0]
        meter.whitener.delayed[signal, 0] = change
        slope = slope + change if meter.integrating else change
        level += slope
        mean += (y[t] - level) / length
        trend += (y[t] - level) * (t - (length - 1) / 2) * 12 / (length * (length**2 - 1))
    if take_level and meter.integrating:
        level, slope = level + mean + trend * (length - 1) / 2, slope + trend
    elif take_level:
        level += mean
    meter.latest[signal], meter.latest[-1] = level, slope


@step
def _save_output_state(meter: BlockMeter, saved: Array) -> None:
    signal = len(meter.instrument_weights)
    for term in range(PREDICTOR_TERMS):
        saved[term] = meter.whitener.states[signal, term, 0]
    saved[-3], saved[-2], saved[-1] = (
        meter.whitener.delayed[signal, 0],
        meter.latest[signal],
        meter.latest[-1],
    )


@step
def _restore_output_state(meter: BlockMeter, saved: Array) -> None:
    signal = len(meter.instrument_weights)
    for term in range(PREDICTOR_TERMS):
        meter.whitener.states[signal, term, 0] = saved[term]
    meter.whitener.delayed[signal, 0], meter.latest[signal], meter.latest[-1] = (
        saved[-3],
        saved[-2],
        saved[-1],
    )


@step
def _start_afresh(meter: BlockMeter, u: Array, r: Array) -> None:
    """After a gap the best guess at the past is that all was at rest."""
    rest(meter.whitener)
    rest(meter.predictor)
    rest(meter.basis)
    for channel in range(len(u)):
        meter.latest[channel] = u[channel, 0]
    meter.latest[len(u)] = 0.0
    for channel in range(len(r)):
        meter.latest[len(u) + 1 + channel] = r[channel, 0]
    meter.latest[-1] = 0.0
    meter.memory.settled_samples = 0


@step
def _whiten(meter: BlockMeter, signal: int, samples: Array, work: Workspace) -> None:
    white, feed = work.white[signal], work.white[-1]
    copy(samples, white)
    if not meter.differences:
        return
    _difference(white, meter.latest[signal:])
    if meter.integrating and signal == len(meter.instrument_weights):
        _difference(white, meter.latest[-1:])
    copy(white, feed)
    run(meter.whitener, signal, feed, work.terms[:PREDICTOR_TERMS])
    add_rows(work.terms, meter.whitener_weights, -1.0, white)


@step
def _difference(samples: Array, latest: Array) -> None:
    before = latest[0]
    for t in range(len(samples)):
        samples[t], before = samples[t] - before, samples[t]
    latest[0] = before


@step
def _predict_input(meter: BlockMeter, work: Workspace) -> None:
    inputs, instruments = meter.instrument_weights.shape[:2]
    feed = work.white[-1]
    for channel in range(inputs):
        fill(work.predicted[channel], 0.0)
    for source in range(instruments):
        r = work.white[inputs + 1 + source]
        copy(r, feed)
        run(meter.predictor, source, feed, work.terms[:PREDICTOR_TERMS])
        for channel in range(inputs):
            weights = meter.instrument_weights[channel, source]
            add(r, weights[0], work.predicted[channel])
            add_rows(work.terms, weights[1:], 1.0, work.predicted[channel])


@step
def _regress(meter: BlockMeter, signals: Array, first_chain: int, work: Workspace, rows: Array) -> None:
    """The basis filters on one signal for each input, combined into the regressors of x."""
    inputs, feed = len(meter.instrument_weights), work.white[-1]
    order = len(meter.theta_map) // inputs
    for channel in range(inputs):
        copy(signals[channel], feed)
        run(meter.basis, first_chain + channel, feed, work.terms[channel * order : (channel + 1) * order])
    # `multiply` overtakes this from about 50 terms, and a process loop has about 10.
    for direction in range(len(rows)):
        fill(rows[direction], 0.0)
        add_rows(work.terms, meter.theta_map[:, direction], 1.0, rows[direction])


@step
def _judge(meter: BlockMeter, work: Workspace, notes: Array) -> int:
    """Note the block's information, noise and misfit, and decide its fate."""
    memory, screen, rank = meter.memory, meter.screen, len(meter.model)
    y, residual, excited = work.white[len(meter.instrument_weights)], work.white[-1], work.terms[0]
    copy(y, residual)
    add(work.modelled, -1.0, residual)
    fill(excited, 0.0)
    add_rows(work.instrument, meter.model, 1.0, excited)
    information = 0.0
    for direction in range(rank):
        information += dot(work.instrument[direction], work.instrument[direction]) / rank
    # The discount depends on the instrument alone. From here on each energy is as the estimate counts it.
    memory.discount = discount = 1 / (1 + meter.distortion * information)
    noise, response = discount * dot(residual, residual), discount * dot(excited, excited)
    information, length = discount * information, len(y)
    notes[INFORMATION], notes[NOISE] = information, noise
    memory.unexplained = noise - discount * _explained_by_a_change(residual, work.modelled, work.terms[1])
    notes[MISFIT] = noise - discount * IDLE_MARGIN * memory.idle_noise if is_often_idle(meter) else 0.0

    should_move = response > _EXPECTED_MOVE * screen.usual and information > meter.least_information
    if memory.still_samples >= _FROZEN_SAMPLES and (should_move or not meter.may_rest):
        return Fate.FROZEN.value
    peak = 0.0
    if noise > GROSS * screen.usual:
        for t in range(length):
            peak = max(peak, discount * residual[t] ** 2)
    usual_response = dot(meter.model, meter.model)
    change = _LARGEST_CHANGE * min(response, _LARGEST_MOVE * usual_response)
    if is_outlier(screen, noise, usual_response + change / HARMFUL, peak, length):
        return Fate.OUTLIER.value
    visible = response * length > _VISIBLE * screen.usual and information > _FAINT * meter.least_information
    if information > meter.least_information or visible:
        memory.idle_share -= memory.idle_share / _IDLE_MEMORY
        memory.weight = weight_of(noise, _UPSET * screen.usual + _MISFIT_ALLOWED * response)
        return Fate.USED.value
    memory.idle_noise = follow_median(memory.idle_noise, noise)
    memory.idle_share += (1 - memory.idle_share) / _IDLE_MEMORY
    return Fate.IDLE.value


@step
def _explained_by_a_change(residual: Array, modelled: Array, slope: Array) -> float:
    """The residual's energy along the modelled output and along its slope, as a change of gain or lag
    leaves it."""
    for t in range(len(slope)):
        slope[t] = modelled[min(t + 1, len(slope) - 1)] - modelled[max(t - 1, 0)]
    size = dot(modelled, modelled) + TINY
    add(modelled, -dot(slope, modelled) / size, slope)
    return dot(residual, modelled) ** 2 / size + dot(residual, slope) ** 2 / (dot(slope, slope) + TINY)


@step
def is_often_idle(meter: BlockMeter) -> bool:
    """Then the idle blocks show the noise, and the others the misfit beside it."""
    return bool(meter.memory.idle_share > _OFTEN_IDLE)
