"""Convolutions, FullyConnected, pooling, resizing and detection."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from ...conformance.case import Case
from ...conformance.dtypes import BOOLEAN, FLOAT32, FLOATS, INTEGER_RANGE, QASYMM_U8, QSYMM_S16, QUANTIZED, SIGNED64
from ...conformance.ops.convolution import conv2d_windows, depthwise_windows
from ...conformance.ops.nnapi_transpose_conv import nnapi_windows
from ...conformance.ops.pooling import pool_windows, spans
from ...conformance.ops.transpose_convolution import transpose_conv2d_windows
from ...conformance.ops.weights import BIAS_DTYPES, bias_scale_is_product
from ...conformance.ops.windows import Window
from ...conformance.tensor import Layout, Tensor, transposed
from .. import Unsupported
from .elementwise import as_float32, pointwise
from .graph import ABSENT, Graph, Lowering
from .layouts import TO_NHWC, in_nhwc
from .movement import scalar
from .schema import DETECTION, Fused, Padding

POOLS = {"Max": "MAX_POOL_2D", "Average": "AVERAGE_POOL_2D", "L2": "L2_POOL_2D"}
FUSED = {"None": Fused.NONE, "Relu": Fused.RELU, "Relu1": Fused.RELU_N1_TO_1, "Relu6": Fused.RELU6}


def _reach(axis: Window, count: int) -> int:
    """How much longer than the input that many windows are."""
    return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 - axis.size


def _is_same(axis: Window, count: int) -> bool:
    """Whether SAME padding gives just these windows."""
    return count == -(-axis.size // axis.stride) and axis.before == max(_reach(axis, count), 0) // 2


def _margins(windows: Sequence[Window], y: Tensor) -> list[tuple[int, int]]:
    """The padding that some window reads."""
    sized = zip(windows, y.shape[1:3], strict=True)
    return [(axis.before, max(_reach(axis, count) - axis.before, 0)) for axis, count in sized]


def _padded(graph: Graph, x: int, margins: list[tuple[int, int]], value: float | None = None) -> int:
    """With real zero, or with this stored value."""
    if not any(map(any, margins)):
        return x
    given, pads = graph.tensors[x], [(0, 0), *margins, (0, 0)]
    grown = given.shaped(tuple(size + sum(pair) for size, pair in zip(given.shape, pads, strict=True)))
    if value is None:
        return graph.apply("PAD", [x, graph.margins(pads)], grown)
    return graph.apply("PADV2", [x, graph.margins(pads), scalar(graph, given, value)], grown)


def _bias(graph: Graph, case: Case, count: int) -> int:
    """Zeros if the case has none. Its scales are the products that TFLite presumes."""
    x, weight = case.inputs[0], case.constants["weight"]
    if case.op != "NnapiTransposeConv2d" and not bias_scale_is_product(case):
        raise Unsupported("a bias's scale must be the input's times the weight's")
    scales = tuple(x.scales[0] * scale for scale in weight.scales) if x.dtype in QUANTIZED else (0.0,)
    values = case.constants["bias"].stored if case.params.bias_enabled else np.zeros(count)
    dtype = SIGNED64 if weight.dtype is QSYMM_S16 else BIAS_DTYPES[x.dtype]
    return graph.constant(Tensor((count,), dtype, scales, 0).holding(values))


def _filters(case: Case) -> Tensor:
    weight = case.constants["weight"]
    return weight if case.params.data_layout is Layout.NHWC else transposed(weight, TO_NHWC)


@in_nhwc
def convolution(graph: Graph, case: Case, x: int, y: Tensor) -> int:
    if case.op == "Convolution2d":
        operator, windows, weight, options = "CONV_2D", conv2d_windows(case), _filters(case), {}
    else:
        operator, windows, given = "DEPTHWISE_CONV_2D", depthwise_windows(case), case.constants["weight"]
        shape, axis = (1, *given.shape[2:], y.shape[3]), 3 if given.per_axis else None
        weight = structs.replace(transposed(given, (2, 3, 1, 0)), shape=shape, quant_dim=axis)
        options = {"depthMultiplier": given.shape[0]}
    (rows, cols), margins = windows, _margins(windows, y)
    same = any(map(any, margins)) and all(map(_is_same, windows, y.shape[1:3]))
    inputs = [x if same else _padded(graph, x, margins), graph.constant(weight), _bias(graph, case, y.shape[3])]
    options |= {"strideH": rows.stride, "strideW": cols.stride}
    options |= {"dilationHFactor": rows.dilation, "dilationWFactor": cols.dilation}
    return graph.apply(operator, inputs, y, padding=Padding.SAME if same else Padding.VALID, **options)


@in_nhwc
def transpose_convolution(graph: Graph, case: Case, x: int, y: Tensor) -> int:
    """Padding other than SAME is a slice of the whole result."""
    is_nnapi = case.op == "NnapiTransposeConv2d"
    rows, cols = windows = nnapi_windows(case) if is_nnapi else transpose_conv2d_windows(case)
    same = all(_is_same(axis._replace(size=axis.transposed_size), axis.size) for axis in windows)
    whole = y
    if not same:
        # An output may pass the last window by less than a stride. For more, the input grows.
        x = _padded(graph, x, [(0, max(-axis.after, 0) // axis.stride) for axis in windows])
        sizes = (axis.before + axis.transposed_size + max(axis.after, 0) for axis in windows)
        whole = y.shaped((y.shape[0], *sizes, y.shape[3]))
    weight = graph.constant(case.constants["weight"] if is_nnapi else _filters(case))
    bias = [_bias(graph, case, y.shape[3])] if case.params.bias_enabled else []
    result = graph.apply(
        "TRANSPOSE_CONV",
        [graph.integers(whole.shape), weight, x, *bias],
        whole,
        padding=Padding.SAME if same else Padding.VALID,
        strideH=rows.stride,
        strideW=cols.stride,
        fusedActivationFunction=FUSED[case.params.get("activation", "None")],
    )
    return result if whole.shape == y.shape else graph.slice(result, (0, rows.before, cols.before, 0), y)


def fully_connected(graph: Graph, case: Case, x: int) -> int:
    y, weight = case.outputs[0], case.constants["weight"]
    if not case.params.transpose_weight_matrix:
        weight = transposed(weight, (1, 0))
    if len(weight.scales) > 1 and weight.quant_dim:
        raise Unsupported("a weight's scales must run along the outputs")
    # The bias's type is the accumulator's, and products of 16 by 16 bits need one of 64.
    bias = _bias(graph, case, y.shape[1]) if case.params.bias_enabled or weight.dtype is QSYMM_S16 else ABSENT
    return graph.apply("FULLY_CONNECTED", [x, graph.constant(weight), bias], y, keepNumDims=False)


@in_nhwc
def pooling(graph: Graph, case: Case, x: int, y: Tensor) -> int:
    """SAME padding never counts in an average, and a PAD always does. A product corrects any other divisor."""
    p = case.params
    # With a stride past the end there is a single window, which is what a stride of 0 means.
    rows, cols = windows = [axis._replace(stride=axis.stride or axis.size) for axis in pool_windows(case)]
    margins, counts_padding = _margins(windows, y), p.padding_method == "IgnoreValue"
    options = {"strideH": rows.stride, "strideW": cols.stride, "filterHeight": rows.taps, "filterWidth": cols.taps}

    def pooled(x: int, padding: int = Padding.VALID) -> int:
        return graph.apply(POOLS[p.pool_type], [x], y, padding=padding, **options)

    if not any(map(any, margins)) and all(
        axis._replace(after=0).positions == count for axis, count in zip(windows, y.shape[1:3], strict=True)
    ):
        return pooled(x)
    if (p.pool_type == "Max" or not counts_padding) and all(map(_is_same, windows, y.shape[1:3])):
        return pooled(x, Padding.SAME)
    if p.pool_type == "Max":
        return pooled(_padded(graph, x, margins, -np.inf if y.dtype in FLOATS else INTEGER_RANGE[y.dtype][0]))
    result = pooled(_padded(graph, x, margins))
    extents = (spans(axis, p.output_shape_rounding) for axis in pool_windows(case))
    areas = np.outer(*(each.padded if counts_padding else each.elements for each in extents))
    if (areas == rows.taps * cols.taps).all():
        return result
    graph.need_float(x, "an average that leaves out this padding")
    factors = (rows.taps * cols.taps / areas) ** (0.5 if p.pool_type == "L2" else 1)
    return pointwise(graph, "MUL", result, graph.constant(y.shaped((1, *areas.shape, 1)).holding(factors)))


@in_nhwc
def resize(graph: Graph, case: Case, x: int, y: Tensor) -> int:
    p = case.params
    operator = "RESIZE_BILINEAR" if p.get("method", "Bilinear") == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    inputs = [x, graph.integers(y.shape[1:3])]
    return graph.apply(operator, inputs, y, alignCorners=p.align_corners, halfPixelCenters=p.half_pixel_centers)


def detection(graph: Graph, case: Case, encodings: int, scores: int) -> list[int]:
    """The operator reads Float32, or QAsymmU8 throughout. Other operands are converted first."""
    inputs = [encodings, scores, graph.constant(case.constants["anchors"])]
    if any(x.dtype is not QASYMM_U8 for x in case.operands):
        inputs = [as_float32(graph, x) for x in inputs]
    options = dict(case.params.items())
    options |= {f"{axis}_scale": options.pop(f"scale_{axis}") for axis in "yxhw"}
    *tables, count = graph.emit(DETECTION, inputs, case.outputs, **options)
    # It leaves the rows past the count unwritten, and the op's are zero.
    p, rows = case.params, case.outputs[1].size
    detections = np.arange(rows) // (1 if p.use_regular_nms else p.max_classes_per_detection)

    def cleared(table: int) -> int:
        shape = (1, rows, 1)[: graph.tensors[table].rank]
        numbers = graph.constant(Tensor.of(shape, FLOAT32).holding(detections))
        used = graph.apply("LESS", [numbers, count], Tensor.of(shape, BOOLEAN))
        return graph.apply("SELECT_V2", [used, table, graph.real(table, 0, case.op)], graph.tensors[table])

    return [*map(cleared, tables), count]


LOWERINGS: dict[str, Lowering] = {
    "Convolution2d": convolution,
    "DepthwiseConvolution2d": convolution,
    "TransposeConvolution2d": transpose_convolution,
    "NnapiTransposeConv2d": transpose_convolution,
    "FullyConnected": fully_connected,
    "Pooling2d": pooling,
    "Resize": resize,
    "ResizeBilinear": resize,
    "DetectionPostProcess": detection,
}
