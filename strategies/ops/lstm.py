"""Lstm, QLstm and QuantizedLstm."""

from collections.abc import Callable, Iterator
from itertools import accumulate, combinations, pairwise, product
from math import sqrt

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ...conformance.case import Case
from ...conformance.dtypes import (
    FLOATS,
    INTEGER_RANGE,
    QASYMM_U8,
    QSYMM_S8,
    QSYMM_S16,
    QUANTIZED_8,
    SIGNED32,
    Array,
    DType,
)
from ...conformance.ops import OPERATORS
from ...conformance.ops.lstm import ACTIVATIONS, LSTM, LstmParams, lstm_sizes
from ...conformance.ops.lstm_integer import (
    CELL_QUANTIZATION,
    DATA_QUANTIZATION,
    GATE_INPUT_SCALE,
    Q_LSTM,
    QUANTIZED_LSTM,
    QLstmParams,
    bias_scale,
    q_lstm_sizes,
    quantized_lstm_sizes,
)
from ...conformance.ops.lstm_rules import (
    BIASES,
    GATES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_BIAS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
    Sizes,
    SizesOf,
    constant_shape,
)
from ...conformance.scalars import f32, u32
from ...conformance.tensor import Shape, Tensor
from ..data import PATTERNS, holding
from ..opstrategy import OpStrategy
from ..picker import BATCHES, Picker
from ..tensors import OFFSETS, conventional

# Eight matrices share these sizes, so they run smaller than other operators' channels.
WIDTHS = (1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 7, 7, 8, 8, 9, 9, 12, 15, 16, 17, 20, 31, 32, 33, 64, 65)
LONG_WIDTHS = (1001, 1024, 1031)
CLIPS = tuple(map(f32, (0, 0.5, 1, 0.3, 0.77, 3)))
HALF_UNCLIPPED = (0, 0, 0, 0, 0, 1, 2, 3, 4, 5)
# They make the scales of one case's tensors differ.
FACTORS = (1, 0.71, 1.37, 0.5, 1.13, 0.87, 1.9)
INT16_SCALES = (2**-11, 2**-12, 2**-10, f32(3e-4))
CELL_SCALES = (2**-11, 2**-12, 2**-13, 2**-15, 2**-14, 2**-10, 2**-9)
INT8_SCALES = tuple(map(f32, (2**-7, 0.009, 0.0117, 2**-6)))
HIDDEN_SCALES = tuple(map(f32, (2**-7, 0.007, 0.0101, 2**-8, 2**-6)))
INTERMEDIATE_SCALES = tuple(map(f32, (2**-11, 2**-12, 3.7e-4, 1e-3)))
# The size of an ordinary 16-bit state, in real units. Larger ones only saturate the gates.
STATE_REACH = 4


def variant(pick: Picker) -> dict[str, bool]:
    return {
        name: pick.flag(name)
        for name in ("cifg_enabled", "peephole_enabled", "projection_enabled", "layer_norm_enabled")
    }


def draw_sizes(pick: Picker, projection: bool) -> Sizes:
    batch, inputs, units = pick.size("batch", BATCHES), pick.size("inputs", WIDTHS), pick.size("units", WIDTHS)
    if pick.chance("long", 24):
        inputs, units = pick.size("long_inputs", LONG_WIDTHS), min(units, 4)
    if not projection or pick.chance("square_projection", 5):
        return batch, inputs, units, units
    return batch, inputs, units, pick.size("outputs", WIDTHS)


def constant_names(pick: Picker, p: LstmParams | QLstmParams) -> list[str]:
    groups = [INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES]
    groups += [PEEPHOLE_WEIGHTS] * p.peephole_enabled + [NORM_WEIGHTS] * p.layer_norm_enabled
    names = [name for group in groups for gate, name in group.items() if gate != "input" or not p.cifg_enabled]
    if p.projection_enabled:
        names += [PROJECTION_WEIGHTS] + [PROJECTION_BIAS] * pick.chance("projection_bias")
    return names


def clip(pick: Picker, name: str) -> float:
    return pick.one_of(name, CLIPS, HALF_UNCLIPPED)


def scale_factors(pick: Picker, name: str) -> Callable[[int], float]:
    """One draw gives a factor for each tensor. At its simplest they are all 1."""
    stride = pick.integer(name, 0, len(FACTORS) - 1)
    return lambda index: FACTORS[index * stride % len(FACTORS)]


def weight_scale(shape: Shape, gain: float) -> float:
    """Full-range 8-bit weights at this scale give sums whose size doesn't depend on their length."""
    return f32(gain / 128 / sqrt(shape[1] if len(shape) > 1 else 1))


def lstm(pick: Picker, dtype: DType) -> Case:
    activation = pick.one_of("activation_func", tuple(ACTIVATIONS))
    params = LstmParams(activation, clip(pick, "cell_clip"), clip(pick, "projection_clip"), **variant(pick))
    batch, inputs, units, outputs = sizes = draw_sizes(pick, params.projection_enabled)
    scale = 0.0 if dtype in FLOATS else pick.one_of("scale", INT16_SCALES)
    varied = dtype not in FLOATS and not conventional(pick)
    factor = scale_factors(pick, "spread") if varied else lambda _: 1
    narrow = dtype not in FLOATS and pick.chance("8_bit_constants", 4)

    def tensor(index: int, shape: Shape) -> Tensor:
        return Tensor(shape, dtype, (f32(scale * factor(index)),), 0)

    def constant(index: int, shape: Shape) -> Tensor:
        return Tensor(shape, QASYMM_U8, (weight_scale(shape, factor(index)),), 120) if narrow else tensor(index, shape)

    names = constant_names(pick, params)
    constants = {name: constant(index, constant_shape(name, sizes)) for index, name in enumerate(names)}
    x, h, c = tensor(0, (batch, inputs)), tensor(1, (batch, outputs)), tensor(2, (batch, units))
    return LSTM.case([x, h, c], [tensor(index, (1,)) for index in (0, 3, 4, 3)], params, constants)


def with_declared_bias_scales(case: Case) -> Case:
    constants = dict(case.constants)
    for gate, name in (BIASES | {"projection": PROJECTION_BIAS}).items():
        if name in constants:
            constants[name] = Tensor(constants[name].shape, SIGNED32, (f32(bias_scale(case, gate)),), 0)
    return structs.replace(case, constants=constants)


def q_lstm(pick: Picker, dtype: DType) -> Case:
    flags = variant(pick)
    batch, inputs, units, outputs = sizes = draw_sizes(pick, flags["projection_enabled"])

    def int8(name: str, shape: Shape, scales: tuple[float, ...]) -> Tensor:
        offset = pick.one_of(f"{name}.offset", OFFSETS[dtype], (0, 0, 0, 2, 3, 4, 4, 5, 5, 6, 7, 8, 9))
        return Tensor(shape, dtype, (pick.one_of(f"{name}.scale", scales),), offset)

    x, hidden = int8("input0", (batch, inputs), INT8_SCALES), int8("hidden", (batch, outputs), HIDDEN_SCALES)
    y = int8("output", hidden.shape, HIDDEN_SCALES) if flags["projection_enabled"] else hidden
    h = y if conventional(pick) else int8("input1", y.shape, INT8_SCALES)
    c = Tensor((batch, units), QSYMM_S16, (pick.one_of("cell.scale", CELL_SCALES),), 0)
    factor = scale_factors(pick, "spread")
    first = pick.one_of("intermediate_scale", INTERMEDIATE_SCALES) if flags["layer_norm_enabled"] else None
    intermediate = [f32(first * factor(index)) if first else GATE_INPUT_SCALE for index in range(len(GATES))]
    params = structs.replace(
        QLstmParams(clip(pick, "cell_clip"), clip(pick, "projection_clip")),
        **flags,
        **{f"{gate}_intermediate_scale": scale for gate, scale in zip(GATES, intermediate, strict=True)},
        hidden_state_zero_point=hidden.offset,
        hidden_state_scale=hidden.scales[0],
    )

    def constant(index: int, shape: Shape) -> Tensor:
        if len(shape) == 1:
            return Tensor(shape, QSYMM_S16, (f32(2**-15 * factor(index)),), 0)
        return Tensor(shape, QSYMM_S8, (weight_scale(shape, 1.5 * factor(index)),), 0)

    names = constant_names(pick, params)
    constants = {name: constant(index, constant_shape(name, sizes)) for index, name in enumerate(names)}
    return with_declared_bias_scales(Q_LSTM.case([x, h, c], [y, c, y], params, constants))


def quantized_lstm(pick: Picker, dtype: DType) -> Case:
    batch, inputs, units, _ = sizes = draw_sizes(pick, projection=False)
    scale = weight_scale((units, inputs + units), pick.one_of("weight.gain", (2, 1, 3.3, 0.4, 7, 16, 40)))
    offset = pick.one_of("weight.offset", (128, 100, 127, 140, 0, 255), (0, 0, 1, 1, 2, 3, 3, 4, 5))
    constants = {
        name: Tensor(constant_shape(name, sizes), dtype, (scale,), offset) for name in QUANTIZED_LSTM.constants
    }
    x = Tensor((batch, inputs), dtype, DATA_QUANTIZATION[:1], DATA_QUANTIZATION[1])
    c, h = Tensor((batch, units), QSYMM_S16, CELL_QUANTIZATION[:1], 0), x.shaped((batch, units))
    return with_declared_bias_scales(QUANTIZED_LSTM.case([x, c, h], [c, h], constants=constants))


def lstm_data(case: Case, rng: Generator, pattern: str) -> Case:
    """The inputs follow the pattern. The constants are like a trained model's, or every gate would be saturated."""
    inputs = tuple(_state(tensor, rng, pattern) for tensor in case.inputs)
    edges = list(accumulate((tensor.size for tensor in case.constants.values()), initial=0))
    units = rng.uniform(-1, 1, edges[-1])
    if pattern in ("signs", "large"):
        units = np.sign(units)
    placed = zip(case.constants.items(), pairwise(edges), strict=True)
    constants = {name: _trained(tensor, units[start:end]) for (name, tensor), (start, end) in placed}
    return structs.replace(case, inputs=inputs, constants=constants)


def _state(tensor: Tensor, rng: Generator, pattern: str) -> Tensor:
    values = PATTERNS[pattern](rng, tensor)
    if tensor.dtype is QSYMM_S16 and pattern in ("uniform", "positive", "negative"):
        values = np.rint(values * min(1, STATE_REACH / 32768 / tensor.scales[0]))
    return holding(tensor, values)


def _trained(tensor: Tensor, unit: Array) -> Tensor:
    """From values in [-1, 1]."""
    if tensor.dtype in QUANTIZED_8:
        low, high = INTEGER_RANGE[tensor.dtype]
        return tensor.holding(np.rint(unit * 127) + (low + high + 1) // 2)
    real = unit / sqrt(tensor.shape[1]) if tensor.rank > 1 else unit
    return holding(tensor, real if tensor.dtype in FLOATS else np.rint(real / tensor.scales[0]))


OPTIONAL_PARTS = {
    "cifg_enabled": (INPUT_WEIGHTS["input"], RECURRENT_WEIGHTS["input"], BIASES["input"]),
    "peephole_enabled": tuple(PEEPHOLE_WEIGHTS.values()),
    "projection_enabled": (PROJECTION_WEIGHTS, PROJECTION_BIAS),
    "layer_norm_enabled": tuple(NORM_WEIGHTS.values()),
}


def lstm_edits(sizes_of: SizesOf, case: Case) -> Iterator[tuple[str, Case]]:
    """Counts that match in another shape or modulo 2^32, and optional tensors of the right size out of place."""
    for slot in case.slots():
        tensor = slot.get(case)
        if tensor.rank == 2:
            yield f"{slot.name} transposed", slot.put(case, tensor.shaped(tensor.shape[::-1]))
            wrapped = (3, u32(tensor.size * pow(3, -1, 2**32)))
            yield f"{slot.name} count wraps", slot.put(case, tensor.shaped(wrapped))
        if tensor.dtype is QSYMM_S16 and slot.name.startswith("input"):
            per_axis = structs.replace(tensor, scales=tensor.scales * tensor.shape[-1], quant_dim=tensor.rank - 1)
            yield f"{slot.name} has a scale for each column", slot.put(case, per_axis)
    empty = [tuple(x.shaped((0, x.shape[1])) for x in side) for side in (case.inputs, case.outputs)]
    yield "batch of 0", structs.replace(case, inputs=empty[0], outputs=empty[1])
    # A batch that is 2^31 too large hides in a count with an even size, and shows in one with an odd size.
    for parities in ((1, 1, 2, 2), (1, 2, 1, 1)):
        small = _resized(case, parities)
        for slot, x in zip(small.slots(), small.inputs, strict=False):
            yield (
                f"{slot.name}.shape[0] + 2^31, in sizes {parities}",
                slot.put(small, x.shaped((1 + 2**31, x.shape[1]))),
            )
    if "cifg_enabled" in case.params:
        batch, inputs, units, outputs = sizes = sizes_of(case)
        yield from _optional_parts(case, sizes)
        yield "all.shape with one more output", _resized(case, (batch, inputs, units, outputs + 1))


def _resized(case: Case, sizes: Sizes) -> Case:
    batch, inputs, units, outputs = sizes
    tensors = tuple(x.shaped((batch, size)) for x, size in zip(case.inputs, (inputs, outputs, units), strict=True))
    constants = {name: tensor.shaped(constant_shape(name, sizes)) for name, tensor in case.constants.items()}
    return OPERATORS[case.op].infer(structs.replace(case, inputs=tensors, constants=constants))


def _optional_parts(case: Case, sizes: Sizes) -> Iterator[tuple[str, Case]]:
    """Each optional part, on and off, with every subset of its tensors."""
    for param, names in OPTIONAL_PARTS.items():
        others = {name: tensor for name, tensor in case.constants.items() if name not in names}
        fitting = {name: case.constants.get(name) or _fitting(case, name, sizes) for name in names}
        for value, count in product((False, True), range(len(names) + 1)):
            switched = case.with_params(**{param: value})
            for given in combinations(names, count):
                edited = structs.replace(switched, constants=others | {name: fitting[name] for name in given})
                yield f"params.{param} = {value} with {', '.join(given) or 'no tensor'}", edited


def _fitting(case: Case, name: str, sizes: Sizes) -> Tensor:
    like = case.constants[BIASES["cell"] if name.endswith("bias") else INPUT_WEIGHTS["cell"]]
    if name in (*PEEPHOLE_WEIGHTS.values(), *NORM_WEIGHTS.values()):
        like = case.inputs[2]  # They have the cell state's type.
    return like.shaped(constant_shape(name, sizes))


def scratch_edits(case: Case) -> Iterator[tuple[str, Case]]:
    yield from lstm_edits(lstm_sizes, case)
    batch, inputs, units, outputs = lstm_sizes(case)
    wide = _resized(case, (batch, inputs, units + 2**31, outputs))
    yield "scratch size wraps", wide.map(lambda tensor: tensor.shaped(tuple(map(u32, tensor.shape))))


def hidden_state_edits(case: Case) -> Iterator[tuple[str, Case]]:
    yield from lstm_edits(q_lstm_sizes, case)
    p: QLstmParams = case.params
    for factor, step in product((2, 0.5), (1, -1)):
        other = case.with_params(
            hidden_state_scale=p.hidden_state_scale * factor, hidden_state_zero_point=p.hidden_state_zero_point + step
        )
        yield f"hidden scale times {factor}, and zero point {step:+}", other


def fixed_quantization_edits(case: Case) -> Iterator[tuple[str, Case]]:
    """The contract only wants each state to keep its quantization."""
    yield from lstm_edits(quantized_lstm_sizes, case)
    yield "8-bit offsets all 127", case.map(lambda t: structs.replace(t, offset=127) if t.dtype is QASYMM_U8 else t)
    yield "cell scales both 1", case.map(lambda t: structs.replace(t, scales=(1.0,)) if t.dtype is QSYMM_S16 else t)
    # The other weights are compared with the first only if it has one scale, and the biases' scales follow its own.
    leading = (INPUT_WEIGHTS["input"], *BIASES.values())
    for label, step in (("alike", 0), ("all different", 1)):
        constants = {
            name: structs.replace(x, scales=x.scales * 2)
            if name in leading
            else structs.replace(x, offset=(x.offset + step * index) % 256)
            for index, (name, x) in enumerate(case.constants.items())
        }
        yield (
            f"constants.scales two for the first weight, the others {label}",
            structs.replace(case, constants=constants),
        )


FAMILY = [
    OpStrategy(LSTM, lstm, lstm_data, scratch_edits),
    OpStrategy(Q_LSTM, q_lstm, lstm_data, hidden_state_edits),
    OpStrategy(QUANTIZED_LSTM, quantized_lstm, lstm_data, fixed_quantization_edits),
]
