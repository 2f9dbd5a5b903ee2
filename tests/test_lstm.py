"""The LSTM bounds against kernels that keep 16-bit intermediates, written apart from the golden one."""

import numpy as np
import pytest
from support import shared
from test_operators import judged, siblings

from nnconform.conformance import allowed, case_from, compute
from nnconform.conformance.ops.lstm_rules import BIASES, GATES, INPUT_WEIGHTS, NORM_WEIGHTS, RECURRENT_WEIGHTS


def rounded(values):
    return np.trunc(values + np.copysign(0.5, values))


def sat(values):
    return np.clip(rounded(values), -32768, 32767)


def sigmoid(values):
    return (1 + np.tanh(values / 2)) / 2


def levels(tensor):
    return tensor.stored.astype(float) - tensor.offset


def integer_quantized_lstm(case, miss=0):
    x, c, h = map(levels, case.inputs)

    def gate(name, function):
        w, r, bias = (case.constants[names[name]] for names in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES))
        total = np.hstack([x, h]) @ np.hstack([levels(r), levels(w)]).T + levels(bias)
        return sat(32768 * function(sat(total * w.scales[0] * 32) / 4096) + miss)

    i, f, g, o = map(gate, GATES, (sigmoid, sigmoid, np.tanh, sigmoid))
    c = sat(rounded(rounded(i * g / 32768) / 16) + rounded(f * c / 32768))
    t = sat(32768 * np.tanh(sat(2 * c) / 4096) + miss)
    return [c, np.clip(rounded(rounded(o * t / 32768) / 256), -128, 127) + 128]


def integer_q_lstm(case, miss=0):
    p, k = case.params, case.constants
    x, h, c = map(levels, case.inputs)
    x_scale, h_scale, c_scale = (tensor.scales[0] for tensor in case.inputs)

    def gate(name, function, state):
        scale = p[f"{name}_intermediate_scale"] if p.layer_norm_enabled else 2**-12
        w, r, bias = k[INPUT_WEIGHTS[name]], k[RECURRENT_WEIGHTS[name]], levels(k[BIASES[name]])
        z = sat((x @ levels(w).T + (0 if p.layer_norm_enabled else bias)) * x_scale * w.scales[0] / scale)
        z = sat(z + rounded(h @ levels(r).T * h_scale * r.scales[0] / scale))
        if peephole := k.get(f"cell_to_{name}_weights"):
            z = sat(z + rounded(state * levels(peephole) * c_scale * peephole.scales[0] / scale))
        if norm := k.get(NORM_WEIGHTS[name]):
            deviation = np.sqrt(np.maximum(np.floor(z.var(1, keepdims=True)), 1))
            z = rounded((1024 * z - np.trunc(1024 * z.mean(1, keepdims=True))) / deviation)
            z = sat(rounded((z * levels(norm) + bias) / 1024) * norm.scales[0] * 4096)
        return sat(32768 * function(z / 4096) + miss)

    f = gate("forget", sigmoid, c)
    i = 32767 - f if p.cifg_enabled else gate("input", sigmoid, c)
    c = sat(rounded(f * c / 32768) + rounded(i * gate("cell", np.tanh, c) / 2**30 / c_scale))
    if p.cell_clip:
        c = np.clip(c, -(limit := np.floor(p.cell_clip / c_scale)), limit)
    hidden = gate("output", sigmoid, c) * sat(32768 * np.tanh(c * c_scale) + miss) / 2**30
    y = np.clip(rounded(hidden / p.hidden_state_scale) + p.hidden_state_zero_point, -128, 127)
    if weights := k.get("projection_weights"):
        total = (y - p.hidden_state_zero_point) @ levels(weights).T
        total += levels(k["projection_bias"]) if "projection_bias" in k else 0
        limit = p.projection_clip or np.inf
        real = np.clip(total * weights.scales[0] * p.hidden_state_scale, -limit, limit)
        y = np.clip(rounded(real / case.outputs[0].scales[0]) + case.outputs[0].offset, -128, 127)
    return [y, c, y]


def scratch_lstm(case):
    """Every intermediate value, and every partial sum, goes through the scratch output's type."""
    p, scratch = case.params, case.outputs[0]

    def real(tensor):
        return levels(tensor) * (tensor.scales[0] or 1)

    def encoded(values, like):
        if like.dtype == "QSymmS16":
            return like.shaped(values.shape).holding(sat(np.nan_to_num(values) / like.scales[0]))
        return like.shaped(values.shape).holding(values)

    def kept(values):
        return real(encoded(values, scratch))

    def accumulate(total, data, weights):
        for column, row in zip(data.T, weights.T, strict=True):
            total = kept(total + np.outer(column, row))
        return total

    x, h, c = map(real, case.inputs)
    k = {name: real(tensor) for name, tensor in case.constants.items()}
    functions = {0: lambda v: v, 1: lambda v: v.clip(0), 3: lambda v: v.clip(0, 6), 4: np.tanh, 6: sigmoid}
    activation = functions[p.activation_func]

    def gate(name, function, state):
        z = kept(np.zeros_like(c) + (0 if p.layer_norm_enabled else k[BIASES[name]]))
        z = accumulate(accumulate(z, x, k[INPUT_WEIGHTS[name]]), h, k[RECURRENT_WEIGHTS[name]])
        if f"cell_to_{name}_weights" in k:
            z = kept(z + k[f"cell_to_{name}_weights"] * state)
        if p.layer_norm_enabled:
            z = kept((z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-8))
            z = kept(kept(z * k[NORM_WEIGHTS[name]]) + k[BIASES[name]])
        return kept(function(z))

    def clipped(values, threshold):
        return values.clip(-threshold, threshold) if threshold else values

    f = gate("forget", sigmoid, c)
    i = kept(1 - f) if p.cifg_enabled else gate("input", sigmoid, c)
    cell = encoded(clipped(kept(f * c) + i * gate("cell", activation, c), p.clipping_thres_cell), case.outputs[2])
    y = gate("output", sigmoid, real(cell)) * kept(activation(real(cell)))
    if p.projection_enabled:
        start = kept(np.zeros_like(h) + k.get("projection_bias", 0))
        y = clipped(accumulate(start, kept(y), k["projection_weights"]), p.clipping_thres_proj)
    y = encoded(y, case.outputs[1]).stored
    return [np.ones(scratch.shape), y, cell.stored, y]


KERNELS = {"Lstm": scratch_lstm, "QLstm": integer_q_lstm, "QuantizedLstm": integer_quantized_lstm}


@pytest.mark.parametrize("op", KERNELS)
@np.errstate(all="ignore")
def test_bounds_hold_16_bit_intermediates(op):
    for each in siblings(op, 400):
        assert judged(each.case, each.allowed, KERNELS[op](each.case)).mismatch is None, (each.pattern, each.case)


@pytest.mark.parametrize("op", ["QLstm", "QuantizedLstm"])
@np.errstate(all="ignore")
def test_bounds_hold_a_sigmoid_and_tanh_as_far_off_as_gemmlowps(op):
    for each in siblings(op, 150):
        for miss in (-11.55, 11.55):  # Rounding takes it to 12.05 steps.
            assert judged(each.case, each.allowed, KERNELS[op](each.case, miss)).mismatch is None, (miss, each.case)


def test_quantized_lstm_gives_arm_nns_known_answer():
    page = shared("semantics/armnn-operators.md").read_text()
    case = case_from(page.split("```json")[1].split("```")[0].encode())
    known = [y.stored for y in case.outputs]
    assert judged(case, allowed(case), known).mismatch is None
    for ours, integer, theirs in zip(compute(case), integer_quantized_lstm(case), known, strict=True):
        np.testing.assert_array_equal(integer, theirs)
        np.testing.assert_allclose(ours.astype(int), theirs, atol=1)
