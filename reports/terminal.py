"""The report for a terminal: a table for each suite, the findings, and a last line that sums up."""

from collections.abc import Sequence

from tabulate import tabulate

from .changes import changes
from .coverage import aligned, coverage
from .results import Counts, Report, Row
from .text import counted, finding_text, headline, model_lines, name_of, one_line, seeds_of, shard_of, titles


def render(*reports: Report, since: Report | None = None) -> str:
    names, several = titles(reports), len(reports) > 1
    parts = [
        _side_by_side(suite, ops, names) if several else _table(suite, [row for (row,) in ops.values() if row])
        for suite, ops in aligned(reports).items()
    ]
    for name, report in zip(names, reports, strict=True):
        parts += [f"{name}: " * several + finding_text(finding) for finding in report.new_findings]
        if report.model:
            parts.append("\n".join(model_lines(report.model, report.rows)))
        if forms := [f"{headline(each)}, like [{each.like}]: {each.replay}" for each in report.findings if each.like]:
            parts.append(_listed(f"{name}: " * several + "Taken for forms of the baseline's rare entries", forms))
        if report.stale:
            parts.append(_listed(f"{name}: " * several + "In the baseline, but no longer failing", report.stale))
    if since:
        found = changes(since, reports[0])
        heading = f"Since {name_of(since)}, {seeds_of(since)}: "
        parts.append(heading + ", ".join(f"{len(findings)} {change}" for change, findings in found.items()))
        parts += [_listed(change, [*map(headline, findings)]) for change, findings in found.items() if findings]
    return "\n\n".join([*parts, "\n".join(map(_summary, reports, names))])


def _listed(heading: str, lines: Sequence[str]) -> str:
    return "\n    ".join([f"{heading}:", *map(one_line, lines)])


def _covered(rows: list[Row]) -> str:
    reached, reachable = coverage(rows)
    text = f"{reached}/{reachable}" if reached else "untested" if reachable else "-"
    return one_line((len(rows) == 1 and rows[0].note) or text)


def _table(suite: str, rows: list[Row]) -> str:
    extras = [name for name in ("stricter", "skipped") if any(getattr(row, name) for row in rows)]

    def line(name: str, of: list[Row]) -> list[str]:
        counts = sum((row.counts for row in of), Counts())
        numbers = [counts.cases, counts.passed, counts.failed, counts.unsupported]
        numbers += [sum(getattr(row, extra) for row in of) for extra in extras]
        return [name, *(f"{number:,}" for number in numbers), _covered(of)]

    lines = [line(one_line(row.op), [row]) for row in rows] + [line("all", rows)] * (len(rows) > 1)
    covered = "cells covered" if suite == "execute" else "rules covered"
    return _tabulated(suite, ["op", "cases", "pass", "fail", "unsupported", *extras, covered], lines)


def _side_by_side(suite: str, ops: dict[str, list[Row | None]], names: list[str]) -> str:
    def outcome(row: Row | None) -> str:
        if not row or not (ran := row.counts.passed + row.counts.failed):
            return one_line(row.note) if row and row.note else "untested"
        text = f"{row.counts.failed:,} of {ran:,} FAIL" if row.counts.failed else f"{ran:,} pass"
        return f"{text} ({_covered([row])})" if row.coverage[1] else text

    return _tabulated(suite, ["op", *names], [[one_line(op), *map(outcome, rows)] for op, rows in ops.items()])


def _tabulated(suite: str, headers: list[str], lines: list[list[str]]) -> str:
    align = ["left", *["right"] * (len(headers) - 1)]
    return f"{one_line(suite)}\n" + tabulate(lines, headers, colalign=align, disable_numparse=True)


def _summary(report: Report, name: str) -> str:
    totals, new = report.totals, len(report.new_findings)
    text = f"{name}: {counted(totals.cases, 'case')}, {totals.passed:,} pass, {totals.failed:,} fail"
    text += f", {totals.unsupported:,} unsupported; {counted(new, 'finding') if new else 'no findings'}"
    if known := len(report.findings) - new:
        text += f" besides {known} in the baseline"
    if stricter := sum(row.stricter for row in report.rows):
        text += f"; it rejects {counted(stricter, 'case')} that {report.contract} accepts"
    if report.seeds:
        text += f"; {seeds_of(report)}"
    if report.shard:
        text += f"; {shard_of(report)}"
    text += f"; {report.seconds:.1f} s"
    text += f". {report.shortfall}" if report.shortfall else ""
    return one_line(text + (f". Stopped early: {report.stopped}." if report.stopped else ""))
