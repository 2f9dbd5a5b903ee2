"""The kernel that the convolutions and FullyConnected share: sums of input times weight, plus a bias."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from ..arithmetic import Arithmetic, Estimate, are_whole
from ..case import Case
from ..dtypes import QUANTIZED, QUANTIZED_8, Array
from ..operator import Kernel
from ..requantization import Accumulators
from .weights import bias_scale_is_product


class Layer(Struct, gc=False):
    """How an operator pairs its input with its weight."""

    # Rearranges the weight, so that its first axis is the output's channel.
    filters: Callable[[Array], Array]
    # The sums of products of an input and such filters, in the output's shape. Padding is zero.
    dot: Callable[[Array, Array], Array]
    terms: int  # The most products in one sum.
    channel_axis: int  # The output's, counted from the end.
    scales_follow_channels: bool = True  # False if the weight's scale varies within a sum.

    def magnitude(self, x: Array, filters: Array) -> Array:
        """At least the sum of the products' magnitudes. Float32 is twice as fast, and its error is added on."""
        sums = self.dot(np.abs(x, dtype=np.float32), np.abs(filters, dtype=np.float32))
        return sums * np.float64(1 + (self.terms + 2) * 2.0**-23)

    def per_channel(self, values: Array) -> Array:
        """One value becomes a scalar, which NumPy computes with several times faster."""
        return values[0] if len(values) == 1 else values.reshape(-1, *(1,) * (-1 - self.channel_axis))


def weighted_sum(case: Case, num: Arithmetic, layer: Layer) -> tuple[Estimate, Accumulators | None]:
    """The estimate, and an 8-bit integer kernel's sums if the case has such."""
    x, weight = case.inputs[0], case.constants["weight"]
    bias = layer.per_channel(num.bias(case.constants["bias"])) if case.params.bias_enabled else 0.0
    if x.dtype not in QUANTIZED or x.per_axis or not layer.scales_follow_channels:
        return _real_sum(case, num, layer, bias), None

    # In float64 these sums are exact, whatever the precision of this evaluation.
    levels, filters = x.stored - np.float64(x.offset), layer.filters(weight.stored - np.float64(weight.offset))
    unit = layer.per_channel(np.array(weight.scales) * x.scales[0])
    sums = layer.dot(levels, filters)

    def error() -> Array:
        """That of an implementation that decodes its operands and adds them in float32."""
        return num.sum_error(layer.magnitude(levels, filters) * unit + abs(bias), layer.terms + 1)

    estimate = Estimate(sums * unit + bias, error)
    if x.dtype not in QUANTIZED_8 or not bias_scale_is_product(case):
        return estimate, None
    if case.params.bias_enabled:
        sums = sums + layer.per_channel(case.constants["bias"].stored)
    rounded = unit.astype(np.float32).astype(np.float64)
    return estimate, Accumulators(sums, [rounded, unit] if np.count_nonzero(rounded != unit) else [unit])


def held_to_declaration(estimate: Estimate, accumulators: Accumulators | None, num: Arithmetic) -> Estimate:
    if accumulators is not None and num.accuracy.requantization != "any":
        estimate.fixed_point = partial(accumulators.requantized, num.accuracy.requantization)
    return estimate


def kernel_of(layer_of: Callable[[Case], Layer]) -> Kernel:
    return lambda case, num: [held_to_declaration(*weighted_sum(case, num, layer_of(case)), num)]


def _real_sum(case: Case, num: Arithmetic, layer: Layer, bias: Array | float) -> Estimate:
    x, filters = num.real(case.inputs[0]), layer.filters(num.real(case.constants["weight"]))
    meets_padding = None
    if not np.isfinite(filters).all():
        filters, non_finite, meets_padding = _set_aside_non_finite(layer, x, filters)
        bias = bias + non_finite

    def error() -> Array:
        magnitude = layer.magnitude(x, filters) + abs(bias)
        return num.sum_error(magnitude, layer.terms + 1, whole=lambda: are_whole(*case.operands))

    return Estimate(layer.dot(x, filters) + bias, error, nan_ok=meets_padding)


def _set_aside_non_finite(layer: Layer, x: Array, filters: Array) -> tuple[Array, Array, Callable[[], Array]]:
    """
    Finite filters, what the other weights add to each sum, and the sums in which one of those meets padding.

    A kernel that skips padding has a number there, and one that multiplies by zero has NaN. Both are right.
    """
    special = ~np.isfinite(filters)
    finite = np.nan_to_num(filters, posinf=1, neginf=-1)
    met = layer.dot(np.ones_like(x), special.astype(x.dtype))
    signs = layer.dot(np.sign(x), finite * special)
    added = np.where(met == 0, 0, np.where(abs(signs) == met, signs * np.inf, np.nan))
    return finite, added, lambda: met < layer.per_channel(special.reshape(len(special), -1).sum(axis=1))
