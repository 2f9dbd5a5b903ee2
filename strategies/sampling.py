"""Reproducible samples of a Hypothesis strategy, outside any test."""

import hashlib
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any, TypeVar

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ..conformance.case import Case
from ..conformance.dtypes import DType
from .ops import STRATEGIES
from .picker import NO_LIMITS, Built, Limits, Picker, Recipe, drawn, rebuilt

T = TypeVar("T")

# One test serves every strategy, since making a test costs as much as several draws.
_pending: list[st.SearchStrategy[Any]] = []
_sampled: list[Any] = []


@st.composite
def _whatever_is_pending(draw: st.DrawFn) -> list[Any]:
    return list(map(draw, _pending))


@settings(database=None, deadline=None)
@given(_whatever_is_pending())
def _collect(values: list[Any]) -> None:
    _sampled.append(values)


def samples(strategies: Sequence[st.SearchStrategy[T]], key: str) -> list[T]:
    """
    The values that `key` stands for, one of each strategy. Starting a test case costs as much as drawing an operator's.

    `fuzz_one_input` is twice as fast as `@given`, and unlike it gives the same value whatever else was imported.
    """
    _pending[:] = strategies
    fuzz_one_input = _collect.hypothesis.fuzz_one_input  # pyright: ignore[reportFunctionMemberAccess]
    for attempt in count():
        size = 512 * len(strategies) << min(2 * attempt, 7)
        fuzz_one_input(hashlib.shake_128(f"{key}/{attempt}".encode()).digest(size))
        if _sampled:
            break
    return _sampled.pop()


def sample(strategy: st.SearchStrategy[T], key: str) -> T:
    return samples([strategy], key)[0]


def generator(seed: int, op: str, index: int) -> np.random.Generator:
    """For the data of a batch of bases. A seed that Hypothesis drew would repeat too often."""
    return np.random.default_rng(int.from_bytes(hashlib.shake_128(f"{seed}/{op}/{index}".encode()).digest(8)))


def build(op: str, dtypes: tuple[DType, ...], pick: Picker) -> Case:
    return STRATEGIES[op].build(pick, pick.mode("dtype", dtypes))


class Bases:
    """The well-formed base cases of one operator, within the given dtypes and limits."""

    def __init__(self, op: str, dtypes: tuple[DType, ...], limits: Limits = NO_LIMITS) -> None:
        self.op, self.dtypes, self.limits = op, dtypes, limits
        self._strategies = [drawn(partial(self._build_in, index), limits) for index in range(len(dtypes))]

    def _build_in(self, index: int, pick: Picker) -> Case:
        return STRATEGIES[self.op].build(pick, pick.mode("dtype", self.dtypes, among=(index,)))

    def samples(self, seed: int, indexes: Sequence[int]) -> list[Built[Case]]:
        """The dtypes take turns, so that each gets its share. Hypothesis has room for a few dozen bases at a time."""
        turns = [self._strategies[index % len(self.dtypes)] for index in indexes]
        bases = samples(turns, f"{seed}/{self.op}/{indexes[0]}")
        for base in bases:
            base.recipe["dtype"].among = range(len(self.dtypes))
        return bases

    def sample(self, seed: int, index: int) -> Built[Case]:
        return self.samples(seed, [index])[0]

    def rebuild(self, recipe: Recipe) -> Built[Case]:
        """An empty recipe gives the simplest case."""
        return rebuilt(partial(build, self.op, self.dtypes), recipe, self.limits)
