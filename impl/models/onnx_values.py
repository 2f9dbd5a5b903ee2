"""What is known about an ONNX graph's values before it runs: their types and shapes, and the stored ones' data."""

from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ...conformance.dtypes import Array
from ...conformance.errors import UsageError
from ...conformance.tensor import Shape
from .. import Unsupported
from .model import MALFORMED, Reading, plausible
from .node import Value, tensor_of

QDQ = ("QuantizeLinear", "DequantizeLinear")
QDQ_OPSET = 21  # It takes all that the earlier ones do.
# On constants these prepare weights or sizes. Each takes time in proportion to its operands.
FOLDED = {
    *("Add", "Cast", "Ceil", "Concat", "Constant", "ConstantOfShape", "Div", "Equal", "Expand", "Flatten", "Floor"),
    *("Gather", "Identity", "Mul", "Neg", "Range", "Reshape", "Slice", "Split", "Sqrt", "Squeeze", "Sub"),
    *("Transpose", "Unsqueeze", "Where", *QDQ),
}
MAX_FOLDED_ELEMENTS = 1 << 24  # A larger weight is generated.
MAX_SIZES = 64  # Shape inference is shown the data of tensors up to this size.
_REFUSALS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, onnx.defs.SchemaError, RuntimeError)


class Values:
    def __init__(self, reading: Reading, graph: onnx.GraphProto, opset: int) -> None:
        self.reading, self.opset = reading, opset
        self.types: dict[str, tuple[int, Shape]] = {}
        self.constants: dict[str, Array | None] = {}  # None for a weight that the file doesn't store.
        self._declared = {each.name: each.type for each in (*graph.value_info, *graph.output)}
        for tensor in graph.initializer:
            self.types[tensor.name] = tensor.data_type, plausible(tensor.name, tuple(tensor.dims))
            self.constants[tensor.name] = self._stored(tensor)
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            self.types[name], self.constants[name] = (sparse.values.data_type, plausible(name, (*sparse.dims,))), None
        for given in graph.input:
            if given.name not in self.constants:
                reading.model.inputs.append(given.name)
                for axis, size in enumerate(given.type.tensor_type.shape.dim):
                    if not size.HasField("dim_value") or size.dim_value < 0:
                        size.dim_value = reading.size(size.dim_param or f"{given.name}:{axis}")
                self._learn(given.name, given.type)

    def _stored(self, tensor: TensorProto) -> Array | None:
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external(tensor)
        try:
            return numpy_helper.to_array(tensor)
        except MALFORMED as error:
            raise UsageError(f"the data of tensor {tensor.name[:100]!r} is damaged: {error}") from None

    def _external(self, tensor: TensorProto) -> Array | None:
        entries, folder = {each.key: each.value for each in tensor.external_data}, self.reading.path.parent.resolve()
        place = f"the data of tensor {tensor.name[:100]!r} is in {entries['location'][:200]!r}"
        path = (folder / entries["location"]).resolve()
        if not path.is_relative_to(folder):
            raise UsageError(f"{place}, outside the model's folder")
        if not path.exists():
            return None
        element, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), prod(tensor.dims)
        if element.name.endswith(("int4", "int2", "e2m1fn", "object")):  # No case holds these packed types.
            return None
        offset = int(entries.get("offset", 0))
        if not path.is_file() or not 0 <= offset <= path.stat().st_size - count * element.itemsize:
            raise UsageError(f"{place}, which is truncated or no file")
        self.reading.spend(count * element.itemsize)
        return np.fromfile(path, element, count, offset=offset).reshape(tensor.dims)

    def _learn(self, name: str, kind: TypeProto | None) -> bool:
        if kind is None or not (tensor := kind.tensor_type).HasField("shape"):
            return False
        named = self.reading.model.sizes
        sizes = [
            each.dim_value if each.HasField("dim_value") else named.get(each.dim_param) for each in tensor.shape.dim
        ]
        if known := all(size is not None and size >= 0 for size in sizes):
            self.types[name] = tensor.elem_type, plausible(name, tuple(size or 0 for size in sizes))
        return known

    def follow(self, node: NodeProto) -> bool:
        """Learn the node's outputs. Returns whether they are constants."""
        inputs, inferred = [name for name in node.input if name], {}
        opset = max(self.opset, QDQ_OPSET) if node.op_type in QDQ else self.opset
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensor = node.attribute[0].t
            self.types[node.output[0]] = tensor.data_type, plausible(node.output[0], tuple(tensor.dims))
            self.constants[node.output[0]] = self._stored(tensor)
            return True
        if not node.domain and all(name in self.types for name in inputs):
            inferred = self._inferred(node, inputs, opset)
        known = [self._learn(y, inferred.get(y)) or self._learn(y, self._declared.get(y)) for y in node.output]
        if not (inferred and all(known)):
            return False
        if node.op_type in ("Shape", "Size"):
            return self._fold(node, {inputs[0]: np.broadcast_to(0, self.types[inputs[0]][1])}, opset)
        if node.op_type not in FOLDED or not all(name in self.constants for name in inputs):
            return False
        feeds = {name: self.constants[name] for name in inputs}
        element, shape = self.types[node.output[0]]
        # A model that is saved without its weights has these in their place.
        is_stand_in = node.op_type == "ConstantOfShape" and "float" in _element(element)
        if is_stand_in or prod(shape) > MAX_FOLDED_ELEMENTS or any(each is None for each in feeds.values()):
            self.constants |= dict.fromkeys(node.output)
            return True
        return self._fold(node, feeds, opset)

    def _inferred(self, node: NodeProto, inputs: list[str], opset: int) -> dict[str, TypeProto]:
        types = {name: helper.make_tensor_type_proto(*self.types[name]) for name in inputs}
        arrays = ((name, self.constants.get(name)) for name in inputs)
        data = {name: numpy_helper.from_array(x) for name, x in arrays if x is not None and x.size <= MAX_SIZES}
        try:
            schema, opsets = onnx.defs.get_schema(node.op_type, opset), [helper.make_opsetid("", opset)]
            types[""] = TypeProto()
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except (*_REFUSALS, *MALFORMED):
            return {}

    @np.errstate(all="ignore")
    def _fold(self, node: NodeProto, feeds: dict[str, Any], opset: int) -> bool:
        from onnx.reference import ReferenceEvaluator  # It is slow to import, and many models need none of it.

        for element, shape in map(self.types.__getitem__, node.output):
            self.reading.spend(prod(shape) * helper.tensor_dtype_to_np_dtype(element).itemsize)
        graph = helper.make_graph([node], "", [*map(_untyped, feeds)], [*map(_untyped, node.output)])
        try:
            results: Any = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
            for name, array in zip(node.output, results, strict=True):
                element, shape = self.types[name]
                self.constants[name] = np.asarray(array, helper.tensor_dtype_to_np_dtype(element)).reshape(shape)
        except (*_REFUSALS, *MALFORMED):
            return False
        return True

    def is_float(self, name: str) -> bool:
        return name in self.types and "float" in _element(self.types[name][0])

    def value(self, name: str) -> Value:
        if name not in self.types:
            raise Unsupported(f"the shape of {name[:100]!r} is not known before the model runs")
        (element, shape), array = self.types[name], self.constants.get(name)
        self.reading.spend(0 if array is None else array.nbytes)  # Layers that share a weight each have a copy.
        return Value(name, tensor_of(_element(element), shape, None if array is None else array.tobytes()))


def _untyped(name: str) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=name)


def _element(number: int) -> str:
    return helper.tensor_dtype_to_np_dtype(number).name if number else "an undefined type"
