"""The statistics of one period under a periodic probe.

The output and the regressors lose their mean and their ramp alike, so that removing them biases nothing. The
ramp is measured from the end of one period to the end of the next, where whatever repeats cancels.
"""

from ..arrays import Array
from ..compiled import (
    Matrix,
    Shared,
    Vector,
    add,
    add_rows,
    apply,
    average,
    copy,
    dot,
    fill,
    multiply,
    squared_distance,
    step,
)
from ..excitation.framing import Fate, Periods
from ..model.filters import Filters, rest, run
from .outliers import GROSS, OutlierScreen, follow_median, is_outlier, peak_of, weight_of
from .window import INFORMATION, INPUT_LEVELS, LEVEL, MISFIT, NOISE, PERIOD

_REPEATS = 0.125
"""A gross period that differs from the one before by less than this share is the plant, and no outlier."""
_RECENT_SHARE = 0.45
_UPSET = 4.0
"""A period holds an upset if its estimate has jumped by this many times the usual squared step."""


class PeriodMemory(Shared):
    next_number: int
    shift: int
    filters_running: bool
    exact_in_a_row: int
    has_ends: bool
    has_previous: bool
    usual_step: float
    weight: float


class PeriodMeter(Shared):
    """All that one output needs to turn periods into statistics."""

    instrument: Matrix
    """Z, (rank, T)."""
    theta_map: Matrix
    wave: Matrix
    """The nominal input."""
    ramp: Vector
    """With no mean, and rising by 1 in a period."""
    removes_ramps: bool
    integrating: bool
    discounts_upsets: bool
    """The noise is that of a load, whose steps would otherwise decide the region's size."""
    end_samples: int
    """A period's end is the mean of this many samples: all under white noise, few under a wandering load."""
    settling_periods: int
    """After this many the filters have forgotten their start."""

    model: Vector
    """The latest estimate of x."""
    theta: Vector
    modelled: Vector
    """Its response to the nominal input."""

    filters: Filters
    levels: Vector
    """Per input, what is taken off before it is filtered."""
    integrals: Vector
    ends: Vector
    """Of the period before: for each regressor, and last for the output."""
    rises: Vector
    """From the end before that."""
    previous: Vector
    """The latest output that was used, as it would have been under the nominal input."""
    previous_x: Vector
    recent: Vector
    """The same, averaged over the last three or four."""
    suspect: Vector
    """The latest that was an outlier."""
    memory: PeriodMemory
    screen: OutlierScreen


@step
def measure_period(
    meter: PeriodMeter,
    periods: Periods,
    row: int,
    output: int,
    work: Array,
    products: Array,
    b: Array,
    a: Array,
    notes: Array,
) -> bool:
    """Fill in one period's b, A and notes, and return whether A was needed. It may be marked an outlier.

    `work` is (2, parameters + 2, T), and `products` (rank, parameters).
    """
    memory, samples, terms = meter.memory, periods.samples[row], len(meter.theta)
    inputs, length = meter.wave.shape
    follows = periods.number[row] == memory.next_number
    filtered = pass_input(meter, periods, row, work)
    raw, aligned, referred = work[0], work[1], work[1, terms]
    copy(samples[inputs + output], raw[terms])

    # The end of an outlier is not to be trusted, and the ramp before it has probably gone on.
    fresh_rise = follows and memory.has_ends and meter.screen.in_a_row != 1
    for signal in range(0 if filtered else terms, terms + 1):
        level = 0.0
        if meter.removes_ramps:
            level, end = average(raw[signal]), average(raw[signal, length - meter.end_samples :])
            if fresh_rise:
                meter.rises[signal] = end - meter.ends[signal]
            meter.ends[signal] = end
        _align(raw[signal], level, meter.rises[signal], meter.ramp, periods.shift[row], aligned[signal])
    memory.has_ends = True

    x = work[0, terms + 1, : len(b)]
    apply(meter.instrument, 0, referred, b)
    copy(b, x)
    if filtered:
        add_rows(aligned, meter.theta, -1.0, referred)
        add(meter.modelled, 1.0, referred)
        multiply(meter.instrument, aligned[:terms].T, products)
        multiply(products, meter.theta_map, a)
        for direction in range(len(b)):
            x[direction] += meter.model[direction] - dot(a[direction], meter.model)

    notes[PERIOD] = periods.number[row]
    notes[LEVEL] = meter.rises[terms] / length if meter.integrating else average(samples[inputs + output])
    for channel in range(inputs):
        notes[INPUT_LEVELS + channel] = average(samples[channel])
    if not _compare_with_previous(meter, referred, x, notes):
        periods.fates[row, output] = Fate.OUTLIER.value
    return filtered


@step
def pass_input(meter: PeriodMeter, periods: Periods, row: int, work: Array) -> bool:
    """Run one period's input through the filters into `work[0]`, unless they would give the nominal Φ."""
    memory, samples, terms = meter.memory, periods.samples[row], len(meter.theta)
    inputs, length = meter.wave.shape
    follows = periods.number[row] == memory.next_number
    was_exact, shift = follows and memory.exact_in_a_row > 0, memory.shift
    memory.next_number, memory.shift = periods.number[row] + 1, periods.shift[row]
    memory.filters_running &= follows
    exact_before = memory.exact_in_a_row if follows else 0
    memory.exact_in_a_row = exact_before + 1 if periods.exact[row] else 0
    if periods.exact[row] and (not memory.filters_running or memory.exact_in_a_row > meter.settling_periods):
        memory.filters_running = False
        memory.has_ends &= shift == memory.shift
        fill(meter.rises[:terms], 0.0)
        return False
    if not memory.filters_running:
        # Their past is known if it was nominal. Otherwise this period is the best guess at it.
        past = work[1]
        for channel in range(inputs):
            if was_exact:
                _align(meter.wave[channel], 0.0, 0.0, meter.ramp, (length - shift) % length, past[channel])
            else:
                copy(samples[channel], past[channel])
        _settle(meter, past, work[0])
        memory.filters_running = True
        memory.has_ends &= was_exact
    _filter(meter, samples, work[0])
    return True


@step
def _settle(meter: PeriodMeter, u: Array, terms: Array) -> None:
    """Bring the filters to their steady state under a period that repeats."""
    rest(meter.filters)
    for channel in range(len(meter.levels)):
        meter.levels[channel] = average(u[channel]) if meter.removes_ramps else 0.0
        meter.integrals[channel] = 0.0
    for _ in range(meter.settling_periods):
        _filter(meter, u, terms)
    for term in range(len(meter.theta)):
        meter.ends[term] = average(terms[term, terms.shape[1] - meter.end_samples :])


@step
def _filter(meter: PeriodMeter, u: Array, terms: Array) -> None:
    inputs, feed = len(meter.levels), terms[len(meter.theta)]
    order = len(meter.theta) // inputs
    for channel in range(inputs):
        for t in range(len(feed)):
            feed[t] = u[channel, t] - meter.levels[channel]
        if meter.integrating:
            for t in range(len(feed)):
                meter.integrals[channel] += feed[t]
                feed[t] = meter.integrals[channel]
        run(meter.filters, channel, feed, terms[channel * order : (channel + 1) * order])


@step
def _align(wave: Array, level: float, rise: float, ramp: Array, shift: int, aligned: Array) -> None:
    """Take off the level and a ramp that rises by `rise` a period, and move the rest `shift` earlier."""
    late, late_ramp, early = wave[shift:], ramp[shift:], aligned[len(wave) - shift :]
    for t in range(len(late)):
        aligned[t] = late[t] - level - rise * late_ramp[t]
    for t in range(shift):
        early[t] = wave[t] - level - rise * ramp[t]


@step
def _compare_with_previous(meter: PeriodMeter, referred: Array, x: Array, notes: Array) -> bool:
    """Note the noise and the misfit. Return False for an outlier.

    The difference of adjacent periods holds only noise. In the product of their residuals the noise cancels.
    """
    memory, screen = meter.memory, meter.screen
    if not memory.has_previous:
        copy(referred, meter.previous)
        copy(x, meter.previous_x)
    noise = squared_distance(referred, meter.previous) / 2
    misfit = 0.0
    for t in range(len(referred)):
        misfit += (referred[t] - meter.modelled[t]) * (meter.previous[t] - meter.modelled[t])
    for direction in range(len(x)):
        model = meter.model[direction]
        misfit -= (x[direction] - model) * (meter.previous_x[direction] - model)
    notes[NOISE], notes[MISFIT], notes[INFORMATION] = noise, misfit, 1.0
    memory.weight = 1.0
    moved = squared_distance(x, meter.previous_x) / 2

    if memory.has_previous:
        change = squared_distance(referred, meter.suspect) / 2 if screen.in_a_row else noise
        if change < _REPEATS * noise:
            notes[NOISE] = noise = change
            screen.usual = max(screen.usual, change)
        # What the model's own directions explain is a change of plant, if there are far more directions.
        explained = moved if 2 * len(x) < len(referred) else 0.0
        if noise > GROSS * screen.usual and abs(noise - explained) < _REPEATS * noise:
            noise = screen.usual
        peak = peak_of(referred, meter.previous) / 2 if noise > GROSS * screen.usual else 0.0
        if is_outlier(screen, noise, dot(meter.model, meter.model), peak, len(referred)):
            copy(referred, meter.suspect)
            return False
    if meter.discounts_upsets and memory.has_previous:
        memory.weight = weight_of(moved, _UPSET * memory.usual_step)
        memory.usual_step = follow_median(memory.usual_step, moved)
    for t in range(len(referred)):
        meter.recent[t] += _RECENT_SHARE * (referred[t] - meter.recent[t])
    memory.has_previous = True
    copy(referred, meter.previous)
    copy(x, meter.previous_x)
    return True
