"""`firmon analyze` on many loops: one configuration, and a summary that ranks them."""

import math
import multiprocessing
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click
import msgspec
from tabulate import tabulate

from firmon.core.durations import percent
from firmon.core.tracker import prepare

from ..errors import InputError, RunError
from ..protocol.wire import MAX_NAME_BYTES
from ..recordings.analysis import Analysis
from ..recordings.files import ReadOptions, Recording, read, read_loops
from ..recordings.files.table import listing
from ..recordings.loops import Loop, read_table
from .flags import literal
from .judging import judge, planned
from .products import Targets, check_targets, table_of, write_config, write_results
from .reading import describe, progress
from .typed import understood

_RANKS = ("good", "learning", "degraded", "uncertified", "stale", "failed")
_LOOPS_A_WORKER = 4
"""A worker takes as long to start as this many loops do."""
_MOST_WORKERS = 8


@dataclass(frozen=True)
class Job:
    name: str
    source: Path | Recording | InputError
    options: ReadOptions
    given: Mapping[str, Any]
    targets: Targets


@dataclass(frozen=True)
class Outcome:
    """What --json prints for a loop."""

    stream: str
    health: str
    reason: str
    precision: float | None = None
    """The widest of its certificates."""
    warnings: Sequence[str] = ()
    process: Sequence[dict[str, Any]] = ()
    """For each output, regime and input."""
    settings: Mapping[str, Any] | None = None
    kind: str = "loop"
    words: Sequence[dict[str, str]] = field(default=(), repr=False)
    """The same as `process`, as the summary's cells."""

    @property
    def rank(self) -> tuple[int, float, str]:
        return _RANKS.index(self.health), self.precision or math.inf, self.stream


def commission(
    files: Sequence[Path],
    table: Path | None,
    options: ReadOptions,
    given: Mapping[str, Any],
    targets: Targets,
    also_read: Sequence[Path],
    as_json: bool,
) -> None:
    notes: list[str] = []
    if table and len(files) > 1:
        raise click.UsageError("--loops takes one FILE, which holds the columns of all the loops")
    if table and (options.u or options.y or options.r):
        raise click.UsageError("with --loops, the table names the signals: leave out --u, --y and --r")
    loops = read_table(table, notes) if table else []
    names = _stream_names([loop.name for loop in loops]) if table else _names_of(files)
    own = [targets.of_loop(name) for name in names]
    check_targets(
        [replace(targets, report=None, exports=()), *own], [*files, *filter(None, [table]), *also_read]
    )
    if table:
        jobs = _jobs_of_export(files[0], dict(zip(names, loops, strict=True)), options, given, own)
    else:
        jobs = [
            Job(name, file, options, given, each) for name, file, each in zip(names, files, own, strict=True)
        ]

    outcomes = []
    with progress(f"Analyzing {len(jobs)} loops") as show:
        for outcome in _worked(jobs):
            outcomes.append(outcome)
            show(len(outcomes) / len(jobs))
    outcomes.sort(key=lambda outcome: outcome.rank)
    if as_json:
        for outcome in outcomes:
            fields = {key: value for key, value in vars(outcome).items() if key != "words"}
            sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
    click.echo("\n\n".join([*notes, *_summary(outcomes)]) + "\n", err=as_json)

    tables = {outcome.stream: outcome.settings for outcome in outcomes if outcome.settings}
    if not tables:
        raise InputError("no loop has a certificate")
    path = write_config(
        targets, files[0].stem if table else "plant", {n: tables[n] for n in names if n in tables}
    )
    click.echo(
        f"{len(tables)} of {len(jobs)} loops are written to {path}. To watch them: firmon run {path}",
        err=as_json,
    )


def _names_of(files: Sequence[Path]) -> list[str]:
    """Each file's name; where two are alike, with its folder, and then with its ending."""
    for spelling in (lambda p: p.stem, lambda p: f"{p.resolve().parent.name}/{p.stem}", lambda p: p.name):
        if len(set(names := list(map(spelling, files)))) == len(files):
            break
    return _stream_names(names)


def _stream_names(names: Sequence[str]) -> list[str]:
    """Without the characters that would make a glob of a name."""
    streams = [re.sub(r"[^\w./:-]+", "_", unicodedata.normalize("NFC", name)) for name in names]
    for name in streams:
        if streams.count(name) > 1:
            raise InputError(f"two loops would be called {name!r}")
        if len(name.encode()) > MAX_NAME_BYTES:
            raise InputError(f"the name {name[:40]!r}... is longer than {MAX_NAME_BYTES} bytes")
    return streams


def _jobs_of_export(
    file: Path,
    loops: Mapping[str, Loop],
    options: ReadOptions,
    given: Mapping[str, Any],
    own: Sequence[Targets],
) -> list[Job]:
    signals = {
        name: replace(loop.signals, regime=loop.signals.regime or options.regime)
        for name, loop in loops.items()
    }
    with progress("Reading") as show:
        recordings = read_loops(file, options, signals, show)
    jobs = []
    for (name, loop), targets in zip(loops.items(), own, strict=True):
        source: Recording | InputError = recordings[name]
        settings = {key: literal(_with_a_point(cell)) for key, cell in loop.settings.items()}
        try:
            settings = understood(settings | ({"controller": loop.tuning} if loop.tuning else {}))
        except InputError as error:
            source = error
        jobs.append(Job(name, source, options, {**given, **settings}, targets))
    return jobs


def _with_a_point(cell: str) -> str:
    """As the settings spell them: a spreadsheet's 0,05 and TRUE."""
    return {"true": "True", "false": "False"}.get(cell.lower(), re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell))


def _worked(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """In the order in which they finish."""
    workers = min(os.cpu_count() or 1, len(jobs) // _LOOPS_A_WORKER, _MOST_WORKERS)
    if workers < 2:
        yield from map(_outcome, jobs)
        return
    prepare()  # at the first run, each worker would otherwise compile the same code
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        yield from (future.result() for future in as_completed([pool.submit(_outcome, job) for job in jobs]))
    finally:
        pool.shutdown(cancel_futures=True)


def _outcome(job: Job) -> Outcome:
    try:
        if isinstance(job.source, InputError):
            raise job.source
        recording = read(job.source, job.options) if isinstance(job.source, Path) else job.source
        analysis = Analysis(job.name, recording, planned(recording, job.given), job.targets.shown)
        verdict, events = judge(analysis, trends=bool(job.targets.report))
        text = {"Recording": describe(recording), **verdict.paragraphs()} if job.targets.report else {}
        write_results(job.targets, verdict, text, events)
    except (InputError, RunError, ValueError) as error:  # one loop's trouble must not cost the others
        return Outcome(job.name, "failed", str(error))

    process, words = [], []
    for quality in verdict.models:
        for name, terms in zip(recording.inputs, quality.process, strict=True):
            which = {"output": recording.outputs[quality.output], "input": name, "regime": quality.regime}
            process.append(which | msgspec.to_builtins(terms))
            part = (
                f"{name!r} to {verdict.subject(quality)}"
                if len(verdict.models) * len(recording.inputs) > 1
                else ""
            )
            margins = {"Ms": quality.margins.words()[-1][1]} if quality.margins else {}
            words.append({"of": part, **dict(terms.words(quality.settings.sample_rate)), **margins})
    widest = max(quality.region.relative for quality in verdict.models)
    return Outcome(
        job.name,
        verdict.status.health,
        verdict.reason,
        widest if math.isfinite(widest) else None,
        [*recording.notes, *verdict.warnings()],
        process,
        table_of(analysis.plan.settings),
        words=words,
    )


def _summary(outcomes: Sequence[Outcome]) -> list[str]:
    """The ranking, best first; why each loop that is not good is not; and what else to know."""
    rows = []
    for place, outcome in enumerate(outcomes, start=1):
        precision = percent(outcome.precision, 2) if outcome.precision else ""
        lead = {"rank": str(place), "loop": outcome.stream, "verdict": outcome.health, "precision": precision}
        first, *others = outcome.words or [{}]
        rows += [lead | first, *others]
    used = {key for row in rows for key, cell in row.items() if cell}
    parts = [
        tabulate([{k: v for k, v in row.items() if k in used} for row in rows], "keys", disable_numparse=True)
    ]
    if reasons := [f"  {o.stream} ({o.health}): {o.reason}" for o in outcomes if o.health != "good"]:
        parts.append("\n".join(["Not good", *reasons]))
    warned: dict[str, list[str]] = {}
    for outcome in outcomes:
        for warning in outcome.warnings:
            warned.setdefault(warning, []).append(outcome.stream)
    if warned:
        lines = [f"  {listing(names, 6)}: {warning}" for warning, names in warned.items()]
        parts.append("\n".join(["Notes", *lines]))
    return parts
