"""Arithmetic on two inputs that broadcast."""

from functools import partial

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ...conformance.arithmetic import scales_along
from ...conformance.case import INPUT_1, Case
from ...conformance.dtypes import FLOAT_INFO, FLOATS, INTEGER_RANGE, QUANTIZED, SIGNED32, DType
from ...conformance.operator import Operator
from ...conformance.ops.binary import ADDITION, DIVISION, MAXIMUM, MINIMUM, MULTIPLICATION, PRELU, SUBTRACTION
from ...conformance.scalars import I32_MAX
from ...conformance.tensor import Shape
from ..data import fill, holding, ties
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import inputs_alike, output_for, output_like, tensor

# The output's scale over the first input's. At the ends, a fixed-point kernel's shifts and narrow sums overflow.
OUTPUT_RATIOS = (1, 2**-8, 2**-9, 2**-10, 2**-13, 2**8)
# Under these, Signed32 data lies beyond what float32 can hold.
LARGE_FOR_INTEGERS = ("large", "clustered")


def broadcast_pair(pick: Picker) -> tuple[Shape, Shape]:
    """Equal shapes, an operand of one element, or any mix of axes on which either has size 1."""
    full = pick.shape()
    form = pick.one_of("broadcast", ("none", "input1", "input0", "axes"), among=(0, 0, 0, 1, 2, 3, 3, 3))
    # Counted from the end, so that a choice keeps its meaning when shrinking drops leading axes.
    narrow = [
        pick.one_of(f"narrow{axis}", ("none", "input1", "input0")) if form == "axes" else form
        for axis in range(-len(full), 0)
    ]

    def shape_of(name: str) -> Shape:
        return tuple(1 if which == name else size for which, size in zip(narrow, full, strict=True))

    return shape_of("input0"), shape_of("input1")


def _case_of(op: Operator, pick: Picker, dtype: DType, first: Shape, second: Shape) -> Case:
    inputs = [tensor(pick, "input0", dtype, first), tensor(pick, "input1", dtype, second)]
    if dtype not in QUANTIZED or not pick.chance("output0.relative", 3):
        return op.case(inputs, [output_for(pick, dtype)])
    scale = inputs[0].scales[0] * pick.one_of("output0.ratio", OUTPUT_RATIOS)
    return op.case(inputs, [structs.replace(inputs[0], scales=(scale,))])


def arithmetic(op: Operator, pick: Picker, dtype: DType) -> Case:
    return _case_of(op, pick, dtype, *broadcast_pair(pick))


def extreme(op: Operator, pick: Picker, dtype: DType) -> Case:
    inputs = inputs_alike(pick, dtype, broadcast_pair(pick))
    return op.case(inputs, [output_like(pick, inputs[0])])


def prelu(pick: Picker, dtype: DType) -> Case:
    """Half of the slopes lie along one axis, as in a model. Where all sizes are equal, a kernel can mistake which."""
    if not pick.chance("slope_on_one_axis"):
        return arithmetic(PRELU, pick, dtype)
    shape = pick.shape()
    along = len(shape) - 1 - pick.integer("slope_axis", 0, len(shape) - 1)
    if pick.chance("equal_sizes", 3):
        shape = (min(max(shape), 3),) * len(shape)
    return _case_of(PRELU, pick, dtype, shape, tuple(size if axis == along else 1 for axis, size in enumerate(shape)))


def _fill(case: Case, rng: Generator, pattern: str) -> Case:
    return fill(case, rng, "large" if case.inputs[0].dtype is SIGNED32 and pattern in LARGE_FOR_INTEGERS else pattern)


def close_pairs(case: Case, rng: Generator, pattern: str) -> Case:
    """Some elements of the larger input equal their partners in the other, or lie one step from them."""
    case = _fill(case, rng, pattern)
    swapped = case.inputs[0].size > case.inputs[1].size
    source, target = case.inputs[::-1] if swapped else case.inputs
    values = source.stored.astype(np.float64)
    if source.dtype in QUANTIZED:
        values = (values - source.offset) * scales_along(source)
    values = values[tuple(map(slice, target.shape))]
    chance = rng.random(target.shape)
    steps = np.floor(chance * 10) - 1  # -1, 0 or 1 where it is used.
    if target.dtype in FLOATS:
        values = values * (1 + steps * float(FLOAT_INFO[target.dtype].eps))
    elif target.dtype in QUANTIZED:
        values = np.rint(values / scales_along(target)) + (steps + target.offset)
    else:
        values = values + steps
    with np.errstate(over="ignore"):
        target = holding(target, np.where(chance < 0.3, values, target.stored.astype(np.float64)))
    return structs.replace(case, inputs=(target, source) if swapped else (source, target))


def factors(case: Case, rng: Generator, pattern: str) -> Case:
    """Large integers get small partners, so that their products fit and their quotients are large too."""
    case = _fill(case, rng, pattern)
    a, b = case.inputs
    if a.dtype is not SIGNED32 or pattern not in LARGE_FOR_INTEGERS:
        return case
    room = I32_MAX // int(abs(a.stored).max())
    return INPUT_1.put(case, b.holding(np.clip(ties(rng, b), -room, room)))


def divisors(case: Case, rng: Generator, pattern: str) -> Case:
    """Only floats are divided by zero: an integer kernel may trap on it."""
    case = factors(case, rng, pattern)
    b = case.inputs[1]
    if b.dtype in FLOATS:
        return case
    nearest = b.offset + (1 if b.offset < INTEGER_RANGE[b.dtype][1] else -1)
    return INPUT_1.put(case, b.holding(np.where(b.stored == b.offset, nearest, b.stored)))


FAMILY = [
    OpStrategy(ADDITION, partial(arithmetic, ADDITION)),
    OpStrategy(SUBTRACTION, partial(arithmetic, SUBTRACTION)),
    OpStrategy(MULTIPLICATION, partial(arithmetic, MULTIPLICATION), factors),
    OpStrategy(DIVISION, partial(arithmetic, DIVISION), divisors),
    OpStrategy(MAXIMUM, partial(extreme, MAXIMUM), close_pairs),
    OpStrategy(MINIMUM, partial(extreme, MINIMUM), close_pairs),
    OpStrategy(PRELU, prelu),
]
