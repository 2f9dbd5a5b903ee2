"""Reading a .tflite file's subgraphs, tensors and operators."""

from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
from msgspec import structs

from ...conformance.arithmetic import scales_along
from ...conformance.dtypes import FLOATS, QUANTIZED, STORAGE
from ...conformance.errors import UsageError
from ...conformance.tensor import Shape
from ..tflite.schema import BUILTINS, flexbuffers, generated
from .model import Layer, Reading, plausible, within_limit
from .node import DTYPES, NO_CASE, Node, Value, fuse, need, quantized, tensor_of
from .tflite_ops import FUSED, TRANSLATIONS

OPERATOR_NAMES = {code: name for name, code in BUILTINS.items()}
ELEMENTS = {code: name.lower() for name, code in vars(generated.TensorType).items() if name.isupper()}
# On a stored tensor these only unpack a weight.
UNPACKING = ("CAST", "DEQUANTIZE", "DENSIFY")


def read(reading: Reading) -> None:
    content = reading.path.read_bytes()
    if content[4:8] != b"TFL3":
        raise UsageError("it is not a TFLite model: it lacks the identifier TFL3")
    root: Any = generated.Model.GetRootAs(content)
    codes = [_operator_name(each) for each in _items(root, "OperatorCodes")]
    buffers = [_buffer(each, content) for each in _items(root, "Buffers")]
    for index, graph in enumerate(_items(root, "Subgraphs")):
        subgraph = Subgraph(reading, graph, buffers, f"subgraph {index}: " if index else "")
        if not index:
            subgraph.be_main(content)
        for number, operator in enumerate(_items(graph, "Operators")):
            subgraph.take(number, codes[operator.OpcodeIndex()], operator)


def _items(table: Any, field: str) -> list[Any]:
    count = within_limit(getattr(table, f"{field}Length")(), field.lower())
    return [*map(getattr(table, field), range(count))]


def _text(name: bytes | None) -> str:
    return (name or b"")[:200].decode(errors="replace")


def _operator_name(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    return _text(code.CustomCode()) or OPERATOR_NAMES.get(number, f"builtin {number}")


def _buffer(buffer: Any, content: bytes) -> memoryview:
    """A large model's buffers lie after the flatbuffer."""
    if buffer.Offset() > 1:
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset()).data
    return buffer.DataAsNumpy().data if buffer.DataLength() else memoryview(b"")


def _options(operator: Any) -> dict[str, Any]:
    described = generated.OperatorT.InitFromObj(operator)
    return vars(described.builtinOptions) if described.builtinOptions else {}


class Subgraph:
    def __init__(self, reading: Reading, graph: Any, buffers: list[memoryview], prefix: str) -> None:
        self.reading, self.graph, self.prefix = reading, graph, prefix
        self.tensors = _items(graph, "Tensors")
        self.names = [_text(each.Name()) for each in self.tensors]
        self.shapes: list[Shape] = []
        self.data = [buffers[each.Buffer()] if each.Buffer() else b"" for each in self.tensors]
        for index, tensor in enumerate(self.tensors):
            self.shapes.append(shape := plausible(self.names[index] or str(index), tuple(_items(tensor, "Shape"))))
            dtype, found = DTYPES.get(ELEMENTS.get(tensor.Type(), "")), len(self.data[index])
            if tensor.Sparsity():
                self.data[index] = b""
            elif found and dtype and found != prod(shape) * STORAGE[dtype].itemsize:
                raise UsageError(f"tensor {self.names[index]!r} is {dtype}{list(shape)}, but has {found:,} bytes")
        self.unpacked: dict[int, Value] = {}
        self.value = cache(self._value)

    def key(self, index: int) -> str:
        """Names may be missing or repeated."""
        return f"{self.prefix}{self.names[index]}#{index}"

    def be_main(self, content: bytes) -> None:
        """Its stored shapes are those for the default sizes. LiteRT works out the others."""
        model, resized = self.reading.model, {}
        model.inputs, model.outputs = ([*map(self.key, _items(self.graph, side))] for side in ("Inputs", "Outputs"))
        for index in _items(self.graph, "Inputs"):
            shape = list(self.shapes[index])
            for axis, size in enumerate(_items(self.tensors[index], "ShapeSignature")):
                if size < 0:
                    shape[axis] = self.reading.size(f"{self.names[index] or index}:{axis}", shape[axis])
            if tuple(shape) != self.shapes[index]:
                resized[index] = plausible(self.names[index], tuple(shape))
        if resized:
            for index, shape in _shapes_given(content, resized).items():
                if index < len(self.shapes):  # Kernels add tensors for their own use.
                    self.shapes[index] = plausible(self.names[index], shape)

    def _value(self, index: int) -> Value:
        if index in self.unpacked:
            return self.unpacked[index]
        given, data = self.tensors[index], self.data[index]
        self.reading.spend(len(data))
        tensor = tensor_of(ELEMENTS.get(given.Type(), "its type"), self.shapes[index], bytes(data) or None)
        if (steps := given.Quantization()) and steps.ScaleLength() and tensor.dtype not in FLOATS:
            offsets = steps.ZeroPointAsNumpy().tolist() if steps.ZeroPointLength() else []
            axis = steps.QuantizedDimension() * (tensor.rank > 1)  # Old converters give a bias its weight's axis.
            tensor = quantized(tensor, steps.ScaleAsNumpy().tolist(), offsets, axis)
        return Value(self.key(index), tensor)

    def take(self, number: int, kind: str, operator: Any) -> None:
        inputs, outputs = _items(operator, "Inputs"), _items(operator, "Outputs")
        name = self.prefix + ((self.names[outputs[0]] if outputs else "") or f"operator {number}")
        options = _options(operator)

        def layers() -> list[Layer]:
            if kind in UNPACKING and (self.tensors[inputs[0]].Sparsity() or self._is_stored(inputs[0])):
                self._unpack(inputs[0], outputs[0])
                return []
            need(kind in TRANSLATIONS, NO_CASE)
            custom: Any = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes()) if kind not in BUILTINS else {}
            intermediates = {"intermediates": [*map(self.value, _items(operator, "Intermediates"))]}
            operands = [partial(self.value, each) if each >= 0 else None for each in inputs]
            results = [partial(self.value, each) for each in outputs if each >= 0]
            node = Node(name, kind, operands, results, options | custom | intermediates)
            TRANSLATIONS[kind](node)
            if kind != "LSTM" and (activation := options.get("fusedActivationFunction")):
                fuse(node, FUSED[activation])
            return node.layers

        self.reading.translate(name, kind, layers)

    def _is_stored(self, index: int) -> bool:
        return index in self.unpacked or bool(len(self.data[index]))

    def _unpack(self, source: int, target: int) -> None:
        x, y = self.value(source).tensor, self._value(target).tensor
        if x.data is not None:
            self.reading.spend(4 * x.size)
            real = (x.stored.astype(np.float32) - x.offset) * scales_along(x) if x.dtype in QUANTIZED else x.stored
            y = structs.replace(y, shape=x.shape).holding(real)
        self.unpacked[target] = Value(self.key(target), y)
        self.reading.model.folded += 1


def _shapes_given(content: bytes, inputs: dict[int, Shape]) -> dict[int, Shape]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    try:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        for index, shape in inputs.items():
            interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"LiteRT can't give it these sizes: {error}") from None
    return {each["index"]: tuple(each["shape"].tolist()) for each in interpreter.get_tensor_details()}
