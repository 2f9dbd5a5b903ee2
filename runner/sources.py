"""What `replay` and `export` start from: a report's findings, saved findings, or the cases of a file."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..conformance.case import Case
from ..conformance.casefile import read_cases
from ..conformance.errors import UsageError, unknown
from ..reports import storage
from ..reports.results import FORMAT, Finding, Report
from .configuring import NOT_FOR_REPLAY, settings_for
from .saved import FOLDER, Saved
from .settings import Settings

Source = str | Path | Report | None
ID = re.compile("[0-9a-f]{10}")


def prepared(implementation: object, source: Source, keywords: dict[str, Any]) -> tuple[Source, Settings]:
    """The source, loaded if it is a report. A report's findings are judged by its contract, unless told otherwise."""
    if report := _report_in(source):
        keywords = keywords | {"contract": keywords.get("contract") or report.contract}
    return report or source, settings_for(implementation, ignoring=NOT_FOR_REPLAY, **keywords)


def _report_in(source: Source) -> Report | None:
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


def cases_in(path: str | Path) -> Iterator[tuple[int, Case]]:
    """Each with its line. There is at least one."""
    cases = iter(read_cases(path))
    if (first := next(cases, None)) is None:
        raise UsageError(f"{path} holds no case")
    yield first
    yield from cases
