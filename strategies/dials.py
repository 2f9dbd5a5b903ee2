"""
Cases near one that has no recipe, such as a model's layer: its neighbours, and the smaller ones that shrinking tries.

A dial is one size or integer param, with all that must change along with it. Stored data is cut or repeated to fit.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ..conformance.case import BIAS, INPUT, INPUT_1, OUTPUT, WEIGHT, Case, Slot, constant_slot, input_slot, output_slot
from ..conformance.contracts import ill_formed
from ..conformance.dtypes import Array
from ..conformance.ops import OPERATORS
from ..conformance.ops.joining import origins, split_axes
from ..conformance.ops.windows import plane_axes
from ..conformance.tensor import Layout, Shape, Tensor
from .picker import Choice, simpler_values
from .tensors import with_size

# With the least value of each.
INTEGER_PARAMS = {
    **dict.fromkeys(("stride_x", "stride_y", "dilation_x", "dilation_y", "pool_width", "pool_height"), 1),
    **dict.fromkeys(("target_width", "target_height", "norm_size", "max_detections"), 1),
    **dict.fromkeys(("pad_left", "pad_right", "pad_top", "pad_bottom"), 0),
}
# Their sizes recur in many tensors, and are told apart by value.
SIZED_BY_VALUE = ("Lstm", "QLstm", "QuantizedLstm", "DetectionPostProcess", "Gather")
DEPTHWISE = "DepthwiseConvolution2d"
FIXED_WEIGHT_LAYOUTS = {DEPTHWISE: Layout.NCHW, "NnapiTransposeConv2d": Layout.NHWC}


class Dial(NamedTuple):
    name: str
    value: int
    low: int = 1
    axes: tuple[tuple[Slot, int], ...] = ()  # Those that have this size. A param has none.
    output_axis: int | None = None  # Where its indexes show in the output.


def dials(case: Case) -> list[Dial]:
    """Of a well-formed case. Those that make it cheap to run come first."""
    p = case.params
    params = [Dial(name, p[name], low) for name, low in INTEGER_PARAMS.items() if p.get(name) is not None]
    sizes = [dial for dial in _sizes(case) if dial.value]  # An empty batch has no data to repeat.
    return [*sorted(sizes, key=lambda dial: -dial.value), *params]


def _sizes(case: Case) -> Iterator[Dial]:
    if case.op in SIZED_BY_VALUE:
        slots = [*map(input_slot, range(len(case.inputs))), *map(constant_slot, case.constants)]
        places = [(size, (slot, axis)) for slot in slots for axis, size in enumerate(slot.get(case).shape)]
        for value in sorted({size for size, _ in places}):
            yield Dial(f"size {value}", value, axes=tuple(place for size, place in places if size == value))
        return
    slots = [*map(input_slot, range(len(case.inputs)))] if case.op != "Fill" else []
    slots += [*map(output_slot, range(len(case.outputs)))] if case.op in ("Splitter", "Fill") else []
    tied = _tied_to_input(case)
    for axis in range(max((slot.get(case).rank for slot in slots), default=0)):
        sizes = {slot: x.shape[axis] for slot in slots if axis < (x := slot.get(case)).rank}
        for value in sorted(set(sizes.values())):
            axes = [(slot, axis) for slot, size in sizes.items() if size == value]
            yield Dial(f"axis {axis} of {axes[0][0].name}", value, 1, (*axes, *tied.get(axis, ())), axis)
    if weight := case.constants.get("weight"):
        yield from _weight_sizes(case, weight)


def _weight_layout(case: Case) -> Layout:
    return FIXED_WEIGHT_LAYOUTS.get(case.op) or case.params.data_layout


def _tied_to_input(case: Case) -> dict[int, list[tuple[Slot, int]]]:
    if case.op == "FullyConnected":
        return {1: [(WEIGHT, int(case.params.transpose_weight_matrix))]}
    if "data_layout" not in case.params:
        return {}
    channels = case.params.data_layout.channel_axis
    if "weight" in case.constants:
        return {channels: [(WEIGHT, _weight_layout(case).channel_axis)]}
    return {channels: [(constant_slot(name), 0) for name in case.constants]}


def _weight_sizes(case: Case, weight: Tensor) -> Iterator[Dial]:
    if case.op == "FullyConnected":
        filters, shown, taps = 1 - case.params.transpose_weight_matrix, 1, ()
    else:
        filters, shown = 0, case.params.data_layout.channel_axis
        taps = plane_axes(_weight_layout(case))
    bias = [(BIAS, 0)] if "bias" in case.constants and case.op != DEPTHWISE else []
    yield Dial("filters", weight.shape[filters], 1, ((WEIGHT, filters), *bias), shown)
    yield from (Dial(f"axis {axis} of weight", weight.shape[axis], 1, ((WEIGHT, axis),)) for axis in taps)


def turned(case: Case, dial: Dial, value: int, start: int = 0) -> Case | None:
    """None if that is ill-formed. An axis keeps its indexes from `start` on."""
    old, indexes = case, np.arange(start, start + value) % max(dial.value, 1)
    if not dial.axes:
        case = case.with_params(**{dial.name: value})
    for slot, axis in dial.axes:
        case = slot.put(case, _taken(slot.get(case), axis, indexes))
    if case.op == DEPTHWISE:
        case = _with_output_channels(old, case, dict(dial.axes).get(WEIGHT), indexes)
    case = _restated(old, case)
    try:
        case = OPERATORS[case.op].infer(case)
    except (ArithmeticError, LookupError, ValueError):  # A shape rule presumes that the operands fit one another.
        return None
    return case if min(min(y.shape) for y in case.outputs) > 0 and not ill_formed(case) else None


def _taken(tensor: Tensor, axis: int, indexes: Array) -> Tensor:
    indexes = indexes % tensor.shape[axis]
    cut = tensor.shaped(with_size(tensor.shape, axis, len(indexes)))
    if tensor.quant_dim == axis:
        cut = structs.replace(cut, scales=tuple(tensor.scales[index] for index in indexes))
    return cut if tensor.data is None else cut.holding(tensor.stored.take(indexes, axis))


def _with_output_channels(old: Case, case: Case, axis: int | None, indexes: Array) -> Case:
    """A depthwise bias, and the weight's scales, run over the channels and then the multiplier."""
    if axis not in (0, 1):
        return case
    weight = old.constants["weight"]
    kept = np.arange(prod(weight.shape[:2])).reshape(weight.shape[1::-1]).take(indexes, 1 - axis).ravel()
    if weight.per_axis:
        scales = tuple(weight.scales[index] for index in kept)
        case = WEIGHT.put(case, structs.replace(WEIGHT.get(case), scales=scales))
    return BIAS.put(case, _taken(BIAS.get(case), 0, kept)) if "bias" in case.constants else case


def _restated(old: Case, case: Case) -> Case:
    """With the params and tensors that repeat a shape brought into line."""
    if not case.inputs:
        return case
    p, x, y = case.params, case.inputs[0], case.outputs[0]
    match case.op:
        case "Concat":
            return case.with_params(view_origins=origins([each.shape for each in case.inputs], p.concat_axis))
        case "Splitter":
            axis, shapes = min(split_axes(old), default=0), tuple(each.shape for each in case.outputs)
            whole = _taken(x, axis, np.arange(sum(shape[axis] for shape in shapes)))
            return INPUT.put(case, whole).with_params(view_origins=origins(shapes, axis), view_sizes=shapes)
        case "Stack":
            return case.with_params(input_shape=x.shape)
        case "Slice":
            begin = tuple(min(start, size - 1) for start, size in zip(p.begin, x.shape, strict=True))
            size = tuple(min(count, size - start) for count, start, size in zip(p.size, begin, x.shape, strict=True))
            return case.with_params(begin=begin, size=size)
        case "Reshape":
            last = y.shape[-1]
            shape = (*(1,) * (y.rank - 2), x.size // last, last) if y.rank > 1 and not x.size % last else (x.size,)
            return OUTPUT.put(case, y.shaped(shape)).with_params(target_shape=shape)
        case "Debug" | "MemCopy" | "MemImport":
            return OUTPUT.put(case, y.shaped(x.shape))
        case "Fill":
            return INPUT.put(case, x.holding(y.shape))
        case "Gather" if (indices := case.inputs[1]).data is not None:
            return INPUT_1.put(case, indices.holding(indices.stored % x.shape[p.axis]))
        case "Pooling2d":
            image = p.data_layout.axes(x)
            height, width = image.h + p.pad_top + p.pad_bottom, image.w + p.pad_left + p.pad_right
            return case.with_params(pool_height=min(p.pool_height, height), pool_width=min(p.pool_width, width))
        case "TransposeConvolution2d" if p.output_shape_enabled:  # It stays as far from the plain shape as it was.
            op = OPERATORS[case.op]
            was, now = (op.infer(each.with_params(output_shape_enabled=False)).outputs[0].shape for each in (old, case))
            return case.with_params(output_shape=tuple((np.add(p.output_shape, now) - was).tolist()))
    return case


def neighbour(case: Case, rng: Generator) -> tuple[str, Case] | None:
    """A well-formed case with one dial a step or two away, and what was changed."""
    changes = [(dial, dial.value + step) for dial in dials(case) for step in (-2, -1, 1, 2)]
    for index in rng.permutation(len(changes)):
        dial, value = changes[index]
        if dial.low <= value <= 2 * max(dial.value, 1) and (near := turned(case, dial, value)) and near != case:
            return f"{dial.name} {value}, not {dial.value}", near
    return None


def smaller(case: Case, dial: Dial, worst: Shape) -> Iterator[Case]:
    """Boldest first. They keep the data behind this position of the output, or failing that either end."""
    shown, result = dial.output_axis, case.outputs[0].shape
    for value in simpler_values(Choice(dial.value, dial.low)):
        starts = [0, dial.value - value] if dial.axes else [0]
        if shown is not None and shown < len(worst) == len(result):
            starts.insert(0, min(max(worst[shown] * dial.value // result[shown] - value // 2, 0), dial.value - value))
        yield from filter(None, (turned(case, dial, value, start) for start in dict.fromkeys(starts)))
