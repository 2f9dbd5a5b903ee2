"""A whole run: split it into units, have them run, and put the results together."""

import math
import os
import platform
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version

from msgspec import structs

from ..conformance.contracts import contract
from ..conformance.errors import UsageError, unknown
from ..conformance.ops import operator
from ..impl.protocol import Greeting
from ..reports.results import Implementation, Report, Row
from .settings import Settings, Unit
from .suites import SUITES
from .workers import Result, run_here, run_parallel

# Called with the cases that a unit has just stood for, and the run's total.
Progress = Callable[[int, int], None]


def check_names(settings: Settings) -> None:
    contract(settings.contract)
    for op in settings.ops:
        if op not in SUITES:  # The plan suite's one row has the suite's name.
            operator(op)
    for suite in settings.suites:
        if suite not in SUITES:
            raise unknown("suite", suite, SUITES)


def units_of(settings: Settings, greeting: Greeting) -> list[Unit]:
    """Largest first, so that the workers finish together."""
    units = []
    for name in dict.fromkeys(settings.suites or SUITES):
        sizes = SUITES[name].default_cases(greeting, settings)
        if not sizes and settings.suites:
            raise UsageError(f"{settings.target.spec} can't take part in the {name} suite")
        for op, default in sizes.items():
            if not settings.ops or op in settings.ops:
                total = settings.cases or math.ceil(default * greeting.effort)
                parts = -(-total // SUITES[name].largest_unit(default))
                units += [Unit(name, op, settings.seed, part, -(-total // parts)) for part in range(parts)]
    for op in settings.ops:
        if not any(unit.op == op for unit in units) and (len(settings.ops) == 1 or op not in (greeting.ops or [op])):
            raise UsageError(f"{settings.target.spec} has nothing to run for {op} in the chosen suites")
    return sorted(units, key=lambda unit: (unit.part, -unit.cases * SUITES[unit.suite].case_cost))


def idle_rows(settings: Settings, greeting: Greeting, units: list[Unit]) -> list[Row]:
    rows = (row for name in {unit.suite for unit in units} for row in SUITES[name].idle_rows(greeting, settings))
    return [row for row in rows if not settings.ops or row.op in settings.ops]


def blank_report(settings: Settings, greeting: Greeting) -> Report:
    options = {key: str(value) for key, value in settings.target.options.items()}
    return Report(
        implementation=Implementation(settings.target.spec, options, greeting.name, greeting.version),
        contract=settings.contract,
        seeds=[settings.seed],
        versions={"python": platform.python_version()}
        | {each: version(each) for each in ("nnconform", "hypothesis", "numpy")},
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def campaign(settings: Settings, progress: Progress = lambda done, total: None) -> Report:
    """Ctrl-C, the end of the budget, or an implementation that no longer starts, gives the results so far."""
    started = time.time()
    check_names(settings)
    results: list[Result] = []
    stopped = ""
    session = settings.session()
    try:
        greeting = session.greeting
        units = units_of(settings, greeting)
        jobs, total = min(settings.jobs or core_count(), len(units)), sum(unit.cases for unit in units)
        due = _within_budget(units, started, settings.budget, jobs)
        if jobs > 1:
            session.close()
        try:
            for result in run_parallel(due, settings, jobs) if jobs > 1 else run_here(due, session, settings):
                results.append(result)
                progress(result.unit.cases, total)
        except KeyboardInterrupt:
            stopped = "interrupted"
        except UsageError as error:
            if not results:
                raise
            stopped = str(error)
    finally:
        session.close()
    rows = [structs.replace(result.row, note="") for result in results] + idle_rows(settings, greeting, units)
    reached = {result.unit.suite + result.unit.op for result in results}
    rows += [Row(unit.suite, unit.op, note="not reached") for unit in units if unit.suite + unit.op not in reached]
    report = blank_report(settings, greeting).holding(rows, (each for result in results for each in result.findings))
    return structs.replace(report, seconds=round(time.time() - started, 3), stopped=stopped)


def _within_budget(units: list[Unit], started: float, budget: float | None, jobs: int) -> Iterator[Unit]:
    """Each unit may take its share of the time that is left, so that every op gets a turn."""
    for index, unit in enumerate(units):
        if budget is None:
            yield unit
        elif (left := started + budget - time.time()) > 0 or index < jobs:
            yield structs.replace(unit, deadline=time.time() + left * min(1, jobs / (len(units) - index)))


def why_void(report: Report) -> str | None:
    """The reason that a run without findings is still no pass, if there is one."""
    totals = report.totals
    if report.stopped:
        return f"the run was not finished: {report.stopped}"
    if totals.cases == totals.unsupported:
        return f"no case was run: {'every answer was unsupported' if totals.cases else 'there was none to send'}"
    if any(row.stricter for row in report.rows) and not any(row.coverage[0] for row in report.rows):
        return "nothing was tested: the implementation accepted no well-formed case"
    return None
