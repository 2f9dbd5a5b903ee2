"""Running the golden kernels on a well-formed case that has its data."""

from functools import cache
from typing import Any

import numpy as np

from .arithmetic import Accuracy, Arithmetic, Estimate
from .bounds import Allowed, hull, interval, nearest
from .case import Case
from .dtypes import FLOAT16, FLOATS, Array
from .errors import UsageError
from .ops import OPERATORS

DEFAULT_ACCURACY = Accuracy()
_arithmetic = cache(Arithmetic)


def _in_half(case: Case, accuracy: Accuracy) -> bool:
    return accuracy.accumulator == "Float16" and any(tensor.dtype is FLOAT16 for tensor in case.tensors)


def _run(case: Case, num: Arithmetic) -> list[Estimate]:
    kernel = OPERATORS[case.op].kernel
    if kernel is None:
        raise UsageError(f"{case.op} is validate-only: it computes nothing")
    return kernel(case, num)


@np.errstate(all="ignore")
def estimate(case: Case, accuracy: Accuracy = DEFAULT_ACCURACY) -> list[Estimate]:
    """Each output in float64, before any rounding to its type."""
    return _run(case, _arithmetic(np.float64, accuracy, _in_half(case, accuracy)))


@np.errstate(all="ignore")
def allowed(
    case: Case, accuracy: Accuracy = DEFAULT_ACCURACY, estimates: list[Estimate] | None = None
) -> list[Allowed]:
    """The interval of right answers for each element of each output. Pass `estimates` if they are at hand."""
    half = _in_half(case, accuracy)
    num = _arithmetic(np.float64, accuracy, half)
    estimates = estimates or _run(case, num)
    intervals = [interval(each, output, num) for each, output in zip(estimates, case.outputs, strict=True)]
    if accuracy.flush_to_zero and estimates[0].flushes and has_subnormals(case, num.smallest_normal):
        flushed = _run(case, _arithmetic(np.float64, accuracy, half, flush=True))
        return [hull(a, interval(b, y, num)) for a, b, y in zip(intervals, flushed, case.outputs, strict=True)]
    return intervals


@np.errstate(all="ignore")
def compute(
    case: Case, accuracy: Accuracy = DEFAULT_ACCURACY, precision: type[np.floating[Any]] = np.float32
) -> list[Array]:
    """One right answer: the stored values of each output."""
    estimates = _run(case, _arithmetic(precision, accuracy, False))
    return [nearest(each, output) for each, output in zip(estimates, case.outputs, strict=True)]


def has_subnormals(case: Case, smallest_normal: float) -> bool:
    floats = [tensor.stored for tensor in case.operands if tensor.dtype in FLOATS]
    if not floats:
        return False
    sizes = abs(np.concatenate(floats, axis=None, dtype=np.float32))
    return bool(np.count_nonzero(sizes[sizes < smallest_normal]))
