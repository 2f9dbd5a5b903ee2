"""From ONNX's operators to cases. Options are a node's attributes, and `opset`."""

from math import inf, prod
from typing import Any

import numpy as np
from msgspec import structs

from ...conformance.dtypes import INTEGER_RANGE, QUANTIZED, SIGNED32
from ...conformance.ops.windows import Window, window_params
from ...conformance.tensor import Tensor, transposed
from . import node as forms
from .node import Node, Translation, Value, activation, binary, clamp, need, simple

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
# Their cases copy stored values, so they can't stand for a change of quantization.
COPYING = (*RESHAPES, "DepthToSpace", "Dropout", "Identity", "Slice", "Transpose")


def _listed(node: Node, name: str, index: int, default: Any = None) -> Any:
    """What is an attribute in old opsets, and an input in later ones."""
    return node.input(index).numbers() if node.has(index) else node.options.get(name, default)


def _image(value: Value) -> Value:
    """A signal is an image of one row."""
    need(2 <= len(value.shape) <= 4, "the operator set has windows of one or two axes only")
    return value.reshaped(*value.shape[:2], *(1,) * (4 - len(value.shape)), *value.shape[2:])


def _windows(node: Node, image: Value, taps: Any) -> list[Window]:
    given, count = node.options, len(taps)
    strides, dilations = (given.get(name, [1] * count) for name in ("strides", "dilations"))
    pads = given.get("pads", [0] * 2 * count)
    axes = zip(image.shape[-count:], taps, strides, pads[:count], pads[count:], dilations, strict=True)
    windows = [Window(1, 1, 1, 0, 0)] * (2 - count) + [Window(*axis) for axis in axes]
    if (scheme := given.get("auto_pad", "")).startswith("SAME"):
        return [forms.same_padding(axis, scheme == "SAME_LOWER") for axis in windows]
    return windows


def _bias(node: Node, x: Value, weight: Tensor, count: int) -> Tensor | None:
    if not node.has(2):
        return None
    given = node.input(2)
    need(given.tensor.size == count == (given.shape or (1,))[-1], "its bias is not one value for each output channel")
    bias = given.reshaped(-1).tensor
    if weight.per_axis and x.tensor.dtype in QUANTIZED:
        return structs.replace(bias, scales=bias.scales * (count // len(bias.scales)), quant_dim=0)
    return bias


def convolution(node: Node) -> None:
    x, weight, op = _image(node.input()), _image(node.input(1)).tensor, "Convolution2d"
    rows, cols = _windows(node, x, node.input(1).shape[2:])
    bias = _bias(node, x, weight, weight.shape[0])
    if (groups := node.options.get("group", 1)) > 1:
        need(groups == x.shape[1], forms.ONLY_DEPTHWISE)
        filters = structs.replace(weight, shape=(weight.shape[0], *weight.shape[2:]))
        op, weight = "DepthwiseConvolution2d", forms.depthwise_weight(filters, groups)
    params = window_params(rows, cols) | {"dilation_y": rows.dilation, "dilation_x": cols.dilation}
    forms.weighted(node, op, x, _image(node.output()), weight, bias, **params)


def transpose_convolution(node: Node) -> None:
    x, y, given = _image(node.input()), _image(node.output()), node.options
    weight = transposed(_image(node.input(1)).tensor, (1, 0, 2, 3))
    windows, scheme = _windows(node, x, node.input(1).shape[2:]), given.get("auto_pad", "")
    need(given.get("group", 1) == 1, "TransposeConvolution2d has no groups")
    need(all(axis.dilation == 1 for axis in windows), "TransposeConvolution2d has no dilation")
    if "output_shape" in given or scheme.startswith("SAME"):
        extras = [0, 0, *given.get("output_padding", [])][-2:]
        for index, (axis, size, extra) in enumerate(zip(windows, y.shape[2:], extras, strict=True)):
            total = max(axis._replace(before=0, after=0).transposed_size + extra - size, 0)
            before = (total + (scheme != "SAME_UPPER")) // 2
            windows[index] = axis._replace(before=before, after=total - before)
    params = window_params(*windows)
    if tuple(axis.transposed_size for axis in windows) != y.shape[2:]:
        params |= {"output_shape_enabled": True, "output_shape": y.shape}
    forms.weighted(node, "TransposeConvolution2d", x, y, weight, _bias(node, x, weight, y.shape[1]), **params)


def fully_connected(node: Node) -> None:
    given, weight = node.options, node.input(1).tensor
    need(weight.rank == 2, "FullyConnected multiplies by one matrix, not by a batch of them")
    is_plain = not given.get("transA") and given.get("alpha", 1) == 1 and (given.get("beta", 1) == 1 or not node.has(2))
    need(is_plain, "FullyConnected neither scales its terms nor transposes its input")
    is_transposed = bool(given.get("transB"))
    depth, units = weight.shape[::-1] if is_transposed else weight.shape
    x, y = node.input().reshaped(-1, depth), node.output().reshaped(-1, units)
    bias = _bias(node, x, weight, units)
    forms.weighted(node, "FullyConnected", x, y, weight, bias, transpose_weight_matrix=is_transposed)


def pooling(pool_type: str) -> Translation:
    def translate(node: Node) -> None:
        x, given = _image(node.input()), node.options
        rows, cols = _windows(node, x, given.get("kernel_shape") or node.input().shape[2:])
        need(rows.dilation == cols.dilation == 1, "Pooling2d has no dilation")
        params = window_params(rows, cols) | {"pool_type": pool_type, "pool_height": rows.taps, "pool_width": cols.taps}
        params["output_shape_rounding"] = "Ceiling" if given.get("ceil_mode") else "Floor"
        params["padding_method"] = "IgnoreValue" if given.get("count_include_pad") else "Exclude"
        node.add("Pooling2d", [x], [_image(node.output())], **params)

    return translate


def resize(node: Node) -> None:
    x, y, given = node.input(), node.output(), node.options
    need(len(x.shape) == 4 and x.shape[:2] == y.shape[:2], "Resize changes only the height and width of an image")
    is_old, mode = given["opset"] < 11, given.get("mode", "nearest")
    coordinates = "asymmetric" if is_old else given.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "pytorch_half_pixel" and min(y.shape[2:]) > 1:
        coordinates = "half_pixel"
    need(mode in ("nearest", "linear") and not given.get("antialias"), "Resize is bilinear or nearest, unfiltered")
    need(coordinates in ("asymmetric", "half_pixel", "align_corners"), f"Resize has no {coordinates} coordinates")
    scales = _listed(node, "scales", 1 if is_old else 2) or []
    ratios = [after / before for before, after in zip(x.shape, y.shape, strict=True)]
    need(not scales or np.allclose(scales[-2:], ratios[-2:], rtol=1e-6), "its scales don't give whole sizes")
    if mode == "nearest" and not is_old:
        rounding = given.get("nearest_mode", "round_prefer_floor")
        # Enlarging by a whole factor puts no half-pixel centre on a tie.
        no_ties = coordinates == "half_pixel" and rounding.startswith("round") and not any(each % 1 for each in ratios)
        wanted = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
        need(rounding == wanted or no_ties, f"Resize doesn't round {coordinates} coordinates by {rounding}")
    node.add(
        "Resize",
        method="Bilinear" if mode == "linear" else "NearestNeighbor",
        target_height=y.shape[2],
        target_width=y.shape[3],
        align_corners=coordinates == "align_corners",
        half_pixel_centers=coordinates == "half_pixel",
    )


def batch_normalization(node: Node) -> None:
    need(not node.options.get("training_mode"), "it is in training mode")
    x, *statistics = node.inputs()
    names: list[str] = ["gamma", "beta", "mean", "variance"]
    constants = {name: each.tensor for name, each in zip(names, statistics, strict=True)}
    node.add(
        "BatchNormalization", [_image(x)], [_image(node.output())], constants, eps=node.options.get("epsilon", 1e-5)
    )


def instance_normalization(node: Node) -> None:
    (gamma, *gammas), (beta, *betas) = ({*node.input(index).numbers()} for index in (1, 2))
    is_shared = not gammas and not betas and node.input(1).tensor.dtype not in QUANTIZED
    need(is_shared, "InstanceNormalization has one real gamma and beta for all channels")
    params = {"gamma": float(gamma), "beta": float(beta), "eps": node.options.get("epsilon", 1e-5)}
    node.add("InstanceNormalization", [_image(node.input())], [_image(node.output())], None, **params)


def local_response(node: Node) -> None:
    given, size = node.options, node.options["size"]
    need(size % 2, "Normalization has no even size")
    alpha = given.get("alpha", 1e-4) / size
    node.add("Normalization", norm_size=size, alpha=alpha, beta=given.get("beta", 0.75), k=given.get("bias", 1.0))


def l2_normalization(node: Node) -> None:
    need(node.options.get("p", 2) == 2, "the operator set has only the L2 norm")
    shape = node.input().shape
    axis = node.options.get("axis", -1) % len(shape)
    if axis == len(shape) - 1:
        return node.add("L2Normalization", eps=0.0, data_layout="NHWC")
    image = shape if (len(shape), axis) == (4, 1) else (prod(shape[:axis]), shape[axis], 1, -1)
    return node.add("L2Normalization", [node.input().reshaped(*image)], [node.output().reshaped(*image)], eps=0.0)


def softmax(node: Node) -> None:
    """Before opset 13 it takes the axis and all after it as one."""
    x, y, is_old = node.input(), node.output(), node.options["opset"] < 13
    axis = node.options.get("axis", 1 if is_old else -1) % len(x.shape)
    if is_old and prod(x.shape[axis + 1 :]) > 1:
        x, y = (each.reshaped(*x.shape[:axis], -1) for each in (x, y))
    node.add(node.operator, [x], [y], axis=axis)


def _real(node: Node, name: str, index: int, default: float) -> float:
    """A scalar that is an attribute or an input, which may be quantized."""
    if not node.has(index):
        return node.options.get(name, default)
    tensor, (value,) = node.input(index).tensor, node.input(index).numbers()
    return (value - tensor.offset) * tensor.scales[0] if tensor.dtype in QUANTIZED else float(value)


def limits(node: Node) -> dict[str, Any]:
    """The params of the Activation for a Relu or a Clip."""
    return clamp(_real(node, "min", 1, 0 if node.operator == "Relu" else -inf), _real(node, "max", 2, inf))


def pad(node: Node) -> None:
    need(node.options.get("mode", "constant") == "constant", "Pad fills with a constant only")
    y, pads, value = node.output().tensor, _listed(node, "pads", 1), _real(node, "value", 2, 0.0)
    need(min(pads) >= 0, "Pad doesn't crop")
    axes = [axis % y.rank for axis in _listed(node, "axes", 3, range(y.rank))]
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    if y.dtype in QUANTIZED:
        value = np.clip(np.rint(value / y.scales[0]) + y.offset, *INTEGER_RANGE[y.dtype])
    node.add("Pad", pad_list=[pairs.get(axis, (0, 0)) for axis in range(y.rank)], pad_value=float(value))


def slice_(node: Node) -> None:
    shape, starts = node.input().shape, _listed(node, "starts", 1)
    axes, steps = _listed(node, "axes", 3, range(len(starts))), _listed(node, "steps", 4, [1] * len(starts))
    taken = [(0, size, 1) for size in shape]
    for axis, *bounds in zip(axes, starts, _listed(node, "ends", 2), steps, strict=True):
        start, stop, step = slice(*bounds).indices(shape[axis])
        taken[axis] = max(start, 0), stop, step
    begin, end, stride = zip(*taken, strict=True)
    if set(stride) == {1}:
        return node.add("Slice", begin=begin, size=node.output().shape)
    to_the_start = sum(1 << axis for axis, stop in enumerate(end) if stop < 0)
    return node.add("StridedSlice", begin=begin, end=end, stride=stride, end_mask=to_the_start)


def reduction(operation: str) -> Translation:
    def translate(node: Node) -> None:
        axes = _listed(node, "axes", 1)
        need(axes or not node.options.get("noop_with_empty_axes"), "it reduces no axis")
        forms.reduction(node, operation, axes or range(len(node.input().shape)), bool(node.options.get("keepdims", 1)))

    return translate


def sum_of_squares(node: Node) -> None:
    x = node.input()
    need(x.tensor.dtype not in QUANTIZED, "it gives no quantization for the squares")
    reduction("Sum")(node)
    total, squares = node.layers.pop(), Value(f"{node.output().name}/squares", x.tensor)
    node.add("Activation", [x], [squares], function="Square")
    node.layers.append(structs.replace(total, reads=(squares.name,)))


def arg_min_max(node: Node) -> None:
    need(not node.options.get("select_last_index"), "ArgMinMax gives the first of equal elements")
    forms.arg_min_max(node, node.operator.removeprefix("Arg"), node.options.get("axis", 0))


def reciprocal(node: Node) -> None:
    x = node.input()
    need(x.tensor.dtype not in QUANTIZED, "it gives no quantization for the dividend")
    node.add("Division", [Value("", x.tensor.shaped((1,) * len(x.shape)).holding(1)), x])


def blocks(node: Node) -> None:
    need(node.options.get("mode", "DCR") == "DCR", "the operator set has only the DCR order of blocks")
    node.add(node.operator, block_size=node.options["blocksize"], data_layout="NCHW")


def fill(node: Node) -> None:
    sizes = Value(node.input().name, Tensor.of(node.input().shape, SIGNED32))
    node.add("Fill", [sizes], value=float(node.options.get("value", [0])[0]))


ARITHMETIC = {"Add": "Addition", "Sum": "Addition", "Sub": "Subtraction", "Mul": "Multiplication", "Div": "Division"}
ARITHMETIC |= {"Max": "Maximum", "Min": "Minimum", "PRelu": "Prelu"}
COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
TRANSLATIONS: dict[str, Translation] = {
    **{name: binary(op) for name, op in ARITHMETIC.items()},
    **{name: binary("Comparison", operation=name) for name in COMPARISONS},
    **{name: binary("LogicalBinary", operation=f"Logical{name}") for name in ("And", "Or")},
    **{name: simple("ElementwiseUnary", operation=name) for name in ("Abs", "Exp", "Neg", "Sqrt")},
    **{f"Reduce{name}": reduction(name) for name in ("Max", "Mean", "Min", "Sum")},
    **{f"{scope}{name}Pool": pooling(name) for scope in ("", "Global") for name in ("Max", "Average")},
    **dict.fromkeys(RESHAPES, forms.reshape),
    **dict.fromkeys(("ArgMax", "ArgMin"), arg_min_max),
    **dict.fromkeys(("Clip", "Relu"), lambda node: node.add("Activation", **limits(node))),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), blocks),
    **dict.fromkeys(("Dropout", "Identity"), simple("MemCopy")),
    **dict.fromkeys(("Gemm", "MatMul"), fully_connected),
    **dict.fromkeys(("LogSoftmax", "Softmax"), softmax),
    **dict.fromkeys(("Resize", "Upsample"), resize),
    "BatchNormalization": batch_normalization,
    "Cast": forms.cast,
    "Concat": lambda node: forms.concat(node, node.options["axis"]),
    "ConstantOfShape": fill,
    "Conv": convolution,
    "ConvTranspose": transpose_convolution,
    "DequantizeLinear": simple("Dequantize"),
    "Elu": lambda node: node.add("Activation", function="Elu", a=node.options.get("alpha", 1.0)),
    "Floor": simple("Floor"),
    "Gather": lambda node: forms.gather(node, node.options.get("axis", 0)),
    "HardSwish": activation("HardSwish"),
    "InstanceNormalization": instance_normalization,
    "LRN": local_response,
    "LeakyRelu": lambda node: node.add("Activation", function="LeakyReLu", a=node.options.get("alpha", 0.01)),
    "LpNormalization": l2_normalization,
    "Not": simple("ElementwiseUnary", operation="LogicalNot"),
    "Pad": pad,
    "QuantizeLinear": simple("Quantize"),
    "Reciprocal": reciprocal,
    "ReduceSumSquare": sum_of_squares,
    "Sigmoid": activation("Sigmoid"),
    "Slice": slice_,
    "Softplus": activation("SoftReLu"),
    "Split": lambda node: forms.split(node, node.input(), node.options.get("axis", 0), node.outputs()),
    "Tanh": activation("TanH", a=1.0, b=1.0),
    "Transpose": lambda node: forms.transpose(node, node.options.get("perm", [*range(len(node.input().shape))][::-1])),
}
