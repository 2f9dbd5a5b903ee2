"""Slice, StridedSlice, Gather and Pad."""

import numpy as np

from ..arithmetic import Arithmetic, Estimate, scales_along
from ..case import INPUT, INPUT_1, OUTPUT, Case, Params
from ..checks import axis_in_range, counts, dtype_in, rank_at_most, rank_is, same_dtype, same_quantization, shape_is
from ..dtypes import ALL_DTYPES, BOOLEAN, FLOATS, INTEGER_RANGE, QUANTIZED, SIGNED32, USUAL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, Operator
from ..rules import Rule, on_data, rule
from ..scalars import I32, U32, u32
from ..tensor import Layout, Shape
from .moves import box, copying, encoded, input_rank, one_for_each_axis, requantizing

MAX_SLICE_RANK = 4
GATHER_DTYPES = USUAL_DTYPES | {SIGNED32}


class SliceParams(Params, frozen=True):
    begin: tuple[U32, ...] = ()
    size: tuple[U32, ...] = ()


class StridedSliceParams(Params, frozen=True):
    begin: tuple[I32, ...] = ()
    end: tuple[I32, ...] = ()
    stride: tuple[I32, ...] = ()
    begin_mask: I32 = 0
    end_mask: I32 = 0
    shrink_axis_mask: I32 = 0
    # Arm NN ignores these three.
    ellipsis_mask: I32 = 0
    new_axis_mask: I32 = 0
    data_layout: Layout = Layout.NCHW


class GatherParams(Params, frozen=True):
    axis: I32 = 0


class PadParams(Params, frozen=True):
    pad_list: tuple[tuple[U32, U32], ...] = ()
    pad_value: float = 0.0


def slice_inside(wraps: bool) -> Rule:
    def check(case: Case) -> str | None:
        p: SliceParams = case.params
        for axis, limit in enumerate(case.inputs[0].shape):
            end = p.begin[axis] + p.size[axis]
            if end > limit and not (wraps and u32(end) <= limit):
                return f"on axis {axis} the slice ends at {end}, but input0 has size {limit}"
        return None

    if wraps:
        return Rule("slice.inside", "The slice ends inside input0, modulo 2^32.", check)
    return Rule("slice.no_wrap", "The slice ends inside input0 without wrapping around.", check)


SLICE = Operator(
    "Slice",
    params=SliceParams,
    dtypes=ALL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        same_dtype(INPUT, OUTPUT),
        rank_at_most(INPUT, MAX_SLICE_RANK),
        rank_is(OUTPUT, input_rank, "input0's rank"),
        one_for_each_axis("begin"),
        one_for_each_axis("size"),
        shape_is(OUTPUT, lambda case: case.params.size, "the slice's size"),
        slice_inside(wraps=True),
    ],
    well_formed=slice_inside(wraps=False),
    implied=OUTPUT_SHAPES,
    shapes=lambda case: [case.params.size],
    kernel=copying(lambda case, x: x[box(case.params.begin, case.params.size)]),
    features={
        "nonzero-begin": lambda case: any(case.params.begin),
        "cuts-first-axis": lambda case: case.params.size[0] != case.inputs[0].shape[0],
        "cuts-middle-axis": lambda case: case.params.size[1:-1] != case.inputs[0].shape[1:-1],
        "cuts-last-axis": lambda case: case.params.size[-1] != case.inputs[0].shape[-1],
    },
)


def is_set(mask: int, axis: int) -> bool:
    return bool(mask >> axis & 1)


def axis_slices(p: StridedSliceParams) -> list[slice]:
    """A shrunk axis keeps its one element here, whatever its end."""
    slices = []
    for axis, (begin, end, stride) in enumerate(zip(p.begin, p.end, p.stride, strict=True)):
        start = None if is_set(p.begin_mask, axis) else begin
        if is_set(p.shrink_axis_mask, axis):
            slices.append(slice(start, (start or 0) + 1 or None))
        else:
            slices.append(slice(start, None if is_set(p.end_mask, axis) else end, stride))
    return slices


def taken_counts(case: Case) -> list[int]:
    return [len(range(size)[taken]) for size, taken in zip(case.inputs[0].shape, axis_slices(case.params), strict=True)]


def strided_slice_shapes(case: Case) -> list[Shape]:
    shrunk = case.params.shrink_axis_mask
    return [tuple(count for axis, count in enumerate(taken_counts(case)) if not is_set(shrunk, axis)) or (1,)]


@rule("stride.nonzero")
def nonzero_strides(case: Case) -> str | None:
    """No stride is 0."""
    return f"stride is {list(case.params.stride)}, which holds a 0" if 0 in case.params.stride else None


@rule("shrink_axis_mask.forward")
def shrinks_forward(case: Case) -> str | None:
    """A shrunk axis has a positive stride."""
    for axis, stride in enumerate(case.params.stride):
        if stride < 0 and is_set(case.params.shrink_axis_mask, axis):
            return f"axis {axis} is shrunk, but has stride {stride}"
    return None


@rule("slice.not_empty")
def takes_something(case: Case) -> str | None:
    """The slice takes an element on each axis."""
    p, taken = case.params, taken_counts(case)
    if 0 not in taken:
        return None
    axis = taken.index(0)
    bounds = f"{p.begin[axis]}:{p.end[axis]}:{p.stride[axis]}"
    return f"on axis {axis} the slice {bounds} takes none of the {case.inputs[0].shape[axis]} elements"


def stated_bounds(case: Case) -> list[tuple[int, int]]:
    """Each begin and end that no mask hides, with the size of its axis."""
    sized = zip(axis_slices(case.params), case.inputs[0].shape, strict=True)
    return [(bound, size) for taken, size in sized for bound in (taken.start, taken.stop) if bound is not None]


STRIDED_SLICE = Operator(
    "StridedSlice",
    params=StridedSliceParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
        same_quantization(INPUT, OUTPUT),
        rank_at_most(INPUT, MAX_SLICE_RANK),
        one_for_each_axis("begin"),
        one_for_each_axis("end"),
        one_for_each_axis("stride"),
        nonzero_strides,
    ],
    well_formed=[shrinks_forward, takes_something],
    shapes=strided_slice_shapes,
    kernel=copying(lambda case, x: x[tuple(axis_slices(case.params))].reshape(case.outputs[0].shape)),
    features={
        "strides": lambda case: any(abs(stride) > 1 for stride in case.params.stride),
        "negative-stride": lambda case: min(case.params.stride) < 0,
        "negative-bound": lambda case: any(bound < 0 for bound, _ in stated_bounds(case)),
        "clamped-bound": lambda case: any(abs(bound) > size for bound, size in stated_bounds(case)),
        "begin-mask": lambda case: case.params.begin_mask != 0,
        "end-mask": lambda case: case.params.end_mask != 0,
        "shrink-mask": lambda case: case.params.shrink_axis_mask != 0,
    },
)


@rule("input1.in_range")
def indices_in_range(case: Case) -> str | None:
    """Each index is 0 or more, and below the size of the axis."""
    if case.inputs[1].data is None:
        return None
    indices, size = case.inputs[1].stored, case.inputs[0].shape[case.params.axis]
    least, most = int(indices.min()), int(indices.max())
    return None if least >= 0 and most < size else f"the indices run from {least} to {most}, outside [0, {size - 1}]"


def gather_axis(case: Case) -> int:
    return case.params.axis % input_rank(case)


def gather_shapes(case: Case) -> list[Shape]:
    (x, indices), axis = case.inputs, gather_axis(case)
    return [x.shape[:axis] + indices.shape + x.shape[axis + 1 :]]


GATHER = Operator(
    "Gather",
    params=GatherParams,
    dtypes=GATHER_DTYPES,
    contract=[
        counts(inputs=2, outputs=1),
        dtype_in(INPUT_1, {SIGNED32}),
        dtype_in(INPUT, GATHER_DTYPES),
        same_dtype(INPUT, OUTPUT),
        rank_is(OUTPUT, lambda case: input_rank(case) + case.inputs[1].rank - 1, "the sum of the inputs' ranks less 1"),
    ],
    well_formed=[axis_in_range.named("axis.exists"), on_data(indices_in_range)],
    shapes=gather_shapes,
    kernel=requantizing(lambda case, x: x.take(case.inputs[1].stored, case.params.axis)),
    features={
        "not-first-axis": lambda case: gather_axis(case) > 0,
        "not-last-axis": lambda case: gather_axis(case) < input_rank(case) - 1,
        "negative-axis": lambda case: case.params.axis < 0,
        "nested-indices": lambda case: case.inputs[1].rank > 1,
        "long-table": lambda case: case.inputs[0].shape[case.params.axis] > 128,
    },
)


@rule("pad_value.storable")
def storable_pad_value(case: Case) -> str | None:
    """An integer type can hold pad_value. For a quantized or Boolean tensor it is a stored value, so it is whole."""
    dtype, value = case.outputs[0].dtype, case.params.pad_value
    if dtype in FLOATS:
        return None
    low, high = (0, 1) if dtype is BOOLEAN else INTEGER_RANGE[dtype]
    if low <= value <= high and not (value % 1 and (dtype in QUANTIZED or dtype is BOOLEAN)):
        return None
    return f"pad_value is {value:.9g}, which {dtype} doesn't store"


def padded_shape(shape: Shape, pads: tuple[tuple[int, int], ...]) -> Shape:
    return tuple(before + size + after for size, (before, after) in zip(shape, pads, strict=True))


def padded(x: Array, pads: tuple[tuple[int, int], ...], value: Array | float) -> Array:
    """Several times faster than `np.pad` on small arrays."""
    y = np.full(padded_shape(x.shape, pads), value, x.dtype)
    y[box(tuple(before for before, _ in pads), x.shape)] = x
    return y


def pad(case: Case, num: Arithmetic) -> list[Estimate]:
    p: PadParams = case.params
    x, y = case.inputs[0], case.outputs[0]
    if y.dtype not in QUANTIZED:
        return [Estimate.moved(padded(num.real(x), p.pad_list, p.pad_value))]
    real_value = (p.pad_value - y.offset) * scales_along(y, num.precision)
    return [encoded(padded(num.real(x), p.pad_list, real_value), num, x)]


PAD = Operator(
    "Pad",
    params=PadParams,
    dtypes=ALL_DTYPES,
    contract=[counts(inputs=1, outputs=1), rank_is(OUTPUT, input_rank, "input0's rank"), one_for_each_axis("pad_list")],
    well_formed=[same_dtype(INPUT, OUTPUT), storable_pad_value],
    shapes=lambda case: [padded_shape(case.inputs[0].shape, case.params.pad_list)],
    kernel=pad,
    features={
        "padding": lambda case: case.inputs[0].shape != case.outputs[0].shape,
        "uneven-padding": lambda case: any(before != after for before, after in case.params.pad_list),
        "pads-first-axis": lambda case: any(case.params.pad_list[0]),
        "pads-last-axis": lambda case: any(case.params.pad_list[-1]),
        "nonzero-value": lambda case: case.params.pad_value != 0,
        "value-off-zero-point": lambda case: (
            case.outputs[0].dtype in QUANTIZED and case.params.pad_value != case.outputs[0].offset
        ),
    },
)
