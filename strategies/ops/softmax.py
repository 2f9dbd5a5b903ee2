"""Softmax and LogSoftmax."""

from functools import partial

from ...conformance.case import Case
from ...conformance.dtypes import DType
from ...conformance.operator import Operator
from ...conformance.ops.softmax import LOG_SOFTMAX, SOFTMAX, SoftmaxParams
from ...conformance.scalars import f32
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_for, tensor, unit_range

BETAS = tuple(map(f32, (1, 2, 0.5, 0.1, 1.7, 10, 1e-3, 0, -1, -0.6)))
LONG_ROWS = (257, 600, 1001, 1025, 2050)


def softmax(op: Operator, pick: Picker, dtype: DType) -> Case:
    shape = list(pick.shape())
    rank = len(shape)
    # Counted from the end, so that the choice keeps its meaning when shrinking drops leading axes.
    axis = -1 - pick.integer("axis", 0, rank - 1, among=(0,) * rank + tuple(range(rank)))
    if pick.chance("long_row", 10):
        shape = [min(shape[0], 2)] + [1] * (rank - 1)
        shape[axis] = pick.size("row", LONG_ROWS)
    beta = pick.one_of("beta", BETAS, among=(0,) * 8 + tuple(range(len(BETAS))))
    params = SoftmaxParams(beta, axis + rank if pick.chance("axis_from_start", 3) else axis)
    x = tensor(pick, "input0", dtype, tuple(shape))
    return op.case([x], [output_for(pick, dtype, unit_range(dtype, signed=False))], params)


FAMILY = [OpStrategy(op, partial(softmax, op)) for op in (SOFTMAX, LOG_SOFTMAX)]
