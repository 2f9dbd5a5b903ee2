"""Planted faults: wrappers that make the reference's kernels wrong in ways that real kernels have been."""

from collections.abc import Callable

from msgspec import Struct

from ...conformance.case import Case
from ...conformance.dtypes import Array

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
