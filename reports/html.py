"""One self-contained HTML page. Its template, style and script are in `page/`."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
import numpy as np
from markupsafe import Markup

from ..conformance.compare import Mismatch
from . import coverage, text
from .changes import change_of, changes
from .drawing import picture
from .results import Finding, Report

# Findings past this many bytes keep only their headline and message, so that the page stays quick to open.
DETAIL_BYTES = 2_500_000
CASE_BYTES = 20_000
SHORT_DTYPES = {"QuantizedSymm8PerAxis": "PerAxis8"}


class Element(NamedTuple):
    indexes: str
    got: str
    allowed: str
    wrong: bool


def render(*reports: Report, since: Report | None = None) -> str:
    found = changes(since, reports[0]) if since else {}
    names, labels = text.titles(reports), change_of(found)
    owned = [(name, finding) for name, report in zip(names, reports, strict=True) for finding in report.findings]
    owned.sort(key=lambda each: (labels.get(each[1].id) != "new", each[1].known))
    page, card = map(_environment().get_template, ("page.jinja", "finding.jinja"))
    cards, room = [], DETAIL_BYTES
    for name, finding in owned:
        owner, change = name if len(reports) > 1 else "", labels.get(finding.id)
        html = card.render(finding=finding, owner=owner, change=change, full=room > 0, expanded=len(cards) < 8)
        cards.append(Markup(html))
        room -= len(html.encode())
    return page.render(
        reports=reports,
        names=names,
        suites=coverage.aligned(reports),
        excuses=[coverage.excused(report) for report in reports],
        cards=cards,
        since=since,
        changes=found,
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    helpers = {"coverage": coverage, "text": text, "picture": picture, "elements": _elements, "case_json": _case_json}
    environment.globals.update(helpers, SHORT_DTYPES=SHORT_DTYPES)
    environment.filters.update(n="{:,}".format, gaps=coverage.gaps)
    return environment


def _elements(mismatch: Mismatch) -> Iterator[Element]:
    """Neighbours that are alike share a line."""
    first = mismatch.start
    for values, run in groupby(zip(mismatch.got, mismatch.low, mismatch.high, strict=False)):
        last = first + len(list(run)) - 1
        got, low, high = map(_shown, values)
        allowed = "anything" if (low, high) == ("-inf", "inf") else low if low == high else f"{low} … {high}"
        numbers = [float(value) for value in values if not isinstance(value, str) or value in ("nan", "inf", "-inf")]
        inside = len(numbers) == 3 and numbers[1] <= numbers[0] <= numbers[2]
        indexes = f"{first} to {last}" if last > first else str(first)
        yield Element(indexes, got, allowed, not (inside or allowed in (got, "anything")))
        first = last + 1


def _shown(value: float | str) -> str:
    """Float results and their bounds are float32 values or narrower, which need fewer digits."""
    if isinstance(value, str):
        return value
    if value % 1 == 0 and abs(value) <= 2**63:
        return str(int(value))
    with np.errstate(over="ignore"):
        return str(np.float32(value))


def _case_json(finding: Finding) -> str | None:
    encoded = msgspec.json.encode(finding.case)
    return encoded.decode() if len(encoded) <= CASE_BYTES else None
