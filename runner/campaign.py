"""A whole run: split it into units, have them run, and put the results together."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import structs

from ..conformance.contracts import contract
from ..conformance.errors import UsageError, unknown
from ..conformance.ops import operator
from ..impl.protocol import Greeting
from ..impl.session import Session
from ..reports.coverage import why_void
from ..reports.results import NOT_REACHED, Report, Row, Shard
from .ledger import Ledger, versions
from .retrying import earlier_failures, retried
from .settings import Settings, Unit
from .suites import SUITES, suites_for
from .workers import Result, run_here, run_parallel

# Called with how much of the work is done, and how much there is.
Progress = Callable[[float, float], None]
# In a long run the ops take turns, so that one cut short has reached them all.
PARTS_PER_TURN = 4


def no_progress(done: float, total: float) -> None:
    pass


def check_names(settings: Settings) -> None:
    contract(settings.contract)
    for op in settings.ops:
        if op not in SUITES:  # The plan suite's one row has the suite's name.
            operator(op)
    for suite in settings.suites:
        if suite not in suites_for(settings):
            raise unknown("suite for a model" if settings.model else "suite", suite, suites_for(settings))


def units_of(settings: Settings, greeting: Greeting) -> list[Unit]:
    """Largest first, so that the workers finish together."""
    units, suites = [], suites_for(settings)
    for name in dict.fromkeys(settings.suites or suites):
        sizes = suites[name].default_cases(greeting, settings)
        if not sizes and settings.suites and not (settings.model and name in greeting.suites):
            raise UsageError(f"{settings.target.spec} can't take part in the {name} suite")
        for op, default in sizes.items():
            if not settings.ops or op in settings.ops:
                total = settings.cases or math.ceil(default * greeting.effort_for(op))
                total = max(total, suites[name].fewest_cases(default))
                parts = -(-total // suites[name].largest_unit(default))
                units += [Unit(name, op, settings.seed, part, -(-total // parts)) for part in range(parts)]
    for op in settings.ops:
        if not any(unit.op == op for unit in units) and (len(settings.ops) == 1 or op not in (greeting.ops or [op])):
            raise UsageError(f"{settings.target.spec} has nothing to run for {op} in the chosen suites")
    return sorted(units, key=lambda unit: (unit.part // PARTS_PER_TURN, -suites[unit.suite].cost_of(unit)))


def idle_rows(settings: Settings, greeting: Greeting, units: list[Unit]) -> list[Row]:
    suites = (suites_for(settings)[name] for name in {unit.suite for unit in units})
    rows = (row for suite in suites for row in suite.idle_rows(greeting, settings))
    return [row for row in rows if not settings.ops or row.op in settings.ops]


def shard_of(settings: Settings, units: list[Unit]) -> tuple[list[Unit], Shard | None]:
    """Units are in order of cost, so dealing them in turn makes the shards about even."""
    if settings.shard is None or settings.shard == (1, 1):
        return units, None
    part, parts = settings.shard
    agreed = [units, settings.known, settings.rare, settings.allow_stricter, settings.timeout, settings.memory_mb]
    agreed += [versions()[name] for name in ("nnconform", "hypothesis", "numpy")]
    digest = hashlib.sha256(msgspec.json.encode(agreed)).hexdigest()[:12]
    return units[part - 1 :: parts], Shard((part,), parts, digest)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def campaign(settings: Settings, progress: Progress = no_progress, checkpoint: str | Path | None = None) -> Report:
    """Ctrl-C, the end of the budget, or an implementation that no longer starts, gives the results so far."""
    started = time.time()
    check_names(settings)
    with settings.session() as session:
        everything = units_of(settings, session.greeting)
        units, shard = shard_of(settings, everything)
        ledger = Ledger(settings, session.greeting, checkpoint, started)
        ledger.expect(units, idle_rows(settings, session.greeting, everything), shard)
        jobs = min(settings.jobs or core_count(), len(units))
        done, total = 0, sum(unit.cases for unit in units)

        def advance(result: Result) -> None:
            nonlocal done
            progress(done := done + result.unit.cases, total)

        due = _within_budget(units, started, settings.budget, jobs)
        stopped = gather(results_of(due, jobs, session, settings, ledger), ledger, advance)
    return ledger.close(stopped)


def results_of(
    units: Iterable[Unit], jobs: int, session: Session, settings: Settings, ledger: Ledger
) -> Iterator[Result]:
    """Those of the earlier failures, and then of the units."""
    if settings.retry_saved:
        due = {place for place, row in ledger.rows.items() if row.note == NOT_REACHED}
        for result in retried(earlier_failures(ledger.saved, settings, due), session, settings, strict=False):
            if result.row.counts.passed and not result.findings:
                ledger.passing.update(result.unit.seen)
            yield result
    if jobs > 1:
        session.close()
    yield from run_parallel(units, settings, jobs) if jobs > 1 else run_here(units, session, settings)


def gather(results: Iterable[Result], ledger: Ledger, each: Callable[[Result], None] = lambda result: None) -> str:
    """Returns why the results ended early, if they did."""
    any_came = False
    try:
        for result in results:
            ledger.add(result.row, result.findings, result.unit.seen)
            any_came = True
            each(result)
    except KeyboardInterrupt:
        return "interrupted"
    except UsageError as error:
        if not any_came:
            raise
        return str(error)
    return ""


def _within_budget(units: list[Unit], started: float, budget: float | None, jobs: int) -> Iterator[Unit]:
    """Each unit may take its share of the time that is left, so that every op gets a turn."""
    for index, unit in enumerate(units):
        if budget is None:
            yield unit
        elif (left := started + budget - time.time()) > 0 or index < jobs:
            yield structs.replace(unit, deadline=time.time() + left * min(1, jobs / (len(units) - index)))


def concluded(report: Report) -> Report:
    """Raises UsageError for a run that neither failed nor passed."""
    if not report.new_findings and (reason := why_void(report)):
        raise UsageError(reason)
    return report
