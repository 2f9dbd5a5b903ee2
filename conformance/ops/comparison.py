"""Operators on two inputs that give Booleans."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, INPUT_1, OUTPUT, Case, Params
from ..checks import broadcast, counts, dtype_in, same_dtype
from ..dtypes import ALL_DTYPES, BOOLEAN, QUANTIZED, Array
from ..operator import OUTPUT_SHAPES, QUANTIZATION, Operator
from .binary import BROADCAST_FEATURES, broadcast_shapes
from .decoding import decodes_exactly, offset_magnitude


class ComparisonParams(Params, frozen=True):
    operation: Literal["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NotEqual"] = "Equal"


class LogicalBinaryParams(Params, frozen=True):
    operation: Literal["LogicalAnd", "LogicalOr"] = "LogicalAnd"


RELATIONS: dict[str, np.ufunc] = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "NotEqual": np.not_equal,
}


def relate(holds: Callable[[Array, Array], Array], case: Case, num: Arithmetic) -> Estimate:
    a, b = map(num.real, case.inputs)
    value = holds(a, b)
    if case.inputs[0].dtype is BOOLEAN:
        # Two different bytes that are both true may be compared as they are stored.
        truth = holds(a != 0, b != 0)
        return Estimate(truth, free=lambda: truth != value)
    if case.inputs[0].dtype in QUANTIZED and not case.inputs[0].quantized_like(case.inputs[1]):
        # Decoding as q * scale - offset * scale can also part equal values, unless those products are exact.
        offsets = sum(offset_magnitude(x) for x in case.inputs if not decodes_exactly(x))
        if offsets:
            return Estimate(value, free=lambda: abs(a - b) <= num.relative(abs(a) + offsets, 4))
    if case.inputs[0].dtype in QUANTIZED:
        # Decoding in float32 can make close values equal, but never changes their order.
        return Estimate(value, free=lambda: (abs(a - b) <= num.relative(a, 4)) & (value != holds(a, a)))
    return Estimate(value)


def comparison(name: str, params: type[Params] = Params) -> Operator:
    """Equal and Greater are older operators, named after their one relation."""
    return Operator(
        name,
        params=params,
        dtypes=ALL_DTYPES,
        contract=[counts(inputs=2, outputs=1), broadcast(), dtype_in(OUTPUT, {BOOLEAN})],
        well_formed=same_dtype(INPUT, INPUT_1),
        implied=OUTPUT_SHAPES,
        shapes=broadcast_shapes,
        kernel=lambda case, num: [relate(RELATIONS[case.params.get("operation", name)], case, num)],
        features=BROADCAST_FEATURES,
    )


COMPARISON = comparison("Comparison", ComparisonParams)
EQUAL = comparison("Equal")
GREATER = comparison("Greater")


def logical_binary(case: Case, num: Arithmetic) -> list[Estimate]:
    combine = np.logical_and if case.params.operation == "LogicalAnd" else np.logical_or
    return [Estimate.stored(combine(case.inputs[0].stored, case.inputs[1].stored))]


LOGICAL_BINARY = Operator(
    "LogicalBinary",
    params=LogicalBinaryParams,
    dtypes={BOOLEAN},
    contract=[
        counts(inputs=2, outputs=1),
        broadcast(),
        [dtype_in(slot, {BOOLEAN}) for slot in (INPUT, INPUT_1, OUTPUT)],
    ],
    implied=OUTPUT_SHAPES + QUANTIZATION,
    shapes=broadcast_shapes,
    kernel=logical_binary,
    features=BROADCAST_FEATURES,
)
