"""The settings for a recording, each with its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..events import Uncertified
from ..settings import Settings
from .evidence import Evidence, from_periods, from_samples
from .excitation import Excitation, find_excitation
from .fallback import block_length, bounded
from .regimes import Regimes, covered, is_excited, without
from .search import STRUCTURE
from .signals import Signals, flags, steps
from .structure import find_structure, given_structure
from .survey import Survey, survey

MOST_SAMPLES = 2**21
"""No more are read: eight of the longest periods."""
_LEAST_SAMPLES = 12


@dataclass(frozen=True)
class Choice:
    settings: Settings
    """Their `warmup` counts from the first sample that is excited."""
    reasons: list[str]
    used_samples: int
    """Where certification starts: after the warm-up and, unless `shared`, after all that chose the model."""
    shared: bool
    """The record is too short to keep choosing and certifying apart, so the guarantee is not exact."""
    end: int | None = None
    """Where the probe stops for good, or the last watched regime does, if that is before the record's end."""


def choose(
    u: ArrayLike, y: ArrayLike, r: ArrayLike | None = None, regime: ArrayLike | None = None, **fixed: Any
) -> Choice:
    """Find whichever of the settings that describe the excitation and the model are not among `fixed`.

    u, y and r are (samples,) or (samples, channels), with NaN for a bad sample, and `regime` has a label for
    each sample. Outputs and regimes share one structure. Raises Uncertified with the cause if the data allows
    no choice, and ValueError for a wrong setting.
    """
    inputs, outputs = _table(u), _table(y)
    signals = Signals(inputs, outputs, inputs[:, :0] if r is None else _table(r))
    labels = None if regime is None else np.asarray(regime, object)[:MOST_SAMPLES]
    for name, signal in (("y", outputs), ("r", signals.r), ("regime", labels)):
        if signal is not None and len(signal) != len(inputs):
            raise ValueError(f"u has {len(inputs)} samples and {name} has {len(signal)}")
    regimes = {} if labels is None else {label: labels == label for label in dict.fromkeys(labels.tolist())}
    return choose_for(signals, regimes, fixed)


def choose_for(signals: Signals, regimes: Regimes, given: Mapping[str, Any], tried: bool = True) -> Choice:
    """As `choose`. A record with no regimes has none in `regimes`.

    Unless `tried`, the structure for a short ordinary record is not tried on the tracker, which saves time.
    """
    return _Chooser(signals, regimes, given, tried).choice()


class _Chooser:
    """Each step adds its settings to `fixed`, and says why in `reasons`."""

    def __init__(self, signals: Signals, regimes: Regimes, given: Mapping[str, Any], tried: bool) -> None:
        self.tried = tried
        self.reasons: list[str] = []
        self.fixed = fixed = {key: value for key, value in given.items() if value is not None}
        fixed |= {"inputs": signals.u.shape[1], "outputs": signals.y.shape[1]}
        fixed |= {"instruments": signals.r.shape[1]} if signals.r.shape[1] else {}
        if "pole" in fixed:
            is_real = np.ndim(fixed["pole"]) + np.iscomplexobj(fixed["pole"]) == 0
            fixed.setdefault("basis", "laguerre" if is_real else "kautz")
        self.has_regimes = bool(regimes)
        self.regimes = without(regimes, self.draft(period=2).idle_regimes)
        self.signals = signals.only(covered(self.regimes, signals.samples)) if regimes else signals

    def draft(self, **stand_ins: Any) -> Settings:
        """The settings so far, checked, with stand-ins for those that are still to be chosen."""
        stand_ins |= {"order": 1} | ({"pole": 0.0} if self.fixed.get("basis", "fir") != "fir" else {})
        return Settings.of(**stand_ins | self.fixed | {"reference": None})

    def choice(self) -> Choice:
        if self.signals.samples < _LEAST_SAMPLES and "period" not in self.fixed:
            raise Uncertified(f"the record is too short: it holds {self.signals.samples} sample(s)")
        excitation = find_excitation(self.signals, self.fixed)
        self.fixed |= excitation.settings
        self.reasons += excitation.reasons
        periodic, first = self.fixed.get("periodic", True), excitation.stretches[0].start
        if not periodic:
            self._choose_instrument()
        parts = self._excited_regimes(self.signals.only(flags(excitation.stretches, self.signals.samples)))
        heads = self._surveys(parts, first) if periodic and not excitation.in_r else []
        if heads and self.draft().warmup == "auto":
            self._choose_warmup(heads[0])

        draft, end = self.draft(), self._end(excitation)
        start = first + (0 if draft.warmup == "auto" else draft.warmup * draft.period)
        if all(key in self.fixed for key in STRUCTURE if key != "pole" or draft.basis != "fir"):
            return Choice(Settings.of(**self.fixed), self.reasons, start, False, end)
        evidence = self._choose_structure(parts, heads, first)
        settings = Settings.of(**self.fixed)
        period, middle = settings.period, (first + (end or self.signals.samples)) / 2
        # With several regimes, the one that comes last may take the choice far into the record.
        shared = evidence.shared or (len(parts) > 1 and evidence.end > middle)
        start = max(min(start, evidence.end - 2 * period), 0) if shared else max(start, evidence.end)
        return Choice(settings, self.reasons, -(-start // period) * period, shared, end)

    def _choose_instrument(self) -> None:
        own = "u is its own instrument. That is right only in open loop, which is tested."
        if not self.signals.r.shape[1]:
            self.reasons.append(f"There is no r, so {own}")
        elif not steps(self.signals.r).any():  # a setpoint is logged in manual too
            self.reasons.append(f"r never moves, so {own}")
            self.signals = self.signals._replace(r=self.signals.r[:, :0])
            del self.fixed["instruments"]
        else:
            self.reasons.append("The instrument is the part of u that r predicts, so feedback does no harm.")

    def _excited_regimes(self, running: Signals) -> list[Signals]:
        """The record once for each regime that can be modelled, with the other samples bad."""
        period = self.fixed["period"] if self.fixed.get("periodic", True) else None
        parts = {label: running.only(kept) for label, kept in self.regimes.items()}
        excited = {label: part for label, part in parts.items() if is_excited(part, period)}
        if not excited:
            return [running]
        quiet = [label for label in parts if label not in excited and label is not None]
        if quiet and "idle_regimes" not in self.fixed:
            self.fixed["idle_regimes"], self.regimes = quiet, without(self.regimes, quiet)
            self.reasons.append(
                f"Not watched, as nothing excites the plant there: {', '.join(map(repr, quiet))}."
            )
        if len(excited) > 1:
            self.reasons.append(f"Each of {len(excited)} regimes has its own model, of one shared structure.")
        return list(excited.values())

    def _end(self, excitation: Excitation) -> int | None:
        samples, stop = self.signals.samples, excitation.stretches[-1].stop
        if samples - stop <= self.fixed.get("idle_limit", 0) * self.fixed.get("period", 0):
            stop = samples
        if self.has_regimes:
            stop -= int(covered(self.regimes, samples)[:stop][::-1].argmax())
        return stop if stop < samples else None

    def _surveys(self, parts: Sequence[Signals], first: int, thorough: bool = False) -> list[Survey]:
        draft = self.draft()
        warmup = None if draft.warmup == "auto" else draft.warmup
        return [survey(p.u[first:], p.y[first:], draft.period, warmup, draft.offset, thorough) for p in parts]

    def _choose_warmup(self, head: Survey) -> None:
        # The last of a transient is too small to see in one period, yet it would widen the flips.
        warmup = head.settling + head.settling // 2
        self.fixed["warmup"] = warmup or "auto"
        if not warmup:
            reason = 'Warm-up "auto": the record shows no start-up transient.'
        elif head.settled:
            reason = (
                f"Warm-up {warmup}: the start-up transient is lost in noise after {head.settling} period(s)."
            )
        else:
            reason = f"Warm-up {warmup}: the output may still be settling then; a longer record would tell."
        self.reasons.append(reason)

    def _choose_structure(self, parts: Sequence[Signals], heads: Sequence[Survey], first: int) -> Evidence:
        draft, fixed = self.draft(), self.fixed
        known = given_structure(draft, fixed)
        evidence = from_periods(draft, heads, first) if heads else from_samples(draft, parts, fixed)
        found = find_structure(evidence, parts[0], draft, known)
        if found.may_integrate and "integrating" not in known and not evidence.shared:
            # A little noisy data does not tell a slow lag from an integrator, so the whole record decides
            # that one thing. It is too coarse a choice to flatter the certificate.
            if heads:
                whole = from_periods(draft, self._surveys(parts, first, thorough=True), first)
            else:
                whole = from_samples(draft, parts, fixed, thorough=True)
            surer = find_structure(whole, parts[0], draft, known)
            integrating = surer.ranking.integrating
            if integrating != found.ranking.integrating and (surer.has_lags or not found.has_lags):
                found = find_structure(evidence, parts[0], draft, known | {"integrating": integrating})

        if not draft.periodic:
            period = block_length(found.ranking, fixed, self.signals.samples)
            if evidence.shared and self.tried:
                found, period = bounded(found, parts[0], fixed, known)
            if "period" not in fixed:
                fixed["period"] = period
                self.reasons.append(f"Blocks of {period} samples: only those that carry information count.")
        if found.ranking.integrating and "integrating" not in known:
            self.reasons.append(
                "Integrating: the output shows no sign of settling, and an integrator fits. So would a lag "
                "far slower than the input's moves: if the plant does settle, set `integrating` to false."
            )
        self.reasons += found.reasons
        fixed |= found.ranking.structure
        return evidence


def _table(values: ArrayLike) -> Array:
    return np.atleast_2d(np.asarray(values)[:MOST_SAMPLES].T).T.astype(float)
