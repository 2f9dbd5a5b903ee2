"""Reshape, Permute and Transpose."""

from collections.abc import Callable
from itertools import pairwise

from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, rank_is, same_dtype, same_element_count, shape_is
from ..dtypes import ALL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, Operator
from ..rules import rule
from ..scalars import U32
from ..tensor import Shape
from .moves import MOVABLE_DTYPES, constructible, copying


class ReshapeParams(Params, frozen=True):
    target_shape: tuple[U32, ...] = ()


class PermutationParams(Params, frozen=True):
    dim_mappings: tuple[U32, ...] = ()


def in_output_shape(case: Case, x: Array) -> Array:
    return x.reshape(case.outputs[0].shape)


RESHAPE = Operator(
    "Reshape",
    params=ReshapeParams,
    dtypes=MOVABLE_DTYPES,
    contract=[
        constructible("target_shape"),
        counts(inputs=1, outputs=1),
        same_element_count(INPUT, OUTPUT),
        dtype_in(INPUT, MOVABLE_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    shapes=lambda case: [case.params.target_shape],
    kernel=copying(in_output_shape),
    features={
        "more-axes": lambda case: case.outputs[0].rank > case.inputs[0].rank,
        "fewer-axes": lambda case: case.outputs[0].rank < case.inputs[0].rank,
        "new-row-length": lambda case: case.outputs[0].shape[-1] != case.inputs[0].shape[-1],
    },
)


@rule("dim_mappings.range")
def mappings_in_range(case: Case) -> str | None:
    """Each entry of dim_mappings is below its length."""
    mappings = case.params.dim_mappings
    if mappings and max(mappings) >= len(mappings):
        return f"dim_mappings is {list(mappings)}, and {max(mappings)} is not below its length"
    return None


@rule("dim_mappings.distinct")
def distinct_mappings(case: Case) -> str | None:
    """No axis appears twice in dim_mappings."""
    mappings = case.params.dim_mappings
    return None if len(set(mappings)) == len(mappings) else f"dim_mappings is {list(mappings)}, which repeats an axis"


def inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


def reordering(name: str, sources: Callable[[Case], Shape]) -> Operator:
    """`sources` gives the input axis that each output axis comes from."""

    def shape(case: Case) -> Shape:
        sizes = case.inputs[0].shape
        return tuple([sizes[axis] for axis in sources(case)])

    def long_axes(case: Case) -> list[int]:
        """Axes of size 1 move no data, wherever they go."""
        return [axis for axis in sources(case) if case.inputs[0].shape[axis] > 1]

    def moves_rows(case: Case) -> bool:
        order = long_axes(case)
        return bool(order) and order[-1] != max(order)

    return Operator(
        name,
        params=PermutationParams,
        dtypes=ALL_DTYPES,
        contract=[
            constructible("dim_mappings"),
            mappings_in_range,
            distinct_mappings,
            counts(inputs=1, outputs=1),
            rank_is(INPUT, lambda case: len(case.params.dim_mappings), "the length of dim_mappings"),
            rank_is(OUTPUT, lambda case: len(case.params.dim_mappings), "the length of dim_mappings"),
            shape_is(OUTPUT, shape, "input0's reordered shape"),
            same_dtype(INPUT, OUTPUT),
        ],
        implied=OUTPUT_SHAPES,
        shapes=lambda case: [shape(case)],
        kernel=copying(lambda case, x: x.transpose(sources(case))),
        features={
            "reorders": lambda case: any(a > b for a, b in pairwise(long_axes(case))),
            "moves-last-axis": moves_rows,
            "moves-first-axis": lambda case: case.params.dim_mappings[0] != 0,
            "not-own-inverse": lambda case: inverse(case.params.dim_mappings) != case.params.dim_mappings,
            "two-long-axes": lambda case: sum(size >= 8 for size in case.inputs[0].shape) > 1,
        },
    )


PERMUTE = reordering("Permute", lambda case: inverse(case.params.dim_mappings))
TRANSPOSE = reordering("Transpose", lambda case: case.params.dim_mappings)
