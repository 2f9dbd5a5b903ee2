"""The pieces that NNAPI's policy calls for. The reference planner shares none of this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ..dtypes import FLOAT32
from .graph import IF, Graph, Operation, is_known
from .scenario import Device, Scenario

INTERPRETED = -1


class Part(Struct, gc=False):
    source: Graph
    device: Device
    operations: list[Operation]
    exports: list[str]  # What it writes that is an output of the source, or that another step reads.

    @property
    def names(self) -> frozenset[str]:
        return frozenset(each.name for each in self.operations)

    @property
    def reads(self) -> list[str]:
        return [name for each in self.operations for name in each.inputs]

    @property
    def is_open_ended(self) -> bool:
        """It has no inputs or no outputs."""
        written = {name for each in self.operations for name in each.outputs}
        read = (name for name in self.reads if name not in written)
        return not self.exports or all(self.source.operands[name].data is not None for name in read)

    @property
    def is_beyond_device(self) -> bool:
        return self.device.old and not all(is_known(self.source.operands[name].shape) for name in self.exports)


class Partition:
    """`parts` is empty if an operation has no device."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, main = scenario, scenario.graph
        self.winners: dict[str, int | None] = {}
        self._assign(main)
        self.is_simple = len(set(self.winners.values())) == 1 and INTERPRETED not in self.winners.values()
        self.parts = [] if None in self.winners.values() else list(self._parts(main))

    def _assign(self, graph: Graph) -> None:
        for operation in graph.operations:
            self.winners[operation.name] = winner = self._winner(graph, operation)
            for inner in operation.graphs if winner == INTERPRETED else ():
                self._assign(inner)

    def _winner(self, graph: Graph, operation: Operation) -> int | None:
        devices = self._scenario.devices
        dynamic = bool(operation.graphs) and _has_unknown_edge(graph, operation)
        bids = [
            (self._cost(device, graph, operation), not device.cpu, index)
            for index, device in enumerate(devices)
            if device.supports(operation) and (device.cpu or not dynamic)
        ]
        if not bids:
            return None
        index = min(bids)[2]
        return INTERPRETED if operation.graphs and devices[index].cpu and not dynamic else index

    def _cost(self, device: Device, graph: Graph, operation: Operation) -> float:
        figures = device.power if self._scenario.options.preference == "LOW_POWER" else device.time
        if operation.graphs:
            within = sum(self._cost(device, inner, each) for inner in operation.graphs for each in inner.operations)
            return figures.get(operation.op, 1) + (within / 2 if operation.op == IF else within)
        dtype = graph.operands[operation.inputs[0]].dtype
        return figures.get("relaxed" if dtype is FLOAT32 and self._scenario.graph.relaxed else dtype, 1)

    def _parts(self, graph: Graph) -> Iterator[Part]:
        groups = list(self._groups(graph))
        home = {name: id(group) for _, group in groups for each in group for name in each.outputs}
        crossing = {x for _, group in groups for each in group for x in each.inputs if home.get(x) != id(group)}
        crossing.update(graph.outputs)
        for winner, group in groups:
            if winner == INTERPRETED:
                yield from (part for each in group for inner in each.graphs for part in self._parts(inner))
            else:
                exports = [name for each in group for name in each.outputs if name in crossing]
                yield Part(graph, self._scenario.devices[winner], group, exports)

    def _groups(self, graph: Graph) -> Iterator[tuple[int, list[Operation]]]:
        """Each device in its turn takes all that it can reach without another's help."""
        written = {name for each in graph.operations for name in each.outputs}
        waiting: dict[str, list[Operation]] = defaultdict(list)  # By the first operand that each still lacks.
        ready: dict[int, list[Operation]] = defaultdict(list)

        def offer(operations: Iterable[Operation]) -> None:
            for each in operations:
                if written.isdisjoint(each.inputs):
                    ready[self.winners[each.name] or 0].append(each)
                else:
                    waiting[next(name for name in each.inputs if name in written)].append(each)

        offer(graph.operations)
        while ready:
            winner = INTERPRETED if INTERPRETED in ready else max(ready)
            for operation in ready[winner]:  # It grows meanwhile.
                written.difference_update(operation.outputs)
                for name in operation.outputs:
                    offer(waiting.pop(name, ()))
            yield winner, ready.pop(winner)


def _has_unknown_edge(graph: Graph, operation: Operation) -> bool:
    """Among the inputs and outputs of this If or While, and of its graphs."""
    edges = [graph.operands[name] for name in operation.inputs + operation.outputs]
    edges += [inner.operands[name] for inner in operation.graphs for name in inner.inputs + inner.outputs]
    return not all(is_known(tensor.shape) for tensor in edges)
