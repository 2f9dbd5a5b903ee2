"""Edits of several tensors together. They keep the tensors agreeing, and so get past the rules that compare them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec import inspect, structs

from ..conformance.case import Case
from ..conformance.dtypes import DType
from ..conformance.ops import OPERATORS
from ..conformance.scalars import U32, U32_MAX, f32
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
    slots, tensors = base.slots(), base.tensors
    for members, label in _groups(base).items():
        for new in DType:
            if new is tensors[members[0]].dtype:
                continue
            case = base
            for index in members:
                x = tensors[index]
                case = slots[index].put(case, Tensor(x.shape, new, x.scales, x.offset, x.quant_dim))
            yield f"{label}.dtype = {new}", case


def _groups(base: Case) -> dict[tuple[int, ...], str]:
    """Tensors that a rule may hold to one dtype, as indexes: they have one now, and a side or a word in common."""
    tensors, inputs, ends = base.tensors, len(base.inputs), len(base.inputs) + len(base.outputs)
    every = range(len(tensors))
    kinds: dict[str, Sequence[int]] = {
        "group": every,
        "operands": [*every[:inputs], *every[ends:]],
        "ends": every[:ends],
        "constants": every[ends:],
        "later_inputs": every[1:inputs],
        "outputs": every[inputs:ends],
    }
    # The first word tells the members of a kind apart: input_gate_bias, forget_gate_bias.
    words = [name.split("_")[1:] for name in base.constants]
    for word in dict.fromkeys(each[0] for each in words if each):
        kinds[f"{word}_constants"] = [index for index, each in enumerate(words, ends) if word in each[:1]]
    groups: dict[tuple[int, ...], str] = {}
    for number, dtype in enumerate(dict.fromkeys(tensor.dtype for tensor in tensors)):
        for kind, indexes in kinds.items():
            if len(members := tuple(index for index in indexes if tensors[index].dtype is dtype)) > 1:
                groups.setdefault(members, f"{kind}{number}")
    return groups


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
    shapes = {tensor.shape for tensor in base.tensors}
    copies = {name: base.params[name] for name in _size_lists(base.op) if base.params[name] in shapes}
    for index, old in enumerate(list(distinct)[:4]):
        for change, new in (("+ 1", old + 1), ("= 0", 0), ("+ 2^31", old + 2**31)):

            def replaced(shape: Shape, old: int = old, new: int = new) -> Shape:
                return tuple([new if size == old else size for size in shape])

            yield f"equal{index}.shape {change}", (case := _reshaped(base, replaced))
            if copies:  # Params that repeat a tensor's shape keep up with it.
                lists = {name: replaced(shape) for name, shape in copies.items()}
                yield f"equal{index}.shape {change}, lists too", case.with_params(**lists)


@cache
def _size_lists(op: str) -> list[str]:
    """The params that can hold any shape."""
    return [name for name, kind in OPERATORS[op].fields.items() if kind == inspect.type_info(tuple[U32, ...])]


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
