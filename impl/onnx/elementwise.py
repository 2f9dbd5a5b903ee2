"""Elementwise operators, conversions and the softmaxes."""

import numpy as np

from ...conformance.dtypes import BOOLEAN
from ...conformance.ops.conversion import TOP_CODE
from .operation import Emitter, Operation

PLAIN_FUNCTIONS = {
    "Abs": "Abs",
    "Exp": "Exp",
    "Floor": "Floor",
    "HardSwish": "HardSwish",
    "LogicalNot": "Not",
    "Neg": "Neg",
    "ReLu": "Relu",
    "Sigmoid": "Sigmoid",
    "SoftReLu": "Softplus",
    "Sqrt": "Sqrt",
}
BINARY = {
    "Addition": "Add",
    "Subtraction": "Sub",
    "Multiplication": "Mul",
    "Division": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
}


def _name(op: Operation) -> str:
    """What is computed, whether a param or the op's own name says so."""
    return op.params.get("function") or op.params.get("operation", op.case.op)


def unary(op: Operation) -> list[str]:
    node, p, x = op.graph.node, op.params, op.real()
    match name := _name(op):
        case "Rsqrt":
            y = node("Reciprocal", node("Sqrt", op.wide(x)))
        case "TanH" if p.a == p.b == 1:
            y = node("Tanh", x)
        case "TanH":
            y = node("Mul", node("Tanh", node("Mul", op.wide(x), p.b)), p.a)
        case "Linear":
            y = node("Add", node("Mul", op.wide(x), p.a), p.b)
        case "BoundedReLu":
            y = node("Clip", x, p.b, p.a)
        case "LeakyReLu":
            y = node("LeakyRelu", op.fit_for(x, p.a), alpha=p.a)
        case "Elu":
            y = node("Elu", op.fit_for(x, p.a), alpha=p.a)
        case "Square":
            y = node("Mul", x, x)
        case _:
            y = node(PLAIN_FUNCTIONS[name], x)
    return op.result(y)


def binary(op: Operation) -> list[str]:
    return op.result(op.graph.node(BINARY[_name(op)], *op.reals()))


def prelu(op: Operation) -> list[str]:
    """In ONNX only the slope broadcasts."""
    graph, shape = op.graph, op.case.outputs[0].shape
    x = op.real() if op.case.inputs[0].shape == shape else graph.node("Expand", op.real(), graph.integers(shape))
    return op.result(graph.node("PRelu", x, op.real(1)))


def comparison(op: Operation) -> list[str]:
    graph, name, operands = op.graph, _name(op), op.reals()
    if name == "NotEqual":
        return [graph.node("Not", graph.node("Equal", *operands, gives=bool))]
    if op.case.inputs[0].dtype is BOOLEAN and name != "Equal":  # ONNX gives bools no order.
        operands = [graph.cast(each, np.int32) for each in operands]
    return [graph.node(name, *operands, gives=bool)]


def conversion(op: Operation) -> list[str]:
    return op.result(op.real())


def fake_quantization(op: Operation) -> list[str]:
    """Not QuantizeLinear, since the offset may lie outside 8 bits."""
    node, p = op.graph.node, op.params
    levels = node("Round", node("Div", op.real(), (p.max - p.min) / TOP_CODE))
    return [node("Clip", node("Add", levels, int(-p.min * TOP_CODE / (p.max - p.min))), 0, TOP_CODE)]


def softmax(op: Operation) -> list[str]:
    node, p, x = op.graph.node, op.params, op.real()
    return op.result(node(op.case.op, x if p.beta == 1 else node("Mul", op.wide(x), p.beta), axis=p.axis))


EMITTERS: dict[str, Emitter] = {
    **dict.fromkeys(["Abs", "Activation", "ElementwiseUnary", "Floor", "Rsqrt"], unary),
    **dict.fromkeys(["Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum"], binary),
    **dict.fromkeys(["Comparison", "Equal", "Greater"], comparison),
    **dict.fromkeys(["ConvertBf16ToFp32", "ConvertFp16ToFp32", "ConvertFp32ToBf16", "ConvertFp32ToFp16"], conversion),
    **dict.fromkeys(["Quantize", "Dequantize"], conversion),
    **dict.fromkeys(["Softmax", "LogSoftmax"], softmax),
    "FakeQuantization": fake_quantization,
    "LogicalBinary": binary,
    "Prelu": prelu,
}
