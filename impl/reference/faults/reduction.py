"""Faults of Mean, Reduce and ArgMinMax."""

import numpy as np
from msgspec import structs

from ....conformance.case import INPUT, OUTPUT, Case
from ....conformance.dtypes import FLOATS, QUANTIZED, SIGNED32, SIGNED64, Array
from ....conformance.ops.reduction import reduced_axes, searched_axis, term_count
from ..fault import Run, fault


@fault("Mean", "Reduce")
def reduce_block_tail(case: Case, run: Run) -> list[Array]:
    """A long axis is reduced in blocks of 128, and what is left over is read as zero."""
    x, axis = case.inputs[0], max(reduced_axes(case))
    values = x.array
    values.swapaxes(0, axis)[x.shape[axis] // 128 * 128 or x.shape[axis] :] = x.offset
    return run(INPUT.put(case, x.holding(values)))


@fault("Mean")
def mean_keeps_input_scale(case: Case, run: Run) -> list[Array]:
    """The stored values are averaged and not rescaled."""
    return run(OUTPUT.put(case, structs.replace(case.outputs[0], scales=case.inputs[0].scales)))


@fault("Reduce")
def reduce_max_from_zero(case: Case, run: Run) -> list[Array]:
    """A float maximum starts from the smallest positive number, not from the lowest."""
    (y,) = run(case)
    if case.params.reduce_operation == "Max" and case.inputs[0].dtype in FLOATS:
        y[y < 0] = 0
    return [y]


@fault("Reduce")
def reduce_mean_floors(case: Case, run: Run) -> list[Array]:
    """A Signed32 mean rounds down, not toward zero."""
    if case.params.reduce_operation != "Mean" or case.inputs[0].dtype is not SIGNED32:
        return run(case)
    return [run(case.with_params(reduce_operation="Sum"))[0] // term_count(case)]


@fault("Reduce")
def reduce_sum_keeps_offset(case: Case, run: Run) -> list[Array]:
    """A quantized sum never takes off the input's zero point."""
    x = case.inputs[0]
    if case.params.reduce_operation != "Sum" or x.dtype not in QUANTIZED:
        return run(case)
    return run(INPUT.put(case, structs.replace(x, offset=0)))


@fault("ArgMinMax")
def arg_last_tie(case: Case, run: Run) -> list[Array]:
    """The last of equal elements wins."""
    x, axis = case.inputs[0], searched_axis(case)
    return [x.shape[axis] - 1 - run(INPUT.put(case, x.holding(np.flip(x.stored, axis))))[0]]


@fault("ArgMinMax")
def arg_through_float32(case: Case, run: Run) -> list[Array]:
    """Integers are compared as float32, so those above 2^24 lose their low bits."""
    x = case.inputs[0]
    if x.dtype not in (SIGNED32, SIGNED64):
        return run(case)
    return run(INPUT.put(case, x.holding(x.stored.astype(np.float32).astype(np.int64))))


@fault("ArgMinMax")
def arg_byte_index(case: Case, run: Run) -> list[Array]:
    """The index is kept in 8 bits."""
    return [run(case)[0] % 256]
