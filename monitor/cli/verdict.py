"""An analysis in words: the plant first, then how far to trust that, and the mathematics last."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from firmon.core import Quality, Settings
from firmon.core.detectors.precision import NO_RESPONSE, obtained, wanted
from firmon.core.durations import figures, percent, span
from firmon.core.probe import periods_needed
from firmon.core.settings import MAX_WINDOW

from ..protocol.events import AlarmEvent, StatusEvent
from ..protocol.regimes import Regime
from ..recordings.analysis import Analysis, Plan

_COEFFICIENTS = 12
_ALARMS = 20
_POOR_FIT = 0.8
_SURE = 0.9
_USUAL_PRECISION = Settings.model_fields["precision"].default

Paragraphs = dict[str, list[str]]
"""By heading."""


def model(plan: Plan) -> list[str]:
    settings = plan.settings
    pole = "" if settings.pole is None else f", pole {np.array(settings.pole).tolist()}"
    terms = f"{settings.basis}, order {settings.order}{pole}, delay {settings.delay}"
    cut = f"period {settings.period}" if settings.periodic else f"not periodic, blocks of {settings.period}"
    integrating = ", integrating" if settings.integrating else ""
    lines = [f"{'Chosen' if plan.reasons else 'Given'}: {cut}, {terms}{integrating}.", *plan.reasons]
    if plan.set_aside and not plan.shared:
        length = span(plan.set_aside * settings.period, settings.sample_rate)
        lines.append(
            f"The first {plan.set_aside} {_unit(plan)} are kept apart ({length}): "
            "only later ones are certified."
        )
    return lines


def obstacle(status: StatusEvent) -> str:
    """Why there is no certificate."""
    counters = status.counters
    periods = f"{counters.periods:,} whole periods, and {counters.dropped_periods:,} dropped"
    if status.health != "learning":
        return f"{status.reason.rstrip('.')} ({periods})"
    if counters.dropped_periods > counters.periods:
        return f"bad or missed samples, or an input that does not repeat, leave only {periods}"
    return (
        f"the record is too short, or has too little excitation: it holds {periods}, and ends {status.reason}"
    )


@dataclass(frozen=True)
class Verdict:
    """All that is said of a finished analysis. It rests on the closing certificates, `models`."""

    analysis: Analysis
    models: Sequence[Quality]
    alarms: Sequence[AlarmEvent]
    status: StatusEvent
    periods_per_useful: Mapping[tuple[int, Regime | None], float]
    """By output and regime: the periods that passed for each one that carried information."""

    def paragraphs(self) -> Paragraphs:
        found: Paragraphs = {}
        for quality in self.models:
            found |= self._process(quality) | self._loop(quality)
        found[f"Verdict: {self.status.health}"] = [*self._health(), *self.warnings()]
        if alarms := self._alarms():
            found["Alarms"] = alarms
        found |= {f"Certificate of {self.subject(q)}": self._certificate(q) for q in self.models}
        found["Model"] = model(self.analysis.plan)
        return found | {f"Coefficients of {self.subject(q)}": _coefficients(q) for q in self.models}

    def subject(self, quality: Quality) -> str:
        regime = "" if quality.regime is None else f" in regime {quality.regime!r}"
        return f"{self.analysis.recording.outputs[quality.output]!r}{regime}"

    def warnings(self) -> list[str]:
        """What a reader must not miss, whatever the health."""
        analysis, plan, lines = self.analysis, self.analysis.plan, []
        if plan.end:
            left = span(analysis.recording.samples - plan.end, plan.settings.sample_rate)
            off = "probe" if plan.settings.periodic else "loop"
            advice = " If the probe runs in campaigns, give --idle-limit." if plan.settings.periodic else ""
            lines.append(
                f"The last {left} are not judged: from {analysis.when(plan.end)} on, the {off} is off, "
                f"or its regime is not watched.{advice}"
            )
        if plan.shared:
            lines.append(
                "The record is too short to keep choosing and certifying apart: the same samples do both, "
                "so the stated confidence is not guaranteed. Log more, or try this model on a new record."
            )
        for quality in self.models:
            of = f" of {self.subject(quality)}" if len(self.models) > 1 else ""
            if _shows_no_response(quality):
                lines.append(f"As far as this record shows, {self.subject(quality)} does not respond to u.")
            elif quality.fit < quality.settings.fit_limit:
                lines.append(
                    f"No linear model describes the response{of}: the fit is only {quality.fit:.2f}."
                )
            elif quality.fit < _POOR_FIT:
                lines.append(
                    f"The fit{of} is poor ({quality.fit:.2f}), however precise the estimate: "
                    "the plant is noisy or nonlinear, or needs another model."
                )
            if quality.rank < len(quality.theta):
                lines.append(
                    f"The input determines only {quality.rank} of the {len(quality.theta)} directions "
                    f"of the model{of}."
                )
        return lines

    def need(self, quality: Quality, precision: float | None = None) -> str:
        """What it takes to reach a precision, by default the wanted one, at the noise that the record has."""
        settings, unit = quality.settings, _unit(self.analysis.plan)
        goal = (
            f"A precision of {percent(precision)}"
            if precision
            else f"The wanted precision of {percent(wanted(quality))}"
        )
        precision = precision or wanted(quality)
        if not math.isfinite(quality.region.relative) or _shows_no_response(quality):
            return f"{goal} cannot be forecast: the record does not yet bound the model."
        if quality.region.relative <= precision < obtained(quality):
            return f"{goal} is missed: the plant moves by {percent(obtained(quality), 2)} within the window."
        needed = _periods_needed(quality, precision)
        if quality.region.confidence < settings.confidence:
            goal += f" at confidence {percent(settings.confidence)}"
        if needed <= quality.periods:
            return f"{goal} is met: no more {unit} are needed."
        if needed > MAX_WINDOW:
            return f"{goal} is out of reach: it needs more excitation, or less noise."
        window = f"--window {1 << (needed - 1).bit_length()}"
        held = self.analysis.tracker.held(quality.output, quality.regime)
        per_useful = self._periods_per_useful(quality)
        if (
            settings.window
            < needed
            <= (self.analysis.tracker.periods - self.analysis.plan.set_aside) / per_useful
        ):
            return f"{goal} needs {needed:,} {unit}, which the record holds: give {window}."
        more = max(needed - held, 1)
        time = (
            f" ({span(more * per_useful * settings.period, settings.sample_rate)})"
            if settings.sample_rate
            else ""
        )
        also = f", and {window}" if needed > settings.window else ""
        return f"{goal} needs {needed:,} {unit}: about {more:,} more {unit}{time}{also}."

    @property
    def reason(self) -> str:
        """Of the health, with the record's own times."""
        reason = self.status.reason
        for alarm in reversed(self.alarms):
            if alarm.active:
                onset = self.analysis.when(self.analysis.sample_of(alarm.since_period))
                reason = re.sub(rf"since period {alarm.since_period}\b", f"since {onset}", reason)
        return reason.rstrip(".")

    def _periods_per_useful(self, quality: Quality) -> float:
        settings = quality.settings
        if settings.periodic and settings.idle_limit is None and quality.regime is None:
            return 1.0
        return self.periods_per_useful.get((quality.output, quality.regime), 1.0)

    def _process(self, quality: Quality) -> Paragraphs:
        found, rate = {}, quality.settings.sample_rate
        befores = quality.baseline_process if self._has_changed(quality) else None
        for index, (name, process) in enumerate(
            zip(self.analysis.recording.inputs, quality.process, strict=True)
        ):
            rows = process.words(rate)
            if befores:
                earlier = dict(befores[index].words(rate))
                when = "in the reference" if quality.settings.reference else "at first"
                rows = [
                    (term, f"{words}; {when} {earlier[term]}" if term in earlier else words)
                    for term, words in rows
                ]
            kind = {
                "integrator": ["It integrates: the gain is a rate of change."],
                "resonant": ["It is resonant."],
            }
            lines = [*_aligned(rows), *kind.get(process.form, []), *_sentences(process.note)]
            found[f"Process from {name!r} to {self.subject(quality)}"] = lines
        return found

    def _has_changed(self, quality: Quality) -> bool:
        changes = [a for a in self.analysis.tracker.alarms if a.name in ("drift", "misfit", "margin")]
        return any((a.output, a.regime) == (quality.output, quality.regime) for a in changes)

    def _loop(self, quality: Quality) -> Paragraphs:
        if not (margins := quality.margins):
            return {}
        lines = [*_aligned(margins.words()), *_sentences(margins.note)]
        if tuning := quality.tuning():
            ti = f"{figures(tuning.ti)} {'s' if quality.settings.sample_rate else 'samples'}"
            lines.append(
                f"As advice only: kp = {figures(tuning.kp)} and ti = {ti} "
                f"keep Ms within {figures(tuning.sensitivity, 2)} for every plant in the band."
            )
        return {f"Margins of the loop on {self.subject(quality)}": lines}

    def _health(self) -> list[str]:
        plan, counters = self.analysis.plan, self.status.counters
        return [
            f"At the end of the {'stretch' if plan.end else 'record'}: {self.reason}.",
            f"Whole {_unit(plan)}: {counters.periods:,}; dropped ones: {counters.dropped_periods:,}.",
        ]

    def _alarms(self) -> list[str]:
        changes = [alarm for alarm in self.alarms if alarm.change != "revised"]
        lines = list(map(self._alarm, changes[:_ALARMS]))
        if len(changes) > _ALARMS:
            lines.append(f"... and {len(changes) - _ALARMS:,} more, which --json and --report show.")
        return lines

    def _alarm(self, alarm: AlarmEvent) -> str:
        where = "" if alarm.output is None else f" on {self.analysis.recording.outputs[alarm.output]!r}"
        where += "" if alarm.regime is None else f" in regime {alarm.regime!r}"
        change = alarm.change if alarm.active else "cleared"
        moment = f"Period {alarm.period} ({self._end_of(alarm.period)})"
        return f"{moment}: {alarm.name}{where} {change}: {self._words(alarm)}"

    def _words(self, alarm: AlarmEvent) -> str:
        return alarm.words(self.analysis.when(self.analysis.sample_of(alarm.since_period)))

    def _end_of(self, period: int) -> str:
        return self.analysis.when(self.analysis.sample_of(period) + self.analysis.plan.settings.period)

    def _certificate(self, quality: Quality) -> list[str]:
        region, certificate, plan = quality.region, quality.certificate, self.analysis.plan
        bound = (
            f"is within {percent(region.relative)} of the best in its class"
            if math.isfinite(region.relative)
            else "has no bound"
        )
        lines = [
            f"All figures come from this certificate: {quality.periods:,} {_unit(plan)}, up to period "
            f"{quality.period:,} ({self._end_of(quality.period)}).",
            f"The model's output {bound}, with confidence {percent(region.confidence)}.",
            f"Fit {quality.fit:.4f} on {quality.periods} {_unit(plan)}; noise {quality.noise_rms:.3g} RMS, "
            f"misfit {quality.misfit_rms:.3g} RMS.",
            self.need(quality),
        ]
        if plan.is_loosened and region.relative <= quality.settings.precision:
            lines.append(self.need(quality, _USUAL_PRECISION))
        if certificate.withheld:
            return [*lines, f"The bound on p is withheld, because {certificate.withheld}."]
        return [
            *lines,
            f"The chance p of missing the wanted precision is at most {certificate.p_bound_exact:.3g} "
            f"(p_hat {certificate.p_hat:.3g}, rho {certificate.rho:.3g}).",
        ]


def _periods_needed(quality: Quality, precision: float) -> int:
    settings, region = quality.settings, quality.region
    needed = periods_needed(quality, precision)
    if not settings.periodic and region.confidence >= settings.confidence:  # any number of blocks serves
        return min(math.ceil(quality.periods * (region.relative / precision) ** 2), needed)
    if region.confidence < settings.confidence:  # N flips give a confidence of 1 − 1/N at most
        return max(needed, 1 << int(1 / (1 - settings.confidence) - 1e-6).bit_length())
    return needed


def _shows_no_response(quality: Quality) -> bool:
    """An endless radius says only that the excitation is too uneven for a bound."""
    region = quality.region
    return region.confidence > _SURE and NO_RESPONSE < region.relative < math.inf and quality.fit < _POOR_FIT


def _coefficients(quality: Quality) -> list[str]:
    lines = []
    for i, (theta, (low, high)) in enumerate(
        zip(quality.theta[:_COEFFICIENTS], quality.intervals, strict=False)
    ):
        margin = f"+/- {(high - low) / 2:.2g}" if np.isfinite(high) else "(not determined)"
        lines.append(f"theta[{i}] = {theta:.6g} {margin}")
    if len(quality.theta) > _COEFFICIENTS:
        lines.append(f"... and {len(quality.theta) - _COEFFICIENTS} more, which --json and --report show.")
    return lines


def _unit(plan: Plan) -> str:
    return "periods" if plan.settings.periodic else "blocks"


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {words}" for name, words in rows]


def _sentences(note: str | None) -> list[str]:
    return [f"{note[0].upper()}{note[1:]}."] if note else []
