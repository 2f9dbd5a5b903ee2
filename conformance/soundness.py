"""What every well-formed case needs, whatever its operator. Arm NN's validators check none of it."""

import math

from .case import Case
from .dtypes import ASYMMETRIC, INTEGER_RANGE, QUANTIZED, SIGNED32
from .rules import Rule, rule
from .scalars import U32_MAX
from .tensor import Tensor


def _place(case: Case, tensor: Tensor) -> str:
    return next(slot.name for slot in case.slots() if slot.get(case) is tensor)


@rule("tensors.not_empty")
def not_empty(case: Case) -> str | None:
    """No size is 0."""
    for tensor in case.tensors:
        if 0 in tensor.shape:
            return f"{_place(case, tensor)} has shape {list(tensor.shape)}, which holds nothing"
    return None


@rule("tensors.countable")
def countable(case: Case) -> str | None:
    """Every element count fits 32 bits."""
    for tensor in case.tensors:
        if math.prod(tensor.shape) > U32_MAX:
            return f"{_place(case, tensor)} has {tensor.size} elements, more than 32 bits can count"
    return None


@rule("tensors.scales")
def usable_scales(case: Case) -> str | None:
    """A quantized tensor's scales are finite and above 0. A Signed32 tensor's may also be 0."""
    for tensor in case.tensors:
        if tensor.dtype in QUANTIZED or tensor.dtype is SIGNED32:
            for scale in tensor.scales:
                if not (0 < scale < math.inf or (scale == 0 and tensor.dtype is SIGNED32)):
                    return f"{_place(case, tensor)} has scale {scale:.9g}"
    return None


@rule("tensors.offset")
def usable_offsets(case: Case) -> str | None:
    """An offset lies in its type's range. It is 0 for symmetric types and per-axis tensors."""
    for tensor in case.tensors:
        if tensor.offset and tensor.dtype in QUANTIZED:
            free = tensor.dtype in ASYMMETRIC and len(tensor.scales) == 1
            low, high = INTEGER_RANGE[tensor.dtype] if free else (0, 0)
            if not low <= tensor.offset <= high:
                return f"{_place(case, tensor)} has offset {tensor.offset}, outside [{low}, {high}]"
    return None


def scale_count_problem(tensor: Tensor) -> str | None:
    axis, count = tensor.quant_dim, len(tensor.scales)
    if (axis is None and count == 1) or not (tensor.dtype in QUANTIZED or tensor.dtype is SIGNED32):
        return None
    if axis is None or axis >= tensor.rank:
        return f"has {count} scales and rank {tensor.rank}, but quant_dim is {axis}"
    if count != tensor.shape[axis]:
        return f"has {count} scales for the {tensor.shape[axis]} indexes of axis {axis}"
    return None


def scale_counts(but: str = "") -> Rule:
    """`but` names a constant whose operator counts its scales in another way."""

    def check(case: Case) -> str | None:
        for tensor in case.tensors:
            if (problem := scale_count_problem(tensor)) and tensor is not case.constants.get(but):
                return f"{_place(case, tensor)} {problem}"
        return None

    return Rule("tensors.scale_count", "A per-axis tensor has one scale for each index of its quant_dim.", check)


@rule("handles.live")
def live_handles(case: Case) -> str | None:
    """There is one live handle for each tensor."""
    if case.handles is None:
        return None
    inputs, outputs = case.input_handles, case.output_handles
    if inputs == (True,) * len(case.inputs) and outputs == (True,) * len(case.outputs):
        return None
    return f"the handles are {list(inputs)} and {list(outputs)} for {len(case.inputs)} and {len(case.outputs)} tensors"


SOUND_TENSORS = (not_empty, countable, usable_scales, usable_offsets, scale_counts(), live_handles)
