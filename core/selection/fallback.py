"""Where the best structure on the spectra leaves the tracker with no useful bound, try plainer ones on it.

The spectra take the noise to be even in time. A real record's few moves often differ in kind, and then only
the tracker's own flips can tell how many terms they bound.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..arrays import power_of_two
from ..events import Quality
from ..settings import Settings
from ..tracker import Tracker
from .limits import LOOSEST_PRECISION, trial_settings
from .scoring import Lines
from .search import Ranking, search
from .signals import Signals, runs
from .structure import Structure, described

_LEAST_BLOCKS, _SHORTEST_BLOCK = 256, 4
"""A short record is cut into at least this many blocks, so that enough of them carry information."""
_ORDERS = (4, 3, 2)
_SLOWER = (1, 2, 4)
"""Multiples of a pole's time constant that are tried. A slower one asks less of the fastest moves."""
_LEAKY = 0.5
"""With less of its gain left at zero frequency, a model has cancelled its integrator."""
_SHORTER = 4
"""The best few are also tried with blocks this many times shorter, which the flips share out more evenly."""
_GOOD_ENOUGH = 0.1
"""The search ends at this error."""
_PROCESS_TERMS, _PRICE_OF_TOO_FEW = 3, 0.2
"""Added to the error of a model with too few directions to give gain, time constant and dead time."""
_MOST_SAMPLES = 2**17
"""A longer record with no bound lacks excitation, and each try would take long."""
_LEAST_CLARITY = 300.0
"""A fainter response lacks excitation, which no structure mends."""


class _Try(NamedTuple):
    error: float
    """The radius and the misfit together, for the worst output."""
    suffices: bool
    period: int
    ranking: Ranking


def block_length(ranking: Ranking, fixed: Mapping[str, Any], samples: int) -> int:
    """The given one; else the settings' own, or less for a short record."""
    usual = Settings.of(**{**fixed, **ranking.structure, "reference": None}).period
    return (
        usual
        if "period" in fixed
        else min(usual, max(power_of_two(samples // _LEAST_BLOCKS), _SHORTEST_BLOCK))
    )


def bounded(
    found: Structure, signals: Signals, fixed: Mapping[str, Any], known: Mapping[str, Any]
) -> tuple[Structure, int]:
    """`found`, unless it has no useful bound and a plainer one does better; and the length of its blocks."""

    def attempt(ranking: Ranking, shorter: int = 1) -> _Try:
        period = block_length(ranking, fixed, signals.samples)
        period = period if "period" in fixed else max(period // shorter, _SHORTEST_BLOCK)
        settings = Settings.of(**{**fixed, **ranking.structure, "period": period, "reference": None})
        return _Try(*_tried(settings, signals), period, ranking)

    if signals.samples > _MOST_SAMPLES or found.clarity < _LEAST_CLARITY:
        return found, block_length(found.ranking, fixed, signals.samples)
    tries = [attempt(found.ranking)]
    if tries[0].suffices:
        return found, tries[0].period
    if found.has_lags:  # they have told whether it integrates, which few terms would only guess
        known = {"integrating": found.ranking.integrating, **known}
    for ranking in _plainer(found.ranking, found.parts, known):
        tries.append(attempt(ranking))
        if tries[-1].error < _GOOD_ENOUGH:
            break
    else:
        tries += [attempt(each.ranking, _SHORTER) for each in sorted(tries, key=lambda each: each.error)[:4]]
    best = min(tries, key=lambda each: each.error)
    if best.ranking is found.ranking:
        return found, best.period
    first, other = (described(each.candidates[0]) for each in (found.ranking, best.ranking))
    reason = f"{other}: the record's moves bound it better than the closest fit ({first})."
    return found._replace(ranking=best.ranking, reasons=[reason]), best.period


def _plainer(ranking: Ranking, parts: Sequence[Lines], known: Mapping[str, Any]) -> Iterator[Ranking]:
    may_integrate = all(part.rises_to_the_slow_end for part in parts) and "integrating" not in known
    for order in [known["order"]] if "order" in known else _ORDERS:
        for integrating in (False, True) if may_integrate else (ranking.integrating,):
            best = search(
                parts, {**known, "order": order, "integrating": integrating}, ["laguerre"]
            ).candidates[0]
            if (
                integrating
                and may_integrate
                and min(p.integrated().static_share(best) for p in parts) < _LEAKY
            ):
                continue
            poles = [best.pole]
            if isinstance(best.pole, float) and "pole" not in known:
                slowest = max(math.exp(-1 / parts[0].length), best.pole)
                slowed = (round(max(best.pole, 0.2) ** (1 / slower), 6) for slower in _SLOWER)
                poles = list(dict.fromkeys(min(pole, round(slowest, 6)) for pole in slowed))
            yield from (Ranking((best._replace(pole=pole),), integrating) for pole in poles)


def is_useful(quality: Quality, settings: Settings) -> bool:
    return _radius(quality) <= LOOSEST_PRECISION and not _lacks_terms(quality, settings)


def _radius(quality: Quality) -> float:
    """Doubled where too few blocks leave it short of the confidence."""
    return quality.region.relative * (1 if quality.region.confidence >= quality.settings.confidence else 2)


def _lacks_terms(quality: Quality, settings: Settings) -> bool:
    return settings.process and quality.rank < _PROCESS_TERMS * settings.inputs


def _tried(settings: Settings, signals: Signals) -> tuple[float, bool]:
    """The error, and whether to look no further."""
    tracker, reached = Tracker.resume(trial_settings(settings)), 0
    for run in runs(signals.present):
        part = signals.part(run)
        tracker.skip(run.start - reached, excused=True)
        tracker.update(part.u, part.y, part.r if settings.instruments else None)
        reached = run.stop
    tracker.conclude()
    qualities = list(filter(None, map(tracker.published, range(settings.outputs))))
    if len(qualities) < settings.outputs:
        # Without r that is feedback, which another structure could only hide.
        return math.inf, not settings.instruments
    errors = (
        math.hypot(_radius(q), 1 - q.fit) + (_PRICE_OF_TOO_FEW if _lacks_terms(q, settings) else 0)
        for q in qualities
    )
    return max(errors), all(is_useful(quality, settings) for quality in qualities)
