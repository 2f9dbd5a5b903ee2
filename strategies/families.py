"""Which bases get their near-misses, and which pairs of edits join them."""

import random
from collections.abc import Iterator
from itertools import combinations

from ..conformance.case import Case
from ..conformance.dtypes import QUANTIZED_8
from ..conformance.rules import Rule, Steps, first_broken
from ..conformance.traits import mode_traits
from .edits import both, near_misses
from .picker import Built

NearMiss = tuple[str, Case, Rule | None]  # With the first rule that it breaks.
PAIRS_PER_EDIT = 0.15


def family(base: Case, steps: Steps, rng: random.Random) -> list[NearMiss]:
    """Every single edit, and a sample of pairs."""
    singles = [(label, case, (broken := first_broken(steps, case)) and broken[0]) for label, case in near_misses(base)]
    # A second edit tells something new mostly where the first is accepted, or where both add or drop a part.
    accepted = [each for each in singles if each[2] is None] or singles
    parts = [each for each in singles if ".presence" in each[0] or each[0].endswith(("True", "False"))]
    count = int(len(singles) * PAIRS_PER_EDIT)
    pairs = [*zip(rng.choices(accepted, k=count), rng.choices(singles, k=count), strict=True)]
    if len(parts) > 1:
        pairs += zip(rng.choices(parts, k=2 * len(parts)), rng.choices(parts, k=2 * len(parts)), strict=True)
    edits = (both(base, first[:2], second[:2]) for first, second in pairs if first is not second)
    return singles + [(label, case, (broken := first_broken(steps, case)) and broken[0]) for label, case in edits]


def by_novelty(bases: list[Built[Case]]) -> Iterator[Built[Case]]:
    """Each next base is the one that brings the most that rules branch on, alone or in pairs, and wasn't seen yet."""
    waiting = [(base, _facts(base.value)) for base in bases]
    seen: set[object] = set()
    while waiting:
        novelty = [len(facts - seen) for _, facts in waiting]
        if not max(novelty):
            seen.clear()
        base, facts = waiting.pop(novelty.index(max(novelty)))
        seen |= facts
        yield base


def _facts(case: Case) -> set[object]:
    modes = mode_traits(case)
    switches = [(name, value) for name, value in modes.items() if value in ("True", "False", "NHWC", "NCHW")]
    switches += [("per-axis", any(x.per_axis for x in case.tensors)), ("8-bit", modes.get("dtype") in QUANTIZED_8)]
    sizes = [("rank", case.tensors[0].rank), ("flat", 1 in case.tensors[0].shape)] if case.tensors else []
    return {*modes.items(), *case.constants, len(case.tensors), *sizes, *combinations(switches, 2)}
