"""A .tflite model under construction."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from struct import pack
from typing import Any, NamedTuple

from ...conformance.dtypes import FLOATS, QUANTIZED, SIGNED32, SIGNED64, DType
from ...conformance.tensor import Shape, Tensor, transposed
from .. import Unsupported
from .flatbuffer import Part, blob, embedded, finished, numbers, table, vector
from .schema import BUILTINS, TENSOR_TYPES, Options, builtin_options, custom_options

# Called with a graph, a case and the id of each input. It returns the id of each output.
Lowering = Callable[..., int | list[int]]
ABSENT = -1  # In place of an optional operand's id.
SCHEMA_VERSION = 3


class Operation(NamedTuple):
    operator: str  # A builtin's name in the schema, or a custom operator's.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Options = ()
    intermediates: tuple[int, ...] = ()


class Graph:
    """A subgraph. A tensor's id is its index in `tensors`, and one that has data is a constant."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.tensors: list[Tensor] = []
        self.operations: list[Operation] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.variables: set[int] = set()
        self.signatures: dict[int, Shape] = {}  # For a tensor with sizes that may change: its shape, with those -1.

    def constant(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def tensor(self, like: Tensor) -> int:
        """A tensor whose values are only known when the model runs."""
        return self.constant(like if like.data is None else like.shaped(like.shape))

    def input(self, like: Tensor, unknown_axes: Collection[int] = ()) -> int:
        self.inputs.append(x := self.tensor(like))
        if unknown_axes:
            self.signatures[x] = tuple(-1 if axis in unknown_axes else size for axis, size in enumerate(like.shape))
        return x

    def integers(self, values: Sequence[int], shape: Shape | None = None) -> int:
        data = pack(f"<{len(values)}i", *values)
        return self.constant(Tensor((len(values),) if shape is None else shape, SIGNED32, (0.0,), 0, None, data))

    def emit(
        self,
        operator: str,
        inputs: Sequence[int],
        outputs: Sequence[Tensor],
        intermediates: Sequence[int] = (),
        **options: Any,
    ) -> list[int]:
        """Add an operation, and a tensor like each of `outputs`. Options have their names in the generated schema."""
        results = [self.tensor(like) for like in outputs]
        operation = Operation(operator, tuple(inputs), tuple(results), tuple(options.items()), tuple(intermediates))
        self.operations.append(operation)
        return results

    def apply(self, operator: str, inputs: Sequence[int], output: Tensor | None = None, **options: Any) -> int:
        """An operation with one output, which by default is like the first input."""
        return self.emit(operator, inputs, [output or self.tensors[inputs[0]]], **options)[0]

    def real(self, x: int, value: float, what: str) -> int:
        """A scalar to combine with x in a composition, which has no quantization for its intermediate values."""
        self.need_float(x, what)
        return self.constant(self.tensors[x].shaped(()).holding(value))

    def need_float(self, x: int, what: str) -> None:
        if (dtype := self.tensors[x].dtype) not in FLOATS:
            raise Unsupported(f"TFLite has no {dtype} operator for {what}")

    def reshape(self, x: int, output: Tensor) -> int:
        return self.apply("RESHAPE", [x, self.integers(output.shape)], output)

    def transpose(self, x: int, order: Sequence[int]) -> int:
        return self.apply("TRANSPOSE", [x, self.integers(order)], transposed(self.tensors[x], order))

    def slice(self, x: int, begin: Sequence[int], output: Tensor) -> int:
        return self.apply("SLICE", [x, self.integers(begin), self.integers(output.shape)], output)

    def margins(self, pairs: Sequence[tuple[int, int]]) -> int:
        return self.integers([size for pair in pairs for size in pair], (len(pairs), 2))


class Model:
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.main = self.subgraph()

    def subgraph(self) -> Graph:
        """IF and WHILE name it by its `index`."""
        self.graphs.append(graph := Graph(len(self.graphs)))
        return graph

    def serialized(self) -> bytes:
        codes: dict[str, int] = {}
        buffers = [_NO_BUFFER]
        graphs = [_subgraph(graph, codes, buffers) for graph in self.graphs]
        return finished(table(SCHEMA_VERSION, _codes(tuple(codes)), vector(graphs), None, vector(buffers)), b"TFL3")


_NO_BUFFER = table()


def _subgraph(graph: Graph, codes: dict[str, int], buffers: list[Part]) -> Part:
    tensors = []
    for index, x in enumerate(graph.tensors):
        if x.data is not None:
            buffers.append(table(blob(x.data)))
        buffer = 0 if x.data is None else len(buffers) - 1
        variable, signature = index in graph.variables, graph.signatures.get(index)
        tensors.append(_tensor(x.shape, x.dtype, x.scales, x.offset, x.quant_dim, buffer, variable, signature))
    operations = [_operation(each, codes.setdefault(each.operator, len(codes))) for each in graph.operations]
    return table(vector(tensors), _integers(tuple(graph.inputs)), _integers(tuple(graph.outputs)), vector(operations))


@lru_cache(maxsize=1024)
def _integers(values: tuple[int, ...]) -> Part:
    return numbers("i", values)


@lru_cache(maxsize=1024)
def _tensor(
    shape: Shape,
    dtype: DType,
    scales: tuple[float, ...],
    offset: int,
    axis: int | None,
    buffer: int,
    variable: bool,
    signature: Shape | None,
) -> Part:
    quantization = None
    if dtype in QUANTIZED or (dtype in (SIGNED32, SIGNED64) and scales[0]):
        quantization = table(None, None, numbers("f", scales), numbers("q", [offset] * len(scales)), None, None, axis)
    sizes = _integers(signature) if signature else None
    return table(_integers(shape), TENSOR_TYPES[dtype], buffer, None, quantization, variable, None, sizes, True)


@lru_cache(maxsize=1024)
def _operation(operation: Operation, code: int) -> Part:
    operands = code, _integers(operation.inputs), _integers(operation.outputs)
    if not operation.options:
        return table(*operands)
    if operation.operator not in BUILTINS:
        return table(*operands, None, None, blob(custom_options(operation.options)))
    kind, options = builtin_options(operation.operator, operation.options)
    return table(*operands, kind, embedded(options), None, None, None, _integers(operation.intermediates))


@lru_cache(maxsize=256)
def _codes(operators: tuple[str, ...]) -> Part:
    def code(operator: str) -> Part:
        number = BUILTINS.get(operator, BUILTINS["CUSTOM"])
        name = None if operator in BUILTINS else blob(operator.encode())
        return table(min(number, BUILTINS["PLACEHOLDER_FOR_GREATER_OP_CODES"]), name, None, number)

    return vector([code(operator) for operator in operators])
