"""Changes of type: between floats, and to and from quantized values."""

from math import inf

import numpy as np

from ..arithmetic import Arithmetic, Estimate, round_half_away, scales_along
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, rank, same_shape
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, QSYMM_S8, QUANTIZED, STORAGE, USUAL_DTYPES, Array, DType
from ..operator import OUTPUT_SHAPES, QUANTIZATION, Operator, input_shape
from ..rules import Condition, rule, shadowed
from ..scalars import f32
from ..tensor import Tensor

QUANTIZE_DTYPES = USUAL_DTYPES | {QSYMM_S8}
TOP_CODE = 255


def convert(case: Case, num: Arithmetic) -> list[Estimate]:
    """Subnormals are kept. A tie goes to even in BFloat16, and either way in Float16."""
    x, target = case.inputs[0].stored, case.outputs[0].dtype
    return [
        Estimate.moved(x.astype(num.precision)) if target is FLOAT16 else Estimate.stored(x.astype(STORAGE[target]))
    ]


def conversion(name: str, source: DType, target: DType) -> Operator:
    return Operator(
        name,
        dtypes={source},
        contract=[
            counts(inputs=1, outputs=1),
            dtype_in(INPUT, {source}),
            dtype_in(OUTPUT, {target}),
            same_shape(INPUT, OUTPUT),
        ],
        implied=OUTPUT_SHAPES + QUANTIZATION,
        shapes=input_shape,
        kernel=convert,
    )


CONVERT_BF16_TO_FP32 = conversion("ConvertBf16ToFp32", BFLOAT16, FLOAT32)
CONVERT_FP16_TO_FP32 = conversion("ConvertFp16ToFp32", FLOAT16, FLOAT32)
CONVERT_FP32_TO_BF16 = conversion("ConvertFp32ToBf16", FLOAT32, BFLOAT16)
CONVERT_FP32_TO_FP16 = conversion("ConvertFp32ToFp16", FLOAT32, FLOAT16)


def quantize(case: Case, num: Arithmetic) -> list[Estimate]:
    """A float is rounded correctly. Requantization may use a fixed-point multiplier, so it has a step of slack."""
    x = case.inputs[0]
    value = num.real(x)
    if x.dtype in QUANTIZED:
        return [Estimate.moved(value, x)]
    return [Estimate(value, lambda: num.relative(value, 3), steps=0)]


def dequantize(case: Case, num: Arithmetic) -> list[Estimate]:
    """The error allows for q * scale - offset * scale."""
    x = case.inputs[0]
    value = num.real(x)
    return [Estimate(value, lambda: num.relative(abs(value) + abs(x.offset) * scales_along(x), 3))]


def _has_inner_scales(tensor: Tensor) -> bool:
    return len(tensor.scales) > 1 and tensor.quant_dim != 0


PER_AXIS_FEATURES: dict[str, Condition] = {
    "per-axis": lambda case: case.inputs[0].per_axis or case.outputs[0].per_axis,
    "scales-off-first-axis": lambda case: any(map(_has_inner_scales, case.tensors)),
}

QUANTIZE = Operator(
    "Quantize",
    dtypes=QUANTIZE_DTYPES,
    contract=[counts(inputs=1, outputs=1), dtype_in(INPUT, QUANTIZE_DTYPES), dtype_in(OUTPUT, QUANTIZED)],
    shapes=input_shape,
    kernel=quantize,
    features={
        **PER_AXIS_FEATURES,
        "signed-output": lambda case: STORAGE[case.outputs[0].dtype].kind == "i",
        "16-bit-output": lambda case: STORAGE[case.outputs[0].dtype].itemsize == 2,
    },
)

DEQUANTIZE = Operator(
    "Dequantize",
    dtypes=QUANTIZED,
    contract=[counts(inputs=1, outputs=1), dtype_in(INPUT, QUANTIZED), dtype_in(OUTPUT, FLOATS)],
    shapes=input_shape,
    kernel=dequantize,
    features={**PER_AXIS_FEATURES, "16-bit-output": lambda case: case.outputs[0].dtype is not FLOAT32},
)


class FakeQuantizationParams(Params, frozen=True):
    min: float = -6.0
    max: float = 6.0


@rule("range.ordered")
def ordered_range(case: Case) -> str | None:
    """min is not above max."""
    p: FakeQuantizationParams = case.params
    return f"min is {p.min:.9g}, above max, {p.max:.9g}" if p.min > p.max else None


@rule("range.usable")
def usable_range(case: Case) -> str | None:
    """The range from min to max gives a float32 scale that is finite and above 0."""
    p: FakeQuantizationParams = case.params
    scale = f32(f32(p.max - p.min) / TOP_CODE)
    return None if 0 < scale < inf else f"min {p.min:.9g} and max {p.max:.9g} give the scale {scale:.9g}"


def fake_quantization(case: Case, num: Arithmetic) -> list[Estimate]:
    """The 8-bit code, not the real value that it stands for."""
    p: FakeQuantizationParams = case.params
    levels = num.real(case.inputs[0]) / ((p.max - p.min) / TOP_CODE)
    offset = -p.min * TOP_CODE / (p.max - p.min)

    def span() -> tuple[Array, Array]:
        # Float32 can put the level on either side of a tie, and the offset on either side of an integer.
        factors = (1 - 4 * num.roundoff, 1 + 4 * num.roundoff)
        codes, offsets = [round_half_away(levels * each) for each in factors], [int(offset * each) for each in factors]
        return np.minimum(*codes) + min(offsets), np.maximum(*codes) + max(offsets)

    value = round_half_away(levels) + int(offset)
    return [Estimate(value, span=span, free=lambda: np.isnan(levels), clamp=(0, TOP_CODE))]


FAKE_QUANTIZATION = Operator(
    "FakeQuantization",
    params=FakeQuantizationParams,
    constants=["min", "max"],  # Nothing reads them.
    dtypes={FLOAT32},
    contract=[
        counts(inputs=1, outputs=1),
        shadowed(rank(INPUT, 2), rank(OUTPUT, 2)),
        same_shape(INPUT, OUTPUT),
        ordered_range,
    ],
    well_formed=[dtype_in(INPUT, {FLOAT32}), dtype_in(OUTPUT, {FLOAT32}), usable_range],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=fake_quantization,
    features={
        "asymmetric-range": lambda case: case.params.min != -case.params.max,
        "range-ends-at-zero": lambda case: 0 in (case.params.min, case.params.max),
        "range-without-zero": lambda case: case.params.min > 0 or case.params.max < 0,
    },
)
