"""The simulated devices of one scenario. They record each call, and check what they are given."""

from collections import defaultdict
from typing import Literal, get_args

from msgspec import Struct, structs

from ..tensor import Tensor
from .graph import Graph, Operation, byte_size, is_known, refines
from .interpreter import Endless, Interpreter, Truth, Unrunnable
from .invariants import CLAIMED, CONTROL, DEADLINE, ENDS, INDEPENDENT, PIECE, VALUES, Checks
from .messages import INSUFFICIENT, MAX_ROOM, OK, OP_FAILED, TIMED_OUT, Call, Execute, Open, Prepare, Reply, Shaped
from .scenario import MAX_LOOP_MS, Device, FaultKind, Malformation, Scenario
from .validity import fits, wiring_problem

# Time stands still, but for a test of an endless loop's condition. A few of those pass any limit.
ENDLESS_TEST_MS = 700
# A planner may call this often for each operation that must run: two devices' worth of doubling, and some to spare.
CALLS_PER_OPERATION = 80
MALFORMATIONS = get_args(Malformation)


class Piece(Struct, gc=False):
    number: int
    device: Device
    graph: Graph
    run: int | None  # The one that prepared it, if any.
    names: frozenset[str]  # Of its own operations.
    within: frozenset[str]  # Of those, and of all nested in them.
    refused: bool = False

    def __str__(self) -> str:
        return f"[{' '.join(each.name for each in self.graph.operations)}] on {self.device.name}"


class Step(Struct, gc=False):
    """One execution of a piece."""

    piece: Piece
    call: Execute
    reply: Reply
    outcome: Literal["success", "insufficient", "error", "malformed"]
    executed: list[str]
    fault: FaultKind | None


class Devices:
    def __init__(self, scenario: Scenario, interpreter: Interpreter, truths: list[Truth]) -> None:
        self.scenario, self.truths, self._interpreter = scenario, truths, interpreter
        self.checks = Checks()
        self.pieces: list[Piece] = []
        self.steps: list[list[Step]] = [[] for _ in scenario.runs]
        self.elapsed_ms = [0] * len(scenario.runs)
        self.operations = {operation.name: operation for operation in scenario.graph.walk()}
        self.after_control = _after_control(scenario.graph)
        self._operands = scenario.graph.all_operands()
        self._by_name = {device.name: device for device in scenario.devices}
        self._channels: list[int] = []  # The piece of each.
        self._cached: dict[tuple[str, str], Piece] = {}  # By device and token.
        self._calls: dict[int | None, int] = defaultdict(int)  # By run.
        self._tests: dict[tuple[int, str], int] = defaultdict(int)  # By run and endless loop.

    def answer(self, call: Call) -> Reply:
        """Raises Broken as soon as a call shows an invariant to be."""
        checks = self.checks
        checks.run = checks.piece = None
        if call.run is not None and not 0 <= call.run < len(self.truths):
            raise checks.broken(PIECE, f"a call is for run {call.run}, and there is none")
        checks.run = call.run
        self._count(call.run)
        if isinstance(call, Prepare):
            return self._prepare(call)
        if not 0 <= call.piece < len(self.pieces) or self.pieces[call.piece].refused:
            raise checks.broken(PIECE, f"a call is for piece {call.piece}, which was never prepared")
        checks.piece, piece = call.piece, self.pieces[call.piece]
        if not isinstance(call, Open):
            return self._execute(piece, call)
        self._channels.append(call.piece)
        return Reply(OK, None if piece.device.old else len(self._channels) - 1)

    def _count(self, run: int | None) -> None:
        self._calls[run] += 1
        if (calls := self._calls[run]) % CALLS_PER_OPERATION == 0:
            truth = None if run is None else self.truths[run]
            if calls > CALLS_PER_OPERATION * (len(self.operations) + (len(truth.executed) if truth else 0)):
                raise self.checks.broken(ENDS, f"the planner was still calling devices after {calls} calls")

    def _prepare(self, call: Prepare) -> Reply:
        checks, graph = self.checks, call.graph
        if (device := self._by_name.get(call.device)) is None:
            raise checks.broken(CLAIMED, f"a piece went to {call.device!r:.40}, which is not among the devices")
        names = frozenset([each.name for each in graph.operations])
        within = frozenset([each.name for each in graph.walk()])
        piece = Piece(len(self.pieces), device, graph, call.run, names, within)
        self.pieces.append(piece)
        checks.piece = piece.number
        problem = wiring_problem(graph) or self._infidelity(piece)
        checks.require(PIECE, not problem, f"the piece is invalid: {problem}")
        lacking = [each.name for each in graph.operations if not device.supports(each)]
        checks.require(CLAIMED, not lacking, f"{device.name} was given {lacking}, which it doesn't support")
        if call.token is not None:
            first = self._cached.setdefault((device.name, call.token), piece)
            if first is not piece and _nameless(first.graph) != _nameless(graph):
                raise checks.broken(VALUES, f"the piece has the cache token of {first}, and would run as that")
        faults = self.scenario.faults
        piece.refused = not device.cpu and any(each.kind == "prepare" and each.operation in within for each in faults)
        return Reply(OP_FAILED) if piece.refused else Reply(OK, piece.number)

    def _infidelity(self, piece: Piece) -> str | None:
        graph = piece.graph
        for operation in graph.operations:
            if operation != self.operations.get(operation.name):
                return f"{operation.name} is not the graph's operation of that name"
        for name, tensor in graph.operands.items():
            source = self._operands.get(name)
            if source is None or (tensor != source and not fits(tensor, source)):
                return f"{name} has not the type, quantization and shape that it has in the graph"
            if tensor.data != source.data and name not in graph.inputs:
                return f"{name} has not the constant data that it has in the graph"
        if graph.relaxed and not self.scenario.graph.relaxed:
            return "it is relaxed, and the graph is not"
        if piece.device.old and not all(is_known(graph.operands[name].shape) for name in graph.outputs):
            return f"it has an output of unknown size, and {piece.device.name} can't report shapes"
        return None

    def _execute(self, piece: Piece, call: Execute) -> Reply:
        checks, graph = self.checks, piece.graph
        if call.run is None or (len(call.inputs), len(call.outputs)) != (len(graph.inputs), len(graph.outputs)):
            raise checks.broken(PIECE, "an execution names no run, or has not the piece's number of operands")
        if call.channel is not None:
            own = 0 <= call.channel < len(self._channels) and self._channels[call.channel] == piece.number
            checks.require(INDEPENDENT, own, "the piece was run through a burst channel that is not its own")
        values = graph.operands | self._inputs(graph, call, self.truths[call.run])
        try:
            self._interpreter.run(graph, values)
        except Unrunnable as error:
            nested = not piece.names.issubset(each.name for each in self.scenario.graph.operations)
            raise checks.broken(CONTROL if nested else PIECE, f"the piece got inputs on which {error}") from None
        except Endless:
            self.elapsed_ms[call.run] += self.scenario.runs[call.run].limit_ms
            reply, fault = Reply(TIMED_OUT), None
        else:
            self._tick(call.run)
            reply, fault = self._injected(piece, call, self._honest(piece, call, values))
        reply.now_ms = sum(self.elapsed_ms)
        outcome = "success" if reply.status == OK else "insufficient" if reply.status == INSUFFICIENT else "error"
        outcome = "malformed" if fault in MALFORMATIONS else outcome
        self.steps[call.run].append(Step(piece, call, reply, outcome, self._interpreter.executed, fault))
        return reply

    def _inputs(self, graph: Graph, call: Execute, truth: Truth) -> dict[str, Tensor]:
        inputs = {}
        for name, value in zip(graph.inputs, call.inputs, strict=True):
            x, shape = graph.operands[name], value.shape
            if not (is_known(shape) and refines(shape, x.shape) and len(value.data) == byte_size(x, shape)):
                message = f"its input {name} came with shape {list(shape)} and {len(value.data)} bytes"
                raise self.checks.broken(PIECE, message + ("" if is_known(shape) else ", so its size is unknown"))
            inputs[name] = Tensor(shape, x.dtype, x.scales, x.offset, x.quant_dim, value.data)
            if name in truth.values and truth.values[name] != inputs[name] and not self.was_misled(call.run):
                message = f"its input {name} doesn't hold what the graph gives it"
                raise self.checks.broken(CONTROL if name in self.after_control else PIECE, message)
        return inputs

    def was_misled(self, run: int | None) -> bool:
        return run is not None and any(step.outcome == "malformed" for step in self.steps[run])

    def _tick(self, run: int) -> None:
        """Move the clock if the last execution has tested an endless loop's condition."""
        for loop in self.truths[run].endless:
            tests = self._interpreter.executed.count(loop.test)
            self._tests[run, loop.name] += tests
            if tests and self._tests[run, loop.name] > loop.earlier:
                self.elapsed_ms[run] += ENDLESS_TEST_MS
                if self.elapsed_ms[run] > 4 * MAX_LOOP_MS:
                    raise self.checks.broken(DEADLINE, f"{loop.name} was still going after {self.elapsed_ms[run]} ms")
                return

    def _honest(self, piece: Piece, call: Execute, values: dict[str, Tensor]) -> Reply:
        shapes, data, all_fit = [], [], True
        for name, room in zip(piece.graph.outputs, call.outputs, strict=True):
            y = values[name]
            if not refines(y.shape, room.shape):
                message = f"its output {name} was said to have shape {list(room.shape)}, and has {list(y.shape)}"
                raise self.checks.broken(PIECE, message)
            data.append(y.data or b"")
            shapes.append(Shaped(y.shape, len(data[-1]) <= room.bytes))
            all_fit &= shapes[-1].sufficient
        if all_fit:
            return Reply(OK, shapes=[] if piece.device.old else shapes, data=data)
        return Reply(OP_FAILED) if piece.device.old else Reply(INSUFFICIENT, shapes=shapes)

    def _injected(self, piece: Piece, call: Execute, honest: Reply) -> tuple[Reply, FaultKind | None]:
        place = "cpu" if piece.device.cpu else "driver"
        for fault in self.scenario.faults:
            strikes = fault.run == call.run and fault.on in (place, "any") and fault.operation in piece.within
            if strikes and (reply := self._spoilt(fault.kind, piece, call, honest)):
                return reply, fault.kind
        return honest, None

    def _spoilt(self, kind: FaultKind, piece: Piece, call: Execute, honest: Reply) -> Reply | None:
        """None where this kind of fault has nothing to work on."""
        shapes, known = list(honest.shapes), [room.shape for room in call.outputs]
        unknown = [index for index, shape in enumerate(known) if not is_known(shape)]
        if kind == "error":
            return Reply(OP_FAILED)
        if not shapes:
            return None
        if kind == "miscounted":
            return structs.replace(honest, shapes=[*shapes, shapes[0]])
        if kind == "contradictory":
            return structs.replace(honest, status=INSUFFICIENT if honest.status == OK else OK)
        if kind == "unrefined" and known[0]:
            return structs.replace(honest, shapes=[Shaped((*shapes[0].shape, 1), shapes[0].sufficient), *shapes[1:]])
        if kind == "vague" and honest.status == INSUFFICIENT:
            vague = [each if each.sufficient else Shaped(was, False) for each, was in zip(shapes, known, strict=True)]
            return Reply(INSUFFICIENT, shapes=vague)
        if kind == "overflowing" and unknown:
            shapes[unknown[0]] = Shaped(tuple(size or MAX_ROOM for size in known[unknown[0]] or (0, 0)), False)
            return Reply(INSUFFICIENT, shapes=shapes)
        temporaries = [index for index in unknown if piece.graph.outputs[index] not in self.scenario.graph.outputs]
        if kind == "greedy" and temporaries:
            shapes[temporaries[0]] = Shaped(known[temporaries[0]], False)
            return Reply(INSUFFICIENT, shapes=shapes)
        return None


def _after_control(graph: Graph) -> set[str]:
    """The operands that depend on an If or While."""
    found: set[str] = set()
    for operation in graph.operations:
        if operation.graphs or not found.isdisjoint(operation.inputs):
            found.update(operation.outputs)
    return found


def _nameless(graph: Graph) -> object:
    """Equal for graphs that differ only in their names."""
    order = (*graph.inputs, *(name for each in graph.operations for name in (*each.reads, *each.outputs)))
    number = {name: index for index, name in enumerate(dict.fromkeys(order))}

    def plain(each: Operation) -> object:
        return each.op, each.params, list(each.constants), len(each.inputs), list(map(_nameless, each.graphs))

    wiring = [number[name] for name in (*order, *graph.outputs)]
    return wiring, [graph.operands[name] for name in number], list(map(plain, graph.operations)), graph.relaxed
