"""Planted faults: wrappers that make the reference's kernels wrong in ways that real kernels have been."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from ...conformance.arithmetic import Estimate
from ...conformance.bounds import nearest
from ...conformance.case import Case
from ...conformance.dtypes import INTEGER_RANGE, STORAGE, Array
from ...conformance.golden import estimate
from ...conformance.tensor import Tensor

Run = Callable[[Case], list[Array]]
Faulty = Callable[[Case, Run], list[Array]]


class Fault(Struct, frozen=True):
    name: str
    about: str
    ops: tuple[str, ...]
    execute: Faulty


def fault(*ops: str) -> Callable[[Faulty], Fault]:
    """Make a fault of a function that is given a case of these ops and the right kernel. Its docstring describes it."""
    return lambda execute: Fault(execute.__name__.replace("_", "-"), execute.__doc__ or "", ops, execute)


def exact(case: Case) -> Array:
    """The first output in real units, before any rounding."""
    return estimate(case)[0].value


def encoded(values: Array, output: Tensor) -> Array:
    """The stored values nearest to these real ones."""
    return nearest(Estimate(values), output)


def saturated(steps: Array, output: Tensor) -> Array:
    """The stored values that lie these whole steps from the zero point."""
    return np.clip(steps + output.offset, *INTEGER_RANGE[output.dtype]).astype(STORAGE[output.dtype])
