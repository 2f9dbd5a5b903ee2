"""
A planner that gives each operation to the first device that takes it, and steps through If and While itself.

    nnconform run examples/planner.py:Planner
"""

from nnconform.conformance.planner import Graph, Result, Shaped
from nnconform.conformance.planner.graph import is_known
from nnconform.impl.planning import Failed, Room, Value

SCRATCH_BYTES = 1 << 20


class Planner:
    def plan(self, graph, drivers, options):
        return Compilation(graph, drivers, options)


class Compilation:
    def __init__(self, graph, drivers, options):
        self.graph, self.operands = graph, graph.all_operands()
        cpu = drivers[-1]  # Unless the caller listed the devices, the last is the CPU, and it may take over.
        self.whole = None
        if not options.listed and all(map(cpu.device.supports, graph.operations)):
            self.whole = cpu.prepare(graph)
        try:
            self.pieces = {each.name: self.prepare(each, drivers) for each in graph.walk() if not each.graphs}
        except Failed:
            if not self.whole:
                raise
            self.pieces = None

    def prepare(self, operation, drivers):
        operands = {name: self.operands[name] for name in (*operation.reads, *operation.outputs)}
        piece = Graph(operands, (operation,), tuple(dict.fromkeys(operation.inputs)), operation.outputs)
        static = all(is_known(operands[name].shape) for name in piece.outputs)
        for driver in drivers:
            if driver.device.supports(operation) and (static or not driver.device.old):
                return piece, driver.prepare(piece)
        raise Failed("BAD_DATA")

    def run(self, execution):
        inputs = [Value(shape, bytes(data)) for shape, data in zip(execution.shapes, execution.inputs, strict=True)]
        try:
            results = self.call(self.graph, inputs, execution)
        except Failed as failure:
            if not self.whole or failure.status != "OP_FAILED":
                raise
            results = self.execute(self.graph, self.whole, inputs)
        pairs = list(zip(results, execution.outputs, strict=True))
        shapes = [Shaped(result.shape, len(result.data) <= len(buffer)) for result, buffer in pairs]
        if not all(each.sufficient for each in shapes):
            return Result("OUTPUT_INSUFFICIENT_SIZE", shapes)
        for result, buffer in pairs:
            buffer[: len(result.data)] = result.data
        return Result("OK", shapes)

    def call(self, graph, inputs, execution):
        if not self.pieces:
            raise Failed
        values = {name: Value(each.shape, each.data) for name, each in graph.operands.items() if each.data}
        values.update(zip(graph.inputs, inputs, strict=True))
        for operation in graph.operations:
            given = [values[name] for name in operation.inputs]
            if operation.op == "If":
                results = self.call(operation.graphs[0 if given[0].data[0] else 1], given[1:], execution)
            elif operation.op == "While":
                results = self.loop(*operation.graphs, given, execution)
            else:
                piece, prepared = self.pieces[operation.name]
                results = self.execute(piece, prepared, [values[name] for name in piece.inputs])
            values.update(zip(operation.outputs, results, strict=False))
        return [values[name] for name in graph.outputs]

    def loop(self, condition, body, state, execution):
        deadline = execution.now_ms() + min(execution.loop_ms, 15_000)
        while self.call(condition, state, execution)[0].data[0]:
            if execution.now_ms() > deadline:
                raise Failed("MISSED_DEADLINE_TRANSIENT")
            state[: len(body.outputs)] = self.call(body, state, execution)
        return state

    def execute(self, piece, prepared, inputs):
        if not all(each.data for each in inputs):  # A device would read a size of 0 as "unknown".
            raise Failed
        rooms = [Room(piece.operands[name].shape, SCRATCH_BYTES) for name in piece.outputs]
        reply = prepared.execute(inputs, rooms)
        if reply.status != "OK":
            raise Failed(reply.status if reply.status.startswith("MISSED_DEADLINE") else "OP_FAILED")
        return [Value(each.shape, data) for each, data in zip(reply.shapes or rooms, reply.data, strict=False)]
