"""Mean, Reduce and ArgMinMax."""

from math import prod
from typing import get_args

import numpy as np
from numpy.random import Generator

from ...conformance.case import INPUT, Case
from ...conformance.dtypes import FLOATS, SIGNED32, SIGNED64, DType
from ...conformance.ops.reduction import ARG_MIN_MAX, MEAN, REDUCE, ArgMinMaxParams, MeanParams, ReduceParams, Reduction
from ...conformance.tensor import Shape, Tensor
from ..data import fill
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_for, output_like, tensor

# Past what 8 and 16 bits can count or sum.
STRETCHES = (1,) * 21 + (130, 257, 300, 1025, 1100, 2051)
MAX_STRETCHED = 4200


def stretched(pick: Picker, shape: Shape, axis: int) -> Shape:
    """Now and then this axis is made long, and the others give way."""
    sizes = list(shape)
    sizes[axis] = max(sizes[axis], pick.size("stretch", STRETCHES))
    for other in range(len(sizes)):
        if other != axis and sizes[axis] > shape[axis] and prod(sizes) > MAX_STRETCHED:
            sizes[other] = min(sizes[other], max(MAX_STRETCHED * sizes[other] // prod(sizes), 1))
    return tuple(sizes)


def reduced_input(pick: Picker, dtype: DType) -> tuple[Tensor, tuple[int, ...]]:
    """An input and its axes. Choosing none leaves the list empty, which means all."""
    shape = pick.shape()
    # Named from the end, so that a choice keeps its meaning when shrinking drops leading axes.
    axes = [axis for axis in range(len(shape)) if pick.chance(f"reduce{axis - len(shape)}")]
    axes = pick.one_of("axis_order", (axes, axes[::-1], axes[1:] + axes[:1]), among=(0, 0, 1, 2))
    return tensor(pick, "input0", dtype, stretched(pick, shape, max(axes, default=len(shape) - 1))), tuple(axes)


def mean(pick: Picker, dtype: DType) -> Case:
    x, axes = reduced_input(pick, dtype)
    return MEAN.case([x], [output_like(pick, x)], MeanParams(axis=axes, keep_dims=pick.flag("keep_dims")))


def reduce(pick: Picker, dtype: DType) -> Case:
    x, axes = reduced_input(pick, dtype)
    operation = pick.mode("reduce_operation", get_args(Reduction))
    params = ReduceParams(keep_dims=pick.flag("keep_dims"), v_axis=axes, reduce_operation=operation)
    # In its input's quantization a sum mostly saturates, so that is the rarer form.
    own_range = operation == "Sum" and not pick.chance("output0.like_input", 4)
    return REDUCE.case([x], [output_for(pick, dtype) if own_range else output_like(pick, x)], params)


def arg_min_max(pick: Picker, dtype: DType) -> Case:
    shape = pick.shape()
    axis = len(shape) - 1 - pick.integer("axes_after", 0, len(shape) - 1)
    params = ArgMinMaxParams(
        function=pick.mode("function", ("Min", "Max")),
        axis=axis - len(shape) if pick.chance("negative_axis") else axis,
        output_type=pick.mode("output_type", (SIGNED32, SIGNED64)),
    )
    x = tensor(pick, "input0", dtype, stretched(pick, shape, axis))
    return ARG_MIN_MAX.case([x], [output_for(pick, params.output_type)], params)


def using_64_bits(case: Case, rng: Generator, pattern: str) -> Case:
    """Signed64 values that float64 can't tell apart, or whose low 32 bits are in another order."""
    case = fill(case, rng, pattern)
    x = case.inputs[0]
    if x.dtype is not SIGNED64 or pattern not in ("large", "wide"):
        return case
    return INPUT.put(case, x.holding(x.stored + 2**60 if pattern == "large" else x.stored * (2**32 - 1)))


def among_nans(case: Case, rng: Generator, pattern: str) -> Case:
    """A NaN can make a vector lane forget its extreme so far, which a few NaNs in a long row seldom show."""
    case = fill(case, rng, pattern)
    x = case.inputs[0]
    if pattern != "non-finite" or x.dtype not in FLOATS or case.params.reduce_operation not in ("Max", "Min"):
        return case
    values = x.array
    values[rng.random(x.shape) < 0.3] = np.nan
    return INPUT.put(case, x.holding(values))


FAMILY = [
    OpStrategy(MEAN, mean),
    OpStrategy(REDUCE, reduce, among_nans),
    OpStrategy(ARG_MIN_MAX, arg_min_max, using_64_bits),
]
