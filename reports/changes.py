"""What is new and what is fixed between two runs."""

from collections import defaultdict
from typing import Literal

from .coverage import by_dtype
from .fault import demands
from .results import Finding, Report, Row

Change = Literal["new", "fixed", "not retested", "still there"]
Changes = dict[Change, list[Finding]]


def changes(before: Report, after: Report) -> Changes:
    """A fault that is gone counts as fixed only if the later run tested the place where it was."""
    result: Changes = {"new": [], "fixed": [], "not retested": [], "still there": []}
    earlier, later = _by_place(before), _by_place(after)
    rows = {(row.suite, row.op): row for row in after.rows}
    for finding in after.findings:
        result["still there" if _among(finding, earlier) else "new"].append(finding)
    for finding in before.findings:
        if not _among(finding, later):
            row = rows.get((finding.suite, finding.op))
            result["fixed" if row and _retested(finding, row) else "not retested"].append(finding)
    return result


def change_of(found: Changes) -> dict[str, Change]:
    """By finding id."""
    return {finding.id: change for change, findings in found.items() for finding in findings}


def _by_place(report: Report) -> dict[tuple[str, str], list[Finding]]:
    findings = defaultdict(list)
    for finding in report.findings:
        findings[finding.suite, finding.op].append(finding)
    return findings


def _among(finding: Finding, others: dict[tuple[str, str], list[Finding]]) -> bool:
    """Another seed may show a wider or a narrower variant of the same fault."""
    return any(
        other.id == finding.id or other.fault.covers(finding.fault) or finding.fault.covers(other.fault)
        for other in others.get((finding.suite, finding.op), ())
    )


def _retested(finding: Finding, row: Row) -> bool:
    if finding.fault.flaky or not row.counts.passed or row.skipped or row.rules.get(finding.rule or "") == 0:
        return False
    for name, demand in demands(finding.when).items():
        if name == "dtype" and isinstance(demand, frozenset) and row.cells:
            cells = [cell for dtype in demand for cell in by_dtype(row).get(dtype, {}).values()]
        elif isinstance(demand, frozenset):
            cells = [cell for key, cell in row.cells.items() if key.partition("/")[2] in demand]
            cells += [row.features[key] for value in demand if (key := f"{name}={value}") in row.features]
        else:
            cells = [row.features[name]] if name in row.features else []
        if cells and not any(cell.passed for cell in cells):
            return False
    return True
