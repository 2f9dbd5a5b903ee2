"""
The tensors of the three LSTMs, and the rules that they share.

Each has about a hundred rules, and most cases break one at most. So a run of rules stands behind one quick look at
its tensors, which skips the run if they are all just as it would have them. That changes no verdict.
"""

from collections.abc import Callable, Iterable
from itertools import starmap
from math import prod
from operator import itemgetter

from ..case import Case, Slot, constant_slot
from ..checks import present, rank, same_dtype, same_quantization
from ..rules import Condition, Rule, Rules, rule, unreachable, when
from ..scalars import u32
from ..tensor import Shape
from .weights import LONG_SUM

GATES = ("input", "forget", "cell", "output")
INPUT_WEIGHTS = {gate: f"input_to_{gate}_weights" for gate in GATES}
RECURRENT_WEIGHTS = {gate: f"recurrent_to_{gate}_weights" for gate in GATES}
PEEPHOLE_WEIGHTS = {gate: f"cell_to_{gate}_weights" for gate in GATES if gate != "cell"}
BIASES = {gate: "cell_bias" if gate == "cell" else f"{gate}_gate_bias" for gate in GATES}
NORM_WEIGHTS = {gate: f"{gate}_layer_norm_weights" for gate in GATES}
PROJECTION_WEIGHTS, PROJECTION_BIAS = "projection_weights", "projection_bias"

# Indexes into an operator's sizes, which are a plain tuple because every size rule builds one.
BATCH, INPUTS, UNITS, OUTPUTS = range(4)
SIZE_NAMES = ("batch", "input size", "units", "output size")
Sizes = tuple[int, int, int, int]
SizesOf = Callable[[Case], Sizes]

# Every constant in the descriptor's order, with the sizes of its axes.
AXES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(INPUT_WEIGHTS.values(), (UNITS, INPUTS)),
    **dict.fromkeys(RECURRENT_WEIGHTS.values(), (UNITS, OUTPUTS)),
    **dict.fromkeys([*PEEPHOLE_WEIGHTS.values(), *BIASES.values()], (UNITS,)),
    PROJECTION_WEIGHTS: (OUTPUTS, UNITS),
    PROJECTION_BIAS: (OUTPUTS,),
    **dict.fromkeys(NORM_WEIGHTS.values(), (UNITS,)),
}
_SHAPE_OF: dict[str, Callable[[Sizes], Shape]] = {
    name: itemgetter(*axes) if len(axes) == 2 else itemgetter(slice(axes[0], axes[0] + 1))
    for name, axes in AXES.items()
}


def gates_of(case: Case) -> tuple[str, ...]:
    """With CIFG the input gate has no tensors of its own."""
    return GATES[1:] if case.params.get("cifg_enabled") else GATES


def constant_shape(name: str, sizes: Sizes) -> Shape:
    return _SHAPE_OF[name](sizes)


def read_constants(case: Case) -> Iterable[str]:
    """With CIFG the contract lets two tensors of the input gate through, and no kernel reads them."""
    unread = (PEEPHOLE_WEIGHTS["input"], NORM_WEIGHTS["input"]) if case.params.get("cifg_enabled") else ()
    return [name for name in case.constants if name not in unread]


def has_second_axis(slot: Slot) -> Rule:
    """Arm NN reads the size before it checks the rank, and the read throws."""
    name, get = slot.name, slot.get

    def check(case: Case) -> str | None:
        return None if len(get(case).shape) > 1 else f"{name} has rank 1, but its second size is read"

    return Rule(f"{name}.min_rank", f"{name} has rank 2 or more.", check)


def element_count(slot: Slot, expected: Callable[[Case], int], what: str) -> Rule:
    """Only the count is compared, so a transposed tensor passes."""
    name, get = slot.name, slot.get

    def check(case: Case) -> str | None:
        found, wanted = prod(get(case).shape), expected(case)
        if found == wanted or u32(found) == u32(wanted):
            return None
        return f"{name} has {u32(found)} elements, but {what} is {u32(wanted)} (modulo 2^32)"

    return Rule(f"{name}.elements", f"{name}'s element count is {what}.", check)


class SizeRules:
    """Makes the rules on ranks and element counts, for an operator that reads its sizes with `sizes`."""

    def __init__(self, sizes: SizesOf) -> None:
        self.sizes = sizes

    def _count(self, slot: Slot, axes: tuple[int, ...]) -> Rule:
        sizes, first, last = self.sizes, axes[0], axes[-1]

        def area(case: Case) -> int:
            found = sizes(case)
            return found[first] * found[last]

        what = " x ".join(SIZE_NAMES[axis] for axis in axes)
        return element_count(slot, area if len(axes) == 2 else lambda case: sizes(case)[first], what)

    def batched(self, *slots: tuple[Slot, int]) -> Rules:
        """Each slot comes with its second size."""
        sizes, looks = self.sizes, [(slot.get, size) for slot, size in slots]

        def irregular(case: Case) -> bool:
            found = sizes(case)
            for get, size in looks:  # noqa: SIM110  A generator is slower.
                if get(case).shape != (found[BATCH], found[size]):
                    return True
            return False

        def rules(slot: Slot, size: int) -> Rules:
            count = self._count(slot, (BATCH, size))
            return [rank(slot, 2), unreachable(count) if size == INPUTS else count]  # It is compared with itself.

        return when(irregular, starmap(rules, slots))

    def sized(self, name: str) -> Rules:
        slot = constant_slot(name)
        return [rank(slot, len(AXES[name])), self._count(slot, AXES[name])]

    def _irregular(self, names: Iterable[str], required: bool) -> Condition:
        sizes, looks = self.sizes, [(name, _SHAPE_OF[name]) for name in names]

        def irregular(case: Case) -> bool:
            found, given = sizes(case), case.constants
            for name, shape_of in looks:  # noqa: SIM110  A generator is slower.
                if given[name].shape != shape_of(found) if name in given else required:
                    return True
            return False

        return irregular

    def required(self, *names: str) -> Rules:
        return when(self._irregular(names, True), [[present(constant_slot(name)), self.sized(name)] for name in names])

    def optional(self, *names: str) -> Rules:
        return when(self._irregular(names, False), [when(has(name), self.sized(name)) for name in names])

    def exact_shapes(self, *states: int) -> Rule:
        """`states` are the second sizes of input1 and input2."""
        sizes_of = self.sizes

        @rule("operands.shape")
        def check(case: Case) -> str | None:
            """The states and constants have the shapes that the batch, input size, units and output size give."""
            sizes = sizes_of(case)
            for index, size in enumerate(states, 1):
                if (found := case.inputs[index].shape) != (sizes[BATCH], sizes[size]):
                    return f"input{index} has shape {list(found)}, not {[sizes[BATCH], sizes[size]]}"
            for name in read_constants(case):
                if (found := case.constants[name].shape) != (wanted := constant_shape(name, sizes)):
                    return f"{name} has shape {list(found)}, not {list(wanted)}"
            return None

        return check

    def output_size(self) -> Rule:
        sizes = self.sizes

        @rule("outputs.size_is_units")
        def check(case: Case) -> str | None:
            """Without projection, the output size is the number of units."""
            _, _, units, outputs = sizes(case)
            if outputs == units or case.params.projection_enabled:
                return None
            return f"the output size is {outputs}, but there are {units} units and no projection"

        return check


def has(name: str) -> Condition:
    return lambda case: name in case.constants


def dtypes_follow(first: str, *others: str) -> Rules:
    def mixed(case: Case) -> bool:
        given = case.constants
        for name in others:  # noqa: SIM110  A generator is slower.
            if given[name].dtype is not given[first].dtype:
                return True
        return False

    rules = [same_dtype(constant_slot(first), constant_slot(other)) for other in others]
    return when(mixed, rules) if len(rules) > 1 else rules


def quantization_follows(first: Slot, *others: Slot) -> Rules:
    looks = [slot.get for slot in others]

    def mixed(case: Case) -> bool:
        a = first.get(case)
        scale = a.scales[0]
        for get in looks:
            b = get(case)
            if b.scales[0] != scale or b.offset != a.offset or len(b.scales) > 1:
                return True
        return False

    return when(mixed, [same_quantization(first, other) for other in others])


def all_or_none(
    name: str, param: str, needed: Iterable[str], on: bool = True, unless_cifg: str = "", optional: str = ""
) -> Rule:
    """If `param` is `on` the `needed` constants are given, though CIFG excuses one. Otherwise none is."""
    full = frozenset(needed)
    with_cifg, every = full - {unless_cifg}, (full | {optional}) - {""}

    def check(case: Case) -> str | None:
        p, given = case.params, case.constants.keys()
        if getattr(p, param) == on:
            wanted = with_cifg if p.cifg_enabled else full
            return None if given >= wanted else f"{param} is {on}, but there is no {min(wanted - given)}"
        return None if every.isdisjoint(given) else f"{param} is {not on}, but {min(every & given)} is given"

    what = name.replace("_", " ")
    return Rule(f"{name}.all_or_none", f"The {what} tensors are given if {param} is {on}, and only then.", check)


PEEPHOLE_TENSORS = all_or_none(
    "peephole", "peephole_enabled", PEEPHOLE_WEIGHTS.values(), unless_cifg=PEEPHOLE_WEIGHTS["input"]
)
PROJECTION_TENSORS = all_or_none("projection", "projection_enabled", [PROJECTION_WEIGHTS], optional=PROJECTION_BIAS)


@rule("tensors.per_tensor")
def per_tensor(case: Case) -> str | None:
    """Every tensor has one scale."""
    for index, tensor in enumerate(case.tensors):
        if len(tensor.scales) > 1:
            return f"{case.slots()[index].name} has {len(tensor.scales)} scales"
    return None


def variant_features(cell_clip: str, projection_clip: str) -> dict[str, Condition]:
    """The arguments name the two thresholds among the params."""
    return {
        "cell-clip": lambda case: case.params[cell_clip] > 0,
        "projection-clip": lambda case: case.params.projection_enabled and case.params[projection_clip] > 0,
        "no-projection-bias": lambda case: case.params.projection_enabled and PROJECTION_BIAS not in case.constants,
        "resizing-projection": lambda case: case.inputs[1].shape != case.inputs[2].shape,
    }


def long_sum(case: Case) -> bool:
    return case.inputs[0].shape[1] > LONG_SUM
