"""NNAPI's TRANSPOSE_CONV_2D, as the CPU reference kernel of Android 13 validates and computes it."""

import math
from collections.abc import Callable, Collection
from typing import ClassVar, Literal

import numpy as np
from msgspec import field, structs

from ..arithmetic import Arithmetic, Estimate, Span
from ..case import BIAS, INPUT, OUTPUT, WEIGHT, Case, Params
from ..checks import counts, dtype_in, not_negative, positive, present, rank, same_dtype
from ..dtypes import (
    ALL_DTYPES,
    ASYMMETRIC,
    FLOAT16,
    FLOAT32,
    FLOAT_INFO,
    INTEGER_RANGE,
    PER_AXIS_S8,
    QSYMM_S8,
    SIGNED32,
    STORAGE,
    DType,
)
from ..operator import Operator
from ..rules import Rule, rule, shadowed, undefined, unreachable, when
from ..scalars import I32, I32_MAX, I32_MIN, U32_MAX, f32
from ..soundness import countable, live_handles, scale_count_problem, usable_scales
from ..tensor import Layout, Tensor
from .convolution import filter_count, same_channels
from .transpose_convolution import transposed_layer, transposed_shape
from .weighted_sum import Layer, held_to_declaration, weighted_sum
from .weights import BIAS_DTYPES, LONG_SUM, WEIGHT_FEATURES, bias_per_filter
from .windows import Window, height_and_width, window_features, windows_of

Activation = Literal["None", "Relu", "Relu1", "Relu6"]
ACTIVATION_RANGES: dict[Activation, tuple[float, float]] = {
    "None": (-math.inf, math.inf),
    "Relu": (0, math.inf),
    "Relu1": (-1, 1),
    "Relu6": (0, 6),
}
NNAPI_DTYPES = ASYMMETRIC | {FLOAT32, FLOAT16}
PER_CHANNEL_DTYPES = frozenset({QSYMM_S8, PER_AXIS_S8})
BIAS_SCALE_TOLERANCE = 1e-6  # Relative, unlike Arm NN's.
FLOAT32_MAX = float(FLOAT_INFO[FLOAT32].max)


class NnapiTransposeConv2dParams(Params, frozen=True, omit_defaults=True):
    """The members of the padding form that is not in use are None, and are left out of the JSON."""

    # A default that comes from a factory is always written.
    stride_x: I32 = field(default_factory=lambda: 1)
    stride_y: I32 = field(default_factory=lambda: 1)
    activation: Activation = field(default_factory=lambda: "None")
    data_layout: Layout = field(default_factory=lambda: Layout.NHWC)
    pad_left: I32 | None = None
    pad_right: I32 | None = None
    pad_top: I32 | None = None
    pad_bottom: I32 | None = None
    padding_scheme: Literal["Same", "Valid"] | None = None
    output_shape: tuple[I32, ...] | None = None

    bias_enabled: ClassVar[bool] = True


def _is_implicit(case: Case) -> bool:
    return case.params.padding_scheme is not None


def _is_per_channel(tensor: Tensor) -> bool:
    return tensor.dtype in PER_CHANNEL_DTYPES and tensor.quant_dim is not None


def _with_same_padding(axis: Window, wanted: int) -> Window:
    """`wanted` is only a hint: nothing compares it with the size that results."""
    total = (math.trunc((wanted + axis.stride - 1) / axis.stride) - 1) * axis.stride + axis.taps - wanted
    before = max(total, 0) // 2
    return axis._replace(before=before, after=total - before)


def nnapi_windows(case: Case) -> tuple[Window, Window]:
    """The weight is [filters, height, width, channels] in both layouts."""
    _, height, width, _ = case.constants["weight"].shape
    rows, cols = windows_of(case, height, width)
    if case.params.padding_scheme == "Same":
        wanted_rows, wanted_cols = height_and_width(case.params.data_layout, case.params.output_shape)
        return _with_same_padding(rows, wanted_rows), _with_same_padding(cols, wanted_cols)
    if case.params.padding_scheme == "Valid":
        return rows._replace(before=0, after=0), cols._replace(before=0, after=0)
    return rows, cols


def nnapi_layer(case: Case) -> Layer:
    return transposed_layer(case, nnapi_windows(case), Layout.NHWC)


def each_tensor(name: str, dtypes: Collection[DType]) -> Callable[[Callable[[Tensor], str | None]], Rule]:
    """Make a rule of a check on every tensor of these types. Its docstring says what must hold."""

    def make(problem_of: Callable[[Tensor], str | None]) -> Rule:
        def check(case: Case) -> str | None:
            for index, tensor in enumerate(case.tensors):
                if tensor.dtype in dtypes and (problem := problem_of(tensor)):
                    return f"{case.slots()[index].name} {problem}"
            return None

        return Rule(name, problem_of.__doc__ or "", check)

    return make


def _quantization(tensor: Tensor) -> str:
    return f"has scales [{', '.join(f'{scale:.9g}' for scale in tensor.scales)}] and offset {tensor.offset}"


@each_tensor("tensors.float_quantization", {FLOAT32, FLOAT16})
def plain_floats(tensor: Tensor) -> str | None:
    """A float tensor has scale 0 and offset 0."""
    return _quantization(tensor) if tensor.offset or any(tensor.scales) else None


@each_tensor("tensors.asymmetric_scale", ASYMMETRIC)
def asymmetric_scale(tensor: Tensor) -> str | None:
    """An asymmetric tensor's scale is above 0."""
    return None if tensor.scales[0] > 0 else _quantization(tensor)


@each_tensor("tensors.asymmetric_offset", ASYMMETRIC)
def asymmetric_offset(tensor: Tensor) -> str | None:
    """An asymmetric tensor's offset lies in its type's range."""
    low, high = INTEGER_RANGE[tensor.dtype]
    return None if low <= tensor.offset <= high else f"has offset {tensor.offset}, outside [{low}, {high}]"


@each_tensor("tensors.per_channel_offset", PER_CHANNEL_DTYPES)
def per_channel_offset(tensor: Tensor) -> str | None:
    """A per-channel tensor has offset 0."""
    return f"has offset {tensor.offset}, not 0" if tensor.offset and _is_per_channel(tensor) else None


@each_tensor("tensors.per_channel_count", PER_CHANNEL_DTYPES)
def per_channel_count(tensor: Tensor) -> str | None:
    """A per-channel tensor has one scale for each index of its quant_dim."""
    return scale_count_problem(tensor) if _is_per_channel(tensor) else None


@each_tensor("tensors.per_channel_scales", PER_CHANNEL_DTYPES)
def per_channel_scales(tensor: Tensor) -> str | None:
    """A per-channel tensor's scales are above 0."""
    return _quantization(tensor) if _is_per_channel(tensor) and not all(s > 0 for s in tensor.scales) else None


@each_tensor("tensors.integer_quantization", {SIGNED32})
def integer_quantization(tensor: Tensor) -> str | None:
    """A Signed32 tensor has offset 0, and a scale of 0 or more."""
    return None if tensor.scales[0] >= 0 and not tensor.offset else _quantization(tensor)


@each_tensor("tensors.bytes", ALL_DTYPES)
def addressable(tensor: Tensor) -> str | None:
    """No tensor takes more than 2^32 - 1 bytes."""
    count = math.prod(tensor.shape) * STORAGE[tensor.dtype].itemsize
    return f"takes {count} bytes" if count > U32_MAX else None


@each_tensor("tensors.expressible", ALL_DTYPES - PER_CHANNEL_DTYPES)
def expressible(tensor: Tensor) -> str | None:
    """Only a per-channel weight has a quant_dim or several scales: NNAPI can't state them for another type."""
    return f"has {len(tensor.scales)} scales and quant_dim {tensor.quant_dim}" if tensor.per_axis else None


@rule("padding.form")
def one_padding_form(case: Case) -> str | None:
    """Either all four pads are given, or padding_scheme and output_shape."""
    p: NnapiTransposeConv2dParams = case.params
    pads = 4 - (p.pad_left, p.pad_right, p.pad_top, p.pad_bottom).count(None)
    implicit = 2 - (p.padding_scheme, p.output_shape).count(None)
    if (pads, implicit) in ((4, 0), (0, 2)):
        return None
    return f"{pads} of the 4 explicit padding params are given, and {implicit} of the 2 implicit ones"


@rule("weight.dtype")
def weight_dtype(case: Case) -> str | None:
    """The weight has the input's type, or is per-channel for a quantized input."""
    given, weight = case.inputs[0].dtype, case.constants["weight"]
    if weight.dtype is given or (given in ASYMMETRIC and _is_per_channel(weight)):
        return None
    return f"weight is {weight.dtype} with quant_dim {weight.quant_dim}, for a {given} input"


@rule("weight.quant_dim")
def per_filter(case: Case) -> str | None:
    """A per-channel weight has quant_dim 0."""
    weight = case.constants["weight"]
    return f"weight has quant_dim {weight.quant_dim}, not 0" if weight.quant_dim and _is_per_channel(weight) else None


@rule("bias.dtype")
def bias_dtype(case: Case) -> str | None:
    """The bias has a float input's type, and is Signed32 otherwise."""
    found, wanted = case.constants["bias"].dtype, BIAS_DTYPES[case.inputs[0].dtype]
    return None if found is wanted else f"bias is {found}, not {wanted}"


@rule("output_shape.length")
def four_sizes(case: Case) -> str | None:
    """output_shape has 4 entries."""
    count = len(case.params.output_shape)
    return None if count == 4 else f"output_shape has {count} entries, not 4"


@rule("operands.not_empty")
def only_batch_empty(case: Case) -> str | None:
    """No size of the input or the weight is 0, except the batch."""
    x, weight = case.inputs[0].shape, case.constants["weight"].shape
    return f"input0 has shape {list(x)}, and weight {list(weight)}" if 0 in x[1:] or 0 in weight else None


@rule("output0.computable")
def sizes_fit_int32(case: Case) -> str | None:
    """The arithmetic on sizes and padding stays within int32."""
    p, windows = case.params, nnapi_windows(case)
    steps: list[int] = []
    for axis in windows:
        padding, size = axis.before + axis.after, axis.transposed_size
        steps += padding, size + padding, size
    if p.padding_scheme == "Same":
        for axis, wanted in zip(windows, height_and_width(p.data_layout, p.output_shape), strict=True):
            steps += wanted + axis.stride, wanted + axis.before + axis.after
    return None if min(steps) >= I32_MIN and max(steps) <= I32_MAX else f"a size reaches {max(steps, key=abs)}"


@rule("output0.positive_size")
def output_not_empty(case: Case) -> str | None:
    """The computed height and width are above 0."""
    height, width = (axis.transposed_size for axis in nnapi_windows(case))
    return None if height > 0 and width > 0 else f"the output comes to {height} by {width}"


@rule("output0.shape")
def output_agrees(case: Case) -> str | None:
    """The output has the computed shape. A size of 0 is unspecified, and agrees with any."""
    found, wanted = case.outputs[0].shape, transposed_shape(case, nnapi_windows(case))
    if len(found) == 4 and all(size in (0, computed) for size, computed in zip(found, wanted, strict=True)):
        return None
    return f"output0 has shape {list(found)}, but the operator gives {list(wanted)}"


@rule("bias.scale")
def bias_scale(case: Case) -> str | None:
    """Unless the batch is empty, the bias's scale is the input's times the weight's, to one part in a million."""
    found = case.constants["bias"].scales[0]
    product = f32(case.inputs[0].scales[0] * case.constants["weight"].scales[0])
    if abs(product - found) <= BIAS_SCALE_TOLERANCE * min(product, found) or not case.inputs[0].shape[0]:
        return None
    return f"bias has scale {found:.9g}, but input x weight = {product:.9g}"


@rule("bias.unread_scale")
def unread_bias_scale(case: Case) -> str | None:
    """The bias of a per-channel weight has scale 0. The API asks for that, but the kernel never looks."""
    scale = case.constants["bias"].scales[0]
    return f"bias has scale {scale:.9g}, not 0" if scale else None


def with_implied_bias_scales(case: Case) -> Case:
    scales = tuple(case.inputs[0].scales[0] * scale for scale in case.constants["weight"].scales)
    return BIAS.put(case, structs.replace(case.constants["bias"], scales=scales))


def _float_activation(estimate: Estimate, activation: Activation) -> Estimate:
    """NNAPI's kernel turns an infinity into the largest float32. That or the infinity is right."""
    sums, (low, high) = estimate.value, ACTIVATION_RANGES[activation]
    estimate.clamp = None if activation == "None" else (low, high)
    if np.isfinite(sums).all():
        return estimate
    error, value = estimate.error, np.clip(sums, -FLOAT32_MAX, FLOAT32_MAX)
    assert error is not None

    def span() -> Span:
        least, most = np.minimum(sums, FLOAT32_MAX), np.maximum(sums, -FLOAT32_MAX)
        if activation == "None":
            return least, most
        # A clamp made of minima and maxima may turn NaN into either of its ends.
        return np.where(np.isnan(sums), low, least), np.where(np.isnan(sums), high, most)

    return structs.replace(estimate, value=value, span=span, error=lambda: np.where(np.isfinite(sums), error(), 0))


def nnapi_transpose_conv2d(case: Case, num: Arithmetic) -> list[Estimate]:
    if not case.inputs[0].size:
        return [Estimate.stored(np.zeros(case.outputs[0].shape))]
    layer = nnapi_layer(case)
    if case.inputs[0].dtype not in ASYMMETRIC:
        return [_float_activation(weighted_sum(case, num, layer)[0], case.params.activation)]
    estimate, accumulators = weighted_sum(with_implied_bias_scales(case), num, layer)
    assert accumulators is not None
    clamp = ACTIVATION_RANGES[case.params.activation]
    # The product of the scales is always rounded to float32.
    accumulators = structs.replace(accumulators, units=accumulators.units[:1], clamp=clamp)
    estimate = Estimate(estimate.value.clip(*clamp), estimate.error, clamp=clamp, free_for=accumulators.overflow)
    return [held_to_declaration(estimate, accumulators, num)]


NNAPI_TRANSPOSE_CONV_2D = Operator(
    "NnapiTransposeConv2d",
    params=NnapiTransposeConv2dParams,
    constants=["weight", "bias"],
    dtypes=NNAPI_DTYPES,
    contract=[
        # While the model is built.
        [plain_floats, asymmetric_scale, asymmetric_offset],
        [per_channel_offset, per_channel_count, per_channel_scales],
        [integer_quantization, addressable],
        [counts(inputs=1, outputs=1), one_padding_form, present(WEIGHT), present(BIAS)],
        [dtype_in(INPUT, NNAPI_DTYPES), weight_dtype, per_filter, bias_dtype, same_dtype(INPUT, OUTPUT)],
        # When it runs.
        [rank(INPUT, 4), rank(WEIGHT, 4), shadowed(rank(BIAS, 1))],
        when(_is_implicit, four_sizes, otherwise=[not_negative("pad_left"), not_negative("pad_top")]),
        positive("stride_x", "stride_y"),
        [same_channels(weight_axis=3), bias_per_filter(filter_count), only_batch_empty],
        [undefined(sizes_fit_int32), output_not_empty, output_agrees],
        undefined(expressible),
        when(
            lambda case: case.inputs[0].dtype in ASYMMETRIC,
            when(lambda case: case.constants["weight"].per_axis, undefined(unread_bias_scale), otherwise=bias_scale),
        ),
    ],
    sound=[unreachable(countable), usable_scales, live_handles],  # The batch may be empty.
    shapes=lambda case: [transposed_shape(case, nnapi_windows(case))],
    kernel=nnapi_transpose_conv2d,
    features={
        **window_features(nnapi_windows),
        "per-axis": WEIGHT_FEATURES["per-axis"],
        "output-past-input": lambda case: any(axis.after < 0 for axis in nnapi_windows(case)),
        "long-sum": lambda case: nnapi_layer(case).terms > LONG_SUM,
        "zero-batch": lambda case: not case.inputs[0].size,
    },
)
