"""The record that tells the generic code how to generate one operator."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from numpy.random import Generator

from ..conformance.case import Case
from ..conformance.dtypes import DType
from ..conformance.operator import Operator
from .data import fill
from .picker import Picker


class OpStrategy(Struct, frozen=True):
    op: Operator
    # One well-formed case of this dtype, without data. It never filters, whatever the picker answers.
    build: Callable[[Picker, DType], Case]
    # Gives the operands data in a named pattern. Override it where values have a domain, such as indices.
    data: Callable[[Case, Generator, str], Case] = fill
    # Near-misses that follow from the operator's own arithmetic, which generic edits can't know. Each has a label.
    edits: Callable[[Case], Iterable[tuple[str, Case]]] | None = None
    # Whether each mode is a kernel of its own, which meets too few bases for NaN and infinity to wait their turn.
    always_non_finite: bool = False
