"""From TFLite's LSTM to the three that Arm NN has."""

from typing import Any

import numpy as np
from msgspec import structs

from ...conformance.dtypes import QASYMM_S8, QSYMM_S8, QUANTIZED
from ...conformance.ops.lstm_rules import (
    AXES,
    BIASES,
    GATES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
)
from ...conformance.tensor import Tensor
from ..tflite.recurrent import BASIC_GATES
from ..tflite.schema import LstmKernel
from .node import Node, Value

STATE = (18, 19)  # Among the inputs. They are updated in place.


def lstm(node: Node) -> None:
    if node.options["kernelType"] == LstmKernel.BASIC:
        return _basic(node)
    places = (index for index in range(1, len(AXES) + 3) if index not in STATE)
    constants = {name: node.input(at).tensor for name, at in zip(AXES, places, strict=True) if node.has(at)}
    x, y, state = node.input(), node.output(), [*map(node.input, STATE)]
    params: dict[str, Any] = {
        "cifg_enabled": INPUT_WEIGHTS["input"] not in constants,
        "peephole_enabled": PEEPHOLE_WEIGHTS["output"] in constants,
        "projection_enabled": PROJECTION_WEIGHTS in constants,
        "layer_norm_enabled": NORM_WEIGHTS["output"] in constants,
    }
    cell_clip, projection_clip = node.options["cellClip"], node.options["projClip"]
    if node.options["intermediates"] and x.tensor.dtype in QUANTIZED:
        constants = {name: _symmetric(tensor) for name, tensor in constants.items()}
        *sums, hidden = (each.tensor for each in node.options["intermediates"])
        params |= {f"{gate}_intermediate_scale": each.scales[0] for gate, each in zip(GATES, sums, strict=True)}
        params |= {"hidden_state_scale": hidden.scales[0], "hidden_state_zero_point": hidden.offset}
        params |= {"cell_clip": cell_clip, "projection_clip": projection_clip}
        return node.add("QLstm", [x, *state], [*state, y], constants, **params)
    batch, units = state[1].shape
    scratch = Value(f"{y.name}/scratch", y.tensor.shaped((batch, units * (len(GATES) - params["cifg_enabled"]))))
    params |= {"clipping_thres_cell": cell_clip, "clipping_thres_proj": projection_clip}
    params["activation_func"] = node.options["fusedActivationFunction"]
    return node.add("Lstm", [x, *state], [scratch, *state, y], constants, **params)


def _symmetric(tensor: Tensor) -> Tensor:
    """The format has one signed 8-bit type."""
    return structs.replace(tensor, dtype=QSYMM_S8) if tensor.dtype is QASYMM_S8 else tensor


def _basic(node: Node) -> None:
    """Its weights are one matrix, with a row of two blocks for each gate."""
    x, h, weight, bias, c = node.inputs()
    rows, biases = (np.split(each.tensor.stored, len(BASIC_GATES)) for each in (weight, bias))
    constants: dict[str, Tensor] = {}
    for gate, row, values in zip(BASIC_GATES, rows, biases, strict=True):
        for names, block in zip((RECURRENT_WEIGHTS, INPUT_WEIGHTS), np.hsplit(row, h.shape[1:]), strict=True):
            constants[names[gate]] = weight.tensor.shaped(block.shape).holding(block)
        constants[BIASES[gate]] = bias.tensor.shaped(values.shape).holding(values)
    node.add("QuantizedLstm", [x, c, h], [node.output(1), node.output()], constants)
