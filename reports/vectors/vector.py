"""One case with its right answers."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ...conformance.bounds import Allowed
from ...conformance.case import Case
from ...conformance.dtypes import BFLOAT16, STORAGE, Array
from ...conformance.tensor import Tensor


class Limits(NamedTuple):
    """An element is right if it lies in any one of the intervals, or if it is NaN where `nan_ok` is 1."""

    intervals: list[tuple[Array, Array]]  # Low and high, inclusive, stored like the output.
    nan_ok: Array | None

    @classmethod
    def of(cls, output: Tensor, allowed: Allowed) -> "Limits":
        """The oracle has rounded its bounds to the output's type, so storing them in it loses nothing."""

        def stored(values: Array) -> Array:
            return np.broadcast_to(values, output.shape).astype(STORAGE[output.dtype])

        every, nan_ok = (allowed, *allowed.alternatives), np.zeros(output.shape, np.uint8)
        for each in every:
            nan_ok |= False if each.nan_ok is None else each.nan_ok
        return cls([(stored(each.low), stored(each.high)) for each in every], nan_ok if nan_ok.any() else None)

    def stacked(self) -> dict[str, Array]:
        """`low` and `high`, whose first axis is the interval."""
        low, high = map(np.stack, zip(*self.intervals, strict=True))
        return {"low": low, "high": high}


def for_npy(values: Array) -> Array:
    """.npy has no bfloat16, and float32 holds every such value."""
    return values.astype(np.float32) if values.dtype == STORAGE[BFLOAT16] else values


class Vector(Struct, gc=False):
    suite: str  # "execute", or "validate" for a case without data.
    case: Case  # Its outputs hold one right answer.
    limits: tuple[Limits, ...] = ()  # For each output.
    rule: str | None = None  # The one by which the contract rejects it.
    edit: str = ""
    control: "Vector | None" = None  # The accepted case that it is an edit of.
    covers: frozenset[str] = frozenset()  # The rules, cells and features that it reaches.

    def meta(self, name: str) -> dict[str, Any]:
        about = {"name": name, "suite": self.suite, "verdict": "reject" if self.rule else "accept"}
        extras = {"rule": self.rule, "edit": self.edit, "source": self.case.meta}
        return about | {key: value for key, value in extras.items() if value}


def named(vectors: Iterable[Vector]) -> Iterator[tuple[str, Vector]]:
    """Each name is an identifier, and its number is the case's line in JSON Lines."""
    return ((f"{vector.case.op}_{number}", vector) for number, vector in enumerate(vectors, start=1))
