"""Planted planner bugs. Each overrides one small step, and its docstring describes it. Most were once real in NNAPI."""

from itertools import count
from weakref import WeakKeyDictionary

from msgspec import structs

from ....conformance.planner.graph import IF, Graph, Operation
from ....conformance.planner.messages import INSUFFICIENT, MAX_ROOM, TIMED_OUT, Shaped
from ....conformance.tensor import Shape, Tensor
from ...planning import Driver, Execution, Failed, Value
from .compiler import Compiler
from .executor import Executor, Final, Loop
from .steps import ExecutionStep, WhileStep


class UnwiredOutput(Compiler):
    """A graph output that a later step reads is not made an input of that step."""

    def inputs_of(self, step: ExecutionStep) -> list[str]:
        return [name for name in super().inputs_of(step) if name not in step.source.outputs]


class DeclaredShapeRead(Executor):
    """A later step reads a main output with its declared shape, not the reported one."""

    def value(self, name: str) -> Value:
        value = super().value(name)
        return Value(self.plan.operands[name].shape, value.data) if name in self.output_index else value


class LostChannelScales(Compiler):
    """Per-channel scales are lost when an operand is copied into a step."""

    def copied(self, operand: Tensor) -> Tensor:
        return structs.replace(operand, scales=operand.scales[:1], quant_dim=None)


class LateRelaxation(Compiler):
    """The relaxed flag doesn't reach the steps."""

    def relaxes_steps(self) -> bool:
        return False


class CheaperCpuLoses(Compiler):
    """A driver keeps an operation although the CPU is cheaper."""

    def beats(self, driver: Driver, cost: float, least: float) -> bool:
        return cost == least if driver.device.cpu else cost < least


class LastEqualWins(Compiler):
    """The last of equally cheap drivers wins."""

    def beats(self, driver: Driver, cost: float, least: float) -> bool:
        return cost <= least


class ResumesAtLoop(Executor):
    """Fallback resumes at the While before the failed step, for ever."""

    def fall_back(self, step: ExecutionStep, index: int) -> int:
        loops = (top for top, each in enumerate(self.plan.steps) if isinstance(each, WhileStep) and each.exit == index)
        top = next(loops, None)
        return super().fall_back(step, index) if top is None else top


class SimplePlanStranded(Executor):
    """A simple plan has no fallback."""

    def may_fall_back(self) -> bool:
        return not self.plan.is_simple and super().may_fall_back()


class CpuTriedTwice(Executor):
    """A graph that failed on the CPU is tried there again."""

    def may_fall_back(self) -> bool:
        return self.plan.cpu_takes(self.main.operations)


class ConditionUnstored(Compiler):
    """A constant If condition has no storage."""

    def store_constants(self, operation: Operation) -> None:
        super().store_constants(operation)
        if operation.op == IF:
            self.constants.pop(operation.inputs[0], None)


class TimeOutRecovered(Executor):
    """A loop's time-out is taken for a recoverable error, and the loop is run again."""

    def time_out(self) -> Failed:
        return Failed(TIMED_OUT)


class OpenEndedStepSent(Compiler):
    """A step without inputs or outputs is sent to its driver."""

    def check_operands(self, step: ExecutionStep) -> None:
        pass


class OldDeviceTrusted(Compiler):
    """A dynamic temporary is given to a device that can't report shapes."""

    def check_reportable(self, step: ExecutionStep) -> None:
        if not set(step.piece.outputs).isdisjoint(self.main.outputs):
            super().check_reportable(step)


class SharedCacheKey(Compiler):
    """Steps of different nested graphs share a cache token, made of operation indexes alone."""

    def place(self, step: ExecutionStep) -> tuple[int, list[int]]:
        graph, operations = super().place(step)
        return min(graph, 1), operations


class OverflowBelieved(Executor):
    """A reported shape whose size in bytes overflows is believed."""

    def size(self, name: str, shape: Shape) -> int:
        return super().size(name, shape) % MAX_ROOM


class NoSwap(Executor):
    """Loop buffers are not swapped, so the body writes over its input."""

    def swap(self, loop: Loop) -> None:
        pass


class ResultFromBody(Executor):
    """A loop's result is taken from the body's buffer, even after no iterations."""

    def leave(self, step: WhileStep, loop: Loop, state: list[bytearray]) -> None:
        super().leave(step, loop, loop.buffers[0])


class CountNotReset(Executor):
    """A loop's iteration count is not reset on exit, so an enclosing loop enters it with its old state."""

    def leave(self, step: WhileStep, loop: Loop, state: list[bytearray]) -> None:
        iteration = loop.iteration
        super().leave(step, loop, state)
        loop.iteration = iteration


class TemporaryReported(Executor):
    """A temporary that is too small is reported to the caller."""

    def regrow(self, piece: Graph, shapes: list[Shaped]) -> bool:
        raise Final(INSUFFICIENT)


class StepNotRepeated(Executor):
    """After a temporary has grown, the run goes on without repeating the step."""

    def regrow(self, piece: Graph, shapes: list[Shaped]) -> bool:
        super().regrow(piece, shapes)
        return False


class EmptyPassedOn(Executor):
    """An empty boundary tensor is passed on as one of unknown size."""

    def on_empty(self, name: str) -> None:
        pass


class ShapesMisfiled(Executor):
    """Shapes are filed under the step's output index, not the main graph's."""

    def file_shapes(self, piece: Graph, shapes: list[Shaped]) -> None:
        for index, name, each in zip(count(), piece.outputs, shapes):
            if name in self.output_index:
                self.table[index] = each


_TABLES: WeakKeyDictionary[Execution, list[Shaped]] = WeakKeyDictionary()


class ShapesSurvive(Executor):
    """A reused execution keeps the output shapes of its last run."""

    def first_table(self) -> list[Shaped]:
        return _TABLES.setdefault(self.execution, super().first_table())


class ChannelMiscounted(Executor):
    """A step's burst channel is found by counting execution steps only."""

    def channel(self, index: int) -> int | None:
        return super().channel(sum(isinstance(each, ExecutionStep) for each in self.plan.steps[:index]))


PLAN_FAULTS: dict[str, type] = {
    "plan-1": UnwiredOutput,
    "plan-2": DeclaredShapeRead,
    "plan-3": LostChannelScales,
    "plan-4": LateRelaxation,
    "plan-5": CheaperCpuLoses,
    "plan-5b": LastEqualWins,
    "plan-6": ResumesAtLoop,
    "plan-7": SimplePlanStranded,
    "plan-8": CpuTriedTwice,
    "plan-9": ConditionUnstored,
    "plan-10": TimeOutRecovered,
    "plan-11": OpenEndedStepSent,
    "plan-12": OldDeviceTrusted,
    "plan-13": SharedCacheKey,
    "plan-14": OverflowBelieved,
    "plan-15": NoSwap,
    "plan-16": ResultFromBody,
    "plan-16b": CountNotReset,
    "plan-17": TemporaryReported,
    "plan-17b": StepNotRepeated,
    "plan-18": EmptyPassedOn,
    "plan-19": ShapesMisfiled,
    "plan-19b": ShapesSurvive,
    "plan-20": ChannelMiscounted,
}
