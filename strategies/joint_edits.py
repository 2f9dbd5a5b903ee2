"""Edits of several tensors together. They keep the tensors agreeing, and so get past the rules that compare them."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from ..conformance.case import Case
from ..conformance.dtypes import DType
from ..conformance.scalars import U32_MAX, f32
from ..conformance.tensor import MAX_RANK, Shape, Tensor
from .tensor_edits import resized

Edits = Iterator[tuple[str, Case]]
RANK_CHANGES: dict[str, Callable[[tuple[Any, ...]], tuple[Any, ...]]] = {
    "repeats its last": lambda items: items + items[-1:],
    "loses its last": lambda items: items[:-1],
    "loses its first": lambda items: items[1:],
}


def joint_edits(base: Case) -> Edits:
    if len(base.tensors) > 1:
        yield from _dtypes(base)
        yield from _sizes(base)
        yield from _ranks(base)
        yield from _quantization(base)


def _dtypes(base: Case) -> Edits:
    present = list(dict.fromkeys(tensor.dtype for tensor in base.tensors))
    for group, old in enumerate(present):
        if sum(tensor.dtype is old for tensor in base.tensors) == 1:
            continue
        for new in DType:
            if new is old:
                continue
            case = base.map(
                lambda x, old=old, new=new: (
                    Tensor(x.shape, new, x.scales, x.offset, x.quant_dim) if x.dtype is old else x
                )
            )
            yield f"group{group}.dtype = {new}", case
            if len(base.operands) > 1:
                yield f"operands{group}.dtype = {new}", structs.replace(case, outputs=base.outputs)
            if base.constants and base.inputs:
                yield f"ends{group}.dtype = {new}", structs.replace(case, constants=base.constants)


def _reshaped(base: Case, change: Callable[[Shape], Shape]) -> Case:
    return base.map(lambda x: Tensor(change(x.shape), x.dtype, x.scales, x.offset, x.quant_dim))


def _sizes(base: Case) -> Edits:
    first = base.tensors[0].shape
    for axis, size in enumerate(first):
        for change, new in (("+ 1", size + 1), ("= 0", 0), ("= 65536", 65536), ("= 2^32 - 1", U32_MAX)):
            yield (
                f"all.shape[{axis}] {change}",
                _reshaped(base, lambda s, a=axis, new=new: resized(s, a, new) if len(s) == len(first) else s),
            )
    distinct = dict.fromkeys(size for tensor in base.tensors for size in tensor.shape)
    for index, old in enumerate(list(distinct)[:4]):
        for change, new in (("+ 1", old + 1), ("= 0", 0), ("+ 2^31", old + 2**31)):
            yield (
                f"equal{index}.shape {change}",
                _reshaped(base, lambda s, old=old, new=new: tuple([new if size == old else size for size in s])),
            )


def _ranks(base: Case) -> Edits:
    """Lists with an entry for each axis keep up with the rank."""
    rank = base.tensors[0].rank
    for label, change in RANK_CHANGES.items():

        def following(value: Any, change: Callable[[Any], Any] = change) -> Any:
            return change(value) if isinstance(value, tuple) and len(value) == rank else value

        case = _reshaped(base, change)
        if all(1 <= tensor.rank <= MAX_RANK for tensor in case.tensors):
            lists = {name: value for name, value in base.params.items() if isinstance(value, tuple)}
            yield f"all.shape {label}", case
            yield f"all.shape {label}, lists too", case.with_params(**{k: following(v) for k, v in lists.items()})
        ends = structs.replace(case, constants=base.constants)
        if base.constants and all(1 <= tensor.rank <= MAX_RANK for tensor in ends.tensors):
            yield f"ends.shape {label}", ends
        constants = structs.replace(base, constants=case.constants)
        if len(base.constants) > 1 and all(1 <= tensor.rank <= MAX_RANK for tensor in constants.tensors):
            yield f"constants.shape {label}", constants


QUANTIZATION_CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "scales one more": lambda x: structs.replace(x, scales=(*x.scales, x.scales[-1])),
    "scales one more, on axis 0": lambda x: structs.replace(x, scales=(*x.scales, x.scales[-1]), quant_dim=0),
    "scales doubled": lambda x: structs.replace(x, scales=tuple(f32(2 * scale) for scale in x.scales)),
    "scales = 0": lambda x: structs.replace(x, scales=(0.0,)),
    "scales = nan": lambda x: structs.replace(x, scales=(f32("nan"),)),
    "quant_dim = 0": lambda x: structs.replace(x, quant_dim=0),
    "quant_dim = 1": lambda x: structs.replace(x, quant_dim=1),
    "offset + 1": lambda x: structs.replace(x, offset=x.offset + 1),
}


def _quantization(base: Case) -> Edits:
    for label, change in QUANTIZATION_CHANGES.items():
        case = base.map(change)
        yield f"all.{label}", case
        if len(base.constants) > 1:
            yield f"constants.{label}", structs.replace(base, constants=case.constants)
