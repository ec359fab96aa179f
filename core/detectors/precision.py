"""Does the window certify the wanted precision?"""

import math
from dataclasses import dataclass

from ..events import Alarm, Quality
from ..region import BLOCKS

_DWELL = 32
"""Periods for which a finding must hold. Drift and noise, which would explain it, are found sooner."""
_WELL_WITHIN = 0.6


@dataclass(eq=False)
class Precision:
    met: bool = False
    """The stream may be called good."""
    value: float = math.inf
    outside_since: int | None = None
    inside_since: int | None = None
    well_inside_since: int | None = None
    alarm: Alarm | None = None

    def update(self, quality: Quality, explained: bool) -> list[Alarm]:
        """`explained`: the window holds periods that are under another alarm."""
        settings, region, period = quality.settings, quality.region, quality.period
        limit = settings.precision
        if settings.epsilon and region.radius2:
            limit = region.relative * math.sqrt(settings.epsilon / region.radius2)
        moved = quality.checks.movement or 0.0
        self.value = max(region.relative, moved)
        within = self.value <= limit < math.inf

        def since(start: int | None, holds: bool) -> int | None:
            return None if not holds else period if start is None else start

        def lasted(start: int | None, periods: int) -> bool:
            return start is not None and period - start >= periods

        self.outside_since = since(self.outside_since, not within)
        self.inside_since = since(self.inside_since, within)
        self.well_inside_since = since(self.well_inside_since, self.value <= _WELL_WITHIN * limit)
        if self.alarm:
            if not (
                lasted(self.well_inside_since, _DWELL) or lasted(self.inside_since, max(settings.window, 256))
            ):
                return []
            onset, self.alarm, self.met = self.alarm.since_period, None, True
            message = f"the model is certified to {100 * self.value:.2g} % again"
            return [Alarm("precision", False, period, onset, self.value, limit, message, quality.output)]
        if within or explained or quality.periods < settings.window:
            self.met = within and quality.periods >= min(settings.window, BLOCKS)
        elif not self.met or lasted(self.outside_since, _DWELL):
            onset = (
                self.outside_since
                if self.met and self.outside_since
                else max(period + 1 - quality.periods, 0)
            )
            if quality.checks.steady is False:
                found = (
                    f"the plant moves within the window, so the model holds only to {100 * self.value:.3g} %"
                )
                advice = "Look for a disturbance or a changing operating point, or shorten the window"
            else:
                found = f"{quality.periods} periods certify the model only to {100 * region.relative:.3g} %"
                advice = "Look for spikes or disturbances, or use a louder probe or a longer window"
            message = f"{found}, against the {100 * limit:.3g} % wanted, since period {onset}. {advice}"
            self.met = False
            self.alarm = Alarm("precision", True, period, onset, self.value, limit, message, quality.output)
            return [self.alarm]
        return []
