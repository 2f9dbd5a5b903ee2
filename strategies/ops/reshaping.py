"""Reshape, Permute and Transpose."""

from collections.abc import Iterator
from functools import partial
from math import prod

from ...conformance.case import INPUT, OUTPUT, Case
from ...conformance.dtypes import DType
from ...conformance.operator import Operator
from ...conformance.ops.reshaping import PERMUTE, RESHAPE, TRANSPOSE, PermutationParams, ReshapeParams
from ...conformance.scalars import U32_MAX
from ...conformance.tensor import Shape
from ..opstrategy import OpStrategy
from ..picker import CHANNELS, MAX_ELEMENTS, Picker
from ..tensors import tensor, with_size


def factorization(pick: Picker, count: int) -> Shape:
    """Any shape of this many elements."""
    sizes = []
    for axis in range(pick.one_of("target.rank", pick.limits.ranks) - 1):
        sizes.append(pick.one_of(f"target{axis}", [size for size in range(1, min(count, 65) + 1) if not count % size]))
        count //= sizes[-1]
    return (*sizes, count)


def reshape(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return RESHAPE.case([x], [x], ReshapeParams(factorization(pick, x.size)))


def wrapped_counts(case: Case) -> Iterator[tuple[str, Case]]:
    """Element counts that agree only modulo 2^32, or just fail to."""
    count = case.inputs[0].size
    for slot in (INPUT, OUTPUT):
        for label, shape in (
            ("wraps to fit", (U32_MAX, 2**32 - count)),
            ("wraps to 1 more", (U32_MAX, U32_MAX - count)),
        ):
            yield f"{slot.name}'s element count {label}", slot.put(case, slot.get(case).shaped(shape))


def reordering(op: Operator, pick: Picker, dtype: DType) -> Case:
    shape = pick.shape()
    if len(shape) > 1 and pick.chance("tiles", 3):  # Kernels transpose square tiles, of the last axis and another.
        other = len(shape) - 2 - pick.integer("tiles.axes_between", 0, len(shape) - 2)
        shape = tuple(min(size, 2) for size in shape)
        for name, axis in (("tiles.cols", len(shape) - 1), ("tiles.rows", other)):
            room = 2 * MAX_ELEMENTS * shape[axis] // prod(shape)
            shape = with_size(shape, axis, min(pick.size(name, CHANNELS[CHANNELS.index(5) :]), room))
    order: list[int] = []
    for axis in range(len(shape)):
        order.insert(axis - pick.integer(f"advance{axis - len(shape)}", 0, axis), axis)
    x = tensor(pick, "input0", dtype, shape)
    return op.case([x], [x], PermutationParams(tuple(order)))


FAMILY = [
    OpStrategy(RESHAPE, reshape, edits=wrapped_counts),
    OpStrategy(PERMUTE, partial(reordering, PERMUTE)),
    OpStrategy(TRANSPOSE, partial(reordering, TRANSPOSE)),
]
