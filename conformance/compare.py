"""Judging an implementation's outputs against the allowed intervals."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from .bounds import Allowed
from .dtypes import FLOAT_INFO, FLOATS, INTEGER_RANGE, QUANTIZED, Array
from .tensor import Shape, Tensor

# The bias test reads only results that lie this near an integer. Rounding twice, as fixed-point kernels do, moves a
# result by up to 0.25 before the last rounding, so it never disturbs these.
CLEAR_OF_TIES = 0.24
# Truncation gets half of them wrong, all one way. These two keep chance far from the threshold.
BIAS_SAMPLES, BIAS_LIMIT = 24, 0.3
# A miss of at most this many steps, or this share of the largest result, is a matter of precision.
SLIGHT_STEPS, SLIGHT_SHARE = 4, 0.02
SHOWN = 16


class Mismatch(Struct, frozen=True, omit_defaults=True):
    """Why an output is wrong. The lists hold a few elements around the worst, from flat index `start`."""

    rule: Literal["count", "shape", "dtype", "values", "bias"]
    message: str
    slight: bool = False
    output: int = 0
    position: tuple[int, ...] = ()  # Of the worst element.
    start: int = 0
    got: list[float | str] = []
    low: list[float | str] = []
    high: list[float | str] = []


class Comparison(Struct, gc=False):
    mismatch: Mismatch | None = None
    share: float = 0.0  # The largest error of a passing result, as a share of its bound.
    sharp: bool = False  # Whether the bounds ruled out enough for a pass to mean something.


@np.errstate(all="ignore")
def compare(declared: Sequence[Tensor], allowed: Sequence[Allowed], results: Sequence[Tensor]) -> Comparison:
    """A result without data is passed over."""
    if mismatch := misdescribed(declared, [(result.shape, result.dtype) for result in results]):
        return Comparison(mismatch)
    verdict = Comparison()
    for index, (tensor, bounds, result) in enumerate(zip(declared, allowed, results, strict=True)):
        if result.data is None:
            continue
        got = result.stored.astype(bounds.low.dtype)
        for other in bounds.alternatives:
            bounds = _met_by(got, bounds, other)
        right = _within(got, bounds)
        if np.count_nonzero(right) < right.size:
            return Comparison(_worst(index, tensor, bounds, got, ~right))
        if bounds.low is bounds.high or not got.size:
            verdict.sharp = True
            continue
        error, width = got - bounds.ideal, bounds.high - bounds.low.astype(np.float64, copy=False)
        if bounds.rounding_error is not None and (biased := _bias(index, tensor, bounds, got, error)):
            return Comparison(biased)
        if np.count_nonzero(error):
            verdict.share = max(verdict.share, _share(bounds, error, width))
        verdict.sharp = verdict.sharp or _is_sharp(tensor, bounds, width)
    return verdict


def _share(bounds: Allowed, error: Array, width: Array) -> float:
    """The largest error as a share of the room on its side. An element with one right answer has none."""
    room = np.where(error > 0, bounds.high, bounds.low) - bounds.ideal
    return min(float(np.fmax.reduce((error / room)[width > 0], initial=0)), 1.0)


def _within(got: Array, bounds: Allowed) -> Array:
    right = (got >= bounds.low) & (got <= bounds.high)
    return right if bounds.nan_ok is None else right | (np.isnan(got) & bounds.nan_ok)


def _met_by(got: Array, first: Allowed, second: Allowed) -> Allowed:
    """The first interval, except for the elements that only the second holds."""
    switch = _within(got, second) & ~_within(got, first)
    pairs = ((second.low, first.low), (second.high, first.high), (second.ideal, first.ideal))
    low, high, ideal = (np.where(switch, *pair) for pair in pairs)
    nan_ok = switch if first.nan_ok is None else switch | first.nan_ok
    return Allowed(low, high, ideal, nan_ok, first.rounding_error)


def misdescribed(declared: Sequence[Tensor], results: Sequence[tuple[Shape, str]]) -> Mismatch | None:
    """Each result is a shape and the name of a dtype."""
    if len(results) != len(declared):
        return Mismatch("count", f"{len(results)} outputs came back, not {len(declared)}")
    for index, (tensor, (shape, dtype)) in enumerate(zip(declared, results, strict=True)):
        if dtype != tensor.dtype:
            return Mismatch("dtype", f"output{index} is {dtype}, not {tensor.dtype}", output=index)
        if shape != tensor.shape:
            message = f"output{index} has shape {list(shape[:8])}, not {list(tensor.shape)}"
            return Mismatch("shape", message, output=index)
    return None


def unjudged(tensor: Tensor, bounds: Allowed) -> Array:
    """The elements that may hold anything."""
    least, most = INTEGER_RANGE.get(tensor.dtype, (-np.inf, np.inf))
    return (bounds.low <= least) & (bounds.high >= most)


def _is_sharp(tensor: Tensor, bounds: Allowed, width: Array) -> bool:
    """At least a quarter of the elements are held to a small part of what they could be."""
    if tensor.dtype in FLOATS:
        loose = width > abs(bounds.ideal) / 4 + 1e-6
        if bounds.nan_ok is not None:
            loose |= np.isinf(width)
    else:
        least, most = INTEGER_RANGE[tensor.dtype]
        loose = width > ((most - least) / 16 if tensor.dtype in QUANTIZED else 0)
    return bool(np.count_nonzero(loose) * 4 <= loose.size * 3)


def bias_sample(tensor: Tensor, bounds: Allowed) -> Array | None:
    """The flat indexes of the results that the bias test reads, if there are enough."""
    if bounds.rounding_error is None:
        return None
    least, most = INTEGER_RANGE[tensor.dtype]
    rounded = np.rint(bounds.ideal)
    clear = (abs(bounds.ideal - rounded) + bounds.rounding_error < CLEAR_OF_TIES) & (rounded > least) & (rounded < most)
    _, first = np.unique(bounds.ideal[clear], return_index=True)  # Equal results are one piece of evidence.
    return np.flatnonzero(clear)[first] if len(first) >= BIAS_SAMPLES else None


def _bias(index: int, tensor: Tensor, bounds: Allowed, got: Array, error: Array) -> Mismatch | None:
    """Results that each lie within their step of slack, but lean one way: down, up, or toward or away from zero."""
    if got.size < BIAS_SAMPLES or np.count_nonzero(abs(error) > 1 - CLEAR_OF_TIES) < BIAS_SAMPLES * BIAS_LIMIT:
        return None
    if (sample := bias_sample(tensor, bounds)) is None:
        return None
    ideal = np.ravel(bounds.ideal)[sample]
    misses = got.ravel()[sample] - np.rint(ideal)
    upward, outward = misses.mean(), (misses * np.sign(ideal - tensor.offset)).mean()
    lean, ways = (upward, ("down", "up")) if abs(upward) >= abs(outward) else (outward, ("toward zero", "from zero"))
    if abs(lean) < BIAS_LIMIT:
        return None
    message = (
        f"output{index} leans {ways[int(lean > 0)]} by {abs(lean):.2f} steps on average, "
        f"over {len(ideal)} distinct results that are far from a rounding tie"
    )
    return Mismatch("bias", message, slight=True, output=index)


def _worst(index: int, tensor: Tensor, bounds: Allowed, got: Array, wrong: Array) -> Mismatch:
    got, low, high, ideal = (np.ravel(values) for values in (got, bounds.low, bounds.high, bounds.ideal))
    beyond = np.maximum(low - got, got - high).astype(np.float64)
    excess = np.where(wrong.ravel(), np.where(np.isnan(beyond), np.inf, beyond), -1)
    at = int(excess.argmax())
    distance = abs(float(got[at] - ideal[at]))
    if tensor.dtype in FLOATS:
        info = FLOAT_INFO[tensor.dtype]
        ulp = max(2.0 ** np.floor(np.log2(abs(ideal[at]))), float(info.smallest_normal)) * float(info.eps)
        away = f"{distance / ulp:.3g} ULPs"
        slight = excess[at] <= SLIGHT_SHARE * abs(ideal[np.isfinite(ideal)]).max(initial=0)
    else:
        away = f"{distance:.3g} steps"
        slight = tensor.dtype in QUANTIZED and excess[at] <= SLIGHT_STEPS
    position = [int(i) for i in np.unravel_index(at, tensor.shape)]
    interval = _text(low[at]) if not low[at] < high[at] else f"[{_text(low[at])}, {_text(high[at])}]"
    message = f"output{index}{position} is {_text(got[at])}, allowed {interval}"
    if np.isfinite(distance):
        message += f", {away} from the ideal"
    message += f"; {np.count_nonzero(wrong)} of {wrong.size} wrong"
    start = max(0, min(at - SHOWN // 2, got.size - SHOWN))
    shown = [[_plain(value) for value in values[start : start + SHOWN].tolist()] for values in (got, low, high)]
    return Mismatch("values", message, bool(slight), index, tuple(position), start, *shown)


def _plain(value: float) -> float | str:
    return value if np.isfinite(value) else str(value)


def _text(value: np.generic) -> str:
    return str(value) if isinstance(value, np.integer) else f"{float(value) + 0:.9g}"  # -0 + 0 is 0.
