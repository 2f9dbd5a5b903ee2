"""Functions of one input that have no coefficients: ElementwiseUnary, its older forms, and Floor."""

from collections.abc import Callable
from math import inf
from typing import Literal

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, same_dtype, same_shape
from ..dtypes import BOOLEAN, FLOATS, INTEGER_RANGE, QSYMM_S16, QUANTIZED, USUAL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, Kernel, Operator, input_shape
from ..rules import Condition, rule, when
from .binary import ARITHMETIC_DTYPES

# Given the input's real values.
Function = Callable[[Array, Case, Arithmetic], Estimate]

NON_NEGATIVE = (0.0, inf)
# In roundoffs. A root is often a hardware estimate with a step of Newton's method.
ROOT_ERROR = 8
# Past this, exp is zero or infinite in every type, whatever the error of its argument.
EXP_REACH = 128
REAL_OPERATIONS = ("Exp", "Sqrt", "Rsqrt")
FLOOR_DTYPES = FLOATS | {QSYMM_S16}


class ElementwiseUnaryParams(Params, frozen=True):
    operation: Literal["Abs", "Exp", "Sqrt", "Rsqrt", "Neg", "LogicalNot"] = "Abs"


def absolute(x: Array, case: Case, num: Arithmetic) -> Estimate:
    return Estimate(abs(x), sources=case.inputs)


def negate(x: Array, case: Case, num: Arithmetic) -> Estimate:
    return Estimate(-x, sources=case.inputs)


def table_error(case: Case) -> float:
    """16-bit kernels interpolate in a table, which costs them one more step of the usual output scale."""
    return 2**-15 if case.inputs[0].dtype is QSYMM_S16 else 0.0


def exp(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """Range reduction rounds the argument, so the relative error grows with it."""
    value = np.exp(x)

    def error() -> Array:
        return num.relative(value, 8 + 4 * np.minimum(abs(x), EXP_REACH)) + value * table_error(case)

    return Estimate(value, error, clamp=NON_NEGATIVE)


def sqrt(x: Array, case: Case, num: Arithmetic) -> Estimate:
    value = np.sqrt(x)
    return Estimate(value, lambda: num.relative(value, ROOT_ERROR))


def rsqrt(x: Array, case: Case, num: Arithmetic) -> Estimate:
    value = 1 / np.sqrt(x)
    return Estimate(value, lambda: num.relative(value, ROOT_ERROR))


def logical_not(x: Array, case: Case, num: Arithmetic) -> Estimate:
    return Estimate.stored(x == 0)


def floor(x: Array, case: Case, num: Arithmetic) -> Estimate:
    value = np.floor(x)
    if case.inputs[0].dtype in QUANTIZED:
        # Decoding in float32 can round a value up to the next integer.
        return Estimate(value, span=lambda: (value, np.floor(x + num.relative(x, 2))))
    return Estimate(value)


OPERATIONS: dict[str, Function] = {
    "Abs": absolute,
    "Exp": exp,
    "Sqrt": sqrt,
    "Rsqrt": rsqrt,
    "Neg": negate,
    "LogicalNot": logical_not,
}


def applying(function_of: Callable[[Case], Function]) -> Kernel:
    return lambda case, num: [function_of(case)(num.real(case.inputs[0]), case, num)]


def _input_range(case: Case) -> tuple[float, float]:
    """The real values that a quantized input can hold. For other types, an ordinary range."""
    x = case.inputs[0]
    if x.dtype not in QUANTIZED:
        return -4, 4
    low, high = INTEGER_RANGE[x.dtype]
    return (low - x.offset) * x.scales[0], (high - x.offset) * x.scales[0]


# Integer kernels build tables and multipliers from the input's quantization.
RANGE_FEATURES: dict[str, Condition] = {
    "wide-input-range": lambda case: max(map(abs, _input_range(case))) > 16,
    "narrow-input-range": lambda case: max(map(abs, _input_range(case))) < 1,
    "one-sided-input-range": lambda case: 0 in _input_range(case),
}

ELEMENTWISE_UNARY = Operator(
    "ElementwiseUnary",
    params=ElementwiseUnaryParams,
    dtypes=ARITHMETIC_DTYPES | {BOOLEAN},
    contract=[
        counts(inputs=1, outputs=1),
        same_shape(INPUT, OUTPUT),
        when(
            lambda case: case.params.operation == "LogicalNot",
            dtype_in(INPUT, {BOOLEAN}).named("input0.logical_dtype"),
            otherwise=dtype_in(INPUT, ARITHMETIC_DTYPES),
        ),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=when(
        lambda case: case.params.operation in REAL_OPERATIONS,
        dtype_in(INPUT, USUAL_DTYPES).named("input0.real_dtype"),
    ),
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=applying(lambda case: OPERATIONS[case.params.operation]),
    features=RANGE_FEATURES,
)

ABS, RSQRT = (
    Operator(
        name,
        dtypes=dtypes,
        contract=[
            counts(inputs=1, outputs=1),
            same_shape(INPUT, OUTPUT),
            dtype_in(INPUT, dtypes),
            same_dtype(INPUT, OUTPUT),
        ],
        implied=OUTPUT_SHAPES,
        shapes=input_shape,
        kernel=applying(lambda case: OPERATIONS[case.op]),
        features=RANGE_FEATURES,
    )
    for name, dtypes in (("Abs", ARITHMETIC_DTYPES), ("Rsqrt", USUAL_DTYPES))
)


@rule("output0.same_quantization")
def identical_quantization(case: Case) -> str | None:
    """output0 has input0's scales, offset and quant_dim, even if it is a float."""
    x, y = case.inputs[0], case.outputs[0]
    # One by one, because tuples find a NaN equal to itself.
    same_scales = len(x.scales) == len(y.scales) and all(a == b for a, b in zip(x.scales, y.scales, strict=True))
    if same_scales and x.offset == y.offset and x.quant_dim == y.quant_dim:
        return None
    return (
        f"output0 has scales {list(y.scales)}, offset {y.offset} and quant_dim {y.quant_dim}, "
        f"but input0 has {list(x.scales)}, {x.offset} and {x.quant_dim}"
    )


FLOOR = Operator(
    "Floor",
    dtypes=FLOOR_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, FLOOR_DTYPES),
        same_shape(INPUT, OUTPUT),
        same_dtype(INPUT, OUTPUT),
        identical_quantization,
    ],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=applying(lambda case: floor),
    features={name: RANGE_FEATURES[name] for name in ("wide-input-range", "narrow-input-range")},
)
