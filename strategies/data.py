"""Tensor data: the patterns that a base case's siblings are filled with."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ..conformance.case import Case
from ..conformance.dtypes import (
    BOOLEAN,
    FLOAT16,
    FLOAT_INFO,
    FLOATS,
    INTEGER_RANGE,
    QASYMM_U8,
    QUANTIZED,
    SIGNED64,
    Array,
)
from ..conformance.tensor import Tensor

# A flat array of stored values. Those outside an integer type's range are clipped afterwards.
Pattern = Callable[[Generator, Tensor], Array]
# Leaves room for sums and products of two, which have no right answer once they overflow.
INTEGER_REACH = 30_000


def _levels(rng: Generator, count: int, low: int, high: int) -> Array:
    """Several times faster than `rng.integers` at these sizes."""
    return np.floor(rng.uniform(low, high + 1, count))


def _range(tensor: Tensor) -> tuple[int, int]:
    return INTEGER_RANGE[tensor.dtype] if tensor.dtype in QUANTIZED else (-INTEGER_REACH, INTEGER_REACH)


def uniform(rng: Generator, tensor: Tensor) -> Array:
    if tensor.dtype in FLOATS:
        return rng.uniform(-4, 4, tensor.size)
    return _levels(rng, tensor.size, *_range(tensor))


def positive(rng: Generator, tensor: Tensor) -> Array:
    if tensor.dtype in FLOATS:
        return rng.uniform(0.1, 4, tensor.size)
    return _levels(rng, tensor.size, tensor.offset + 1, _range(tensor)[1])


def negative(rng: Generator, tensor: Tensor) -> Array:
    """A maximum that starts from zero, or padding that leaks in, shows here."""
    return 2 * tensor.offset - positive(rng, tensor)


def signs(rng: Generator, tensor: Tensor) -> Array:
    """+1 and -1: every partial sum is exact, so a dropped term shows however long the sum."""
    return _levels(rng, tensor.size, 0, 1) * 2 + (tensor.offset - 1)


def ties(rng: Generator, tensor: Tensor) -> Array:
    """Few distinct values, on a grid: equal elements, zeros, and results halfway between two steps."""
    levels = _levels(rng, tensor.size, -7, 7)
    return levels / 2 if tensor.dtype in FLOATS else levels + tensor.offset


def sparse(rng: Generator, tensor: Tensor) -> Array:
    """Mostly real zero: all-zero vectors, and rows with one dominant element."""
    return np.where(rng.random(tensor.size) < 0.15, wide(rng, tensor), tensor.offset)


def wide(rng: Generator, tensor: Tensor) -> Array:
    """Magnitudes spread evenly on a log scale, out to the tails of sigmoid and exp."""
    sign = rng.uniform(-1, 1, tensor.size)
    if tensor.dtype in FLOATS:
        return np.copysign(np.exp2(rng.uniform(-8, 7, tensor.size)), sign)
    low, high = _range(tensor)
    magnitudes = np.exp2(rng.uniform(0, (high - low).bit_length() - 1, tensor.size))
    return np.copysign(np.floor(magnitudes), sign) + tensor.offset


def clustered(rng: Generator, tensor: Tensor) -> Array:
    """A large mean with a tiny variance."""
    if tensor.dtype in FLOATS:
        return rng.uniform(100, 100 + max(0.25, 1000 * float(FLOAT_INFO[tensor.dtype].eps)), tensor.size)
    high = _range(tensor)[1]
    return _levels(rng, tensor.size, high - 3, high)


def large(rng: Generator, tensor: Tensor) -> Array:
    """Floats up to the top of their range, integers that float32 can't hold, and quantized values at their limits."""
    sign = rng.uniform(-1, 1, tensor.size)
    if tensor.dtype in QUANTIZED:
        return np.where(sign < 0, *_range(tensor))
    if tensor.dtype in FLOATS:
        top = float(FLOAT_INFO[tensor.dtype].maxexp) - 0.01
        exponents = ((3, top / 5 + 4), (3, top / 5 + 4), (3, top), (top - 3, top))[int(4 * rng.random())]
        return np.copysign(np.exp2(rng.uniform(*exponents, tensor.size)), sign)
    # Close together, so that only their low bits tell them apart.
    centre = float(rng.choice([2**24 + 8, -(2**24) - 8, 2**30 - 9, -(2**30)]))
    return _levels(rng, tensor.size, -8, 8) + centre * (2**20 if tensor.dtype is SIGNED64 else 1)


def tiny(rng: Generator, tensor: Tensor) -> Array:
    """Subnormals and their neighbours."""
    if tensor.dtype not in FLOATS:
        return _levels(rng, tensor.size, tensor.offset - 1, tensor.offset + 1)
    exponents = rng.uniform(-9, 3 if tensor.dtype is FLOAT16 else 6, tensor.size)
    return uniform(rng, tensor) * np.exp2(exponents) * float(FLOAT_INFO[tensor.dtype].smallest_normal)


def non_finite(rng: Generator, tensor: Tensor) -> Array:
    """A few NaNs, or a few infinities, among ordinary values."""
    values = uniform(rng, tensor)
    if tensor.dtype in FLOATS:
        count = 1 + tensor.size // 24
        specials = np.nan if rng.random() < 0.5 else np.copysign(np.inf, rng.uniform(-1, 1, count))
        values[rng.integers(tensor.size, size=count)] = specials
    return values


PATTERNS: dict[str, Pattern] = {
    "uniform": uniform,
    "positive": positive,
    "negative": negative,
    "signs": signs,
    "ties": ties,
    "sparse": sparse,
    "wide": wide,
    "clustered": clustered,
    "large": large,
    "tiny": tiny,
    "non-finite": non_finite,
}
# Weights stay ordinary under these: a model's don't hold NaN, and tiny times tiny tests nothing.
INPUT_ONLY = frozenset({"negative", "sparse", "tiny", "non-finite"})


def holding(tensor: Tensor, values: Array) -> Tensor:
    """The tensor with these stored values, clipped to its type."""
    if tensor.dtype is BOOLEAN:
        return tensor.holding(values > 0)
    if tensor.dtype not in FLOATS:
        low, high = INTEGER_RANGE[tensor.dtype]
        values = np.minimum(np.maximum(values, low), high)
    return tensor.holding(values)


def holding_real(tensor: Tensor, values: Array) -> Tensor:
    """The tensor with the stored values nearest to these real ones, for an operator's own `data` function."""
    return holding(tensor, np.rint(values / tensor.scales[0]) + tensor.offset if tensor.dtype in QUANTIZED else values)


def fill(case: Case, rng: Generator, pattern: str) -> Case:
    """The case with data in every input and constant."""
    make = PATTERNS[pattern]
    inputs = tuple(holding(tensor, make(rng, tensor)) for tensor in case.inputs)
    constants = {name: _constant(tensor, rng, pattern) for name, tensor in case.constants.items()}
    return Case(case.op, inputs, case.outputs, constants, case.params, case.handles)


def zeroed(case: Case) -> Case:
    """The case with real zero throughout every input and constant."""
    inputs = tuple(holding(x, np.full(x.size, x.offset)) for x in case.inputs)
    constants = {name: holding(x, np.full(x.size, x.offset)) for name, x in case.constants.items()}
    return Case(case.op, inputs, case.outputs, constants, case.params, case.handles)


def fill_like(case: Case, model: Case) -> Case:
    """Each operand takes the values of the model's in the same place, if that has its dtype, repeated or cut to fit."""
    theirs = {slot.name: tensor for slot, tensor in zip(model.slots(), model.tensors, strict=True)}
    for slot, tensor in zip(case.slots(), case.tensors, strict=True):
        if (other := theirs.get(slot.name)) and other.data is not None and other.dtype is tensor.dtype:
            case = slot.put(case, tensor.holding(np.resize(other.stored, tensor.size)))
    return case


def _constant(tensor: Tensor, rng: Generator, pattern: str) -> Tensor:
    ordinary = pattern in INPUT_ONLY or (pattern == "large" and tensor.dtype not in QUANTIZED)
    values = (uniform if ordinary else PATTERNS[pattern])(rng, tensor)
    if tensor.dtype in QUANTIZED and tensor.dtype is not QASYMM_U8 and not tensor.offset and pattern != "large":
        values = np.maximum(values, INTEGER_RANGE[tensor.dtype][0] + 1)  # Symmetric weights, by convention.
    return holding(tensor, values)
