"""
Faults that a run meets only by luck.

A baseline marks them `rare`. Where searches have met some such faults once, there are more that none has met, so a
rare entry also stands for a like fault that a single base shows. An entry without the mark stands for nothing else.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from ..conformance.ops import OPERATORS
from ..conformance.traits import SIZE_TRAITS, Traits, dtype_class, extremes_in, is_extreme, kernel_enums
from ..reports.fault import Fault, demands, is_met
from ..reports.results import Finding
from .variants import COMMONPLACE

if TYPE_CHECKING:
    from .suite import Suite

# A fault that this many bases show will hardly be missed on another seed. A small unit can't be asked for so many.
COMMON_BASES, CASES_PER_COMMON_BASE = 4, 60
# A unit that has passed fewer cases can't tell that a failure is rare.
PASSES_TO_TELL_RARE = 25


class Rarity:
    """Of one unit's faults, by the bases that show them in a search of the usual depth."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._common = min(COMMON_BASES, 1 + suite.unit.cases // CASES_PER_COMMON_BASE)
        self._bases: dict[Fault, dict[int, object]] = defaultdict(dict)  # Kept alive, since they go by identity.
        self.smallest: dict[Fault, Traits] = {}  # The traits of each new fault's shrunk case.

    def count(self, fault: Fault, base: object) -> None:
        if base and not self._suite.unit.deep:
            self._bases[fault][id(base)] = base

    def judged(self, findings: list[Finding], avoided: list[Fault]) -> list[Finding]:
        """Cases of an avoided fault weren't sent, so its bases weren't counted."""
        suite = self._suite
        if not suite.has_rare_faults:
            return findings
        entries = set(suite.settings.baseline.faults)
        for finding in findings:
            # One low count is no reason to mark an entry, or enough updates would mark them all.
            enough = 1 if finding.fault in entries or finding.fault in avoided else self._common
            finding.rare = len(self._bases_of([finding])) < enough
        likes = {each.fault: entry for each in findings if not each.known and (entry := self._like(each.fault))}
        forms = [each for each in findings if each.fault in likes]
        if len(self._bases_of(forms)) != 1 or likes.keys() & avoided or suite.row.counts.passed < PASSES_TO_TELL_RARE:
            return findings
        return [
            structs.replace(each, known=True, like=likes[each.fault].id) if each.fault in likes else each
            for each in findings
        ]

    def _bases_of(self, findings: list[Finding]) -> set[int]:
        """A finding may be several faults, joined."""
        parts = (
            fault
            for fault in self._bases
            for each in findings
            if fault == each.fault or (not each.known and fault in self.smallest and each.fault.covers(fault))
        )
        return {key for fault in parts for key in self._bases[fault]}

    def _like(self, form: Fault) -> Fault | None:
        entries = [each for each in self._suite.settings.rare if each.suite == form.suite]
        shrunk = [traits for fault, traits in self.smallest.items() if form.covers(fault)]
        if not shrunk:
            return None
        own = (each for each in entries if each.op == form.op and self._suite.has_rare_forms)
        return next((each for each in own if resembles(each, form, shrunk[0])), None) or shared_with(form, entries)


def resembles(entry: Fault, form: Fault, traits: Traits) -> bool:
    """
    Whether a fault, whose smallest case has these traits, may be a form of a known one.

    It fails in the same way, class of dtype and kernel, and has one of the flags that mark the entry out.
    """
    needs = demands(entry.when)
    if entry.kind != form.kind or needs.get("says") != demands(form.when).get("says"):
        return False
    dtypes = needs.get("dtype")
    if isinstance(dtypes, frozenset) and dtype_class(str(traits["dtype"])) not in map(dtype_class, dtypes):
        return False
    if form.flaky or (is_extreme(needs) and is_extreme(traits)):
        return True
    held = {name: is_met(demand, traits.get(name)) for name, demand in needs.items() if name != "flaky"}
    enums = [held[name] for name in kernel_enums(entry.op) if name in held] if entry.op in OPERATORS else []
    unmarked = (*SIZE_TRAITS, *(COMMONPLACE - {"slight"}))
    flags = [
        held[name]
        for name in held
        if (isinstance(needs[name], int) or needs[name] == {"True"}) and name not in unmarked
    ]
    return all(enums) and (any(flags) if flags else not is_extreme(demands(form.when)))


def shared_with(form: Fault, entries: Sequence[Fault]) -> Fault | None:
    """An entry of one of two other ops that fail in the same words or on the same extreme data, as shared code does."""

    def cause(fault: Fault) -> object:
        needs = demands(fault.when)
        dtypes = needs.get("dtype")
        classes = frozenset(map(dtype_class, dtypes)) if isinstance(dtypes, frozenset) else None
        extremes = extremes_in(needs)
        return needs.get("says") or (extremes and (extremes, classes))

    alike = [each for each in entries if each.op != form.op and each.kind == form.kind and cause(each) == cause(form)]
    return alike[0] if cause(form) and len({each.op for each in alike}) >= 2 else None
