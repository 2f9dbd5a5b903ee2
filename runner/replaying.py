"""Running the findings of a report, saved findings, or the cases of a file, again."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import structs

from ..conformance.case import Case
from ..conformance.errors import UsageError
from ..impl.session import Session
from ..reports.results import Counts, Finding, Report, Row
from .campaign import check_names, gather
from .ledger import Ledger, Place
from .retrying import retried
from .settings import Settings, Unit
from .sources import Source, cases_in, reported, saved_findings, source_and_ids
from .suite import Suite
from .suites import SUITES
from .workers import Result, run_unit

BATCH = 2000
# A case without data is given some, unless it describes more than this.
MAX_INVENTED_ELEMENTS = 1 << 20


def replay(settings: Settings, source: Source, ids: Sequence[str], checkpoint: str | Path | None = None) -> Report:
    started = time.time()
    check_names(settings)
    source, ids = source_and_ids(source, ids)
    with settings.session() as session:
        ledger = Ledger(settings, session.greeting, checkpoint, started)
        places = _places(session, settings)
        if isinstance(source, str | Path):
            results = _of_cases(source, places, session, settings)
        else:
            findings = reported(source, ids) if source else saved_findings(ledger.saved, ids)
            results = _of_findings(findings, places, session, settings)
        stopped = gather(results, ledger)
    return structs.replace(ledger.close(stopped, explored=False), seeds=[])


def _is_chosen(settings: Settings, suite: str, op: str) -> bool:
    return suite in (settings.suites or [suite]) and op in (settings.ops or [op])


def _places(session: Session, settings: Settings) -> set[Place]:
    return {(name, op) for name, suite in SUITES.items() for op in suite.default_cases(session.greeting, settings)}


def _of_findings(findings: list[Finding], places: set[Place], session: Session, settings: Settings) -> Iterator[Result]:
    for finding in findings:
        if not _is_chosen(settings, finding.suite, finding.op):
            continue
        if (finding.suite, finding.op) in places:
            yield from retried([finding], session, settings, strict=True)
        else:
            yield _unclaimed(finding.suite, finding.op, 1)


def _unclaimed(suite: str, op: str, cases: int) -> Result:
    return Result(Unit(suite, op, 0, 0, cases), Row(suite, op, Counts(cases, unsupported=cases)), [], 0)


def _of_cases(path: str | Path, places: set[Place], session: Session, settings: Settings) -> Iterator[Result]:
    """In batches, so that memory is flat. What one batch has found isn't shrunk again in the next."""
    seen = defaultdict(tuple)
    for batch in _batches(path):
        for op, cases in batch.items():
            names = [name for name in SUITES if _is_chosen(settings, name, op)]
            claimed = [name for name in names if (name, op) in places]
            sent: set[int] = set()
            for name in claimed:
                unit = Unit(name, op, settings.seed, 0, len(cases), seen=seen[name, op])
                result = run_unit(unit, session, settings, partial(_screen, cases, sent))
                seen[name, op] = tuple(dict.fromkeys([*unit.seen, *(each.fault for each in result.findings)]))
                if result.row.counts.cases or result.row.skipped:
                    yield result
            if names and len(sent) < len(cases):
                yield _unclaimed((claimed or names)[0], op, len(cases) - len(sent))


def _batches(path: str | Path) -> Iterator[dict[str, list[Case]]]:
    batch: dict[str, list[Case]] = defaultdict(list)
    load = 0
    for _, case in cases_in(path):
        batch[case.op].append(case)
        load += 1 + sum(len(tensor.data or b"") for tensor in case.tensors) // 10_000
        if load >= BATCH:
            yield batch
            batch, load = defaultdict(list), 0
    yield batch


def _screen(cases: list[Case], sent: set[int], suite: Suite) -> tuple[Row, list[Finding]]:
    """`sent` has the indexes of the cases that some suite has taken."""
    trials = []
    for index, case in enumerate(cases):
        if _is_due(suite.name, case, index in sent):
            with suppress(UsageError):  # It is no case for this suite.
                trials.append(suite.trial_of(case))
                sent.add(index)
    suite.screen(trials)
    suite.triage.settle()
    if suite.triage.findings:
        suite.session.refresh()
    return Row(suite.name, suite.unit.op, suite.row.counts, skipped=suite.row.skipped), suite.triage.findings


def _is_due(suite: str, case: Case, sent: bool) -> bool:
    """A case with data is executed as well as validated. Robustness gets the cases that no other suite can judge."""
    if suite != "execute":
        return not sent
    if case.operands and all(tensor.data is not None for tensor in case.operands):
        return True
    return not sent and all(tensor.size <= MAX_INVENTED_ELEMENTS for tensor in case.tensors)
