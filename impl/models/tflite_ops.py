"""From TFLite's operators to cases. Options have their names in the generated schema."""

from math import inf, isclose
from typing import Any

from msgspec import structs

from ...conformance.dtypes import FLOATS, QUANTIZED
from ...conformance.ops import OPERATORS
from ...conformance.ops.joining import origins
from ...conformance.ops.windows import Window, window_params
from ...conformance.scalars import f32
from ...conformance.tensor import Tensor, transposed
from ..tflite.elementwise import BUILTIN_OF, CLAMPS
from ..tflite.normalization import L2_EPS, REDUCERS
from ..tflite.schema import DETECTION, Fused, Padding
from ..tflite.windowed import POOLS
from . import node as forms
from .node import Node, Translation, Value, activation, binary, clamp, need, simple
from .tflite_lstm import lstm

TANH = {"function": "TanH", "a": 1.0, "b": 1.0}
FUSED = {Fused.RELU: clamp(0, inf), Fused.RELU_N1_TO_1: clamp(-1, 1), Fused.RELU6: clamp(0, 6), Fused.TANH: TANH}
NHWC = {"data_layout": "NHWC"}


def _windows(node: Node, image: Value, *taps: int) -> list[Window]:
    given = node.options
    windows = [
        Window(size, count, given[f"stride{axis}"], 0, 0, given.get(f"dilation{axis}Factor", 1))
        for axis, size, count in zip("HW", image.shape[1:3], taps, strict=True)
    ]
    return [*map(forms.same_padding, windows)] if given["padding"] == Padding.SAME else windows


def _bias(node: Node, index: int, x: Value, weight: Tensor) -> Tensor | None:
    """TFLite presumes that a bias's scales are the products, and converters round them in several ways."""
    if not node.has(index):
        return None
    bias = node.input(index).reshaped(-1).tensor
    products = tuple(f32(x.tensor.scales[0] * scale) for scale in weight.scales)
    if bias.dtype in FLOATS or not isclose(bias.scales[0] or products[0], products[0], rel_tol=1e-4):
        return bias
    return structs.replace(bias, scales=products, quant_dim=0 if weight.per_axis else None)


def convolution(node: Node) -> None:
    x, weight, op = node.input(), node.input(1).tensor, "Convolution2d"
    rows, cols = _windows(node, x, *weight.shape[1:3])
    if node.operator == "DEPTHWISE_CONV_2D":
        filters = transposed(weight, (3, 1, 2, 0))
        weight = forms.depthwise_weight(structs.replace(filters, shape=filters.shape[:3]), x.shape[3])
        op = "DepthwiseConvolution2d"
    else:
        need(weight.shape[3] == x.shape[3], forms.ONLY_DEPTHWISE)
    params = window_params(rows, cols) | {"dilation_y": rows.dilation, "dilation_x": cols.dilation}
    forms.weighted(node, op, x, node.output(), weight, _bias(node, 2, x, weight), **params, **NHWC)


def transpose_convolution(node: Node) -> None:
    """Its padding is that of the convolution from its output to its input."""
    x, y, weight = node.input(2), node.output(), node.input(1).tensor
    rows, cols = _windows(node, y, *weight.shape[1:3])
    params = window_params(rows, cols) | NHWC
    if (rows._replace(size=x.shape[1]).transposed_size, cols._replace(size=x.shape[2]).transposed_size) != y.shape[1:3]:
        params |= {"output_shape_enabled": True, "output_shape": y.shape}
    forms.weighted(node, "TransposeConvolution2d", x, y, weight, _bias(node, 3, x, weight), **params)


def fully_connected(node: Node) -> None:
    need(not node.options.get("weightsFormat"), "its weights are shuffled")
    weight = node.input(1).tensor
    x, y = node.input().reshaped(-1, weight.shape[1]), node.output().reshaped(-1, weight.shape[0])
    forms.weighted(node, "FullyConnected", x, y, weight, _bias(node, 2, x, weight), transpose_weight_matrix=True)


def pooling(pool_type: str) -> Translation:
    def translate(node: Node) -> None:
        rows, cols = _windows(node, node.input(), node.options["filterHeight"], node.options["filterWidth"])
        params: dict[str, Any] = {"pool_height": rows.taps, "pool_width": cols.taps, **NHWC}
        node.add("Pooling2d", pool_type=pool_type, **params, **window_params(rows, cols))

    return translate


def resize(method: str) -> Translation:
    def translate(node: Node) -> None:
        _, height, width, _ = node.output().shape
        params: dict[str, Any] = {"target_height": height, "target_width": width, **NHWC}
        params["align_corners"] = bool(node.options.get("alignCorners"))
        node.add("Resize", method=method, half_pixel_centers=bool(node.options.get("halfPixelCenters")), **params)

    return translate


def local_response(node: Node) -> None:
    given = node.options
    params = {"alpha": given["alpha"], "beta": given["beta"], "k": given["bias"], **NHWC}
    node.add("Normalization", norm_size=2 * given["radius"] + 1, **params)


def squared_difference(node: Node) -> None:
    need(node.output().tensor.dtype not in QUANTIZED, "it gives no quantization for the difference")
    binary("Subtraction")(node)
    forms.fuse(node, {"function": "Square"})


def _pairs(node: Node, index: int) -> list[tuple[int, int]]:
    numbers = node.input(index).numbers()
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def pad(node: Node) -> None:
    value = node.input(2).numbers()[0] if node.has(2) else node.output().tensor.offset
    node.add("Pad", pad_list=_pairs(node, 1), pad_value=float(value))


def strided_slice(node: Node) -> None:
    given, rank = node.options, len(node.input().shape)
    begin, end, stride = (node.input(index).numbers() for index in (1, 2, 3))
    is_plain = not any(map(given.get, ("ellipsisMask", "newAxisMask", "offset")))
    need(is_plain, "StridedSlice has no ellipsis, new axis or relative end")
    rest, unnamed = rank - len(begin), 2**rank - 2 ** len(begin)
    node.add(
        "StridedSlice",
        begin=begin + [0] * rest,
        end=end + [0] * rest,
        stride=stride + [1] * rest,
        begin_mask=given.get("beginMask", 0) | unnamed,
        end_mask=given.get("endMask", 0) | unnamed,
        shrink_axis_mask=given.get("shrinkAxisMask", 0),
    )


def pack(node: Node) -> None:
    parts = node.inputs()
    if not parts[0].shape:
        parts = [each.reshaped(1) for each in parts]
        node.add("Concat", parts, concat_axis=0, view_origins=origins([(1,)] * len(parts), 0))
    else:
        axis = node.options.get("axis", 0) % len(node.output().shape)
        node.add("Stack", parts, axis=axis, num_inputs=len(parts), input_shape=parts[0].shape)


def unpack(node: Node) -> None:
    x = node.input()
    axis = node.options.get("axis", 0) % len(x.shape)
    forms.split(node, x, axis, [y.reshaped(*y.shape[:axis], 1, *y.shape[axis:]) for y in node.outputs()])


def gather(node: Node) -> None:
    need(not node.options.get("batchDims"), "Gather has no batch axes")
    forms.gather(node, node.options.get("axis", 0))


def reduction(operation: str) -> Translation:
    def translate(node: Node) -> None:
        axes = node.input(1).numbers()
        need(axes, "it reduces no axis")
        forms.reduction(node, operation, axes, bool(node.options.get("keepDims")))

    return translate


def batch_blocks(op: str, margins: str) -> Translation:
    return lambda node: simple(op, block_shape=node.input(1).numbers(), **{margins: _pairs(node, 2)}, **NHWC)(node)


def detection(node: Node) -> None:
    """Converters leave out the outputs' shapes."""
    op, given = OPERATORS["DetectionPostProcess"], node.options
    params = {name: given[name] for name in op.fields if name in given}
    params |= {f"scale_{axis}": given[f"{axis}_scale"] for axis in "yxhw"}
    params |= {"use_regular_nms": bool(given.get("use_regular_nms"))}
    params.setdefault("detections_per_class", 100)
    rows = params["max_detections"] * params.get("max_classes_per_detection", 1)
    shapes = zip(node.outputs(), [(1, rows, 4), (1, rows), (1, rows), (1,)], strict=True)
    outputs = [Value(y.name, y.tensor.shaped(shape)) for y, shape in shapes]
    node.add(op.name, node.inputs()[:2], outputs, {"anchors": node.input(2).tensor}, **params)


def _each(op: str, mode: str, *names: str) -> dict[str, Translation]:
    kind = binary if op in ("Comparison", "LogicalBinary") else simple
    return {BUILTIN_OF[name]: kind(op, **{mode: name}) for name in names}


TRANSLATIONS: dict[str, Translation] = {
    **{BUILTIN_OF[op]: binary(op) for op in ("Addition", "Subtraction", "Multiplication", "Division")},
    **{BUILTIN_OF[op]: binary(op) for op in ("Maximum", "Minimum", "Prelu")},
    **_each("Comparison", "operation", *OPERATORS["Comparison"].modes["operation"]),
    **_each("LogicalBinary", "operation", "LogicalAnd", "LogicalOr"),
    **_each("ElementwiseUnary", "operation", "Abs", "Exp", "LogicalNot", "Neg", "Rsqrt", "Sqrt"),
    **_each("Activation", "function", "HardSwish", "ReLu", "Sigmoid", "Square"),
    **{name: simple("Activation", **clamp(*limits)) for limits, name in CLAMPS.items()},
    **{name: pooling(pool_type) for pool_type, name in POOLS.items()},
    **{name: reduction(operation) for operation, name in REDUCERS.items()},
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), convolution),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), forms.reshape),
    **dict.fromkeys(("PAD", "PADV2"), pad),
    "ADD_N": binary("Addition"),
    "ARG_MAX": lambda node: forms.arg_min_max(node, "Max", node.input(1).numbers()[0]),
    "ARG_MIN": lambda node: forms.arg_min_max(node, "Min", node.input(1).numbers()[0]),
    "BATCH_TO_SPACE_ND": batch_blocks("BatchToSpaceNd", "crops"),
    "CAST": forms.cast,
    "CONCATENATION": lambda node: forms.concat(node, node.options.get("axis", 0)),
    "DEPTH_TO_SPACE": lambda node: node.add("DepthToSpace", block_size=node.options["blockSize"]),
    "DEQUANTIZE": lambda node: forms.cast(node) if node.input().tensor.dtype in FLOATS else node.add("Dequantize"),
    "ELU": activation("Elu", a=1.0),
    "FILL": lambda node: node.add("Fill", value=float(node.input(1).numbers()[0])),
    "FLOOR": simple("Floor"),
    "FULLY_CONNECTED": fully_connected,
    "GATHER": gather,
    "L2_NORMALIZATION": simple("L2Normalization", eps=L2_EPS, **NHWC),
    "LEAKY_RELU": lambda node: node.add("Activation", function="LeakyReLu", a=node.options.get("alpha", 0.0)),
    "LOCAL_RESPONSE_NORMALIZATION": local_response,
    "LOG_SOFTMAX": simple("LogSoftmax"),
    "LSTM": lstm,
    "PACK": pack,
    "QUANTIZE": simple("Quantize"),
    "RANK": simple("Rank"),
    "RESIZE_BILINEAR": resize("Bilinear"),
    "RESIZE_NEAREST_NEIGHBOR": resize("NearestNeighbor"),
    "SLICE": lambda node: node.add("Slice", begin=node.input(1).numbers(), size=node.output().shape),
    "SOFTMAX": lambda node: node.add("Softmax", beta=node.options["beta"]),
    "SPACE_TO_BATCH_ND": batch_blocks("SpaceToBatchNd", "pad_list"),
    "SPACE_TO_DEPTH": lambda node: node.add("SpaceToDepth", block_size=node.options["blockSize"]),
    "SPLIT": lambda node: forms.split(node, node.input(1), node.input().numbers()[0], node.outputs()),
    "SPLIT_V": lambda node: forms.split(node, node.input(), node.input(2).numbers()[0], node.outputs()),
    "SQUARED_DIFFERENCE": squared_difference,
    "STRIDED_SLICE": strided_slice,
    "TANH": simple("Activation", **TANH),
    "TRANSPOSE": lambda node: forms.transpose(
        node, [axis % len(node.input().shape) for axis in node.input(1).numbers()]
    ),
    "TRANSPOSE_CONV": transpose_convolution,
    "UNPACK": unpack,
    DETECTION: detection,
}
