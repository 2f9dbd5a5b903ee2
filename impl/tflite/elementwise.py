"""Arithmetic, comparisons, activations and conversions."""

import math
from typing import Any

import numpy as np

from ...conformance.arithmetic import Estimate
from ...conformance.bounds import nearest
from ...conformance.case import Case
from ...conformance.dtypes import FLOAT32, FLOATS, QASYMM_U8, QUANTIZED
from ...conformance.ops.conversion import TOP_CODE
from ...conformance.scalars import f32
from ...conformance.tensor import Tensor
from .. import Unsupported
from .graph import Graph, Lowering

# By the name of an op, or of its function or operation.
BUILTIN_OF = {
    "Abs": "ABS",
    "Addition": "ADD",
    "Division": "DIV",
    "Equal": "EQUAL",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "HardSwish": "HARD_SWISH",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "LogicalAnd": "LOGICAL_AND",
    "LogicalNot": "LOGICAL_NOT",
    "LogicalOr": "LOGICAL_OR",
    "Maximum": "MAXIMUM",
    "Minimum": "MINIMUM",
    "Multiplication": "MUL",
    "Neg": "NEG",
    "NotEqual": "NOT_EQUAL",
    "Prelu": "PRELU",
    "ReLu": "RELU",
    "Rsqrt": "RSQRT",
    "Sigmoid": "LOGISTIC",
    "Sqrt": "SQRT",
    "Square": "SQUARE",
    "Subtraction": "SUB",
}
# The default for potScaleInt16 selects an old kernel, for scales that are powers of two.
OPTIONS: dict[str, dict[str, Any]] = {
    "ADD": {"potScaleInt16": False},
    "SUB": {"potScaleInt16": False},
    "MUL": {"fusedActivationFunction": 0},
    "DIV": {"fusedActivationFunction": 0},
}
CLAMPS = {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1", (0, 1): "RELU_0_TO_1"}


def pointwise(graph: Graph, operator: str, *inputs: int, output: Tensor | None = None) -> int:
    return graph.apply(operator, inputs, output, **OPTIONS.get(operator, {}))


def scaled(graph: Graph, x: int, factor: float, what: str) -> int:
    return x if factor == 1 else pointwise(graph, "MUL", x, graph.real(x, factor, what))


def shifted(graph: Graph, x: int, term: float, what: str) -> int:
    return pointwise(graph, "ADD", x, graph.real(x, term, what))


def cast(graph: Graph, x: int, output: Tensor) -> int:
    return x if graph.tensors[x].dtype is output.dtype else graph.apply("CAST", [x], output)


def as_float32(graph: Graph, x: int) -> int:
    given = graph.tensors[x]
    wide = Tensor.of(given.shape, FLOAT32)
    return graph.apply("DEQUANTIZE", [x], wide) if given.dtype in QUANTIZED else cast(graph, x, wide)


def builtin(graph: Graph, case: Case, *inputs: int) -> int:
    return pointwise(graph, BUILTIN_OF[case.params.get("operation", case.op)], *inputs, output=case.outputs[0])


def limit(graph: Graph, x: int, y: Tensor, value: float) -> int:
    """MAXIMUM and MINIMUM can clamp a quantized tensor that keeps its quantization."""
    if y.dtype in QUANTIZED and graph.tensors[x].quantized_like(y):
        return graph.constant(y.shaped(()).holding(nearest(Estimate(np.array([value])), y)))
    return graph.real(x, value, "these limits")


def activation(graph: Graph, case: Case, x: int) -> int:
    function, a, b, y = case.params.function, case.params.a, case.params.b, case.outputs[0]
    match function:
        case "BoundedReLu" if (b, a) in CLAMPS:
            return graph.apply(CLAMPS[b, a], [x], y)
        case "BoundedReLu":
            raised = pointwise(graph, "MAXIMUM", x, limit(graph, x, y, b))
            return pointwise(graph, "MINIMUM", raised, limit(graph, x, y, a))
        case "Elu":
            plain = graph.apply("ELU", [x], y)
            if a == 1:
                return plain
            graph.need_float(x, "a scaled Elu")
            return graph.apply("LEAKY_RELU", [plain], alpha=a)
        case "LeakyReLu":
            return graph.apply("LEAKY_RELU", [x], y, alpha=a)
        case "Linear":
            return shifted(graph, scaled(graph, x, a, function), b, function)
        case "SoftReLu":  # max(x, 0) + log(1 + exp(-|x|)), which can't overflow.
            small = graph.apply("EXP", [graph.apply("NEG", [graph.apply("ABS", [x])])])
            excess = graph.apply("LOG", [shifted(graph, small, 1, function)])
            return pointwise(graph, "ADD", graph.apply("RELU", [x]), excess)
        case "Square" if y.dtype in QUANTIZED:
            return pointwise(graph, "MUL", x, x, output=y)
        case "TanH":
            return scaled(graph, graph.apply("TANH", [scaled(graph, x, b, "a scaled TanH")], y), a, "a scaled TanH")
    return graph.apply(BUILTIN_OF[function], [x], y)


def quantize(graph: Graph, case: Case, x: int) -> int:
    return graph.apply("QUANTIZE", [as_float32(graph, x) if case.inputs[0].dtype in FLOATS else x], case.outputs[0])


def fake_quantization(graph: Graph, case: Case, x: int) -> int:
    """The op gives the 8-bit code, where FAKE_QUANT gives the real value."""
    low, high, y = case.params.min, case.params.max, case.outputs[0]
    offset = math.trunc(-low * TOP_CODE / (high - low))
    if not 0 <= offset <= TOP_CODE:
        raise Unsupported("a zero point must lie in its type's range")
    codes = Tensor(y.shape, QASYMM_U8, (f32((high - low) / TOP_CODE),), offset)
    return cast(graph, graph.apply("QUANTIZE", [x], codes), y)


def convert(graph: Graph, case: Case, x: int) -> int:
    return cast(graph, x, case.outputs[0])


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum", "Prelu"), builtin),
    **dict.fromkeys(("Comparison", "Equal", "Greater", "LogicalBinary"), builtin),
    **dict.fromkeys(("ElementwiseUnary", "Abs", "Rsqrt", "Floor"), builtin),
    **dict.fromkeys(("ConvertBf16ToFp32", "ConvertFp16ToFp32", "ConvertFp32ToBf16", "ConvertFp32ToFp16"), convert),
    "Activation": activation,
    "Quantize": quantize,
    "Dequantize": lambda graph, case, x: cast(graph, as_float32(graph, x), case.outputs[0]),
    "FakeQuantization": fake_quantization,
}
