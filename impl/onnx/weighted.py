"""The convolutions and FullyConnected."""

from math import prod
from typing import Any

from ...conformance.dtypes import QUANTIZED
from ...conformance.ops.convolution import conv2d_windows, depthwise_windows
from ...conformance.ops.nnapi_transpose_conv import ACTIVATION_RANGES, nnapi_windows, with_implied_bias_scales
from ...conformance.ops.transpose_convolution import transpose_conv2d_windows
from ...conformance.ops.windows import Window
from ...conformance.tensor import Layout, Tensor, transposed
from .operation import TO_NCHW, Emitter, Operation


def window_attributes(rows: Window, cols: Window) -> dict[str, Any]:
    return {
        "kernel_shape": [rows.taps, cols.taps],
        "strides": [rows.stride, cols.stride],
        "pads": [rows.before, cols.before, rows.after, cols.after],
    }


def _operands(op: Operation, x: str, weight: Tensor) -> list[str]:
    bias = [op.constant(op.case.constants["bias"])] if op.params.bias_enabled else []
    return op.alike(x, op.constant(weight), *bias)


def _convolve(op: Operation, weight: Tensor, windows: tuple[Window, Window], groups: int) -> list[str]:
    dilations = [axis.dilation for axis in windows]
    x, *constants = _operands(op, op.image(), weight)
    y = op.graph.node("Conv", x, *constants, group=groups, dilations=dilations, **window_attributes(*windows))
    return op.image_result(y)


def convolution(op: Operation) -> list[str]:
    weight = op.case.constants["weight"]
    weight = transposed(weight, TO_NCHW) if op.params.data_layout is Layout.NHWC else weight
    return _convolve(op, weight, conv2d_windows(op.case), 1)


def depthwise(op: Operation) -> list[str]:
    """The scales of a per-axis weight are in the order of the output's channels already."""
    weight = op.case.constants["weight"]
    multiplier, channels, height, width = weight.shape
    filters = weight.shaped((channels * multiplier, 1, height, width)).holding(weight.stored.swapaxes(0, 1))
    return _convolve(op, filters, depthwise_windows(op.case), channels)


def _transpose_convolve(op: Operation, windows: tuple[Window, Window], weight_layout: Layout) -> str:
    """Negative padding at the end is `output_padding`, which ONNX keeps below the stride."""
    graph = op.graph
    weight = transposed(op.case.constants["weight"], (3, 0, 1, 2) if weight_layout is Layout.NHWC else (1, 0, 2, 3))
    operands = _operands(op, op.image(), weight)
    extra = [max(-axis.after, 0) for axis in windows]
    attributes = window_attributes(*(axis._replace(after=max(axis.after, 0)) for axis in windows))
    if all(-axis.after < axis.stride and axis.transposed_size > max(-axis.after, 0) for axis in windows):
        return graph.node("ConvTranspose", *operands, output_padding=extra, **attributes)
    x, weights, *bias = map(op.wide, operands)
    whole = graph.node("ConvTranspose", x, weights, strides=attributes["strides"])
    longer = graph.pad(whole, [(0, 0), (0, 0), *((0, each) for each in extra)])
    shape = (op.case.inputs[0].shape[0], weight.shape[1], *(axis.transposed_size for axis in windows))
    y = graph.box(longer, (0, 0, *(axis.before for axis in windows)), shape)
    return graph.node("Add", y, graph.reshape(bias[0], (-1, 1, 1))) if bias else y


def transpose_convolution(op: Operation) -> list[str]:
    return op.image_result(_transpose_convolve(op, transpose_conv2d_windows(op.case), op.params.data_layout))


def nnapi_transpose_convolution(op: Operation) -> list[str]:
    if op.case.inputs[0].dtype in QUANTIZED:
        op = Operation(op.graph, with_implied_bias_scales(op.case), op.inputs)
    y, activation = _transpose_convolve(op, nnapi_windows(op.case), Layout.NHWC), op.params.activation
    if activation == "Relu":
        y = op.graph.node("Relu", y)
    elif activation != "None":
        y = op.graph.node("Clip", y, *ACTIVATION_RANGES[activation])
    return op.image_result(y)


def fully_connected(op: Operation) -> list[str]:
    graph, p, (batch, *sizes) = op.graph, op.params, op.case.inputs[0].shape
    x = op.real() if len(sizes) == 1 else op.real(0, lambda x: graph.reshape(x, (batch, prod(sizes))))
    operands = _operands(op, x, op.case.constants["weight"])
    if p.bias_enabled or p.transpose_weight_matrix:
        return op.result(graph.node("Gemm", *operands, transB=int(p.transpose_weight_matrix)))
    return op.result(graph.node("MatMul", *operands))


EMITTERS: dict[str, Emitter] = {
    "Convolution2d": convolution,
    "DepthwiseConvolution2d": depthwise,
    "FullyConnected": fully_connected,
    "NnapiTransposeConv2d": nnapi_transpose_convolution,
    "TransposeConvolution2d": transpose_convolution,
}
