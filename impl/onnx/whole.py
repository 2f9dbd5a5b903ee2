"""Lowering a whole graph, with its control flow and unknown sizes."""

from collections.abc import Sequence

import numpy as np

from ...conformance import planner
from ...conformance.planner.graph import COMPRESS, IF, WHILE
from ...conformance.tensor import Tensor
from ..whole import nominal_case, sizes_of
from .graph import Graph, array_of, element_type
from .lowering import Model, emit


def model_of_graph(source: planner.Graph) -> Model:
    """Its inputs and outputs are the graph's, in order. It has no feeds."""
    model = Model()
    inputs = [_input(model.graph, source.operands[name]) for name in source.inputs]
    _return(model.graph, source, _inlined(model.graph, source, inputs))
    return model


def _input(graph: Graph, declared: Tensor) -> str:
    return graph.input(element_type(declared.dtype), sizes_of(declared))


def _return(graph: Graph, source: planner.Graph, results: Sequence[str]) -> Graph:
    for name, result in zip(source.outputs, results, strict=True):
        graph.output(result, sizes_of(source.operands[name]))
    return graph


def _inlined(graph: Graph, source: planner.Graph, inputs: Sequence[str]) -> list[str]:
    """Add the source's nodes, from these values to those of its outputs."""
    values = dict(zip(source.inputs, inputs, strict=True))

    def read(name: str) -> str:
        if name not in values:
            values[name] = graph.constant(array_of(source.operands[name]))
        return values[name]

    for operation in source.operations:
        results = _lowered(graph, operation, source.operands, [*map(read, operation.inputs)])
        values.update(zip(operation.outputs, results, strict=True))
    return [*map(read, source.outputs)]


def _lowered(graph: Graph, operation: planner.Operation, operands: dict[str, Tensor], inputs: list[str]) -> list[str]:
    if operation.op == IF:
        then, otherwise = (_branch(Graph(graph), each, inputs[1:]) for each in operation.graphs)
        elements = [element_type(operands[name].dtype) for name in operation.outputs]
        return graph.nodes("If", [_scalar(graph, inputs[0])], elements, then_branch=then, else_branch=otherwise)
    if operation.op == WHILE:
        return _loop(graph, inputs, *operation.graphs)[: len(operation.outputs)]
    if operation.op == COMPRESS:
        return [graph.node("Compress", *inputs, axis=0)]
    return emit(graph, nominal_case(operation, operands), inputs)


def _scalar(graph: Graph, flag: str) -> str:
    return graph.reshape(flag, ())


def _branch(inner: Graph, source: planner.Graph, inputs: list[str]) -> Graph:
    return _return(inner, source, _inlined(inner, source, inputs))


def _loop(graph: Graph, inputs: list[str], condition: planner.Graph, body: planner.Graph) -> list[str]:
    """A Loop is told whether to begin, and its body whether to go on. Input-only values are read from outside."""
    carried, fixed = inputs[: len(body.outputs)], inputs[len(body.outputs) :]
    begins = _scalar(graph, *_inlined(graph, condition, inputs))
    inner = Graph(graph)
    inner.input(np.int64, [])  # The number of the iteration, and the condition that began it.
    inner.input(bool, [])
    state = [_input(inner, body.operands[name]) for name in body.inputs[: len(carried)]]
    state = _inlined(inner, body, state + fixed)
    inner.output(_scalar(inner, *_inlined(inner, condition, state + fixed)), [])
    elements = [graph.types[each] for each in carried]
    return graph.nodes("Loop", ["", begins, *carried], elements, body=_return(inner, body, state))
