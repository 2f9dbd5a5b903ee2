"""Vectors for `generate`: what the suites would send, taken down instead of sent."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import cast

import numpy as np
from msgspec import structs

from ..conformance import golden
from ..conformance.arithmetic import Accuracy
from ..conformance.codec import encode
from ..conformance.compare import compare
from ..conformance.dtypes import DType
from ..conformance.errors import UsageError, unknown
from ..conformance.ops import OPERATORS
from ..conformance.tensor import Layout
from ..impl.protocol import PROTOCOL, Greeting
from ..impl.session import Session
from ..reports.coverage import hits
from ..reports.vectors import files
from ..reports.vectors.vector import Limits, Vector
from ..strategies.edits import PAIR
from ..strategies.siblings import Sibling
from .campaign import check_names, units_of
from .cells import blank_row, tally
from .configuring import names_in
from .ledger import versions
from .settings import Settings, Unit
from .suites import suites_for
from .trial import Outcome, Trial

SUITES = ("execute", "validate")


def greeting_for(settings: Settings, dtypes: Iterable[str], layout: str | None, accuracy: Accuracy) -> Greeting:
    """That of the target which the vectors are for."""
    dtypes = names_in(dtypes)
    for kind, names, known in (("suite", settings.suites, SUITES), ("dtype", dtypes, [*map(str, DType)])):
        if strange := [name for name in names if name not in known]:
            raise unknown(kind, strange[0], known)
    layouts = (Layout(layout),) if layout else None
    return Greeting(PROTOCOL, SUITES, dtypes=tuple(map(DType, dtypes)) or None, layouts=layouts, accuracy=accuracy)


def write(path: Path, settings: Settings, greeting: Greeting, is_minimal: bool) -> Counter[str]:
    """Returns how many vectors each suite got."""
    counts, accuracy = Counter[str](), greeting.accuracy

    def counting(vectors: Iterable[Vector]) -> Iterator[Vector]:
        for vector in vectors:
            counts[vector.suite] += 1
            yield vector
        if not counts:
            raise UsageError("these options leave no case to write")

    facts = {name: versions()[name] for name in ("nnconform", "hypothesis", "numpy")}
    facts |= {"seed": settings.seed, "contract": settings.contract}
    facts |= {"accumulator": accuracy.accumulator, "requantization": accuracy.requantization}
    about = ", ".join(f"{name} {value}" for name, value in facts.items())
    vectors = drawn(settings, greeting)
    files.write(counting(minimal(vectors) if is_minimal else vectors), path, about)
    return counts


def drawn(settings: Settings, greeting: Greeting) -> Iterator[Vector]:
    """The cases that a run would send to a right implementation with this greeting, op by op."""
    check_names(settings)
    for unit in sorted(units_of(settings, greeting), key=lambda unit: (unit.suite, unit.op, unit.part)):
        trials: list[Trial] = []
        take_down(unit, settings, greeting, trials.extend)
        if unit.suite == "validate":
            yield from _to_validate(trials)
        else:
            yield from (to_execute(trial.expected, greeting.accuracy) for trial in trials)


def take_down(unit: Unit, settings: Settings, greeting: Greeting, take: Callable[[list[Trial]], None]) -> None:
    """`take` is given each batch of the unit's trials."""

    def examine(trials: list[Trial]) -> list[Outcome]:
        # Copies, since the suite drops the intervals of a trial once it has passed.
        take([structs.replace(trial, expected=copy(trial.expected)) for trial in trials])
        return ["pass"] * len(trials)

    # With nothing sent and nothing failing, a suite wants only the greeting of its session.
    suite = suites_for(settings)[unit.suite](unit, cast(Session, SimpleNamespace(greeting=greeting)), settings)
    suite.examine = examine
    suite.explore()
    del suite.examine  # The suite is in a cycle, and would keep the trials until the next full collection.


def to_execute(sibling: Sibling, accuracy: Accuracy) -> Vector:
    """`siblings.bounded` makes a sibling of any well-formed case that has its data."""
    case, allowed = sibling.case, sibling.allowed
    results = golden.compute(case, accuracy, np.float64)
    outputs = [tensor.holding(values) for tensor, values in zip(case.outputs, results, strict=True)]
    comparison = compare(outputs, allowed, outputs)
    assert not comparison.mismatch, f"the golden {case.op} fails its own bounds: {comparison.mismatch}"
    row = blank_row(OPERATORS[case.op])
    tally(row, [Trial(case, b"", sibling)], ["pass"], [comparison])
    covers = frozenset(name for name, count in hits(row).items() if count)
    return Vector("execute", case.with_outputs(outputs), tuple(map(Limits.of, outputs, allowed)), covers=covers)


def _to_validate(trials: list[Trial]) -> Iterator[Vector]:
    controls: dict[int, Vector] = {}
    for trial in trials:
        if trial.edit:
            rule, control = trial.expected, controls[id(trial.base)]
            yield Vector("validate", trial.case, (), rule, trial.edit, control, frozenset([rule] if rule else []))
        else:
            dtype = str(OPERATORS[trial.case.op].dtype_of(trial.case))
            controls[id(trial.base)] = Vector("validate", trial.case, rule=trial.expected, covers=frozenset([dtype]))
            yield controls[id(trial.base)]


def minimal(vectors: Iterable[Vector]) -> Iterator[Vector]:
    """
    A subset that covers as much, and from which none can be dropped. An op's vectors must come together.

    Each rejection keeps its control, without which rejecting everything would pass.
    """
    for _, group in groupby(vectors, lambda vector: (vector.suite, vector.case.op)):
        simplest: dict[frozenset[str], tuple[tuple[bool, int], Vector]] = {}
        for vector in group:
            cost = (PAIR in vector.edit, len(encode(vector.case)))
            if vector.covers not in simplest or cost < simplest[vector.covers][0]:
                simplest[vector.covers] = (cost, vector)
        yield from _cover([vector for _, vector in sorted(simplest.values(), key=lambda each: each[0])])


def _cover(candidates: list[Vector]) -> list[Vector]:
    """Greedy, and the earlier candidate wins a tie."""

    def reach(vector: Vector) -> frozenset[str]:
        return vector.covers | vector.control.covers if vector.control and vector.covers else vector.covers

    chosen, wanted = [], set[str]().union(*map(reach, candidates))
    while wanted:
        chosen.append(max(candidates, key=lambda vector: len(reach(vector) & wanted)))
        wanted -= reach(chosen[-1])
    for vector in chosen[:]:
        others = [each for each in chosen if each is not vector]
        if reach(vector) <= set().union(*map(reach, others)):
            chosen = others
    return list({id(each): each for vector in chosen for each in (vector.control, vector) if each}.values())
