"""The two integer LSTMs. QLstm takes x, h, c to h', c', h'; QuantizedLstm takes x, c, h to c', h'."""

import math

import numpy as np
from msgspec import structs

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, INPUT_1, INPUT_2, OUTPUT, OUTPUT_1, OUTPUT_2, Case, Params, Slot, constant_slot
from ..checks import counts, dtype_in, one_scale, same_dtype
from ..dtypes import QASYMM_S8, QASYMM_U8, QSYMM_S8, QSYMM_S16, SIGNED32, Array, DType
from ..operator import Operator
from ..rules import Rule, Rules, rewrite, rule, shadowed, undefined, unreachable, when
from ..scalars import I32
from ..tensor import Shape
from .lstm_algebra import Format, Formats, int16
from .lstm_rules import (
    AXES,
    BIASES,
    GATES,
    INPUT_WEIGHTS,
    INPUTS,
    NORM_WEIGHTS,
    OUTPUTS,
    PEEPHOLE_TENSORS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_BIAS,
    PROJECTION_TENSORS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
    UNITS,
    SizeRules,
    Sizes,
    all_or_none,
    dtypes_follow,
    gates_of,
    has,
    has_second_axis,
    long_sum,
    per_tensor,
    quantization_follows,
    variant_features,
)
from .lstm_step import Settings, clip_limit, decode, step
from .weights import bias_quantization

# The scales at which integer kernels hold a gate's input, a gate, and a normalized value.
GATE_INPUT_SCALE, GATE_SCALE, NORMALIZED_SCALE = 2.0**-12, 2.0**-15, 2.0**-10
# The error allowed to a 16-bit sigmoid or tanh, besides its rounding. gemmlowp's tanh needs 12.05 steps for both.
APPROXIMATION = 12 * GATE_SCALE
# QuantizedLstm's fixed scales and offsets.
DATA_QUANTIZATION, CELL_QUANTIZATION = (2.0**-7, 128), (2.0**-11, 0)


class QLstmParams(Params, frozen=True):
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    cifg_enabled: bool = True
    peephole_enabled: bool = False
    projection_enabled: bool = False
    layer_norm_enabled: bool = False
    input_intermediate_scale: float = 0.0
    forget_intermediate_scale: float = 0.0
    cell_intermediate_scale: float = 0.0
    output_intermediate_scale: float = 0.0
    hidden_state_zero_point: I32 = 0
    hidden_state_scale: float = 0.0


def slot_dtypes(data: DType, cell: tuple[Slot, Slot]) -> Rules:
    """The types of the first five slots. `cell` is where the cell state comes in and goes out."""
    slots = (INPUT, INPUT_1, INPUT_2, OUTPUT, OUTPUT_1)
    return shadowed(dtype_in(slot, {QSYMM_S16 if slot in cell else data}) for slot in slots)


def matching_dtypes(hidden: tuple[Slot, Slot], cell: tuple[Slot, Slot]) -> Rules:
    return unreachable(same_dtype(INPUT, hidden[0]), same_dtype(*hidden), same_dtype(*cell))


def one_dtype_of(dtype: DType, first: str, *others: str) -> Rules:
    return [dtype_in(constant_slot(first), {dtype}), dtypes_follow(first, *others)]


def bias_scale(case: Case, gate: str) -> float:
    """The scale of a gate's bias, or that of "projection". It is implied, whatever the bias declares."""
    constants = case.constants
    if gate == "projection":
        return constants[PROJECTION_WEIGHTS].scales[0] * case.params.hidden_state_scale
    if case.params.get("layer_norm_enabled"):
        return constants[NORM_WEIGHTS[gate]].scales[0] * NORMALIZED_SCALE
    return case.inputs[0].scales[0] * constants[INPUT_WEIGHTS[gate]].scales[0]


def implied_bias(case: Case, num: Arithmetic, gate: str) -> Array:
    return case.constants[BIASES.get(gate, PROJECTION_BIAS)].stored.astype(num.precision) * bias_scale(case, gate)


def q_lstm_sizes(case: Case) -> Sizes:
    x, h, c = case.inputs
    return x.shape[0], x.shape[1], c.shape[1], h.shape[1]


def q_lstm_shapes(case: Case) -> list[Shape]:
    return [case.inputs[1].shape, case.inputs[2].shape, case.inputs[1].shape]


@rule("output2.hidden_quantization")
def partly_hidden_quantization(case: Case) -> str | None:
    """Without projection, output2 has the hidden state's scale or its zero point."""
    y, p = case.outputs[2], case.params
    if y.scales[0] == p.hidden_state_scale or y.offset == p.hidden_state_zero_point:  # Arm NN means "and".
        return None
    return _unlike_hidden_state(case, 2)


@rule("outputs.hidden_quantization")
def hidden_quantization(case: Case) -> str | None:
    """Without projection, output0 and output2 have the hidden state's scale and zero point."""
    p = case.params
    for index in () if p.projection_enabled else (0, 2):
        y = case.outputs[index]
        if y.scales[0] != p.hidden_state_scale or y.offset != p.hidden_state_zero_point:
            return _unlike_hidden_state(case, index)
    return None


def _unlike_hidden_state(case: Case, index: int) -> str:
    y, p = case.outputs[index], case.params
    return (
        f"output{index} has scale {y.scales[0]:.9g} and offset {y.offset}, "
        f"but the hidden state has {p.hidden_state_scale:.9g} and {p.hidden_state_zero_point}"
    )


@rule("params.scales")
def usable_param_scales(case: Case) -> str | None:
    """hidden_state_scale is finite and above 0. With layer norm, so is each gate's intermediate scale."""
    gates = gates_of(case) if case.params.layer_norm_enabled else ()
    for name in ("hidden_state_scale", *(f"{gate}_intermediate_scale" for gate in gates)):
        if not 0 < (scale := getattr(case.params, name)) < math.inf:
            return f"{name} is {scale:.9g}"
    return None


@rule("hidden_state_zero_point.range")
def usable_zero_point(case: Case) -> str | None:
    """hidden_state_zero_point lies in [-128, 127]."""
    found = case.params.hidden_state_zero_point
    return None if -128 <= found <= 127 else f"hidden_state_zero_point is {found}, outside [-128, 127]"


def q_lstm_formats(case: Case) -> Formats:
    """CpuRef stores each partial sum, and holds the gates at the cell's scale."""
    cell_scale = case.outputs[1].scales[0]
    gate = Format(max(cell_scale, GATE_SCALE) / 2)
    formats = Formats(int16(GATE_INPUT_SCALE, running=True), gate, int16(cell_scale), APPROXIMATION)
    if not case.params.layer_norm_enabled:
        return formats
    gates = gates_of(case)
    scales = np.array([getattr(case.params, f"{gate}_intermediate_scale") for gate in gates]).reshape(-1, 1, 1)
    weight_scale = max(case.constants[NORM_WEIGHTS[gate]].scales[0] for gate in gates)
    return formats._replace(
        sums=int16(scales, running=True),
        normalized=Format(NORMALIZED_SCALE),
        rescaled=int16(GATE_INPUT_SCALE)._replace(absolute=(NORMALIZED_SCALE + weight_scale) / 2),
        variance=2.0**-20,
    )


def q_lstm(case: Case, num: Arithmetic) -> list[Estimate]:
    p: QLstmParams = case.params
    settings = Settings(
        cell_limit=min(clip_limit(p.cell_clip), case.outputs[1].scales[0] * 32768),
        projection_limit=clip_limit(p.projection_clip),
        hidden=(p.hidden_state_scale, p.hidden_state_zero_point),
    )
    operands = decode(case, num, lambda gate: implied_bias(case, num, gate))
    output, cell = step(operands, settings, q_lstm_formats(case), num)
    return [output, cell, output]


def gate_vectors(names: dict[str, str]) -> Rules:
    """QLstm's peephole or layer norm weights. With CIFG nothing about the input gate's is checked."""
    first, *others = (name for gate, name in names.items() if gate != "input")
    return [
        _q_sizes.sized(first),
        dtype_in(constant_slot(first), {QSYMM_S16}),
        [[_q_sizes.sized(name), dtypes_follow(first, name)] for name in others],
        when(_has_input_gate, _q_sizes.sized(names["input"]), dtypes_follow(first, names["input"])),
    ]


def _has_input_gate(case: Case) -> bool:
    return not case.params.cifg_enabled


_q_sizes = SizeRules(q_lstm_sizes)
_Q_WEIGHTS = [names[gate] for names in (INPUT_WEIGHTS, RECURRENT_WEIGHTS) for gate in GATES[1:]]
_Q_BIASES = [BIASES[gate] for gate in GATES[1:]]
_INPUT_GATE = [names["input"] for names in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES)]

Q_LSTM = Operator(
    "QLstm",
    params=QLstmParams,
    constants=list(AXES),
    dtypes={QASYMM_S8},
    contract=[
        counts(inputs=3, outputs=3),
        slot_dtypes(QASYMM_S8, cell=(INPUT_2, OUTPUT_1)),
        dtype_in(OUTPUT_2, {QASYMM_S8}),
        matching_dtypes(hidden=(INPUT_1, OUTPUT), cell=(INPUT_2, OUTPUT_1)),
        map(has_second_axis, (INPUT, INPUT_1, INPUT_2)),
        _q_sizes.batched((INPUT, INPUTS), (INPUT_1, OUTPUTS), (INPUT_2, UNITS)),
        _q_sizes.batched((OUTPUT, OUTPUTS), (OUTPUT_1, UNITS), (OUTPUT_2, OUTPUTS)),
        _q_sizes.required(*_Q_WEIGHTS),
        one_dtype_of(QSYMM_S8, *_Q_WEIGHTS),
        _q_sizes.required(*_Q_BIASES),
        one_dtype_of(SIGNED32, *_Q_BIASES),
        all_or_none("input_gate", "cifg_enabled", _INPUT_GATE, on=False),
        when(
            _has_input_gate,
            _q_sizes.optional(*_INPUT_GATE),
            dtypes_follow(INPUT_WEIGHTS["forget"], INPUT_WEIGHTS["input"], RECURRENT_WEIGHTS["input"]),
            dtypes_follow(BIASES["forget"], BIASES["input"]),
        ),
        PEEPHOLE_TENSORS,
        when(lambda case: case.params.peephole_enabled, gate_vectors(PEEPHOLE_WEIGHTS)),
        all_or_none("layer_norm", "layer_norm_enabled", NORM_WEIGHTS.values(), unless_cifg=NORM_WEIGHTS["input"]),
        when(lambda case: case.params.layer_norm_enabled, gate_vectors(NORM_WEIGHTS)),
        PROJECTION_TENSORS,
        when(
            lambda case: case.params.projection_enabled,
            _q_sizes.sized(PROJECTION_WEIGHTS),
            one_dtype_of(QSYMM_S8, PROJECTION_WEIGHTS),
            when(has(PROJECTION_BIAS), _q_sizes.sized(PROJECTION_BIAS), one_dtype_of(SIGNED32, PROJECTION_BIAS)),
            otherwise=[undefined(one_scale(OUTPUT_2)), partly_hidden_quantization],
        ),
    ],
    well_formed=[
        _q_sizes.exact_shapes(OUTPUTS, UNITS),
        _q_sizes.output_size(),
        per_tensor,
        usable_param_scales,
        usable_zero_point,
        hidden_quantization,
    ],
    shapes=q_lstm_shapes,
    kernel=q_lstm,
    features={
        **variant_features("cell_clip", "projection_clip"),
        "hidden-zero-point": lambda case: case.params.hidden_state_zero_point != 0,
        "cell-scale": lambda case: case.inputs[2].scales[0] != CELL_QUANTIZATION[0],
        "long-sum": long_sum,
    },
)


def quantized_lstm_sizes(case: Case) -> Sizes:
    x, units = case.inputs[0].shape, case.inputs[1].shape[1]
    return x[0], x[1], units, units


def fixed_quantization(slot: Slot, scale: float, offset: int) -> Rule:
    def check(case: Case) -> str | None:
        tensor = slot.get(case)
        if tensor.scales[0] == scale and tensor.offset == offset:
            return None
        return f"{slot.name} has scale {tensor.scales[0]:.9g} and offset {tensor.offset}, not {scale} and {offset}"

    return Rule(f"{slot.name}.fixed_quantization", f"{slot.name} has scale {scale} and offset {offset}.", check)


def gate_bias_quantization() -> Rules:
    """An input with several scales never gets past the first bias."""
    weight = constant_slot(INPUT_WEIGHTS["input"])
    first, *others = (bias_quantization(constant_slot(name), weight) for name in BIASES.values())
    return [first, rewrite(others, lambda each: unreachable(each) if each.verdict == "undefined" else each)]


def quantized_lstm(case: Case, num: Arithmetic) -> list[Estimate]:
    """The weights are joined as [R, W] but the data as [x, h], so this is not x W + h R."""
    x, c, h = case.inputs
    reordered = structs.replace(case, inputs=(x, h, c))
    operands = decode(reordered, num, lambda gate: implied_bias(case, num, gate), recurrent_first=True)
    formats = Formats(int16(GATE_INPUT_SCALE), Format(GATE_SCALE / 2), int16(c.scales[0]), APPROXIMATION)
    output, cell = step(operands, Settings(cell_limit=c.scales[0] * 32768), formats, num)
    return [cell, output]


_sizes = SizeRules(quantized_lstm_sizes)
_WEIGHTS = [*INPUT_WEIGHTS.values(), *RECURRENT_WEIGHTS.values()]

QUANTIZED_LSTM = Operator(
    "QuantizedLstm",
    constants=[*_WEIGHTS, *BIASES.values()],
    dtypes={QASYMM_U8},
    contract=[
        counts(inputs=3, outputs=2),
        slot_dtypes(QASYMM_U8, cell=(INPUT_1, OUTPUT)),
        matching_dtypes(hidden=(INPUT_2, OUTPUT_1), cell=(INPUT_1, OUTPUT)),
        quantization_follows(INPUT, INPUT_2, OUTPUT_1),
        quantization_follows(INPUT_1, OUTPUT),
        map(has_second_axis, (INPUT, INPUT_1)),
        _sizes.batched((INPUT, INPUTS), (INPUT_1, UNITS), (INPUT_2, UNITS), (OUTPUT, UNITS), (OUTPUT_1, UNITS)),
        _sizes.required(*_WEIGHTS),
        one_dtype_of(QASYMM_U8, *_WEIGHTS),
        quantization_follows(*map(constant_slot, _WEIGHTS)),
        _sizes.required(*BIASES.values()),
        one_dtype_of(SIGNED32, *BIASES.values()),
        gate_bias_quantization(),
    ],
    well_formed=[
        _sizes.exact_shapes(UNITS, UNITS),
        per_tensor,
        fixed_quantization(INPUT, *DATA_QUANTIZATION),
        fixed_quantization(INPUT_1, *CELL_QUANTIZATION),
    ],
    shapes=lambda case: [case.inputs[1].shape] * 2,
    kernel=quantized_lstm,
    features={
        "input-size-differs": lambda case: case.inputs[0].shape != case.inputs[1].shape,
        "weight-offset": lambda case: case.constants[_WEIGHTS[0]].offset != 128,
        "multiplier-above-one": lambda case: bias_scale(case, "input") >= GATE_INPUT_SCALE,
        "long-sum": long_sum,
    },
)
