"""
Named choices, from which every strategy builds its value.

Under Hypothesis each choice is a draw. The choices made form a recipe, and because they have names the recipe can
be built again with one of them changed: a smaller size, another dtype or layout. That is how a run shrinks a
failure and finds out what it depends on.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import prod
from typing import Any, Generic, TypeVar

from hypothesis import strategies as st
from msgspec import Struct

from ..conformance.tensor import MAX_RANK, Layout, Shape

T = TypeVar("T")

# Hypothesis's fuzzing entry point draws uniformly, so edge values are listed outright and repeats are weights.
BATCHES = (1, 1, 1, 2, 2, 3)
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5)
CHANNELS = (1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 20, 24, 31, 32, 33, 63, 64, 65)
# Larger tensors cost more than they find.
MAX_ELEMENTS = 1200


class Limits(Struct, frozen=True):
    """What a caller, or an implementation's declaration, narrows the choices to."""

    ranks: tuple[int, ...] = tuple(range(1, MAX_RANK + 1))
    layouts: tuple[Layout, ...] = tuple(Layout)
    max_size: int = 2**32 - 1


class Choice(Struct, gc=False):
    value: Any  # An integer, an index into the options, or a shape.
    low: int = 0
    among: Sequence[int] = ()  # What it is drawn from.
    is_mode: bool = False


Recipe = dict[str, Choice]
Draw = Callable[[int], int]  # Gives an index below the count.
NO_LIMITS = Limits()


class Picker:
    """It draws if it has `draw`. Otherwise it follows `recipe`, or failing that takes the simplest."""

    def __init__(self, draw: Draw | None = None, recipe: Recipe | None = None, limits: Limits = NO_LIMITS) -> None:
        self._draw = draw
        self._given = recipe or {}
        self.limits = limits
        self.made: Recipe = {}
        # Set by `tensors.output_for`: the outputs' quantization may be fitted to the golden result.
        self.fits_outputs = False

    def integer(self, name: str, low: int, high: int, among: Sequence[int] | None = None) -> int:
        """From `low`, the simplest, to `high`. Only `among` is drawn, if given, but shrinking visits all."""
        among = range(low, high + 1) if among is None else among
        if name in self.made:
            return min(max(self.made[name].value, low), high)
        if self._draw and high > low:
            value = among[self._draw(len(among)) if len(among) > 1 else 0]
        else:
            value = self._given[name].value if name in self._given else low
        value = low if value < low else high if value > high else value
        self.made[name] = Choice(value, low, among)
        return value

    def one_of(self, name: str, options: Sequence[T], among: Sequence[int] | None = None) -> T:
        """Put the simplest option first. `among` lists indexes, to weight them."""
        return options[self.integer(name, 0, len(options) - 1, among)]

    def mode(self, name: str, options: Sequence[T], among: Sequence[int] | None = None) -> T:
        """Like `one_of`, for the value of an enum or bool param. A finding is tried again in each other mode."""
        chosen = self.one_of(name, options, among)
        self.made[name].is_mode = True
        return chosen

    def flag(self, name: str) -> bool:
        """The value of a bool param."""
        return self.mode(name, (False, True))

    def chance(self, name: str, one_in: int = 2) -> bool:
        return self.one_of(name, (False, True), (0,) * (one_in - 1) + (1,))

    def size(self, name: str, among: Sequence[int] = SMALL_SIZES) -> int:
        """The size of an axis. `among` is in rising order."""
        return self.integer(name, 1, min(among[-1], self.limits.max_size), among)

    def layout(self) -> Layout:
        return self.mode("data_layout", self.limits.layouts)

    def shape(self, name: str = "shape", min_rank: int = 1, max_rank: int = MAX_RANK) -> Shape:
        """Small sizes, but for one axis, most often the last, that lies on either side of a vector width."""
        possible = range(min_rank, max_rank + 1)
        ranks = [rank for rank in possible if rank in self.limits.ranks] or possible
        if self._draw:
            scratch = Picker(self._draw, limits=self.limits)
            rank = scratch.one_of("rank", ranks)
            long_axis = scratch.one_of("long", (rank - 1,) * rank + tuple(range(rank)))
            sizes = [scratch.size(str(axis), CHANNELS if axis == long_axis else SMALL_SIZES) for axis in range(rank)]
            for axis in range(rank):
                if axis != long_axis and prod(sizes) > MAX_ELEMENTS:
                    sizes[axis] = 1
        else:
            sizes = list(self._given[name].value) if name in self._given else []
            rank = min(ranks, key=lambda rank: abs(rank - len(sizes)))
            sizes = ([1] * rank + sizes)[-rank:]
        self.made[name] = Choice(tuple(sizes))
        return tuple(sizes)


class Built(Struct, Generic[T], gc=False):
    """A value, and how it was made."""

    value: T
    picker: Picker

    @property
    def recipe(self) -> Recipe:
        return self.picker.made


def drawn(build: Callable[[Picker], T], limits: Limits = NO_LIMITS) -> st.SearchStrategy[Built[T]]:
    """Each choice is a draw of its own, which Hypothesis can shrink."""
    return _drawn(build, limits)


@cache
def _indexes(count: int) -> st.SearchStrategy[int]:
    return st.integers(0, count - 1)


@st.composite
def _drawn(draw: st.DrawFn, build: Callable[[Picker], T], limits: Limits) -> Built[T]:
    picker = Picker(lambda count: draw(_indexes(count)), limits=limits)
    return Built(build(picker), picker)


def rebuilt(build: Callable[[Picker], T], recipe: Recipe, limits: Limits = NO_LIMITS) -> Built[T]:
    picker = Picker(recipe=recipe, limits=limits)
    return Built(build(picker), picker)


def simpler_values(choice: Choice) -> Iterator[Any]:
    """What to try in a choice's place, boldest first."""
    if not isinstance(choice.value, tuple):
        yield from _smaller(choice.value, choice.low)
        return
    shape: Shape = choice.value
    if len(shape) > 1:
        yield from dict.fromkeys(
            [shape[-1:], *(shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))), (prod(shape),)]
        )
    for axis, size in enumerate(shape):
        for smaller in _smaller(size, 1):
            yield (*shape[:axis], smaller, *shape[axis + 1 :])


def _smaller(value: int, low: int) -> list[int]:
    """Faults begin at or just past a power of two, and skip its multiples, so halving alone would miss the least."""
    edges = (2**power + extra for power in range(2, value.bit_length()) for extra in (0, 1))
    closing_in = (value - ((value - low) >> shift) for shift in range(1, (value - low).bit_length()))
    return sorted(each for each in {low, low + 1, low + 2, *edges, *closing_in, value - 2} if low <= each < value)
