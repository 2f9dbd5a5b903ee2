"""JUnit XML: a test for each suite and op, whose failure text holds its findings."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .changes import Change, change_of, changes
from .coverage import why_void
from .results import Finding, Report, Row
from .text import finding_text, headline, printable, titles


def render(*reports: Report, since: Report | None = None) -> str:
    labels = change_of(changes(since, reports[0])) if since else {}
    root = Element("testsuites", name="nnconform", time=f"{sum(report.seconds for report in reports):.3f}")
    for title, report in zip(titles(reports), reports, strict=True):
        # Findings are placed on their own, so that none is lost for want of a row.
        rows = {(each.suite, each.op): Row(each.suite, each.op) for each in report.findings}
        rows |= {(row.suite, row.op): row for row in report.rows}
        prefix = "nnconform" if len(reports) == 1 else title
        for name in dict.fromkeys(suite for suite, _ in rows):
            suite = _add(root, "testsuite", name=f"{prefix}.{name}")
            _add_properties(suite, title, report)
            for row in (row for row in rows.values() if row.suite == name):
                findings = [each for each in report.findings if (each.suite, each.op) == (name, row.op)]
                _add_outcome(_add(suite, "testcase", classname=f"{prefix}.{name}", name=row.op), row, findings, labels)
        if reason := why_void(report):
            suite = _add(root, "testsuite", name=f"{prefix}.run")
            test = _add(suite, "testcase", classname=f"{prefix}.run", name="complete")
            _add(test, "error", message=reason)
        if report.shortfall:
            suite = _add(root, "testsuite", name=f"{prefix}.coverage")
            test = _add(suite, "testcase", classname=f"{prefix}.coverage", name="fail-under")
            _add(test, "failure", message=report.shortfall)
    for element in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in tags.items()}
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _add(parent: Element, tag: str, text: str | None = None, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = text and printable(text)
    return element


def _add_properties(suite: Element, title: str, report: Report) -> None:
    properties = _add(suite, "properties")
    facts = {"implementation": title, "contract": report.contract, "seeds": " ".join(map(str, report.seeds))}
    for name, value in (facts | report.versions).items():
        _add(properties, "property", name=name, value=value)


def _add_outcome(test: Element, row: Row, findings: list[Finding], labels: dict[str, Change]) -> None:
    counts, new = row.counts, [each for each in findings if not each.known]
    if shown := new or findings:
        message = "; ".join(headline(each) + (f", {labels[each.id]}" if labels else "") for each in shown)
        text = "\n\n".join(map(finding_text, shown))
        if new:
            _add(test, "failure", text, type=new[0].kind, message=message)
        else:
            _add(test, "skipped", text, message=f"in the baseline: {message}")
    elif counts.cases == counts.unsupported:
        reason = row.note or ("every case was unsupported" if counts.cases else "no case was run")
        _add(test, "skipped", message=f"untested: {reason}")
    reached, reachable = row.coverage
    tally = f"{counts.cases} cases, {counts.passed} pass, {counts.failed} fail, {counts.unsupported} unsupported"
    _add(test, "system-out", tally + (f"; {reached} of {reachable} covered" if reachable else ""))
