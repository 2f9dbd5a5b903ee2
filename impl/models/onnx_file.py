"""Reading an .onnx file. An operator between DequantizeLinear and QuantizeLinear nodes is one quantized layer."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from ...conformance.errors import UsageError
from .. import Unsupported
from ..adapting import not_installed
from .model import MALFORMED, Layer, Reading, within_limit
from .node import NO_CASE, Node, Value, fuse, need, quantized
from .onnx_ops import COPYING, TRANSLATIONS, limits

try:
    from google.protobuf.message import DecodeError
    from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

    from .onnx_values import QDQ, Values
except ImportError as error:
    raise not_installed(error, "onnxruntime") from None

QUANTIZE, DEQUANTIZE = QDQ
OLDEST_OPSET = 7  # Before it, operators broadcast in another way.
# Each takes a scale and a zero point after each of this many operands, and then those of its output.
QLINEAR = {"QLinearConv": 2, "QLinearMatMul": 2, "QLinearAdd": 2, "QLinearMul": 2}
QLINEAR |= dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearSigmoid"), 1)


def read(reading: Reading) -> None:
    try:
        proto = ModelProto.FromString(reading.path.read_bytes())
    except DecodeError:
        raise UsageError("it is truncated, or not an ONNX model") from None
    opset = next((each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")), None)
    if opset is None or not proto.HasField("graph"):
        raise UsageError("it is truncated, or not an ONNX model: it lacks a graph or an opset")
    if opset < OLDEST_OPSET:
        raise UsageError(f"its opset is {opset}, and the oldest that can be read is {OLDEST_OPSET}")
    within_limit(len(proto.graph.node), "operators")
    within_limit(len(proto.graph.initializer), "tensors")
    reading.model.outputs = [each.name for each in proto.graph.output]
    values = Values(reading, proto.graph, opset)
    nodes = [each for node in proto.graph.node for each in _in_qdq_form(node)]
    computed = [node for node in nodes if not values.follow(node)]
    reading.model.folded = len(nodes) - len(computed)
    Layering(reading, values, nodes).translate(computed)


def _in_qdq_form(node: NodeProto) -> Iterator[NodeProto]:
    if node.domain == "ai.onnx" or (node.domain == "com.microsoft" and node.op_type in QDQ):
        node.domain = ""
    options = {each.name: each for each in node.attribute}
    is_known = node.op_type in QLINEAR and node.domain in ("", "com.microsoft")
    if not is_known or ((last := options.pop("channels_last", None)) and last.i):
        yield node
        return
    count, given, (y,) = QLINEAR[node.op_type], list(node.input), node.output
    op, real = node.op_type.removeprefix("QLinear"), [f"{y}/real{index}" for index in range(count)]
    make = partial(helper.make_node, name=node.name or y)
    for index, name in enumerate(real):
        yield make(DEQUANTIZE, given[3 * index : 3 * index + 3], [name], axis=0 if op == "Conv" else -1)
    if any(bias := given[3 * count + 2 :]):
        yield make("Mul", [given[1], given[4]], [f"{y}/bias_scale"])
        yield make(DEQUANTIZE, [bias[0], f"{y}/bias_scale"], [f"{y}/bias"], axis=0)
        real.append(f"{y}/bias")
    yield NodeProto(op_type=op, name=node.name or y, input=real, output=[f"{y}/real"], attribute=options.values())
    yield make(QUANTIZE, [f"{y}/real", *given[3 * count : 3 * count + 2]], [y])


def _options(node: NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):  # Only a value to fill with, which is never external.
            return None if value.data_location else numpy_helper.to_array(value).ravel().tolist()
        return value.decode() if isinstance(value, bytes) else value

    return {each.name: plain(helper.get_attribute_value(each)) for each in node.attribute}


class Group(NamedTuple):
    """An operator in QDQ form."""

    node: Node  # On its quantized values.
    clip: NodeProto | None  # Its activation.
    absorbed: list[NodeProto]  # The later nodes that it takes in.


class Layering:
    def __init__(self, reading: Reading, values: Values, nodes: list[NodeProto]) -> None:
        self.reading, self.values = reading, values
        self.makers = {name: node for node in nodes for name in node.output}
        self.readers: dict[str, list[NodeProto | None]] = defaultdict(list)  # None stands for the caller.
        for node in nodes:
            for name in node.input:
                self.readers[name].append(node)
        for name in reading.model.outputs:
            self.readers[name].append(None)

    def translate(self, nodes: list[NodeProto]) -> None:
        groups: dict[int, Group] = {}
        absorbed: set[int] = set()
        for node in nodes:
            if id(node) not in absorbed and (group := self._group(node)):
                groups[id(node)] = group
                absorbed.update(map(id, group.absorbed))
        for node in nodes:
            if node.op_type == DEQUANTIZE and all(id(each) in groups for each in self.readers[node.output[0]]):
                continue
            if id(node) not in absorbed:
                name, layers = _name(node), partial(self._layers, node, groups.get(id(node)))
                self.reading.translate(name, ".".join(filter(None, [node.domain, node.op_type]))[:100], layers)
        for name in self.reading.model.outputs:
            if name in self.values.constants:
                self.reading.translate(name[:200], "Constant", partial(self._constant, name))

    def _constant(self, name: str) -> list[Layer]:
        y = self.values.value(name)
        node = Node(name[:200], "Constant", [], [], {})
        node.add("Constant", [], [y], {"layer_output": y.tensor})
        return node.layers

    def _layers(self, proto: NodeProto, group: Group | None) -> list[Layer]:
        if proto.domain or proto.op_type not in TRANSLATIONS:
            has_body = any(each.HasField("g") for each in proto.attribute)
            raise Unsupported(NO_CASE + ", and the layers inside it are not read" * has_body)
        node, clip, _ = group or Group(self._node(proto), None, [])
        TRANSLATIONS[proto.op_type](node)
        if clip:
            fuse(node, limits(self._node(clip)))
        return node.layers

    def _node(self, proto: NodeProto, stored: dict[str, Value] | None = None) -> Node:
        """`stored` has the quantized values that stand for real ones."""
        stored = stored or {}
        if proto.op_type in QDQ:
            stored = {(proto.output if proto.op_type == QUANTIZE else proto.input)[0]: self._stored(proto)}

        def value(name: str) -> Value:
            return stored.get(name) or self.values.value(name)

        inputs = [partial(value, name) if name else None for name in proto.input]
        outputs = [partial(value, name) for name in proto.output if name]
        return Node(_name(proto), proto.op_type, inputs, outputs, _options(proto) | {"opset": self.values.opset})

    def _stored(self, proto: NodeProto) -> Value:
        """The quantized side of a QuantizeLinear or DequantizeLinear."""
        options, value = _options(proto), self.values.value
        need(not options.get("block_size"), "it is quantized in blocks")
        name, tensor = value((proto.output if proto.op_type == QUANTIZE else proto.input)[0])
        offsets = value(proto.input[2]).numbers() if any(proto.input[2:]) else []
        return Value(name, quantized(tensor, value(proto.input[1]).numbers(), offsets, options.get("axis", 1)))

    def _sole_reader(self, name: str, *kinds: str) -> NodeProto | None:
        reader, *others = self.readers[name] or [None]
        is_wanted = reader and not others and not reader.domain and reader.op_type in kinds
        return reader if reader and is_wanted and reader.input[0] == name else None

    def _group(self, node: NodeProto) -> Group | None:
        if node.op_type in (*QDQ, "Cast") or node.op_type not in TRANSLATIONS or node.domain:
            return None
        sources, after, clip = {}, {}, None
        for index, name in enumerate(node.input):
            if (maker := self.makers.get(name)) and maker.op_type == DEQUANTIZE and not maker.domain:
                sources[name] = maker
            elif self.values.is_float(name) and not (index and node.op_type in ("Clip", "Pad", "Resize", "Upsample")):
                return None
        for name in filter(self.values.is_float, node.output):
            clip = self._sole_reader(name, "Relu", "Clip") if len(node.output) == 1 else None
            if (quantize := self._sole_reader(clip.output[0] if clip else name, QUANTIZE)) is None:
                return None
            after[name] = quantize
        try:
            stored = {name: self._stored(each) for name, each in (sources | after).items()}
            first, *others = (each.tensor for each in stored.values())
            if node.op_type in COPYING and not all(map(first.quantized_like, others)):
                return None
            if any(stored[name].tensor.dtype is not first.dtype for name in after):  # Arm NN's ops keep their type.
                return None
            return Group(self._node(node, stored), clip, [*after.values(), *filter(None, [clip])]) if sources else None
        except (Unsupported, *MALFORMED):
            return None  # Each of the nodes then says what is wrong with it.


def _name(node: NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))[:200]
