"""
The operations of an LSTM step, on plain values and on intervals that hold every correct kernel's values.

Each array has an extra first axis: of length 1 for values, and of length 2 for low and high ends. Sums and rising
functions then work on both alike. An end that is NaN means that the element has no right answer.
"""

from collections.abc import Callable, Sequence
from math import expm1, inf
from typing import NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, round_half_away
from ..dtypes import Array

# Layer norm uses this in place of a variance of 0. Some kernels add it to every variance.
LEAST_VARIANCE = 1e-8
# Multiplies an error to move the two ends of a [2, gates, batch, units] interval apart.
OUTWARD = np.array([-1.0, 1.0]).reshape(2, 1, 1, 1)


class Format(NamedTuple):
    """How a kernel may store an intermediate value. The arrays have one entry for each gate."""

    absolute: float | Array = 0.0  # The error of one rounding is this...
    relative: float = 0.0  # ...plus this share of the value.
    top: float | Array | None = None  # Where it saturates.
    running: bool = False  # Whether a sum may be stored after each term, as CpuRef does.


def int16(scale: float | Array, running: bool = False) -> Format:
    return Format(scale / 2, 0.0, scale * 32767, running)


class Formats(NamedTuple):
    sums: Format
    gates: Format
    cell: Format
    # The absolute error of sigmoid and tanh.
    approximation: float
    projection: Format = Format()
    normalized: Format = Format()
    rescaled: Format = Format()  # Normalized values after their weights.
    # The error of a variance, as a share of the mean square, for each unit.
    variance: float = 0.0
    overflow: float = inf


def sigmoid(values: Array) -> Array:
    return 1 / (1 + np.exp(-values))


class Values:
    """Plain arithmetic, in the operands' precision."""

    def __init__(self, formats: Formats) -> None:
        self.formats = formats

    def stored(self, values: Array, form: Format, roundings: int = 1) -> Array:
        return values

    def activated(self, function: Callable[[Array], Array], values: Array) -> Array:
        return function(values)

    def product(self, a: Array, b: Array) -> Array:
        return a * b

    def affine(self, x: Array, weights: Array, addends: Sequence[Array], form: Format) -> Array:
        return sum(addends, x @ weights)

    def normalized(self, values: Array) -> Array:
        centred = values - _mean(values)
        variance = _mean(centred * centred)
        return centred / np.sqrt(np.where(variance == 0, LEAST_VARIANCE, variance))

    def rounded(self, values: Array) -> Array:
        return round_half_away(values).astype(values.dtype)


class Intervals(Values):
    """Each operation widens its result by the most that a kernel with these formats can lose in it."""

    def __init__(self, formats: Formats, num: Arithmetic) -> None:
        super().__init__(formats)
        self.num = num
        self.limit = min(formats.overflow, num.largest) / 2

    def stored(self, values: Array, form: Format, roundings: int = 1) -> Array:
        size, num = abs(values), self.num
        error = size * (roundings * (form.relative + num.roundoff)) + roundings * (form.absolute + num.underflow)
        if form.top is None:
            return self._without_overflow(values + OUTWARD * error, size)
        return OUTWARD * np.maximum(OUTWARD * values + error, -form.top)  # Saturated or not: the interval holds both.

    def _without_overflow(self, ends: Array, size: Array) -> Array:
        fits = size < self.limit
        return ends if np.count_nonzero(fits) == fits.size else np.where(fits.all(0), ends, np.nan)

    def activated(self, function: Callable[[Array], Array], values: Array) -> Array:
        result = function(values)
        if function is sigmoid or function is np.tanh:
            result = result + OUTWARD * self.formats.approximation
        return self.stored(result, self.formats.gates)

    def product(self, a: Array, b: Array) -> Array:
        corners = a[:, None] * b
        return np.array([np.minimum.reduce(corners, (0, 1)), np.maximum.reduce(corners, (0, 1))])

    def affine(self, x: Array, weights: Array, addends: Sequence[Array], form: Format) -> Array:
        sizes = abs(weights)
        if len(x) == 1:
            total, magnitude = x @ weights, abs(x) @ sizes
        else:
            middle, radius = (x[:1] + x[1:]) / 2, (x[1:] - x[:1]) / 2
            total, magnitude = middle @ weights + OUTWARD * (radius @ sizes), (abs(middle) + radius) @ sizes
        for addend in addends:
            size = abs(addend) if len(addend) == 1 else np.maximum(-addend[:1], addend[1:])
            total, magnitude = total + addend, magnitude + size
        terms = x.shape[-1] + len(addends)
        error = self.num.sum_error(magnitude, terms)
        if not form.running:
            return self.stored(self._without_overflow(total + OUTWARD * error, magnitude), form, 2)
        # No partial sum, in any order, passes the sum of the positive terms or that of the negative ones.
        reach = (magnitude - OUTWARD * total[::-1]) / 2
        drift = np.maximum(reach[:1], reach[1:]) * expm1(min(terms * form.relative, 100)) + magnitude * form.relative
        error = error + drift + (terms + 1) * form.absolute
        if form.top is not None:
            error = error + np.maximum(reach + error - form.top, 0)
        return self._without_overflow(total + OUTWARD * (error * (magnitude > 0)), magnitude)

    def normalized(self, values: Array) -> Array:
        num, units = self.num, values.shape[-1]
        if units == 1:
            return np.where(values * values < num.largest / 2, 0.0, np.nan)  # A one-pass variance overflows.
        middle, radius = (values[:1] + values[1:]) / 2, (values[1:] - values[:1]) / 2
        centred, square = middle - _mean(middle), _mean((abs(middle) + radius) ** 2)
        # An element's own error moves the mean its way too.
        moved = radius * (1 - 2 / units) + (_mean(radius) + num.relative(np.sqrt(square), units + 4))
        # The deviation is a norm, so it moves by no more than the norm of the errors.
        deviation = np.maximum(np.sqrt(_mean(centred * centred)) + OUTWARD * np.sqrt(_mean(radius * radius)), 0)
        # A variance taken in one pass cancels, and an integer one drops its fraction.
        lost = square * ((units + 4) * (3 * num.roundoff + self.formats.variance))
        variance = deviation**2 + OUTWARD * (lost + (4 * self.formats.sums.absolute**2 + num.underflow))
        variance[1] += LEAST_VARIANCE
        usable = (variance[:1] > 0) & (square * units < num.largest / 2)
        ends = self.product(centred + OUTWARD * moved, np.where(usable, variance, np.nan) ** -0.5)
        return np.where(square == 0, 0.0, ends)

    def rounded(self, values: Array) -> Array:
        """Near a tie, either neighbour."""
        return np.rint(values + OUTWARD * 0.01)


def _mean(values: Array) -> Array:
    return np.add.reduce(values, -1, keepdims=True) / values.shape[-1]
