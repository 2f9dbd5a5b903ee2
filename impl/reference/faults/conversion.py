"""Faults of the changes of type."""

import numpy as np
from msgspec import structs

from ....conformance.arithmetic import scales_along
from ....conformance.case import INPUT, Case
from ....conformance.dtypes import BFLOAT16, FLOAT16, FLOAT_INFO, FLOATS, STORAGE, Array
from ..fault import Run, exact, fault, saturated


@fault("ConvertFp32ToBf16")
def bfloat16_ties_away(case: Case, run: Run) -> list[Array]:
    """Half a unit is added to the bits, so ties go away from zero and some NaNs become numbers."""
    bits = case.inputs[0].stored.view(np.uint32)
    return [((bits + 0x8000) >> 16).astype(np.uint16).view(STORAGE[BFLOAT16])]


@fault("ConvertFp16ToFp32", "ConvertFp32ToFp16")
def float16_subnormals_lost(case: Case, run: Run) -> list[Array]:
    """Float16 subnormals become zero."""
    (y,) = run(case)
    y[abs(y) < FLOAT_INFO[FLOAT16].smallest_normal] = 0
    return [y]


@fault("Quantize")
def quantize_adds_half(case: Case, run: Run) -> list[Array]:
    """A float is rounded by adding 0.5 and truncating, which is wrong below zero."""
    output = case.outputs[0]
    if case.inputs[0].dtype not in FLOATS:
        return run(case)
    return [saturated(np.trunc(np.nan_to_num(exact(case) / scales_along(output)) + 0.5), output)]


@fault("Quantize")
def quantize_narrow_range(case: Case, run: Run) -> list[Array]:
    """Signed results saturate one step short of the lowest value."""
    (y,) = run(case)
    return [np.maximum(y, -np.iinfo(y.dtype).max) if y.dtype.kind == "i" else y]


@fault("Dequantize")
def dequantize_first_scale(case: Case, run: Run) -> list[Array]:
    """Scales along any axis but the first are all read as the first scale."""
    x = case.inputs[0]
    return run(INPUT.put(case, structs.replace(x, scales=x.scales[:1])) if x.quant_dim else case)
