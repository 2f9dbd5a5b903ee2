"""The record that describes an operator to every generic part of the harness."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import inspect

from .arithmetic import Arithmetic, Estimate
from .case import INPUT, Case, Handles, Params, Slot
from .dtypes import DType, in_order
from .rules import Condition, Rule, Rules, Steps, each_rule, flatten, rewrite, unreachable
from .soundness import SOUND_TENSORS
from .tensor import Shape, Tensor

Kernel = Callable[[Case, Arithmetic], list[Estimate]]
ShapeRule = Callable[[Case], list[Shape]]
# What an operator's own rules often imply.
OUTPUT_SHAPES = ("outputs.inferred_shape",)
QUANTIZATION = ("tensors.scales", "tensors.offset", "tensors.scale_count")


class Operator:
    """
    `contract` is what Arm NN checks, in its order, oddities included. `well_formed` is what a kernel needs besides;
    it comes after `sound`, the needs of every operator. `shapes` and `kernel` presume all three. `implied` names
    the rules of those two that earlier rules leave no way to break.

    A case's dtype is that of its `subject` tensor, and `dtypes` lists the well-formed ones. `features` name the
    regions in which kernels break: reports count coverage by them, and they tell one fault from another. Enum and
    bool params need none. A feature is false for the simplest case. `runnable` lists the well-formed values of an
    enum param, where those are not all.
    """

    def __init__(
        self,
        name: str,
        *,
        contract: Rules,
        dtypes: Collection[DType],
        params: type[Params] = Params,
        constants: Sequence[str] = (),
        sound: Rules = SOUND_TENSORS,
        well_formed: Rules = (),
        implied: Collection[str] = (),
        shapes: ShapeRule | None = None,
        kernel: Kernel | None = None,
        features: Mapping[str, Condition] | None = None,
        runnable: Mapping[str, tuple[Any, ...]] | None = None,
        subject: Slot = INPUT,
    ) -> None:
        self.name = name
        self.params = params
        self.constants = tuple(constants)
        self.dtypes = in_order(set(dtypes))
        self.contract: Steps = flatten(contract)
        self.well_formed: Steps = rewrite(
            [sound, well_formed, _inferred_shapes(shapes) if shapes else ()],
            lambda rule: unreachable(rule) if rule.name in implied else rule,
        )
        self.shapes = shapes
        self.kernel = kernel
        self.features = dict(features or {})
        self.runnable = dict(runnable or {})
        self.subject = subject
        names = Counter(rule.name for rule in each_rule(self.contract + self.well_formed))
        assert max(names.values()) == 1, f"{name} has two rules named {names.most_common(1)[0][0]}"

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    @cached_property
    def fields(self) -> dict[str, inspect.Type]:
        """The type of each param."""
        described = inspect.type_info(self.params)
        assert isinstance(described, inspect.StructType)
        return {field.name: field.type for field in described.fields}

    @cached_property
    def modes(self) -> dict[str, tuple[Any, ...]]:
        """The enum and bool params, with their values."""
        return {name: values for name, kind in self.fields.items() if (values := _values_of(kind))}

    def dtype_of(self, case: Case) -> DType | None:
        """None for a case that lacks its subject tensor."""
        try:
            return self.subject.get(case).dtype
        except LookupError:
            return None

    def case(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        params: Params | None = None,
        constants: Mapping[str, Tensor] | None = None,
        handles: Handles | None = None,
    ) -> Case:
        """A case of this operator. The outputs give their types and quantization; their shapes are inferred."""
        params = self.params() if params is None else params
        return self.infer(Case(self.name, tuple(inputs), tuple(outputs), dict(constants or {}), params, handles))

    def infer(self, case: Case) -> Case:
        """The case with the output shapes that follow from the rest of it."""
        if self.shapes is None:
            return case
        return case.with_outputs([y.shaped(shape) for y, shape in zip(case.outputs, self.shapes(case), strict=True)])


def _values_of(kind: inspect.Type) -> tuple[Any, ...]:
    match kind:
        case inspect.BoolType():
            return (False, True)
        case inspect.LiteralType():
            return kind.values
        case inspect.EnumType():
            return tuple(kind.cls)
        case inspect.UnionType():
            return tuple(value for member in kind.types for value in _values_of(member))
    return ()


def _inferred_shapes(shapes: ShapeRule) -> Rule:
    def check(case: Case) -> str | None:
        for index, (tensor, shape) in enumerate(zip(case.outputs, shapes(case), strict=True)):
            if tensor.shape != shape:
                return f"output{index} has shape {list(tensor.shape)}, but the operator gives {list(shape)}"
        return None

    return Rule("outputs.inferred_shape", "Each output has the shape that the operator gives.", check)


def input_shape(case: Case) -> list[Shape]:
    """The shape rule of an operator that keeps its input's shape."""
    return [case.inputs[0].shape]


def has_mixed_operands(case: Case) -> bool:
    """The feature of an operator whose operands may each have their own dtype."""
    return len({tensor.dtype for tensor in case.operands}) > 1
