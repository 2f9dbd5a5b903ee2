"""From a kernel's estimate to stored values: the one nearest to it, and the interval of all that are right."""

import math

import numpy as np
from msgspec import Struct, structs

from .arithmetic import Arithmetic, Estimate, round_half_away, scales_along
from .dtypes import BOOLEAN, FLOAT32, FLOATS, INTEGER_RANGE, QUANTIZED, STORAGE, Array
from .tensor import Tensor

# A float32 step: it makes a tie go either way, and covers rounding twice on the way to a 16-bit float.
TIE = 2.0**-23


class Allowed(Struct, gc=False):
    """The right answers for one output, in stored units. Where only NaN is right, `low` and `high` are NaN."""

    low: Array
    high: Array
    ideal: Array  # Before rounding to the output's type.
    nan_ok: Array | None = None
    # Set where a quantized result has slack, which the tensor-wide bias test then looks into.
    rounding_error: Array | float | None = None
    # Further intervals, apart from this one, in which an element is right too.
    alternatives: tuple["Allowed", ...] = ()


def nearest(estimate: Estimate, output: Tensor) -> Array:
    """The stored result, rounded as Arm NN does it."""
    value, storage = estimate.value, STORAGE[output.dtype]
    if estimate.fixed_point and (exact := estimate.fixed_point(output)):
        if (inapplicable := np.isnan(exact[0])).any():
            exact[0] = np.where(inapplicable, nearest(structs.replace(estimate, fixed_point=None), output), exact[0])
        return exact[0].astype(storage)
    if estimate.clamp:
        value = value.clip(*estimate.clamp)
    if output.dtype in QUANTIZED and not estimate.is_stored:
        low, high = INTEGER_RANGE[output.dtype]
        levels = round_half_away(value / scales_along(output, np.float32)) + output.offset
        value = np.fmin(np.fmax(levels, low), high)
    return value.astype(storage, copy=False)


def interval(estimate: Estimate, output: Tensor, num: Arithmetic) -> Allowed:
    if estimate.alternatives:
        values = (estimate.value, *estimate.alternatives)
        first, *others = (interval(structs.replace(estimate, value=v, alternatives=()), output, num) for v in values)
        return structs.replace(first, alternatives=tuple(others))
    if estimate.is_stored:
        if output.dtype not in FLOATS:
            values = estimate.value.astype(np.int64)
            return Allowed(values, values, values)
        values = estimate.value.astype(np.float64)
        return Allowed(values, values, values, np.isnan(values))
    if estimate.fixed_point and (exact := estimate.fixed_point(output)):
        return _fixed_point_interval(exact, estimate, output, num)
    if free_for := estimate.free_for:
        estimate = structs.replace(estimate, free=lambda: free_for(output))
    if output.dtype in FLOATS:
        return _float_interval(estimate, output, num)
    if output.dtype in QUANTIZED:
        return _quantized_interval(estimate, output)
    return _integer_interval(estimate, output)


def _fixed_point_interval(exact: list[Array], estimate: Estimate, output: Tensor, num: Arithmetic) -> Allowed:
    low, high, ideal = np.minimum.reduce(exact), np.maximum.reduce(exact), exact[0]
    if (inapplicable := np.isnan(low)).any():
        usual = interval(structs.replace(estimate, fixed_point=None), output, num)
        low, high, ideal = np.where(inapplicable, (usual.low, usual.high, usual.ideal), (low, high, ideal))
    return Allowed(low, high, ideal)


def _widened(estimate: Estimate, error: Array | float) -> tuple[Array, Array, Array | None]:
    """The real interval, and the elements that may be anything, NaN included."""
    least, most = estimate.span() if estimate.span else (estimate.value, estimate.value)
    low, high = least - error, most + error
    free = None
    if not math.isfinite(np.add.reduce(high - low, axis=None)):
        # The error of a value that isn't finite is no better, and must not spoil a span of the other right answers.
        counts = np.isfinite(estimate.value)
        low, high = np.where(counts & np.isfinite(least), low, least), np.where(counts & np.isfinite(most), high, most)
        free = ~np.isfinite(error) & counts
    if estimate.free and np.count_nonzero(named := estimate.free()):
        free = np.broadcast_to(named if free is None else free | named, low.shape)
    if estimate.clamp:
        low, high = low.clip(*estimate.clamp), high.clip(*estimate.clamp)
    return low, high, free


def _float_interval(estimate: Estimate, output: Tensor, num: Arithmetic) -> Allowed:
    value = estimate.value
    error = estimate.error() if estimate.error else 0.0
    if estimate.flushes and (estimate.error or num.accuracy.flush_to_zero):
        error = error + num.underflow
    if output.dtype is not FLOAT32:
        error = error + abs(value) * TIE
    low, high, free = _widened(estimate, error)
    storage = STORAGE[output.dtype]
    low, high = low.astype(storage).astype(np.float64), high.astype(storage).astype(np.float64)
    nan_ok = None
    if free is not None or estimate.nan_ok or estimate.span:
        nan_ok = np.isnan(value) | (estimate.nan_ok() if estimate.nan_ok else False)
    if free is not None:
        low, high, nan_ok = np.where(free, -np.inf, low), np.where(free, np.inf, high), free | nan_ok
    return Allowed(low, high, value.clip(*estimate.clamp) if estimate.clamp else value, nan_ok)


def _quantized_interval(estimate: Estimate, output: Tensor) -> Allowed:
    scale, offset = scales_along(output), output.offset
    least, most = INTEGER_RANGE[output.dtype]
    exact = estimate.sources and all(source.quantized_like(output) for source in estimate.sources)
    steps = 0 if exact else estimate.steps
    error = estimate.error() if estimate.error else 0.0
    low, high, free = _widened(estimate, error)
    # Decoding, dividing by the scale and adding the offset in float32 each move a result that is in range a little.
    reach = 0.5 + steps + (most - least) * 3 * TIE
    low, high = np.ceil(low / scale + (offset - reach)), np.floor(high / scale + (offset + reach))
    floor, ceiling = float(least), float(most)
    if estimate.clamp:
        near = reach - steps
        floor = np.minimum(np.maximum(np.ceil(estimate.clamp[0] / scale + offset - near), least), most)
        ceiling = np.minimum(np.maximum(np.floor(estimate.clamp[1] / scale + offset + near), least), most)
    low, high = np.minimum(np.maximum(low, floor), ceiling), np.minimum(np.maximum(high, floor), ceiling)
    ideal = np.minimum(np.maximum(estimate.value / scale + offset, floor), ceiling)
    if free is not None or estimate.span:
        free = np.isnan(ideal) if free is None else free | np.isnan(ideal)
        low, high = np.where(free, least, low), np.where(free, most, high)
    testable = steps and free is None
    return Allowed(low, high, ideal, rounding_error=error / scale if testable else None)


def _integer_interval(estimate: Estimate, output: Tensor) -> Allowed:
    """Integers are exact, and a real value truncates. Overflow and NaN have no right answer."""
    value = estimate.value
    low, high = estimate.span() if estimate.span else (value, value)
    if estimate.error:
        error = estimate.error()
        low, high = low - error, high + error
    least, most = (0, 1) if output.dtype is BOOLEAN else INTEGER_RANGE[output.dtype]
    free = ~((low >= least) & (high <= most)) | (estimate.free() if estimate.free else False)
    low, high = low.astype(np.int64), high.astype(np.int64)
    if free.any():
        low, high = np.where(free, least, low), np.where(free, most, high)
    return Allowed(low, high, value.astype(np.int64))


def hull(first: Allowed, second: Allowed) -> Allowed:
    """Whatever either allows."""
    masks = [mask for mask in (first.nan_ok, second.nan_ok) if mask is not None]
    nan_ok = np.logical_or.reduce(masks) if masks else None
    return Allowed(np.fmin(first.low, second.low), np.fmax(first.high, second.high), first.ideal, nan_ok)
