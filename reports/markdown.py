"""GitHub-flavoured Markdown, small enough for a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .changes import changes
from .coverage import aligned, by_dtype, coverage, dtypes_in, excused, gaps, status, unreached, verdict
from .results import Cell, Counts, Finding, Report, Row
from .text import counted, details, headline, model_lines, name_of, one_line, printable, seeds_of, shard_of, titles

# GitHub shows nothing at all of a step's summary that is over 1 MiB.
MAX_BYTES = 1_000_000
SIGNS = {"pass": "✅", "fail": "❌", "known": "🟡", "unsupported": "⬜", "untested": ""}
VERDICT_SIGNS = {"passed": "✅", "failed": "❌", "incomplete": "⚠️", "nothing tested": "⚠️"}
LEGEND = (
    "✅ pass, with the largest error as a share of its bound · ❌ fail · 🟡 fail, in the baseline · ⬜ unsupported · "
    "an empty cell is untested · a dot is a dtype that the op doesn't have"
)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def render(*reports: Report, since: Report | None = None) -> str:
    """Each part has its share of the size, so that a flood of findings can't crowd out the coverage."""
    names = [_escaped(name) for name in titles(reports)]
    parts = [(_summary(reports, names), 0.05), (_findings(reports, names), 0.6), (_coverage(reports, names), 0.25)]
    if since:
        parts.insert(1, (_changes(since, reports[0]), 0.09))
    return "\n\n".join(block for blocks, share in parts for block in _within(blocks, int(MAX_BYTES * share))) + "\n"


def _within(blocks: Iterable[str], room: int) -> Iterator[str]:
    left_out = 0
    for block in blocks:
        if (size := len(block.encode()) + 2) <= room:
            room -= size
            yield block
        else:
            left_out += 1
    if left_out:
        yield f"*{counted(left_out, 'more item')} left out for size. The JSON report has them.*"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _table(headers: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (headers, ["---"] * len(headers), *lines))


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _numbers(counts: Counts) -> list[str]:
    return [f"{number:,}" for number in (counts.cases, counts.passed, counts.failed, counts.unsupported)]


def _fraction(rows: Iterable[Row]) -> str:
    reached, reachable = coverage(rows)
    return f"{reached}/{reachable}" if reachable else ""


def _summary(reports: Sequence[Report], names: list[str]) -> Iterator[str]:
    for name, report in zip(names, reports, strict=True):
        yield f"## {VERDICT_SIGNS[verdict(report)]} nnconform on {name}: {verdict(report)}"
        if report.shortfall:
            yield f"**{_escaped(report.shortfall)}**"
        if report.stopped:
            yield f"**Stopped early:** {_escaped(report.stopped)}"
        if report.model:
            yield _fenced("\n".join(model_lines(report.model, report.rows)))
        lines = []
        for suite in dict.fromkeys(row.suite for row in report.rows):
            rows = [row for row in report.rows if row.suite == suite]
            found = sum(finding.suite == suite for finding in report.new_findings)
            counts = sum((row.counts for row in rows), Counts())
            lines.append([_escaped(suite), *_numbers(counts), _fraction(rows), str(found)])
        yield _table(["suite", "cases", "pass", "fail", "unsupported", "covered", "findings"], lines)
        facts = [f"Contract {report.contract}", seeds_of(report), shard_of(report), f"{report.seconds:.1f} s"]
        yield _escaped(" · ".join([*filter(None, facts), *map(" ".join, report.versions.items())]))


def _changes(before: Report, after: Report) -> Iterator[str]:
    yield f"### Since {_escaped(name_of(before))}, {seeds_of(before)}"
    for change, findings in changes(before, after).items():
        yield f"**{len(findings)} {change}**"
        yield from (f"- {_escaped(headline(finding))}" for finding in findings if change != "still there")


def _findings(reports: Sequence[Report], names: list[str]) -> Iterator[str]:
    of = [f" of {name}" * (len(reports) > 1) for name in names]
    for whose, report in zip(of, reports, strict=True):
        if report.new_findings:
            yield f"### {counted(len(report.new_findings), 'finding')}{whose}"
            yield from map(_finding, report.new_findings)
    for whose, report in zip(of, reports, strict=True):
        if known := [finding for finding in report.findings if finding.known]:
            yield f"### {len(known):,} in the baseline{whose}"
            for finding in known:
                yield "- " + _escaped(headline(finding) + f": {finding.reason}" * bool(finding.reason))
        if report.stale:
            yield f"### In the baseline{whose}, but no longer failing"
            yield _fenced("\n".join(report.stale))


def _finding(finding: Finding) -> str:
    text = f"#### {_escaped(headline(finding))}\n\n" + _fenced("\n".join(details(finding)))
    return text + (f"\n\n{_folded('Graph', _fenced(finding.diagram, 'mermaid'))}" if finding.diagram else "")


def _coverage(reports: Sequence[Report], names: list[str]) -> Iterator[str]:
    yield "### Coverage"
    excuses = [excused(report) for report in reports]
    suites = aligned(reports)
    if len(reports) > 1:
        for suite, ops in suites.items():
            lines = [[_escaped(op), *map(_outcome, rows, excuses)] for op, rows in ops.items()]
            yield _table([_escaped(suite), *names], lines)
    for name, report, known in zip(names, reports, excuses, strict=True):
        for suite in suites:
            if rows := [row for row in report.rows if row.suite == suite]:
                heading = f"**{_escaped(suite)}**" + f" on {name}" * (len(reports) > 1)
                yield "\n\n".join([heading, *_heat_map(rows, known), _folded("By op", _by_op(rows, known))])


def _outcome(row: Row | None, known: set[tuple[str, str]]) -> str:
    if not row or status(row) == "untested":
        return ""
    return f"{SIGNS[status(row, (row.suite, row.op) in known)]} {_fraction([row])}"


def _by_op(rows: list[Row], known: set[tuple[str, str]]) -> str:
    lines = [
        [_escaped(row.op), *_numbers(row.counts), _outcome(row, known), _escaped(row.note or ", ".join(gaps(row)))]
        for row in rows
    ]
    return _table(["op", "cases", "pass", "fail", "unsupported", "covered", "never hit"], lines)


def _heat_map(rows: list[Row], known: set[tuple[str, str]]) -> list[str]:
    def mark(row: Row, layouts: dict[str, Cell] | None) -> str:
        if layouts is None:
            return "·" if row.cells else ""
        whole = sum(layouts.values(), Cell())
        text = SIGNS[state := status(whole, (row.suite, row.op) in known)]
        if state == "pass":
            tested = [name for name, cell in layouts.items() if cell.tested]
            text += f" {whole.share:.0%}" + f" {_escaped(' '.join(tested))} only" * (len(tested) < len(layouts))
        return text

    if rows[0].suite != "execute" or not (dtypes := dtypes_in(rows)):
        return []
    shown = [row for row in rows if row.cells or unreached([row])]
    lines = [[_escaped(row.op), *(mark(row, by_dtype(row).get(each)) for each in dtypes)] for row in shown]
    return [_folded("By op and dtype", f"{_table(['op', *dtypes], lines)}\n\n{LEGEND}")]
