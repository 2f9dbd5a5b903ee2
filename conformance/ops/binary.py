"""Arithmetic on two inputs that broadcast."""

from collections.abc import Callable, Collection

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, INPUT_1, OUTPUT, Case
from ..checks import broadcast, broadcast_shape, counts, dtype_in, same_dtype
from ..dtypes import FLOATS, QUANTIZED, SIGNED32, USUAL_DTYPES, Array, DType
from ..operator import OUTPUT_SHAPES, Kernel, Operator
from ..rules import Condition, Rules, shadowed
from ..tensor import Shape
from .decoding import offset_magnitude

ARITHMETIC_DTYPES = USUAL_DTYPES | {SIGNED32}

BROADCAST_FEATURES: dict[str, Condition] = {
    "broadcast": lambda case: case.inputs[0].shape != case.inputs[1].shape,
    "input0-broadcast": lambda case: case.inputs[0].shape != case.outputs[0].shape,
    "input1-broadcast": lambda case: case.inputs[1].shape != case.outputs[0].shape,
    "partial-broadcast": lambda case: any(1 < x.size < case.outputs[0].size for x in case.inputs),
    "last-axis-broadcast": lambda case: case.inputs[0].shape[-1] != case.inputs[1].shape[-1],
}


def broadcast_shapes(case: Case) -> list[Shape]:
    return [broadcast_shape(case)]


def additive(combine: Callable[[Array, Array], Array]) -> Kernel:
    def kernel(case: Case, num: Arithmetic) -> list[Estimate]:
        a, b = map(num.real, case.inputs)
        value = combine(a, b)
        if case.inputs[0].dtype is SIGNED32:
            return [Estimate(value)]
        if case.inputs[0].dtype in QUANTIZED:
            # Decoding rounds each operand, and cancellation doesn't cancel that. A kernel may also scale the stored
            # values, and take the zero points off last.
            offsets = sum(map(offset_magnitude, case.inputs))
            return [Estimate(value, lambda: num.relative(abs(a) + abs(b) + offsets, 4))]
        return [Estimate(value, lambda: num.relative(value))]

    return kernel


def multiply(case: Case, num: Arithmetic) -> list[Estimate]:
    a, b = map(num.real, case.inputs)
    value = a * b
    return [Estimate(value, None if case.inputs[0].dtype is SIGNED32 else lambda: num.relative(value))]


def divide(case: Case, num: Arithmetic) -> list[Estimate]:
    a, b = map(num.real, case.inputs)
    value = a / b
    if case.inputs[0].dtype is SIGNED32:
        return [Estimate(np.trunc(value))]  # Exact: float64 never rounds such a quotient up to an integer.
    # A kernel may multiply by a refined estimate of the reciprocal, which underflows for the largest divisors
    # and overflows for the smallest.
    return [
        Estimate(
            value,
            lambda: num.relative(value, 5) + abs(a) * num.underflow,
            free=lambda: (abs(b) < 1 / num.largest) & (b != 0) & (case.inputs[1].dtype in FLOATS),
        )
    ]


def extreme(choose: Callable[[Array, Array], Array]) -> Kernel:
    """`choose` passes over a NaN. To return the NaN is right too."""

    def kernel(case: Case, num: Arithmetic) -> list[Estimate]:
        a, b = map(num.real, case.inputs)
        return [Estimate(choose(a, b), nan_ok=lambda: np.isnan(a) | np.isnan(b), sources=case.inputs)]

    return kernel


def leaky(x: Array, slope: Array | float, num: Arithmetic) -> Estimate:
    """Kernels also compute max(x, 0) + slope * min(x, 0), which differs only for NaN and infinities."""
    below = x < 0
    value = np.where(below, slope * x, np.fmax(x, 0))
    return Estimate(
        value,
        lambda: num.relative(value, 2) * below,
        free=lambda: np.isinf(x) & below & (slope == 0),
        nan_ok=lambda: np.isnan(x) | ~np.isfinite(slope),
    )


def prelu(case: Case, num: Arithmetic) -> list[Estimate]:
    x, slope = map(num.real, case.inputs)
    return [leaky(x, slope, num)]


def each_dtype(dtypes: Collection[DType] = ARITHMETIC_DTYPES) -> Rules:
    return [dtype_in(slot, dtypes) for slot in (INPUT, INPUT_1, OUTPUT)]


def binary(name: str, kernel: Kernel, *, checks_agreement: bool) -> Operator:
    """Only some of Arm NN's validators check that the three types agree."""
    one_dtype = [same_dtype(INPUT, INPUT_1), same_dtype(INPUT_1, OUTPUT)]
    dtype_rules = [shadowed(each_dtype()), one_dtype] if checks_agreement else each_dtype()
    return Operator(
        name,
        dtypes=ARITHMETIC_DTYPES,
        contract=[counts(inputs=2, outputs=1), dtype_rules, broadcast()],
        well_formed=() if checks_agreement else one_dtype,
        implied=OUTPUT_SHAPES,
        shapes=broadcast_shapes,
        kernel=kernel,
        features=BROADCAST_FEATURES,
    )


ADDITION = binary("Addition", additive(np.add), checks_agreement=True)
MULTIPLICATION = binary("Multiplication", multiply, checks_agreement=True)
SUBTRACTION = binary("Subtraction", additive(np.subtract), checks_agreement=False)
DIVISION = binary("Division", divide, checks_agreement=False)
MAXIMUM = binary("Maximum", extreme(np.fmax), checks_agreement=False)
MINIMUM = binary("Minimum", extreme(np.fmin), checks_agreement=False)

PRELU = Operator(
    "Prelu",
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=2, outputs=1),
        shadowed(each_dtype(USUAL_DTYPES)),
        same_dtype(INPUT, INPUT_1),
        same_dtype(INPUT, OUTPUT),
        broadcast(),
    ],
    implied=OUTPUT_SHAPES,
    shapes=broadcast_shapes,
    kernel=prelu,
    features={**BROADCAST_FEATURES, "slope-off-last-axis": lambda case: case.inputs[1].size > case.inputs[1].shape[-1]},
)
