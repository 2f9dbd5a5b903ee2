"""Convolution2d."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..arithmetic import Arithmetic, Estimate, are_whole
from ..case import BIAS, INPUT, OUTPUT, WEIGHT, Case, Params
from ..checks import counts, dtype_in, positive, present, rank, shape_is
from ..dtypes import QSYMM_S8, USUAL_DTYPES, Array
from ..operator import Operator
from ..rules import Condition, rule, when
from ..scalars import U32
from ..tensor import Layout, Shape
from .weights import (
    WEIGHT_FEATURES,
    bias_dtype,
    bias_enabled,
    bias_quantization,
    output_dtype_or_widened,
    per_axis_quantization,
    weight_dtype,
)

CONVOLUTION_DTYPES = USUAL_DTYPES | {QSYMM_S8}


class Conv2dParams(Params, frozen=True):
    pad_left: U32 = 0
    pad_right: U32 = 0
    pad_top: U32 = 0
    pad_bottom: U32 = 0
    stride_x: U32 = 1
    stride_y: U32 = 1
    dilation_x: U32 = 1
    dilation_y: U32 = 1
    bias_enabled: bool = False
    data_layout: Layout = Layout.NCHW


def window_count(padded: int, taps: int, stride: int, dilation: int) -> int:
    """0 or less if the kernel doesn't fit."""
    return (padded - (taps - 1) * dilation - 1) // stride + 1


def conv2d_shapes(case: Case) -> list[Shape]:
    p: Conv2dParams = case.params
    image, kernel = p.data_layout.axes(case.inputs[0]), p.data_layout.axes(case.constants["weight"])
    height = window_count(image.h + p.pad_top + p.pad_bottom, kernel.h, p.stride_y, p.dilation_y)
    width = window_count(image.w + p.pad_left + p.pad_right, kernel.w, p.stride_x, p.dilation_x)
    return [p.data_layout.shape(n=image.n, h=height, w=width, c=kernel.n)]


@rule("weight.channels")
def same_channels(case: Case) -> str | None:
    """The weight has the input's channels."""
    axis = case.params.data_layout.channel_axis
    given, found = case.inputs[0].shape[axis], case.constants["weight"].shape[axis]
    return None if given == found else f"weight has {found} channels, but input0 has {given}"


def windows(p: Conv2dParams, x: Array, taps_y: int, taps_x: int) -> Array:
    """A view of every window of an NHWC image padded with real zero: [n, out_h, out_w, taps_y, taps_x, c]."""
    n, h, w, c = x.shape
    padded = np.zeros((n, h + p.pad_top + p.pad_bottom, w + p.pad_left + p.pad_right, c), x.dtype)
    padded[:, p.pad_top : p.pad_top + h, p.pad_left : p.pad_left + w] = x
    height = window_count(padded.shape[1], taps_y, p.stride_y, p.dilation_y)
    width = window_count(padded.shape[2], taps_x, p.stride_x, p.dilation_x)
    batch, row, column, channel = padded.strides
    strides = (batch, row * p.stride_y, column * p.stride_x, row * p.dilation_y, column * p.dilation_x, channel)
    return as_strided(padded, (n, height, width, taps_y, taps_x, c), strides)


def correlate(p: Conv2dParams, x: Array, weight: Array, bias: Array | float) -> Array:
    x, weight = p.data_layout.to_nhwc(x), p.data_layout.to_nhwc(weight)
    patches = windows(p, x, weight.shape[1], weight.shape[2])
    sums = patches.reshape(-1, weight[0].size) @ weight.reshape(len(weight), -1).T + bias
    return p.data_layout.from_nhwc(sums.reshape(*patches.shape[:3], -1))


def conv2d(case: Case, num: Arithmetic) -> list[Estimate]:
    p: Conv2dParams = case.params
    x, weight = num.real(case.inputs[0]), num.real(case.constants["weight"])
    bias = num.bias(case.constants["bias"]) if p.bias_enabled else 0.0

    def error() -> Array:
        magnitude = correlate(p, abs(x), abs(weight), abs(bias))
        return num.sum_error(magnitude, terms=weight[0].size + 1, whole=lambda: are_whole(*case.operands))

    return [Estimate(correlate(p, x, weight, bias), error)]


WINDOW_FEATURES: dict[str, Condition] = {
    "padding": lambda case: any(case.params[f"pad_{side}"] for side in ("left", "right", "top", "bottom")),
    "strides": lambda case: max(case.params.stride_x, case.params.stride_y) > 1,
}

CONVOLUTION_2D = Operator(
    "Convolution2d",
    params=Conv2dParams,
    constants=["weight", "bias"],
    dtypes=CONVOLUTION_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank(INPUT, 4),
        rank(OUTPUT, 4),
        present(WEIGHT),
        rank(WEIGHT, 4),
        weight_dtype(),
        when(bias_enabled, present(BIAS), bias_dtype(), bias_quantization()),
        positive("stride_x", "stride_y"),  # Arm NN lets a dilation of 0 through.
        per_axis_quantization(),
        dtype_in(INPUT, CONVOLUTION_DTYPES),
        output_dtype_or_widened(),
    ],
    well_formed=[
        positive("dilation_x", "dilation_y"),
        same_channels,
        when(bias_enabled, shape_is(BIAS, lambda case: case.constants["weight"].shape[:1], "one for each filter")),
    ],
    shapes=conv2d_shapes,
    kernel=conv2d,
    features={
        **WINDOW_FEATURES,
        **WEIGHT_FEATURES,
        "dilation": lambda case: max(case.params.dilation_x, case.params.dilation_y) > 1,
        "long-sum": lambda case: case.constants["weight"].size > 256 * case.constants["weight"].shape[0],
    },
)
