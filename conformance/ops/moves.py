"""What the operators that only move data share."""

from collections.abc import Callable

from ..arithmetic import Arithmetic, Estimate
from ..case import Case
from ..dtypes import BOOLEAN, FLOATS, QUANTIZED, SIGNED32, USUAL_DTYPES, Array
from ..operator import Kernel
from ..rules import Rule
from ..tensor import MAX_RANK, Shape, Tensor
from .decoding import offset_magnitude

MOVABLE_DTYPES = USUAL_DTYPES | {SIGNED32, BOOLEAN}

# Rearranges the first input's values into the output's.
Move = Callable[[Case, Array], Array]


def copying(move: Move) -> Kernel:
    """A kernel that copies stored values, whatever quantization the output declares."""
    return lambda case, num: [Estimate.stored(move(case, case.inputs[0].stored))]


def requantizing(move: Move) -> Kernel:
    """A kernel that decodes, moves, and encodes with the output's quantization."""
    return lambda case, num: [encoded(move(case, decoded(case.inputs[0], num)), num, case.inputs[0])]


def decoded(tensor: Tensor, num: Arithmetic) -> Array:
    """What to move and then hand to `encoded`. Floats have nothing to decode, so they stay as they are stored."""
    return tensor.stored if tensor.dtype in FLOATS else num.real(tensor)


def encoded(values: Array, num: Arithmetic, *sources: Tensor) -> Estimate:
    if sources[0].dtype in FLOATS:
        return Estimate.stored(values)
    if sources[0].dtype not in QUANTIZED:
        return Estimate.moved(values)

    def error() -> float:
        # A kernel may fold the offset into `q * gain + shift`, whose terms round before they cancel.
        return 4 * num.roundoff * max(map(offset_magnitude, sources))

    return Estimate(values, error, sources=sources, flushes=False)


def box(origin: Shape, shape: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(origin, shape, strict=True))


def length_is(param: str, expected: Callable[[Case], int], what: str) -> Rule:
    def check(case: Case) -> str | None:
        found, wanted = len(getattr(case.params, param)), expected(case)
        return None if found == wanted else f"{param} has {found} entries, but {what} is {wanted}"

    return Rule(f"{param}.length", f"The length of {param} is {what}.", check)


def one_for_each_axis(param: str) -> Rule:
    return length_is(param, input_rank, "input0's rank")


def constructible(param: str) -> Rule:
    """A descriptor can't hold a longer shape or permutation."""

    def check(case: Case) -> str | None:
        found = len(getattr(case.params, param))
        return None if found <= MAX_RANK else f"{param} has {found} entries, above {MAX_RANK}"

    return Rule(f"{param}.max_length", f"{param} has {MAX_RANK} entries or fewer.", check)


def input_rank(case: Case) -> int:
    return len(case.inputs[0].shape)
