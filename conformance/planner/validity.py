"""What makes a graph or a scenario well-formed, short of running it. Each function returns the first problem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ..codec import encode, params_of
from ..dtypes import BOOLEAN
from ..errors import UsageError, unknown
from ..ops import OPERATORS
from ..tensor import MAX_RANK, Tensor
from .graph import COMPRESS, IF, WHILE, Graph, Operation, byte_size, is_known, refines
from .scenario import Scenario

MAX_OPERATIONS, MAX_DEPTH, MAX_RUNS, MAX_DEVICES = 10_000, 8, 100, 16
MAX_BYTES = 1 << 24  # Of one tensor or buffer.


def scenario_from(source: bytes | str | Mapping[str, Any]) -> Scenario:
    """Read a scenario from JSON text or its parsed form. Raises UsageError with the place and cause."""
    try:
        scenario = msgspec.json.decode(encode(source) if isinstance(source, Mapping) else source, type=Scenario)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"the scenario can't be read: {error}") from None
    except RecursionError:
        raise UsageError("the scenario is nested too deeply") from None
    if problem := scenario_problem(scenario):
        raise UsageError(f"the scenario is ill-formed: {problem}")
    return scenario


def wiring_problem(graph: Graph) -> str | None:
    """Of this graph alone, not of those within it."""
    for part in ("operations", "inputs", "outputs"):
        if not getattr(graph, part):
            return f"it has no {part}"
    if twice := _repeated(graph.inputs) or _repeated(graph.outputs):
        return f"it lists {twice} twice"
    given = {name for name, tensor in graph.operands.items() if tensor.data is not None}.union(graph.inputs)
    written: set[str] = set()
    for operation in graph.operations:
        for name in operation.reads:
            if name not in given and name not in written:
                return f"{operation.name} reads {name}, which is no input or constant and has not been written"
        for name in operation.outputs:
            if name in given or name in written:
                return f"{operation.name} writes {name}, which has a value already"
            written.add(name)
    if missing := (given | written) - graph.operands.keys():
        return f"{min(missing)} is not among its operands"
    for name in graph.outputs:
        if name not in written:
            return f"nothing writes its output {name}"
    return None


def scenario_problem(scenario: Scenario) -> str | None:
    main = scenario.graph
    if problem := _graph_problem(main, "the main graph", 0):
        return problem
    operations = [operation.name for operation in main.walk()]
    for what, count, most in (
        ("operations", len(operations), MAX_OPERATIONS),
        ("runs", len(scenario.runs), MAX_RUNS),
        ("devices", len(scenario.devices), MAX_DEVICES),
    ):
        if count > most:
            return f"it has {count} {what}, over the limit of {most}"
    operands = [name for graph in main.family() for name in graph.operands]
    if twice := _repeated(operations) or _repeated(operands) or _repeated([each.name for each in scenario.devices]):
        return f"the name {twice} is used twice"
    named = [*(name for each in scenario.devices for name in each.lacks), *(each.operation for each in scenario.faults)]
    if strangers := set(named).difference(operations):
        return f"a device or fault names an {unknown('operation', min(strangers), operations[:50])}"
    if scenario.devices and not scenario.options.listed and not scenario.devices[-1].cpu:
        return "the last device must be the CPU, unless the devices are listed"
    if any(each.cpu and (each.old or each.time or each.power) for each in scenario.devices):
        return "the CPU can't be old, or have figures"
    if sum(each.cpu for each in scenario.devices) > 1:
        return "it has two CPUs"
    for index, run in enumerate(scenario.runs):
        if run.inputs.keys() != set(main.inputs):
            return f"run {index} gives the inputs {list(run.inputs)}, not {list(main.inputs)}"
        if any(room > MAX_BYTES for room in run.rooms.values()):
            return f"run {index} has a buffer over the limit of {MAX_BYTES >> 20} MB"
        for name, tensor in run.inputs.items():
            if tensor.data is None or _tensor_problem(tensor) or not fits(tensor, main.operands[name]):
                return f"run {index} gives {name} no data of its declared type and shape"
    return None if scenario.runs else "it has no runs"


def fits(tensor: Tensor, declared: Tensor) -> bool:
    """It has the declared type and quantization, and refines the declared shape."""
    return tensor.shaped(()) == declared.shaped(()) and refines(tensor.shape, declared.shape)


def _repeated(names: Sequence[str]) -> str | None:
    return None if len(set(names)) == len(names) else repr(Counter(names).most_common(1)[0][0])


def _tensor_problem(tensor: Tensor) -> str | None:
    if tensor.rank > MAX_RANK or min(tensor.shape, default=0) < 0 or not tensor.scales:
        return f"needs a scale, and at most {MAX_RANK} sizes that aren't negative"
    if byte_size(tensor) > MAX_BYTES:
        return f"is over the limit of {MAX_BYTES >> 20} MB"
    if tensor.data is not None and not (is_known(tensor.shape) and len(tensor.data) == byte_size(tensor)):
        return f"has {len(tensor.data)} bytes of data for the shape {list(tensor.shape)}"
    return None


def _graph_problem(graph: Graph, label: str, depth: int) -> str | None:
    if depth > MAX_DEPTH:
        return f"{label} is nested over the limit of {MAX_DEPTH} deep"
    if problem := wiring_problem(graph):
        return f"in {label}, {problem}"
    for name, tensor in graph.operands.items():
        if problem := _tensor_problem(tensor):
            return f"{name} {problem}"
    for operation in graph.operations:
        for inner in operation.graphs:
            if problem := _graph_problem(inner, f"a graph of {operation.name}", depth + 1):
                return problem
        if problem := _operation_problem(operation, graph):
            return f"{operation.name}: {problem}"
    return None


def _operation_problem(operation: Operation, graph: Graph) -> str | None:
    if len(operation.graphs) != 2 * (operation.op in (IF, WHILE)):
        return "an If or While holds two graphs, and no other operation holds any"
    if not operation.inputs or not operation.outputs:
        return "it needs an input and an output"
    inputs, outputs = _types(graph, operation.inputs), _types(graph, operation.outputs)
    if operation.graphs:
        first, second = ((_types(each, each.inputs), _types(each, each.outputs)) for each in operation.graphs)
        if operation.op == IF:
            agree = inputs[0].dtype is BOOLEAN and first == second == (inputs[1:], outputs)
        else:
            state = second[1]
            agree = first[0] == second[0] == inputs and [each.dtype for each in first[1]] == [BOOLEAN]
            agree = agree and state == inputs[: len(state)] and outputs == state[: len(outputs)]
        return None if agree else "its operands don't match those of its graphs, or its condition is not Boolean"
    if operation.op == COMPRESS:
        agree = len(inputs) == 2 and inputs[1].dtype is BOOLEAN and outputs == inputs[:1]
        return None if agree else "Compress takes a tensor and a Boolean mask, and gives one tensor of the same type"
    op = OPERATORS.get(operation.op)
    if op is None or op.kernel is None:
        return str(unknown("op", operation.op, [IF, WHILE, COMPRESS, *(n for n, o in OPERATORS.items() if o.kernel)]))
    for slot, name in operation.constants.items():
        if slot not in op.constants or graph.operands[name].data is None:
            return f"{name} can't be its constant {slot!r}"
    try:
        params_of(op, encode(operation.params))
    except UsageError as error:
        return str(error)
    return None


def _types(graph: Graph, names: tuple[str, ...]) -> list[Tensor]:
    return [graph.operands[name].shaped(()) for name in names]
