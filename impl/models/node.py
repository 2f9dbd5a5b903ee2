"""One operator of a model on its way to cases, and the translations that both formats share."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ...conformance.case import Case
from ...conformance.codec import encode, params_of
from ...conformance.dtypes import (
    BFLOAT16,
    BOOLEAN,
    FLOAT16,
    FLOAT32,
    FLOAT_INFO,
    QASYMM_S8,
    QASYMM_U8,
    QSYMM_S8,
    QSYMM_S16,
    SIGNED32,
    SIGNED64,
)
from ...conformance.errors import UsageError
from ...conformance.ops import OPERATORS
from ...conformance.ops.joining import origins
from ...conformance.ops.windows import Window
from ...conformance.scalars import f32
from ...conformance.tensor import MAX_RANK, Shape, Tensor
from .. import Unsupported
from .model import Layer

DTYPES = {
    "float32": FLOAT32,
    "float16": FLOAT16,
    "bfloat16": BFLOAT16,
    "bool": BOOLEAN,
    "uint8": QASYMM_U8,
    "int8": QASYMM_S8,
    "int16": QSYMM_S16,
    "int32": SIGNED32,
    "int64": SIGNED64,
}
CONVERSIONS = {
    (FLOAT16, FLOAT32): "ConvertFp16ToFp32",
    (FLOAT32, FLOAT16): "ConvertFp32ToFp16",
    (BFLOAT16, FLOAT32): "ConvertBf16ToFp32",
    (FLOAT32, BFLOAT16): "ConvertFp32ToBf16",
}
NO_CASE = "it is outside the operator set"
ONLY_DEPTHWISE = "the only grouped convolution in the operator set is the depthwise one"


def need(condition: object, reason: str) -> None:
    """Otherwise the layer is left out, for this reason."""
    if not condition:
        raise Unsupported(reason)


class Value(NamedTuple):
    """A model's tensor, of any rank."""

    name: str
    tensor: Tensor

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    def reshaped(self, *shape: int) -> "Value":
        """One size may be -1."""
        shape = np.broadcast_to(0, self.tensor.size).reshape(shape).shape
        return Value(self.name, structs.replace(self.tensor, shape=shape))

    def numbers(self) -> list[Any]:
        if self.tensor.data is None:
            raise Unsupported(f"{self.name!r} is only known when the model runs")
        return self.tensor.stored.ravel().tolist()


def tensor_of(element: str, shape: Shape, data: bytes | None) -> Tensor:
    """Narrow integers are quantized with a scale of 1, until `quantized` says otherwise."""
    need(element in DTYPES, f"no dtype holds {element}")
    return Tensor(shape, DTYPES[element], (float(element in ("uint8", "int8", "int16")),), 0, None, data)


def quantized(tensor: Tensor, scales: Sequence[float], offsets: Sequence[int], axis: int) -> Tensor:
    need(len(set(offsets)) <= 1, "a tensor has several zero points")
    per_axis, offset = len(scales) > 1, offsets[0] if offsets else 0
    dtype = QSYMM_S8 if per_axis and tensor.dtype is QASYMM_S8 else tensor.dtype
    along = axis % tensor.rank if per_axis else None
    return Tensor(tensor.shape, dtype, tuple(map(f32, scales)), offset, along, tensor.data)


def narrowed(tensor: Tensor) -> Tensor:
    """Biases and indices are Signed32, where that holds them."""
    if tensor.dtype is not SIGNED64:
        return tensor
    narrow = structs.replace(tensor, dtype=SIGNED32, data=None)
    if tensor.data is None:
        return narrow
    return narrow.holding(tensor.stored) if (tensor.stored.astype(np.int32) == tensor.stored).all() else tensor


class Node:
    """An operand is made when it is asked for, so one that no case needs may be of any type."""

    def __init__(
        self,
        name: str,
        operator: str,
        inputs: Sequence[Callable[[], Value] | None],
        outputs: Sequence[Callable[[], Value]],
        options: Mapping[str, Any],
    ) -> None:
        self.name, self.operator, self.options = name, operator, options
        self._inputs, self._outputs = inputs, outputs
        self.layers: list[Layer] = []

    def has(self, index: int) -> bool:
        return index < len(self._inputs) and self._inputs[index] is not None

    def input(self, index: int = 0) -> Value:
        if index >= len(self._inputs) or (make := self._inputs[index]) is None:
            raise ValueError(f"input {index} is missing")
        return make()

    def output(self, index: int = 0) -> Value:
        return self._outputs[index]()

    def inputs(self) -> list[Value]:
        return [*map(self.input, range(len(self._inputs)))]

    def outputs(self) -> list[Value]:
        return [make() for make in self._outputs]

    def add(
        self,
        op: str,
        inputs: Sequence[Value] | None = None,
        outputs: Sequence[Value] | None = None,
        constants: Mapping[str, Tensor] | None = None,
        **params: Any,
    ) -> None:
        """By default from the first input to the first output."""
        inputs, outputs = [self.input()] if inputs is None else inputs, outputs or [self.output()]
        params = {name: f32(each) if isinstance(each, float) else each for name, each in params.items()}
        try:
            described = params_of(OPERATORS[op], encode(params))
        except UsageError as error:
            raise Unsupported(f"{op} can't hold its options: {error}") from None
        given, results = (tuple(_ranked(each.tensor) for each in side) for side in (inputs, outputs))
        stored = {name: _ranked(tensor) for name, tensor in (constants or {}).items()}
        case = Case(op, given, tuple(y.shaped(y.shape) for y in results), stored, described)
        reads, writes = (tuple(each.name for each in side) for side in (inputs, outputs))
        self.layers.append(Layer(self.name, self.operator, case, reads, writes))


Translation = Callable[[Node], None]


def _ranked(tensor: Tensor) -> Tensor:
    if tensor.rank > MAX_RANK:
        raise Unsupported(f"a tensor has rank {tensor.rank}, and a case's have at most {MAX_RANK}")
    return tensor if tensor.shape else structs.replace(tensor, shape=(1,))


def simple(op: str, **params: Any) -> Translation:
    return lambda node: node.add(op, **params)


def activation(function: str, **params: float) -> Translation:
    return simple("Activation", function=function, **params)


def aligned(values: Sequence[Value], rank: int) -> list[Value]:
    """Arm NN broadcasts only between equal ranks."""
    return [each.reshaped(*(1,) * (rank - len(each.shape)), *each.shape) for each in values]


def binary(op: str, **params: Any) -> Translation:
    """More than two inputs are taken in turn."""

    def translate(node: Node) -> None:
        y = node.output()
        total, *others, last = aligned(node.inputs(), len(y.shape))
        for index, other in enumerate(others):
            part = Value(f"{y.name}/{index}", y.tensor.shaped(np.broadcast_shapes(total.shape, other.shape)))
            node.add(op, [total, other], [part], **params)
            total = part
        node.add(op, [total, last], **params)

    return translate


def clamp(low: float, high: float) -> dict[str, Any]:
    """The params of the Activation that does it."""
    if (low, high) == (0, inf):
        return {"function": "ReLu"}
    most = float(FLOAT_INFO[FLOAT32].max)
    return {"function": "BoundedReLu", "a": float(min(high, most)), "b": float(max(low, -most))}


def fuse(node: Node, params: Mapping[str, Any]) -> None:
    """Follow the last case with an activation, in the quantization of its output."""
    last = node.layers.pop()
    y = Value(last.writes[0], last.case.outputs[0])
    before = Value(f"{y.name}/unfused", y.tensor)
    node.layers.append(structs.replace(last, writes=(before.name,)))
    node.add("Activation", [before], [y], **params)


def same_padding(axis: Window, extra_first: bool = False) -> Window:
    """The padding that gives one window for each stride."""
    total = max((-(-axis.size // axis.stride) - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 - axis.size, 0)
    before = (total + extra_first) // 2
    return axis._replace(before=before, after=total - before)


def weighted(node: Node, op: str, x: Value, y: Value, weight: Tensor, bias: Tensor | None, **params: Any) -> None:
    constants = {"weight": weight} | ({"bias": narrowed(bias)} if bias else {})
    node.add(op, [x], [y], constants, bias_enabled=bool(bias), **params)


def depthwise_weight(filters: Tensor, channels: int) -> Tensor:
    """From [channels x multiplier, height, width]. The scales stay in the order of the output's channels."""
    count, height, width = filters.shape
    shape = (count // channels, channels, height, width)
    weight = structs.replace(filters.shaped(shape), quant_dim=0 if filters.per_axis else None)
    if filters.data is None:
        return weight
    return weight.holding(filters.stored.reshape(channels, -1, height, width).swapaxes(0, 1))


def reshape(node: Node) -> None:
    """A side of too high a rank is taken as a vector."""
    x, y = (each.reshaped(-1) if len(each.shape) > MAX_RANK else each for each in (node.input(), node.output()))
    node.add("Reshape", [x], [y], target_shape=y.shape or (1,))


def transpose(node: Node, order: Sequence[int]) -> None:
    """Past the highest rank, axes that move together are taken as one."""
    x, y = node.input(), node.output()
    if len(order) > MAX_RANK:
        starts = [at for at, axis in enumerate(order) if not at or order[at - 1] != axis - 1]
        runs = [tuple(order[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
        x, y = (
            value.reshaped(*(prod(x.shape[axis] for axis in run) for run in each))
            for value, each in ((x, sorted(runs)), (y, runs))
        )
        order = [sorted(runs).index(run) for run in runs]
    node.add("Transpose", [x], [y], dim_mappings=order or [0])


def concat(node: Node, axis: int) -> None:
    parts, axis = node.inputs(), axis % len(node.output().shape)
    node.add("Concat", parts, concat_axis=axis, view_origins=origins([x.shape for x in parts], axis))


def split(node: Node, x: Value, axis: int, parts: Sequence[Value]) -> None:
    shapes = [y.shape for y in parts]
    node.add("Splitter", [x], parts, view_origins=origins(shapes, axis % len(x.shape)), view_sizes=shapes)


def gather(node: Node, axis: int) -> None:
    x, indices = node.inputs()
    axis, shape, tensor = axis % len(x.shape), indices.shape or (1,), narrowed(indices.tensor)
    if tensor.data is not None:
        tensor = tensor.holding(tensor.stored % x.shape[axis])
    y = node.output().reshaped(*x.shape[:axis], *shape, *x.shape[axis + 1 :])
    node.add("Gather", [x, Value(indices.name, tensor)], [y], axis=axis)


def reduction(node: Node, operation: str, axes: Sequence[int], keep_dims: bool) -> None:
    axes = sorted({axis % len(node.input().shape) for axis in axes})
    if operation == "Mean":
        node.add("Mean", axis=axes, keep_dims=keep_dims)
    else:
        node.add("Reduce", v_axis=axes, keep_dims=keep_dims, reduce_operation=operation)


def arg_min_max(node: Node, function: str, axis: int) -> None:
    x, y = node.input(), node.output()
    axis %= len(x.shape)
    y = y.reshaped(*x.shape[:axis], *x.shape[axis + 1 :])
    node.add("ArgMinMax", [x], [y], function=function, axis=axis, output_type=y.tensor.dtype)


def cast(node: Node) -> None:
    source, target = pair = node.input().tensor.dtype, node.output().tensor.dtype
    need(source is target or pair in CONVERSIONS, f"no operator converts {source} to {target}")
    node.add(CONVERSIONS.get(pair, "MemCopy"))
