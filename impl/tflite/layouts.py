"""TFLite's operators work on NHWC images and on last axes. Transposes bring other cases to them."""

from collections.abc import Callable, Sequence

from ...conformance.case import Case
from ...conformance.ops.reshaping import inverse
from ...conformance.tensor import Layout, Tensor, transposed
from .graph import Graph, Lowering

TO_NHWC = (0, 2, 3, 1)
# From an input's id and the tensor that the output should be like, to the output's id.
Step = Callable[[int, Tensor], int]


def reordered(graph: Graph, order: Sequence[int], step: Step, x: int, y: Tensor) -> int:
    if list(order) == sorted(order):
        return step(x, y)
    return graph.transpose(step(graph.transpose(x, order), transposed(y, order)), inverse(tuple(order)))


def on_last_axis(graph: Graph, axis: int, step: Step, x: int, y: Tensor) -> int:
    axis %= y.rank
    return reordered(graph, [*range(axis), *range(axis + 1, y.rank), axis], step, x, y)


def in_nhwc(lowering: Callable[[Graph, Case, int, Tensor], int]) -> Lowering:
    """The function gets the input and the wanted output as NHWC. The case keeps its own layout."""

    def lower(graph: Graph, case: Case, x: int) -> int:
        order = range(4) if case.params.data_layout is Layout.NHWC else TO_NHWC
        return reordered(graph, order, lambda x, y: lowering(graph, case, x, y), x, case.outputs[0])

    return lower
