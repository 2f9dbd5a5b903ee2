"""Lowering a whole graph, with its control flow and unknown sizes."""

from collections.abc import Sequence

from ...conformance import planner
from ...conformance.dtypes import SIGNED64
from ...conformance.planner.graph import COMPRESS, IF, WHILE
from ...conformance.tensor import Tensor
from ..whole import nominal, nominal_case
from . import lower
from .graph import Graph, Model


def model_of_graph(source: planner.Graph) -> Model:
    """Its inputs and outputs are the graph's, in order."""
    model = Model()
    _fill(model, model.main, source)
    return model


def _fill(model: Model, graph: Graph, source: planner.Graph) -> Graph:
    operands = source.operands
    ids = {name: graph.input(nominal(operands[name])) for name in source.inputs}
    for name, x in ids.items():
        _declare(graph, x, operands[name])

    def read(name: str) -> int:
        if name not in ids:
            ids[name] = graph.constant(operands[name])
        return ids[name]

    for operation in source.operations:
        first_new = len(graph.tensors)
        results = _lowered(model, graph, operation, operands, [*map(read, operation.inputs)])
        ids.update(zip(operation.outputs, results, strict=True))
        for name, y in zip(operation.outputs, results, strict=True):
            if y >= first_new:
                _declare(graph, y, operands[name])
    graph.outputs = [*map(read, source.outputs)]
    return graph


def _declare(graph: Graph, x: int, declared: Tensor) -> None:
    if 0 in declared.shape:
        graph.signatures[x] = tuple(size or -1 for size in declared.shape)


def _lowered(
    model: Model, graph: Graph, operation: planner.Operation, operands: dict[str, Tensor], inputs: Sequence[int]
) -> list[int]:
    outputs = [nominal(operands[name]) for name in operation.outputs]
    inner = [_fill(model, model.subgraph(), each) for each in operation.graphs]
    if operation.op == IF:
        return graph.emit("IF", inputs, outputs, thenSubgraphIndex=inner[0].index, elseSubgraphIndex=inner[1].index)
    if operation.op == WHILE:
        return _loop(graph, inputs, outputs, *inner)
    if operation.op == COMPRESS:
        return [_compress(graph, inputs[0], inputs[1], outputs[0])]
    return lower(graph, nominal_case(operation, operands), inputs)


def _loop(graph: Graph, inputs: Sequence[int], outputs: list[Tensor], condition: Graph, body: Graph) -> list[int]:
    """A WHILE returns all that it takes, so the body hands on the input-only values."""
    body.outputs += body.inputs[len(body.outputs) :]
    unused = body.inputs[len(outputs) :]
    likes = [*outputs, *(body.tensors[x] for x in unused)]
    results = graph.emit("WHILE", inputs, likes, condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    for x, y in zip(unused, results[len(outputs) :], strict=True):
        if x in body.signatures:
            graph.signatures[y] = body.signatures[x]
    return results[: len(outputs)]


def _compress(graph: Graph, x: int, mask: int, y: Tensor) -> int:
    """As TensorFlow converts `boolean_mask`."""
    places = graph.apply("WHERE", [mask], Tensor.of((1, 1), SIGNED64))
    rows = graph.apply("RESHAPE", [places, graph.integers([-1])], Tensor.of((1,), SIGNED64))
    graph.signatures |= {places: (-1, 1), rows: (-1,)}
    return graph.apply("GATHER", [x, rows], y, axis=0)
