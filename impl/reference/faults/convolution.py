"""Faults of the convolutions and FullyConnected."""

import numpy as np
from msgspec import structs

from ....conformance.case import BIAS, INPUT, WEIGHT, Case
from ....conformance.dtypes import ASYMMETRIC, FLOAT16, FLOAT32, INTEGER_RANGE, QSYMM_S16, QUANTIZED_8, Array
from ..fault import Run, encoded, exact, fault


@fault("Convolution2d")
def conv_padding_sides(case: Case, run: Run) -> list[Array]:
    """The left and right padding change places."""
    return run(case.with_params(pad_left=case.params.pad_right, pad_right=case.params.pad_left))


@fault("Convolution2d", "DepthwiseConvolution2d")
def conv_pads_with_stored_zero(case: Case, run: Run) -> list[Array]:
    """Quantized padding is a stored 0 rather than the zero point."""
    x, p = case.inputs[0], case.params
    if x.dtype not in ASYMMETRIC:
        return run(case)
    pads = ((0, 0), (p.pad_top, p.pad_bottom), (p.pad_left, p.pad_right), (0, 0))
    padded = p.data_layout.from_nhwc(np.pad(p.data_layout.to_nhwc(x.stored), pads))
    case = INPUT.put(case, x.shaped(padded.shape).holding(padded))
    return run(case.with_params(pad_left=0, pad_right=0, pad_top=0, pad_bottom=0))


@fault("Convolution2d")
def conv_channel_tail(case: Case, run: Run) -> list[Array]:
    """Past 8 input channels, those after the last whole group of 4 are left out."""
    weight, layout = case.constants["weight"], case.params.data_layout
    values, channels = weight.array, layout.axes(weight).c
    if channels > 8:
        layout.to_nhwc(values)[..., channels - channels % 4 :] = weight.offset
    return run(WEIGHT.put(case, weight.holding(values)))


@fault("Convolution2d", "FullyConnected")
def requantization_truncates(case: Case, run: Run) -> list[Array]:
    """An 8-bit result is rounded down rather than to the nearest step."""
    y = case.outputs[0]
    if y.dtype not in QUANTIZED_8:
        return run(case)
    return [encoded(exact(case) - 0.499 * y.scales[0], y)]


@fault("Convolution2d", "TransposeConvolution2d")
def conv_first_scale_only(case: Case, run: Run) -> list[Array]:
    """Every filter of a per-axis weight gets the first one's scale."""
    constants = {
        name: structs.replace(tensor, scales=tensor.scales[:1] * len(tensor.scales))
        for name, tensor in case.constants.items()
    }
    return run(structs.replace(case, constants=constants))


@fault("Convolution2d")
def conv_weights_in_half(case: Case, run: Run) -> list[Array]:
    """Float32 weights are packed as float16."""
    weight = case.constants["weight"]
    return run(WEIGHT.put(case, weight.holding(weight.stored.astype(np.float16))) if weight.dtype is FLOAT32 else case)


@fault("DepthwiseConvolution2d")
def depthwise_channel_order(case: Case, run: Run) -> list[Array]:
    """The weight is read as [channels, multiplier, ...] rather than [multiplier, channels, ...]."""
    weight = case.constants["weight"]
    multiplier, channels = weight.shape[:2]
    return run(WEIGHT.put(case, weight.holding(weight.stored.reshape(channels, multiplier, -1).swapaxes(0, 1))))


@fault("TransposeConvolution2d")
def transposed_kernel_flipped(case: Case, run: Run) -> list[Array]:
    """The path for strides of 1 runs an ordinary convolution, and forgets to flip the kernel."""
    weight, p = case.constants["weight"], case.params
    if p.stride_x == p.stride_y == 1:
        flipped = p.data_layout.from_nhwc(p.data_layout.to_nhwc(weight.stored)[:, ::-1, ::-1])
        case = WEIGHT.put(case, weight.holding(flipped))
    return run(case)


@fault("TransposeConvolution2d", "NnapiTransposeConv2d")
def transposed_gaps_lack_bias(case: Case, run: Run) -> list[Array]:
    """Where the stride is wider than the kernel, outputs that no input reaches are zero, without the bias."""
    (y,), bias = run(case), case.constants.get("bias")
    x, weight = case.inputs[0], case.constants["weight"]
    if bias is None or x.dtype not in (FLOAT32, FLOAT16):
        return [y]
    ones = WEIGHT.put(INPUT.put(case, x.holding(np.ones(x.shape))), weight.holding(np.ones(weight.shape)))
    (reached,) = run(BIAS.put(ones, bias.holding(np.zeros(bias.shape))))
    return [np.where(reached == 0, reached, y)]


@fault("NnapiTransposeConv2d")
def nnapi_relu1_is_relu6(case: Case, run: Run) -> list[Array]:
    """On the quantized paths, Relu1 gets the range of Relu6."""
    confused = case.params.activation == "Relu1" and case.inputs[0].dtype in ASYMMETRIC
    return run(case.with_params(activation="Relu6") if confused else case)


@fault("NnapiTransposeConv2d")
def nnapi_result_wraps(case: Case, run: Run) -> list[Array]:
    """Without an activation, a quantized result wraps around rather than saturating."""
    y = case.outputs[0]
    if y.dtype not in ASYMMETRIC or case.params.activation != "None":
        return run(case)
    low, _ = INTEGER_RANGE[y.dtype]
    levels = np.rint(exact(case) / y.scales[0]) + y.offset
    return [y.holding((levels - low) % 256 + low).array]


@fault("FullyConnected")
def fully_connected_sum_wraps(case: Case, run: Run) -> list[Array]:
    """A sum of 16-bit inputs times 8-bit weights wraps around at 32 bits."""
    x, weight = case.inputs[0], case.constants["weight"]
    if x.dtype is not QSYMM_S16 or weight.dtype not in QUANTIZED_8:
        return run(case)
    unit = x.scales[0] * np.array(weight.scales)
    value = exact(case)
    return [encoded(value - np.rint(value / unit / 2**32) * 2**32 * unit, case.outputs[0])]


@fault("FullyConnected")
def fully_connected_block_limit(case: Case, run: Run) -> list[Array]:
    """Past 1,024 terms, the one that begins the second block is left out."""
    x = case.inputs[0]
    values = x.array.reshape(x.shape[0], -1)
    values[:, 1024:1025] = x.offset
    return run(INPUT.put(case, x.holding(values)))
