"""Keeping a failing case's data while its shapes shrink, and then making that data simple."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import structs

from ..conformance.case import Case
from ..conformance.dtypes import FLOATS, INTEGER_RANGE, QUANTIZED, Array
from ..conformance.scalars import f32
from ..conformance.tensor import Layout, Shape, Tensor
from .data import holding


@np.errstate(all="ignore")
def levels(tensor: Tensor) -> Array:
    """Stored values less the zero point."""
    return tensor.stored.astype(np.float64) - (tensor.offset if tensor.dtype in QUANTIZED else 0)


@np.errstate(all="ignore")
def holding_levels(tensor: Tensor, values: Array) -> Tensor:
    if tensor.dtype not in FLOATS:
        values = np.rint(np.nan_to_num(values)) + (tensor.offset if tensor.dtype in QUANTIZED else 0)
    return holding(tensor, values)


def carried(old: Case, new: Case, around: Shape) -> Case:
    """`new` with as much of `old`'s data as fits, taken near this position of `old`'s output."""
    was, now = old.params.get("data_layout"), new.params.get("data_layout")
    sources = dict(zip(old.slots(), old.tensors, strict=True))
    for slot, tensor in zip(new.slots(), new.tensors, strict=True):
        if slot.name.startswith("output") and slot.name[6:].isdigit():
            continue
        source = sources.get(slot)
        values = np.ones(1) if source is None else levels(source)
        if was is not now and values.ndim == 4 and values.shape != tensor.shape:
            values = Layout(now).from_nhwc(Layout(was).to_nhwc(values))
        new = slot.put(new, holding_levels(tensor, _cropped(values, tensor.shape, around)))
    return new


def _cropped(values: Array, shape: Shape, around: Shape) -> Array:
    if values.size == np.prod(shape):
        return values
    centre = ((0,) * values.ndim + around)[-values.ndim :]
    wanted = ((1,) * values.ndim + shape)[-values.ndim :]
    for axis in range(values.ndim):  # Where one axis was dropped, it needn't be the first.
        if values.shape[:axis] + values.shape[axis + 1 :] == shape:
            wanted = (*shape[:axis], 1, *shape[axis:])
    starts = [
        max(0, min(at - size // 2, had - size)) for at, size, had in zip(centre, wanted, values.shape, strict=True)
    ]
    return np.resize(values[tuple(slice(at, at + size) for at, size in zip(starts, wanted, strict=True))], shape)


def _ones_in(part: Callable[[int], slice]) -> Callable[[Array], Array]:
    def change(values: Array) -> Array:
        changed = values.copy()
        changed[part(values.size)] = 1
        return changed

    return change


# On flat levels, boldest first.
SIMPLER_DATA: tuple[Callable[[Array], Array], ...] = (
    np.ones_like,
    lambda values: np.full_like(values, 2),
    lambda values: np.arange(values.size) % 7 + 1.0,
    lambda values: np.full_like(values, -1),
    lambda values: np.full_like(values, -4),
    lambda values: np.where(np.isnan(values), 1, values),
    lambda values: np.where(np.isinf(values), 1, values),
    lambda values: np.where(np.isfinite(values), 1, values),
    abs,
    _ones_in(lambda size: slice(size // 2, None)),
    _ones_in(lambda size: slice(size // 2)),
    *(lambda values, top=top: np.clip(values, -top, top) for top in (7, 63, 1000, 2**20)),
    lambda values: np.where(abs(values) < 1e-4, 1, values),
    np.rint,
    lambda values: np.rint(values * 16) / 16,
)


def _complexity(values: Array) -> tuple[Any, ...]:
    finite = values[np.isfinite(values)]
    odd = (
        np.isnan(values).any(),
        np.isinf(values).any(),
        (values < 0).any(),
        ((finite != 0) & (abs(finite) < 1e-4)).any(),
    )
    return *odd, np.count_nonzero(finite * 16 % 1), np.count_nonzero(finite % 1), abs(finite - 1).sum()


@np.errstate(all="ignore")
def with_simpler_data(tensor: Tensor, change: Callable[[Array], Array]) -> Tensor | None:
    """None if the change makes it no simpler."""
    before = levels(tensor).ravel()
    changed = holding_levels(tensor, change(before))
    return changed if _complexity(levels(changed).ravel()) < _complexity(before) else None


def simpler_quantizations(output: Tensor, first: Tensor) -> Iterator[Tensor]:
    """For an output whose quantization was fitted, best first. `first` is the tensor that it is best like."""
    if output.dtype not in QUANTIZED or output.per_axis:
        return
    low, high = INTEGER_RANGE[output.dtype]
    like = first.scales[0] if first.dtype in QUANTIZED else 1.0
    round_scale = f32(2.0 ** np.round(np.log2(output.scales[0])))
    for scale in dict.fromkeys((like, round_scale, output.scales[0])):
        for offset in dict.fromkeys((0, min(max(output.offset, low), high))):
            if (scale, offset) == (output.scales[0], output.offset):
                return
            yield structs.replace(output, scales=(scale,), offset=offset)
