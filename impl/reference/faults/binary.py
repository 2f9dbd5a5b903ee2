"""Faults of the operators on two inputs."""

import numpy as np
from msgspec import structs

from ....conformance.case import INPUT_1, Case
from ....conformance.dtypes import INTEGER_RANGE, QUANTIZED, QUANTIZED_8, SIGNED32, Array
from ..fault import Run, exact, fault, saturated


def _steps(case: Case) -> Array:
    """The exact result in steps of the output."""
    return exact(case) / case.outputs[0].scales[0]


@fault("Addition")
def add_vector_tail(case: Case, run: Run) -> list[Array]:
    """Past 16 channels, the last one is left at zero unless it ends a group of 8."""
    (y,) = run(case)
    if y.shape[-1] > 16 and y.shape[-1] % 8:
        y[..., -1] = 0
    return [y]


@fault("Addition", "Subtraction")
def add_wraps_in_16_bits(case: Case, run: Run) -> list[Array]:
    """In whole groups of 16 elements, an 8-bit result over 32767 steps from zero wraps around before it saturates."""
    (y,), output = run(case), case.outputs[0]
    if output.dtype not in QUANTIZED_8 or case.inputs[0].shape != case.inputs[1].shape:
        return [y]
    steps = _steps(case)
    wrapped = saturated((np.rint(steps) + 2**15) % 2**16 - 2**15, output)
    grouped = np.arange(y.size).reshape(y.shape) < y.size // 16 * 16
    return [np.where(grouped & (abs(steps) >= 2**15), wrapped, y)]


@fault("Division")
def small_quotient_saturates(case: Case, run: Run) -> list[Array]:
    """A quantized quotient below 1/64 of a step saturates, as when a shift count overflows."""
    (y,) = run(case)
    if case.outputs[0].dtype in QUANTIZED:
        steps = _steps(case)
        y[(steps > 0) & (steps < 2**-6)] = INTEGER_RANGE[case.outputs[0].dtype][1]
    return [y]


@fault("Division")
def division_floors(case: Case, run: Run) -> list[Array]:
    """Signed32 quotients round down instead of toward zero."""
    a, b = case.inputs
    with np.errstate(all="ignore"):
        return [a.stored // b.stored] if a.dtype is SIGNED32 else run(case)


@fault("Subtraction", "Division")
def broadcast_swaps_operands(case: Case, run: Run) -> list[Array]:
    """A first operand of one element changes places with the second, as if the operator were commutative."""
    a, b = case.inputs
    return run(structs.replace(case, inputs=(b, a)) if a.size == 1 < b.size else case)


@fault("Multiplication")
def multiply_truncates(case: Case, run: Run) -> list[Array]:
    """A quantized product is shifted down without rounding, so it is never more than one step off."""
    output = case.outputs[0]
    return [saturated(np.floor(_steps(case)), output)] if output.dtype in QUANTIZED else run(case)


@fault("Multiplication", "Maximum", "Minimum", "Equal", "Greater")
def integers_through_float(case: Case, run: Run) -> list[Array]:
    """Signed32 operands pass through float32, which loses their low bits above 2^24."""
    if case.inputs[0].dtype is not SIGNED32:
        return run(case)
    rounded = (np.clip(x.stored.astype(np.float32).astype(np.int64), *INTEGER_RANGE[SIGNED32]) for x in case.inputs)
    return run(structs.replace(case, inputs=tuple(x.holding(v) for x, v in zip(case.inputs, rounded, strict=True))))


@fault("Maximum", "Minimum", "Comparison")
def second_quantization_ignored(case: Case, run: Run) -> list[Array]:
    """The second input is read with the first one's scale and offset."""
    a, b = case.inputs
    if a.per_axis or b.per_axis:
        return run(case)
    return run(INPUT_1.put(case, structs.replace(b, scales=a.scales, offset=a.offset)))


@fault("Prelu")
def prelu_slope_axis(case: Case, run: Run) -> list[Array]:
    """A slope with as many elements as the last axis is applied along that axis, whichever it lies on."""
    x, slope = case.inputs
    if x.shape != case.outputs[0].shape or slope.size != x.shape[-1] or slope.per_axis:
        return run(case)
    return run(INPUT_1.put(case, structs.replace(slope, shape=(1,) * (x.rank - 1) + (slope.size,))))


@fault("Comparison")
def comparison_drops_equality(case: Case, run: Run) -> list[Array]:
    """GreaterOrEqual and LessOrEqual are false for equal operands."""
    return run(case.with_params(operation=case.params.operation.removesuffix("OrEqual")))


@fault("LogicalBinary")
def logical_is_bitwise(case: Case, run: Run) -> list[Array]:
    """LogicalAnd combines bits, so two true bytes can give false."""
    a, b = case.inputs
    return [np.minimum(a.stored & b.stored, 1)] if case.params.operation == "LogicalAnd" else run(case)
