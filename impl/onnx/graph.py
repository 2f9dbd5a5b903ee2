"""Building an ONNX graph. A value is known by its name."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, ModelProto, helper, numpy_helper

from ...conformance.dtypes import BOOLEAN, STORAGE, Array, DType
from ...conformance.tensor import Tensor

# The first opset to say that pooling drops a last window which starts past the input.
OPSET, IR_VERSION = 22, 10
# None for a size, or for the whole shape, leaves it unknown.
Sizes = Sequence[int | None] | None


def element_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(bool) if dtype is BOOLEAN else STORAGE[dtype]


def onnx_type(element: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(element))


def array_of(tensor: Tensor) -> Array:
    """The stored values. An ONNX bool is 0 or 1, where a Boolean may be any byte."""
    return tensor.stored.astype(element_type(tensor.dtype))


class Graph:
    """`Graph(outer)` is the body of an If or a Loop. It may read the values of the graphs around it."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.proto = GraphProto(name="body" if outer else "main")
        self.types: dict[str, np.dtype[Any]] = outer.types if outer else {}
        self._numbers: count[int] = outer._numbers if outer else count()

    def _value(self, stem: str, element: DTypeLike) -> str:
        name = f"{stem}_{next(self._numbers)}"
        self.types[name] = np.dtype(element)
        return name

    def input(self, element: DTypeLike, shape: Sizes) -> str:
        name = self._value("input", element)
        self.proto.input.append(helper.make_tensor_value_info(name, onnx_type(element), shape))
        return name

    def output(self, name: str, shape: Sizes = None) -> str:
        """Returns the output's name, which is a new one unless a node of this graph makes the value for it alone."""
        if any(name == each.name for each in self.proto.output) or not any(
            name in node.output for node in reversed(self.proto.node)
        ):
            name = self.node("Identity", name)
        self.proto.output.append(helper.make_tensor_value_info(name, onnx_type(self.types[name]), shape))
        return name

    def constant(self, values: ArrayLike, element: DTypeLike | None = None) -> str:
        array = np.asarray(values, element)
        name = self._value("constant", array.dtype)
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def integers(self, values: ArrayLike) -> str:
        """Sizes, axes or indexes."""
        return self.constant(values, np.int64)

    def nodes(self, op: str, inputs: Sequence[str], elements: Sequence[DTypeLike], **attributes: Any) -> list[str]:
        """A node with an output of each of these types. An attribute may be a `Graph`."""
        outputs = [self._value(op, element) for element in elements]
        attributes = {key: each.proto if isinstance(each, Graph) else each for key, each in attributes.items()}
        self.proto.node.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def node(self, op: str, first: str, *others: str | float, gives: DTypeLike | None = None, **attributes: Any) -> str:
        """A node with one output. That, and any input given as a number, has the first input's type by default."""
        element = self.types[first]
        inputs = [first, *(each if isinstance(each, str) else self.constant(each, element) for each in others)]
        return self.nodes(op, inputs, [element if gives is None else gives], **attributes)[0]

    def cast(self, x: str, element: DTypeLike) -> str:
        return x if self.types[x] == element else self.node("Cast", x, gives=element, to=onnx_type(element))

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", x, self.integers(shape))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return self.node("Transpose", x, perm=order)

    def box(self, x: str, origin: Sequence[int], shape: Sequence[int]) -> str:
        return self.node("Slice", x, self.integers(origin), self.integers(np.add(origin, shape)))

    def pad(self, x: str, pads: Sequence[tuple[int, int]], value: float = 0) -> str:
        return self.node("Pad", x, self.integers(np.transpose(pads).ravel()), value)

    def model(self) -> ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        return ModelProto(ir_version=IR_VERSION, producer_name="nnconform", opset_import=opsets, graph=self.proto)
