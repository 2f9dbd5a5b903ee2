"""
Traits: the few facts about a case that a fault may hinge on. They are the words in which faults are told apart.

A trait is a mode (text), a level (a number; more includes less) or a flag. The simplest case has only modes.
Baselines hold these names, so they never change meaning.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from . import golden
from .arithmetic import scales_along
from .case import Case
from .dtypes import FLOAT_INFO, FLOATS, INTEGER_RANGE, QUANTIZED, Array, DType
from .ops import OPERATORS
from .tensor import Tensor

Traits = dict[str, str | int]
SIZE_TRAITS = ("rank", "channels", "elements")
# Few cases have one of these, so a failure that needs one is nearly always due to it. Each with its least level.
EXTREMES = {"nan": 1, "inf": 1, "subnormal": 1, "magnitude": 2**16, "saturation": 128, "fine-output": 1}
_SIZES = (2, 4, 8, 16, 32, 64, 256, 1024)
_MAGNITUDES = (8, 64, 2**16, 2**24)
_OVERSHOOTS = (2, 128)


def dtype_class(dtype: str) -> str:
    return "float" if DType(dtype) in FLOATS else "quantized" if DType(dtype) in QUANTIZED else "integer"


def extremes_in(traits: Mapping[str, object]) -> list[str]:
    return [name for name, least in EXTREMES.items() if isinstance(level := traits.get(name), int) and level >= least]


def is_extreme(traits: Mapping[str, object]) -> bool:
    return bool(extremes_in(traits))


def kernel_enums(op: str) -> list[str]:
    """The modes of more than two values, which pick a kernel."""
    return [name for name, values in OPERATORS[op].modes.items() if len(values) > 2]


def _level(value: float, levels: Sequence[int]) -> int:
    reached = bisect_right(levels, value)
    return levels[reached - 1] if reached else 0


def mode_traits(case: Case) -> Traits:
    op = OPERATORS[case.op]
    modes: Traits = {name: str(case.params[name]) for name in op.modes}
    if dtype := op.dtype_of(case):
        modes["dtype"] = dtype.value
    return modes


def size_traits(case: Case) -> Traits:
    ends = (*case.inputs, *case.outputs)
    if not ends:
        return {}
    first, layout = ends[0], case.params.get("data_layout")
    channels = first.shape[layout.channel_axis] if layout and first.rank == 4 else ends[-1].shape[-1]
    rank = max(tensor.rank for tensor in ends)
    elements = max(tensor.size for tensor in case.tensors)
    levels = {"rank": rank * (rank > 1), "channels": _level(channels, _SIZES), "elements": _level(elements, _SIZES)}
    return {name: level for name, level in levels.items() if level}


def feature_traits(case: Case) -> Traits:
    """Of a well-formed case."""
    flags = {name: feature(case) for name, feature in OPERATORS[case.op].features.items()}
    quantized = [tensor for tensor in case.tensors if tensor.dtype in QUANTIZED]
    flags["zero-point"] = any(tensor.offset for tensor in quantized)
    flags["scales-differ"] = len({tensor.scales for tensor in quantized}) > 1
    inputs, outputs = ([x.scales[0] for x in side if x.dtype in QUANTIZED] for side in (case.inputs, case.outputs))
    flags["fine-output"] = inputs and outputs and max(inputs) >= 2**14 * min(outputs)
    return {name: True for name, held in flags.items() if held}


def case_traits(case: Case) -> Traits:
    """Of a well-formed case, apart from its data."""
    return mode_traits(case) | size_traits(case) | feature_traits(case)


@np.errstate(all="ignore")
def data_traits(case: Case) -> Traits:
    """Of a well-formed case that has its data."""
    flags: dict[str, object] = {}
    largest = 0.0
    for tensor in case.operands:
        values = tensor.stored.astype(np.float64)
        if tensor.dtype in QUANTIZED:
            flags["negative"] = flags.get("negative") or (values < tensor.offset).any()
            continue
        finite = abs(values[np.isfinite(values)])
        found = {"negative": (values < 0).any(), "nan": np.isnan(values).any(), "inf": np.isinf(values).any()}
        if tensor.dtype in FLOATS:
            found["subnormal"] = finite[finite < float(FLOAT_INFO[tensor.dtype].smallest_normal)].any()
        if tensor in case.inputs:
            largest = max(largest, np.fmax.reduce(abs(values), axis=None, initial=0))
        flags |= {name: True for name, held in found.items() if held}
    saturation = 0.0
    for estimate, output in zip(golden.estimate(case), case.outputs, strict=True):
        if estimate.is_stored or (output.dtype not in FLOATS and output.dtype not in QUANTIZED):
            continue
        # Results that aren't finite are as rare as such operands, and break kernels in the same ways.
        flags["nan"] = flags.get("nan") or (not flags.get("inf") and np.isnan(estimate.value).any())
        if output.dtype in FLOATS:
            flags["inf"] = flags.get("inf") or (abs(estimate.value) > float(FLOAT_INFO[output.dtype].max)).any()
        else:
            saturation = max(saturation, _overshoot(estimate.value, output))
    traits: Traits = {name: True for name, held in flags.items() if held}
    levels = {"magnitude": _level(largest, _MAGNITUDES), "saturation": _level(saturation, _OVERSHOOTS)}
    return traits | {name: level for name, level in levels.items() if level}


def _overshoot(results: Array, output: Tensor) -> float:
    """How many times over the results would fill a quantized output's range: 0 if they fit, or else 2 or more."""
    low, high = INTEGER_RANGE[output.dtype]
    steps = results / scales_along(output) + (output.offset - (low + high) / 2)
    reach = float(np.fmax.reduce(abs(steps), axis=None, initial=0)) / ((high - low + 1) / 2)
    return max(reach, _OVERSHOOTS[0]) if reach > 1 else 0
