"""Operators that move data. Those that copy bytes work on stored values, and the others on real ones."""

from itertools import accumulate

import numpy as np
from onnx import numpy_helper

from ...conformance.dtypes import FLOATS, INTEGER_RANGE, QUANTIZED
from ...conformance.ops.indexing import axis_slices, padded
from ...conformance.ops.joining import split_axes
from ...conformance.tensor import Shape
from .. import Unsupported
from .graph import Graph, array_of, element_type
from .operation import Emitter, Operation

FAR = np.iinfo(np.int64).max


def reshape(op: Operation) -> list[str]:
    return [op.graph.reshape(op.inputs[0], op.case.outputs[0].shape)]


def copy(op: Operation) -> list[str]:
    same_shape = op.case.inputs[0].shape == op.case.outputs[0].shape
    return [op.graph.node("Identity", op.inputs[0])] if same_shape else reshape(op)


def transpose(op: Operation) -> list[str]:
    mappings = op.params.dim_mappings
    return [op.graph.transpose(op.inputs[0], np.argsort(mappings).tolist() if op.case.op == "Permute" else mappings)]


def plain_slice(op: Operation) -> list[str]:
    return [op.graph.box(op.inputs[0], op.params.begin, op.params.size)]


def strided_slice(op: Operation) -> list[str]:
    bounds = []
    for axis, taken in enumerate(axis_slices(op.params)):
        step = taken.step or 1
        first, last = (0, FAR) if step > 0 else (-1, -FAR - 1)
        start, stop = first if taken.start is None else taken.start, last if taken.stop is None else taken.stop
        bounds.append((start, stop, axis, step))
    y = op.graph.node("Slice", op.inputs[0], *map(op.graph.integers, zip(*bounds, strict=True)))
    return [op.graph.reshape(y, op.case.outputs[0].shape) if op.params.shrink_axis_mask else y]


def gather(op: Operation) -> list[str]:
    return op.result(op.graph.node("Gather", op.real(), op.inputs[1], axis=op.params.axis))


def pad(op: Operation) -> list[str]:
    """The padding of a quantized tensor is a stored value, so under several scales it is no one real value."""
    graph, p, y = op.graph, op.params, op.case.outputs[0]
    if y.dtype not in QUANTIZED:
        return [graph.pad(op.inputs[0], p.pad_list, p.pad_value)]
    (stored,) = op.result(graph.pad(op.real(), p.pad_list, (p.pad_value - y.offset) * y.scales[0]))
    if len(y.scales) == 1:
        return [stored]
    inside = graph.constant(padded(np.ones(op.case.inputs[0].shape, bool), p.pad_list, False))
    element = graph.types[stored]
    return [graph.node("Where", inside, stored, graph.constant(p.pad_value, element), gives=element)]


def _joined(graph: Graph, views: list[tuple[str, Shape, Shape]]) -> str:
    """Each view is a value, its origin and its shape. They are joined along an axis on which they fall into slabs."""
    if len(views) == 1:
        return views[0][0]
    for axis in range(len(views[0][1])):
        starts = sorted({origin[axis] for _, origin, _ in views})
        cuts = [at for at in starts if not any(o[axis] < at < o[axis] + shape[axis] for _, o, shape in views)]
        if len(cuts) > 1:
            ranges = zip(cuts, [*cuts[1:], FAR], strict=True)
            slabs = [[view for view in views if low <= view[1][axis] < high] for low, high in ranges]
            return graph.node("Concat", *(_joined(graph, slab) for slab in slabs), axis=axis)
    raise Unsupported("the views interlock, so no sequence of Concat nodes joins them")


def concat(op: Operation) -> list[str]:
    views = list(zip(op.reals(), op.params.view_origins, (x.shape for x in op.case.inputs), strict=True))
    return op.result(_joined(op.graph, views) if len(views) > 1 else op.graph.node("Concat", views[0][0], axis=0))


def splitter(op: Operation) -> list[str]:
    graph, x, outputs, origins = op.graph, op.real(), op.case.outputs, op.params.view_origins
    axis, *other_axes = split_axes(op.case) or {0}
    sizes = [y.shape[axis] for y in outputs]
    in_turn = [0, *accumulate(sizes)] == [*(origin[axis] for origin in origins), op.case.inputs[0].shape[axis]]
    if in_turn and not other_axes:
        parts = graph.nodes("Split", [x, graph.integers(sizes)], [graph.types[x]] * len(sizes), axis=axis)
    else:
        parts = [graph.box(x, origin, y.shape) for origin, y in zip(origins, outputs, strict=True)]
    return [op.encoded(part, y) for part, y in zip(parts, outputs, strict=True)]


def stack(op: Operation) -> list[str]:
    graph, axes = op.graph, op.graph.integers([op.params.axis])
    parts = (op.real(index, lambda x: graph.node("Unsqueeze", x, axes)) for index in range(len(op.inputs)))
    return op.result(graph.node("Concat", *parts, axis=op.params.axis))


def space_to_depth(op: Operation) -> list[str]:
    return op.image_result(op.graph.node("SpaceToDepth", op.image(), blocksize=op.params.block_size))


def depth_to_space(op: Operation) -> list[str]:
    """It copies bytes, so both sides get one quantization."""
    tensor = op.case.inputs[0]
    tensor = tensor.of(tensor.shape, tensor.dtype) if len(tensor.scales) > 1 else tensor
    x = op.decoded(op.inputs[0], tensor, op.to_nchw)
    return [op.encoded(op.graph.node("DepthToSpace", x, blocksize=op.params.block_size), tensor, op.from_nchw)]


def space_to_batch(op: Operation) -> list[str]:
    graph, p = op.graph, op.params
    (rows, cols), (batch, h, w, c) = p.block_shape, p.data_layout.axes(op.case.outputs[0])
    x = graph.pad(op.image(), [(0, 0), (0, 0), *p.pad_list])
    blocks = graph.transpose(graph.reshape(x, (-1, c, h, rows, w, cols)), (3, 5, 0, 1, 2, 4))
    return op.image_result(graph.reshape(blocks, (batch, c, h, w)))


def batch_to_space(op: Operation) -> list[str]:
    graph, p = op.graph, op.params
    (rows, cols), (_, h, w, c) = p.block_shape, p.data_layout.axes(op.case.inputs[0])
    blocks = graph.transpose(graph.reshape(op.image(), (rows, cols, -1, c, h, w)), (2, 3, 4, 0, 5, 1))
    whole, kept = graph.reshape(blocks, (-1, c, h * rows, w * cols)), p.data_layout.axes(op.case.outputs[0])
    return op.image_result(graph.box(whole, (0, 0, p.crops[0][0], p.crops[1][0]), (kept.n, c, kept.h, kept.w)))


def constant(op: Operation) -> list[str]:
    value = array_of(op.case.constants["layer_output"])
    return op.graph.nodes("Constant", [], [value.dtype], value=numpy_helper.from_array(value))


def fill(op: Operation) -> list[str]:
    graph, dtype, value = op.graph, op.case.outputs[0].dtype, np.array([op.params.value])
    if dtype not in FLOATS:
        value = np.clip(np.nan_to_num(value), *INTEGER_RANGE[dtype])
    element, shape = element_type(dtype), graph.cast(op.inputs[0], np.int64)
    return [graph.node("ConstantOfShape", shape, gives=element, value=numpy_helper.from_array(value.astype(element)))]


def rank(op: Operation) -> list[str]:
    return op.result(op.graph.node("Shape", op.graph.node("Shape", op.inputs[0], gives=np.int64)))


EMITTERS: dict[str, Emitter] = {
    **dict.fromkeys(["Debug", "MemCopy", "MemImport"], copy),
    **dict.fromkeys(["Permute", "Transpose"], transpose),
    "BatchToSpaceNd": batch_to_space,
    "Concat": concat,
    "Constant": constant,
    "DepthToSpace": depth_to_space,
    "Fill": fill,
    "Gather": gather,
    "Pad": pad,
    "Rank": rank,
    "Reshape": reshape,
    "Slice": plain_slice,
    "SpaceToBatchNd": space_to_batch,
    "SpaceToDepth": space_to_depth,
    "Splitter": splitter,
    "Stack": stack,
    "StridedSlice": strided_slice,
}
