"""Reading the outputs in an implementation's answer, and judging them."""

import msgspec
from msgspec import Struct

from ..conformance.bounds import Allowed
from ..conformance.codec import TensorRecord, tensor_of
from ..conformance.compare import Comparison, Mismatch, compare, misdescribed, unjudged
from ..conformance.errors import UsageError
from ..conformance.tensor import Tensor
from ..impl.protocol import Answer
from .trial import Failure, Trial, clipped

_decode_outputs = msgspec.json.Decoder(list[TensorRecord]).decode


class Described(Struct):
    shape: list[int]
    dtype: str


def variants(answer: Answer) -> list[Answer]:
    """An answer for each variant that gave outputs of its own."""
    others = (answer.others or {}).items()
    return [answer, *(Answer(answer.id, "ok", outputs=outputs, variant=variant) for variant, outputs in others)]


def _results(answer: Answer) -> list[Tensor]:
    return [tensor_of(record) for record in _decode_outputs(answer.outputs)]


def compared(trial: Trial, answer: Answer) -> Comparison | Failure:
    outputs, allowed = trial.case.outputs, trial.expected.allowed
    try:
        results = _results(answer)
    except (msgspec.DecodeError, UsageError, UnicodeError) as error:
        mismatch = _misdescribed(outputs, answer)
        return (
            Comparison(mismatch)
            if mismatch
            else Failure(trial, "error", "malformed", f"its outputs can't be read: {error}")
        )
    for index, (result, bounds) in enumerate(zip(results, allowed, strict=False)):
        if result.data is None and not unjudged(result, bounds).all():
            return Failure(trial, "error", "malformed", f"output{index} came back without data")
    return compare(outputs, allowed, results)


def _misdescribed(outputs: tuple[Tensor, ...], answer: Answer) -> Mismatch | None:
    """A result with a shape or a type that no tensor can have, such as rank 0 or float64."""
    try:
        results = msgspec.json.decode(answer.outputs, type=list[Described])
    except (msgspec.DecodeError, UnicodeError):
        return None
    return misdescribed(outputs, [(tuple(result.shape), clipped(result.dtype)) for result in results])


def differ(allowed: list[Allowed], first: Answer, second: Answer) -> bool:
    if first.outputs == second.outputs:
        return False
    for bounds, a, b in zip(allowed, _results(first), _results(second), strict=True):
        if a.data is not None and b.data is not None:
            x, y = a.stored.astype(bounds.low.dtype), b.stored.astype(bounds.low.dtype)
            if ((x != y) & ((x == x) | (y == y)) & ~unjudged(a, bounds)).any():
                return True
    return False
