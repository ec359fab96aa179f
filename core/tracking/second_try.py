"""When to learn a plant again beside its first model, and whether the second model is to replace it.

The filters, the weights and the baseline all come from a stream's first hours. A sensor that was faulty then
would spoil them for good, and no test of the samples can know every such fault. Its effect is plain, though:
the model is never good, while one that is learned from later samples is far better.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ..arrays import norm
from ..detectors.precision import NO_RESPONSE, forecast, obtained, wanted
from ..events import Quality
from .channel import Channel

_FAR_BETTER = 0.5
"""Two sound models of one plant seldom differ this much in precision, or in what they fail to fit."""


@dataclass(slots=True)
class Timetable:
    """In numbers of periods. At most one try begins each time that the model's age has doubled."""

    born: int
    next_look: int
    try_ends: int = 0

    def begin_try(self, now: int, least: int) -> None:
        self.try_ends = now + max(now - self.born, least)


def is_proven(channel: Channel) -> bool:
    """It has all that `good` asks of the learning."""
    if not channel.published or not channel.watch or channel.watch.baseline_is_poor:
        return False
    quality = channel.published.quality
    return obtained(quality) <= wanted(quality) and _fits(quality)


def is_wanting(channel: Channel) -> bool:
    """More periods will not make it good, as far as they show so far."""
    estimator = channel.estimator
    if estimator.window.count < estimator.design.settings.baseline:
        return not estimator.alike  # after huge false moves, every true one passes for idle
    quality = channel.published.quality if channel.published else None
    return bool(quality and not (forecast(quality) <= wanted(quality) and _fits(quality)))


def should_replace(pairs: Collection[tuple[Channel, Channel]]) -> bool:
    """For each output's first and second model: one is far better, none far worse, and no change is lost."""
    gains = []
    for first, second in pairs:
        old, new = first.latest(), second.latest()
        if not new or (old and (_would_hide_a_change(first, old, new) or _is_far_better(old, new))):
            return False
        # A calmer spell alone would beat the first. The second favours a model on its own learning samples.
        rivals = filter(None, (old, first.beside(second)))
        gains.append(is_wanting(first) and all(_is_far_better(new, rival) for rival in rivals))
    return any(gains)


def _fits(quality: Quality) -> bool:
    return quality.fit >= quality.settings.fit_limit


def _is_far_better(one: Quality, other: Quality) -> bool:
    surer = forecast(one) < _FAR_BETTER * forecast(other) and obtained(one) < NO_RESPONSE
    return surer or (_fits(one) and not _fits(other) and 1 - one.fit < _FAR_BETTER * (1 - other.fit))


def _would_hide_a_change(first: Channel, old: Quality, new: Quality) -> bool:
    """The first baseline goes with its model. One that did not even fit says nothing of the plant."""
    watch = first.watch
    if not watch:
        return False
    if watch.alarms or watch.troubled:
        return True
    baseline = watch.baseline
    moved = norm(first.estimator.design.x_map @ new.theta - baseline.centre)
    unsure = baseline.radius + new.region.relative * baseline.size
    return _fits(old) and moved > unsure + new.settings.tolerance * baseline.size
