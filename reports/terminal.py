"""The report for a terminal: a table for each suite, the findings, and a last line that sums up."""

from itertools import groupby

from tabulate import tabulate

from .results import Counts, Report, Row
from .text import finding_text, printable


def render(report: Report) -> str:
    parts = [_table(suite, list(rows)) for suite, rows in groupby(report.rows, lambda row: row.suite)]
    parts += map(finding_text, report.new_findings)
    return "\n\n".join([*parts, summary(report)])


def _table(suite: str, rows: list[Row]) -> str:
    extras = [name for name in ("stricter", "skipped") if any(getattr(row, name) for row in rows)]
    covered = "cells covered" if suite == "execute" else "rules covered"

    def line(name: str, counts: Counts, of: list[Row]) -> list[str]:
        reached, reachable = (sum(each) for each in zip(*(row.coverage for row in of), strict=True))
        numbers = [counts.cases, counts.passed, counts.failed, counts.unsupported]
        numbers += [sum(getattr(row, extra) for row in of) for extra in extras]
        coverage = f"{reached}/{reachable}" if reached else "untested" if reachable else "-"
        return [name, *(f"{number:,}" for number in numbers), (len(of) == 1 and of[0].note) or coverage]

    lines = [line(printable(row.op), row.counts, [row]) for row in rows]
    if len(rows) > 1:
        lines.append(line("all", sum((row.counts for row in rows), Counts()), rows))
    headers = ["op", "cases", "pass", "fail", "unsupported", *extras, covered]
    align = ["left", *["right"] * (len(headers) - 1)]
    return f"{printable(suite)}\n" + tabulate(lines, headers, colalign=align, disable_numparse=True)


def summary(report: Report) -> str:
    totals, new = report.totals, len(report.new_findings)
    name = " ".join(filter(None, [report.implementation.name, report.implementation.version]))
    text = (
        f"{name or report.implementation.spec}: {totals.cases:,} cases, {totals.passed:,} pass, {totals.failed:,} fail"
    )
    text += f", {totals.unsupported:,} unsupported; {new or 'no'} finding{'s' * (new != 1)}"
    if known := len(report.findings) - new:
        text += f" besides {known} in the baseline"
    if stricter := sum(row.stricter for row in report.rows):
        text += f"; it rejects {stricter:,} cases that {report.contract} accepts"
    if report.seeds:
        text += f"; seed {report.seeds[0]}" if len(report.seeds) == 1 else f"; {len(report.seeds)} seeds"
    text += f"; {report.seconds:.1f} s"
    return printable(text + (f". Stopped early: {report.stopped}." if report.stopped else ""))
