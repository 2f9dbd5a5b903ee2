"""Fresh cases until the time is up, with the time going where it is likeliest to find something."""

import random
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from ..conformance.dtypes import FLOATS
from ..reports.baseline import can_enter
from ..reports.results import Report, Row
from .campaign import Progress, check_names, core_count, gather, idle_rows, no_progress, results_of, units_of
from .ledger import Ledger, Place
from .settings import Settings, Unit
from .workers import Result

# Findings reach disk when their unit ends, which most do in a second or two. A slow implementation's are cut off here,
# late enough for it to get past the well-formed cases that a unit begins with.
UNIT_SECONDS = 30.0
# How many times the usual share of time goes to a row that is barely covered, or about to fail. Both are arbitrary.
THIN_WEIGHT, NEAR_WEIGHT = 8, 3


def promise(row: Row, visits: int) -> float:
    """A row's share of the time, from 1 up."""
    if not row.counts.passed:
        return 0.1
    cells = (*row.cells.values(), *row.features.values())
    hits = [*row.rules.values(), *(cell.passed + cell.fail + cell.unsupported for cell in cells)]
    # What has never been hit may be out of reach, so it counts for less with each visit.
    thinnest = max((1 / (count or 1 + visits / 8) ** 0.5 for count in hits), default=0)
    # A quantized result often takes its whole bound of one step, and is no nearer to failing for that.
    nearest = max((cell.share for name, cell in row.cells.items() if name.partition("/")[0] in FLOATS), default=0)
    return 1 + THIN_WEIGHT * thinnest + NEAR_WEIGHT * nearest**2


class Effort(Struct):
    """What has been spent on one suite and op."""

    unit: Unit
    started: int = 0
    finished: int = 0
    seconds: float = 0.0
    promise: float = 1.0

    @property
    def debt(self) -> float:
        """Its time so far, with a guess for the units that are running, against its share."""
        return (self.seconds / self.finished if self.finished else UNIT_SECONDS) * self.started / self.promise


class Scheduler:
    def __init__(self, units: list[Unit], ledger: Ledger, end: float, jobs: int) -> None:
        # Were time too short for every op, the same ones would otherwise miss out on every run.
        shuffled = random.Random(units[0].seed if units else 0).sample(units, len(units))
        self.efforts: dict[Place, Effort] = {(unit.suite, unit.op): Effort(unit) for unit in shuffled}
        self._ledger, self._end, self._jobs = ledger, end, jobs

    def units(self) -> Iterator[Unit]:
        """Each part of a seed has cases of its own, so none is repeated."""
        given = 0
        while self.efforts and ((left := self._end - time.time()) > 0 or given < self._jobs):
            effort = min(self.efforts.values(), key=lambda each: each.debt)
            share = self._jobs / max(len(self.efforts) - given, self._jobs)
            deadline = time.time() + min(left * share, UNIT_SECONDS)
            given, effort.started = given + 1, effort.started + 1
            yield structs.replace(effort.unit, part=effort.started - 1, deadline=deadline)

    def learn(self, result: Result) -> None:
        place = (result.unit.suite, result.unit.op)
        effort = self.efforts[place]
        if result.unit.cases:  # An earlier failure that was tried again stands for none.
            effort.finished += 1
            effort.seconds += result.seconds
            effort.promise = promise(self._ledger.rows[place], effort.finished)
        faults = [finding.fault for finding in result.findings if not finding.known and can_enter(finding)]
        effort.unit = structs.replace(effort.unit, seen=tuple(dict.fromkeys([*effort.unit.seen, *faults])))


def fuzz(settings: Settings, progress: Progress = no_progress, checkpoint: str | Path | None = None) -> Report:
    started, budget = time.time(), settings.budget
    assert budget
    check_names(settings)
    settings = structs.replace(settings, rare=(), deepen=False)  # Rare failures are what all its time is for.
    with settings.session() as session:
        units = units_of(settings, session.greeting)
        ledger = Ledger(settings, session.greeting, checkpoint, started)
        ledger.expect(units, idle_rows(settings, session.greeting, units))
        jobs = settings.jobs or core_count()
        scheduler = Scheduler(units, ledger, started + budget, jobs)

        def advance(result: Result) -> None:
            scheduler.learn(result)
            progress(min(time.time() - started, budget), budget)

        stopped = gather(results_of(scheduler.units(), jobs, session, settings, ledger), ledger, advance)
    return ledger.close(stopped)
