"""Operators on two inputs that give Booleans."""

from functools import partial

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ...conformance.case import Case
from ...conformance.dtypes import BOOLEAN, DType
from ...conformance.operator import Operator
from ...conformance.ops.comparison import COMPARISON, EQUAL, GREATER, LOGICAL_BINARY
from ...conformance.tensor import Tensor
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import inputs_alike, output_for
from .binary import broadcast_pair, close_pairs


def relation(op: Operator, pick: Picker, dtype: DType) -> Case:
    params = op.params(**{name: pick.mode(name, values) for name, values in op.modes.items()})
    return op.case(inputs_alike(pick, dtype, broadcast_pair(pick)), [output_for(pick, BOOLEAN)], params)


def truth_values(case: Case, rng: Generator, pattern: str) -> Case:
    """Any byte but 0 is true, and the large pattern has them all."""
    top = 255 if pattern == "large" else 1

    def filled(x: Tensor) -> Tensor:
        return x.holding(np.maximum(np.ceil((rng.random(x.size) * 2 - 1) * top), 0))

    return structs.replace(case, inputs=tuple(map(filled, case.inputs)))


FAMILY = [
    OpStrategy(COMPARISON, partial(relation, COMPARISON), close_pairs, always_non_finite=True),
    *(OpStrategy(op, partial(relation, op), close_pairs) for op in (EQUAL, GREATER)),
    OpStrategy(LOGICAL_BINARY, partial(relation, LOGICAL_BINARY), truth_values),
]
