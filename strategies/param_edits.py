"""Edits of one param, by its type."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from msgspec import inspect, structs

from ..conformance.case import Case
from ..conformance.ops import OPERATORS
from ..conformance.scalars import f32
from .tensor_edits import neighbour

FLOAT_EDGES = (0.0, neighbour(0, 1), neighbour(0, -1), 1.0, neighbour(1, 2), -1.0, f32(inf), f32(nan))


def param_edits(base: Case) -> Iterator[tuple[str, Case]]:
    op, params = OPERATORS[base.op], base.params
    rank = base.tensors[0].rank if base.tensors else 1
    floats = {name: value for name, value in params.items() if isinstance(value, float)}
    for name, kind in op.fields.items():
        value = params[name]
        if name in op.modes:
            changes = [(f" = {other}", other) for other in op.modes[name]]
        else:
            changes = list(_values_near(value, kind, rank))
        if name in floats and len(floats) == 2:  # A range's two ends are compared with each other.
            other = next(each for key, each in floats.items() if key != name)
            changes += [(" = the other", other), (" just above the other", neighbour(other, inf))]
        if isinstance(kind, inspect.UnionType) and kind.includes_none:
            changes.append((" left out", None))
        for change, new in changes:
            if new != value:
                edited = structs.replace(params, **{name: new})
                yield (
                    f"params.{name}{change}",
                    Case(base.op, base.inputs, base.outputs, base.constants, edited, base.handles),
                )
    lists = {name: value for name, value in params.items() if isinstance(value, tuple)}
    if len(lists) > 1:  # Their lengths may be compared with each other.
        yield "params.lists one more", base.with_params(**{name: old + old[-1:] for name, old in lists.items()})
        yield "params.lists one fewer", base.with_params(**{name: old[:-1] for name, old in lists.items()})


def _values_near(value: Any, kind: inspect.Type, rank: int) -> Iterator[tuple[str, Any]]:
    match kind:
        case inspect.UnionType():
            kind = kind.types[0]
            yield from _values_near(_blank(kind) if value is None else value, kind, rank)
        case inspect.IntType():
            yield from _integers_near(value, kind, rank)
        case inspect.FloatType():
            yield from ((f" = {edge:.9g}", edge) for edge in FLOAT_EDGES)
            yield " one step up", neighbour(value, inf)
        case inspect.TupleType():
            yield from _items_near(value, kind.item_types, rank)
        case inspect.VarTupleType():
            yield " emptied", ()
            yield " one fewer", value[:-1]
            yield " one more", (*value, value[-1] if value else _blank(kind.item_type))
            yield " reversed", value[::-1]
            yield " rotated", value[1:] + value[:1]
            if isinstance(kind.item_type, inspect.IntType):
                yield " gains its length", (*value, len(value))
                yield " counts to 6", tuple(range(6))
            yield from _items_near(value, (kind.item_type,) * len(value), rank)


def _items_near(items: tuple[Any, ...], kinds: tuple[inspect.Type, ...], rank: int) -> Iterator[tuple[str, Any]]:
    for index, (item, kind) in enumerate(zip(items, kinds, strict=True)):
        for change, new in _values_near(item, kind, rank):
            if "rank" not in change:
                yield f"[{index}]{change}", (*items[:index], new, *items[index + 1 :])


def _integers_near(value: int, kind: inspect.IntType, rank: int) -> Iterator[tuple[str, int]]:
    least, most = kind.ge or 0, kind.le or 2**63 - 1
    edges = {"+ 1": value + 1, "- 1": value - 1, "= 0": 0, "= 1": 1, "= -1": -1, "= its greatest": most}
    edges |= {"= rank": rank, "= rank - 1": rank - 1, "= rank + 1": rank + 1, "= -rank": -rank, "= -rank - 1": ~rank}
    edges |= {"= 65536": 65536, "+ 2^31": value + 2**31}  # Their squares and doubles wrap around.
    return ((f" {change}", new) for change, new in edges.items() if least <= new <= most)


def _blank(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.TupleType):
        return tuple(map(_blank, kind.item_types))
    return () if isinstance(kind, inspect.VarTupleType) else 0
