"""Operators on two inputs that broadcast."""

from functools import partial

from ...conformance.case import Case
from ...conformance.dtypes import DType
from ...conformance.operator import Operator
from ...conformance.ops.binary import ADDITION
from ...conformance.tensor import Tensor
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_for, tensor


def broadcast_inputs(pick: Picker, dtype: DType) -> list[Tensor]:
    """Equal shapes, an operand of one element, or any mix of axes on which either has size 1."""
    full = pick.shape()
    form = pick.one_of("broadcast", ("none", "input1", "input0", "axes"), among=(0, 0, 1, 2, 3, 3, 3))
    # Counted from the end, so that a choice keeps its meaning when shrinking drops leading axes.
    narrow = [
        pick.one_of(f"narrow{axis}", ("none", "input1", "input0")) if form == "axes" else form
        for axis in range(-len(full), 0)
    ]
    return [
        tensor(pick, name, dtype, tuple(1 if which == name else size for which, size in zip(narrow, full, strict=True)))
        for name in ("input0", "input1")
    ]


def arithmetic(op: Operator, pick: Picker, dtype: DType) -> Case:
    return op.case(broadcast_inputs(pick, dtype), [output_for(pick, dtype)])


FAMILY = [OpStrategy(ADDITION, partial(arithmetic, ADDITION))]
