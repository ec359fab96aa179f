"""The estimator for a periodic probe, whose instrument is the input's periodic part."""

from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from ..arrays import TINY, Array, energy, median, norm, power_of_two
from ..excitation.framing import Fate, Periods
from ..excitation.periodic import LEARNING_PERIODS
from ..model.design import Design
from ..model.filters import filters
from ..model.spectrum import to_spectrum
from .assessment import Findings, examine_periods, rounding
from .estimator import Estimator
from .mean_output import MeanOutput
from .outliers import GROSS, HARMFUL, OutlierScreen
from .periods import PeriodMemory, PeriodMeter
from .solution import solve
from .warmup import unsettled
from .weighting import weigh
from .window import LEVEL, PERIOD, Slots

_SETTLING_MEMORIES = 3
"""After this many times the basis' memory, less than a millionth is left of the filters' start."""
_MOST_SETTLING_PERIODS = 256


@lru_cache(maxsize=64)
def _ramp(length: int) -> Array:
    return (np.arange(length) - (length - 1) / 2) / length


class PeriodicEstimator(Estimator):
    alike = True

    def __init__(self, design: Design, output: int, wave: Array, end_samples: int) -> None:
        """`wave` is the nominal input, and `end_samples` as in `PeriodMeter`."""
        super().__init__(design, output)
        settings, length, terms = design.settings, design.period, design.settings.parameters
        self.model = np.zeros(design.rank)
        self.meter = PeriodMeter(
            instrument=design.instrument,
            theta_map=design.theta_map,
            wave=wave,
            ramp=_ramp(length),
            removes_ramps=settings.offset,
            integrating=settings.integrating,
            discounts_upsets=design.weights is not None,
            end_samples=end_samples,
            settling_periods=min(-(-_SETTLING_MEMORIES * settings.memory // length), _MOST_SETTLING_PERIODS),
            model=self.model,
            theta=np.zeros(terms),
            modelled=np.zeros(length),
            filters=filters(settings.pole, settings.order, settings.delay, settings.inputs),
            levels=np.zeros(settings.inputs),
            integrals=np.zeros(settings.inputs),
            ends=np.zeros(terms + 1),
            rises=np.zeros(terms + 1),
            previous=np.zeros(length),
            previous_x=np.zeros(design.rank),
            recent=np.zeros(length),
            suspect=np.zeros(length),
            memory=PeriodMemory(),
            screen=OutlierScreen(),
        )
        # The paper's estimate takes every period as it comes.
        self.meter.screen.enabled = settings.offset or settings.warmup != 0
        self.mean_output = MeanOutput(length, settings.window)
        self.first = 0
        """The number of the first period after the warm-up."""
        self.warmup = 0
        """How many periods were dropped as warm-up."""
        self.survey: list[Periods] | None = None
        """While the weights are being found again: the periods so far."""
        self.interrupt()

    @property
    def room(self) -> int:
        room = min(super().room, self.mean_output.room)
        return room if self.survey is None else 1

    def preview(self, periods: Periods) -> None:
        """Before recorded periods are measured: mark the outliers, and note the usual noise and ramp.

        Period by period, the first few could not be told from the normal ones.
        """
        settings, length, meter = self.design.settings, self.design.period, self.meter
        rows = np.flatnonzero(periods.fates[:, self.output] == Fate.USED)
        if len(rows) < 2:
            return
        y = periods.samples[rows, settings.inputs + self.output]
        rises = np.diff(y.mean(axis=1))[np.diff(periods.number[rows]) == 1]
        if settings.offset and len(rises):
            meter.rises[-1] = np.median(rises)
        y = y - y.mean(axis=1, keepdims=True) - meter.rises[-1] * meter.ramp
        y = np.take_along_axis(y, (np.arange(length) + periods.shift[rows, None]) % length, axis=1)
        meter.screen.usual = median(energy(np.diff(y, axis=0))) / 2
        if meter.screen.enabled and len(rows) > 2:
            typical = np.median(y, axis=0)
            distances = energy(y - typical) / 2
            meter.screen.usual = min(meter.screen.usual, 4 * median(distances))
            gross = distances > max(GROSS * meter.screen.usual, HARMFUL * energy(typical))
            periods.fates[rows[gross], self.output] = Fate.OUTLIER

    def adopt(self, x: Array) -> None:
        super().adopt(x)
        self.design.theta_map.dot(x, self.meter.theta)
        x.dot(self.design.directions, self.meter.modelled)

    def linear_misfit(self) -> float:
        """The share of the latest periods' residual energy that a longer linear filter would explain.

        Such a residual, divided by the input, changes smoothly from line to line. Distortion and noise
        do not.
        """
        design = self.design
        recent, smooth = self.meter.recent, 0.0
        residual = to_spectrum(recent - design.directions @ recent @ design.directions)
        for u in design.spectrum:
            lines = np.flatnonzero(u)
            turned = residual[lines] * u[lines].conj() / abs(u[lines])
            smooth += abs(np.vdot(turned[:-1], turned[1:]))
        return float(smooth / (np.vdot(residual[1:], residual[1:]).real + TINY))

    def interrupt(self) -> None:
        self.meter.memory.next_number = -1

    def slots(self, periods: int) -> Slots:
        return self.window.slots(periods, self.mean_output.sums[-1])

    def add(self, offered: Periods, rows: slice, added: int) -> None:
        if added:
            self.window.add(added, self.model)
            self.mean_output.add(added)
            if self.survey is not None:
                self.survey.append(offered.part(np.array([rows.stop - 1])))

    def begin_survey(self) -> None:
        """The noise may no longer be what the weights were made for."""
        if self.design.settings.offset and self.survey is None:
            self.survey = []

    def finish_survey(self) -> bool:
        """Weigh the lines anew once there are enough periods, and say whether any now count more than others.

        Each row is an estimate of the same x whatever its weights, so the window goes on.
        """
        if self.survey is None or len(self.survey) < LEARNING_PERIODS:
            return False
        weighting = weigh(self.design, reduce(Periods.then, self.survey), self.output, self.model)
        self.design, self.survey = replace(self.design, weights=weighting.weights), None
        meter = self.meter
        meter.instrument, meter.end_samples = self.design.instrument, weighting.end_samples
        meter.discounts_upsets, meter.memory.has_ends = weighting.weights is not None, False
        return weighting.weights is not None

    def restart(self, periods: int) -> None:
        super().restart(periods)
        self.mean_output.keep(periods, self.meter.previous)

    def examine(self, periods: int) -> Findings:
        window = self.window
        all_notes = window.notes[window.start : window.end]
        return examine_periods(
            self.design, window.latest(periods), all_notes, *self.mean_output.latest(periods)
        )

    def drop_warmup(self) -> bool:
        """At each doubling; the update then waits for as many more periods."""
        settings, count = self.design.settings, self.window.count
        if (
            settings.warmup != "auto"
            or not count == len(self.window) == power_of_two(count) <= settings.window
        ):
            return False
        rows = self.window.latest(count)
        floor = rounding(norm(self.meter.previous), rows.notes[-1, LEVEL], settings.period)
        transient = unsettled(solve(rows, settings.confidence, alike=True).values, floor) if count >= 8 else 0
        if transient:
            self.first, due = int(rows.notes[transient, PERIOD]), self.due
            self.warmup += transient
            self.restart(count - transient)
            self.due = due
        return transient > 0
