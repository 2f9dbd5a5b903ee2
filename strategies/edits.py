"""
A base case's near-misses, derived by walking its fields. They know nothing of the rules: the oracle labels them.

A label reads "place.field change". It names the same edit on a smaller base, so that shrinking can keep it.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from ..conformance.case import Case, Handles, constant_slot
from ..conformance.ops import OPERATORS
from ..conformance.tensor import Tensor
from .joint_edits import joint_edits
from .ops import STRATEGIES
from .param_edits import param_edits
from .tensor_edits import tensor_edits

Edit = tuple[str, Case]
PAIR = " & "


def near_misses(base: Case) -> list[Edit]:
    """Every single edit of the base. A few may coincide, or change nothing."""
    return slot_edits(base) + case_edits(base)


def slot_edits(base: Case) -> list[Edit]:
    """The edits of one tensor."""
    slots = zip(base.slots(), base.tensors, strict=True)
    return [(name + change, put(base, new)) for (name, _, put), old in slots for change, new in tensor_edits(old)]


def case_edits(base: Case) -> list[Edit]:
    """All the others."""
    own = STRATEGIES[base.op].edits
    return [*structure_edits(base), *param_edits(base), *joint_edits(base), *(own(base) if own else ())]


def structure_edits(base: Case) -> Iterator[Edit]:
    """Tensors and handles that are missing, or that shouldn't be there."""
    spare = base.tensors[0] if base.tensors else Tensor.of((1,), OPERATORS[base.op].dtypes[0])
    for side, tensors in (("inputs", base.inputs), ("outputs", base.outputs)):
        last = tensors[-1] if tensors else spare
        for change, edited in (("none", ()), ("one fewer", tensors[:-1]), ("one more", (*tensors, last))):
            case = structs.replace(base, **{side: edited})
            yield f"{side}.count {change}", case
            # The handles are counted apart from the tensors, so hold them still.
            handles = Handles(base.input_handles, base.output_handles)
            yield f"{side}.count {change}, handles kept", structs.replace(case, handles=handles)
            yield from _counts_following(case, f"{side}.count {change}", len(tensors), len(edited))
    for name in OPERATORS[base.op].constants:
        if name in base.constants:
            others = {other: tensor for other, tensor in base.constants.items() if other != name}
            yield f"{name}.presence dropped", structs.replace(base, constants=others)
        else:
            donors = {(tensor.shape, tensor.dtype): tensor for tensor in reversed(base.tensors)}
            for index, donor in enumerate(donors.values()):
                yield f"{name}.presence added, form {index}", constant_slot(name).put(base, donor)
    inputs, outputs = _handle_lists(base.input_handles), _handle_lists(base.output_handles)
    surplus = len(base.input_handles) - len(base.output_handles)
    for change_in, live_in in inputs.items():
        for change_out, live_out in outputs.items():
            if (
                change_in == change_out
                or "kept" in (change_in, change_out)
                or ("more" in change_in and "more" in change_out and len(live_in) - len(live_out) == surplus)
            ):
                handles = Handles(live_in, live_out)
                yield f"case.handles inputs {change_in}, outputs {change_out}", structs.replace(base, handles=handles)


def _handle_lists(live: tuple[bool, ...]) -> dict[str, tuple[bool, ...]]:
    return {
        "kept": live,
        "none": (),
        "null": (False, *live[1:]),
        "one more": (*live, True),
        "one more, null": (*live, False),
        "four more, the last null": (*live, True, True, True, False),
    }


def _counts_following(case: Case, label: str, old: int, new: int) -> Iterator[Edit]:
    """Params that count the tensors, or have a row for each, keep up with them."""
    for name, value in case.params.items():
        if type(value) is int and value == old:
            yield f"{label}, with {name}", case.with_params(**{name: new})
        elif isinstance(value, tuple) and value and len(value) == old and isinstance(value[0], tuple):
            yield f"{label}, with {name}", case.with_params(**{name: (*value, value[-1])[:new]})


def both(base: Case, first: Edit, second: Edit) -> Edit:
    """Two edits of one base at once. Where they change the same field, the second wins."""
    a, b = first[1], second[1]
    constants = b.constants if a.constants is base.constants else a.constants
    if a.constants is not base.constants and b.constants is not base.constants:
        names = {**a.constants, **b.constants}
        merged = {name: _merged(*(case.constants.get(name) for case in (base, a, b))) for name in names}
        constants = {name: tensor for name, tensor in merged.items() if tensor is not None}
    inputs, outputs = _merged(base.inputs, a.inputs, b.inputs), _merged(base.outputs, a.outputs, b.outputs)
    params, handles = _merged(base.params, a.params, b.params), b.handles if a.handles is base.handles else a.handles
    return first[0] + PAIR + second[0], Case(base.op, inputs, outputs, constants, params, handles)


def _merged(base: Any, a: Any, b: Any) -> Any:
    if b is base or b == base:
        return a
    if a is base or a is None or b is None or base is None:
        return b
    if isinstance(base, Struct):
        return type(base)(*map(_merged, structs.astuple(base), structs.astuple(a), structs.astuple(b)))
    if isinstance(base, tuple) and len(base) == len(a) == len(b):
        return tuple(map(_merged, base, a, b))
    return b


def field_of(label: str) -> str:
    """What an edit changes: "shape", "dtype", a param's name and so on."""
    return label.rpartition(PAIR)[2].partition(" ")[0].rpartition(".")[2].partition("[")[0]
