"""The cases of a default execute run on `reference`, to be judged in this process."""

import os
from collections.abc import Callable

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads spin.

from nnconform.conformance.compare import compare
from nnconform.conformance.dtypes import STORAGE, Array
from nnconform.impl.host import greeting_of
from nnconform.impl.reference.adapter import Reference
from nnconform.runner.campaign import units_of
from nnconform.runner.configuring import settings_for
from nnconform.runner.generating import take_down
from nnconform.strategies.siblings import Sibling

GREETING = greeting_of(Reference(), "reference")


def default_cases(op: str, seed: int, take: Callable[[list[Sibling]], None]) -> None:
    """`take` is given them in batches, and may raise to end the run."""
    settings = settings_for("reference", suites="execute", ops=op, seed=seed)
    for unit in units_of(settings, GREETING):
        take_down(unit, settings, GREETING, lambda trials: take([trial.expected for trial in trials]))


def is_finding(sibling: Sibling, results: list[Array]) -> bool:
    outputs = sibling.case.outputs
    if [(y.shape, y.dtype) for y in results] != [(y.shape, STORAGE[y.dtype]) for y in outputs]:
        return True
    held = [output.holding(y) for output, y in zip(outputs, results, strict=True)]
    return compare(outputs, sibling.allowed, held).mismatch is not None
