"""From cases to ONNX nodes and models."""

from collections.abc import Collection, Sequence

import numpy as np

from ...conformance.case import Case
from ...conformance.dtypes import BFLOAT16, Array, DType
from ...conformance.ops import OPERATORS
from .. import Unsupported
from . import detection, elementwise, images, lstm, moves, statistics, weighted
from .graph import Graph, array_of, element_type
from .operation import Emitter, Operation

EMITTERS: dict[str, Emitter] = {
    name: emitter
    for family in (detection, elementwise, images, lstm, moves, statistics, weighted)
    for name, emitter in family.EMITTERS.items()
}
# Those that take BFloat16 and do no arithmetic in it. ONNX Runtime lacks the two rearrangements for it.
BFLOAT16_CARRIERS = {*moves.EMITTERS, "ConvertBf16ToFp32", "Quantize"} - {"DepthToSpace", "SpaceToDepth"}


def dtypes_by_op(bfloat16_arithmetic: bool, without: Collection[DType] = ()) -> dict[str, list[DType]]:
    """What an adapter declares."""
    left_out = {
        op: {*without} if bfloat16_arithmetic or op in BFLOAT16_CARRIERS else {*without, BFLOAT16} for op in EMITTERS
    }
    return {op: [each for each in OPERATORS[op].dtypes if each not in left_out[op]] for op in EMITTERS}


@np.errstate(all="ignore")  # A param may overflow the 16-bit type of the tensor that it meets.
def emit(graph: Graph, case: Case, inputs: Sequence[str]) -> list[str]:
    """Add a well-formed case's nodes, from stored inputs to stored outputs. Only its constants need data."""
    if case.op not in EMITTERS:
        raise Unsupported(f"{case.op} has no ONNX form")
    return EMITTERS[case.op](Operation(graph, case, inputs))


class Model:
    """Independent cases side by side. Their inputs are the graph's, so that no runtime folds them away."""

    def __init__(self, *cases: Case) -> None:
        self.graph = graph = Graph()
        self.feeds: dict[str, Array] = {}
        self.outputs: list[list[str]] = []  # For each case.
        for case in cases:
            inputs = [graph.input(element_type(x.dtype), x.shape) for x in case.inputs]
            self.feeds |= zip(inputs, map(array_of, case.inputs), strict=True)
            # The sizes are left for the runtime to work out.
            results = zip(emit(graph, case, inputs), case.outputs, strict=True)
            self.outputs.append([graph.output(name, [None] * y.rank) for name, y in results])

    def serialized(self) -> bytes:
        """The contents of an .onnx file."""
        return self.graph.model().SerializeToString()
