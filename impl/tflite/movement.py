"""Operators that move data, or make it from a description."""

from itertools import accumulate

from ...conformance.case import Case
from ...conformance.dtypes import QUANTIZED
from ...conformance.ops.joining import split_axes
from ...conformance.ops.reshaping import inverse
from ...conformance.tensor import Tensor
from .. import Unsupported
from .graph import Graph, Lowering
from .layouts import in_nhwc


def copy(graph: Graph, case: Case, x: int) -> int:
    return graph.reshape(x, case.outputs[0])


def constant(graph: Graph, case: Case) -> int:
    y = case.outputs[0]
    return graph.reshape(graph.constant(y.holding(case.constants["layer_output"].stored)), y)


def fill(graph: Graph, case: Case, shape: int) -> int:
    y = case.outputs[0]
    return graph.apply("FILL", [shape, scalar(graph, y, case.params.value)], y)


def scalar(graph: Graph, like: Tensor, stored: float) -> int:
    try:
        return graph.constant(like.shaped(()).holding(stored))
    except (OverflowError, ValueError):
        raise Unsupported(f"{like.dtype} can't hold {stored}") from None


def rank(graph: Graph, case: Case, x: int) -> int:
    return graph.reshape(graph.apply("RANK", [x], case.outputs[0].shaped(())), case.outputs[0])


def transpose(graph: Graph, case: Case, x: int) -> int:
    order = inverse(case.params.dim_mappings) if case.op == "Permute" else case.params.dim_mappings
    return graph.apply("TRANSPOSE", [x, graph.integers(order)], case.outputs[0])


def strided_slice(graph: Graph, case: Case, x: int) -> int:
    p, y, every_axis = case.params, case.outputs[0], 2 ** case.inputs[0].rank - 1
    shrunk = p.shrink_axis_mask & every_axis
    result = graph.apply(
        "STRIDED_SLICE",
        [x, *map(graph.integers, (p.begin, p.end, p.stride))],
        y.shaped(()) if shrunk == every_axis else y,
        beginMask=p.begin_mask & every_axis,
        endMask=p.end_mask & every_axis,
        shrinkAxisMask=shrunk,
    )
    return graph.reshape(result, y) if shrunk == every_axis else result


def pad(graph: Graph, case: Case, x: int) -> int:
    p, y = case.params, case.outputs[0]
    if p.pad_value == (y.offset if y.dtype in QUANTIZED else 0):
        return graph.apply("PAD", [x, graph.margins(p.pad_list)], y)
    return graph.apply("PADV2", [x, graph.margins(p.pad_list), scalar(graph, y, p.pad_value)], y)


def concat(graph: Graph, case: Case, *parts: int) -> int:
    y, origins = case.outputs[0], case.params.view_origins
    axes = {axis for origin in origins for axis, start in enumerate(origin) if start} or {case.params.concat_axis}
    if len(axes) > 1:
        raise Unsupported("CONCATENATION joins along one axis")
    return graph.apply("CONCATENATION", [x for _, x in sorted(zip(origins, parts, strict=True))], y, axis=axes.pop())


def splitter(graph: Graph, case: Case, x: int) -> list[int]:
    """Views that don't part one axis in order are slices."""
    origins, axes = case.params.view_origins, split_axes(case)
    axis = min(axes, default=0)
    sizes = [y.shape[axis] for y in case.outputs]
    starts = [*(origin[axis] for origin in origins), case.inputs[0].shape[axis]]
    if len(axes) > 1 or starts != list(accumulate(sizes, initial=0)):
        return [graph.slice(x, origin, y) for origin, y in zip(origins, case.outputs, strict=True)]
    along = graph.integers([axis], ())
    if len(set(sizes)) == 1:
        return graph.emit("SPLIT", [along, x], case.outputs, numSplits=len(sizes))
    return graph.emit("SPLIT_V", [x, graph.integers(sizes), along], case.outputs, numSplits=len(sizes))


def stack(graph: Graph, case: Case, *parts: int) -> int:
    return graph.apply("PACK", parts, case.outputs[0], valuesCount=len(parts), axis=case.params.axis)


def gather(graph: Graph, case: Case, x: int, indices: int) -> int:
    return graph.apply("GATHER", [x, indices], case.outputs[0], axis=case.params.axis)


def batch_blocks(operator: str, margins: str) -> Lowering:
    def lower(graph: Graph, case: Case, x: int, y: Tensor) -> int:
        return graph.apply(
            operator, [x, graph.integers(case.params.block_shape), graph.margins(case.params[margins])], y
        )

    return in_nhwc(lower)


def depth_blocks(operator: str) -> Lowering:
    return in_nhwc(lambda graph, case, x, y: graph.apply(operator, [x], y, blockSize=case.params.block_size))


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("Reshape", "Debug", "MemCopy", "MemImport"), copy),
    **dict.fromkeys(("Permute", "Transpose"), transpose),
    "Constant": constant,
    "Fill": fill,
    "Rank": rank,
    "Slice": lambda graph, case, x: graph.slice(x, case.params.begin, case.outputs[0]),
    "StridedSlice": strided_slice,
    "Pad": pad,
    "Concat": concat,
    "Splitter": splitter,
    "Stack": stack,
    "Gather": gather,
    "SpaceToBatchNd": batch_blocks("SPACE_TO_BATCH_ND", "pad_list"),
    "BatchToSpaceNd": batch_blocks("BATCH_TO_SPACE_ND", "crops"),
    "SpaceToDepth": depth_blocks("SPACE_TO_DEPTH"),
    "DepthToSpace": depth_blocks("DEPTH_TO_SPACE"),
}
