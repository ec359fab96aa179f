"""From a stream to the records of the schema."""

from typing import Any

import msgspec

from ..estimation.aperiodic import AperiodicEstimator
from ..estimation.periodic import PeriodicEstimator
from ..excitation.framing import Periods
from ..excitation.periodic import PeriodicStage
from ..settings import MODEL_SETTINGS, Settings
from ..tracking.channel import Channel, Update
from ..tracking.regime import Regime
from ..tracking.stream import Stream
from . import schema
from .transfer import capture


def model_of(settings: Settings) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(
        {key: getattr(settings, key) for key in sorted(MODEL_SETTINGS)}
    )
    return {key: list(value) if isinstance(value, tuple) else value for key, value in plain.items()}


def stream_record(stream: Stream) -> schema.Stream:
    framer = stream.framer
    return capture(
        schema.Stream,
        stream,
        format=schema.FORMAT,
        model=model_of(stream.settings),
        framer=capture(schema.Framer, framer, held=framer.held[:, : framer.filled].T),
        regimes=[_regime(regime) for regime in stream.regimes.values()],
    )


def _regime(regime: Regime) -> schema.Regime:
    kind = schema.PeriodicStage if isinstance(regime.stage, PeriodicStage) else schema.AperiodicStage
    channels = [_channel(channel) for channel in regime.channels.values()]
    understudy = _regime(regime.understudy) if regime.understudy else None
    return capture(
        schema.Regime, regime, stage=capture(kind, regime.stage), channels=channels, understudy=understudy
    )


def _channel(channel: Channel) -> schema.Channel:
    return capture(
        schema.Channel,
        channel,
        output=channel.estimator.output,
        estimator=_estimator(channel.estimator),
        published=_update(channel.published) if channel.published else None,
    )


def _estimator(
    estimator: PeriodicEstimator | AperiodicEstimator,
) -> schema.PeriodicEstimator | schema.AperiodicEstimator:
    window = capture(
        schema.Window, estimator.window.latest(len(estimator.window)), count=estimator.window.count
    )
    if isinstance(estimator, AperiodicEstimator):
        return capture(schema.AperiodicEstimator, estimator, window=window)
    survey = (
        None if estimator.survey is None else [capture(schema.Periods, each) for each in estimator.survey]
    )
    return capture(
        schema.PeriodicEstimator,
        estimator,
        window=window,
        survey=survey,
        end_samples=estimator.meter.end_samples,
        mean_output=schema.MeanOutput(list(estimator.mean_output.sums), estimator.mean_output.sizes),
    )


def _update(update: Update) -> schema.Update:
    shown = update.findings.shown
    mean_output, stretch = (
        (None, capture(schema.Periods, shown)) if isinstance(shown, Periods) else (shown, None)
    )
    findings = capture(
        schema.Findings, update.findings, mean_output=mean_output, residual=None, stretch=stretch
    )
    return capture(schema.Update, update, findings=findings)
