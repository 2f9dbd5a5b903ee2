"""Trying the cases of findings again."""

from collections.abc import Container, Iterable, Iterator
from functools import partial

import msgspec

from ..conformance.codec import case_from
from ..conformance.errors import UsageError
from ..conformance.ops import OPERATORS
from ..impl.session import Session
from ..reports.results import Finding, Row
from .ledger import Place
from .saved import Saved
from .settings import Settings, Unit
from .suite import Suite
from .trial import Failure, Trial
from .workers import Result, run_unit

MAX_EARLIER = 200
FLAKY_TRIES = 100


class Unreplayable(UsageError):
    pass


def earlier_failures(saved: Saved, settings: Settings, places: Container[Place]) -> list[Finding]:
    """The newest of this run's ops that aren't in its baseline, and those of rare entries, which it might not meet."""
    due = [finding for finding in saved.findings() if (finding.suite, finding.op) in places]
    new = [each for each in due if not each.known and not any(fault.covers(each.fault) for fault in settings.known)]
    rare = {fault for fault in settings.baseline.rare if not fault.flaky}
    return new[:MAX_EARLIER] + [each for each in due if each.fault in rare][:MAX_EARLIER]


def retried(findings: Iterable[Finding], session: Session, settings: Settings, strict: bool) -> Iterator[Result]:
    """
    A case that fails as it did keeps its finding's id. One that fails in another way is a new finding.

    Unless `strict`, a case that can't be read is passed over.
    """
    for finding in findings:
        unit = Unit(finding.suite, finding.op, settings.seed, 0, 0, seen=(finding.fault,))
        try:
            yield run_unit(unit, session, settings, partial(_retry, finding))
        except Unreplayable:
            if strict:
                raise


def _retry(finding: Finding, suite: Suite) -> tuple[Row, list[Finding]]:
    trial = _trial_of(finding, suite)
    for _ in range(FLAKY_TRIES if finding.fault.flaky else 1):
        if isinstance(suite.screen([trial])[0], Failure):
            suite.triage.settle()
            suite.session.refresh()  # The next case isn't to blame for what this one did to the heap.
            break
    for found in suite.triage.findings:
        found.repeats = found.repeats or (finding.repeats if found.fault.flaky else None)
    return Row(finding.suite, finding.op, suite.row.counts), suite.triage.findings


def _trial_of(finding: Finding, suite: Suite) -> Trial:
    try:
        case = finding.case
        if finding.op in OPERATORS and (case := case_from(msgspec.json.encode(case))).op != finding.op:
            raise UsageError(f"its case is not of {finding.op}")
        trial = suite.trial_of(case)
    except (UsageError, msgspec.ValidationError) as error:
        raise Unreplayable(f"finding {finding.id} can't be replayed: {error}") from None
    trial.edit, trial.repeat = finding.edit, finding.kind == "unstable" or finding.fault.flaky
    return trial
