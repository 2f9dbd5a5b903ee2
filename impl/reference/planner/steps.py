"""The steps of a compound plan. Each names other steps by their index."""

from dataclasses import dataclass, field

from ....conformance.planner.graph import Graph, Operation
from ...planning import Driver, Prepared


@dataclass(eq=False)
class ExecutionStep:
    driver: Driver
    source: Graph
    operations: list[Operation] = field(default_factory=list)
    piece: Graph = field(init=False)
    prepared: Prepared = field(init=False)


@dataclass(eq=False)
class IfStep:
    """The steps of the first branch follow it."""

    operation: Operation
    otherwise: int = 0


@dataclass(eq=False)
class WhileStep:
    """The condition's steps follow it. They and the body's each end with a jump back to it."""

    operation: Operation
    body: int = 0
    exit: int = 0


@dataclass(eq=False)
class GotoStep:
    target: int = 0


Step = ExecutionStep | IfStep | WhileStep | GotoStep
