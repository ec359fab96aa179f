"""Whether a stream's model can be trusted, and if not, what is missing and what would help."""

import math
from typing import NamedTuple

from ..bounds.region import BLOCKS
from ..detectors.precision import NO_RESPONSE, obtained, wanted
from ..events import Alarm, Quality
from ..excitation.stage import State
from ..names import Health
from ..settings import Settings
from .channel import Channel
from .regime import Regime

_LONG_IDLE = 4
"""After this many times the basis' memory without excitation, the reason says so."""


class Verdict(NamedTuple):
    health: Health
    reason: str


def judge(regime: Regime, alarms: list[Alarm]) -> Verdict:
    """For the present regime. `alarms` are the whole stream's."""
    settings, channels = regime.settings, regime.channels
    if obstacle := regime.obstacle:
        return Verdict("uncertified", obstacle)
    if serious := [alarm for alarm in alarms if alarm.name != "precision"]:
        return Verdict("degraded", serious[0].message)
    for output, channel in channels.items():
        if channel.published and (flaw := _flaw(settings, channel.published.quality)):
            return Verdict("uncertified", _named(settings, output, flaw))
    if alarms:
        return Verdict("degraded", alarms[0].message)

    excitation = regime.excitation
    waits = excitation.idle * settings.period > max(_LONG_IDLE * settings.memory, 4 * settings.period)
    if len(channels) < settings.outputs:
        return Verdict("learning", _no_model(regime, waits))
    note = f"; {excitation.waiting}" if waits else ""
    for output, channel in channels.items():
        if missing := _missing(settings, channel):
            return Verdict("learning", _named(settings, output, missing) + note)
    worst = max(obtained(channel.published.quality) for channel in channels.values() if channel.published)
    return Verdict("good", f"the model is certified to {100 * worst:.2g} % and the plant matches it{note}")


def _no_model(regime: Regime, waits: bool) -> str:
    searching = regime.stage.state is State.SEARCHING
    if regime.settings.periodic and not waits and not regime.doubt:
        return "waiting for two settled periods of the probe"
    if searching:
        return regime.excitation.waiting + (f": {regime.stage.cause}" if regime.stage.cause else "")
    return regime.doubt or "collecting the first blocks with excitation"


def _flaw(settings: Settings, quality: Quality) -> str | None:
    """What more periods would not mend."""
    if quality.periods < min(settings.window, BLOCKS):
        return None
    if quality.fit < settings.fit_limit and quality.fit_noise_apart < settings.fit_limit:
        return (
            f"the fit is {quality.fit:.2f}, under `fit_limit`: "
            "no linear model of this class describes the plant. "
            "Try another basis, delay or order, or smaller moves"
        )
    if (
        quality.periods >= min(settings.window, settings.baseline)
        and NO_RESPONSE < obtained(quality) < math.inf
    ):
        return (
            "y does not respond to u, as far as the data shows. Check the signals, "
            "and that the actuator moves"
        )
    if quality.periods >= settings.window and quality.region.confidence < settings.confidence:
        window = 1 << math.ceil(-math.log2(1 - settings.confidence))
        return (
            f"a window of {settings.window} periods attains a confidence of only "
            f"{quality.region.confidence:.4g}, "
            f"and {settings.confidence:g} is wanted. Set `window` to {window} or more"
        )
    return None


def _missing(settings: Settings, channel: Channel) -> str | None:
    """What keeps an output from being good so far."""
    quality, watch = channel.published.quality if channel.published else None, channel.watch
    if not watch and channel.refusals:
        return "the plant is not yet steady enough for a baseline"
    if not watch or not quality:
        what = "settled periods" if settings.periodic else "blocks with excitation"
        return f"learning the baseline from {settings.baseline} {what}"
    if quality.region.confidence < settings.confidence:
        return f"collecting the periods that a confidence of {settings.confidence:g} needs"
    if not obtained(quality) <= wanted(quality):
        so_far = f" ({100 * obtained(quality):.2g} % so far)" if obtained(quality) < 1 else ""
        return f"collecting the periods that the wanted precision needs{so_far}"
    if quality.fit < settings.fit_limit:
        return (
            f"the fit is {quality.fit:.2f}, under `fit_limit`; more periods will average the noise out of it"
        )
    if watch.drift.away or (quality.drift or 0.0) > (quality.drift_limit or 0.0):
        return "the model has moved beyond the limit of drift; waiting for the periods that confirm it"
    if watch.baseline_is_poor:
        limit = settings.tolerance + watch.baseline.radius / watch.baseline.size
        return (
            f"the baseline is too uncertain: a drift would show only beyond {100 * limit:.2g} %, over twice "
            "`tolerance`. More periods will narrow it, or more excitation, or a larger `tolerance`"
        )
    return None


def _named(settings: Settings, output: int, reason: str) -> str:
    return f"output {output}: {reason}" if settings.outputs > 1 else reason
