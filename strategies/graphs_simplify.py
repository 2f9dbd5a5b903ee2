"""Scenarios that are simpler than a given one. Some may be ill-formed, and the caller passes over those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from ..conformance.planner.graph import IF, Graph, Operation, byte_size, is_known
from ..conformance.planner.interpreter import Truth
from ..conformance.planner.scenario import Device, Options, Run, Scenario
from ..conformance.tensor import Tensor

T = TypeVar("T")
Edit = Callable[[Scenario, list[Truth]], Iterator[Scenario]]


def _without_each(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    return (items[:index] + items[index + 1 :] for index in range(len(items)))


def _with(items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])


def only_runs(scenario: Scenario, kept: Sequence[int]) -> Scenario:
    faults = [each for each in scenario.faults if each.run in kept or each.kind == "prepare"]
    faults = [replace(each, run=kept.index(each.run) if each.run in kept else 0) for each in faults]
    return replace(scenario, runs=tuple(scenario.runs[index] for index in kept), faults=tuple(faults))


def fewer_circumstances(scenario: Scenario, truths: list[Truth]) -> Iterator[Scenario]:
    yield from (only_runs(scenario, kept) for kept in _without_each(tuple(range(len(scenario.runs)))) if kept)
    yield from (replace(scenario, faults=faults) for faults in _without_each(scenario.faults))
    yield from (replace(scenario, devices=devices) for devices in _without_each(scenario.devices) if devices)
    for name in Options.__struct_fields__:
        yield replace(scenario, options=replace(scenario.options, **{name: getattr(Options(), name)}))
    yield replace(scenario, graph=replace(scenario.graph, relaxed=False))
    for index, run in enumerate(scenario.runs):
        for name in ("rooms", "mode", "loop_ms"):
            plainer = replace(run, **{name: getattr(Run({}), name)})
            yield replace(scenario, runs=_with(scenario.runs, index, plainer))


def plainer_devices(scenario: Scenario, truths: list[Truth]) -> Iterator[Scenario]:
    for index, device in enumerate(scenario.devices):
        plainer = [
            replace(device, **{name: getattr(Device(""), name)}) for name in ("lacks", "mute", "old", "time", "power")
        ]
        plainer += [replace(device, lacks=lacks) for lacks in _without_each(device.lacks)]
        for name in ("time", "power"):
            figures = tuple(getattr(device, name).items())
            plainer += [replace(device, **{name: dict(fewer)}) for fewer in _without_each(figures)]
        yield from (replace(scenario, devices=_with(scenario.devices, index, each)) for each in plainer)


def fewer_operations(scenario: Scenario, truths: list[Truth]) -> Iterator[Scenario]:
    """Of the main graph: long stretches first."""
    operations = scenario.graph.operations
    length = len(operations) // 2
    while length:
        for start in reversed(range(0, len(operations), length)):
            kept = operations[:start] + operations[start + length :]
            yield _cut(scenario, truths, kept)
        length //= 2
    for outputs in _without_each(scenario.graph.outputs):
        yield _tidied(scenario, replace(scenario.graph, outputs=outputs))


def _cut(scenario: Scenario, truths: list[Truth], kept: tuple[Operation, ...]) -> Scenario:
    """What the other operations wrote becomes an input, and what only they read becomes an output."""
    graph = scenario.graph
    was_read = {name for each in graph.operations for name in each.inputs}
    read = dict.fromkeys(name for each in kept for name in each.inputs)
    written = dict.fromkeys(name for each in kept for name in each.outputs)
    inputs = tuple(name for name in read if name not in written and graph.operands[name].data is None)
    outputs = [name for name in graph.outputs if name in written]
    outputs += [name for name in written if name in was_read and name not in read and name not in outputs]
    runs = tuple(
        replace(run, inputs={name: truth.values.get(name) or _blank(graph.operands[name]) for name in inputs})
        for run, truth in zip(scenario.runs, truths, strict=True)
    )
    return _tidied(replace(scenario, runs=runs), replace(graph, operations=kept, inputs=inputs, outputs=tuple(outputs)))


def _blank(declared: Tensor) -> Tensor:
    """For a value that an endless loop kept the run from reaching."""
    shape = tuple(size or 1 for size in declared.shape or (1, 1))
    return replace(declared, shape=shape, data=bytes(byte_size(declared, shape)))


def bypassed_operations(scenario: Scenario, truths: list[Truth]) -> Iterator[Scenario]:
    """In any graph: an operation's readers read one of its inputs instead."""
    return (_tidied(scenario, graph) for graph in _bypasses(scenario.graph))


def _bypasses(graph: Graph) -> Iterator[Graph]:
    operands = graph.operands
    for index, operation in enumerate(graph.operations):
        y, *others = operation.outputs
        rest = graph.operations[:index] + graph.operations[index + 1 :]
        for x in dict.fromkeys(operation.inputs):
            if operands[x] != operands[y] or (y in graph.outputs and (x in graph.inputs or x in graph.outputs)):
                continue
            renamed = dict.fromkeys((y, *others), x)
            operations = tuple(replace(each, inputs=_renamed(each.inputs, renamed)) for each in rest)
            yield _pruned(replace(graph, operations=operations, outputs=_renamed(graph.outputs, renamed)))
        for place, inner in enumerate(operation.graphs):
            for simpler in _bypasses(inner):
                changed = replace(operation, graphs=_with(operation.graphs, place, simpler))
                yield replace(graph, operations=_with(graph.operations, index, changed))


def _renamed(names: tuple[str, ...], renamed: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(renamed.get(name, name) for name in names)


def known_shapes(scenario: Scenario, truths: list[Truth]) -> Iterator[Scenario]:
    """An If's result stays as it is, since the branch that isn't taken may give another size."""
    graph = scenario.graph
    chosen = {name for each in graph.operations if each.op == IF for name in each.outputs}
    for name, tensor in graph.operands.items():
        if (
            not is_known(tensor.shape)
            and name not in chosen
            and (true := truths[0].values.get(name))
            and is_known(true.shape)
        ):
            yield _tidied(scenario, replace(graph, operands=graph.operands | {name: tensor.shaped(true.shape)}))


def _pruned(graph: Graph) -> Graph:
    """Without the operations that nothing needs."""
    needed, kept = set(graph.outputs), []
    for operation in reversed(graph.operations):
        if not needed.isdisjoint(operation.outputs):
            kept.append(operation)
            needed.update(operation.inputs)
    return _without_spare_operands(replace(graph, operations=tuple(reversed(kept))))


def _without_spare_operands(graph: Graph) -> Graph:
    used = {*graph.inputs, *(name for each in graph.operations for name in (*each.reads, *each.outputs))}
    return replace(graph, operands={name: tensor for name, tensor in graph.operands.items() if name in used})


def _tidied(scenario: Scenario, graph: Graph) -> Scenario:
    """The scenario with this graph, and no mention of what the graph has lost."""
    read = {name for each in graph.operations for name in each.inputs}
    inputs = tuple(name for name in graph.inputs if name in read) or graph.inputs[:1]
    graph = _without_spare_operands(replace(graph, inputs=inputs))
    names = {each.name for each in graph.walk()}
    unknown = [name for name in graph.outputs if name in graph.operands and not is_known(graph.operands[name].shape)]
    return Scenario(
        graph,
        tuple(
            replace(
                run,
                inputs={x: run.inputs[x] for x in inputs},
                rooms={y: run.rooms[y] for y in unknown if y in run.rooms},
            )
            for run in scenario.runs
        ),
        tuple(replace(each, lacks=tuple(name for name in each.lacks if name in names)) for each in scenario.devices),
        scenario.options,
        tuple(each for each in scenario.faults if each.operation in names),
    )


EDITS: tuple[Edit, ...] = (fewer_circumstances, fewer_operations, bypassed_operations, known_shapes, plainer_devices)
