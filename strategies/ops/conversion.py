"""Changes of type: between floats, and to and from quantized values."""

from functools import partial

import numpy as np
from numpy.random import Generator

from ...conformance.arithmetic import scales_along
from ...conformance.case import INPUT, Case
from ...conformance.dtypes import (
    ASYMMETRIC,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT_INFO,
    FLOATS,
    INTEGER_RANGE,
    PER_AXIS_S8,
    QSYMM_S8,
    QUANTIZED,
    Array,
    DType,
    in_order,
)
from ...conformance.operator import Operator
from ...conformance.ops.conversion import (
    CONVERT_BF16_TO_FP32,
    CONVERT_FP16_TO_FP32,
    CONVERT_FP32_TO_BF16,
    CONVERT_FP32_TO_FP16,
    DEQUANTIZE,
    FAKE_QUANTIZATION,
    QUANTIZE,
    TOP_CODE,
    FakeQuantizationParams,
)
from ...conformance.scalars import f32
from ...conformance.tensor import Shape, Tensor
from ..data import PATTERNS, fill
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_for, per_axis_tensor, tensor

RANGES = tuple(
    (f32(low), f32(high))
    for low, high in ((-6, 6), (-1, 1), (0, 6), (0, 255), (-2, 0), (-1.3, 2.9), (-100, 0.7), (0.5, 3), (-4, -1.1))
)
# NaNs that truncation turns into an infinity, and that rounding carries into the sign.
AWKWARD_NANS = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32)


def convert(op: Operator, target: DType, pick: Picker, dtype: DType) -> Case:
    return op.case([Tensor.of(pick.shape(), dtype)], [output_for(pick, target)])


def narrowing_edges(case: Case, rng: Generator, pattern: str) -> Case:
    """Float32 values at the ties, the subnormals and the overflow of the narrower type."""
    x, y = case.inputs[0], case.outputs[0]
    info = FLOAT_INFO[y.dtype]
    values = PATTERNS["uniform" if pattern == "ties" else pattern](rng, y).astype(np.float32)
    bits = values.view(np.uint32)
    if pattern == "ties":
        half = 1 << (22 - int(info.nmant))
        bits[:] = bits // (2 * half) * (2 * half) + (half + rng.choice((-4, -1, 0, 0, 0, 1, 4), x.size))
    elif pattern == "large":
        edge = float(info.max) * (1 + rng.random() * float(info.eps) * 0.49)  # Half of these round to infinity.
        values[rng.integers(x.size)] = np.copysign(edge, values[0])
    elif pattern == "non-finite":
        bits[np.isnan(values)] = rng.choice(AWKWARD_NANS)
    return INPUT.put(case, x.holding(values))


def _per_axis(pick: Picker, name: str, dtype: DType, shape: Shape) -> Tensor | None:
    """Only the symmetric 8-bit types have scales along an axis."""
    if dtype is PER_AXIS_S8 or (dtype is QSYMM_S8 and pick.chance(f"{name}.per_axis")):
        return per_axis_tensor(pick, name, dtype, shape, pick.integer(f"{name}.quant_dim", 0, len(shape) - 1))
    return None


def _encoded(pick: Picker, name: str, dtype: DType, shape: Shape) -> Tensor:
    return _per_axis(pick, name, dtype, shape) or tensor(pick, name, dtype, shape)


def quantize(pick: Picker, dtype: DType) -> Case:
    shape = pick.shape()
    x = _encoded(pick, "input0", dtype, shape)
    target = pick.one_of("output0.dtype", in_order(QUANTIZED), among=(0, 0, 1, 1, 2, 3, 3, 4))
    if dtype in FLOATS:
        return QUANTIZE.case([x], [_encoded(pick, "output0", target, shape)])
    # Between the two asymmetric types, the usual requantization only moves the offset by 128.
    shift = INTEGER_RANGE[target][0] - INTEGER_RANGE[dtype][0]
    usual = (x.scales[0], x.offset + shift) if {dtype, target} <= ASYMMETRIC else None
    return QUANTIZE.case([x], [_per_axis(pick, "output0", target, shape) or output_for(pick, target, usual)])


def dequantize(pick: Picker, dtype: DType) -> Case:
    x = _encoded(pick, "input0", dtype, pick.shape())
    target = pick.one_of("output0.dtype", in_order(FLOATS), among=(0, 0, 1, 2))
    return DEQUANTIZE.case([x], [output_for(pick, target)])


def fake_quantization(pick: Picker, dtype: DType) -> Case:
    x = Tensor.of(pick.shape(min_rank=2, max_rank=2), dtype)
    return FAKE_QUANTIZATION.case([x], [x], FakeQuantizationParams(*pick.one_of("range", RANGES)))


def _on_grid(case: Case, rng: Generator, pattern: str, low: float, high: float, scale: Array | float) -> Case:
    """Uniform data and ties cover the output's levels from `low` to `high`, and a little more."""
    x = case.inputs[0]
    if x.dtype not in FLOATS or pattern not in ("uniform", "ties"):
        return fill(case, rng, pattern)
    levels = low + (rng.random(x.shape) * 1.1 - 0.05) * (high - low)
    largest = float(FLOAT_INFO[x.dtype].max)
    values = (np.floor(levels) + 0.5 if pattern == "ties" else levels) * scale
    return INPUT.put(case, x.holding(values.clip(-largest, largest)))


def quantize_data(case: Case, rng: Generator, pattern: str) -> Case:
    y = case.outputs[0]
    low, high = INTEGER_RANGE[y.dtype]
    return _on_grid(case, rng, pattern, low - y.offset, high - y.offset, scales_along(y))


def fake_quantization_data(case: Case, rng: Generator, pattern: str) -> Case:
    p: FakeQuantizationParams = case.params
    scale = (p.max - p.min) / TOP_CODE
    return _on_grid(case, rng, pattern, p.min / scale, p.max / scale, scale)


FAMILY = [
    OpStrategy(CONVERT_BF16_TO_FP32, partial(convert, CONVERT_BF16_TO_FP32, FLOAT32)),
    OpStrategy(CONVERT_FP16_TO_FP32, partial(convert, CONVERT_FP16_TO_FP32, FLOAT32)),
    OpStrategy(CONVERT_FP32_TO_BF16, partial(convert, CONVERT_FP32_TO_BF16, BFLOAT16), narrowing_edges),
    OpStrategy(CONVERT_FP32_TO_FP16, partial(convert, CONVERT_FP32_TO_FP16, FLOAT16), narrowing_edges),
    OpStrategy(QUANTIZE, quantize, quantize_data),
    OpStrategy(DEQUANTIZE, dequantize),
    OpStrategy(FAKE_QUANTIZATION, fake_quantization, fake_quantization_data),
]
