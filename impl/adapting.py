"""What the bundled Python adapters share."""

from collections.abc import Mapping
from typing import TypeVar

from ..conformance.case import Case
from ..conformance.contracts import ill_formed
from ..conformance.errors import UsageError, unknown
from ..conformance.ops import OPERATORS
from . import Rejected, Unsupported

T = TypeVar("T")
# Robustness cases and users' files can describe far more than a machine holds.
MAX_OUTPUT_ELEMENTS = 1 << 28


def require_runnable(case: Case) -> None:
    if OPERATORS[case.op].kernel is None:
        raise Unsupported(f"{case.op} computes nothing")
    if broken := ill_formed(case):
        raise Rejected(f"{broken[0].name}: {broken[1]}")
    if any(tensor.data is None for tensor in case.operands):
        raise Rejected("an input or constant has no data")
    if any(tensor.size > MAX_OUTPUT_ELEMENTS for tensor in case.outputs):
        raise Unsupported(f"an output has over {MAX_OUTPUT_ELEMENTS} elements")


def chosen(option: str, value: str, choices: Mapping[str, T]) -> T:
    """What an option's value stands for, in any letter case."""
    for name, choice in choices.items():
        if name.lower() == value.lower():
            return choice
    raise unknown(option, value, choices)


def not_installed(error: ImportError, extra: str) -> UsageError:
    return UsageError(f'{error}. In a clone of nnconform, install it with: pip install ".[{extra}]"')
