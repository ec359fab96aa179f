"""The estimator for an input that need not repeat, whose instrument is made from r, or is u itself."""

import numpy as np

from ..excitation.aperiodic import ENOUGH_SAMPLES
from ..excitation.framing import Fate, Periods
from ..model.filters import filters
from .assessment import Findings, examine_blocks
from .blocks import PREDICTOR_TERMS, BlockMemory, BlockMeter
from .calibration import Calibration, stretches_of
from .estimator import Estimator
from .feedback import has_feedback
from .outliers import OutlierScreen
from .whitening import apply, settling_samples
from .window import Slots

FEEDBACK = (
    "u answers the noise in y, so the loop is under feedback, and a fit could be the controller's inverse. "
    "Supply `r`: the setpoint, or the probe before it joins the controller's output"
)
_NOTHING = np.zeros(0)


class AperiodicEstimator(Estimator):
    alike = False

    def __init__(self, calibration: Calibration, output: int) -> None:
        super().__init__(calibration.design, output)
        settings, self.calibration = self.design.settings, calibration
        signals = settings.inputs + 1 + settings.instruments
        self.model = calibration.x.copy()
        self.meter = BlockMeter(
            theta_map=self.design.theta_map,
            whitener_weights=calibration.whitener.weights,
            instrument_weights=calibration.instrument.weights,
            differences=settings.offset,
            integrating=settings.integrating,
            settling_samples=settling_samples(settings),
            least_information=calibration.least_information,
            distortion=calibration.distortion,
            may_rest=calibration.may_rest,
            model=self.model,
            latest=np.zeros(signals + 1),
            whitener=filters(calibration.whitener.pole, PREDICTOR_TERMS, 1, signals),
            predictor=filters(calibration.instrument.pole, PREDICTOR_TERMS, 1, settings.instruments),
            basis=filters(settings.pole, settings.order, settings.delay, 2 * settings.inputs),
            memory=BlockMemory(),
            screen=OutlierScreen(),
        )
        self.meter.screen.enabled, self.meter.screen.usual = True, calibration.noise
        self.window.begin_holding_a()
        self.feedback = False
        self.recent: Periods | None = None
        """The latest blocks as they came: for the test for feedback, and for plots."""
        self._shown: Periods | None = None
        """The same, as of the latest block that carried information."""
        self._recent_blocks = max((ENOUGH_SAMPLES + self.meter.settling_samples) // settings.period, 1) + 1
        self.untested = 0
        """Blocks since the last test for feedback."""
        self.interrupt()

    @property
    def obstacle(self) -> str | None:
        return FEEDBACK if self.feedback else None

    @property
    def blocks_to_test(self) -> int | None:
        """Until the next test for feedback, which only a stream without r needs."""
        return None if self.design.settings.instruments else self._recent_blocks - self.untested

    def interrupt(self) -> None:
        self.meter.memory.next_number = -1

    def slots(self, periods: int) -> Slots:
        return self.window.slots(periods, _NOTHING)

    def add(self, offered: Periods, rows: slice, added: int) -> None:
        offered = offered.part(rows)
        if added and not self.feedback:
            self.window.add(added, self.model)
        latest = offered.part(slice(-self._recent_blocks, None))
        joined = self.recent.then(latest) if self.recent else latest.part(np.arange(latest.size))
        self.recent = joined.part(slice(-self._recent_blocks, None))
        if added:
            self._shown = self.recent
        self.untested += offered.size

    def test_feedback(self) -> None:
        """Once it has begun, the window's latest blocks are spoilt, so the window starts afresh."""
        settings, self.untested = self.design.settings, 0
        assert self.recent
        excited = self.feedback or (self.recent.fates[:, self.output] == Fate.USED).any()
        if excited and (stretches := stretches_of(settings, self.recent, self.output)):
            fitted = apply(settings, stretches, self.calibration.whitener, self.design.theta_map @ self.model)
            self.feedback = has_feedback(settings, fitted, self.feedback)
        if self.feedback:
            self.restart(0)

    def examine(self, periods: int) -> Findings:
        shown = self._shown or self.recent
        assert shown
        return examine_blocks(self.design, self.window.latest(periods), self.calibration.misfit_share, shown)
