"""Reproducible samples of what the strategies build, outside any test."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, TypeVar

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ..conformance.case import Case
from ..conformance.dtypes import DType
from .ops import STRATEGIES
from .picker import NO_LIMITS, Built, Limits, Picker, Recipe, rebuilt

T = TypeVar("T")

# A draw costs as much as ten choices do, and a sample is shrunk by its recipe, so one draw serves many choices.
BLOCK_BYTES = 128
_BLOCKS = st.integers(0, 256**BLOCK_BYTES - 1)
# One test serves every sample, since making a test costs as much as several.
_pending: list[tuple[Callable[[Picker], Any], Limits]] = []
_sampled: list[list[Built[Any]]] = []


def _bytes_from(draw: st.DrawFn) -> Iterator[int]:
    while True:
        yield from draw(_BLOCKS).to_bytes(BLOCK_BYTES)


def _index_from(stream: Iterator[int], count: int) -> int:
    """Uniform below `count`."""
    bits = (count - 1).bit_length()
    while True:
        index = next(stream)
        for _ in range(8, bits, 8):
            index = index << 8 | next(stream)
        if (index := index & (1 << bits) - 1) < count:
            return index


@st.composite
def _whatever_is_pending(draw: st.DrawFn) -> list[Built[Any]]:
    index = partial(_index_from, _bytes_from(draw))
    return [Built(build(picker := Picker(index, limits=limits)), picker) for build, limits in _pending]


@settings(database=None, deadline=None)
@given(_whatever_is_pending())
def _collect(values: list[Built[Any]]) -> None:
    _sampled.append(values)


def samples(builds: Sequence[Callable[[Picker], T]], key: str, limits: Limits = NO_LIMITS) -> list[Built[T]]:
    """
    The values that `key` stands for, one of each kind. Starting a test case costs as much as building several.

    `fuzz_one_input` is twice as fast as `@given`, and unlike it gives the same value whatever else was imported.
    """
    _pending[:] = [(build, limits) for build in builds]
    fuzz_one_input = _collect.hypothesis.fuzz_one_input  # pyright: ignore[reportFunctionMemberAccess]
    for attempt in count():
        size = 512 * len(builds) << min(2 * attempt, 7)
        fuzz_one_input(hashlib.shake_128(f"{key}/{attempt}".encode()).digest(size))
        if _sampled:
            break
    return _sampled.pop()


def generator(seed: int, op: str, index: int) -> np.random.Generator:
    """For the data of a batch of bases. A seed that Hypothesis drew would repeat too often."""
    return np.random.default_rng(int.from_bytes(hashlib.shake_128(f"{seed}/{op}/{index}".encode()).digest(8)))


def build(op: str, dtypes: tuple[DType, ...], pick: Picker) -> Case:
    return STRATEGIES[op].build(pick, pick.mode("dtype", dtypes))


class Bases:
    """The well-formed base cases of one operator, within the given dtypes and limits."""

    def __init__(self, op: str, dtypes: tuple[DType, ...], limits: Limits = NO_LIMITS) -> None:
        self.op, self.dtypes, self.limits = op, dtypes, limits

    def _build_in(self, index: int, pick: Picker) -> Case:
        return STRATEGIES[self.op].build(pick, pick.mode("dtype", self.dtypes, among=(index,)))

    def samples(self, seed: int, indexes: Sequence[int]) -> list[Built[Case]]:
        """The dtypes take turns, so that each gets its share. Hypothesis has room for a few dozen bases at a time."""
        turns = [partial(self._build_in, index % len(self.dtypes)) for index in indexes]
        bases = samples(turns, f"{seed}/{self.op}/{indexes[0]}", self.limits)
        for base in bases:
            base.recipe["dtype"].among = range(len(self.dtypes))
        return bases

    def sample(self, seed: int, index: int) -> Built[Case]:
        return self.samples(seed, [index])[0]

    def rebuild(self, recipe: Recipe) -> Built[Case]:
        """An empty recipe gives the simplest case."""
        return rebuilt(partial(build, self.op, self.dtypes), recipe, self.limits)
