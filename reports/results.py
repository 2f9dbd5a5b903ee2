"""The result of a run. Every report is written from this and nothing else."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, Literal

import msgspec
from msgspec import Struct, field, structs

from ..conformance.compare import Mismatch
from .fault import Fault

FORMAT, FORMAT_VERSION = "nnconform-report", 1
SUITE_ORDER = ("validate", "execute", "robustness", "plan")
NOT_REACHED = "not reached"  # The note of a row that a run ended before.


class Counts(Struct, gc=False):
    """`cases` is the sum of the other five."""

    cases: int = 0
    passed: int = field(default=0, name="pass")
    fail: int = 0
    crash: int = 0
    timeout: int = 0
    unsupported: int = 0

    @property
    def failed(self) -> int:
        return self.fail + self.crash + self.timeout

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(structs.astuple(self), structs.astuple(other), strict=True)))


class Cell(Struct, gc=False, omit_defaults=True):
    """A part of an op's input space. With no passes and no failures it is untested."""

    passed: int = field(default=0, name="pass")  # Only passes under a bound that could have failed.
    fail: int = 0
    unsupported: int = 0
    share: float = 0.0  # The largest error of a pass, as a share of its bound.

    @property
    def tested(self) -> bool:
        return bool(self.passed or self.fail)

    def __add__(self, other: "Cell") -> "Cell":
        counts = (self.passed + other.passed, self.fail + other.fail, self.unsupported + other.unsupported)
        return Cell(*counts, max(self.share, other.share))


class Row(Struct, omit_defaults=True):
    """One op in one suite. `rules`, `cells` and `features` list everything that could be reached, reached or not."""

    suite: str
    op: str
    counts: Counts = field(default_factory=Counts)
    rules: dict[str, int] = {}  # How many cases put each rule to the test.
    cells: dict[str, Cell] = {}  # By "dtype", or by "dtype/layout".
    features: dict[str, Cell] = {}
    stricter: int = 0  # Passes that were rejections of what the contract accepts, under --allow-stricter.
    loose: int = 0  # Passes under a bound that admits nearly anything.
    skipped: int = 0  # Cases not sent, since they would only have hit a known crash or hang again.
    note: str = ""  # Why it has no cases, such as "validate-only".
    left_out: list[tuple[str, str]] = []  # A model's layers that the implementation didn't run, each with the reason.

    def __add__(self, other: "Row") -> "Row":
        return Row(
            self.suite,
            self.op,
            self.counts + other.counts,
            _summed(self.rules, other.rules),
            _summed(self.cells, other.cells),
            _summed(self.features, other.features),
            self.stricter + other.stricter,
            self.loose + other.loose,
            self.skipped + other.skipped,
            self.note or other.note,
            sorted({*self.left_out, *other.left_out}),
        )

    @property
    def coverage(self) -> tuple[int, int]:
        """How many of its rules, or for `execute` its cells and features, were reached, and how many there are."""
        if self.suite == "execute":
            reached = [cell.tested for cell in (*self.cells.values(), *self.features.values())]
        else:
            reached = [hits > 0 for hits in self.rules.values()]
        return sum(reached), len(reached)


def _summed(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    return first | {key: first[key] + value if key in first else value for key, value in second.items()}


class Node(Struct, frozen=True, omit_defaults=True):
    label: str
    device: str = ""  # Where an operation ran, if it was seen to.
    kind: Literal["operation", "input", "constant", "output"] = "operation"
    group: str = ""  # The branch or loop model that holds it. The main graph has no name.
    blamed: bool = False  # It is in the step that went wrong.


class Drawing(Struct, frozen=True):
    """A graph to draw. Each edge is two indexes into `nodes`, the lesser first, and a label. All text is plain."""

    nodes: list[Node]
    edges: list[tuple[int, int, str]]


class Finding(Struct, kw_only=True):
    """One fault, with the smallest case that shows it."""

    id: str
    suite: str
    op: str
    kind: str
    rule: str | None
    when: tuple[str, ...] = ()
    case: Any  # In its JSON form, with its data.
    message: str
    lines: list[str] = []  # The case, for people.
    graph: Drawing | None = None  # For a case that is a graph.
    diagram: str = ""  # The same, as Mermaid text.
    edit: str = ""  # How the case differs from a well-formed one.
    layers: list[str] = []  # Those of a model that show it.
    log: str = ""  # The last lines that the implementation printed.
    mismatch: Mismatch | None = None
    count: int = 1  # How many cases of the run it explains.
    repeats: tuple[int, int] | None = None  # For a flaky fault: how often it showed again, and in how many tries.
    known: bool = False  # It is in the baseline.
    rare: bool = False  # A run of this size may well miss it.
    like: str = ""  # For one that is known only as a form of a rare entry, that entry's id.
    reason: str = ""  # What the baseline says about it.
    replay: str = ""  # The shell command that shows it again.

    @property
    def fault(self) -> Fault:
        return Fault(self.suite, self.op, self.kind, self.rule, self.when)


class Implementation(Struct, frozen=True):
    spec: str
    options: dict[str, str] = {}
    name: str = ""
    version: str = ""


class Shard(Struct, frozen=True):
    """Which parts of a split run a report holds."""

    parts: tuple[int, ...]  # Counted from 1.
    of: int
    run: str  # A digest of the settings and units that all of its parts must agree on.


class ModelSummary(Struct, frozen=True):
    """The model that the cases came from."""

    path: str
    layers: int
    distinct: int
    folded: int  # Operators that only prepare weights or sizes.
    sizes: dict[str, int]  # The value of each symbolic size.
    left_out: list[tuple[str, str]]  # Each layer that was not run, with the reason.


class Report(Struct, kw_only=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    implementation: Implementation
    contract: str
    model: ModelSummary | None = None
    seeds: list[int] = []
    versions: dict[str, str] = {}
    seconds: float = 0.0
    stopped: str = ""  # Why the run ended early, if it did.
    shard: Shard | None = None  # None for a whole run, and once all shards are merged.
    stale: list[str] = []  # The baseline's entries that the run tested, and that no longer fail.
    shortfall: str = ""  # Why it fails --fail-under, if it does.
    totals: Counts = field(default_factory=Counts)
    rows: list[Row] = []
    findings: list[Finding] = []

    def holding(self, rows: Iterable[Row], findings: Iterable[Finding]) -> "Report":
        """This report with these results, merged. Their order makes no difference."""
        in_order = sorted(rows, key=place_of)
        merged = [sum(group, Row(suite, op)) for (_, suite, op), group in groupby(in_order, place_of)]
        totals = sum((row.counts for row in merged), Counts())
        return structs.replace(self, totals=totals, rows=merged, findings=consolidated(findings))

    @property
    def new_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.known]

    @property
    def failed(self) -> bool:
        return bool(self.new_findings or self.shortfall)


def place_of(item: Row | Finding | Fault) -> tuple[int, str, str]:
    return SUITE_ORDER.index(item.suite) if item.suite in SUITE_ORDER else len(SUITE_ORDER), item.suite, item.op


def consolidated(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault: variants are joined, and a fault that a wider one covers is counted with it."""
    by_id: dict[tuple[str, bool], Finding] = {}
    for finding in sorted(findings, key=_simplicity):
        if first := by_id.get((finding.id, finding.known)):
            when = first.fault.widened(finding.fault).when
            layers = sorted({*first.layers, *finding.layers})
            count, rare = first.count + finding.count, first.rare and finding.rare
            finding = structs.replace(first, when=when, count=count, layers=layers, rare=rare)
        by_id[finding.id, finding.known] = finding
    kept = []
    for _, group in groupby(sorted(by_id.values(), key=lambda each: (place_of(each), each.id)), place_of):
        peers = list(group)
        widest = [a for a in peers if not any(b is not a and _absorbs(b, a) and not _absorbs(a, b) for b in peers)]
        members: dict[int, list[Finding]] = {id(finding): [] for finding in widest}
        for finding in peers:
            owner = finding if id(finding) in members else next(each for each in widest if _absorbs(each, finding))
            members[id(owner)].append(finding)
        for finding, own in zip(widest, members.values(), strict=True):
            layers = sorted({layer for each in own for layer in each.layers})
            count, rare = sum(each.count for each in own), all(each.rare for each in own)
            kept.append(structs.replace(finding, count=count, layers=layers, rare=rare))
    return kept


def _absorbs(wider: Finding, other: Finding) -> bool:
    return (wider.known, wider.like) == (other.known, other.like) and wider.fault.covers(other.fault)


def _simplicity(finding: Finding) -> tuple[int, bytes]:
    text = msgspec.json.encode(finding.case)
    return len(text), text
