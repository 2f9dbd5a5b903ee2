"""Constant, Fill and Rank: outputs that come from the description of a case rather than its inputs' values."""

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params, constant_slot
from ..checks import counts, dtype_in, present, rank, same_dtype, same_shape, shape_is
from ..dtypes import FLOATS, QSYMM_S8, SIGNED32, USUAL_DTYPES
from ..operator import OUTPUT_SHAPES, Operator
from ..rules import on_data, rule

LAYER_OUTPUT = constant_slot("layer_output")
CONSTANT_DTYPES = USUAL_DTYPES | {QSYMM_S8, SIGNED32}
FILL_DTYPES = FLOATS | {SIGNED32}


class FillParams(Params, frozen=True):
    value: float = 0.0


def constant(case: Case, num: Arithmetic) -> list[Estimate]:
    """An implementation that flushes subnormals may do so as it loads a constant."""
    tensor = LAYER_OUTPUT.get(case)
    values = tensor.stored
    if tensor.dtype in FLOATS and num.accuracy.flush_to_zero:
        tiny = abs(values.astype(np.float32)) < num.smallest_normal
        return [Estimate(values, alternatives=[np.where(tiny, 0, values)], is_stored=True, flushes=False)]
    return [Estimate.stored(values)]


CONSTANT = Operator(
    "Constant",
    constants=[LAYER_OUTPUT.name],
    dtypes=CONSTANT_DTYPES,
    subject=OUTPUT,
    contract=[
        counts(inputs=0, outputs=1),
        present(LAYER_OUTPUT),
        same_shape(LAYER_OUTPUT, OUTPUT),
        dtype_in(OUTPUT, CONSTANT_DTYPES),
    ],
    well_formed=same_dtype(LAYER_OUTPUT, OUTPUT),
    implied=OUTPUT_SHAPES,
    shapes=lambda case: [LAYER_OUTPUT.get(case).shape],
    kernel=constant,
)


@rule("input0.holds_shape")
def holds_output_shape(case: Case) -> str | None:
    """input0's values are output0's shape."""
    if case.inputs[0].data is None:
        return None
    given, shape = case.inputs[0].stored.tolist(), list(case.outputs[0].shape)
    return None if given == shape else f"input0 holds {given}, but output0 has shape {shape}"


def fill(case: Case, num: Arithmetic) -> list[Estimate]:
    return [Estimate.moved(np.full(case.outputs[0].shape, case.params.value, num.precision))]


FILL = Operator(
    "Fill",
    params=FillParams,
    dtypes=FILL_DTYPES,
    subject=OUTPUT,
    contract=[counts(inputs=1, outputs=1), rank(INPUT, 1), dtype_in(OUTPUT, FILL_DTYPES)],
    well_formed=[
        dtype_in(INPUT, {SIGNED32}),
        shape_is(INPUT, lambda case: (case.outputs[0].rank,), "one for each axis of output0"),
        on_data(holds_output_shape),
    ],
    kernel=fill,
    features={
        "nonzero-value": lambda case: case.params.value != 0,
        "negative-value": lambda case: case.params.value < 0,
        "fractional-value": lambda case: case.params.value % 1 > 0,
        "large-value": lambda case: abs(case.params.value) > 2048,
    },
)

RANK = Operator(
    "Rank",
    dtypes=CONSTANT_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank(OUTPUT, 1),
        shape_is(OUTPUT, lambda _: (1,), "that of one number"),
        dtype_in(INPUT, CONSTANT_DTYPES),
        dtype_in(OUTPUT, {SIGNED32}),
    ],
    implied=OUTPUT_SHAPES,
    shapes=lambda _: [(1,)],
    kernel=lambda case, num: [Estimate.stored(np.array([case.inputs[0].rank]))],
    features={"unit-axis": lambda case: case.inputs[0].rank > 1 and 1 in case.inputs[0].shape},
)
