"""Slice, StridedSlice, Gather and Pad."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from numpy.random import Generator

from ...conformance.case import INPUT, INPUT_1, Case
from ...conformance.dtypes import BOOLEAN, FLOATS, INTEGER_RANGE, QUANTIZED, SIGNED32, DType
from ...conformance.ops.indexing import (
    GATHER,
    MAX_SLICE_RANK,
    PAD,
    SLICE,
    STRIDED_SLICE,
    GatherParams,
    PadParams,
    SliceParams,
    StridedSliceParams,
    padded_shape,
)
from ...conformance.scalars import I32_MAX, I32_MIN, f32
from ...conformance.tensor import Shape, Tensor
from ..data import PATTERNS, holding
from ..opstrategy import OpStrategy
from ..picker import CHANNELS, MAX_ELEMENTS, SMALL_SIZES, Picker
from ..tensors import alike, output_like, tensor, with_size
from .joining import wrapped_origins

MARGINS = (0, 0, 0, 0, 1, 1, 1, 2, 3, 9)
# Some that 16-bit floats must round: 257 is a tie for BFloat16, and 2049 for Float16.
FLOAT_VALUES = tuple(map(f32, (0, 1, -1, 0.5, 0.1, -2.7, 257, 2049, 1e-3, -65504)))
# A fraction truncates toward zero.
INTEGER_VALUES = tuple(map(f32, (0, 1, -1, 2.7, -2.7, 300, -70000, 2**24 + 2, I32_MIN)))


def margins(pick: Picker, shape: Shape) -> tuple[tuple[int, int], ...]:
    """What to add before and after on each axis. Leading axes get nothing once the tensor has grown large."""
    # Kernels have a path of their own for an image's height and width.
    spared = (-4, -1) if len(shape) == 4 and pick.chance("spatial_only", 4) else ()
    pairs, count = [], prod(shape)
    for axis in reversed(range(-len(shape), 0)):
        high = 0 if axis in spared else MARGINS[-1]
        before, after = (pick.integer(f"{side}{axis}", 0, high, MARGINS) for side in ("before", "after"))
        grown = count // shape[axis] * (before + shape[axis] + after)
        pair, count = ((before, after), grown) if grown <= 2 * MAX_ELEMENTS else ((0, 0), count)
        pairs.append(pair)
    return tuple(reversed(pairs))


def slice_(pick: Picker, dtype: DType) -> Case:
    size = pick.shape(max_rank=MAX_SLICE_RANK)
    around = margins(pick, size)
    x = tensor(pick, "input0", dtype, padded_shape(size, around))
    return SLICE.case([x], [x], SliceParams(tuple(before for before, _ in around), size))


def slice_edits(case: Case) -> Iterator[tuple[str, Case]]:
    p: SliceParams = case.params
    for axis, limit in enumerate(case.inputs[0].shape):
        for label, start in wrapped_origins(limit, p.size[axis]):
            yield f"the slice {label} on axis {axis}", case.with_params(begin=with_size(p.begin, axis, start))
        for end in (limit, limit + 1):
            wide = case.with_params(begin=with_size(p.begin, axis, 2**32 - 1), size=with_size(p.size, axis, end + 1))
            yield f"the slice wraps to {end} on axis {axis}", SLICE.infer(wide)


class Stretch(NamedTuple):
    """What a strided slice takes along one axis."""

    begin: int
    end: int
    stride: int
    begin_masked: bool = False
    end_masked: bool = False
    shrunk: bool = False


def spelled(pick: Picker, name: str, index: int, size: int, upward: bool) -> tuple[int, bool]:
    """
    A bound at `index`, from -1 to `size`, or else at the end of the axis that `upward` names; and whether it is masked.

    A masked bound keeps its number, so a kernel that reads it goes wrong.
    """
    form = pick.one_of(name, ("plain", "negative", "masked", "beyond", "extreme"), among=(0, 0, 0, 1, 1, 2, 2, 3, 4))
    if form == "beyond":
        return (size + 2 if upward else -size - 2), False
    if form == "extreme":
        return (I32_MAX if upward else I32_MIN), False
    from_end = index < 0 or (form == "negative" and index < size)
    return (index - size if from_end else index), form == "masked"


def stretch(pick: Picker, name: str, size: int) -> Stretch:
    first = pick.integer(f"{name}.skip", 0, MARGINS[-1], MARGINS) % size
    if pick.chance(f"{name}.shrunk", 6):
        form = pick.one_of(f"{name}.index", ("plain", "negative", "masked"), among=(0, 0, 1, 1, 2))
        begin = {"plain": first, "negative": -1 - first, "masked": 0}[form]
        return Stretch(begin, begin + 1, 1, begin_masked=form == "masked", shrunk=True)
    last = size - 1 - pick.integer(f"{name}.drop", 0, MARGINS[-1], MARGINS) % (size - first)
    step = pick.integer(f"{name}.step", 1, 7, among=(1, 1, 1, 1, 2, 2, 3, 7))
    backward = pick.chance(f"{name}.backward", 4)
    begin, begin_masked = spelled(pick, f"{name}.begin", last if backward else first, size, upward=backward)
    end, end_masked = spelled(pick, f"{name}.end", first - 1 if backward else last + 1, size, upward=not backward)
    return Stretch(begin, end, -step if backward else step, begin_masked, end_masked)


def mask(bits: Sequence[bool]) -> int:
    return sum(bit << axis for axis, bit in enumerate(bits))


def strided_slice(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape(max_rank=MAX_SLICE_RANK))
    stretches = [stretch(pick, f"axis{axis}", x.shape[axis]) for axis in range(-x.rank, 0)]
    begin, end, stride, begin_masked, end_masked, shrunk = zip(*stretches, strict=True)
    masks = mask(begin_masked), mask(end_masked), mask(shrunk)
    return STRIDED_SLICE.case([x], [x], StridedSliceParams(begin, end, stride, *masks, data_layout=pick.layout()))


def gather(pick: Picker, dtype: DType) -> Case:
    shape = pick.shape()
    axis = pick.integer("axis", 0, len(shape) - 1)
    row = prod(shape) // shape[axis]
    if row <= 16 and pick.chance("long_table", 6):  # Indices that 8 bits can't hold.
        shape = with_size(shape, axis, pick.size("table", (129, 257, 300, 400)))
    deepest = max(max(pick.limits.ranks) - len(shape) + 1, 1)
    leading = range(1, pick.integer("indices.rank", 1, deepest, among=(1, 1, 1, 1, 2, 2, 3, 4, 5)))
    outer = tuple(pick.size(f"indices{-1 - index}", (1, 2, 2, 3)) for index in leading)
    count = pick.size("indices-1", CHANNELS if row * prod(outer) <= 16 else SMALL_SIZES)
    x = tensor(pick, "input0", dtype, shape)
    params = GatherParams(axis - len(shape) if pick.chance("negative_axis", 4) else axis)
    return GATHER.case([x, Tensor.of((*outer, count), SIGNED32)], [output_like(pick, x)], params)


def gather_data(case: Case, rng: Generator, pattern: str) -> Case:
    """Any indices, repeats included. One is the last valid index half of the time."""
    x, indices = case.inputs
    size = x.shape[case.params.axis]
    values = rng.integers(size, size=indices.size)
    if rng.random() < 0.5:
        values[int(rng.random() * indices.size)] = size - 1
    return INPUT_1.put(INPUT.put(case, holding(x, PATTERNS[pattern](rng, x))), indices.holding(values))


def constant_value(pick: Picker, name: str, y: Tensor) -> float:
    """A value for a float param that is written to `y`."""
    if y.dtype in QUANTIZED:
        stored = (0, y.offset, 1, 37, *INTEGER_RANGE[y.dtype])
        return float(pick.one_of(name, stored, among=(0, 1, 1, 1, 2, 3, 4, 5)))
    values = FLOAT_VALUES if y.dtype in FLOATS else (0.0, 1.0) if y.dtype is BOOLEAN else INTEGER_VALUES
    return pick.one_of(name, values, among=(0, 0, *range(len(values))))


def pad(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    y = alike(pick, "output0", x, x.shape)  # Never fitted to the result, since pad_value is in its units.
    return PAD.case([x], [y], PadParams(margins(pick, x.shape), constant_value(pick, "pad_value", y)))


FAMILY = [
    OpStrategy(SLICE, slice_, edits=slice_edits),
    OpStrategy(STRIDED_SLICE, strided_slice),
    OpStrategy(GATHER, gather, gather_data),
    OpStrategy(PAD, pad),
]
