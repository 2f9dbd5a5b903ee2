"""
Telling two faults from two forms of one.

One bug can shrink to several smallest cases, each with some incidental trait: padding on the first axis, or on the
last. Their common traits then describe the bug well, in that hardly any case with them lies outside both forms.
For two bugs, the common traits take in many more cases, and those pass.
"""

import math
from collections.abc import Iterable
from itertools import combinations

from msgspec import structs

from ..conformance.traits import EXTREMES, Traits, dtype_class, is_extreme
from ..reports.fault import TWO_WAY_MODES, Fault, demands
from ..reports.results import Finding

Failed = tuple[str, str | None, Traits]  # The kind, rule and traits of a failure.
# How many passes the joined fault may take in, as a share of the cases that the two had. Sharing a flag that most
# cases lack is itself a sign of one bug. The figures are a judgement, which benchmarks/planted.py puts to the test.
GROWTH_IF_AKIN, GROWTH = 0.5, 0.08
ENOUGH_HITS, RATE_RATIO = 6, 3
COMMONPLACE = {"negative", "zero-point", "scales-differ", "slight"}


def may_join(first: Fault, second: Fault) -> bool:
    """Faults in different enum values, classes of dtype, kinds of extreme data or words stay apart."""
    if (first.kind, first.rule) != (second.kind, second.rule):
        return False
    theirs = demands(second.when)
    for name, a in demands(first.when).items():
        if isinstance(a, frozenset) and isinstance(b := theirs.get(name), frozenset):
            if name == "dtype":
                a, b = set(map(dtype_class, a)), set(map(dtype_class, b))
            if not a & b and a | b not in TWO_WAY_MODES and name != "edit":
                return False
    if (ours := demands(first.when)).keys() & EXTREMES != theirs.keys() & EXTREMES and (
        is_extreme(ours) or is_extreme(theirs)
    ):
        return False
    return all((name in ours) == (name in theirs) for name in ("ill-formed", "says"))


def joined(findings: list[Finding], known: list[Fault], passes: list[Traits], failures: list[Failed]) -> list[Finding]:
    """The closest pair goes first, until no pair is close."""
    regions: dict[Fault, set[int]] = {}

    def region(fault: Fault) -> set[int]:
        """The passes that have the fault's traits. Those that only failures have are granted."""
        if fault not in regions:
            wide = structs.replace(fault, when=tuple(t for t in fault.when if t != "slight" and t[:5] != "says="))
            regions[fault] = {i for i, traits in enumerate(passes) if wide.explains(fault.kind, fault.rule, traits)}
        return regions[fault]

    def unlike(first: Fault, second: Fault) -> bool:
        """One fails most of its cases and the other few, or both are common and only one is slight."""
        hits = [sum(fault.explains(*each) for each in failures) for fault in (first, second)]
        if min(hits) < ENOUGH_HITS:
            return False
        low, high = sorted(n / (n + len(region(fault))) for n, fault in zip(hits, (first, second), strict=True))
        return high > RATE_RATIO * low or ("slight" in first.when) != ("slight" in second.when)

    def growth(first: Fault, second: Fault) -> float:
        """At most 1 if they are one fault."""
        wider = first.widened(second)
        taken_in = region(wider) - _union(map(region, (*known, *(each.fault for each in findings))))
        failed = sum(first.explains(*each) or second.explains(*each) for each in failures)
        had = failed + len(region(first) | region(second))
        if unlike(first, second):
            return math.inf
        akin = any(name not in COMMONPLACE and each in (True, {"True"}) for name, each in demands(wider.when).items())
        return len(taken_in) / max(had * (GROWTH_IF_AKIN if akin else GROWTH), 1)

    while pairs := [pair for pair in combinations(findings, 2) if may_join(pair[0].fault, pair[1].fault)]:
        score, _, (a, b) = min((growth(a.fault, b.fault), index, (a, b)) for index, (a, b) in enumerate(pairs))
        if score > 1:
            break
        wider = a.fault.widened(b.fault)
        # A gross failure makes the better example, and then the shorter.
        shown = min(a, b, key=lambda each: ("slight" in each.when, len(each.when), len(str(each.case))))
        one = structs.replace(shown, id=wider.id, when=wider.when, count=a.count + b.count)
        findings = [one, *(each for each in findings if each is not a and each is not b)]
    return findings


def _union(sets: Iterable[set[int]]) -> set[int]:
    return set().union(*sets)
