"""The three LSTMs: ONNX's LSTM where that has the variant, and otherwise the step's equations as nodes."""

from math import inf

import numpy as np

from ...conformance.dtypes import QASYMM_S8, SIGNED32
from ...conformance.ops.lstm import IDENTITY, RELU, RELU6, SIGMOID, TANH
from ...conformance.ops.lstm_integer import bias_scale
from ...conformance.ops.lstm_rules import (
    BIASES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_BIAS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
    gates_of,
)
from ...conformance.ops.lstm_step import clip_limit
from ...conformance.tensor import Tensor
from .operation import Emitter, Operation

ACTIVATIONS = {RELU: "Relu", TANH: "Tanh", SIGMOID: "Sigmoid"}
ONNX_GATES = ("input", "output", "forget", "cell")
VARIANCE_FLOOR = 1e-8


class Step:
    """All in float32. Each method returns a value's name."""

    def __init__(self, op: Operation, x: int = 0, h: int = 1, c: int = 2) -> None:
        self.op, self.graph, self.constants = op, op.graph, op.case.constants
        self.x, self.h, self.c = (op.wide(op.real(index)) for index in (x, h, c))
        self.function = op.params.get("activation_func", TANH)

    def constant(self, name: str) -> str:
        return self.op.wide(self.op.constant(self.constants[name]))

    def bias(self, gate: str) -> str:
        """That of a gate, or of "projection". In the integer LSTMs its scale is implied."""
        tensor = self.constants[BIASES.get(gate, PROJECTION_BIAS)]
        if self.op.case.op != "Lstm":
            tensor = Tensor(tensor.shape, SIGNED32, (bias_scale(self.op.case, gate),), 0, data=tensor.data)
        return self.op.wide(self.op.constant(tensor))

    def clipped(self, x: str, limit: float) -> str:
        return x if limit == inf else self.graph.node("Clip", x, -limit, limit)

    def activated(self, x: str) -> str:
        if self.function == RELU6:
            return self.graph.node("Clip", x, 0, 6)
        return x if self.function == IDENTITY else self.graph.node(ACTIVATIONS[self.function], x)

    def gate_input(self, gate: str, cell: str) -> str:
        node, weights = self.graph.node, [self.constant(names[gate]) for names in (INPUT_WEIGHTS, RECURRENT_WEIGHTS)]
        weights = weights[::-1] if self.op.case.op == "QuantizedLstm" else weights  # Arm NN pairs them so.
        sums = node("Gemm", node("Concat", self.x, self.h, axis=1), node("Concat", *weights, axis=1), transB=1)
        if PEEPHOLE_WEIGHTS.get(gate) in self.constants:
            sums = node("Add", sums, node("Mul", cell, self.constant(PEEPHOLE_WEIGHTS[gate])))
        if NORM_WEIGHTS[gate] not in self.constants:
            return node("Add", sums, self.bias(gate))
        gain = self.constant(NORM_WEIGHTS[gate])
        return node("LayerNormalization", sums, gain, self.bias(gate), epsilon=VARIANCE_FLOOR)

    def composed(self, cell_limit: float) -> tuple[str, str]:
        """The output before any projection, and the cell state."""
        node = self.graph.node
        forget = node("Sigmoid", self.gate_input("forget", self.c))
        if "input" in gates_of(self.op.case):
            admit = node("Sigmoid", self.gate_input("input", self.c))
        else:
            admit = node("Sub", self.graph.constant(1, np.float32), forget)
        added = node("Mul", admit, self.activated(self.gate_input("cell", self.c)))
        cell = self.clipped(node("Add", node("Mul", forget, self.c), added), cell_limit)
        return node("Mul", node("Sigmoid", self.gate_input("output", cell)), self.activated(cell)), cell

    def fused(self) -> tuple[str, str]:
        """As `composed`. With CIFG the input gate is the forget gate negated, as 1 - sigmoid(z) is sigmoid(-z)."""
        graph, gates, shape = self.graph, gates_of(self.op.case), self.op.case.inputs[2].shape

        def leading_axis(x: str) -> str:
            return graph.node("Unsqueeze", x, graph.integers([0]))

        def joined(names: dict[str, str], *more: str) -> str:
            parts = (
                self.constant(names[gate]) if gate in gates else graph.node("Neg", self.constant(names["forget"]))
                for gate in ONNX_GATES
                if gate in names
            )
            return leading_axis(graph.node("Concat", *parts, *more, axis=0))

        bias = joined(BIASES, graph.constant(np.zeros(4 * shape[1]), np.float32))
        peephole = [joined(PEEPHOLE_WEIGHTS)] if PEEPHOLE_WEIGHTS["output"] in self.constants else []
        x, h, c = map(leading_axis, (self.x, self.h, self.c))
        inputs = [x, joined(INPUT_WEIGHTS), joined(RECURRENT_WEIGHTS), bias, "", h, c, *peephole]
        activations = ["Sigmoid", *[ACTIVATIONS[self.function]] * 2]
        _, output, cell = graph.nodes("LSTM", inputs, [np.float32] * 3, hidden_size=shape[1], activations=activations)
        return graph.reshape(output, shape), graph.reshape(cell, shape)

    def projected(self, hidden: str, limit: float) -> str:
        if PROJECTION_WEIGHTS not in self.constants:
            return hidden
        bias = [self.bias("projection")] if PROJECTION_BIAS in self.constants else []
        return self.clipped(self.graph.node("Gemm", hidden, self.constant(PROJECTION_WEIGHTS), *bias, transB=1), limit)


def _stored(op: Operation, *values: str) -> list[str]:
    return [op.encoded(value, y) for value, y in zip(values, op.case.outputs, strict=True)]


def lstm(op: Operation) -> list[str]:
    """ONNX's `clip` is of the gates' inputs, so a clipped cell state has to be composed."""
    p, step = op.params, Step(op)
    cell_limit = clip_limit(p.clipping_thres_cell)
    fits = cell_limit == inf and p.activation_func in ACTIVATIONS and not (p.layer_norm_enabled or p.projection_enabled)
    hidden, cell = step.fused() if fits else step.composed(cell_limit)
    output = step.projected(hidden, clip_limit(p.clipping_thres_proj))
    return _stored(op, op.graph.constant(np.zeros(op.case.outputs[0].shape), np.float32), output, cell, output)


def q_lstm(op: Operation) -> list[str]:
    p, step = op.params, Step(op)
    hidden, cell = step.composed(min(clip_limit(p.cell_clip), op.case.outputs[1].scales[0] * 32768))
    if PROJECTION_WEIGHTS in op.case.constants:
        rounding = Tensor((), QASYMM_S8, (p.hidden_state_scale,), p.hidden_state_zero_point)
        hidden = op.decoded(op.encoded(hidden, rounding), rounding)
    output = step.projected(hidden, clip_limit(p.projection_clip))
    return _stored(op, output, cell, output)


def quantized_lstm(op: Operation) -> list[str]:
    output, cell = Step(op, h=2, c=1).composed(op.case.inputs[1].scales[0] * 32768)
    return _stored(op, cell, output)


EMITTERS: dict[str, Emitter] = {"Lstm": lstm, "QLstm": q_lstm, "QuantizedLstm": quantized_lstm}
