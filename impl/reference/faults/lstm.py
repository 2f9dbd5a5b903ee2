"""Faults of the LSTMs."""

import numpy as np
from msgspec import structs

from ....conformance.case import INPUT, INPUT_2, Case, constant_slot
from ....conformance.dtypes import QASYMM_U8, Array
from ....conformance.ops.lstm import RELU, RELU6
from ....conformance.ops.lstm_rules import (
    BIASES,
    GATES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_BIAS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
)
from ..fault import Run, fault


def _zeroed(case: Case, *names: str) -> Case:
    for name in names:
        if (tensor := case.constants.get(name)) is not None:
            case = constant_slot(name).put(case, tensor.holding(np.full(tensor.shape, tensor.offset)))
    return case


@fault("Lstm")
def lstm_stale_projection(case: Case, run: Run) -> list[Array]:
    """Without a projection bias, the product is added to what the output held: here the last output."""
    if not case.params.projection_enabled or PROJECTION_BIAS in case.constants:
        return run(case)
    h = case.inputs[1]
    return run(constant_slot(PROJECTION_BIAS).put(case, h.shaped(h.shape[1:]).holding(h.stored[0])))


@fault("Lstm")
def lstm_relu6_uncapped(case: Case, run: Run) -> list[Array]:
    """ReLU6 runs as ReLU."""
    return run(case.with_params(activation_func=RELU) if case.params.activation_func == RELU6 else case)


@fault("Lstm")
def lstm_clip_too_late(case: Case, run: Run) -> list[Array]:
    """The cell state is clipped only after the output has been computed from it."""
    scratch, output, _, again = run(case.with_params(clipping_thres_cell=0.0))
    return [scratch, output, run(case)[2], again]


@fault("Lstm")
def lstm_projection_clip_mixed_up(case: Case, run: Run) -> list[Array]:
    """The projection is clipped with the cell's threshold."""
    p = case.params
    return run(case.with_params(clipping_thres_proj=p.clipping_thres_cell) if p.clipping_thres_proj else case)


@fault("Lstm", "QLstm")
def lstm_cifg_output_peephole(case: Case, run: Run) -> list[Array]:
    """With CIFG, the output gate's peephole is skipped along with the input gate's."""
    return run(_zeroed(case, PEEPHOLE_WEIGHTS["output"]) if case.params.cifg_enabled else case)


@fault("Lstm", "QLstm")
def lstm_projection_transposed(case: Case, run: Run) -> list[Array]:
    """A square projection matrix is read in the wrong order."""
    weights = case.constants.get(PROJECTION_WEIGHTS)
    if weights is None or weights.shape[0] != weights.shape[1]:
        return run(case)
    return run(constant_slot(PROJECTION_WEIGHTS).put(case, weights.holding(weights.stored.T)))


@fault("Lstm", "QLstm")
def lstm_sample_variance(case: Case, run: Run) -> list[Array]:
    """Layer norm divides the variance by one less than the number of units."""
    units = case.inputs[2].shape[1]
    for name in case.constants.keys() & NORM_WEIGHTS.values():
        weights = case.constants[name]
        shrunk = (weights.stored.astype(np.float32) - weights.offset) * np.sqrt(1 - 1 / units) + weights.offset
        case = constant_slot(name).put(case, weights.holding(shrunk))
    return run(case)


@fault("Lstm", "QLstm", "QuantizedLstm")
def lstm_input_tail(case: Case, run: Run) -> list[Array]:
    """Past 8 inputs, those after the last whole group of 4 are left out of the sums."""
    x = case.inputs[0]
    values, size = x.array, x.shape[1]
    if size > 8:
        values[:, size - size % 4 :] = x.offset
    return run(INPUT.put(case, x.holding(values)))


@fault("QLstm")
def qlstm_bias_needs_layer_norm(case: Case, run: Run) -> list[Array]:
    """The gates' biases are only added as part of layer norm."""
    return run(case if case.params.layer_norm_enabled else _zeroed(case, *BIASES.values()))


@fault("QLstm")
def qlstm_hidden_unsaturated(case: Case, run: Run) -> list[Array]:
    """Before the projection the hidden state saturates as if its zero point were 0."""
    return run(case.with_params(hidden_state_zero_point=0))


@fault("QLstm")
def qlstm_cell_scale_fixed(case: Case, run: Run) -> list[Array]:
    """The last cell state is read at a scale of 2^-11, whatever it declares."""
    return run(INPUT_2.put(case, structs.replace(case.inputs[2], scales=(2.0**-11,))))


@fault("QuantizedLstm")
def quantized_lstm_weight_order(case: Case, run: Run) -> list[Array]:
    """The input weights are joined before the recurrent ones, not after them."""
    constants = dict(case.constants)
    for gate in GATES:
        w, r = constants[INPUT_WEIGHTS[gate]], constants[RECURRENT_WEIGHTS[gate]]
        first, second = np.hsplit(np.hstack([w.stored, r.stored]), [r.shape[1]])
        constants[RECURRENT_WEIGHTS[gate]], constants[INPUT_WEIGHTS[gate]] = r.holding(first), w.holding(second)
    return run(structs.replace(case, constants=constants))


@fault("QuantizedLstm")
def quantized_lstm_weight_offset(case: Case, run: Run) -> list[Array]:
    """The weights' offset is taken to be 128, like the data's."""
    return run(case.map(lambda tensor: structs.replace(tensor, offset=128) if tensor.dtype is QASYMM_U8 else tensor))
