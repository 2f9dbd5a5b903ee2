"""Pooling2d and the resizes."""

import numpy as np

from ...conformance.ops.pooling import pool_windows, spans
from ...conformance.ops.windows import Window
from .operation import Emitter, Operation
from .weighted import window_attributes


def _plain_window(axis: Window) -> Window:
    """The same windows, without a stride of 0, taps past the padding, or padding that no window reaches."""
    after = min(axis.after, axis.taps - 1)
    padded = axis.before + axis.size + after
    return axis._replace(taps=min(axis.taps, padded), stride=axis.stride or padded, after=after)


def pooling(op: Operation) -> list[str]:
    graph, p, x, windows = op.graph, op.params, op.image(), pool_windows(op.case)
    whole = not any(axis.stride or axis.before or axis.after or axis.taps < axis.size for axis in windows)
    if whole and p.pool_type != "L2":
        return op.image_result(graph.node(f"Global{p.pool_type}Pool", x))
    attributes = window_attributes(*map(_plain_window, windows))
    attributes["ceil_mode"] = int(p.output_shape_rounding == "Ceiling" and p.stride_x > 0)
    counts_padding = p.padding_method == "IgnoreValue"
    if p.pool_type == "Max":
        return op.image_result(graph.node("MaxPool", x, **attributes))
    if p.pool_type == "Average":
        return op.image_result(graph.node("AveragePool", x, count_include_pad=int(counts_padding), **attributes))
    # LpPool gives the root of the sum, not of the mean.
    sides = (spans(axis, p.output_shape_rounding) for axis in windows)
    area = np.outer(*(side.padded if counts_padding else side.elements for side in sides))
    norms = graph.node("LpPool", op.wide(x), p=2, **attributes)
    return op.image_result(graph.node("Div", norms, graph.constant(np.sqrt(area), np.float32)))


def resize(op: Operation) -> list[str]:
    graph, p = op.graph, op.params
    coordinates = "align_corners" if p.align_corners else "half_pixel" if p.half_pixel_centers else "asymmetric"
    method: dict[str, str] = {"mode": "linear"}
    if p.get("method") == "NearestNeighbor":
        method = {"mode": "nearest", "nearest_mode": "floor" if coordinates == "asymmetric" else "round_prefer_ceil"}
    n, h, w, c = p.data_layout.axes(op.case.outputs[0])
    inputs = op.image(), "", "", graph.integers([n, c, h, w])
    (y,) = graph.nodes("Resize", inputs, [graph.types[inputs[0]]], coordinate_transformation_mode=coordinates, **method)
    return op.image_result(y)


EMITTERS: dict[str, Emitter] = {"Pooling2d": pooling, "Resize": resize, "ResizeBilinear": resize}
