"""From the lines of a record to the model's structure, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..events import Uncertified
from ..settings import Settings
from .evidence import Evidence
from .lags import fit_lags, structure_for, terms_for_three_lags
from .scoring import Candidate, Lines
from .search import STRUCTURE, Ranking, search
from .signals import Signals, steps

_NAMES = {"fir": "FIR", "laguerre": "Laguerre", "kautz": "Kautz"}
_CLEAR = 30.0
"""The best of all models tried explains less than this much noise, beyond its terms, where y ignores u."""
_NO_RESPONSE = "y does not respond to u: no model explains more of it than chance would"
_NO_RESPONSE_YET = f"the input is not periodic, and either it moves too little, or {_NO_RESPONSE}"
_PROCESS_TERMS = 4
"""With `process`, at least these: a gain, two lags and a dead time are told from them."""
_NOISE_LEFT = 1 / 8
"""A certificate rests on more samples than chose its model, and has about this share of their variance."""
_HELD = 0.1
"""An input that changes in fewer than this share of its samples is no controller's output."""


class Structure(NamedTuple):
    ranking: Ranking
    reasons: list[str]
    parts: Sequence[Lines]
    """As they were searched."""
    may_integrate: bool
    """An integrator was chosen, or is a close rival."""
    has_lags: bool
    """Lags and a dead time fit, and so have decided that."""
    clarity: float
    """The energy of the clearest response, in units of the noise in one dimension."""


def given_structure(draft: Settings, fixed: Mapping[str, Any]) -> dict[str, Any]:
    return {key: getattr(draft, key) for key in (*STRUCTURE, "integrating") if key in fixed}


def find_structure(
    evidence: Evidence, signals: Signals, draft: Settings, known: Mapping[str, Any]
) -> Structure:
    """`known` is the part of it that is given. Raises Uncertified if y does not respond to u."""
    parts = evidence.parts
    if draft.process:
        parts = [replace(part, least_terms=_PROCESS_TERMS) for part in parts]
    ranking = search(parts, known)
    if "delay" not in known and _may_be_the_controller(signals, parts, ranking, draft):
        parts = [replace(part, least_delay=1) for part in parts]
        ranking = search(parts, known)
    clarity = _clarity(parts, ranking)
    if clarity < _CLEAR + 2 * ranking.candidates[0].order * draft.inputs:
        raise Uncertified(_NO_RESPONSE if draft.periodic else _NO_RESPONSE_YET)

    fits = fit_lags(parts, ranking, known) if known.get("basis", "laguerre") == "laguerre" else None
    if fits and (draft.process or not evidence.is_mean_period):
        ranking = structure_for(fits, 1.0 if evidence.shared else _NOISE_LEFT, known)
        reasons = [
            f"{described(ranking.candidates[0])}: lags and a dead time fit {evidence.source}, "
            "and these are the fewest terms that hold their response and its static gain."
        ]
    else:
        if fits and (integrating := fits[0].forms[0].integrating) != ranking.integrating:
            ranking = search(parts, {**known, "integrating": integrating})
        best, least = ranking.candidates[0], min(map(terms_for_three_lags, parts))
        if best.basis != "fir" and best.order < least and not ranking.integrating:
            ranking = search(
                [replace(part, least_terms=least) for part in parts], {"integrating": False, **known}
            )
        reasons = _reasons(ranking, evidence)
    is_close = all(fit.is_lag_dominant for fit in fits) if fits else not evidence.is_mean_period
    return Structure(ranking, reasons, parts, is_close or ranking.integrating, bool(fits), clarity)


def described(candidate: Candidate) -> str:
    pole = "" if candidate.pole is None else f", pole {np.array(candidate.pole).tolist()}"
    return f"{_NAMES[candidate.basis]}, order {candidate.order}{pole}, delay {candidate.delay}"


def _may_be_the_controller(
    signals: Signals, parts: Sequence[Lines], ranking: Ranking, draft: Settings
) -> bool:
    """A controller answers y within the sample, so with no delay its inverse fits, and hides the feedback."""
    best = ranking.candidates[0]
    if draft.periodic or draft.instruments or best.delay:
        return False
    is_held = np.count_nonzero(steps(signals.u)) < _HELD * np.isfinite(signals.u).sum()
    return not is_held and (ranking.integrating or not all(part.lags_behind(best) for part in parts))


def _clarity(parts: Sequence[Lines], ranking: Ranking) -> float:
    searched = (part.integrated() if ranking.integrating else part for part in parts)
    return max(part.clarity(ranking.candidates[0]) for part in searched)


def _reasons(ranking: Ranking, evidence: Evidence) -> list[str]:
    best, *others = ranking.candidates
    merit = f"fits {best.fit:.1%} on" if evidence.is_mean_period else "explains the most of"
    reason = (
        f"{described(best)}: it {merit} {evidence.source}, "
        "and no other model tried gains enough to pay for its terms."
    )
    rivals = [described(each) + (f" ({each.fit:.1%})" if evidence.is_mean_period else "") for each in others]
    return [reason, f"Next best: {'; '.join(rivals)}."] if rivals else [reason]
