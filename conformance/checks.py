"""The rules that many operators share."""

from collections.abc import Callable, Collection
from math import isfinite, prod
from operator import attrgetter
from typing import Literal

from .case import INPUT, INPUT_1, OUTPUT, Case, Slot
from .dtypes import QUANTIZED, DType
from .rules import Rule, Rules, rule, undefined, unreachable, when
from .scalars import u32
from .tensor import Shape, Tensor

Side = Literal["input", "output"]


def tensors_on(side: Side) -> Callable[[Case], tuple[Tensor, ...]]:
    return attrgetter(f"{side}s")


def input_count(count: int) -> Rule:
    def check(case: Case) -> str | None:
        return None if len(case.inputs) == count else f"there are {len(case.inputs)} inputs, not {count}"

    return Rule("inputs.count", f"The number of inputs is {count}.", check)


def output_count(count: int) -> Rule:
    def check(case: Case) -> str | None:
        return None if len(case.outputs) == count else f"there are {len(case.outputs)} outputs, not {count}"

    return Rule("outputs.count", f"The number of outputs is {count}.", check)


def counts(inputs: int, outputs: int) -> Rules:
    return [input_count(inputs), output_count(outputs)]


def present(constant: Slot) -> Rule:
    name = constant.name

    def check(case: Case) -> str | None:
        return None if name in case.constants else f"{name} is missing"

    return Rule(f"{name}.present", f"{name} is given.", check)


def rank(slot: Slot, *ranks: int) -> Rule:
    name, get, wanted = slot.name, slot.get, " or ".join(map(str, ranks))

    def check(case: Case) -> str | None:
        found = len(get(case).shape)
        return None if found in ranks else f"{name} has rank {found}, not {wanted}"

    return Rule(f"{name}.rank", f"{name} has rank {wanted}.", check)


def rank_at_most(slot: Slot, most: int) -> Rule:
    name, get = slot.name, slot.get

    def check(case: Case) -> str | None:
        found = len(get(case).shape)
        return None if found <= most else f"{name} has rank {found}, above {most}"

    return Rule(f"{name}.max_rank", f"{name} has rank {most} or less.", check)


def rank_is(slot: Slot, expected: Callable[[Case], int], what: str) -> Rule:
    """`what` names the expected rank in words, such as "the input's rank"."""
    name, get = slot.name, slot.get

    def check(case: Case) -> str | None:
        found, wanted = len(get(case).shape), expected(case)
        return None if found == wanted else f"{name} has rank {found}, but {what} is {wanted}"

    return Rule(f"{name}.rank", f"{name}'s rank is {what}.", check)


def shape_is(slot: Slot, expected: Callable[[Case], Shape], what: str) -> Rule:
    name, get = slot.name, slot.get

    def check(case: Case) -> str | None:
        found, wanted = get(case).shape, expected(case)
        return None if found == wanted else f"{name} has shape {list(found)}, but {what} is {list(wanted)}"

    return Rule(f"{name}.shape", f"{name}'s shape is {what}.", check)


def dtype_in(slot: Slot, dtypes: Collection[DType]) -> Rule:
    name, get, accepted = slot.name, slot.get, frozenset(dtypes)
    wanted = " or ".join(dtype for dtype in DType if dtype in accepted)

    def check(case: Case) -> str | None:
        found = get(case).dtype
        return None if found in accepted else f"{name} is {found}, not {wanted}"

    return Rule(f"{name}.dtype", f"{name} is {wanted}.", check)


def same_dtype(first: Slot, second: Slot) -> Rule:
    get_first, get_second = first.get, second.get

    def check(case: Case) -> str | None:
        a, b = get_first(case).dtype, get_second(case).dtype
        return None if a is b else f"{second.name} is {b}, but {first.name} is {a}"

    return Rule(f"{second.name}.same_dtype", f"{second.name} has {first.name}'s dtype.", check)


def same_dtypes(side: Side, model: Slot) -> Rule:
    parts = tensors_on(side)

    def check(case: Case) -> str | None:
        wanted = model.get(case).dtype
        for index, part in enumerate(parts(case)):
            if part.dtype is not wanted:
                return f"{side}{index} is {part.dtype}, but {model.name} is {wanted}"
        return None

    return Rule(f"{side}s.same_dtype", f"Each {side} has {model.name}'s dtype.", check)


def same_shape(first: Slot, second: Slot) -> Rule:
    return shape_is(second, lambda case: first.get(case).shape, f"{first.name}'s shape").named(
        f"{second.name}.same_shape"
    )


def same_element_count(first: Slot, second: Slot) -> Rule:
    def check(case: Case) -> str | None:
        a, b = u32(prod(first.get(case).shape)), u32(prod(second.get(case).shape))
        return None if a == b else f"{second.name} has {b} elements, but {first.name} has {a} (modulo 2^32)"

    return Rule(f"{second.name}.same_elements", f"{second.name} has as many elements as {first.name}.", check)


def same_quantization(first: Slot, second: Slot) -> Rules:
    """Only quantized tensors are compared, and none if the first has several scales."""

    def comparable(case: Case) -> bool:
        return first.get(case).dtype in QUANTIZED and second.get(case).dtype in QUANTIZED

    def check(case: Case) -> str | None:
        a, b = first.get(case), second.get(case)
        if a.scales[0] == b.scales[0] and a.offset == b.offset:
            return None
        return (
            f"{second.name} has scale {b.scales[0]:.9g} and offset {b.offset}, "
            f"but {first.name} has {a.scales[0]:.9g} and {a.offset}"
        )

    return when(
        comparable,
        unreachable(same_dtype(first, second).named(f"{second.name}.same_quantized_dtype")),
        when(
            lambda case: len(first.get(case).scales) == 1,
            undefined(one_scale(second)),
            Rule(f"{second.name}.same_quantization", f"{second.name} has {first.name}'s scale and offset.", check),
        ),
    )


def one_scale(slot: Slot) -> Rule:
    def check(case: Case) -> str | None:
        count = len(slot.get(case).scales)
        return None if count == 1 else f"{slot.name} has {count} scales where one is read"

    return Rule(f"{slot.name}.one_scale", f"{slot.name} has one scale.", check)


def positive(*params: str) -> Rules:
    """One rule for each param. NaN is not positive."""

    def of(param: str) -> Rule:
        def check(case: Case) -> str | None:
            value = getattr(case.params, param)
            return None if value > 0 else f"{param} is {value}, not above 0"

        return Rule(f"{param}.positive", f"{param} is above 0.", check)

    return [of(param) for param in params]


def finite(*params: str) -> Rules:
    def of(param: str) -> Rule:
        def check(case: Case) -> str | None:
            value = getattr(case.params, param)
            return None if isfinite(value) else f"{param} is {value}"

        return Rule(f"{param}.finite", f"{param} is finite.", check)

    return [of(param) for param in params]


@rule("axis.in_range")
def axis_in_range(case: Case) -> str | None:
    """The axis is one of the input's, counted from either end."""
    axis, rank = case.params.axis, len(case.inputs[0].shape)
    return None if -rank <= axis < rank else f"axis is {axis}, but input0 has rank {rank}"


def not_negative(param: str) -> Rule:
    """NaN passes."""

    def check(case: Case) -> str | None:
        value = getattr(case.params, param)
        return f"{param} is {value:.9g}, below 0" if value < 0 else None

    return Rule(f"{param}.not_negative", f"{param} is not below 0.", check)


def broadcast_shape(case: Case) -> Shape:
    """As in Arm NN, sizes 0 and 1 give 1."""
    return tuple(map(max, case.inputs[0].shape, case.inputs[1].shape))


def broadcast() -> Rules:
    """The two inputs have one rank, and broadcast to the output."""

    def compatible(case: Case) -> str | None:
        for axis, (a, b) in enumerate(zip(case.inputs[0].shape, case.inputs[1].shape, strict=True)):
            if a != b and a != 1 and b != 1:
                return f"on axis {axis} the inputs have sizes {a} and {b}, and neither is 1"
        return None

    return [
        rank_is(INPUT_1, lambda case: len(case.inputs[0].shape), f"{INPUT.name}'s rank"),
        Rule("inputs.broadcast", "On each axis the inputs' sizes are equal, or one is 1.", compatible),
        shape_is(OUTPUT, broadcast_shape, "the inputs' broadcast shape"),
    ]
