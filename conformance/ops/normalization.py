"""Normalization, L2Normalization, BatchNormalization and InstanceNormalization."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params, constant_slot
from ..checks import counts, dtype_in, finite, positive, present, rank, rank_at_most, same_dtype, same_shape, shape_is
from ..dtypes import FLOATS, USUAL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, QUANTIZATION, Operator, has_mixed_operands, input_shape
from ..rules import rule, shadowed
from ..scalars import U32, f32
from ..tensor import Image, Layout
from .decoding import offset_magnitude
from .windows import plane_axes

STATISTICS = ("mean", "variance", "beta", "gamma")
MEAN_SLOT, *OTHER_SLOTS = STATISTIC_SLOTS = tuple(map(constant_slot, STATISTICS))
# Roundings allowed for a root or power and the products around it. A refined hardware estimate takes about half.
POWER_ROUNDINGS = 16
# A one-pass variance is allowed its cancellation up to a mean of this many deviations. Past that it is the defect.
ONE_PASS_REACH = 8


class NormalizationParams(Params, frozen=True):
    norm_channel_type: Literal["Across", "Within"] = "Across"
    norm_method_type: Literal["LocalBrightness", "LocalContrast"] = "LocalBrightness"
    norm_size: U32 = 0
    alpha: float = 0.0
    beta: float = 0.0
    k: float = 0.0
    data_layout: Layout = Layout.NCHW


class L2NormalizationParams(Params, frozen=True):
    eps: float = f32(1e-12)
    data_layout: Layout = Layout.NCHW


class BatchNormalizationParams(Params, frozen=True):
    eps: float = f32(1e-4)
    data_layout: Layout = Layout.NCHW


class InstanceNormalizationParams(Params, frozen=True):
    gamma: float = 1.0
    beta: float = 0.0
    eps: float = f32(1e-12)
    data_layout: Layout = Layout.NCHW


@rule("eps.range")
def usable_eps(case: Case) -> str | None:
    """eps is finite, and 0 or more."""
    return None if 0 <= case.params.eps < math.inf else f"eps is {case.params.eps:.9g}"


@rule("norm_method_type.defined")
def local_brightness(case: Case) -> str | None:
    """The method is LocalBrightness."""
    return None if case.params.norm_method_type == "LocalBrightness" else "LocalContrast has no defined result"


def image(case: Case) -> Image:
    """A rank below 4 gets leading 1s."""
    x = case.inputs[0]
    return case.params.data_layout.axes(x.shaped((1,) * (4 - x.rank) + x.shape))


def power_error(num: Arithmetic, base: Array, base_error: Array | float, exponent: float) -> Array:
    """The relative error of `base ** exponent`. It isn't finite where the base may reach 0 or overflow."""
    share = (1 - base_error / base) ** -abs(exponent) * (1 + POWER_ROUNDINGS * num.roundoff) - 1
    return np.where((base > base_error) & (base + base_error < num.largest), share, np.inf)


def window_sums(values: Array, axis: int, radius: int) -> Array:
    """Each window is summed on its own, so nothing cancels and a NaN stays in its windows."""
    values = values.swapaxes(0, axis)
    size = len(values)
    radius = min(radius, size - 1)
    padded = np.zeros((size + 2 * radius, *values.shape[1:]), values.dtype)
    padded[radius : radius + size] = values
    shifted = np.ndarray((2 * radius + 1, *values.shape), values.dtype, padded, 0, (padded.strides[0], *padded.strides))
    return shifted.sum(0).swapaxes(0, axis)


def window_axes(p: NormalizationParams) -> tuple[int, ...]:
    return (p.data_layout.channel_axis,) if p.norm_channel_type == "Across" else plane_axes(p.data_layout)


def local_response(case: Case, num: Arithmetic) -> list[Estimate]:
    p: NormalizationParams = case.params
    x, axes = num.real(case.inputs[0]), window_axes(p)
    sums = x * x
    for axis in axes:
        sums = window_sums(sums, axis, p.norm_size // 2)
    base = p.k + p.alpha * sums
    value = x * base**-p.beta

    def error() -> Array:
        terms = math.prod(min(p.norm_size | 1, x.shape[axis]) for axis in axes)
        magnitude = abs(p.k) + abs(p.alpha) * sums
        if p.norm_channel_type == "Across":
            # A running sum adds one channel and takes one off, and carries the roundings of every earlier window.
            magnitude = np.where(sums < num.largest, magnitude, np.inf).cumsum(axes[0])
        base_error = abs(p.alpha) * num.sum_error(sums, terms) + num.relative(magnitude, 4) + terms * num.underflow
        # A power is often exp(beta * log(base)), which scales the logarithm's error.
        exponent = abs(p.beta * np.log(base))
        share = power_error(num, base, base_error, p.beta) + exponent * (4 * num.roundoff)
        return np.where(exponent < -math.log(num.smallest_normal), abs(value) * share, np.inf)

    return [Estimate(value, error, free=lambda: base <= 0)]


def _window_reach(case: Case) -> int:
    return max(case.inputs[0].shape[axis] for axis in window_axes(case.params))


NORMALIZATION = Operator(
    "Normalization",
    params=NormalizationParams,
    runnable={"norm_method_type": ("LocalBrightness",)},
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
        same_shape(INPUT, OUTPUT),
    ],
    well_formed=[rank(INPUT, 4), local_brightness, positive("norm_size"), finite("alpha", "beta", "k")],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=local_response,
    features={
        "window": lambda case: case.params.norm_size > 1,
        "even-window": lambda case: case.params.norm_size % 2 == 0,
        "oversized-window": lambda case: case.params.norm_size > _window_reach(case),
        "general-power": lambda case: case.params.beta not in (1, 0.5, 0.75),
        "k-not-1": lambda case: case.params.k != 1,
        "alpha-not-1": lambda case: case.params.alpha != 1,
    },
)


def l2_normalization(case: Case, num: Arithmetic) -> list[Estimate]:
    p: L2NormalizationParams = case.params
    x, axis = num.real(case.inputs[0]), p.data_layout.channel_axis - 4
    sums = (x * x).sum(axis, keepdims=True) if x.ndim >= -axis else x * x
    base = np.maximum(sums, p.eps)
    value = x / np.sqrt(base)

    def error() -> Array:
        return abs(value) * power_error(num, base, num.sum_error(sums, x.size // sums.size), 0.5)

    def free() -> Array:
        """0 / 0, and the neighbours of a NaN, which the maximum may pass over."""
        return ~(base > 0) & ~np.isnan(x)

    return [Estimate(value, error, free=free)]


L2_NORMALIZATION = Operator(
    "L2Normalization",
    params=L2NormalizationParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank_at_most(INPUT, 4),
        same_shape(INPUT, OUTPUT),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=usable_eps,
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=l2_normalization,
    features={
        "several-channels": lambda case: image(case).c > 1,
        "several-vectors": lambda case: case.inputs[0].size > image(case).c,
        "large-eps": lambda case: case.params.eps > 1e-5,
        "long-reduction": lambda case: image(case).c > 256,
    },
)


def standardized(
    num: Arithmetic,
    x: Array,
    mean: Array,
    spread: Array,
    gamma: Array | float,
    beta: Array | float,
    errors: Callable[[], tuple[Array | float, Array]],
) -> Estimate:
    """`gamma * (x - mean) / sqrt(spread) + beta`. `errors` gives those of `x - mean` and of `spread`."""
    inverse = 1 / np.sqrt(spread)
    gain = gamma * inverse
    scaled = (x - mean) * gain

    def error() -> Array:
        centre_error, spread_error = errors()
        # Folded into x * gain + shift, the roundings are those of x and the mean, not of their difference.
        operands = abs(x) + abs(mean)
        shift_error = (num.relative(operands, 6) + centre_error) * abs(gain)
        share = power_error(num, spread, spread_error, 0.5)
        factor = np.maximum(inverse, 1) * np.maximum(abs(gamma), 1)  # No order of the products grows by more.
        total = shift_error * (1 + share) + abs(scaled) * share + 4 * num.roundoff * abs(beta)
        total += (operands + (3 * factor + 2)) * num.underflow
        return np.where((operands + 1) * factor + abs(beta) < num.largest, total, np.inf)

    return Estimate(scaled + beta, error, free=lambda: spread <= 0)


def batch_normalization(case: Case, num: Arithmetic) -> list[Estimate]:
    p: BatchNormalizationParams = case.params
    per_channel = p.data_layout.shape(n=1, h=1, w=1, c=-1)
    mean, variance, beta, gamma = (num.real(case.constants[name]).reshape(per_channel) for name in STATISTICS)

    def errors() -> tuple[float, Array]:
        folded_offset = 4 * num.roundoff * offset_magnitude(case.inputs[0])
        return folded_offset, num.relative(abs(variance) + p.eps, 3) + num.underflow

    return [standardized(num, num.real(case.inputs[0]), mean, variance + p.eps, gamma, beta, errors)]


BATCH_NORMALIZATION = Operator(
    "BatchNormalization",
    params=BatchNormalizationParams,
    constants=STATISTICS,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        shadowed(dtype_in(INPUT, USUAL_DTYPES), dtype_in(OUTPUT, USUAL_DTYPES)),
        same_dtype(INPUT, OUTPUT),
        same_shape(INPUT, OUTPUT),
        [present(slot) for slot in STATISTIC_SLOTS],
        shadowed([rank(slot, 1) for slot in STATISTIC_SLOTS]),
        [same_shape(MEAN_SLOT, slot) for slot in OTHER_SLOTS],
    ],
    well_formed=[
        rank(INPUT, 4),
        shape_is(MEAN_SLOT, lambda case: (image(case).c,), "one for each channel"),
        [dtype_in(slot, USUAL_DTYPES) for slot in STATISTIC_SLOTS],
        usable_eps,
    ],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=batch_normalization,
    features={
        "several-channels": lambda case: image(case).c > 1,
        "several-pixels": lambda case: image(case).h * image(case).w > 1,
        "large-eps": lambda case: case.params.eps > 1e-3,
        "mixed-dtypes": has_mixed_operands,
    },
)


def instance_normalization(case: Case, num: Arithmetic) -> list[Estimate]:
    p: InstanceNormalizationParams = case.params
    x, axes = num.real(case.inputs[0]), plane_axes(p.data_layout)
    terms = x.shape[axes[0]] * x.shape[axes[1]]
    mean = x.sum(axes, keepdims=True) / terms
    variance = np.square(x - mean).sum(axes, keepdims=True) / terms
    spread = variance + p.eps

    def errors() -> tuple[Array, Array]:
        mean_error = num.sum_error(abs(x).sum(axes, keepdims=True), terms) / terms + terms * num.underflow
        squares = spread + 3 * np.minimum(mean * mean, ONE_PASS_REACH**2 * spread)
        spread_error = num.sum_error(squares * terms, terms) / terms + terms * num.underflow + mean_error**2
        return mean_error, np.where((variance + mean * mean) * terms < num.largest, spread_error, np.inf)

    return [standardized(num, x, mean, spread, p.gamma, p.beta, errors)]


INSTANCE_NORMALIZATION = Operator(
    "InstanceNormalization",
    params=InstanceNormalizationParams,
    dtypes=FLOATS,
    contract=[
        counts(inputs=1, outputs=1),
        rank_at_most(INPUT, 4),
        same_shape(INPUT, OUTPUT),
        dtype_in(INPUT, FLOATS),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=[rank(INPUT, 4), finite("gamma", "beta"), usable_eps],
    implied=OUTPUT_SHAPES + QUANTIZATION,
    shapes=input_shape,
    kernel=instance_normalization,
    features={
        "several-channels": lambda case: image(case).c > 1,
        "gamma": lambda case: case.params.gamma != 1,
        "beta": lambda case: case.params.beta != 0,
        "large-eps": lambda case: case.params.eps > 1e-3,
        "long-reduction": lambda case: image(case).h * image(case).w > 256,
    },
)
