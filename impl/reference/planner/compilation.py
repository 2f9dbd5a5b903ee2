"""A compiled graph as its caller sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar, cast

from ....conformance.planner.graph import Graph
from ....conformance.planner.messages import Result
from ....conformance.planner.scenario import Options
from ...planning import Driver, Execution
from .compiler import Compiler
from .executor import Channels, Executor
from .steps import ExecutionStep

T = TypeVar("T")


@dataclass(eq=False)
class Burst:
    owner: "Compilation"
    channels: Channels
    busy: bool = False


def mixed(base: type[T], variants: Sequence[type]) -> type[T]:
    """One class with the overrides of all those variants that derive from `base`."""
    own = tuple(dict.fromkeys(each for each in variants if issubclass(each, base)))
    return cast(type[T], type(base.__name__, own, {})) if own else base


class Compilation:
    def __init__(
        self,
        graph: Graph,
        drivers: list[Driver],
        options: Options,
        compiler: type[Compiler] = Compiler,
        executor: type[Executor] = Executor,
    ) -> None:
        self._plan, self._executor = compiler(graph, drivers, options), executor
        self._plan.compile()

    def burst(self) -> Burst:
        """A step's channel is opened when it is first needed."""
        return Burst(self, cache(self._open_channel))

    def _open_channel(self, index: int) -> int | None:
        step = self._plan.steps[index]
        return step.prepared.open_channel() if isinstance(step, ExecutionStep) else None

    def run(self, execution: Execution) -> Result:
        burst = execution.burst
        if burst is None:
            return self._executor(self._plan, execution, None).run()
        if burst.owner is not self:
            return Result("BAD_DATA")
        if burst.busy:
            return Result("BAD_STATE")
        burst.busy = True
        try:
            return self._executor(self._plan, execution, burst.channels).run()
        finally:
            burst.busy = False
