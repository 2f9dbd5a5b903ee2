"""CSV: one table, with a line for each op, cell, feature, rule and finding."""

import csv
import io
from collections.abc import Iterator

from .results import Report
from .text import cell_status, one_line, row_status, title

COLUMNS = (
    *("implementation", "suite", "op", "record", "name", "status"),
    *("cases", "pass", "fail", "unsupported", "share", "kind", "rule", "message", "replay"),
)


def render(*reports: Report) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for report in reports:
        name = {"implementation": title(report)}
        writer.writerows({key: _inert(value) for key, value in (name | each).items()} for each in _records(report))
    return text.getvalue()


def _records(report: Report) -> Iterator[dict[str, object]]:
    for row in report.rows:
        place, counts = {"suite": row.suite, "op": row.op}, row.counts
        yield {
            **place,
            **_numbers(counts.passed, counts.failed, counts.unsupported),
            "record": "op",
            "status": row_status(row),
            "message": row.note,
        }
        for record, cells in (("cell", row.cells), ("feature", row.features)):
            for name, cell in cells.items():
                yield {
                    **place,
                    **_numbers(cell.passed, cell.fail, cell.unsupported),
                    "record": record,
                    "name": name,
                    "status": cell_status(cell),
                    "share": cell.share if cell.passed and row.suite == "execute" else None,
                }
        for name, hits in row.rules.items():
            yield {**place, "record": "rule", "name": name, "status": "hit" if hits else "untested", "cases": hits}
    for finding in report.findings:
        yield {
            **{name: getattr(finding, name) for name in ("suite", "op", "kind", "rule", "message")},
            "record": "finding",
            "name": finding.id,
            "status": "known" if finding.known else "new",
            "cases": finding.count,
        }


def _numbers(passed: int, failed: int, unsupported: int) -> dict[str, int]:
    return {"cases": passed + failed + unsupported, "pass": passed, "fail": failed, "unsupported": unsupported}


def _inert(value: object) -> object:
    """Spreadsheets take text that starts with one of these signs for a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
