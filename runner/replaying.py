"""Running the findings of a report, saved findings, or the cases of a file, again."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from ..conformance.case import Case
from ..conformance.casefile import read_cases
from ..conformance.errors import UsageError, unknown
from ..impl.session import Session
from ..reports import storage
from ..reports.results import FORMAT, Counts, Finding, Report, Row
from .api import NOT_FOR_REPLAY, settings_for
from .campaign import check_names, gather
from .ledger import Ledger, Place
from .retrying import retried
from .saved import FOLDER, Saved
from .settings import Settings, Unit
from .suite import Suite
from .suites import SUITES
from .workers import Result, run_unit

Source = str | Path | Report | None
ID = re.compile("[0-9a-f]{10}")
BATCH = 2000
# A case without data is given some, unless it describes more than this.
MAX_INVENTED_ELEMENTS = 1 << 20


def prepared(implementation: object, source: Source, keywords: dict[str, Any]) -> tuple[Source, Settings]:
    """The source, loaded if it is a report. A report's findings are judged by its contract, unless told otherwise."""
    if report := report_in(source):
        keywords = keywords | {"contract": keywords.get("contract") or report.contract}
    return report or source, settings_for(implementation, ignoring=NOT_FOR_REPLAY, **keywords)


def report_in(source: Source) -> Report | None:
    """None for an id or a case file."""
    if source is None or isinstance(source, Report):
        return source
    if str(source).lower().endswith((".jsonl", ".gz")) or not os.path.isfile(source):
        return None
    with suppress(OSError), open(source, "rb") as file:  # Reading it as cases will name an error.
        if re.search(rb'"format"\s*:\s*"%b"' % FORMAT.encode(), file.read(storage.MAX_BYTES)):
            return storage.load(source)
    return None


def source_and_ids(source: Source, ids: Sequence[str]) -> tuple[Source, list[str]]:
    """An id may stand in the file's place. A report must be loaded by now."""
    ids = [each.strip("[] ").lower() for each in ids]
    if isinstance(source, str) and ID.fullmatch(first := source.strip("[] ").lower()) and not os.path.exists(source):
        return None, [first, *ids]
    if ids and isinstance(source, str | Path):
        raise UsageError(f"ids choose among the findings of a report, and {source} is not one")
    return source, ids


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


def reported(report: Report, ids: list[str]) -> list[Finding]:
    there = {finding.id for finding in report.findings}
    if absent := [each for each in ids if each not in there]:
        raise unknown("finding", absent[0], there)
    if not there:
        raise UsageError("the report holds no finding")
    return [finding for finding in report.findings if not ids or finding.id in ids]


def saved_findings(saved: Saved, ids: list[str]) -> list[Finding]:
    findings = [] if ids else list(saved.findings())
    for each in ids:
        if not (finding := saved.find(each) if ID.fullmatch(each) else None):
            raise UsageError(f"{FOLDER} here has no finding {each}. Name its report before the id")
        findings.append(finding)
    if not findings:
        raise UsageError(f"{FOLDER} here has no finding of this implementation, with these options")
    return findings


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
    load = line = 0
    for line, case in read_cases(path):  # noqa: B007
        batch[case.op].append(case)
        load += 1 + sum(len(tensor.data or b"") for tensor in case.tensors) // 10_000
        if load >= BATCH:
            yield batch
            batch, load = defaultdict(list), 0
    if not line:
        raise UsageError(f"{path} holds no case")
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
