"""CSV: one table, with a line for each op, cell, feature, rule and finding."""

import csv
import io
from collections.abc import Iterator

from .changes import change_of, changes
from .coverage import excused, status
from .results import Finding, Report
from .text import one_line, titles

COLUMNS = (
    *("implementation", "suite", "op", "record", "name", "status"),
    *("cases", "pass", "fail", "unsupported", "share", "kind", "rule", "message", "replay", "change"),
)


def render(*reports: Report, since: Report | None = None) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for name, report in zip(titles(reports), reports, strict=True):
        for record in (*_coverage(report), *_findings(report, since)):
            writer.writerow({key: _inert(value) for key, value in {"implementation": name, **record}.items()})
    return text.getvalue()


def _coverage(report: Report) -> Iterator[dict[str, object]]:
    known = excused(report)
    for row in report.rows:
        place, counts = {"suite": row.suite, "op": row.op}, row.counts
        yield {
            **place,
            **_numbers(counts.passed, counts.failed, counts.unsupported),
            "record": "op",
            "status": status(row, (row.suite, row.op) in known),
            "message": row.note,
        }
        for record, cells in (("cell", row.cells), ("feature", row.features)):
            for name, cell in cells.items():
                yield {
                    **place,
                    **_numbers(cell.passed, cell.fail, cell.unsupported),
                    "record": record,
                    "name": name,
                    "status": status(cell, (row.suite, row.op) in known),
                    "share": cell.share if cell.passed and row.suite == "execute" else None,
                }
        for name, hits in row.rules.items():
            yield {**place, "record": "rule", "name": name, "status": "hit" if hits else "untested", "cases": hits}


def _findings(report: Report, since: Report | None) -> Iterator[dict[str, object]]:
    found = changes(since, report) if since else {}
    labels = change_of(found)

    def record(finding: Finding) -> dict[str, object]:
        fields = {name: getattr(finding, name) for name in ("suite", "op", "kind", "rule", "message", "replay")}
        return fields | {"record": "finding", "name": finding.id, "change": labels.get(finding.id)}

    for finding in report.findings:
        yield record(finding) | {"status": "known" if finding.known else "fail", "cases": finding.count}
    yield from map(record, found.get("fixed", []) + found.get("not retested", []))


def _numbers(passed: int, failed: int, unsupported: int) -> dict[str, int]:
    return {"cases": passed + failed + unsupported, "pass": passed, "fail": failed, "unsupported": unsupported}


def _inert(value: object) -> object:
    """Spreadsheets take text that starts with one of these signs for a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
