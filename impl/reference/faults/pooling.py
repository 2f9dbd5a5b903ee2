"""Faults of Pooling2d."""

import numpy as np
from msgspec import structs

from ....conformance.case import INPUT, Case
from ....conformance.dtypes import ASYMMETRIC, FLOATS, QASYMM_U8, Array
from ....conformance.ops.pooling import pool_count, pool_windows
from ..fault import Run, encoded, exact, fault


def _counts_padding(case: Case) -> bool:
    return case.params.pool_type == "Average" and case.params.padding_method == "IgnoreValue"


@fault("Pooling2d")
def pool_overhang_counted(case: Case, run: Run) -> list[Array]:
    """With counted padding, a window that overhangs it is divided by the whole pool area."""
    if not _counts_padding(case):
        return run(case)
    bottom, right = (
        axis.after + max((pool_count(axis, case.params.output_shape_rounding) - 1) * axis.stride - axis.slack, 0)
        for axis in pool_windows(case)
    )
    return run(case.with_params(pad_bottom=bottom, pad_right=right))


@fault("Pooling2d")
def pool_pads_with_stored_zero(case: Case, run: Run) -> list[Array]:
    """Counted padding enters a quantized average as a stored 0 rather than the zero point."""
    x = case.inputs[0]
    if not _counts_padding(case) or x.dtype not in ASYMMETRIC:
        return run(case)
    mean = exact(INPUT.put(case, structs.replace(x, offset=0)))
    return [encoded(mean - x.offset * x.scales[0], case.outputs[0])]


@fault("Pooling2d")
def pool_maximum_from_zero(case: Case, run: Run) -> list[Array]:
    """A float maximum starts from 0."""
    (y,) = run(case)
    if case.params.pool_type == "Max" and case.inputs[0].dtype in FLOATS:
        y[y < 0] = 0
    return [y]


@fault("Pooling2d")
def pool_sum_in_16_bits(case: Case, run: Run) -> list[Array]:
    """An unsigned 8-bit average adds in 16 bits, which a window of over 257 elements overflows."""
    x, p = case.inputs[0], case.params
    if p.pool_type != "Average" or x.dtype is not QASYMM_U8:
        return run(case)
    mean = exact(case)
    wrap = 2**16 * x.scales[0] / (p.pool_height * p.pool_width)
    lost = np.maximum((mean + x.offset * x.scales[0]) // wrap, 0) * wrap
    return [encoded(mean - lost, case.outputs[0])]
