"""One case on its way into a graph, and the passage between stored and real values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...conformance.case import Case
from ...conformance.dtypes import FLOATS, QUANTIZED, SIGNED32
from ...conformance.tensor import Layout, Tensor
from .graph import Graph, array_of, element_type

# Adds nodes that only rearrange a value.
Move = Callable[[str], str]
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def unmoved(x: str) -> str:
    return x


class Operation:
    """
    A quantized op is DequantizeLinear, the float op, and QuantizeLinear.

    Runtimes fuse the three only if nothing stands between them, so changes of layout go outside.
    """

    def __init__(self, graph: Graph, case: Case, inputs: Sequence[str]) -> None:
        self.graph, self.case, self.inputs = graph, case, inputs
        self.params: Any = case.params

    def _quantization(self, op: str, x: str, tensor: Tensor) -> str:
        graph, element = self.graph, element_type(tensor.dtype)
        scales = np.array([scale or 1 for scale in tensor.scales], np.float32)  # A bias may be plain integers.
        scales, axis = (scales, tensor.quant_dim or 0) if len(scales) > 1 else (scales[0], None)
        zero = graph.constant(np.full(scales.shape, 0 if tensor.dtype is SIGNED32 else tensor.offset, element))
        gives = element if op == "QuantizeLinear" else np.float32
        return graph.node(op, x, graph.constant(scales), zero, gives=gives, axis=axis)

    def decoded(self, x: str, tensor: Tensor, move: Move = unmoved) -> str:
        if tensor.dtype not in QUANTIZED:
            return move(x)
        if len(tensor.scales) > 1:
            return move(self._quantization("DequantizeLinear", x, tensor))
        return self._quantization("DequantizeLinear", move(x), tensor)

    def encoded(self, y: str, tensor: Tensor, move: Move = unmoved) -> str:
        if tensor.dtype not in QUANTIZED:
            return move(self.graph.cast(y, element_type(tensor.dtype)))
        y = self.graph.cast(y, np.float32)
        if len(tensor.scales) > 1:
            return self._quantization("QuantizeLinear", move(y), tensor)
        return move(self._quantization("QuantizeLinear", y, tensor))

    def real(self, index: int = 0, move: Move = unmoved) -> str:
        """An input's real values. A float keeps its type."""
        return self.decoded(self.inputs[index], self.case.inputs[index], move)

    def reals(self) -> list[str]:
        return [self.real(index) for index in range(len(self.inputs))]

    def wide(self, x: str) -> str:
        """For an op made of several nodes, which must not round to 16 bits between them."""
        return self.graph.cast(x, np.float32)

    def fit_for(self, x: str, *params: float) -> str:
        """Widened if its type would round these params, as ONNX casts them to it."""
        return x if (np.array(params, self.graph.types[x]) == np.array(params)).all() else self.wide(x)

    def constant(self, tensor: Tensor) -> str:
        """A constant's real values. A Signed32 one is a bias, and has a scale."""
        stored = self.graph.constant(array_of(tensor))
        return stored if tensor.dtype in FLOATS else self._quantization("DequantizeLinear", stored, tensor)

    def alike(self, *values: str) -> list[str]:
        """In one type, as ONNX demands: the one that they and a float output share, or else float32."""
        types = {self.graph.types[each] for each in values}
        types |= {element_type(y.dtype) for y in self.case.outputs if y.dtype in FLOATS}
        return [*values] if len(types) == 1 else [*map(self.wide, values)]

    def result(self, y: str, move: Move = unmoved) -> list[str]:
        return [self.encoded(y, self.case.outputs[0], move)]

    def shaped_result(self, y: str) -> list[str]:
        return self.result(y, lambda y: self.graph.reshape(y, self.case.outputs[0].shape))

    def to_nchw(self, x: str) -> str:
        return self.graph.transpose(x, TO_NCHW) if self.params.data_layout is Layout.NHWC else x

    def from_nchw(self, y: str) -> str:
        return self.graph.transpose(y, TO_NHWC) if self.params.data_layout is Layout.NHWC else y

    def image(self) -> str:
        """The first input's real values in NCHW, which is ONNX's only layout."""
        return self.real(0, self.to_nchw)

    def image_result(self, y: str) -> list[str]:
        return self.result(y, self.from_nchw)


# Adds an operation's nodes, and returns the stored values of its outputs.
Emitter = Callable[[Operation], list[str]]
