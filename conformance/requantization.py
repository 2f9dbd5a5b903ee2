"""Fixed-point requantization: how integer kernels turn int32 sums into 8-bit results."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from .arithmetic import round_half_away
from .dtypes import INTEGER_RANGE, Array
from .scalars import I32_MAX, I32_MIN, f32
from .tensor import Tensor

Rounding = Literal["double", "single"]
MAX_EXPONENT = 30


def split(real: Array) -> tuple[Array, Array]:
    """A multiplier as `mantissa * 2**(exponent - 31)`. One too small to shift by becomes 0."""
    fraction, exponent = np.frexp(np.minimum(real, 2.0**40))
    mantissa = (fraction * 2.0**31 + 0.5).astype(np.int64)
    carry = mantissa >> 31
    exponent = exponent + carry
    kept = exponent >= -31
    return (mantissa >> carry) * kept, exponent * kept


def rescale(sums: Array, real: Array, rounding: Rounding) -> Array:
    """`sums * real` in whole numbers, or NaN where the arithmetic overflows."""
    mantissa, exponent = split(real)
    left = np.maximum(exponent, 0)
    shifted, right = sums * np.exp2(left), left - exponent
    fits = (shifted >= I32_MIN) & (shifted <= I32_MAX) & (exponent <= MAX_EXPONENT)
    product = shifted.astype(np.int64) * mantissa
    if rounding == "single":  # Ties go up.
        result = (product + (2**30 << right)) >> (31 + right)
    else:  # Ties go up, and then away from zero.
        high = (product + 2**30) >> 31
        result = np.sign(high) * ((abs(high) + ((1 << right) >> 1)) >> right)
    return np.where(fits, result, np.nan)


class Accumulators(Struct, gc=False):
    """The exact integer sums of one output, bias included."""

    sums: Array
    # The real value of one unit of a sum. Each entry is one way to round it, and broadcasts against the sums.
    units: list[Array]
    # A fused activation's range, in real units.
    clamp: tuple[float, float] = (-math.inf, math.inf)

    def requantized(self, rounding: Rounding, output: Tensor) -> list[Array]:
        """The stored results for each of the units, with NaN where there is none."""
        limits = self._limits(output)
        if limits is None or output.per_axis:
            return []
        results = (rescale(self.sums, unit / output.scales[0], rounding) + output.offset for unit in self.units)
        return [
            np.where(abs(y + 0.5) < 2**31, np.minimum(np.maximum(y, limits[0]), limits[1]), np.nan) for y in results
        ]

    def overflow(self, output: Tensor) -> Array | bool:
        """The elements for which the arithmetic leaves int32."""
        if self._limits(output) is None:
            return True
        if abs(self.sums).max(initial=1) * max(self.units[0].max() / output.scales[0], 1) < 2**29:
            return False
        return np.isnan(self.requantized("double", output)[0])

    def _limits(self, output: Tensor) -> list[float] | None:
        """The stored range. None if an end of the activation's doesn't fit int32."""
        least, most = INTEGER_RANGE[output.dtype]
        limits: list[float] = []
        for end in self.clamp:
            if math.isfinite(end):
                end = output.offset + float(round_half_away(np.array(f32(end / output.scales[0]))))
                if not I32_MIN <= end <= I32_MAX:
                    return None
            limits.append(min(max(end, least), most))
        return limits
