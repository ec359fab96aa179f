"""From the records of the schema to a stream, under settings that may differ in all but the model."""

import msgspec
import numpy as np

from ..bounds.assumptions import Checks
from ..bounds.region import Spread
from ..detectors.baseline import Baseline
from ..detectors.standing import Standing
from ..detectors.watch import Watch
from ..estimation.aperiodic import AperiodicEstimator
from ..estimation.assessment import Findings, Target
from ..estimation.calibration import Calibration
from ..estimation.periodic import PeriodicEstimator
from ..estimation.whitening import Predictor
from ..estimation.window import Rows
from ..excitation.aperiodic import AperiodicStage
from ..excitation.framing import Framer, Periods
from ..excitation.matching import Probe
from ..excitation.periodic import PeriodicStage
from ..excitation.stage import State
from ..model.design import Design
from ..model.spectrum import to_wave
from ..settings import Settings
from ..tracking.channel import Channel
from ..tracking.regime import Regime
from ..tracking.second_try import Timetable
from ..tracking.stream import Stream
from . import schema
from .transfer import fill, make


def stream_of(stored: schema.Stream, settings: Settings) -> Stream:
    stream = Stream(settings)
    fill(stream, stored, "format", "model", "framer", "losses", "regimes")
    stream.framer = Framer(stored.framer.period, stored.framer.held.shape[1], stored.framer.position)
    stream.framer.hold(stored.framer.held.T)
    _fill_detector(stream.losses, stored.losses)
    stream.regimes = {regime.name: _regime(regime, settings) for regime in stored.regimes}
    return stream


def _regime(stored: schema.Regime, settings: Settings, watched: bool = True) -> Regime:
    regime = Regime(settings, stored.name, watched)
    regime.stage, regime.dropped, regime.doubt = _stage(stored.stage, settings), stored.dropped, stored.doubt
    _fill_detector(regime.excitation, stored.excitation)
    regime.channels = {channel.output: _channel(channel, regime) for channel in stored.channels}
    regime.timetable = make(Timetable, stored.timetable) if stored.timetable else None
    regime.understudy = _regime(stored.understudy, settings, watched=False) if stored.understudy else None
    return regime


def _stage(
    stored: schema.PeriodicStage | schema.AperiodicStage, settings: Settings
) -> PeriodicStage | AperiodicStage:
    stage: PeriodicStage | AperiodicStage
    if isinstance(stored, schema.AperiodicStage):
        stage = AperiodicStage(settings)
        stage.due, stage.waited = stored.due, stored.waited
    else:
        stage = PeriodicStage(settings)
        stage.candidates, stage.history = _periods(stored.candidates), stored.history
        stage.misses, stage.cause = stored.misses, stored.cause
        if probe := stored.probe:
            stage.probe = Probe.of(probe.wave, probe.output_sizes, 0, 0.0)
            fill(stage.probe.phase, probe.phase)
    stage.state, stage.record = State(stored.state), _periods(stored.record)
    return stage


def _channel(stored: schema.Channel, regime: Regime) -> Channel:
    channel = Channel(_estimator(stored.estimator, stored.output, regime), regime.name)
    channel.excused_until, channel.refusals = stored.excused_until, stored.refusals
    channel.review_at = stored.review_at
    _fill_detector(channel.precision, stored.precision)
    if stored.margin:
        _fill_detector(channel.margin, stored.margin)
    if stored.watch:
        baseline = make(Baseline, stored.watch.baseline, spread=make(Spread, stored.watch.baseline.spread))
        channel.watch = watch = Watch(channel.estimator, baseline, regime.name)
        _fill_detector(watch.drift, stored.watch.drift)
        _fill_detector(watch.noise, stored.watch.noise)
        _fill_detector(watch.misfit, stored.watch.misfit)
        watch.resume()
    if update := stored.published:
        kept = update.target
        target = make(Target, kept, spread=_spread(kept.spread)) if kept else None
        channel.published = channel.certificate(_findings(update.findings, channel.estimator.design), target)
    channel.resume()
    return channel


def _estimator(
    stored: schema.PeriodicEstimator | schema.AperiodicEstimator, output: int, regime: Regime
) -> PeriodicEstimator | AperiodicEstimator:
    estimator: PeriodicEstimator | AperiodicEstimator
    if isinstance(stored, schema.AperiodicEstimator):
        kept = stored.calibration
        design = make(Design, kept.design, settings=regime.settings)
        whitener, instrument = make(Predictor, kept.whitener), make(Predictor, kept.instrument)
        calibration = make(Calibration, kept, design=design, whitener=whitener, instrument=instrument)
        estimator = AperiodicEstimator(calibration, output)
        estimator.feedback, estimator.untested = stored.feedback, stored.untested
        estimator.recent = _periods(stored.recent)
    else:
        assert isinstance(regime.stage, PeriodicStage)
        assert regime.stage.probe
        design = make(Design, stored.design, settings=regime.settings)
        estimator = PeriodicEstimator(design, output, regime.stage.probe.wave, stored.end_samples)
        estimator.first, estimator.warmup = stored.first, stored.warmup
        estimator.survey = None if stored.survey is None else [make(Periods, each) for each in stored.survey]
        estimator.mean_output.sums = np.array(stored.mean_output.sums)
        estimator.mean_output.sizes = stored.mean_output.sizes
    rows = stored.window
    estimator.window.restore(Rows(rows.b, rows.notes, rows.a, rows.runs), rows.count)
    estimator.due = stored.due
    estimator.adopt(stored.model)
    fill(estimator.meter, stored.meter)
    return estimator


def _findings(stored: schema.Findings, design: Design) -> Findings:
    values = msgspec.structs.asdict(stored)
    stretch, mean_output = _periods(values.pop("stretch")), values.pop("mean_output")
    if (residual := values.pop("residual")) is not None:
        mean_output = to_wave(residual, design.period)
    values |= {"spread": make(Spread, stored.spread), "checks": make(Checks, stored.checks)}
    return Findings(**values, shown=stretch or mean_output)


def _fill_detector(
    detector: object,
    stored: schema.Drift
    | schema.Level
    | schema.Margin
    | schema.Precision
    | schema.Excitation
    | schema.DataLoss,
) -> None:
    fill(detector, stored, "standing")
    standing: Standing = detector.standing  # type: ignore[attr-defined]
    if alarm := stored.standing.alarm:
        standing.announce(alarm.period, alarm.since_period, alarm.value, alarm.limit, alarm.message)
    standing.announced = stored.standing.announced


def _periods(stored: schema.Periods | None) -> Periods | None:
    return make(Periods, stored) if stored else None


def _spread(stored: schema.Spread | None) -> Spread | None:
    return make(Spread, stored) if stored else None
