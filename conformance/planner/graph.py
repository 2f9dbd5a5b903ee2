"""A graph of our operators, with control flow. Operands and operations have names, unique across nested graphs."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any

from msgspec import Struct

from ..case import Case
from ..codec import encode, params_of
from ..dtypes import STORAGE
from ..ops import OPERATORS
from ..tensor import Shape, Tensor

IF, WHILE = "If", "While"
# Keeps the rows of its first input for which its second is true. No operator has a size that depends on data.
COMPRESS = "Compress"


class Operation(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """An If reads its condition first, and holds its two branches. A While holds its condition and its body."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: dict[str, str] = {}  # The operand for each of the operator's constants, such as "weight".
    params: dict[str, Any] = {}
    graphs: tuple["Graph", ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.inputs, *self.constants.values())

    def walk(self) -> Iterator["Operation"]:
        """This operation and all within it."""
        yield self
        for graph in self.graphs:
            yield from graph.walk()


class Graph(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """An operand with data is a constant. A declared size of 0 is unknown, and so is the rank of an empty shape."""

    operands: dict[str, Tensor]
    operations: tuple[Operation, ...]  # Each comes after the writers of its inputs.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    relaxed: bool = False  # Float32 may be computed as float16. The main graph's flag holds for those within it.

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for graph in operation.graphs:
                yield from graph.walk()

    def family(self) -> Iterator["Graph"]:
        """This graph and all within it."""
        yield self
        for operation in self.operations:
            for graph in operation.graphs:
                yield from graph.family()

    def all_operands(self) -> dict[str, Tensor]:
        return {name: tensor for graph in self.family() for name, tensor in graph.operands.items()}


def is_known(shape: Shape) -> bool:
    return bool(shape) and 0 not in shape


@lru_cache(maxsize=4096)
def refines(shape: Shape, declared: Shape) -> bool:
    return (
        shape == declared
        or not declared
        or (len(shape) == len(declared) and all(was in (0, now) for was, now in zip(declared, shape, strict=True)))
    )


def byte_size(tensor: Tensor, shape: Shape | None = None) -> int:
    """Of this tensor, or of its type in another shape."""
    return prod(tensor.shape if shape is None else shape) * STORAGE[tensor.dtype].itemsize


def case_for(operation: Operation, operands: Mapping[str, Tensor]) -> Case:
    """An operation other than If, While and Compress as a case of its operator, on these operands."""
    inputs = tuple([operands[name] for name in operation.inputs])
    params = operation.params
    if operation.op == "Concat" and all(x.shape for x in inputs):  # Its origins follow from sizes that may vary.
        axis, axes = params.get("concat_axis", 1), range(inputs[0].rank)
        starts = accumulate((x.shape[axis] for x in inputs[:-1]), initial=0)
        params = params | {"view_origins": [[start * (each == axis) for each in axes] for start in starts]}
    return Case(
        operation.op,
        inputs,
        tuple([operands[name] for name in operation.outputs]),
        {slot: operands[name] for slot, name in operation.constants.items()},
        params_of(OPERATORS[operation.op], encode(params)),
    )
