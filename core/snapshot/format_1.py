"""Read a snapshot of release 0.1, which held its classes' fields as they were.

Its statistics are in the same coordinates as today's, each with the identity for A, so the window, the
baseline and the alarms carry over. The evidence that had not yet won a bet does not.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Array, energy, median, power_of_two
from ..bounds.region import Spread
from ..detectors.baseline import Baseline
from ..detectors.standing import Standing
from ..detectors.watch import Watch
from ..estimation.periodic import PeriodicEstimator
from ..estimation.window import INFORMATION, NOISE, Rows
from ..excitation.framing import Framer, consecutive
from ..excitation.matching import Probe, sizes_on_lines, strong_lines
from ..excitation.periodic import PeriodicStage
from ..excitation.repetition import MOST_SLIP
from ..excitation.stage import State
from ..model.design import Design
from ..model.spectrum import to_wave
from ..settings import Settings
from ..tracking.channel import Channel
from ..tracking.regime import Regime
from ..tracking.stream import Stream

Fields = dict[str, Any]

_GAIN = INFORMATION
"""That column of the notes held the probe's size, by which the output had been divided."""
_GRACE = 200
"""Periods for the weights, which that release did not have, to be found and to bring the precision."""


class OtherModelError(ValueError):
    pass


def stream_of(old: Fields, settings: Settings) -> Stream:
    framer, intake = old["framer"], old["intake"]
    held = np.column_stack([_array(framer["u"]), _array(framer["y"])])
    channels = (framer["u"][1][1], framer["y"][1][1], 0)
    as_asked = settings.periodic and not settings.integrating
    same_period = abs(len(held) / settings.period - 1) <= MOST_SLIP
    if not (
        as_asked and same_period and channels == (settings.inputs, settings.outputs, settings.instruments)
    ):
        raise OtherModelError

    stream = Stream(settings)
    stream.framer = Framer(len(held), held.shape[1], framer["position"])
    stream.framer.hold(held[: framer["filled"]].T)
    stream.settled, stream.samples, stream.lost = old["settled"], old["samples"], intake["dropped"]
    losses, kept = stream.losses, intake["losses"]
    losses.lost, losses.flawed, losses.quiet_span = kept["lost"], kept["glitches"], kept["calm"]
    losses.cleared, losses.cause, losses.in_a_row = kept["cleared"], kept["cause"], intake["unusable"]
    _stand(losses.standing, kept["alarm"])

    regime = stream.regimes[None] = Regime(settings, None)
    if intake["learner"]:
        _learn_again(regime, intake["learner"]["frames"])
    else:
        _carry_over(regime, intake, old["channels"], framer["position"])
    regime.excitation.idle, regime.excitation.excited = intake["misses"], intake["hits"]
    _stand(regime.excitation.standing, intake["excitation"])
    return stream


def _learn_again(regime: Regime, frames: Fields | None) -> None:
    """While the probe was being learned, its periods were kept as they came."""
    if frames:
        samples = np.concatenate([_array(frames["u"]), _array(frames["y"])], axis=1)
        for number, period in zip(_array(frames["index"]).tolist(), samples, strict=True):
            regime.feed(consecutive(number, period[None].copy(), regime.settings.outputs))
        regime.dropped = 0


def _carry_over(regime: Regime, intake: Fields, channels: list[Fields], position: int) -> None:
    design, matcher = _design(intake["design"], regime.settings), intake["matcher"]
    wave, scatter = _array(matcher["nominal"]["wave"]), matcher["nominal"]["scatter"]
    for old in channels:
        regime.channels[old["estimator"]["output"]] = _channel(old, design, wave, position)
    outputs = np.array([each.estimator.model @ design.directions for each in regime.channels.values()])
    sizes = sizes_on_lines(outputs, strong_lines(wave - wave.mean(axis=1, keepdims=True)))
    assert isinstance(regime.stage, PeriodicStage)
    regime.stage.probe = Probe.of(wave, sizes, round(matcher["shift"] or 0) % design.period, scatter**2)
    regime.stage.state, regime.excitation.last = State.RUNNING, position - 1 - intake["misses"]


def _design(old: Fields, settings: Settings) -> Design:
    arrays = (_array(old[key]) for key in ("spectrum", "scale", "axes", "strength"))
    design = Design(settings, old["period"], old["rate"], *arrays)
    # The settings were not stored. Under another basis, pole or offset these rows are not orthonormal.
    if len(design.scale) != settings.parameters or not np.allclose(energy(design.instrument), 1, atol=1e-2):
        raise OtherModelError
    return design


def _channel(old: Fields, design: Design, wave: Array, position: int) -> Channel:
    channel = Channel(_estimator(old["estimator"], design, wave), None)
    estimator, precision = channel.estimator, old["precision"]
    channel.refusals, channel.review_at = old["refusals"], estimator.window.count
    channel.precision.was_met = precision["met"]
    _stand(channel.precision.standing, precision["alarm"])
    if old["watch"]:
        channel.watch = watch = Watch(estimator, _baseline(old["watch"]["baseline"], design.settings), None)
        watch.drift.bet.state.beyond = old["watch"]["drift"]["active"]
        watch.drift.direction[:] = estimator.model - watch.drift.bet.centre
        watch.drift.bet.sums[:] = watch.drift.direction * watch.drift.bet.state.beyond
        watch.drift.bet.weights[:] = watch.drift.bet.variances[:] = 1
        watch.noise.bet.beyond, watch.misfit.bet.beyond = (
            old["watch"][name]["active"] for name in ("noise", "misfit")
        )
        for name, detector in (("drift", watch.drift), ("noise", watch.noise), ("misfit", watch.misfit)):
            _stand(detector.standing, old["standing"].get(name))
        if alarm := watch.drift.standing.alarm:
            # Its value was that of its onset. What it has become since is no news of this upgrade.
            size = math.sqrt(energy(watch.drift.direction) / energy(watch.drift.bet.centre))
            watch.drift.since, watch.drift.standing.announced = alarm.since_period, max(size, alarm.value)
    channel.excused_until = position + _GRACE
    if estimator.usable_periods > 1:
        target = channel.watch.target if channel.watch else None
        channel.published = channel.certificate(estimator.examine(estimator.usable_periods), target)
    return channel


def _estimator(old: Fields, design: Design, wave: Array) -> PeriodicEstimator:
    estimator, window = PeriodicEstimator(design, old["output"], wave, design.period), old["window"]
    x, notes = (_array(window[key])[window["start"] : window["end"]] for key in ("all_x", "all_notes"))
    notes[:, NOISE] *= notes[:, _GAIN] ** 2
    notes[:, INFORMATION] = 1
    estimator.window.restore(Rows(x, notes, None, np.zeros(0, np.int64)), window["count"])
    estimator.due, estimator.first, estimator.warmup = old["due"], old["first"], old["warmup"]
    if len(x):
        means, meter = to_wave(_array(window["means"]), design.period), estimator.meter
        estimator.mean_output.sums = means * np.array(window["sizes"])[:, None]
        estimator.mean_output.sizes = window["sizes"]
        estimator.mean_output.add(0)
        estimator.adopt(x.mean(axis=0))
        meter.previous[:], meter.previous_x[:] = to_wave(_array(old["last"]), design.period), x[-1]
        meter.memory.has_previous, meter.screen.usual = True, median(notes[:, NOISE])
    estimator.begin_survey()
    return estimator


def _baseline(old: Fields, settings: Settings) -> Baseline:
    centre, deviations = _array(old["centre"]), _array(old["deviations"])
    spread = Spread.of(deviations[-power_of_two(len(deviations)) :], settings.confidence)
    spread.mean = centre
    numbers = {key: old[key] for key in ("radius", "scatter", "correlation", "variance", "misfit_error")}
    return Baseline(
        spread, deviations=deviations, noise=tuple(old["noise"]), misfit=tuple(old["misfit"]), **numbers
    )


def _stand(standing: Standing, alarm: Fields | None) -> None:
    if alarm:
        standing.announce(*(alarm[key] for key in ("period", "since_period", "value", "limit", "message")))


def _array(stored: list[Any]) -> Array:
    dtype, shape, order, data = stored
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy()
