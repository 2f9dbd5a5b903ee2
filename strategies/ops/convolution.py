"""The convolutions and FullyConnected."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt, prod
from typing import Any, get_args

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ...conformance.case import BIAS, INPUT, OUTPUT, WEIGHT, Case
from ...conformance.dtypes import (
    BFLOAT16,
    FLOAT32,
    INTEGER_RANGE,
    QASYMM_S8,
    QSYMM_S8,
    QSYMM_S16,
    QUANTIZED,
    SIGNED32,
    STORAGE,
    DType,
)
from ...conformance.operator import Operator
from ...conformance.ops.convolution import (
    CONVOLUTION_2D,
    DEPTHWISE_CONVOLUTION_2D,
    Conv2dParams,
    conv2d_layer,
    depthwise_layer,
)
from ...conformance.ops.fully_connected import FULLY_CONNECTED, FullyConnectedParams, fully_connected_layer
from ...conformance.ops.nnapi_transpose_conv import (
    BIAS_SCALE_TOLERANCE,
    NNAPI_TRANSPOSE_CONV_2D,
    Activation,
    NnapiTransposeConv2dParams,
    nnapi_layer,
    nnapi_windows,
)
from ...conformance.ops.transpose_convolution import (
    TRANSPOSE_CONVOLUTION_2D,
    TransposeConv2dParams,
    transpose_conv2d_layer,
)
from ...conformance.ops.weighted_sum import Layer
from ...conformance.ops.weights import BIAS_DTYPES, LONG_SUM
from ...conformance.ops.windows import Window, window_params
from ...conformance.scalars import I32_MAX, U32_MAX, f32
from ...conformance.tensor import Layout, Tensor
from ..data import fill, holding
from ..opstrategy import OpStrategy
from ..picker import CHANNELS, SMALL_SIZES, Picker
from ..tensors import bias_for, conventional, output_for, per_axis_tensor, tensor, weights_for, with_size
from ..windows import DEEP, SPATIAL, WIDE, Profile, image, sized, sliding, transposed

MANY_FILTERS = Profile(filters=CHANNELS[7:])
MATRIX = Profile(channels=CHANNELS[7:23], filters=CHANNELS[7:23], taps=(1, 1, 1, 2, 3), dilation=(1,))
LONG = Profile((1,), (115, 128, 130, 257), (1, 2, 3), (3,), (1,), (0, 1), (0, 1))
LONG_POINTWISE = LONG._replace(channels=(520, 1024, 1031), taps=(1,))
PROFILES = (SPATIAL, SPATIAL, SPATIAL, DEEP, DEEP, MANY_FILTERS, MANY_FILTERS, MATRIX, WIDE, LONG, LONG_POINTWISE)
LARGE_KERNEL = Profile((1,), (1, 2, 3), (1, 2), (7, 9, 17, 33), (1,), (0, 1), (0, 1, 2))
DEPTHWISE_PROFILES = (SPATIAL, SPATIAL, SPATIAL, DEEP, DEEP, DEEP, DEEP, WIDE, LARGE_KERNEL)
# A stride multiplies the output's size, so these inputs are smaller.
TRANSPOSED_PROFILES = (
    *[SPATIAL._replace(taps=(1, 2, 3, 3, 4, 5), extra_rows=range(4), extra_cols=range(5))] * 4,
    *[DEEP] * 2,
    *[MANY_FILTERS._replace(batch=(1,), extra_rows=(0, 1), extra_cols=(0, 1))] * 2,
    WIDE._replace(batch=(1,), extra_rows=(0, 1), extra_cols=CHANNELS[11:23]),
    LONG._replace(extra_rows=(1, 2), extra_cols=(1, 2)),
    LONG_POINTWISE,
)
# A sum of 16 by 8 bits can leave int32 from 517 terms on.
LONG_DEPTHS = (260, 520, 600, 1024, 1024, 1031, 1031, 1152, 2100)


def _layer_case(op: Operator, pick: Picker, x: Tensor, weight: Tensor, channels: int, params: Any) -> Case:
    bias = {"bias": bias_for(pick, x, weight, channels)} if params.bias_enabled else {}
    widens = x.dtype is BFLOAT16 and op in (CONVOLUTION_2D, FULLY_CONNECTED) and pick.chance("widen")
    return op.case([x], [output_for(pick, FLOAT32 if widens else x.dtype)], params, {"weight": weight, **bias})


def _bias_enabled(pick: Picker) -> bool:
    return pick.mode("bias_enabled", (False, True), among=(0, 1, 1))


def _conv2d_params(pick: Picker, layout: Layout, rows: Window, cols: Window) -> Conv2dParams:
    return Conv2dParams(
        **window_params(rows, cols),
        dilation_x=cols.dilation,
        dilation_y=rows.dilation,
        bias_enabled=_bias_enabled(pick),
        data_layout=layout,
    )


def convolution_2d(pick: Picker, dtype: DType) -> Case:
    layout, profile = pick.layout(), pick.one_of("profile", PROFILES)
    rows, cols = sliding(pick, profile)
    x, filters = image(pick, dtype, layout, profile, rows, cols), sized(pick, "filters", profile.filters)
    weight = weights_for(pick, dtype, layout.shape(n=filters, h=rows.taps, w=cols.taps, c=layout.axes(x).c))
    return _layer_case(CONVOLUTION_2D, pick, x, weight, filters, _conv2d_params(pick, layout, rows, cols))


def depthwise_convolution_2d(pick: Picker, dtype: DType) -> Case:
    layout, profile = pick.layout(), pick.one_of("profile", DEPTHWISE_PROFILES)
    rows, cols = sliding(pick, profile)
    x = image(pick, dtype, layout, profile, rows, cols)
    channels = layout.axes(x).c
    multiplier = sized(pick, "multiplier", (1, 1, 1, 2, 2, 3, 4, 8) if channels < 9 else (1, 1, 1, 2, 3))
    outputs = multiplier * channels
    weight = weights_for(pick, dtype, (multiplier, channels, rows.taps, cols.taps), count=outputs)
    return _layer_case(DEPTHWISE_CONVOLUTION_2D, pick, x, weight, outputs, _conv2d_params(pick, layout, rows, cols))


def _resized(pick: Picker, name: str, size: int) -> int:
    return max(size + pick.one_of(f"{name}.growth", (0, 1, -1, 2, 3), among=(0, 0, 0, 1, 1, 2, 3, 4)), 1)


def transpose_convolution_2d(pick: Picker, dtype: DType) -> Case:
    layout, profile = pick.layout(), pick.one_of("profile", TRANSPOSED_PROFILES)
    rows, cols = transposed(pick, profile)
    x, filters = image(pick, dtype, layout, profile, rows, cols), sized(pick, "filters", profile.filters)
    weight = weights_for(pick, dtype, layout.shape(n=filters, h=rows.taps, w=cols.taps, c=layout.axes(x).c))
    shape = ()
    if pick.mode("output_shape_enabled", (False, True), among=(0, 0, 1)):
        height, width = _resized(pick, "rows", rows.transposed_size), _resized(pick, "cols", cols.transposed_size)
        shape = layout.shape(n=x.shape[0], h=height, w=width, c=filters)
    params = TransposeConv2dParams(
        **window_params(rows, cols),
        bias_enabled=_bias_enabled(pick),
        data_layout=layout,
        output_shape_enabled=bool(shape),
        output_shape=shape,
    )
    return _layer_case(TRANSPOSE_CONVOLUTION_2D, pick, x, weight, filters, params)


def _nnapi_padding(
    pick: Picker, layout: Layout, batch: int, filters: int, rows: Window, cols: Window
) -> dict[str, Any]:
    scheme = pick.mode("padding_scheme", (None, "Valid", "Same"), among=(0, 0, 0, 1, 2, 2))
    axes = {"rows": rows, "cols": cols}
    if scheme is None:
        # Growing the output can make the right and bottom padding negative.
        rows, cols = (
            axis._replace(after=axis.after + axis.transposed_size - _resized(pick, name, axis.transposed_size))
            for name, axis in axes.items()
        )
        return window_params(rows, cols)
    if scheme == "Valid":
        height, width = (axis._replace(before=0, after=0).transposed_size for axis in axes.values())
    else:  # Every size that a convolution with this stride takes to the input's.
        height, width = (
            axis.size * axis.stride - pick.integer(f"{name}.short", 0, axis.stride - 1) for name, axis in axes.items()
        )
    if pick.chance("misleading_hint", 8):  # Nothing compares output_shape with the result.
        batch, height, width, filters = batch + 1, height + rows.stride, width + 2 * cols.stride, 1
    shape = layout.shape(n=batch, h=height, w=width, c=filters)
    return {"stride_x": cols.stride, "stride_y": rows.stride, "padding_scheme": scheme, "output_shape": shape}


def nnapi_transpose_conv_2d(pick: Picker, dtype: DType) -> Case:
    layout, profile = pick.layout(), pick.one_of("profile", TRANSPOSED_PROFILES)
    rows, cols = transposed(pick, profile)
    x, filters = image(pick, dtype, layout, profile, rows, cols), sized(pick, "filters", profile.filters)
    if pick.chance("zero_batch", 32):
        x = x.shaped((0, *x.shape[1:]))
    shape = (filters, rows.taps, cols.taps, layout.axes(x).c)
    if dtype in QUANTIZED and pick.chance("weight.per_axis"):
        weight, bias_scale = per_axis_tensor(pick, "weight", QSYMM_S8, shape, 0), 0.0
    else:
        weight = tensor(pick, "weight", dtype, shape)
        if dtype is QASYMM_S8 and conventional(pick):
            weight = structs.replace(weight, offset=0)
        bias_scale = f32(x.scales[0] * weight.scales[0])
    params = NnapiTransposeConv2dParams(
        activation=pick.mode("activation", get_args(Activation), among=(0, 0, 0, 1, 1, 2, 3)),
        data_layout=layout,
        **_nnapi_padding(pick, layout, x.shape[0], filters, rows, cols),
    )
    constants = {"weight": weight, "bias": Tensor((filters,), BIAS_DTYPES[dtype], (bias_scale,), 0)}
    return NNAPI_TRANSPOSE_CONV_2D.case([x], [output_for(pick, dtype)], params, constants)


def fully_connected(pick: Picker, dtype: DType) -> Case:
    is_long = pick.one_of("long", (False, True), among=(0, 1, 1) if dtype is QSYMM_S16 else (0, 0, 0, 0, 1))
    batch = sized(pick, "batch", (1, 1, 2) if is_long else (1, 1, 1, 2, 2, 3, 4, 5, 7, 9, 17))
    inner = (sized(pick, "depth", LONG_DEPTHS if is_long else CHANNELS),)
    if pick.one_of("rank", [rank for rank in (2, 4) if rank in pick.limits.ranks] or (2, 4), among=(0, 0, 1)) == 4:
        sides = (1,) if is_long else (1, 2, 3) if inner[0] < 16 else (1, 1, 2)
        inner = (sized(pick, "height", sides), sized(pick, "width", sides), *inner)
    x = tensor(pick, "input0", dtype, (batch, *inner))
    units = sized(pick, "units", SMALL_SIZES if prod(inner) > 65 else CHANNELS)
    params = FullyConnectedParams(_bias_enabled(pick), pick.flag("transpose_weight_matrix"))
    shape, axis = ((units, prod(inner)), 0) if params.transpose_weight_matrix else ((prod(inner), units), 1)
    # Most runtimes take 16-bit inputs only with 8-bit weights.
    narrow = dtype is QSYMM_S16 and pick.one_of("weight.bits", (8, 16), among=(0, 0, 0, 1)) == 8
    weight = weights_for(pick, QSYMM_S8 if narrow else dtype, shape, axis)
    return _layer_case(FULLY_CONNECTED, pick, x, weight, units, params)


def _near_full_scale(operand: Tensor, rng: Generator, sign: int) -> Tensor:
    low, high = INTEGER_RANGE[operand.dtype]
    return holding(operand, (high if sign > 0 else low + 1) - sign * np.floor(rng.random(operand.size) * 3))


def layer_data(layer_of: Callable[[Case], Layer], case: Case, rng: Generator, pattern: str) -> Case:
    x, weight = case.inputs[0], case.constants["weight"]
    case = fill(case, rng, pattern if x.size else "uniform")
    if x.dtype not in QUANTIZED:
        return case
    terms = layer_of(case).terms
    if terms > LONG_SUM and pattern in ("positive", "negative", "large"):
        # Only terms of one sign near full scale overflow a narrow accumulator.
        case = INPUT.put(case, _near_full_scale(x, rng, 1 if pattern == "positive" else -1))
        return WEIGHT.put(case, _near_full_scale(weight, rng, -1 if pattern == "large" else 1))
    bias = case.constants.get("bias")
    if bias and bias.dtype is SIGNED32 and pattern == "uniform":
        # As large as a typical sum, so that neither hides the other.
        spans = (high - low for low, high in (INTEGER_RANGE[x.dtype], INTEGER_RANGE[weight.dtype]))
        reach = min(prod(spans) * isqrt(terms) // 8, 2**30)
        return BIAS.put(case, holding(bias, (rng.random(bias.size) * 2 - 1) * reach))
    return case


def per_axis_edits(case: Case) -> Iterator[tuple[str, Case]]:
    """Only a weight that is per-axis with a single scale can get as far as having a bias that isn't."""
    weight, bias = case.constants["weight"], case.constants.get("bias")
    if bias and weight.per_axis:
        case = WEIGHT.put(case, structs.replace(weight, scales=weight.scales[:1]))
        for axis in (0, None):
            single = structs.replace(bias, scales=bias.scales[:1], quant_dim=axis)
            yield f"bias.quant_dim = {axis}, one scale like weight", BIAS.put(case, single)


def depthwise_edits(case: Case) -> Iterator[tuple[str, Case]]:
    yield from per_axis_edits(case)
    weight, y, axis = case.constants["weight"], case.outputs[0], case.params.data_layout.channel_axis
    wrapping = WEIGHT.put(case, weight.shaped((2**16, 2**16 + 1, *weight.shape[2:])))
    for channels in (2**16, 2**16 + 1):
        shape = with_size(y.shape, axis, channels)
        yield f"weight.shape wraps to 65536 channels, output0 has {channels}", OUTPUT.put(wrapping, y.shaped(shape))


def nnapi_edits(case: Case) -> Iterator[tuple[str, Case]]:
    rows, cols = nnapi_windows(case)
    explicit, no_pads = window_params(rows, cols), dict.fromkeys(("pad_left", "pad_right", "pad_top", "pad_bottom"))
    implicit = {"padding_scheme": "Valid", "output_shape": case.outputs[0].shape}
    yield "params.padding_scheme given with pads", case.with_params(**explicit, **implicit)
    yield "params.padding_scheme left out, pads too", case.with_params(**no_pads, **dict.fromkeys(implicit))
    case = case.with_params(**explicit, **dict.fromkeys(implicit))
    unspecified = OUTPUT.put(case, case.outputs[0].shaped((0, 0, 0, 0)))
    yield "output0.shape unspecified", unspecified
    for head, tail, axis in (("pad_top", "pad_bottom", rows), ("pad_left", "pad_right", cols)):
        yield (
            f"params.{head} = -1, in the same size",
            case.with_params(**{head: -1, tail: axis.after + axis.before + 1}),
        )
        for size in (1, 0, -1):
            cut = axis.after + axis.transposed_size - size
            yield f"params.{tail} leaves a size of {size}", unspecified.with_params(**{tail: cut})
        yield f"params.{tail} overflows the size", unspecified.with_params(**{head: 0, tail: -I32_MAX})
    x, y = case.inputs[0], case.outputs[0]
    most = U32_MAX // (max(prod(x.shape[1:]), prod(y.shape[1:])) * STORAGE[x.dtype].itemsize)
    for label, batch in (("just within", most), ("just over", most + 1)):
        if batch <= U32_MAX:
            grown = INPUT.put(case, x.shaped((batch, *x.shape[1:])))
            yield f"input0.shape {label} the limit of bytes", NNAPI_TRANSPOSE_CONV_2D.infer(grown)
    bias = case.constants["bias"]
    for share in (-1.2, -0.8, 0.8, 1.2) if bias.scales[0] else ():
        moved = structs.replace(bias, scales=(f32(bias.scales[0] * (1 + share * BIAS_SCALE_TOLERANCE)),))
        yield f"bias.scales off by {share} of its tolerance", BIAS.put(case, moved)


FAMILY = [
    OpStrategy(CONVOLUTION_2D, convolution_2d, partial(layer_data, conv2d_layer), per_axis_edits),
    OpStrategy(
        DEPTHWISE_CONVOLUTION_2D, depthwise_convolution_2d, partial(layer_data, depthwise_layer), depthwise_edits
    ),
    OpStrategy(
        TRANSPOSE_CONVOLUTION_2D, transpose_convolution_2d, partial(layer_data, transpose_conv2d_layer), per_axis_edits
    ),
    OpStrategy(NNAPI_TRANSPOSE_CONV_2D, nnapi_transpose_conv_2d, partial(layer_data, nnapi_layer), nnapi_edits),
    OpStrategy(FULLY_CONNECTED, fully_connected, partial(layer_data, fully_connected_layer)),
]
