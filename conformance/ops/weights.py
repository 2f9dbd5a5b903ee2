"""The rules on weights and biases that the convolutions, FullyConnected and QuantizedLstm share."""

from collections.abc import Callable

from ..case import BIAS, INPUT, OUTPUT, WEIGHT, Case, Slot
from ..checks import dtype_in, one_scale, present, same_dtype, shape_is
from ..dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    PER_AXIS_S8,
    QASYMM_S8,
    QASYMM_U8,
    QSYMM_S8,
    QSYMM_S16,
    QUANTIZED,
    QUANTIZED_8,
    SIGNED32,
)
from ..rules import Condition, Rule, Rules, rule, shadowed, undefined, unreachable, when
from ..scalars import f32

BIAS_DTYPES = {FLOAT16: FLOAT16, BFLOAT16: FLOAT32, FLOAT32: FLOAT32} | dict.fromkeys(
    (QASYMM_U8, QASYMM_S8, QSYMM_S8, QSYMM_S16), SIGNED32
)
# Absolute, so small scales may be wrong many times over and large ones must be exact.
BIAS_SCALE_TOLERANCE = f32(1e-6)
# Past this many terms, sums of 8-bit values leave 16 bits and kernels begin to work in blocks.
LONG_SUM = 256

bias_present = present(BIAS)


def bias_enabled(case: Case) -> bool:
    return case.params.bias_enabled


def bias_per_filter(count: Callable[[Case], int]) -> Rules:
    return when(bias_enabled, shape_is(BIAS, lambda case: (count(case),), "one value for each output channel"))


def weight_dtype() -> Rules:
    return when(
        lambda case: case.inputs[0].dtype in QUANTIZED_8,
        dtype_in(WEIGHT, QUANTIZED_8),
        otherwise=same_dtype(INPUT, WEIGHT),
    )


def bias_dtype() -> Rules:
    @rule("bias.dtype")
    def follows_input(case: Case) -> str | None:
        """The bias is Signed32 for a quantized input, Float16 for Float16, and Float32 for the other floats."""
        given, found = case.inputs[0].dtype, case.constants["bias"].dtype
        wanted = BIAS_DTYPES[given]
        return None if found is wanted else f"bias is {found}, but a {given} input takes {wanted}"

    return [undefined(dtype_in(INPUT, BIAS_DTYPES).named("input0.has_bias_dtype")), follows_input]


def zero_offset(slot: Slot) -> Rule:
    def check(case: Case) -> str | None:
        offset = slot.get(case).offset
        return f"{slot.name} has offset {offset}, not 0" if offset else None

    return Rule(f"{slot.name}.zero_offset", f"{slot.name} has offset 0.", check)


def bias_quantization(bias: Slot = BIAS, weight: Slot = WEIGHT) -> Rules:
    """It applies to float tensors too."""

    def scale_count(case: Case) -> str | None:
        biases, weights = len(bias.get(case).scales), len(weight.get(case).scales)
        return None if biases == weights else f"{bias.name} has {biases} scales, but {weight.name} has {weights}"

    def scale(case: Case) -> str | None:
        input_scale = case.inputs[0].scales[0]
        for index, (found, factor) in enumerate(zip(bias.get(case).scales, weight.get(case).scales, strict=True)):
            product = f32(input_scale * factor)
            if found != product and abs(f32(found - product)) > BIAS_SCALE_TOLERANCE:
                return f"{bias.name}'s scale {index} is {found:.9g}, over 1e-6 from input x weight = {product:.9g}"
        return None

    return [
        zero_offset(bias),
        Rule(f"{bias.name}.scale_count", f"{bias.name} has as many scales as {weight.name}.", scale_count),
        undefined(one_scale(INPUT).named(f"{bias.name}.one_input_scale")),
        Rule(f"{bias.name}.scale", f"{bias.name}'s scales are within 1e-6 of input0's times {weight.name}'s.", scale),
    ]


def per_axis_on_first(slot: Slot) -> Rules:
    def is_set(case: Case) -> str | None:
        return f"{slot.name} has several scales but no quant_dim" if slot.get(case).quant_dim is None else None

    def is_first(case: Case) -> str | None:
        axis = slot.get(case).quant_dim
        return f"{slot.name} has quant_dim {axis}, not 0" if axis != 0 else None

    return [
        shadowed(Rule(f"{slot.name}.has_quant_dim", f"A per-axis {slot.name} has a quant_dim.", is_set)),
        Rule(f"{slot.name}.quant_dim", f"A per-axis {slot.name} has quant_dim 0.", is_first),
    ]


def per_axis_quantization() -> Rules:
    """A quant_dim alone makes a weight per-axis, even with one scale or a float type."""

    @rule("weight.per_axis_allowed")
    def allowed(case: Case) -> str | None:
        """A per-axis weight needs an input and an output of one 8-bit quantized type."""
        given, result = case.inputs[0].dtype, case.outputs[0].dtype
        return None if given in QUANTIZED_8 and given is result else f"weight is per-axis for {given} to {result}"

    @rule("bias.per_axis")
    def bias_too(case: Case) -> str | None:
        """The bias of a per-axis weight is per-axis."""
        return None if case.constants["bias"].per_axis else "weight is per-axis, but bias is not"

    return when(
        lambda case: case.constants["weight"].per_axis,
        shadowed(allowed),
        dtype_in(WEIGHT, {QSYMM_S8, PER_AXIS_S8}).named("weight.per_axis_dtype"),
        per_axis_on_first(WEIGHT),
        zero_offset(WEIGHT),
        when(
            bias_enabled,
            shadowed(bias_too),
            unreachable(dtype_in(BIAS, {SIGNED32}).named("bias.per_axis_dtype")),
            per_axis_on_first(BIAS),
            unreachable(zero_offset(BIAS).named("bias.per_axis_offset")),
        ),
    )


def output_dtype_or_widened() -> Rules:
    """The output has the input's type, except that BFloat16 may widen to Float32."""
    return when(
        lambda case: case.inputs[0].dtype is BFLOAT16,
        dtype_in(OUTPUT, {BFLOAT16, FLOAT32}),
        otherwise=same_dtype(INPUT, OUTPUT),
    )


def bias_scale_is_product(case: Case) -> bool:
    """To float32's precision, which is what an integer kernel presumes."""
    if not case.params.bias_enabled or case.inputs[0].dtype not in QUANTIZED:
        return True
    products = (case.inputs[0].scales[0] * scale for scale in case.constants["weight"].scales)
    pairs = zip(case.constants["bias"].scales, products, strict=True)
    return all(abs(found - product) <= product * 2**-23 for found, product in pairs)


WEIGHT_FEATURES: dict[str, Condition] = {
    "per-axis": lambda case: case.constants["weight"].per_axis,
    "mixed-dtypes": lambda case: (
        case.outputs[0].dtype is not case.inputs[0].dtype
        or (case.constants["weight"].dtype is not case.inputs[0].dtype and not case.constants["weight"].per_axis)
    ),
    "own-bias-scale": lambda case: not bias_scale_is_product(case),
}
