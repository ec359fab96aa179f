"""Format 2 of a tracker's snapshot: msgpack maps with these keys. Loading runs no stored code.

This file is the format, and the classes that do the work are not. A key here is read from the attribute of
the same name, so a rename over there fails at once: mend it with `msgspec.field(name=...)`, which keeps
the key. A new key needs a default. Any other change needs a new FORMAT, with a migration.

An array is [dtype, shape, little-endian bytes]. x stands for a model in the coordinates of its `Design`.
"""

from typing import Any, Literal

import numpy as np
from msgspec import Struct

FORMAT = 2

Array = np.ndarray
RegimeName = str | int | None


class Periods(Struct):
    number: Array
    samples: Array
    fates: Array
    shift: Array
    exact: Array


class Alarm(Struct):
    period: int
    since_period: int
    value: float
    limit: float
    message: str


class Standing(Struct):
    alarm: Alarm | None = None
    announced: float = 0.0


# The input


class Phase(Struct):
    shift: int
    stray: float
    usual_stray: float


class Probe(Struct):
    wave: Array
    output_sizes: Array
    phase: Phase


class PeriodicStage(Struct, tag="periodic"):
    state: str
    probe: Probe | None
    record: Periods | None
    candidates: Periods | None
    history: Array
    misses: int
    cause: str | None


class AperiodicStage(Struct, tag="aperiodic"):
    state: str
    record: Periods | None
    due: int
    waited: int


# The estimate


class Design(Struct):
    period: int
    rate: float
    spectrum: Array
    scale: Array
    axes: Array
    strength: Array
    weights: Array | None


class Window(Struct):
    """Its rows, oldest first. `a` is None while every period has had the nominal input."""

    b: Array
    notes: Array
    a: Array | None
    runs: Array
    count: int


class Filters(Struct):
    states: Array
    delayed: Array
    oldest: Array


class OutlierScreen(Struct):
    usual: float
    in_a_row: int = 0
    broad_in_a_row: int = 0


class PeriodMemory(Struct):
    next_number: int = -1
    shift: int = 0
    filters_running: bool = False
    exact_in_a_row: int = 0
    has_ends: bool = False
    has_previous: bool = False
    usual_step: float = 0.0


class PeriodMeter(Struct):
    filters: Filters
    levels: Array
    integrals: Array
    ends: Array
    rises: Array
    previous: Array
    previous_x: Array
    recent: Array
    suspect: Array
    memory: PeriodMemory
    screen: OutlierScreen


class MeanOutput(Struct):
    sums: list[Array]
    sizes: list[int]


class PeriodicEstimator(Struct, tag="periodic"):
    design: Design
    end_samples: int
    model: Array
    window: Window
    due: int
    meter: PeriodMeter
    mean_output: MeanOutput
    first: int
    warmup: int
    survey: list[Periods] | None


class Predictor(Struct):
    pole: float
    weights: Array


class Calibration(Struct):
    design: Design
    whitener: Predictor
    instrument: Predictor
    x: Array
    noise: float
    least_information: float
    distortion: float
    misfit_share: float
    may_rest: bool


class BlockMemory(Struct):
    next_number: int
    settled_samples: int
    still_samples: int
    last_output: float
    stood_in: bool
    idle_noise: float
    idle_share: float


class BlockMeter(Struct):
    latest: Array
    whitener: Filters
    predictor: Filters
    basis: Filters
    memory: BlockMemory
    screen: OutlierScreen


class AperiodicEstimator(Struct, tag="aperiodic"):
    calibration: Calibration
    model: Array
    window: Window
    due: int
    meter: BlockMeter
    feedback: bool
    recent: Periods | None
    untested: int


# The latest certificate


class Spread(Struct):
    mean: Array
    blocks: Array
    flips: Array
    confidence: float
    correlated: bool
    floor: float


class Checks(Struct):
    independent: bool | None
    gaussian: bool | None
    white: bool | None
    steady: bool | None
    shape: Literal["steady", "wanders", "step"] | None
    movement: float | None


class Findings(Struct):
    period: int
    periods: int
    levels: Array
    spread: Spread
    flips: Array
    checks: Checks
    withheld: str | None
    fit: float
    noise_rms: float
    misfit_rms: float
    stretch: Periods | None
    mean_output: Array | None = None
    residual: Array | None = None
    """May stand in for `mean_output`: the spectrum of what the model leaves of it."""


class Target(Struct):
    x: Array
    spread: Spread | None
    limit: float
    noise_rms: float
    fit: float


class Update(Struct):
    findings: Findings
    target: Target | None


# The detectors


class Baseline(Struct):
    spread: Spread
    radius: float
    deviations: Array
    scatter: float
    correlation: float
    variance: float
    noise: tuple[float, float]
    misfit: tuple[float, float]
    misfit_error: float


class DriftState(Struct):
    on: bool
    beyond: bool
    limit: float
    suspicion: float


class DriftBet(Struct):
    centre: Array
    sums: Array
    weights: Array
    variances: Array
    wealth: Array
    previous: Array
    state: DriftState


class Drift(Struct):
    standing: Standing
    bet: DriftBet
    further: DriftBet
    since: int
    direction: Array
    worded_variance: float = 0.0


class LevelBet(Struct):
    on: bool
    beyond: bool
    marks: Array
    wealth: float
    since: int
    run: int
    recent: Array
    seen: int


class Level(Struct):
    standing: Standing
    bet: LevelBet


class Watch(Struct):
    baseline: Baseline
    drift: Drift
    noise: Level
    misfit: Level


class Precision(Struct):
    standing: Standing
    was_met: bool
    outside_since: int | None
    inside_since: int | None
    well_inside_since: int | None


class Margin(Struct):
    standing: Standing


class Excitation(Struct):
    standing: Standing
    idle: int
    since: int
    excited: int
    last: int | None


class DataLoss(Struct):
    standing: Standing
    lost: list[int]
    flawed: list[int]
    in_a_row: int
    quiet_span: int
    cleared: int | None
    cause: str


# The whole


class Channel(Struct):
    output: int
    estimator: PeriodicEstimator | AperiodicEstimator
    published: Update | None
    watch: Watch | None
    precision: Precision
    excused_until: int
    refusals: int
    review_at: int | None
    margin: Margin | None = None


class Timetable(Struct):
    born: int
    next_look: int
    try_ends: int


class Regime(Struct):
    name: RegimeName
    stage: PeriodicStage | AperiodicStage
    channels: list[Channel]
    excitation: Excitation
    dropped: int
    doubt: str | None
    timetable: Timetable | None = None
    understudy: "Regime | None" = None


class Framer(Struct):
    period: int
    position: int
    held: Array
    """The samples of the unfinished period."""


class Stream(Struct):
    format: int
    model: dict[str, Any]
    """The model settings. One that is absent had its default."""
    framer: Framer
    losses: DataLoss
    regimes: list[Regime]
    regime: RegimeName
    settled: int
    samples: int
    lost: int
