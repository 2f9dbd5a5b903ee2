"""
Building a graph one operation at a time.

Data tensors are matrices of small whole numbers, and each carries a bound on its magnitude. An operation is only
offered where its result stays exact, so nothing is ever filtered out.
"""

import random
from collections.abc import Callable, Sequence
from itertools import count
from math import prod
from typing import Any

from msgspec import Struct, structs

from ..conformance.dtypes import BOOLEAN, FLOAT32, QUANTIZED, SIGNED32, DType
from ..conformance.planner.graph import Graph, Operation
from ..conformance.tensor import Shape, Tensor
from .picker import Picker

# The greatest magnitudes that need no rounding, and never saturate at the scales and offsets in use.
FLOAT_LIMIT, QUANTIZED_LIMIT = 1000, 50
DATA_LIMIT = 4
# Given a generator and the run's index, an input's value.
Feed = Callable[[random.Random, int], Tensor]


class Palette(Struct, frozen=True):
    """What graphs may be made of."""

    ops: frozenset[tuple[str, DType]]
    features: frozenset[str]
    devices: bool = True  # False for an implementation that runs whole graphs on its own.


class Value(Struct, frozen=True):
    name: str
    kind: Tensor  # Its type and quantization.
    rows: int  # Only a guess, if it `varies`.
    cols: int
    bound: int
    varies: str = ""  # Values with the same label have as many rows as each other, in every run.
    may_be_empty: bool = False

    @property
    def limit(self) -> int:
        return QUANTIZED_LIMIT if self.kind.dtype in QUANTIZED else FLOAT_LIMIT

    def is_like(self, other: "Value") -> bool:
        return (
            self.rows == other.rows
            and self.cols == other.cols
            and self.varies == other.varies
            and self.kind == other.kind
        )


def holding(kind: Tensor, shape: Shape, values: Sequence[float]) -> Tensor:
    """A tensor of these real values."""
    if kind.dtype in QUANTIZED:
        values = [value / kind.scales[0] + kind.offset for value in values]
    return kind.shaped(shape).holding(values)


def filled(kind: Tensor, shape: Shape, rng: random.Random, most: int = DATA_LIMIT) -> Tensor:
    return holding(kind, shape, rng.choices(range(-most, most + 1), k=prod(shape)))


def flags(shape: Shape, rng: random.Random) -> Tensor:
    return holding(Tensor.of((), BOOLEAN), shape, rng.choices((0, 1), k=shape[0]))


class Shared:
    """What all the graphs of one scenario have in common."""

    def __init__(self, pick: Picker, palette: Palette, kinds: list[Tensor], traits: set[str]) -> None:
        self.pick, self.palette, self.kinds, self.traits = pick, palette, kinds, traits
        self.seed = pick.integer("data", 0, 4095)
        self.feeds: dict[str, Feed] = {}
        whole = {("Addition", SIGNED32), ("Comparison", SIGNED32)} <= palette.ops
        self.counter_kind = Tensor.of((1,), SIGNED32 if whole else FLOAT32)
        self._numbers = count()

    def name(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"


class Scope:
    """One graph in the making. `place` names the choices of the move that is being made."""

    def __init__(self, shared: Shared, place: str = "", depth: int = 0) -> None:
        self.shared, self.place, self.depth = shared, place, depth
        self.operands: dict[str, Tensor] = {}
        self.operations: list[Operation] = []
        self.inputs: list[str] = []
        self.values: list[Value] = []
        self.counter = ""  # The enclosing loop's, in a body.

    def offers(self, op: str, dtype: DType) -> bool:
        return (op, dtype) in self.shared.palette.ops

    def choose(self, name: str, options: Sequence[Any], among: Sequence[int] | None = None) -> Any:
        return self.shared.pick.one_of(f"{self.place}.{name}", options, among)

    def chance(self, name: str, one_in: int) -> bool:
        return self.shared.pick.chance(f"{self.place}.{name}", one_in)

    def rng(self) -> random.Random:
        return random.Random(f"{self.shared.seed}/{self.place}/{len(self.operands) if self.depth else ''}")

    def operand(self, letter: str, tensor: Tensor) -> str:
        self.operands[name := self.shared.name(letter)] = tensor
        return name

    def constant(self, tensor: Tensor) -> str:
        return self.operand("c", tensor)

    def input(self, declared: Tensor) -> str:
        self.inputs.append(name := self.operand("x", declared))
        return name

    def fed(self, declared: Tensor, feed: Feed) -> str:
        """An input of the main graph. A nested graph gets a constant instead."""
        if self.depth:
            return self.constant(feed(self.rng(), 0))
        self.shared.feeds[name := self.input(declared)] = feed
        return name

    def declared(self, like: Value) -> Tensor:
        """Some sizes that never vary are left unknown too."""
        traits = self.shared.traits
        if not like.varies and not ("hidden" in traits and self.chance("hidden", 12 if self.depth else 3)):
            return like.kind.shaped((like.rows, like.cols))
        return like.kind.shaped(() if "unknown-rank" in traits and self.chance("rankless", 3) else (0, like.cols))

    def add(self, op: str, inputs: Sequence[str], outputs: Sequence[Tensor], **more: Any) -> list[str]:
        names = [self.operand("t", tensor) for tensor in outputs]
        self.operations.append(Operation(names[0], op, tuple(inputs), tuple(names), **more))
        return names

    def emit(self, op: str, inputs: Sequence[str], like: Value, declared: Tensor | None = None, **more: Any) -> Value:
        """Add an operation whose one output is a value like this."""
        return self.keep(self.add(op, inputs, [declared or self.declared(like)], **more)[0], like)

    def keep(self, name: str, like: Value) -> Value:
        self.values.append(value := structs.replace(like, name=name))
        return value

    def nested(self, label: str, declared: Sequence[Tensor]) -> "tuple[Scope, list[str]]":
        """A graph within this one, and the names of its inputs."""
        inner = Scope(self.shared, f"{self.place}.{label}", self.depth + 1)
        return inner, [inner.input(tensor.shaped(tensor.shape)) for tensor in declared]

    def graph(self, outputs: Sequence[str], relaxed: bool = False) -> Graph:
        return Graph(self.operands, tuple(self.operations), tuple(self.inputs), tuple(outputs), relaxed)
