"""Functions of one input: Activation, ElementwiseUnary, its older forms, and Floor."""

from functools import partial

import numpy as np
from numpy.random import Generator

from ...conformance.case import INPUT, Case, Params
from ...conformance.dtypes import BOOLEAN, FLOAT_INFO, FLOATS, SIGNED32, DType
from ...conformance.operator import Operator
from ...conformance.ops.activation import ACTIVATION, COEFFICIENTS, ActivationParams
from ...conformance.ops.unary import ABS, ELEMENTWISE_UNARY, FLOOR, REAL_OPERATIONS, RSQRT, ElementwiseUnaryParams
from ...conformance.scalars import f32
from ..data import fill, holding
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_for, output_like, tensor, unit_range
from .comparison import truth_values

# Functions that many runtimes give their input's quantization.
RANGE_KEEPING = ("ReLu", "BoundedReLu", "LeakyReLu", "Abs", "Neg")
MULTIPLIERS = tuple(map(f32, (1, 0.5, 2, 0.2, 0.01, 1.7159, 2 / 3, 6, 1.25, 0, -1, -0.3)))
# Tops and bottoms. ReLU6 and ReLU1 come first, and most often, as some runtimes have no others.
LIMITS = tuple(
    (f32(top), f32(bottom))
    for top, bottom in ((6, 0), (1, -1), (1, 0), (2.7, -1.3), (3, 0.5), (-0.5, -2), (0, -3), (1.5, 1.5), (100, -100))
)
# Under these a root also gets values below zero.
SIGNED_PATTERNS = ("ties", "negative", "non-finite")
# Each function gets few cases, so under these patterns one tensor spans both its middle and its tails.
STRETCHED_PATTERNS = ("uniform", "positive", "negative", "signs")
WITH_TAILS = ("Sigmoid", "TanH", "BoundedReLu", "SoftReLu", "Elu", "HardSwish", "Exp")


def _function_of(case: Case) -> str:
    return case.params.get("function") or case.params.get("operation", case.op)


def _activation_params(pick: Picker) -> ActivationParams:
    function = pick.mode("function", ACTIVATION.modes["function"])
    if function == "BoundedReLu":
        return ActivationParams(function, *pick.one_of("limits", LIMITS, among=(0, 0, 1, *range(len(LIMITS)))))
    # Most runtimes have only the plain TanH and Elu.
    plain = function in ("TanH", "Elu") and not pick.chance("scaled")
    values = (1.0 if plain else pick.one_of(name, MULTIPLIERS) for name in COEFFICIENTS.get(function, ()))
    return ActivationParams(function, *values)


def _applied(op: Operator, function: str, params: Params | None, pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    if function in RANGE_KEEPING:
        return op.case([x], [output_like(pick, x)], params)
    usual = unit_range(dtype, signed=function == "TanH") if function in ("Sigmoid", "TanH") else None
    return op.case([x], [output_for(pick, dtype, usual)], params)


def activation(pick: Picker, dtype: DType) -> Case:
    params = _activation_params(pick)
    return _applied(ACTIVATION, params.function, params, pick, dtype)


def elementwise_unary(pick: Picker, dtype: DType) -> Case:
    if dtype is BOOLEAN:
        operation = "LogicalNot"
    else:
        operation = pick.mode("operation", ("Abs", "Neg", *(() if dtype is SIGNED32 else REAL_OPERATIONS)))
    return _applied(ELEMENTWISE_UNARY, operation, ElementwiseUnaryParams(operation), pick, dtype)


def floor(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return FLOOR.case([x], [x])


def arguments(case: Case, rng: Generator, pattern: str) -> Case:
    """A root's are mostly in its domain, whose edge at zero they keep. Other functions' reach into both tails."""
    if case.inputs[0].dtype is BOOLEAN:
        return truth_values(case, rng, pattern)
    case = fill(case, rng, pattern)
    x, function = case.inputs[0], _function_of(case)
    if function in ("Sqrt", "Rsqrt") and pattern not in SIGNED_PATTERNS:
        return INPUT.put(case, holding(x, abs(x.stored.astype(np.float32) - x.offset) + x.offset))
    if function == "Exp" and x.dtype in FLOATS and pattern in ("clustered", "ties"):
        # The last binade before overflow, where a power of two built from its exponent bits overflows early.
        return INPUT.put(case, x.holding(np.log(float(FLOAT_INFO[x.dtype].max)) - rng.random(x.shape) * np.log(2)))
    if function in WITH_TAILS and x.dtype in FLOATS and pattern in STRETCHED_PATTERNS:
        stretch = np.exp2(np.maximum(rng.random(x.shape) * 12 - 6, 0))  # Half stay, and the rest grow up to 64 times.
        return INPUT.put(case, x.holding(x.stored.astype(np.float64) * stretch))
    return case


def near_integers(case: Case, rng: Generator, pattern: str) -> Case:
    """Ties become whole and half numbers, and their neighbours on both sides."""
    case = fill(case, rng, pattern)
    x = case.inputs[0]
    if pattern != "ties" or x.dtype not in FLOATS:
        return case
    steps = np.floor(rng.random(x.shape) * 3) - 1
    return INPUT.put(case, x.holding(x.stored.astype(np.float64) * (1 + steps * float(FLOAT_INFO[x.dtype].eps))))


FAMILY = [
    OpStrategy(ACTIVATION, activation, arguments, always_non_finite=True),
    OpStrategy(ELEMENTWISE_UNARY, elementwise_unary, arguments, always_non_finite=True),
    *(OpStrategy(op, partial(_applied, op, op.name, None), arguments) for op in (ABS, RSQRT)),
    OpStrategy(FLOOR, floor, near_integers),
]
