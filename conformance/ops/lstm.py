"""Lstm. Its inputs are x, h and c; its outputs are scratch memory, h', c' and h' again."""

from collections.abc import Callable

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, INPUT_1, INPUT_2, OUTPUT, OUTPUT_1, OUTPUT_2, OUTPUT_3, Case, Params, constant_slot
from ..checks import counts, dtype_in, not_negative, present, rank, same_dtypes
from ..dtypes import FLOAT32, FLOAT_INFO, FLOATS, QSYMM_S16, QUANTIZED, SIGNED32, Array
from ..operator import Operator, has_mixed_operands
from ..rules import Rule, Rules, repeated, rule, shadowed, when
from ..scalars import U32
from ..tensor import Shape
from .lstm_algebra import Format, Formats, sigmoid
from .lstm_rules import (
    AXES,
    BIASES,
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
    element_count,
    has_second_axis,
    read_constants,
    variant_features,
)
from .lstm_step import Settings, clip_limit, decode, step

LSTM_DTYPES = FLOATS | {QSYMM_S16}
CONSTANT_DTYPES = FLOATS | QUANTIZED
IDENTITY, RELU, RELU6, TANH, SIGMOID = 0, 1, 3, 4, 6
ACTIVATIONS: dict[int, Callable[[Array], Array]] = {
    RELU: lambda values: np.maximum(values, 0),  # The default, and so the simplest.
    IDENTITY: lambda values: values,
    RELU6: lambda values: np.minimum(np.maximum(values, 0), 6),
    TANH: np.tanh,
    SIGMOID: sigmoid,
}


class LstmParams(Params, frozen=True):
    activation_func: U32 = 1
    clipping_thres_cell: float = 0.0
    clipping_thres_proj: float = 0.0
    cifg_enabled: bool = True
    peephole_enabled: bool = False
    projection_enabled: bool = False
    layer_norm_enabled: bool = False


def lstm_sizes(case: Case) -> Sizes:
    x, given = case.inputs[0].shape, case.constants
    return x[0], x[1], given["input_to_output_weights"].shape[0], given["recurrent_to_output_weights"].shape[1]


def scratch_size(case: Case) -> int:
    return lstm_sizes(case)[UNITS] * (3 if case.params.cifg_enabled else 4)


def lstm_shapes(case: Case) -> list[Shape]:
    batch, _, units, outputs = lstm_sizes(case)
    return [(batch, scratch_size(case)), (batch, outputs), (batch, units), (batch, outputs)]


def input_gate_constant(name: str, sized: Rules) -> Rules:
    def absent(case: Case) -> str | None:
        return f"{name} is given, but cifg_enabled is True" if name in case.constants else None

    return when(
        lambda case: case.params.cifg_enabled,
        Rule(f"{name}.absent", f"With CIFG, {name} is not given.", absent),
        otherwise=[present(constant_slot(name)), sized],
    )


@rule("layer_norm.absent")
def no_norm_weights(case: Case) -> str | None:
    """Without layer norm, no layer norm weights are given."""
    for name in NORM_WEIGHTS.values():
        if name in case.constants:
            return f"{name} is given, but layer_norm_enabled is False"
    return None


@rule("activation_func.known")
def known_activation(case: Case) -> str | None:
    """activation_func is 0 (none), 1 (ReLU), 3 (ReLU6), 4 (tanh) or 6 (sigmoid)."""
    found = case.params.activation_func
    return None if found in ACTIVATIONS else f"activation_func is {found}, not one of {list(ACTIVATIONS)}"


@rule("constants.dtype")
def real_constants(case: Case) -> str | None:
    """Each constant has a float or quantized type. A bias may also be Signed32."""
    for name in read_constants(case):
        dtype = case.constants[name].dtype
        if dtype not in CONSTANT_DTYPES and not (dtype is SIGNED32 and name.endswith("bias")):
            return f"{name} is {dtype}, which holds no real values"
    return None


def scratch_formats(case: Case, num: Arithmetic) -> Formats:
    """A kernel may keep every intermediate value, partial sums included, in the outputs' type."""
    dtype, overflow = case.inputs[0].dtype, num.largest
    if dtype is QSYMM_S16:
        scales = [scale for y in case.outputs for scale in y.scales]
        form = Format(max(scales) / 2, top=min(scales) * 32767, running=True)
    elif dtype is FLOAT32:
        form = Format(running=True)
    else:
        info = FLOAT_INFO[dtype]
        form, overflow = Format(float(info.smallest_subnormal), float(info.eps) / 2, running=True), float(info.max)
    return Formats(form, form, form, 16 * num.roundoff, form, form, form, overflow=overflow)


def lstm(case: Case, num: Arithmetic) -> list[Estimate]:
    p: LstmParams = case.params

    def bias(gate: str) -> Array:
        tensor = case.constants[BIASES.get(gate, PROJECTION_BIAS)]
        return num.bias(tensor) if tensor.dtype is SIGNED32 else num.real(tensor)

    limits = clip_limit(p.clipping_thres_cell), clip_limit(p.clipping_thres_proj)
    settings = Settings(ACTIVATIONS[p.activation_func], *limits)
    output, cell = step(decode(case, num, bias), settings, scratch_formats(case, num), num)
    return [Estimate.unjudged(case.outputs[0]), output, cell, output]


_sizes = SizeRules(lstm_sizes)

LSTM = Operator(
    "Lstm",
    params=LstmParams,
    constants=list(AXES),
    dtypes=LSTM_DTYPES,
    contract=[
        counts(inputs=3, outputs=4),
        dtype_in(INPUT, LSTM_DTYPES),
        same_dtypes("input", INPUT),
        same_dtypes("output", INPUT),
        not_negative("clipping_thres_cell"),
        not_negative("clipping_thres_proj"),
        has_second_axis(INPUT),
        # One size is read from each of these two, and Arm NN checks nothing else about them.
        present(constant_slot(INPUT_WEIGHTS["output"])),
        present(constant_slot(RECURRENT_WEIGHTS["output"])),
        has_second_axis(constant_slot(RECURRENT_WEIGHTS["output"])),
        _sizes.batched((INPUT, INPUTS), (INPUT_1, OUTPUTS), (INPUT_2, UNITS)),
        rank(OUTPUT, 2),
        element_count(OUTPUT, lambda case: case.inputs[0].shape[0] * scratch_size(case), "batch x gates x units"),
        _sizes.batched((OUTPUT_1, OUTPUTS), (OUTPUT_2, UNITS), (OUTPUT_3, OUTPUTS)),
        _sizes.optional(INPUT_WEIGHTS["input"]),
        _sizes.required(INPUT_WEIGHTS["forget"], INPUT_WEIGHTS["cell"]),
        _sizes.optional(RECURRENT_WEIGHTS["input"]),
        _sizes.required(RECURRENT_WEIGHTS["forget"], RECURRENT_WEIGHTS["cell"]),
        all_or_none("input_gate", "cifg_enabled", [INPUT_WEIGHTS["input"], RECURRENT_WEIGHTS["input"]], on=False),
        _sizes.optional(*PEEPHOLE_WEIGHTS.values()),
        PEEPHOLE_TENSORS,
        input_gate_constant(BIASES["input"], _sizes.sized(BIASES["input"])),
        _sizes.required(BIASES["forget"], BIASES["cell"], BIASES["output"]),
        _sizes.optional(PROJECTION_WEIGHTS, PROJECTION_BIAS),
        PROJECTION_TENSORS,
        shadowed(_sizes.optional(*NORM_WEIGHTS.values())),
        when(
            lambda case: case.params.layer_norm_enabled,
            input_gate_constant(NORM_WEIGHTS["input"], repeated(_sizes.sized(NORM_WEIGHTS["input"]))),
            [
                [present(constant_slot(NORM_WEIGHTS[gate])), repeated(_sizes.sized(NORM_WEIGHTS[gate]))]
                for gate in ("forget", "output", "cell")
            ],
            otherwise=no_norm_weights,
        ),
    ],
    well_formed=[known_activation, _sizes.exact_shapes(OUTPUTS, UNITS), _sizes.output_size(), real_constants],
    shapes=lstm_shapes,
    kernel=lstm,
    features={
        **variant_features("clipping_thres_cell", "clipping_thres_proj"),
        "no-activation": lambda case: case.params.activation_func == IDENTITY,
        "relu6": lambda case: case.params.activation_func == RELU6,
        "tanh": lambda case: case.params.activation_func == TANH,
        "sigmoid": lambda case: case.params.activation_func == SIGMOID,
        "mixed-dtypes": has_mixed_operands,
    },
)
