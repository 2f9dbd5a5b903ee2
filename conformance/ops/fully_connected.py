"""FullyConnected."""

from math import prod

from ..case import BIAS, INPUT, OUTPUT, WEIGHT, Case, Params
from ..checks import counts, dtype_in, present, rank
from ..dtypes import FLOATS, QSYMM_S16, QUANTIZED_8, USUAL_DTYPES
from ..operator import Operator
from ..rules import rule, when
from .weighted_sum import Layer, kernel_of
from .weights import (
    LONG_SUM,
    WEIGHT_FEATURES,
    bias_dtype,
    bias_enabled,
    bias_per_filter,
    bias_present,
    bias_quantization,
    output_dtype_or_widened,
)


class FullyConnectedParams(Params, frozen=True):
    bias_enabled: bool = False
    transpose_weight_matrix: bool = False


def _unit_axis(case: Case) -> int:
    return 0 if case.params.transpose_weight_matrix else 1


def _units(case: Case) -> int:
    return case.constants["weight"].shape[_unit_axis(case)]


def _terms(case: Case) -> int:
    return prod(case.inputs[0].shape[1:])


@rule("weight.dtype")
def usable_weight(case: Case) -> str | None:
    """The weight has the input's type, or any 8-bit type if the input is quantized."""
    given, found = case.inputs[0].dtype, case.constants["weight"].dtype
    fits = found is given or (given not in FLOATS and found in QUANTIZED_8)
    return None if fits else f"weight is {found} for a {given} input"


@rule("weight.depth")
def weight_per_element(case: Case) -> str | None:
    """Each unit has one weight for each element of a batch of the input."""
    found = case.constants["weight"].shape[1 - _unit_axis(case)]
    return None if found == _terms(case) else f"a unit has {found} weights, but a batch has {_terms(case)} elements"


def fully_connected_layer(case: Case) -> Layer:
    axis, weight = _unit_axis(case), case.constants["weight"]
    return Layer(
        filters=lambda values: values.swapaxes(0, axis),
        dot=lambda x, filters: x.reshape(len(x), -1) @ filters.T,
        terms=_terms(case),
        channel_axis=-1,
        scales_follow_channels=len(weight.scales) == 1 or weight.quant_dim == axis,
    )


FULLY_CONNECTED = Operator(
    "FullyConnected",
    params=FullyConnectedParams,
    constants=["weight", "bias"],
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank(OUTPUT, 2),
        rank(INPUT, 2, 4),
        present(WEIGHT),
        rank(WEIGHT, 2),  # Its type and per-axis fields are never checked.
        when(bias_enabled, bias_present, bias_quantization(), bias_dtype(), rank(BIAS, 1)),
        dtype_in(INPUT, USUAL_DTYPES),
        output_dtype_or_widened(),
    ],
    well_formed=[usable_weight, weight_per_element, bias_per_filter(_units)],
    shapes=lambda case: [(case.inputs[0].shape[0], _units(case))],
    kernel=kernel_of(fully_connected_layer),
    features={
        **WEIGHT_FEATURES,
        "batches": lambda case: case.inputs[0].shape[0] > 1,
        "long-sum": lambda case: _terms(case) > LONG_SUM,
        "16-bit-weights": lambda case: case.constants["weight"].dtype is QSYMM_S16,
    },
)
