"""/metrics, in Prometheus's text format.

The lines are written directly: prometheus_client takes several times as long over a large fleet, and
that time is taken from ingestion.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from operator import add, attrgetter
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from ..protocol.events import (
    HEALTHS,
    AlarmEvent,
    BoundedFields,
    Counters,
    QualityEvent,
    StreamEvent,
    wanted_precision,
)
from ..protocol.export import encode_json
from ..protocol.labels import regime_key
from ..protocol.service import StreamView, Vitals

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

T = TypeVar("T")
Gauges = dict[str, tuple[str, Callable[[T], float | None]]]
Outputs = Sequence[tuple[str, StreamView, QualityEvent]]
"""Each certificate, with its labels and its stream."""

QUALITY_GAUGES: Gauges[QualityEvent] = {
    "window_periods": ("Periods behind the certificate, N.", attrgetter("periods")),
    "precision_ratio": (
        "Certified model error, as a share of its output.",
        lambda q: q.region.relative,
    ),
    "fit_ratio": ("Fit on the mean period; 1 is perfect.", attrgetter("fit")),
    "noise_rms": ("Noise level, in the output's units.", attrgetter("noise_rms")),
    "misfit_rms": ("What the model class leaves out, in the output's units.", attrgetter("misfit_rms")),
    "drift_ratio": ("Distance from the baseline, as a share of its output.", attrgetter("drift")),
    "drift_limit_ratio": ("Distance beyond which a change is drift.", attrgetter("drift_limit")),
    "p_hat_ratio": ("Share of the flips at or above epsilon.", lambda q: q.certificate.p_hat),
    "p_bound_ratio": ("Exact bound on p; absent if withheld.", lambda q: q.certificate.p_bound_exact),
    "certificate_expiry_timestamp_seconds": ("When the certificate expires.", attrgetter("expires")),
}
ALARM_GAUGES: Gauges[AlarmEvent] = {
    "alarm_active": ("1 while a standing alarm's cause lasts.", lambda a: int(a.active)),
    "alarm_acknowledged": ("1 once it is acknowledged.", lambda a: int(a.acknowledged)),
    "alarm_shelved_until_timestamp_seconds": ("End of its shelving, if any.", attrgetter("shelved_until")),
    "alarm_since_timestamp_seconds": ("Its estimated onset.", attrgetter("since")),
    "alarm_occurrence": ("Changes each time that it asks for attention.", attrgetter("occurrence")),
}
TIMED_TERMS = {
    "time_constant": ("The time constant", "seconds", "samples"),
    "dead_time": ("The dead time", "seconds", "samples"),
    "frequency": ("A resonance's natural frequency", "hertz", "cycles_per_sample"),
}
"""Each with its unit where the stream has a sample rate, and where it has none."""
MARGINS = {
    "gain": ("The gain margin, as a factor", "ratio"),
    "phase": ("The phase margin", "degrees"),
    "sensitivity": ("The peak sensitivity Ms", "ratio"),
}


def render(vitals: Vitals, views: Sequence[StreamView]) -> bytes:
    process = CollectorRegistry()
    ProcessCollector(registry=process)
    return generate_latest(process) + "".join([*_daemon(vitals), *_streams(views, vitals.alive)]).encode()


def _label(name: str, text: str) -> str:
    escaped = text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'


def _regime(event: StreamEvent) -> str:
    """The last of a series' labels. A stream without regimes has no such label."""
    return "" if event.regime is None else f",{_label('regime', regime_key(event.regime))}"


class _Series(Generic[T]):
    """Some things, each with its labels, of which several metrics are taken."""

    def __init__(self, labelled: Iterable[tuple[str, T]]) -> None:
        pairs = list(labelled)
        self._labels = [f"{{{labels}}} " if labels else " " for labels, _ in pairs]
        self._things = [thing for _, thing in pairs]

    def metric(self, name: str, meaning: str, value: Callable[[T], float | None]) -> str:
        """A value that is not known is left out, because no rule would fire on NaN."""
        name, kind = f"firmon_{name}", "counter" if name.endswith("_total") else "gauge"
        # JSON spells numbers as Prometheus does, and its encoder is several times as fast as `str`.
        numbers = encode_json(list(map(value, self._things)))[1:-1].decode().split(",")
        samples = compress(map(add, self._labels, numbers), map("null".__ne__, numbers))
        return f"\n{name}".join([f"# HELP {name} {meaning}\n# TYPE {name} {kind}", *samples]) + "\n"


def _metric(name: str, meaning: str, samples: Iterable[tuple[str, float | None]]) -> str:
    return _Series(samples).metric(name, meaning, lambda value: value)


def _daemon(vitals: Vitals) -> Iterator[str]:
    for name, meaning, value in (
        ("alive", "1 while the daemon's loop makes progress.", int(vitals.alive)),
        ("ready", "1 once the daemon has started.", int(vitals.ready)),
        ("last_progress_timestamp_seconds", "When the loop last made progress.", vitals.last_tick),
        ("storage_ok", "0 while state cannot be stored.", int(vitals.storage_error is None)),
    ):
        yield _metric(name, meaning, [("", value)])
    for name, total in vitals.counters.items():
        yield _metric(f"{name}_total", f"The daemon's count of {name.replace('_', ' ')}.", [("", total)])
    sinks = _Series((_label("sink", name), stats) for name, stats in vitals.sinks.items())
    yield sinks.metric("sink_up", "1 while an output works.", lambda stats: int(stats.up))
    yield sinks.metric("sink_delivered_total", "Events that it delivered.", attrgetter("delivered"))
    yield sinks.metric("sink_dropped_total", "Events that it lost.", attrgetter("dropped"))
    yield sinks.metric("sink_failures_total", "Its failed attempts.", attrgetter("failures"))


def _streams(views: Sequence[StreamView], alive: bool) -> Iterator[str]:
    named = [(_label("stream", view.name), view) for view in views]
    healths = [(stream, view.status.health if alive else "stale") for stream, view in named]
    yield _metric(
        "stream_health",
        "1 for a stream's present health, 0 for the others.",
        [(f'{stream},health="{h}"', 1 if h == health else 0) for stream, health in healths for h in HEALTHS],
    )
    regimes = [(stream + _regime(view.status), 1) for stream, view in named if view.status.regime is not None]
    yield _metric("stream_regime", "1 for a stream's present regime.", regimes)
    counters = _Series((stream, view.status.counters) for stream, view in named)
    for name in Counters.__struct_fields__ if views else ():
        meaning = f"A stream's count of {name.replace('_', ' ')}."
        yield counters.metric(f"stream_{name}_total", meaning, attrgetter(name))

    outputs = [(f'{s},output="{q.output}"{_regime(q)}', view, q) for s, view in named for q in view.qualities]
    qualities = _Series((labels, quality) for labels, _, quality in outputs)
    yield from (qualities.metric(name, *gauge) for name, gauge in QUALITY_GAUGES.items())
    wanted = [(labels, wanted_precision(view.settings, quality)) for labels, view, quality in outputs]
    yield _metric("precision_wanted_ratio", "Wanted model error, as a share of its output.", wanted)
    yield from _processes(outputs)
    yield from _margins(outputs)

    alarms = _Series(
        (f'{stream},output="{"" if a.output is None else a.output}",alarm="{a.name}"{_regime(a)}', a)
        for stream, view in named
        for a in view.alarms
    )
    yield from (alarms.metric(name, *gauge) for name, gauge in ALARM_GAUGES.items())


def _bounded(
    name: str, unit: str, meaning: str, terms: Iterable[tuple[str, BoundedFields | None]]
) -> Iterator[str]:
    """One metric for the estimates, and one for their bounds. Neither if no stream has the term."""
    if known := [(labels, term) for labels, term in terms if term]:
        unit = unit and f"_{unit}"
        yield _metric(f"{name}{unit}", f"{meaning}.", ((labels, term.value) for labels, term in known))
        lows = [(f'{labels},side="low"', term.low) for labels, term in known]
        highs = [(f'{labels},side="high"', term.high) for labels, term in known]
        yield _metric(f"{name}_bound{unit}", f"{meaning}: its certified bounds.", lows + highs)


def _processes(outputs: Outputs) -> Iterator[str]:
    inputs = [
        (f'{labels},input="{number}"', bool(view.settings.sample_rate), process)
        for labels, view, quality in outputs
        for number, process in enumerate(quality.process or ())
    ]
    gains = ((labels, process.gain) for labels, _, process in inputs)
    yield from _bounded("process_gain", "", "The static gain, or an integrator's rate", gains)
    for name, (meaning, timed_unit, untimed_unit) in TIMED_TERMS.items():
        for unit, wanted in ((timed_unit, True), (untimed_unit, False)):
            terms = ((labels, getattr(process, name)) for labels, timed, process in inputs if timed == wanted)
            yield from _bounded(f"process_{name}", unit, meaning, terms)
    dampings = ((labels, process.damping) for labels, _, process in inputs)
    yield from _bounded("process_damping", "ratio", "A resonance's damping", dampings)
    fits = ((labels, process.fit) for labels, _, process in inputs)
    yield _metric("process_fit_ratio", "The share of the response that these terms explain.", fits)


def _margins(outputs: Outputs) -> Iterator[str]:
    loops = [(labels, view.settings, quality.margins) for labels, view, quality in outputs if quality.margins]
    for name, (meaning, unit) in MARGINS.items():
        terms = ((labels, getattr(margins, name)) for labels, _, margins in loops)
        yield from _bounded(f"margin_{name}", unit, meaning, terms)
    limits = ((labels, settings.sensitivity_limit) for labels, settings, _ in loops)
    yield _metric("margin_sensitivity_limit_ratio", "The Ms beyond which `margin` is raised.", limits)
    certified = ((labels, int(margins.certified)) for labels, _, margins in loops)
    yield _metric("margins_certified", "1 while the crossover lies in the excited band.", certified)
    stable = ((labels, int(margins.stable)) for labels, _, margins in loops if margins.stable is not None)
    yield _metric("loop_stable", "1 while the estimated loop is stable.", stable)
