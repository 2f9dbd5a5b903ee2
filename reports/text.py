"""Wording and escaping that every format shares."""

import re

from .results import Cell, Finding, Report, Row

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Control characters become visible escapes, so an implementation's words can't drive a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def title(report: Report) -> str:
    """The implementation, with its version and options."""
    who = report.implementation
    options = (f"{key}={value}" for key, value in who.options.items())
    return one_line(" ".join(filter(None, [who.name or who.spec, who.version, *options])))


def cell_status(cell: Cell) -> str:
    return "fail" if cell.fail else "pass" if cell.passed else "unsupported" if cell.unsupported else "untested"


def row_status(row: Row) -> str:
    return cell_status(Cell(row.counts.passed, row.counts.failed, row.counts.unsupported))


def headline(finding: Finding) -> str:
    rule = f" ({finding.rule})" if finding.rule else ""
    cases = f"{finding.count:,} case{'s' * (finding.count != 1)}"
    return printable(f"[{finding.id}] {finding.op} {finding.suite}: {finding.kind}{rule}, {cases}")


def details(finding: Finding) -> list[str]:
    """All that a person needs in order to fix it."""
    lines = finding.message.splitlines()
    if finding.repeats:
        lines.append("flaky: it showed again in {} of {} tries".format(*finding.repeats))
    if terms := [term for term in finding.when if term != "flaky" and not term.startswith("says=")]:
        lines.append("when: " + " ".join(terms))
    if finding.edit:
        lines.append(f"edit of a well-formed case: {finding.edit}")
    lines += finding.lines
    lines += [f"log: {line}" for line in finding.log.splitlines()]
    return [printable(line) for line in lines]


def finding_text(finding: Finding) -> str:
    return "\n    ".join([headline(finding), *details(finding)])
