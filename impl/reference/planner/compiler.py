"""Choosing a device for each operation, and cutting the graph into steps."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cached_property

from ....conformance.dtypes import FLOAT32
from ....conformance.planner.graph import IF, Graph, Operation, is_known
from ....conformance.planner.scenario import Options
from ....conformance.tensor import Tensor
from ...planning import Driver, Failed
from .steps import ExecutionStep, GotoStep, IfStep, Step, WhileStep


class Compiler:
    """After `compile`, `steps` is the plan. A simple plan is one step that holds the main graph itself."""

    def __init__(self, main: Graph, drivers: list[Driver], options: Options) -> None:
        self.main, self.drivers, self.options = main, drivers, options
        self.cpu = next((each for each in drivers if each.device.cpu and not options.listed), None)
        self.operands = main.all_operands()
        self.steps: list[Step] = []
        self.constants: dict[str, bytes] = {}  # Those that interpreted operations read.
        self.crossing: set[str] = set()  # What a step reads and doesn't write itself.
        self._boundaries = {id(graph): (set(graph.inputs), set(graph.outputs)) for graph in main.family()}

    @property
    def is_simple(self) -> bool:
        return isinstance(self.steps[0], ExecutionStep) and self.steps[0].piece is self.main

    def compile(self) -> None:
        winners = [self.winner(operation) for operation in self.main.operations]
        try:
            if winners[0] and len(set(winners)) == 1:
                self.steps = [self.whole_on(winners[0])]
            else:
                self.partition(self.main, winners)
                self.finish_steps()
        except Failed as failure:
            if failure.status == "BAD_DATA" or not self.cpu or not self.cpu_takes(self.main.operations):
                raise
            self.steps = [self.whole_on(self.cpu)]

    def cpu_takes(self, operations: Iterable[Operation]) -> bool:
        return self.cpu is not None and all(map(self.cpu.device.supports, operations))

    def whole_on(self, driver: Driver) -> ExecutionStep:
        step = ExecutionStep(driver, self.main, list(self.main.operations))
        step.piece = self.main
        self.check_reportable(step)
        step.prepared = driver.prepare(self.main, self.token(step))
        return step

    # Choosing a device.

    def winner(self, operation: Operation) -> Driver | None:
        """None is the interpreter."""
        cpu_only = bool(operation.graphs) and self._has_unknown_size(operation)
        best, least = None, 0.0
        for driver in self.drivers:
            if driver.device.supports(operation) and (driver.device.cpu or not cpu_only):
                cost = self.cost(driver, operation)
                if best is None or self.beats(driver, cost, least):
                    best, least = driver, cost
        if best is None:
            raise Failed("BAD_DATA")
        return None if operation.graphs and best.device.cpu and not cpu_only else best

    def beats(self, driver: Driver, cost: float, least: float) -> bool:
        return cost < least or (cost == least and driver.device.cpu)

    def cost(self, driver: Driver, operation: Operation) -> float:
        figures = driver.device.power if self.options.preference == "LOW_POWER" else driver.device.time
        if not operation.graphs:
            dtype = self.operands[operation.inputs[0]].dtype
            return figures.get("relaxed" if self.main.relaxed and dtype is FLOAT32 else dtype, 1)
        share = 0.5 if operation.op == IF else 1
        inner = (self.cost(driver, each) for graph in operation.graphs for each in graph.operations)
        return figures.get(operation.op, 1) + share * sum(inner)

    def _has_unknown_size(self, operation: Operation) -> bool:
        names = (name for part in (operation, *operation.graphs) for name in (*part.inputs, *part.outputs))
        return not all(is_known(self.operands[name].shape) for name in names)

    # Building the plan.

    def partition(self, graph: Graph, winners: list[Driver | None]) -> None:
        readers: dict[str, list[int]] = defaultdict(list)
        written = {name for operation in graph.operations for name in operation.outputs}
        queues: dict[Driver | None, deque[int]] = {owner: deque() for owner in (None, *reversed(self.drivers))}
        unmet = []
        for index, operation in enumerate(graph.operations):
            awaited = written.intersection(operation.inputs)
            unmet.append(len(awaited))
            for name in awaited:
                readers[name].append(index)
            if not awaited:
                queues[winners[index]].append(index)
        while busy := [owner for owner, queue in queues.items() if queue]:
            owner, queue = busy[0], queues[busy[0]]
            step = owner and ExecutionStep(owner, graph)
            if step:
                self.steps.append(step)
            while queue:
                operation = graph.operations[queue.popleft()]
                if step:
                    step.operations.append(operation)
                else:
                    self._interpret(operation)
                for name in operation.outputs:
                    for reader in readers[name]:
                        unmet[reader] -= 1
                        if not unmet[reader]:
                            queues[winners[reader]].append(reader)

    def _interpret(self, operation: Operation) -> None:
        self.crossing.update(operation.inputs)
        self.store_constants(operation)
        top, jump = len(self.steps), GotoStep()
        step = IfStep(operation) if operation.op == IF else WhileStep(operation)
        self.steps.append(step)
        first, second = operation.graphs
        self.partition(first, list(map(self.winner, first.operations)))
        self.steps.append(jump)
        middle = len(self.steps)
        self.partition(second, list(map(self.winner, second.operations)))
        if isinstance(step, IfStep):
            step.otherwise, jump.target = middle, len(self.steps)
        else:
            self.steps.append(GotoStep(top))
            step.body, step.exit, jump.target = middle, len(self.steps), top

    def store_constants(self, operation: Operation) -> None:
        for name in operation.inputs:
            if (data := self.operands[name].data) is not None:
                self.constants[name] = data

    def finish_steps(self) -> None:
        steps = [step for step in self.steps if isinstance(step, ExecutionStep)]
        inputs = [self.inputs_of(step) for step in steps]
        self.crossing.update(*inputs)
        for step, names in zip(steps, inputs, strict=True):
            step.piece = self._piece(step, names)
            self.check_operands(step)
            self.check_reportable(step)
        for step in steps:
            step.prepared = step.driver.prepare(step.piece, self.token(step))

    def inputs_of(self, step: ExecutionStep) -> list[str]:
        given, results = self._boundaries[id(step.source)]
        own = {name for operation in step.operations for name in operation.outputs}
        first, temporaries, outputs = [], [], []
        for name in dict.fromkeys(name for operation in step.operations for name in operation.inputs):
            if name not in own and self.operands[name].data is None:
                (first if name in given else outputs if name in results else temporaries).append(name)
        return first + temporaries + outputs

    def _piece(self, step: ExecutionStep, inputs: list[str]) -> Graph:
        _, results = self._boundaries[id(step.source)]
        own = [name for operation in step.operations for name in operation.outputs]
        outputs = [name for name in own if name in results]
        outputs += sorted(name for name in own if name in self.crossing and name not in results)
        used = (name for operation in step.operations for name in (*operation.reads, *operation.outputs))
        operands = {name: self.copied(self.operands[name]) for name in used}
        return Graph(operands, tuple(step.operations), tuple(inputs), tuple(outputs), self.relaxes_steps())

    def copied(self, operand: Tensor) -> Tensor:
        return operand

    def relaxes_steps(self) -> bool:
        return self.main.relaxed

    def check_operands(self, step: ExecutionStep) -> None:
        if not step.piece.inputs or not step.piece.outputs:
            raise Failed

    def check_reportable(self, step: ExecutionStep) -> None:
        if step.driver.device.old and not all(is_known(self.operands[name].shape) for name in step.piece.outputs):
            raise Failed

    def token(self, step: ExecutionStep) -> str | None:
        if self.options.cache_token is None:
            return None
        key = (self.options.cache_token, step.driver.device.name, step.piece is self.main, self.place(step))
        return hashlib.sha256(repr(key).encode()).hexdigest()[:32]

    def place(self, step: ExecutionStep) -> tuple[int, list[int]]:
        """The index of the step's graph, and those of its operations there."""
        graphs, operations = zip(*(self._places[operation.name] for operation in step.operations), strict=True)
        return graphs[0], list(operations)

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        graphs = enumerate(self.main.family())
        return {each.name: (number, index) for number, graph in graphs for index, each in enumerate(graph.operations)}
