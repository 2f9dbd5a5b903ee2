"""The oracle: a graph's operations in order, each with its exact results."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct, structs

from ..case import Case
from ..tensor import Tensor
from .exact import Unrunnable, checked, exact_results, is_empty
from .graph import COMPRESS, IF, Graph, Operation, case_for, refines
from .scenario import Run

# A loop that goes on longer counts as endless. The simulated clock sees to it that its time is up by then.
MAX_ITERATIONS = 32
MAX_TESTS = MAX_ITERATIONS + 1
MAX_WORK = 100_000  # Operations in one run.


class Endless(Exception):
    """A graph or an operation never ends. All that doesn't wait for an endless loop has been run."""


class EndlessLoop(Struct, gc=False):
    name: str
    test: str  # The operation of its condition by which the simulated clock counts the tests.
    earlier: int  # How often that ran before, when an enclosing loop entered this one and it did end.


class Truth(Struct, gc=False):
    """What one run comes to."""

    values: dict[str, Tensor]  # Of the main graph's operands, but for those that wait for an endless loop.
    executed: list[str]  # The operations that run, once for each time.
    endless: list[EndlessLoop]  # None waits for another, so a planner may start with any.
    has_empty: bool


class Interpreter:
    """It remembers each operation's results, since devices and later runs mostly ask for the same again."""

    def __init__(self) -> None:
        self._results: dict[tuple[object, ...], list[Tensor]] = {}
        self._checked: dict[tuple[object, ...], Case] = {}  # By operation and input shapes.
        self.cases: list[Case] = []  # Each case of an operator that it has computed.
        self.executed: list[str] = []  # In the latest run, as are the next two.
        self._endless: list[EndlessLoop] = []
        self._met_empty = False

    def truth(self, graph: Graph, run: Run) -> Truth:
        values = graph.operands | run.inputs
        with suppress(Endless):
            self.run(graph, values)
        reached = {name: tensor for name, tensor in values.items() if tensor.data is not None}
        return Truth(reached, self.executed, self._endless, self._met_empty)

    def run(self, graph: Graph, values: dict[str, Tensor]) -> None:
        """Add what the graph writes to `values`, which holds its operands."""
        self.executed, self._endless, self._met_empty = [], [], False
        self._evaluate(graph, values)

    def _evaluate(self, graph: Graph, values: dict[str, Tensor]) -> None:
        if len(self.executed) + len(graph.operations) > MAX_WORK:
            raise Unrunnable(f"a run takes over {MAX_WORK} operations")
        never_written: set[str] = set()
        for operation in graph.operations:
            if never_written and not never_written.isdisjoint(operation.inputs):
                never_written.update(operation.outputs)
                continue
            self.executed.append(operation.name)
            inputs = [values[name] for name in operation.inputs]
            if operation.graphs:
                try:
                    results = self._control(operation, inputs)
                except Endless:
                    never_written.update(operation.outputs)
                    continue
            elif (results := self._results.get(key := (operation.name, *inputs))) is None:
                results = self._results[key] = self._plain(operation, inputs, values)
            _bind(values, operation.outputs, results)
            for result in results:
                self._met_empty |= not result.data
        if never_written:
            raise Endless

    def _call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        values = dict(graph.operands)
        _bind(values, graph.inputs, inputs)
        self._evaluate(graph, values)
        return [values[name] for name in graph.outputs]

    def _control(self, operation: Operation, inputs: list[Tensor]) -> list[Tensor]:
        first, second = operation.graphs
        if operation.op == IF:
            return self._call(first if _holds(inputs[0]) else second, inputs[1:])
        start = len(self.executed)
        for _ in range(MAX_TESTS):
            if not _holds(self._call(first, inputs)[0]):
                return inputs[: len(operation.outputs)]
            inputs[: len(second.outputs)] = self._call(second, inputs)
        test = _once_a_test(first, Counter(self.executed[start:]))
        self._endless.append(EndlessLoop(operation.name, test, self.executed[:start].count(test)))
        raise Endless

    def _plain(self, operation: Operation, inputs: list[Tensor], values: dict[str, Tensor]) -> list[Tensor]:
        try:
            return _compressed(*inputs) if operation.op == COMPRESS else self._computed(operation, inputs, values)
        except Unrunnable as error:
            raise Unrunnable(f"{operation.name} {error}") from None
        except (ValueError, LookupError, ArithmeticError) as error:  # Shapes are inferred before any rule applies.
            raise Unrunnable(f"{operation.name} doesn't suit its operands: {error}") from None

    def _computed(self, operation: Operation, inputs: list[Tensor], values: dict[str, Tensor]) -> list[Tensor]:
        if operation.op == "Concat" and (filled := [name for name in operation.inputs if values[name].data]):
            operation, inputs = structs.replace(operation, inputs=tuple(filled)), [values[name] for name in filled]
        key = (operation.name, *[x.shape for x in inputs])
        if (case := self._checked.get(key)) is None:
            case = self._checked[key] = checked(case_for(operation, values))
        if is_empty(case):
            return [y.holding([]) for y in case.outputs]
        self.cases.append(case := Case(case.op, tuple(inputs), case.outputs, case.constants, case.params))
        return exact_results(case)


def _compressed(x: Tensor, mask: Tensor) -> list[Tensor]:
    kept = x.stored[mask.stored.ravel() != 0]
    return [x.shaped(kept.shape).holding(kept)]


def _once_a_test(condition: Graph, counts: Counter[str]) -> str:
    """The operation that comes nearest to it, since the condition may have branches and loops of its own."""
    names = [each.name for each in condition.walk() if not each.graphs]
    return min(names, key=lambda name: (counts[name] < MAX_TESTS, abs(counts[name] - MAX_TESTS)))


def _bind(values: dict[str, Tensor], names: Sequence[str], tensors: Sequence[Tensor]) -> None:
    """Put each tensor in the place of its declaration."""
    for index, name in enumerate(names):
        shape, declared = tensors[index].shape, values[name].shape
        if shape != declared and not refines(shape, declared):
            raise Unrunnable(f"{name} comes to shape {list(shape)}, but is declared {list(declared)}")
        values[name] = tensors[index]


def _holds(condition: Tensor) -> bool:
    if condition.size != 1:
        raise Unrunnable(f"a condition has {condition.size} elements")
    return condition.data != b"\0"
