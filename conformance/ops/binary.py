"""Arithmetic on two inputs that broadcast."""

from collections.abc import Callable

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, INPUT_1, OUTPUT, Case
from ..checks import broadcast, broadcast_shape, counts, dtype_in, same_dtype
from ..dtypes import QUANTIZED, SIGNED32, USUAL_DTYPES, Array
from ..operator import Kernel, Operator
from ..rules import Condition, Rules, shadowed
from ..tensor import Shape

ARITHMETIC_DTYPES = USUAL_DTYPES | {SIGNED32}

BROADCAST_FEATURES: dict[str, Condition] = {
    "broadcast": lambda case: case.inputs[0].shape != case.inputs[1].shape,
    "input0-broadcast": lambda case: case.inputs[0].shape != case.outputs[0].shape,
    "input1-broadcast": lambda case: case.inputs[1].shape != case.outputs[0].shape,
    "partial-broadcast": lambda case: any(1 < x.size < case.outputs[0].size for x in case.inputs),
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
            # Decoding rounds each operand, and cancellation doesn't cancel that.
            return [Estimate(value, lambda: num.relative(abs(a) + abs(b), 4))]
        return [Estimate(value, lambda: num.relative(value))]

    return kernel


def each_dtype() -> Rules:
    return [dtype_in(slot, ARITHMETIC_DTYPES) for slot in (INPUT, INPUT_1, OUTPUT)]


def one_dtype() -> Rules:
    return [same_dtype(INPUT, INPUT_1), same_dtype(INPUT_1, OUTPUT)]


ADDITION = Operator(
    "Addition",
    dtypes=ARITHMETIC_DTYPES,
    contract=[counts(inputs=2, outputs=1), shadowed(each_dtype()), one_dtype(), broadcast()],
    shapes=broadcast_shapes,
    kernel=additive(np.add),
    features=BROADCAST_FEATURES,
)
