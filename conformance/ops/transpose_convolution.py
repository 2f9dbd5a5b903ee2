"""Arm NN's TransposeConvolution2d, and the sum that NNAPI's shares with it."""

import numpy as np

from ..case import INPUT, OUTPUT, Case, Params
from ..checks import dtype_in, positive, same_dtype
from ..dtypes import USUAL_DTYPES, Array
from ..operator import Operator
from ..rules import rule, when
from ..scalars import U32
from ..tensor import Layout, Shape
from .convolution import filter_count, images_and_weight, same_channels
from .weighted_sum import Layer, kernel_of
from .weights import (
    LONG_SUM,
    WEIGHT_FEATURES,
    bias_dtype,
    bias_enabled,
    bias_per_filter,
    bias_present,
    bias_quantization,
    per_axis_quantization,
    weight_dtype,
)
from .windows import Window, gathered, height_and_width, transposed_table, window_features, windows_of


class TransposeConv2dParams(Params, frozen=True):
    pad_left: U32 = 0
    pad_right: U32 = 0
    pad_top: U32 = 0
    pad_bottom: U32 = 0
    stride_x: U32 = 0
    stride_y: U32 = 0
    bias_enabled: bool = False
    data_layout: Layout = Layout.NCHW
    output_shape_enabled: bool = False
    output_shape: tuple[U32, ...] = ()


def transposed_shape(case: Case, windows: tuple[Window, Window]) -> Shape:
    height, width = (axis.transposed_size for axis in windows)
    return case.params.data_layout.shape(n=case.inputs[0].shape[0], h=height, w=width, c=filter_count(case))


def transposed_layer(case: Case, windows: tuple[Window, Window], weight_layout: Layout) -> Layer:
    layout: Layout = case.params.data_layout
    rows, cols = windows
    channels = layout.axes(case.inputs[0]).c

    def dot(x: Array, filters: Array) -> Array:
        products = layout.to_nhwc(x).reshape(-1, channels) @ filters.transpose(3, 1, 2, 0).reshape(channels, -1)
        products = products.reshape(len(x), -1, len(filters))
        sums = gathered(products, transposed_table(rows, cols), lambda terms: np.add.reduce(terms, axis=2))
        return layout.from_nhwc(sums.reshape(len(x), rows.transposed_size, cols.transposed_size, -1))

    overlaps = -(-rows.taps // rows.stride) * -(-cols.taps // cols.stride)
    return Layer(weight_layout.to_nhwc, dot, overlaps * channels, layout.channel_axis - 4)


@rule("output_shape.fits")
def output_shape_fits(case: Case) -> str | None:
    """output_shape has 4 sizes, with the input's batch and a channel for each filter."""
    given, batch, filters = case.params.output_shape, case.inputs[0].shape[0], filter_count(case)
    if len(given) == 4 and given[0] == batch and given[case.params.data_layout.channel_axis] == filters:
        return None
    return f"output_shape is {list(given)}, for a batch of {batch} and {filters} filters"


def transpose_conv2d_windows(case: Case) -> tuple[Window, Window]:
    """An output shape takes the place of the right and bottom padding, which may then be negative."""
    p: TransposeConv2dParams = case.params
    kernel = p.data_layout.axes(case.constants["weight"])
    rows, cols = windows_of(case, kernel.h, kernel.w)
    if not p.output_shape_enabled:
        return rows, cols
    height, width = height_and_width(p.data_layout, p.output_shape)
    return (
        rows._replace(after=rows.after + rows.transposed_size - height),
        cols._replace(after=cols.after + cols.transposed_size - width),
    )


def transpose_conv2d_layer(case: Case) -> Layer:
    return transposed_layer(case, transpose_conv2d_windows(case), case.params.data_layout)


TRANSPOSE_CONVOLUTION_2D = Operator(
    "TransposeConvolution2d",
    params=TransposeConv2dParams,
    constants=["weight", "bias"],
    dtypes=USUAL_DTYPES,
    contract=[
        images_and_weight(),
        weight_dtype(),
        when(bias_enabled, bias_present, bias_dtype(), bias_quantization()),
        per_axis_quantization(),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=[
        positive("stride_x", "stride_y"),
        same_channels(),
        bias_per_filter(filter_count),
        when(lambda case: case.params.output_shape_enabled, output_shape_fits),
    ],
    shapes=lambda case: [transposed_shape(case, transpose_conv2d_windows(case))],
    kernel=kernel_of(transpose_conv2d_layer),
    features={
        **window_features(transpose_conv2d_windows),
        **WEIGHT_FEATURES,
        "output-past-input": lambda case: any(axis.after < 0 for axis in transpose_conv2d_windows(case)),
        "long-sum": lambda case: transpose_conv2d_layer(case).terms > LONG_SUM,
    },
)
