"""Edits of one tensor."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from math import inf, nan, prod

import numpy as np

from ..conformance.dtypes import QSYMM_S8, DType
from ..conformance.ops.weights import BIAS_SCALE_TOLERANCE
from ..conformance.scalars import U32_MAX, f32
from ..conformance.tensor import MAX_RANK, Shape, Tensor

Scales = tuple[float, ...]


def tensor_edits(tensor: Tensor) -> list[tuple[str, Tensor]]:
    shape, dtype, scales, offset, axis = tensor.shape, tensor.dtype, tensor.scales, tensor.offset, tensor.quant_dim
    return [
        *((change, Tensor(new, dtype, scales, offset, axis)) for change, new in shape_edits(shape)),
        *((change, Tensor(shape, new, scales, offset, axis)) for change, new in DTYPE_EDITS if new is not dtype),
        *((change, Tensor(shape, dtype, new, offset, axis)) for change, new in scale_edits(scales)),
        (".offset + 1", Tensor(shape, dtype, scales, offset + 1, axis)),
        (".offset - 1", Tensor(shape, dtype, scales, offset - 1, axis)),
        (".offset = 1 in a symmetric type", Tensor(shape, QSYMM_S8, (1.0,), 1, axis)),
        (".scales two in a symmetric type", Tensor(shape, QSYMM_S8, (1.0, 1.0), 0)),
        (".offset = 256", Tensor(shape, dtype, scales, 256, axis)),
        (".scales doubled, offset + 1", Tensor(shape, dtype, (f32(scales[0] * 2 or 1), *scales[1:]), offset + 1, axis)),
        *((f".quant_dim = {new}", Tensor(shape, dtype, scales, offset, new)) for new in (None, 0, 1) if new != axis),
    ]


DTYPE_EDITS = [(f".dtype = {dtype}", dtype) for dtype in DType]


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@lru_cache(maxsize=512)
def shape_edits(shape: Shape) -> list[tuple[str, Shape]]:
    labels: dict[Shape, str] = {}
    for label, new in _shapes_near(shape):
        if new != shape and 1 <= len(new) <= MAX_RANK and min(new) >= 0 and max(new) <= U32_MAX:
            labels.setdefault(new, label)
    return [(label, new) for new, label in labels.items()]


def _shapes_near(shape: Shape) -> Iterator[tuple[str, Shape]]:
    for axis, size in enumerate(shape):
        for change, new in (("+ 1", size + 1), ("- 1", size - 1), ("= 1", 1), ("= 0", 0)):
            yield f".shape[{axis}] {change}", resized(shape, axis, new)
        # The other sizes' factors of two carry this step out of 32 bits, so the element count stays as it was.
        others = prod(shape) // size if size else 1
        yield f".shape[{axis}] wraps the count", resized(shape, axis, size + 2**32 // (others & -others or 1))
    yield ".shape gains a last 1", (*shape, 1)
    yield ".shape gains a first 1", (1, *shape)
    yield ".shape gains a last 2", (*shape, 2)
    yield ".shape gains a first 0", (0, *shape)
    yield ".shape gains a first 2", (2, *shape)
    yield ".shape filled to rank 5", (*shape, *(1,) * (MAX_RANK - len(shape)))
    yield ".shape loses its last", shape[:-1]
    yield ".shape loses its first", shape[1:]
    yield ".shape flattened", (prod(shape),)
    yield ".shape merges its last two", (*shape[:-2], prod(shape[-2:]))
    yield ".shape reversed", shape[::-1]
    for source, target in permutations(range(len(shape)), 2):
        if abs(source - target) == 1 or len(shape) == 4:
            moved = resized(resized(shape, source, 1), target, shape[source] * shape[target])
            yield f".shape[{source}] moves into axis {target}", moved


@lru_cache(maxsize=512)
def scale_edits(scales: Scales) -> list[tuple[str, Scales]]:
    edits = [(".scales one more", (*scales, scales[-1])), (".scales one fewer", scales[:-1])]
    if len(scales) > 2:
        edits.append((".scales only the first", scales[:1]))
    for index in dict.fromkeys((0, len(scales) - 1)):
        near = _scales_near(scales[index])
        edits += [(f".scales[{-bool(index)}] {how}", (*scales[:index], new, *scales[index + 1 :])) for how, new in near]
    return [(label, new) for label, new in edits if new and new != scales]


def neighbour(value: float, toward: float) -> float:
    """The next float32."""
    return f32(float(np.nextafter(np.float32(value), np.float32(toward))))


def _scales_near(scale: float) -> Iterator[tuple[str, float]]:
    yield "one step up", neighbour(scale, inf)
    yield "= 0", 0.0
    yield "= -1", -1.0
    yield "= nan", f32(nan)
    yield "= inf", f32(inf)
    for way, sign in (("up", 1), ("down", -1)):
        edge = f32(scale + sign * BIAS_SCALE_TOLERANCE)
        if abs(f32(edge - scale)) > BIAS_SCALE_TOLERANCE:
            edge = neighbour(edge, scale)
        yield f"{way} to the bias tolerance", edge
        yield f"{way} past the bias tolerance", neighbour(edge, sign * inf)
