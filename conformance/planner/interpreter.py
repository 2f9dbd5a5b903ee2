"""
The oracle: a graph's operations in order, on the golden kernels.

Every value must be exact: a whole number that float16 holds, or a quantized level that needs no rounding. So there
is one right answer, whatever the precision or order of evaluation, and rounding can't flip a branch.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from ..arithmetic import Estimate, scales_along
from ..bounds import nearest
from ..case import Case
from ..contracts import ill_formed
from ..dtypes import FLOATS, QUANTIZED
from ..golden import estimate
from ..ops import OPERATORS
from ..tensor import Shape, Tensor
from .graph import COMPRESS, IF, Graph, Operation, byte_size, case_for, refines
from .scenario import Run
from .validity import MAX_BYTES

# A loop that goes on longer counts as endless. The simulated clock sees to it that its time is up by then.
MAX_ITERATIONS = 32
MAX_WORK = 100_000  # Operations in one run.
LARGEST_EXACT = 2048


class Unrunnable(Exception):
    """The graph has no one right answer on these inputs."""


class Endless(Exception):
    """The argument is the While that doesn't end."""


class Truth(Struct, gc=False):
    """What one run comes to."""

    values: dict[str, Tensor]  # Of the main graph's operands, as far as the run gets.
    counts: Counter[str]  # How often each operation runs.
    endless: Operation | None
    has_empty: bool


class Interpreter:
    """It remembers each operation's results, since devices and later runs mostly ask for the same again."""

    def __init__(self) -> None:
        self._results: dict[tuple[object, ...], list[Tensor]] = {}
        self._checked: dict[tuple[object, ...], Case] = {}  # By operation and input shapes.
        self.cases: list[Case] = []  # Each case of an operator that it has computed.
        self.counts = Counter[str]()
        self._work = 0
        self._met_empty = False

    def truth(self, graph: Graph, run: Run) -> Truth:
        values, endless = graph.operands | run.inputs, None
        try:
            self.run(graph, values)
        except Endless as error:
            endless = error.args[0]
        reached = {name: tensor for name, tensor in values.items() if tensor.data is not None}
        return Truth(reached, self.counts, endless, self._met_empty)

    def run(self, graph: Graph, values: dict[str, Tensor]) -> None:
        """Add what the graph writes to `values`, which holds its operands. The counts start afresh."""
        self.counts, self._work, self._met_empty = Counter(), 0, False
        self._evaluate(graph, values)

    def _evaluate(self, graph: Graph, values: dict[str, Tensor]) -> None:
        self._work += len(graph.operations)
        if self._work > MAX_WORK:
            raise Unrunnable(f"a run takes over {MAX_WORK} operations")
        for operation in graph.operations:
            self.counts[operation.name] += 1
            results = (self._control if operation.graphs else self._plain)(operation, values)
            for name, result in zip(operation.outputs, results, strict=True):
                _check_shape(name, result, values[name])
                self._met_empty |= not result.data
                values[name] = result

    def _call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        values = dict(graph.operands)
        for name, value in zip(graph.inputs, inputs, strict=True):
            _check_shape(name, value, values[name])
            values[name] = value
        self._evaluate(graph, values)
        return [values[name] for name in graph.outputs]

    def _control(self, operation: Operation, values: dict[str, Tensor]) -> list[Tensor]:
        inputs = [values[name] for name in operation.inputs]
        first, second = operation.graphs
        if operation.op == IF:
            return self._call(first if _holds(inputs[0]) else second, inputs[1:])
        for _ in range(MAX_ITERATIONS + 1):
            if not _holds(self._call(first, inputs)[0]):
                return inputs[: len(operation.outputs)]
            inputs[: len(second.outputs)] = self._call(second, inputs)
        raise Endless(operation)

    def _plain(self, operation: Operation, values: dict[str, Tensor]) -> list[Tensor]:
        key = (operation.name, *[values[name] for name in operation.inputs])
        if (results := self._results.get(key)) is None:
            try:
                results = self._results[key] = self._computed(operation, values)
            except (ValueError, LookupError, ArithmeticError) as error:  # Shapes are inferred before any rule applies.
                raise Unrunnable(f"{operation.name} doesn't suit its operands: {error}") from None
        return results

    def _computed(self, operation: Operation, values: dict[str, Tensor]) -> list[Tensor]:
        if operation.op == COMPRESS:
            x, mask = (values[name] for name in operation.inputs)
            kept = x.stored[mask.stored.ravel() != 0]
            return [x.shaped(kept.shape).holding(kept)]
        if operation.op == "Concat" and (filled := [name for name in operation.inputs if values[name].data]):
            operation = structs.replace(operation, inputs=tuple(filled))
        inputs = tuple([values[name] for name in operation.inputs])
        key = (operation.name, *[x.shape for x in inputs])
        if (case := self._checked.get(key)) is None:
            case = self._checked[key] = _checked_case(operation, values)
        if not any(y.size for y in case.outputs):
            return [y.holding([]) for y in case.outputs]
        case = structs.replace(case, inputs=inputs)
        self.cases.append(case)
        return [_exact(operation, each, y) for each, y in zip(estimate(case), case.outputs, strict=True)]


def _checked_case(operation: Operation, values: dict[str, Tensor]) -> Case:
    case = case_for(operation, values)
    case = case.with_outputs([y.shaped(shape) for y, shape in zip(case.outputs, _shapes(case), strict=True)])
    if any(y.size for y in case.outputs) and (broken := ill_formed(case)):
        raise Unrunnable(f"{operation.name} is ill-formed: {broken[1]}")
    if any(byte_size(y) > MAX_BYTES for y in case.outputs):
        raise Unrunnable(f"{operation.name} gives a tensor over the limit of {MAX_BYTES >> 20} MB")
    return case


def _shapes(case: Case) -> list[Shape]:
    shapes = [x.shape for x in case.inputs]
    if case.op == "Concat":
        axis = case.params.concat_axis
        return [(*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])]
    if case.op == "Splitter":
        return list(case.params.view_sizes)
    if len(shapes) == 2 and 0 in shapes[0] + shapes[1]:  # The operators' own rules know no empty tensors.
        return [np.broadcast_shapes(*shapes)]
    return [y.shape for y in OPERATORS[case.op].infer(case).outputs]


def _exact(operation: Operation, each: Estimate, output: Tensor) -> Tensor:
    stored = nearest(each, output)
    if not each.is_stored:
        value = np.clip(each.value, *each.clamp) if each.clamp else each.value
        if output.dtype in QUANTIZED:
            value = value / scales_along(output) + output.offset
        # Only a small whole number comes through all three unchanged.
        kept = (
            np.rint(np.minimum(np.maximum(stored, -LARGEST_EXACT), LARGEST_EXACT)) if output.dtype in FLOATS else stored
        )
        if np.count_nonzero(value != kept):
            raise Unrunnable(f"{operation.name} gives a value that needs rounding, or lies beyond {LARGEST_EXACT}")
    return output.holding(stored)


def _check_shape(name: str, value: Tensor, declared: Tensor) -> None:
    if not refines(value.shape, declared.shape):
        raise Unrunnable(f"{name} comes to shape {list(value.shape)}, but is declared {list(declared.shape)}")


def _holds(condition: Tensor) -> bool:
    if condition.size != 1:
        raise Unrunnable(f"a condition has {condition.size} elements")
    return condition.data != b"\0"
