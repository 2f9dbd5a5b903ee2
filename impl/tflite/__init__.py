"""
Lowering cases to .tflite. Nothing here runs a model.

A `Model` holds one `Graph` for each subgraph. `lower` adds a case's operator to a graph, from tensor ids to tensor
ids, and `model_of` makes a whole model of one case.
"""

from collections.abc import Sequence

from ...conformance.case import Case
from .. import Unsupported
from . import elementwise, movement, normalization, recurrent, windowed
from .graph import Graph, Lowering, Model

__all__ = ["LOWERINGS", "Graph", "Model", "lower", "model_of"]

LOWERINGS: dict[str, Lowering] = {
    op: lowering
    for family in (elementwise, movement, normalization, recurrent, windowed)
    for op, lowering in family.LOWERINGS.items()
}


def lower(graph: Graph, case: Case, inputs: Sequence[int]) -> list[int]:
    """The case must be well-formed, and its constants need data. Raises `Unsupported` if the format can't say it."""
    if case.op not in LOWERINGS:
        raise Unsupported(f"TFLite has no {case.op}")
    outputs = LOWERINGS[case.op](graph, case, *inputs)
    return [outputs] if isinstance(outputs, int) else outputs


def model_of(case: Case) -> Model:
    """Its inputs and outputs are the case's, in order."""
    model = Model()
    graph = model.main
    graph.outputs = lower(graph, case, [graph.input(tensor) for tensor in case.inputs])
    return model
