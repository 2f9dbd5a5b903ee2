"""
One operation of a graph, on the golden kernels.

Every value must be exact: a whole number that float16 holds, or a quantized level that needs no rounding. So there
is one right answer, whatever the precision or order of evaluation, and rounding can't flip a branch.
"""

from functools import cache, lru_cache

import numpy as np

from ..arithmetic import Estimate, scales_along
from ..case import Case, Params
from ..contracts import ill_formed
from ..dtypes import FLOATS, INTEGER_RANGE, QUANTIZED, STORAGE, DType
from ..golden import estimate
from ..ops import OPERATORS
from ..tensor import Shape, Tensor
from .graph import byte_size
from .validity import MAX_BYTES

LARGEST_EXACT = 2048
# These have rules about their inputs' values.
CHECKED_WITH_DATA = ("Fill", "Gather")
Tensors = tuple[Tensor, ...]


class Unrunnable(Exception):
    """The graph has no one right answer on these inputs."""


def checked(case: Case) -> Case:
    """With its outputs' true shapes. It is then well-formed, or empty."""
    inputs = tuple([x.shaped(x.shape) for x in case.inputs])
    constants = tuple([(slot, x.shaped(x.shape)) for slot, x in case.constants.items()])
    return case.with_outputs(_checked_outputs(case.op, inputs, case.outputs, constants, case.params))


def is_empty(case: Case) -> bool:
    return 0 in case.outputs[0].shape and not any(y.size for y in case.outputs)


def exact_results(case: Case) -> list[Tensor]:
    """Of a checked case that isn't empty."""
    if case.op in CHECKED_WITH_DATA:
        _require_well_formed(case)
    elif not case.constants and all(x.shape == (1,) for x in case.inputs):
        return _scalar_results(case.op, case.inputs, case.outputs, case.params)
    return _results(case)


@lru_cache(maxsize=8192)
def _checked_outputs(
    op: str, inputs: Tensors, outputs: Tensors, constants: tuple[tuple[str, Tensor], ...], params: Params
) -> list[Tensor]:
    """Apart from their data, most operations are like some in other graphs."""
    case = Case(op, inputs, outputs, dict(constants), params)
    shaped = [y.shaped(shape) for y, shape in zip(outputs, _shapes(case), strict=True)]
    if not is_empty(case := case.with_outputs(shaped)):
        _require_well_formed(case)
    if any(byte_size(y) > MAX_BYTES for y in shaped):
        raise Unrunnable(f"gives a tensor over the limit of {MAX_BYTES >> 20} MB")
    return shaped


def _require_well_formed(case: Case) -> None:
    if broken := ill_formed(case):
        raise Unrunnable(f"is ill-formed: {broken[1]}")


def _shapes(case: Case) -> list[Shape]:
    shapes = [x.shape for x in case.inputs]
    if case.op == "Concat":
        axis = case.params.concat_axis
        return [(*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])]
    if case.op == "Splitter":
        return list(case.params.view_sizes)
    if len(shapes) == 2 and 0 in shapes[0] + shapes[1]:  # The operators' own rules know no empty tensors.
        return [np.broadcast_shapes(*shapes)]
    return [y.shape for y in OPERATORS[case.op].infer(case).outputs]


@lru_cache(maxsize=1024)
def _scalar_results(op: str, inputs: Tensors, outputs: Tensors, params: Params) -> list[Tensor]:
    """The loops of all graphs count alike."""
    return _results(Case(op, inputs, outputs, {}, params))


def _results(case: Case) -> list[Tensor]:
    return list(map(_exact, estimate(case), case.outputs))


def _exact(result: Estimate, output: Tensor) -> Tensor:
    value = result.value
    if result.is_stored:
        return output.holding(value)
    if result.clamp:
        value = value.clip(*result.clamp)
    if output.dtype in QUANTIZED:
        value = value / scales_along(output) + output.offset
    if not _are_exact(value.ravel().tolist(), output.dtype):
        raise Unrunnable(f"gives a value that needs rounding, or lies beyond {LARGEST_EXACT}")
    return output.holding(value)


def _are_exact(numbers: list[float], dtype: DType) -> bool:
    """In plain Python, which beats NumPy on tensors as small as a graph's."""
    if dtype in FLOATS:
        return _exact_floats(dtype).issuperset(numbers)
    low, high = INTEGER_RANGE[dtype]
    return all(low <= each <= high and not each % 1 for each in set(numbers))


@cache
def _exact_floats(dtype: DType) -> frozenset[float]:
    """Rounded to BFloat16, which holds only some of them, whole numbers are still whole."""
    return frozenset(np.arange(-LARGEST_EXACT, LARGEST_EXACT + 1).astype(STORAGE[dtype]).astype(float).tolist())
