"""Softmax and LogSoftmax."""

from math import log

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import axis_in_range, counts, dtype_in, finite, same_dtype, same_shape
from ..dtypes import FLOATS, USUAL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, QUANTIZATION, Operator, input_shape
from ..rules import Condition
from ..scalars import I32
from .unary import EXP_REACH, RANGE_FEATURES


class SoftmaxParams(Params, frozen=True):
    beta: float = 1.0
    axis: I32 = -1


class Rows:
    """What both kernels need: beta * x less the greatest of its row, and the exponentials of that."""

    def __init__(self, case: Case, num: Arithmetic) -> None:
        self.num = num
        self.beta, self.axis = case.params.beta, case.params.axis
        self.x = num.real(case.inputs[0])
        self.peak = (np.minimum if self.beta < 0 else np.maximum).reduce(self.x, self.axis, keepdims=True)
        self.shifted = (self.x - self.peak) * self.beta
        self.powers = np.exp(self.shifted)
        self.total = np.add.reduce(self.powers, self.axis, keepdims=True)

    def roundings(self, rounds_logits: bool) -> Array | float:
        """
        The roundoffs that the logarithm of each result may be off by, besides those that grow with its own shift.

        They are those of two exponentials and a division, of the sum, and of the shifts within the sum, whose
        weighted mean is at most log(n). A logit that is rounded before the shift adds an error of the peak's size.
        """
        count = self.x.shape[self.axis]
        roundings = 32 + count + 6 * log(count)
        return roundings + abs(self.peak) * (4 * abs(self.beta)) if rounds_logits else roundings

    def undefined(self) -> Array:
        """Rows in which infinities cancel, or in which scaling before or after the shift may overflow."""
        rows = np.isnan(self.total) & ~np.isnan(self.peak)
        if self.beta == 1:
            return rows
        largest = np.maximum.reduce(abs(self.x), self.axis, keepdims=True, initial=0, where=np.isfinite(self.x))
        return rows | (largest * max(abs(self.beta), 2) > self.num.largest)


def softmax(case: Case, num: Arithmetic) -> list[Estimate]:
    rows = Rows(case, num)
    value = rows.powers / rows.total

    def error() -> Array:
        shared = rows.roundings(rounds_logits=rows.beta != 1 or case.inputs[0].dtype not in FLOATS)
        roundings = shared - 6 * np.maximum(rows.shifted, -EXP_REACH)
        return value * np.expm1(roundings * num.roundoff) + num.underflow

    return [Estimate(value, error, free=rows.undefined, clamp=(0, 1))]


def log_softmax(case: Case, num: Arithmetic) -> list[Estimate]:
    rows = Rows(case, num)
    value = rows.shifted - np.log(rows.total)

    def error() -> Array:
        # x - (peak + log(total)) rounds at the peak's size, whatever beta is.
        return (rows.roundings(rounds_logits=True) - 6 * value) * num.roundoff

    return [Estimate(value, error, free=rows.undefined)]


SOFTMAX_FEATURES: dict[str, Condition] = {
    "inner-axis": lambda case: case.params.axis not in (-1, case.inputs[0].rank - 1),
    "axis-from-start": lambda case: case.params.axis >= 0,
    "beta": lambda case: case.params.beta != 1,
    "beta-not-positive": lambda case: case.params.beta <= 0,
    "long-row": lambda case: case.inputs[0].shape[case.params.axis] > 256,
}

SOFTMAX = Operator(
    "Softmax",
    params=SoftmaxParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
        same_shape(INPUT, OUTPUT),
    ],
    well_formed=[axis_in_range, finite("beta")],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=softmax,
    features={**SOFTMAX_FEATURES, "wide-input-range": RANGE_FEATURES["wide-input-range"]},
)

LOG_SOFTMAX = Operator(
    "LogSoftmax",
    params=SoftmaxParams,
    dtypes=FLOATS,
    contract=[
        counts(inputs=1, outputs=1),
        same_shape(INPUT, OUTPUT),
        dtype_in(INPUT, FLOATS),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=[axis_in_range, finite("beta")],
    implied=OUTPUT_SHAPES + QUANTIZATION,
    shapes=input_shape,
    kernel=log_softmax,
    features=SOFTMAX_FEATURES,
)
