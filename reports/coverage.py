"""What was tested and what wasn't, arranged for the writers."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import structs

from ..conformance.dtypes import DType
from .results import NOT_REACHED, SUITE_ORDER, Cell, Report, Row

Status = Literal["fail", "known", "pass", "unsupported", "untested"]
Verdict = Literal["failed", "incomplete", "nothing tested", "passed"]
# For each suite, and each op that any of the reports has: its row in each report.
Aligned = dict[str, dict[str, list[Row | None]]]


def verdict(report: Report) -> Verdict:
    if report.failed:
        return "failed"
    return "incomplete" if report.stopped else "nothing tested" if why_void(report) else "passed"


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


def coverage(rows: Iterable[Row]) -> tuple[int, int]:
    each = [row.coverage for row in rows]
    return sum(reached for reached, _ in each), sum(reachable for _, reachable in each)


def unreached(rows: Iterable[Row | None]) -> int:
    """How many the run never came to. What they could have covered is unknown, so `coverage` leaves them out."""
    return sum(row.note == NOT_REACHED for row in rows if row)


def gated(report: Report, percent: float | None) -> Report:
    """The report, failed unless this share of its rules, cells and features was reached. A shard can't be judged."""
    if percent is None or report.shard:
        return report
    (reached, reachable), shortfall = coverage(report.rows), ""
    if percent and (missed := unreached(report.rows)):
        shortfall = f"Coverage can't be held to {percent:g}%: the run didn't reach {missed} of its rows"
    elif 100 * reached < percent * reachable:
        shortfall = f"Coverage is {1000 * reached // reachable / 10}% ({reached}/{reachable}), under {percent:g}%"
    return structs.replace(report, shortfall=shortfall)


def status(part: Row | Cell, is_excused: bool = False) -> Status:
    """`is_excused` says that the baseline holds every fault of its op."""
    if isinstance(part, Row):
        part = Cell(part.counts.passed, part.counts.failed, part.counts.unsupported)
    if part.fail:
        return "known" if is_excused else "fail"
    return "pass" if part.passed else "unsupported" if part.unsupported else "untested"


def excused(report: Report) -> set[tuple[str, str]]:
    """The suites and ops that have findings, all of them in the baseline."""
    places = {(each.suite, each.op) for each in report.findings}
    return places - {(each.suite, each.op) for each in report.new_findings}


def hits(row: Row) -> dict[str, int]:
    """How many cases reached each thing that `Row.coverage` counts."""
    if row.suite != "execute":
        return row.rules
    return {name: cell.passed + cell.fail for name, cell in (*row.cells.items(), *row.features.items())}


def gaps(row: Row) -> list[str]:
    return [name for name, count in hits(row).items() if not count]


def aligned(reports: Sequence[Report]) -> Aligned:
    by_place = [{(row.suite, row.op): row for row in report.rows} for report in reports]
    suites: Aligned = {suite: {} for suite in SUITE_ORDER}
    for suite, op in sorted({place for rows in by_place for place in rows}):
        suites.setdefault(suite, {})[op] = [rows.get((suite, op)) for rows in by_place]
    return {suite: ops for suite, ops in suites.items() if ops}


def by_dtype(row: Row) -> dict[str, dict[str, Cell]]:
    """Its cells by dtype, and then by layout, which is empty for an op that has none."""
    cells: dict[str, dict[str, Cell]] = {}
    for name, cell in sorted(row.cells.items(), reverse=True):  # NHWC comes first.
        dtype, _, layout = name.partition("/")
        cells.setdefault(dtype, {})[layout] = cell
    return cells


def dtypes_in(rows: Iterable[Row | None]) -> list[str]:
    found = {dtype for row in rows if row for dtype in by_dtype(row)}
    return [dtype.value for dtype in DType if dtype in found]
