"""Which bases get their near-misses, and which pairs of edits join them."""

import random
from collections.abc import Iterator
from itertools import combinations

from ..conformance.case import Case
from ..conformance.dtypes import QUANTIZED_8
from ..conformance.rules import Rule, Steps, first_broken
from ..conformance.tensor import MAX_RANK
from ..conformance.traits import mode_traits
from .edits import Edit, both, case_edits, slot_edits
from .picker import Built, Choice, Recipe
from .sampling import Bases

NearMiss = tuple[str, Case, Rule | None]  # With the first rule that it breaks.
PAIRS_PER_EDIT = 0.15
# A base with more tensors than this repeats only so many tensors' worth of the edits that earlier bases had.
MANY_TENSORS = 4
FULL_SHAPE = (2, 3, 1, 2, 3)


def family(base: Case, steps: Steps, rng: random.Random, tried: set[str]) -> list[NearMiss]:
    """The single edits, and a sample of pairs. `tried` gathers the labels of the edits of one tensor."""
    of_slots = slot_edits(base)
    if (share := MANY_TENSORS / max(len(base.tensors), 1)) < 1:
        of_slots = [edit for edit in of_slots if edit[0] not in tried or rng.random() < share]
    tried.update([label for label, _ in of_slots])
    singles = _judged(of_slots + case_edits(base), steps)
    # A second edit tells something new mostly where the first is accepted, or where both add or drop a part.
    accepted = [each for each in singles if each[2] is None] or singles
    parts = [each for each in singles if ".presence" in each[0] or each[0].endswith(("True", "False"))]
    count = int(len(singles) * PAIRS_PER_EDIT)
    pairs = [*zip(rng.choices(accepted, k=count), rng.choices(singles, k=count), strict=True)]
    if len(parts) > 1:
        pairs += zip(rng.choices(parts, k=2 * len(parts)), rng.choices(parts, k=2 * len(parts)), strict=True)
    return singles + _judged(
        [both(base, first[:2], second[:2]) for first, second in pairs if first is not second], steps
    )


def _judged(edits: list[Edit], steps: Steps) -> list[NearMiss]:
    return [(label, case, (broken := first_broken(steps, case)) and broken[0]) for label, case in edits]


def corners(bases: Bases) -> list[Built[Case]]:
    """
    Bases that draws reach too seldom to count on.

    The simplest has the boundaries that sizes of 1 make. The others have the highest rank. One has every other choice
    at its least. The rest have every option on and every axis the last: one with five of everything, and with four,
    one for each dtype and for each mode that can be off.
    """
    full = _corner(bases, {}, MAX_RANK - 1)
    modes = [{name: Choice(0)} for name, choice in full.recipe.items() if choice.is_mode and name != "dtype"]
    modes += [{"dtype": Choice(index)} for index in range(len(bases.dtypes))]
    ends = [_corner(bases, modes[-1], value) for value in (0, MAX_RANK)]
    return [bases.rebuild({}), *ends, *(_corner(bases, mode, MAX_RANK - 1) for mode in modes)]


def _corner(bases: Bases, given: Recipe, value: int) -> Built[Case]:
    recipe = dict(given)
    while fresh := (base := bases.rebuild(recipe)).recipe.keys() - recipe.keys():  # A choice can bring further ones.
        recipe |= {name: Choice(FULL_SHAPE if type(base.recipe[name].value) is tuple else value) for name in fresh}
    return base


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
    sizes: list[object] = []
    if case.tensors:
        x = case.tensors[0]
        sizes += [("rank", x.rank), ("flat", 1 in x.shape), ("single", x.size == 1)]
        # A loop over axes or parts is longest at the highest rank, with the axis at either end.
        axes = [value for name, value in case.params.items() if name.endswith("axis") and type(value) is int]
        sizes += [("axis", axis, x.rank) for axis in axes if x.rank >= MAX_RANK - 1 and axis in (0, MAX_RANK - 1)]
    return {*modes.items(), *case.constants, min(len(case.tensors), MAX_RANK + 1), *sizes, *combinations(switches, 2)}
