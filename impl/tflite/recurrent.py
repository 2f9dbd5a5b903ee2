"""The LSTMs."""

import numpy as np

from ...conformance.case import Case
from ...conformance.dtypes import QASYMM_S8, QSYMM_S16
from ...conformance.ops.lstm import SIGMOID
from ...conformance.ops.lstm_integer import GATE_INPUT_SCALE
from ...conformance.ops.lstm_rules import (
    AXES,
    BIASES,
    GATES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    RECURRENT_WEIGHTS,
    gates_of,
    read_constants,
)
from ...conformance.tensor import Tensor
from .. import Unsupported
from .graph import ABSENT, Graph, Lowering
from .schema import Fused, LstmKernel

BASIC_GATES = ("input", "cell", "forget", "output")


def _step(graph: Graph, case: Case, x: int, h: int, c: int, intermediates: list[int], **options: float) -> list[int]:
    """
    h', c' and h' again.

    LSTM updates its state in place, in two variables. No operation has c' as its output, so a delegate that reorders
    operations may move one that reads it ahead of the step.
    """
    state = [graph.reshape(each, graph.tensors[each]) for each in (h, c)]
    graph.variables.update(state)
    read = read_constants(case)
    constants = [graph.constant(case.constants[name]) if name in read else ABSENT for name in AXES]
    inputs = [x, *constants[: -len(NORM_WEIGHTS)], *state, *constants[-len(NORM_WEIGHTS) :]]
    return [*state, *graph.emit("LSTM", inputs, case.outputs[-1:], intermediates, **options)]


def lstm(graph: Graph, case: Case, x: int, h: int, c: int) -> list[int]:
    p, scratch = case.params, case.outputs[0]
    if p.activation_func == SIGMOID:
        raise Unsupported("TFLite has no fused sigmoid")
    options = {"cellClip": p.clipping_thres_cell, "projClip": p.clipping_thres_proj}
    results = _step(graph, case, x, h, c, [], fusedActivationFunction=p.activation_func, **options)
    return [graph.constant(scratch.holding(np.zeros(scratch.shape))), *results]


def q_lstm(graph: Graph, case: Case, x: int, h: int, c: int) -> list[int]:
    p, (_, h_in, c_in), (h_out, c_out, y) = case.params, case.inputs, case.outputs
    if not (h_in.quantized_like(h_out) and h_in.quantized_like(y) and c_in.quantized_like(c_out)):
        raise Unsupported("LSTM keeps the quantization of its state")
    normalized = gates_of(case) if p.layer_norm_enabled else ()
    scales = (p[f"{gate}_intermediate_scale"] if gate in normalized else GATE_INPUT_SCALE for gate in GATES)
    hidden = Tensor((0,), QASYMM_S8, (p.hidden_state_scale,), p.hidden_state_zero_point)
    intermediates = [*(graph.tensor(Tensor((0,), QSYMM_S16, (scale,), 0)) for scale in scales), graph.tensor(hidden)]
    options = {"cellClip": p.cell_clip, "projClip": p.projection_clip}
    return _step(graph, case, x, h, c, intermediates, fusedActivationFunction=Fused.TANH, **options)


def quantized_lstm(graph: Graph, case: Case, x: int, c: int, h: int) -> list[int]:
    """The basic kernel, which takes all weights as one matrix and has two outputs for its own use."""
    given, (c_out, h_out) = case.constants, case.outputs
    matrix = np.block(
        [[given[names[gate]].stored for names in (RECURRENT_WEIGHTS, INPUT_WEIGHTS)] for gate in BASIC_GATES]
    )
    biases = np.concatenate([given[BIASES[gate]].stored for gate in BASIC_GATES])
    weight = graph.constant(given[INPUT_WEIGHTS["input"]].shaped(matrix.shape).holding(matrix))
    bias = graph.constant(given[BIASES["input"]].shaped(biases.shape).holding(biases))
    (sums, terms), batch = matrix.shape, h_out.shape[0]
    outputs = [h_out, c_out, h_out.shaped((batch, terms)), c_out.shaped((batch, sums))]
    options = {"kernelType": LstmKernel.BASIC, "fusedActivationFunction": Fused.TANH}
    h, c, _, _ = graph.emit("LSTM", [x, h, weight, bias, c], outputs, (), **options)
    return [c, h]


LOWERINGS: dict[str, Lowering] = {"Lstm": lstm, "QLstm": q_lstm, "QuantizedLstm": quantized_lstm}
