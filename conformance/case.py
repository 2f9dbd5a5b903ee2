"""A case: one operator with its tensors and descriptor."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct, structs

from .tensor import Tensor


class Params(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """A descriptor. Its members read as attributes or as keys. A `float` member holds a float32 value."""

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self.__struct_fields__

    def __iter__(self) -> Iterator[str]:
        return iter(self.__struct_fields__)

    def keys(self) -> tuple[str, ...]:
        return self.__struct_fields__

    def items(self) -> list[tuple[str, Any]]:
        return list(structs.asdict(self).items())

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name) if name in self else default


class Handles(Struct, frozen=True, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """The descriptor's tensor handles: False is a null one, and None is one live handle for each tensor."""

    inputs: tuple[bool, ...] | None = None
    outputs: tuple[bool, ...] | None = None


class Case(Struct, frozen=True, gc=False, omit_defaults=True):
    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    constants: dict[str, Tensor]
    params: Any  # The op's own subclass of Params.
    handles: Handles | None = None
    meta: Any = None

    @property
    def input_handles(self) -> tuple[bool, ...]:
        given = self.handles and self.handles.inputs
        return (True,) * len(self.inputs) if given is None else given

    @property
    def output_handles(self) -> tuple[bool, ...]:
        given = self.handles and self.handles.outputs
        return (True,) * len(self.outputs) if given is None else given

    @property
    def operands(self) -> tuple[Tensor, ...]:
        """The tensors that a kernel reads."""
        return (*self.inputs, *self.constants.values())

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, *self.outputs, *self.constants.values())

    def slots(self) -> list["Slot"]:
        """Where each of `tensors` is."""
        return [
            *map(input_slot, range(len(self.inputs))),
            *map(output_slot, range(len(self.outputs))),
            *map(constant_slot, self.constants),
        ]

    def with_params(self, **changes: Any) -> "Case":
        return structs.replace(self, params=structs.replace(self.params, **changes))

    def with_outputs(self, outputs: list[Tensor]) -> "Case":
        return Case(self.op, self.inputs, tuple(outputs), self.constants, self.params, self.handles, self.meta)

    def without_answers(self) -> "Case":
        """As an implementation may see it: with no output data and no meta."""
        outputs = tuple(tensor.shaped(tensor.shape) for tensor in self.outputs)
        return Case(self.op, self.inputs, outputs, self.constants, self.params, self.handles)

    def without_data(self) -> "Case":
        return self.without_answers().map(lambda tensor: tensor.shaped(tensor.shape))

    def map(self, change: Callable[[Tensor], Tensor]) -> "Case":
        """This case with every tensor changed."""
        constants = {name: change(tensor) for name, tensor in self.constants.items()}
        inputs, outputs = tuple(map(change, self.inputs)), tuple(map(change, self.outputs))
        return Case(self.op, inputs, outputs, constants, self.params, self.handles, self.meta)


class Slot(NamedTuple):
    """A tensor's place in a case. `get` presumes that an earlier rule has found the tensor present."""

    name: str
    get: Callable[[Case], Tensor]
    put: Callable[[Case, Tensor], Case]


@cache
def input_slot(index: int) -> Slot:
    def put(case: Case, tensor: Tensor) -> Case:
        inputs = (*case.inputs[:index], tensor, *case.inputs[index + 1 :])
        return Case(case.op, inputs, case.outputs, case.constants, case.params, case.handles)

    return Slot(f"input{index}", lambda case: case.inputs[index], put)


@cache
def output_slot(index: int) -> Slot:
    def put(case: Case, tensor: Tensor) -> Case:
        outputs = (*case.outputs[:index], tensor, *case.outputs[index + 1 :])
        return Case(case.op, case.inputs, outputs, case.constants, case.params, case.handles)

    return Slot(f"output{index}", lambda case: case.outputs[index], put)


@cache
def constant_slot(name: str) -> Slot:
    def put(case: Case, tensor: Tensor) -> Case:
        return Case(case.op, case.inputs, case.outputs, {**case.constants, name: tensor}, case.params, case.handles)

    return Slot(name, lambda case: case.constants[name], put)


INPUT, INPUT_1, INPUT_2 = map(input_slot, range(3))
OUTPUT, OUTPUT_1, OUTPUT_2, OUTPUT_3 = map(output_slot, range(4))
WEIGHT, BIAS = constant_slot("weight"), constant_slot("bias")
