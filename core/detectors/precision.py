"""The `precision` alarm: a full window does not certify the wanted precision."""

import math

from ..events import Alarm, Quality
from ..settings import RegimeName
from .standing import Standing

_DWELL = 32
"""Periods for which a finding must hold. Drift and noise, which would explain it, are found sooner."""
_LONG_DWELL = 256
"""The least for a plant that moves, which is first given the time to become a drift or to come to rest."""
_WELL_WITHIN = 0.6
NO_RESPONSE = 0.7
"""A region whose radius is this share of the model all but holds a plant that does nothing."""


def obtained(quality: Quality) -> float:
    """The precision that holds throughout the window."""
    return max(quality.region.relative, quality.checks.movement or 0.0)


def forecast(quality: Quality) -> float:
    """What a full window of such periods would obtain."""
    return obtained(quality) * math.sqrt(quality.periods / quality.settings.window)


def wanted(quality: Quality) -> float:
    """`precision`, or `epsilon` on its scale."""
    settings, region = quality.settings, quality.region
    if settings.epsilon and 0 < region.radius2 < math.inf:
        return region.relative * math.sqrt(settings.epsilon / region.radius2)
    return settings.precision


class Precision:
    def __init__(self, output: int, regime: RegimeName | None) -> None:
        self.standing = Standing("precision", output, regime)
        self.was_met = False
        self.outside_since: int | None = None
        """Since when it has been missed at every update."""
        self.inside_since: int | None = None
        self.well_inside_since: int | None = None

    def update(self, quality: Quality, explained: bool) -> list[Alarm]:
        """`explained`: another alarm is active."""
        settings, period = quality.settings, quality.period
        value, limit = obtained(quality), wanted(quality)
        within, full = value <= limit, quality.periods >= settings.window
        self.outside_since = _since(self.outside_since, period, not within and full and not explained)
        self.inside_since = _since(self.inside_since, period, within)
        self.well_inside_since = _since(self.well_inside_since, period, value <= _WELL_WITHIN * limit)
        self.was_met |= within and quality.region.confidence >= settings.confidence
        long_dwell = max(settings.window, _LONG_DWELL)

        if alarm := self.standing.alarm:
            if _lasted(self.well_inside_since, period, _DWELL) or _lasted(
                self.inside_since, period, long_dwell
            ):
                return self.standing.clear(
                    period, f"the model is certified to {100 * value:.2g} % again", value
                )
            if not within and self.standing.is_outdated(value):
                self.standing.revise(period, value, _words(quality, alarm.since_period))
            return []
        moving = quality.checks.steady is False
        if not _lasted(self.outside_since, period, long_dwell if moving else _DWELL if self.was_met else 0):
            return []
        assert self.outside_since is not None
        since = self.outside_since if self.was_met else max(self.outside_since + 1 - quality.periods, 0)
        return self.standing.announce(period, since, value, limit, _words(quality, since))


def _since(since: int | None, period: int, holds: bool) -> int | None:
    return None if not holds else period if since is None else since


def _lasted(since: int | None, period: int, periods: int) -> bool:
    return since is not None and period - since >= periods


def _words(quality: Quality, since: int) -> str:
    value = obtained(quality)
    if value == math.inf and not quality.settings.periodic:
        return (
            f"the excitation in {quality.periods} periods is too uneven to bound the model, "
            f"since period {since}. More frequent moves of a like size would help"
        )
    if value > NO_RESPONSE:
        return (
            f"{quality.periods} periods show no response of y to u, since period {since}. "
            "Check that these are the right signals, and that the actuator moves"
        )
    found = f"{quality.periods} periods certify the model only to {100 * value:.3g} %"
    more = "a louder probe" if quality.settings.periodic else "more excitation"
    advice = f"Look for spikes or disturbances, or use {more} or a longer window"
    if quality.checks.steady is False:
        found = f"the plant moves within the window, so the model holds only to {100 * value:.3g} %"
        advice = "Look for a disturbance or a changing operating point"
    return f"{found}, against the {100 * wanted(quality):.3g} % wanted, since period {since}. {advice}"
