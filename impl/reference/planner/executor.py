"""One run of a plan: its memory, its walk through the steps, and its fallbacks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from ....conformance.planner.graph import Graph, byte_size, is_known, refines
from ....conformance.planner.messages import INSUFFICIENT, MAX_ROOM, OK, OP_FAILED, TIMED_OUT, Reply, Result, Shaped
from ....conformance.planner.scenario import MAX_LOOP_MS
from ....conformance.tensor import Shape
from ...planning import Execution, Failed, Prepared, Room, Value
from .compiler import Compiler
from .steps import ExecutionStep, GotoStep, IfStep, WhileStep

# A burst's channel for the step of this index, among steps of all kinds.
Channels = Callable[[int], int | None]


class Final(Failed):
    """An ending that no fallback may follow."""


class NeedsWholeGraph(Failed):
    """A failure that running one step elsewhere can't mend."""


@dataclass
class Loop:
    iteration: int = 0
    testing: bool = False  # The condition's steps have just run.
    started_ms: int = 0
    buffers: tuple[list[bytearray], list[bytearray]] = field(default_factory=lambda: ([], []))


class Executor:
    def __init__(self, plan: Compiler, execution: Execution, channels: Channels | None) -> None:
        self.plan, self.execution, self.channels = plan, execution, channels
        self.main = main = plan.main
        # Where each operand lies. A nested graph's inputs and outputs are aliases of other operands' buffers.
        self.memory = {name: bytearray(data) for name, data in plan.constants.items()}
        self.memory.update(zip(main.inputs + main.outputs, execution.inputs + execution.outputs, strict=True))
        self.shapes: dict[str, Shape] = dict(zip(main.inputs, execution.shapes, strict=True))
        self.rooms: dict[str, int] = {}  # Of dynamic temporaries.
        self.output_index = {name: index for index, name in enumerate(main.outputs)}
        self.table = self.first_table()
        self.loops: dict[WhileStep, Loop] = defaultdict(Loop)

    def first_table(self) -> list[Shaped]:
        """The shapes of the main outputs, as far as they are known."""
        return [Shaped(self.main.operands[name].shape) for name in self.main.outputs]

    def run(self) -> Result:
        try:
            try:
                self._walk()
            except Final:
                raise
            except Failed:
                if not self.may_fall_back():
                    raise
                self._run_whole_on_cpu()
        except Failed as failure:
            return Result(failure.status, self.table if failure.status == INSUFFICIENT else [])
        return Result(OK, self.table)

    def may_fall_back(self) -> bool:
        first = self.plan.steps[0]
        was_on_cpu = self.plan.is_simple and isinstance(first, ExecutionStep) and first.driver.device.cpu
        return not was_on_cpu and self.plan.cpu_takes(self.main.operations)

    def _run_whole_on_cpu(self) -> None:
        assert self.plan.cpu
        self.table = self.first_table()
        self.run_piece(self.main, self.plan.cpu.prepare(self.main), None)

    def _walk(self) -> None:
        index, steps = 0, self.plan.steps
        while index < len(steps):
            match step := steps[index]:
                case ExecutionStep():
                    index = self._execute(step, index)
                case IfStep():
                    index = self._branch(step, index)
                case WhileStep():
                    index = self._iterate(step, index)
                case GotoStep():
                    index = step.target

    # Execution steps.

    def _execute(self, step: ExecutionStep, index: int) -> int:
        try:
            self.run_piece(step.piece, step.prepared, self.channel(index))
        except (Final, NeedsWholeGraph):
            raise
        except Failed:
            if self.plan.is_simple or step.driver.device.cpu or not self.plan.cpu_takes(step.operations):
                raise
            return self.fall_back(step, index)
        return index + 1

    def channel(self, index: int) -> int | None:
        return self.channels(index) if self.channels else None

    def fall_back(self, step: ExecutionStep, index: int) -> int:
        """Run one step on the CPU. Returns the index of the step to go on with."""
        assert self.plan.cpu
        self.run_piece(step.piece, self.plan.cpu.prepare(step.piece), None)
        return index + 1

    def run_piece(self, piece: Graph, prepared: Prepared, channel: int | None) -> None:
        inputs = [self.value(name) for name in piece.inputs]
        for name in piece.outputs:  # In a loop a shape may differ from the last iteration's.
            self.shapes.pop(name, None)
        while True:
            rooms = [Room(self.shape(name), self._room(name)) for name in piece.outputs]
            reply = prepared.execute(inputs, rooms, channel)
            shapes = self._checked(piece, rooms, reply)
            self.file_shapes(piece, shapes)
            if reply.status == OK:
                break
            if any(not each.sufficient for each in self.table):
                raise Final(INSUFFICIENT)
            if not self.regrow(piece, shapes):
                return
        for name, each, data in zip(piece.outputs, shapes, reply.data, strict=True):
            self.buffer(name)[: len(data)] = data
            self.shapes[name] = each.shape
            if 0 in each.shape and piece is not self.main:
                self.on_empty(name)

    def value(self, name: str) -> Value:
        shape = self.shape(name)
        return Value(shape, bytes(self.buffer(name)[: byte_size(self.plan.operands[name], shape)]))

    def shape(self, name: str) -> Shape:
        if name in self.output_index:
            return self.table[self.output_index[name]].shape
        return self.shapes.get(name, self.plan.operands[name].shape)

    def buffer(self, name: str) -> bytearray:
        if name not in self.memory:
            self.memory[name] = self._new_buffer(name)
        return self.memory[name]

    def _new_buffer(self, name: str) -> bytearray:
        operand = self.plan.operands[name]
        return bytearray(byte_size(operand) if is_known(operand.shape) else 0)

    def _room(self, name: str) -> int:
        operand = self.plan.operands[name]
        if name in self.output_index or is_known(operand.shape):
            return len(self.buffer(name))
        return self.rooms.setdefault(name, byte_size(operand, (1,)))

    def _checked(self, piece: Graph, rooms: list[Room], reply: Reply) -> list[Shaped]:
        """The shape of each output. Raises Failed if the device did, or if its answer breaks the rules."""
        if reply.status not in (OK, INSUFFICIENT):
            raise Failed(TIMED_OUT if reply.status == TIMED_OUT else OP_FAILED)
        shapes = reply.shapes or [Shaped(room.shape) for room in rooms if is_known(room.shape)]
        if len(shapes) != len(rooms) or all(each.sufficient for each in shapes) != (reply.status == OK):
            raise Failed
        for name, each, room in zip(piece.outputs, shapes, rooms, strict=True):
            if not refines(each.shape, room.shape) or (reply.status == OK and not each.shape):
                raise Failed
            if self.size(name, each.shape) >= MAX_ROOM:
                raise Failed
        return shapes

    def size(self, name: str, shape: Shape) -> int:
        return byte_size(self.plan.operands[name], shape)

    def file_shapes(self, piece: Graph, shapes: list[Shaped]) -> None:
        for name, each in zip(piece.outputs, shapes, strict=True):
            if name in self.output_index:
                self.table[self.output_index[name]] = each

    def regrow(self, piece: Graph, shapes: list[Shaped]) -> bool:
        """Make room for the dynamic temporaries. Returns whether to run the step again."""
        changed = False
        for name, each in zip(piece.outputs, shapes, strict=True):
            if name in self.rooms:
                before = (self.shape(name), self.rooms[name])
                if is_known(each.shape):
                    self.rooms[name] = self.size(name, each.shape)
                elif not each.sufficient:
                    self.rooms[name] *= 2
                if self.rooms[name] >= MAX_ROOM:
                    self.rooms[name] = byte_size(self.plan.operands[name], (1,))
                    raise Failed
                self.shapes[name] = each.shape
                changed |= before != (each.shape, self.rooms[name])
        if not changed:
            raise Final
        return True

    def on_empty(self, name: str) -> None:
        """A reader couldn't tell an empty input from one of unknown size."""
        if name in self.plan.crossing:
            raise NeedsWholeGraph

    # Interpreted control flow.

    def _alias(self, inner: tuple[str, ...], buffers: list[bytearray]) -> None:
        self.memory.update(zip(inner, buffers, strict=False))

    def _operands(self, names: tuple[str, ...]) -> list[bytearray]:
        try:
            return [self.memory[name] for name in names]
        except KeyError:
            raise NeedsWholeGraph from None

    def _branch(self, step: IfStep, index: int) -> int:
        condition, *inputs = self._operands(step.operation.inputs)
        branch = step.operation.graphs[0 if condition[0] else 1]
        self._alias(branch.inputs, inputs)
        self._alias(branch.outputs, list(map(self.buffer, step.operation.outputs)))
        return index + 1 if condition[0] else step.otherwise

    def _iterate(self, step: WhileStep, index: int) -> int:
        loop, (condition, body) = self.loops[step], step.operation.graphs
        loop.testing = not loop.testing
        if loop.testing:
            self._alias(condition.inputs, self._operands(step.operation.inputs))
            if loop.iteration:
                self._alias(condition.inputs, loop.buffers[0])
            else:
                loop.started_ms = self.execution.now_ms()
                loop.buffers = (list(map(self._new_buffer, body.outputs)), list(map(self._new_buffer, body.outputs)))
            return index + 1
        if self.execution.now_ms() - loop.started_ms > min(self.execution.loop_ms, MAX_LOOP_MS):
            raise self.time_out()
        state = self._operands(condition.inputs)
        if self.buffer(condition.outputs[0])[0]:
            if loop.iteration:
                self.swap(loop)
            self._alias(body.inputs, state)
            self._alias(body.outputs, loop.buffers[0])
            loop.iteration += 1
            return step.body
        self.leave(step, loop, state)
        return step.exit

    def time_out(self) -> Failed:
        return Final(TIMED_OUT)

    def swap(self, loop: Loop) -> None:
        loop.buffers = (loop.buffers[1], loop.buffers[0])

    def leave(self, step: WhileStep, loop: Loop, state: list[bytearray]) -> None:
        for name, value in zip(step.operation.outputs, state, strict=False):
            size = byte_size(self.plan.operands[name])
            self.buffer(name)[:size] = value[:size]
        loop.iteration = 0
