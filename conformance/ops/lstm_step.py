"""One time step of an LSTM: the equations that Lstm, QLstm and QuantizedLstm share."""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import Case
from ..dtypes import Array
from .lstm_algebra import Formats, Intervals, Values, sigmoid
from .lstm_rules import (
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLE_WEIGHTS,
    PROJECTION_BIAS,
    PROJECTION_WEIGHTS,
    RECURRENT_WEIGHTS,
    gates_of,
)

# The gates lie in the order input, forget, cell, output. With CIFG the first is left out.
INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = np.s_[:, :1], np.s_[:, -3:-2], np.s_[:, -2:-1], np.s_[:, -1:]


class Operands(NamedTuple):
    """Real values. The vectors are [1, gates, 1, units], so that they broadcast over the batch."""

    data: Array  # The input and the last output, side by side.
    cell: Array
    weights: Array  # [gates, data's size, units]
    bias: Array
    peephole: Array | None = None
    norm: Array | None = None
    projection: Array | None = None  # [units, outputs]
    projection_bias: Array | None = None


class Settings(NamedTuple):
    activation: Callable[[Array], Array] = np.tanh
    cell_limit: float = inf
    projection_limit: float = inf
    # The scale and zero point of the 8 bits to which the projection's input is rounded.
    hidden: tuple[float, int] | None = None


def clip_limit(threshold: float) -> float:
    return threshold if threshold > 0 else inf


def decode(case: Case, num: Arithmetic, bias: Callable[[str], Array], recurrent_first: bool = False) -> Operands:
    """`bias` gives the real bias of a gate, or of "projection". The inputs are x, h and c."""
    constants, gates = case.constants, gates_of(case)
    x, h, c = map(num.real, case.inputs)

    def stacked(names: dict[str, str]) -> Array:
        return np.array([num.real(constants[names[g]]) if g in names else np.zeros(c.shape[1], c.dtype) for g in gates])

    halves = [stacked(INPUT_WEIGHTS), stacked(RECURRENT_WEIGHTS)]
    return Operands(
        data=np.concatenate([x, h], 1)[None, None],
        cell=c[None, None],
        weights=np.concatenate(halves[::-1] if recurrent_first else halves, 2).swapaxes(1, 2),
        bias=np.array([bias(gate) for gate in gates])[None, :, None],
        peephole=stacked(PEEPHOLE_WEIGHTS)[None, :, None] if PEEPHOLE_WEIGHTS["output"] in constants else None,
        norm=stacked(NORM_WEIGHTS)[None, :, None] if NORM_WEIGHTS["output"] in constants else None,
        projection=num.real(constants[PROJECTION_WEIGHTS]).T if PROJECTION_WEIGHTS in constants else None,
        projection_bias=bias("projection")[None, None, None] if PROJECTION_BIAS in constants else None,
    )


def _clip(values: Array, limit: float) -> Array:
    return values if limit == inf else np.minimum(np.maximum(values, -limit), limit)


def _gate_inputs(m: Values, given: Operands, cell: Array) -> Array:
    addends = [] if given.peephole is None else [m.product(given.peephole, cell)]
    if given.norm is None:
        return m.affine(given.data, given.weights, [*addends, given.bias], m.formats.sums)
    normalized = m.normalized(m.affine(given.data, given.weights, addends, m.formats.sums))
    scaled = m.product(m.stored(normalized, m.formats.normalized), given.norm)
    return m.stored(m.stored(scaled, m.formats.rescaled) + given.bias, m.formats.rescaled)


def _advance(m: Values, given: Operands, settings: Settings) -> tuple[Array, Array]:
    """The new output and the new cell state."""
    formats = m.formats
    z = _gate_inputs(m, given, given.cell)
    gates = m.activated(sigmoid, z)
    forget, output = gates[FORGET_GATE], gates[OUTPUT_GATE]
    admit = gates[INPUT_GATE] if len(given.weights) == 4 else m.stored(1 - forget[::-1], formats.gates)
    kept = m.stored(m.product(forget, given.cell), formats.cell)
    added = m.stored(m.product(admit, m.activated(settings.activation, z[CELL_GATE])), formats.cell)
    # An integer kernel may truncate its threshold, which costs as much as two roundings.
    cell = m.stored(_clip(kept + added, settings.cell_limit), formats.cell, 1 if formats.cell.top is None else 2)
    if given.peephole is not None:  # The output gate sees the new state.
        output = m.activated(sigmoid, _gate_inputs(m, given, cell)[OUTPUT_GATE])
    hidden = m.stored(m.product(output, m.activated(settings.activation, cell)), formats.gates)
    if given.projection is None:
        return hidden, cell
    if settings.hidden:
        scale, zero_point = settings.hidden
        hidden = m.rounded(hidden / scale).clip(-128 - zero_point, 127 - zero_point) * scale
    addends = [] if given.projection_bias is None else [given.projection_bias]
    return _clip(m.affine(hidden, given.projection, addends, formats.projection), settings.projection_limit), cell


def step(given: Operands, settings: Settings, formats: Formats, num: Arithmetic) -> tuple[Estimate, Estimate]:
    """The new output and the new cell state, for kernels that keep their intermediate values in `formats`."""
    values = _advance(Values(formats), given, settings)

    @cache
    def errors() -> list[Array]:
        intervals = _advance(Intervals(formats, num), given, settings)
        return [abs(ends - value).max(0)[0] for ends, value in zip(intervals, values, strict=True)]

    def estimate(index: int, limit: float) -> Estimate:
        return Estimate(
            values[index][0, 0],
            error=lambda: errors()[index],
            free=lambda: np.isnan(errors()[index]),
            clamp=None if limit == inf else (-limit, limit),
        )

    return estimate(0, inf if given.projection is None else settings.projection_limit), estimate(1, settings.cell_limit)
