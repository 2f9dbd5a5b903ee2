"""Convolution2d and DepthwiseConvolution2d."""

from collections.abc import Callable

import numpy as np

from ..case import INPUT, OUTPUT, WEIGHT, Case, Params
from ..checks import counts, dtype_in, positive, present, rank, same_dtype
from ..dtypes import QSYMM_S8, USUAL_DTYPES, Array
from ..operator import Operator
from ..rules import Condition, Rule, Rules, rule, when
from ..scalars import U32, u32
from ..soundness import countable, live_handles, not_empty, scale_counts, usable_offsets, usable_scales
from ..tensor import Layout, Shape
from .weighted_sum import Layer, kernel_of
from .weights import (
    LONG_SUM,
    WEIGHT_FEATURES,
    bias_dtype,
    bias_enabled,
    bias_per_filter,
    bias_present,
    bias_quantization,
    output_dtype_or_widened,
    per_axis_quantization,
    weight_dtype,
)
from .windows import Window, gathered, pixel_table, window_features, windows_of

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


def images_and_weight() -> Rules:
    """How the validator of each convolution begins."""
    return [counts(inputs=1, outputs=1), rank(INPUT, 4), rank(OUTPUT, 4), present(WEIGHT), rank(WEIGHT, 4)]


def same_channels(weight_axis: int | None = None) -> Rule:
    """By default the weight is in the input's layout."""

    def check(case: Case) -> str | None:
        axis = case.params.data_layout.channel_axis
        given, found = case.inputs[0].shape[axis], case.constants["weight"].shape[weight_axis or axis]
        return None if given == found else f"weight has {found} channels, but input0 has {given}"

    return Rule("weight.channels", "The weight has the input's channels.", check)


def filter_count(case: Case) -> int:
    return case.constants["weight"].shape[0]


def _shapes(case: Case, windows: tuple[Window, Window], channels: int) -> list[Shape]:
    rows, cols = windows
    return [case.params.data_layout.shape(n=case.inputs[0].shape[0], h=rows.positions, w=cols.positions, c=channels)]


def _slide(layout: Layout, windows: tuple[Window, Window], x: Array, combine: Callable[[Array], Array]) -> Array:
    rows, cols = windows
    pixels = layout.to_nhwc(x).reshape(len(x), rows.size * cols.size, -1)
    sums = gathered(pixels, pixel_table(rows, cols), combine)
    return layout.from_nhwc(sums.reshape(len(x), rows.positions, cols.positions, -1))


def _features(windows: Callable[[Case], tuple[Window, Window]]) -> dict[str, Condition]:
    return {
        **window_features(windows),
        **WEIGHT_FEATURES,
        "dilation": lambda case: max(case.params.dilation_x, case.params.dilation_y) > 1,
    }


def conv2d_windows(case: Case) -> tuple[Window, Window]:
    p: Conv2dParams = case.params
    kernel = p.data_layout.axes(case.constants["weight"])
    return windows_of(case, kernel.h, kernel.w, p.dilation_y, p.dilation_x)


def conv2d_terms(case: Case) -> int:
    return case.constants["weight"].size // filter_count(case)


def conv2d_layer(case: Case) -> Layer:
    layout, windows, terms = case.params.data_layout, conv2d_windows(case), conv2d_terms(case)

    def dot(x: Array, filters: Array) -> Array:
        def combine(patches: Array) -> Array:
            return (patches.reshape(-1, terms) @ filters.T).reshape(len(x), -1, len(filters))

        return _slide(layout, windows, x, combine)

    return Layer(lambda weight: layout.to_nhwc(weight).reshape(-1, terms), dot, terms, layout.channel_axis - 4)


CONVOLUTION_2D = Operator(
    "Convolution2d",
    params=Conv2dParams,
    constants=["weight", "bias"],
    dtypes=CONVOLUTION_DTYPES,
    contract=[
        images_and_weight(),
        weight_dtype(),
        when(bias_enabled, bias_present, bias_dtype(), bias_quantization()),
        positive("stride_x", "stride_y"),  # Arm NN lets a dilation of 0 through.
        per_axis_quantization(),
        dtype_in(INPUT, CONVOLUTION_DTYPES),
        output_dtype_or_widened(),
    ],
    well_formed=[positive("dilation_x", "dilation_y"), same_channels(), bias_per_filter(filter_count)],
    shapes=lambda case: _shapes(case, conv2d_windows(case), filter_count(case)),
    kernel=kernel_of(conv2d_layer),
    features={**_features(conv2d_windows), "long-sum": lambda case: conv2d_terms(case) > LONG_SUM},
)


def depthwise_channels(case: Case) -> int:
    """The weight is [multiplier, channels, height, width] in both layouts."""
    multiplier, channels, _, _ = case.constants["weight"].shape
    return multiplier * channels


@rule("output0.channels")
def multiplied_channels(case: Case) -> str | None:
    """The output's channels are the product of the weight's first two sizes, modulo 2^32."""
    found, wanted = case.outputs[0].shape[case.params.data_layout.channel_axis], u32(depthwise_channels(case))
    return None if found == wanted else f"output0 has {found} channels, but weight gives {wanted}"


@rule("weight.scale_count")
def scale_per_output_channel(case: Case) -> str | None:
    """A per-axis weight has one scale for each output channel."""
    weight, wanted = case.constants["weight"], depthwise_channels(case)
    if weight.per_axis and len(weight.scales) != wanted:
        return f"weight has {len(weight.scales)} scales for {wanted} output channels"
    return None


def depthwise_windows(case: Case) -> tuple[Window, Window]:
    _, _, height, width = case.constants["weight"].shape
    return windows_of(case, height, width, case.params.dilation_y, case.params.dilation_x)


def depthwise_layer(case: Case) -> Layer:
    layout, windows = case.params.data_layout, depthwise_windows(case)
    multiplier, channels, height, width = case.constants["weight"].shape
    taps = height * width

    def dot(x: Array, filters: Array) -> Array:
        by_tap = np.ascontiguousarray(filters.T).reshape(taps, channels, multiplier)
        return _slide(layout, windows, x, lambda patches: np.einsum("nptc,tcm->npcm", patches, by_tap))

    return Layer(lambda weight: weight.swapaxes(0, 1).reshape(-1, taps), dot, taps, layout.channel_axis - 4)


DEPTHWISE_CONVOLUTION_2D = Operator(
    "DepthwiseConvolution2d",
    params=Conv2dParams,
    constants=["weight", "bias"],
    dtypes=USUAL_DTYPES,
    contract=[
        images_and_weight(),
        positive("dilation_x", "dilation_y", "stride_x", "stride_y"),
        multiplied_channels,  # The input's channels are never read.
        weight_dtype(),
        when(bias_enabled, bias_present, bias_quantization(), bias_dtype()),
        per_axis_quantization(),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    sound=[not_empty, countable, usable_scales, usable_offsets, scale_counts(but="weight"), live_handles],
    well_formed=[scale_per_output_channel, same_channels(weight_axis=1), bias_per_filter(depthwise_channels)],
    shapes=lambda case: _shapes(case, depthwise_windows(case), depthwise_channels(case)),
    kernel=kernel_of(depthwise_layer),
    features={**_features(depthwise_windows), "depth-multiplier": lambda case: filter_count(case) > 1},
)
