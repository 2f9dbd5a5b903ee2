"""What a kernel computes with, and what it returns."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from .dtypes import FLOAT16, FLOAT32, FLOAT_INFO, FLOATS, QUANTIZED, Array, DType
from .tensor import Tensor

Span = tuple[Array, Array]


class Accuracy(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What an implementation declares about its arithmetic. The defaults suit ordinary float32 runtimes."""

    # "Float16" means that Float16 cases are computed in float16. Others get float32, but for BFloat16 Sigmoid.
    accumulator: Literal["Float32", "Float16"] = "Float32"
    # Whether the accumulator's subnormals may be read or written as zero.
    flush_to_zero: bool = True
    # A declared fixed-point rounding holds 8-bit convolutions and FullyConnected to the bit.
    requantization: Literal["any", "double", "single"] = "any"


class Estimate(Struct, gc=False):
    """
    One output as a kernel gives it: the value in real units, and how far a right answer may lie from it.

    The callables are only evaluated for the oracle, so the reference implementation doesn't pay for bounds.
    Rounding to the output's type is allowed for elsewhere.
    """

    value: Array
    # Absolute error. It is ignored where the value isn't finite; where it isn't finite itself, anything passes.
    error: Callable[[], Array | float] | None = None
    # Where several answers are right, the least and the greatest. The error widens them.
    span: Callable[[], Span] | None = None
    # Other values that are just as right, element by element, although what lies between them is not.
    alternatives: Sequence[Array] = ()
    # Elements that have no right answer.
    free: Callable[[], Array | bool] | None = None
    # Elements that may also be NaN. Those whose value is NaN always may.
    nan_ok: Callable[[], Array | bool] | None = None
    # A range that no error excuses leaving.
    clamp: tuple[float, float] | None = None
    # The steps by which a quantized result may miss the correctly rounded value...
    steps: int = 1
    # ...unless these tensors are all quantized like the output, which leaves nothing to round.
    sources: tuple[Tensor, ...] = ()
    # Whether an implementation that flushes subnormals may do so here.
    flushes: bool = True
    # Whether `value` holds the output's stored values rather than real ones. They are held to the bit.
    is_stored: bool = False
    # Given the output tensor, every stored result that the declared requantization allows. NaN where it doesn't apply.
    fixed_point: Callable[[Tensor], list[Array]] | None = None
    # In place of `free`, where that depends on the output tensor's quantization.
    free_for: Callable[[Tensor], Array | bool] | None = None

    @classmethod
    def stored(cls, values: Array) -> "Estimate":
        return cls(values, is_stored=True, flushes=False)

    @classmethod
    def moved(cls, value: Array, *sources: Tensor) -> "Estimate":
        """Real values that were only rearranged, and are encoded with the output's quantization."""
        return cls(value, sources=sources, flushes=False)

    @classmethod
    def unjudged(cls, tensor: Tensor) -> "Estimate":
        return cls(np.zeros(tensor.shape), free=lambda: True)


def scales_along(tensor: Tensor, precision: type[np.floating[Any]] = np.float64) -> Any:
    """The scale, or the scales in a shape that broadcasts along quant_dim."""
    if len(tensor.scales) == 1:
        return precision(tensor.scales[0])
    trailing = tensor.rank - 1 - (tensor.quant_dim or 0)
    return np.array(tensor.scales, precision).reshape(-1, *(1,) * trailing)


class Arithmetic:
    """Decodes operands in the precision of this evaluation, and describes that of the implementation."""

    def __init__(self, precision: type[np.floating[Any]], accuracy: Accuracy, half: bool, flush: bool = False) -> None:
        self.precision = precision  # float64 for the oracle, float32 for the reference implementation.
        self.accuracy = accuracy
        self.accumulator: DType = FLOAT16 if half else FLOAT32
        self._flush = flush
        info = FLOAT_INFO[self.accumulator]
        self.roundoff = float(info.eps) / 2  # The relative error of one correctly rounded operation.
        self.largest = float(info.max)
        self.smallest_normal = float(info.smallest_normal)
        # The absolute error of one operation that underflows.
        self.underflow = self.smallest_normal if accuracy.flush_to_zero else float(info.smallest_subnormal)

    def real(self, tensor: Tensor) -> Array:
        """Real values: floats for float and quantized types, and exact int64 for the others."""
        if tensor.dtype in FLOATS:
            values = tensor.stored.astype(self.precision)
            return np.where(abs(values) < self.smallest_normal, 0 * values, values) if self._flush else values
        if tensor.dtype not in QUANTIZED:
            return tensor.stored.astype(np.int64)
        return self.levels(tensor) * scales_along(tensor, self.precision)

    def levels(self, tensor: Tensor) -> Array:
        """A quantized tensor's stored values less its offset."""
        values = tensor.stored.astype(self.precision)
        return values - tensor.offset if tensor.offset else values

    def bias(self, tensor: Tensor) -> Array:
        """A Signed32 bias has its own scale, and a scale of 0 means plain integers."""
        if tensor.dtype in FLOATS:
            return self.real(tensor)
        scale = scales_along(tensor, self.precision)
        return tensor.stored.astype(self.precision) * (scale + (scale == 0))

    def relative(self, magnitude: Array, roundings: float | Array = 1) -> Array:
        """The error of that many roundings of numbers of this size."""
        return abs(magnitude) * (roundings * self.roundoff)

    def sum_error(self, magnitude: Array, terms: int, whole: Callable[[], bool] | None = None) -> Array:
        """
        The error of a sum in any order, from the sum of its terms' magnitudes.

        `whole` tells whether every term is an integer. Such a sum is exact while it fits the accumulator's
        significand, which keeps long sums sharp.
        """
        # The spare roundings cover decoding, the products and a final scaling.
        growth = float(np.expm1((terms + 8) * self.roundoff))
        error = magnitude * growth + terms * self.underflow
        if whole is not None and terms * growth > 0.01 and whole():
            error = np.where(magnitude * self.roundoff <= 1, 0.0, error)
        if not magnitude.max(initial=0) < self.largest / 2:  # Some order of summation overflows.
            error = np.where(magnitude * (1 + growth) < self.largest, error, np.inf)
        return error


def are_whole(*tensors: Tensor) -> bool:
    """Whether these are float tensors that hold only integers."""
    return all(tensor.dtype in FLOATS and not (tensor.stored.astype(np.float32) % 1).any() for tensor in tensors)


def round_half_away(values: Array) -> Array:
    """Ties go away from zero, as in C. Adding 0.5 in float64 is exact for every float32."""
    wide = values.astype(np.float64, copy=False)
    return np.trunc(wide + np.copysign(0.5, wide))
