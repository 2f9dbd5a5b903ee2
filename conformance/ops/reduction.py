"""Mean, Reduce and ArgMinMax."""

from itertools import pairwise
from math import prod
from typing import Literal

import numpy as np

from ..arithmetic import Arithmetic, Estimate, are_whole
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import axis_in_range, counts, dtype_in, rank_is, same_dtype
from ..dtypes import SIGNED32, SIGNED64, USUAL_DTYPES, Array, DType
from ..operator import Operator
from ..rules import Condition, rule, undefined, when
from ..scalars import I32, I32_MAX, I32_MIN, U32, u32
from ..tensor import Shape
from .decoding import offset_magnitude

REDUCE_DTYPES = USUAL_DTYPES | {SIGNED32}
ARG_DTYPES = USUAL_DTYPES | {SIGNED32, SIGNED64}

Reduction = Literal["Sum", "Max", "Mean", "Min"]


class MeanParams(Params, frozen=True):
    axis: tuple[U32, ...] = ()
    keep_dims: bool = False


class ReduceParams(Params, frozen=True):
    keep_dims: bool = False
    v_axis: tuple[U32, ...] = ()
    reduce_operation: Reduction = "Sum"


class ArgMinMaxParams(Params, frozen=True):
    function: Literal["Min", "Max"] = "Min"
    axis: I32 = -1
    output_type: DType = SIGNED32


def listed_axes(case: Case) -> tuple[int, ...]:
    return case.params.axis if case.op == "Mean" else case.params.v_axis


def reduced_axes(case: Case) -> tuple[int, ...]:
    """An empty list means every axis."""
    return listed_axes(case) or tuple(range(case.inputs[0].rank))


def term_count(case: Case) -> int:
    return prod(case.inputs[0].shape[axis] for axis in reduced_axes(case))


def reduced_shapes(case: Case) -> list[Shape]:
    axes, sizes = reduced_axes(case), enumerate(case.inputs[0].shape)
    if case.params.keep_dims:
        return [tuple(1 if axis in axes else size for axis, size in sizes)]
    return [tuple(size for axis, size in sizes if axis not in axes) or (1,)]


def mean_rank(case: Case) -> int:
    """Arm NN only counts the list: a repeat counts twice, and too many axes wrap around to a huge rank."""
    p: MeanParams = case.params
    rank = len(case.inputs[0].shape)
    if p.keep_dims:
        return rank
    return (u32(rank - len(p.axis)) or 1) if p.axis else 1


@rule("axes.in_range")
def axes_in_range(case: Case) -> str | None:
    """Each listed axis is one of the input's."""
    axes, rank = listed_axes(case), case.inputs[0].rank
    return None if max(axes, default=0) < rank else f"axis {max(axes)} is listed, but input0 has rank {rank}"


@rule("axes.distinct")
def axes_distinct(case: Case) -> str | None:
    """No axis is listed twice."""
    axes = listed_axes(case)
    return None if len(set(axes)) == len(axes) else f"the axes {list(axes)} hold a repeat"


def reduce(case: Case, num: Arithmetic, operation: Reduction) -> Estimate:
    source, axes, terms = case.inputs[0], reduced_axes(case), term_count(case)
    x = num.real(source)

    def over_axes(combine: np.ufunc, values: Array) -> Array:
        return combine.reduce(values, axes, keepdims=True).reshape(case.outputs[0].shape)

    if operation in ("Max", "Min"):
        best = over_axes(np.fmax if operation == "Max" else np.fmin, x)
        if not np.isnan(x).any():
            return Estimate(best, sources=(source,))
        # NaN may win or be passed over. Passing over every element leaves whatever the kernel started from.
        return Estimate(best, nan_ok=lambda: over_axes(np.logical_or, np.isnan(x)), free=lambda: np.isnan(best))

    total = over_axes(np.add, x)
    if source.dtype is SIGNED32:
        value = total if operation == "Sum" else np.sign(total) * (abs(total) // terms)
        return Estimate(value, free=lambda: (total < I32_MIN) | (total > I32_MAX))

    def error() -> Array:
        magnitude = over_axes(np.add, abs(x))
        folded_offset = 4 * num.roundoff * terms * offset_magnitude(source)
        if operation == "Sum":
            return num.sum_error(magnitude, terms, whole=lambda: are_whole(source)) + folded_offset
        # Each term may be divided before it is added, so whole terms needn't give an exact sum.
        return (num.sum_error(magnitude, terms) + folded_offset) / terms + terms * num.underflow

    return Estimate(total if operation == "Sum" else total / terms, error)


def _keeps_inner_axis(case: Case) -> bool:
    axes = reduced_axes(case)
    return any(size > 1 and axis > min(axes) and axis not in axes for axis, size in enumerate(case.inputs[0].shape))


REDUCTION_FEATURES: dict[str, Condition] = {
    "listed-axes": lambda case: bool(listed_axes(case)),
    "several-axes": lambda case: len(listed_axes(case)) > 1,
    "unsorted-axes": lambda case: any(a > b for a, b in pairwise(listed_axes(case))),
    "separated-axes": lambda case: any(b - a > 1 for a, b in pairwise(sorted(listed_axes(case)))),
    "strided-reduction": _keeps_inner_axis,
    "long-reduction": lambda case: term_count(case) > 256,
}

MEAN = Operator(
    "Mean",
    params=MeanParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
        rank_is(OUTPUT, mean_rank, "the rank that the axes leave"),
    ],
    well_formed=[axes_in_range, axes_distinct],
    shapes=reduced_shapes,
    kernel=lambda case, num: [reduce(case, num, "Mean")],
    features=REDUCTION_FEATURES,
)

REDUCE = Operator(
    "Reduce",
    params=ReduceParams,
    dtypes=REDUCE_DTYPES,
    contract=[counts(inputs=1, outputs=1), dtype_in(INPUT, REDUCE_DTYPES), same_dtype(INPUT, OUTPUT)],
    well_formed=[axes_in_range, axes_distinct],
    shapes=reduced_shapes,
    kernel=lambda case, num: [reduce(case, num, case.params.reduce_operation)],
    features=REDUCTION_FEATURES,
)


def searched_axis(case: Case) -> int:
    return case.params.axis % len(case.inputs[0].shape)


def arg_shapes(case: Case) -> list[Shape]:
    shape, axis = case.inputs[0].shape, searched_axis(case)
    return [shape[:axis] + shape[axis + 1 :] or (1,)]


@rule("output0.scalar")
def scalar_output(case: Case) -> str | None:
    """The output for a vector has rank 1, or a first size of 1."""
    shape = case.outputs[0].shape
    return None if len(shape) == 1 or shape[0] == 1 else f"output0 has shape {list(shape)} for an input of rank 1"


@rule("output0.outer_sizes")
def outer_sizes(case: Case) -> str | None:
    """The output starts with the input's sizes before the axis."""
    wanted, shape = case.inputs[0].shape[: searched_axis(case)], case.outputs[0].shape
    if shape[: len(wanted)] == wanted:
        return None
    return f"output0 has shape {list(shape)}, but input0's sizes before the axis are {list(wanted)}"


@rule("output0.inner_sizes")
def inner_sizes(case: Case) -> str | None:
    """The output goes on with the input's sizes after the axis."""
    axis = searched_axis(case)
    wanted, shape = case.inputs[0].shape[axis + 1 :], case.outputs[0].shape
    if shape[axis : axis + len(wanted)] == wanted:
        return None
    return f"output0 has shape {list(shape)}, but input0's sizes after axis {axis} are {list(wanted)}"


@rule("output_type.matches")
def output_type_matches(case: Case) -> str | None:
    """output_type is the output's dtype."""
    named, found = case.params.output_type, case.outputs[0].dtype
    return None if named is found else f"output_type is {named}, but output0 is {found}"


def arg_min_max(case: Case, num: Arithmetic) -> list[Estimate]:
    x, axis, shape = num.real(case.inputs[0]), searched_axis(case), case.outputs[0].shape
    index = (x.argmax(axis) if case.params.function == "Max" else x.argmin(axis)).reshape(shape)
    if not np.isnan(x).any():
        return [Estimate(index)]
    # NaN has no place in the order, so any index of its row is right.
    unordered = np.isnan(x).any(axis).reshape(shape)
    return [Estimate(index, span=lambda: (index * ~unordered, np.where(unordered, x.shape[axis] - 1, index)))]


ARG_MIN_MAX = Operator(
    "ArgMinMax",
    params=ArgMinMaxParams,
    dtypes=ARG_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(OUTPUT, {SIGNED32, SIGNED64}),
        dtype_in(INPUT, ARG_DTYPES),
        undefined(axis_in_range),
        # Arm NN never checks the output's rank, so it may have further sizes.
        when(lambda case: len(case.inputs[0].shape) == 1, scalar_output, otherwise=[outer_sizes, inner_sizes]),
    ],
    well_formed=output_type_matches,
    runnable={"output_type": (SIGNED32, SIGNED64)},
    shapes=arg_shapes,
    kernel=arg_min_max,
    features={
        "negative-axis": lambda case: case.params.axis < 0,
        "strided-reduction": lambda case: prod(case.inputs[0].shape[searched_axis(case) + 1 :]) > 1,
        "several-rows": lambda case: case.outputs[0].size > 1,
        "long-reduction": lambda case: case.inputs[0].shape[searched_axis(case)] > 256,
    },
)
