"""The loops that every period passes through: measure it, store its statistics, and place the bets.

Each runs until its slots are full or a bet is won, and returns the next row, the slots filled and
whether one was.
"""

import numpy as np

from ..arrays import Array
from ..compiled import add, apply, dot, fill, kernel, step
from ..detectors.bets import Bets, bet_on_misfit, bet_on_moves, bet_on_noise
from ..estimation.blocks import PREDICTOR_TERMS, BlockMeter, Workspace, is_often_idle, measure_block
from ..estimation.periods import PeriodMeter, measure_period, pass_input
from ..estimation.window import INFORMATION, NOISE, PERIOD, Slots
from ..excitation.framing import Fate, Periods

_USED, _SETTLING, _IDLE, _OUTLIER = (
    int(fate) for fate in (Fate.USED, Fate.SETTLING, Fate.IDLE, Fate.OUTLIER)
)
_FROZEN, _BAD_OUTPUT = int(Fate.FROZEN), int(Fate.BAD_OUTPUT)


@kernel
def take_periods(
    meter: PeriodMeter, periods: Periods, row: int, output: int, slots: Slots, bets: Bets
) -> tuple[int, int, bool]:
    """It also stops before a period whose A there is no slot for."""
    work = np.empty((2, len(meter.theta) + 2, len(meter.modelled)))
    products = np.empty((len(meter.model), len(meter.theta)))
    filled, won = 0, False
    while row < len(periods.number) and filled < len(slots.b) and not won:
        fate = periods.fates[row, output]
        if fate in (_USED, _SETTLING, _OUTLIER, _FROZEN, _BAD_OUTPUT) and not (
            periods.exact[row] or len(slots.a)
        ):
            break
        if fate == _USED:
            b, notes = slots.b[filled], slots.notes[filled]
            a = slots.a[filled] if len(slots.a) else meter.theta_map[:0]
            filtered = measure_period(meter, periods, row, output, work, products, b, a, notes)
            won = bet_on_noise(bets, notes[NOISE], notes[PERIOD])
            if periods.fates[row, output] == _USED:
                if not filtered:
                    _make_identity(a)
                won |= bet_on_moves(bets, b, a if filtered else a[:0], 1.0, notes[NOISE])
                won |= bet_on_misfit(bets, notes, meter.model)
                add(meter.previous, 1.0, slots.output_sum)
                if len(a):
                    _discount(b, a, notes, meter.memory.weight)
                filled += 1
        elif fate in (_SETTLING, _OUTLIER, _FROZEN, _BAD_OUTPUT):
            pass_input(meter, periods, row, work)
            meter.memory.has_ends = False
        row += 1
    return row, filled, won


@kernel
def take_blocks(
    meter: BlockMeter, periods: Periods, row: int, end: int, output: int, slots: Slots, bets: Bets, parts: int
) -> tuple[int, int, bool]:
    """Up to row `end`. Each block is bet on in that many `parts`."""
    inputs, instruments = meter.instrument_weights.shape[:2]
    rank, length = len(meter.model), periods.samples.shape[2]
    regressors = np.empty((rank, length))
    work = Workspace(
        np.empty((inputs + instruments + 2, length)),
        np.empty((max(PREDICTOR_TERMS, len(meter.theta_map)), length)),
        regressors,
        np.empty((rank, length)) if instruments else regressors,
        np.empty((inputs, length)),
        np.empty(length),
        np.empty((PREDICTOR_TERMS, 1)),
        np.empty(PREDICTOR_TERMS + 3),
    )
    part_b, part_a = np.empty(rank), np.empty((rank, rank))
    filled, won = 0, False
    while row < end and filled < len(slots.b) and not won:
        b, a, notes = slots.b[filled], slots.a[filled], slots.notes[filled]
        fate = measure_block(meter, periods, row, output, work, notes)
        periods.fates[row, output] = fate
        if fate == _USED:
            fill(b, 0.0)
            for direction in range(rank):
                fill(a[direction], 0.0)
            for part in range(parts):
                start, stop = part * length // parts, (part + 1) * length // parts
                information = _correlate(
                    work, work.white[inputs], start, stop, meter.memory.discount, part_b, part_a
                )
                add(part_b, 1.0, b)
                for direction in range(rank):
                    add(part_a[direction], 1.0, a[direction])
                won = won or bet_on_moves(bets, part_b, part_a, information, 0.0)
            won |= is_often_idle(meter) and bet_on_misfit(bets, notes, meter.model)
            _discount(b, a, notes, meter.memory.weight)
            filled += 1
        if fate in (_IDLE, _OUTLIER) or (fate == _USED and not is_often_idle(meter)):
            won |= bet_on_noise(bets, meter.memory.unexplained, notes[PERIOD])
        row += 1
    return row, filled, won


@step
def _discount(b: Array, a: Array, notes: Array, weight: float) -> None:
    if weight < 1:
        notes[INFORMATION] *= weight
        add(b, weight - 1, b)
        for direction in range(len(a)):
            add(a[direction], weight - 1, a[direction])


@step
def _make_identity(a: Array) -> None:
    for direction in range(len(a)):
        fill(a[direction], 0.0)
        a[direction, direction] = 1.0


@step
def _correlate(
    work: Workspace, y: Array, start: int, stop: int, discount: float, b: Array, a: Array
) -> float:
    """b = Z y and A = Z Φᵀ over some of a block's samples. Return their information."""
    information = 0.0
    for direction in range(len(b)):
        z = work.instrument[direction, start:stop]
        b[direction] = discount * dot(z, y[start:stop])
        information += dot(z, z)
        apply(work.regressors, start, z, a[direction])
        for column in range(len(b)):
            a[direction, column] *= discount
    return discount * information / len(b)
