"""An imported model, and what the readers of both formats keep track of."""

import struct
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ...conformance.case import Case
from ...conformance.errors import UsageError, unknown
from ...conformance.scalars import I32_MAX
from ...conformance.tensor import Shape
from .. import Unsupported

MAX_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 2 * MAX_BYTES  # Of all weights, and of what is computed from them.
MAX_ITEMS = 100_000  # Of operators, and of tensors.
MAX_DECLARED_RANK = 32
# What reading raises where a file's fields are missing, or don't fit one another.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)


class Layer(Struct, frozen=True):
    """One case of a model. An operator with a fused activation gives two."""

    name: str
    operator: str  # The format's name for it.
    case: Case  # An operand has data if the file stores it.
    reads: tuple[str, ...]  # The model's value behind each input, whose shape may be another of the same size.
    writes: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.operator})"


class LeftOut(NamedTuple):
    label: str
    reason: str


class Model(Struct):
    path: str
    inputs: list[str] = []
    outputs: list[str] = []
    layers: list[Layer] = []  # In an order in which they can run.
    left_out: list[LeftOut] = []  # The operators that no case can express.
    folded: int = 0  # How many operators only prepare weights or sizes.
    sizes: dict[str, int] = {}  # The value of each symbolic size.

    def distinct(self) -> list[list[Layer]]:
        """The layers, grouped by equal cases."""
        groups: dict[object, list[Layer]] = {}
        for layer in self.layers:
            case = layer.case
            key = (case.op, case.inputs, case.outputs, tuple(case.constants.items()), case.params)
            groups.setdefault(key, []).append(layer)
        return list(groups.values())


class Reading:
    def __init__(self, path: Path, sizes: dict[str, int]) -> None:
        self.path, self.model = path, Model(str(path))
        self._given, self._bytes = sizes, 0

    def size(self, name: str, default: int = 1) -> int:
        """The value of a symbolic size."""
        return self.model.sizes.setdefault(name, self._given.get(name, default))

    def spend(self, count: int) -> None:
        """Call it before unpacking this many bytes."""
        self._bytes += count
        if self._bytes > MAX_UNPACKED_BYTES:
            raise UsageError(f"unpacking its weights takes over the limit of {MAX_UNPACKED_BYTES >> 20} MB")

    def translate(self, name: str, operator: str, layers: Callable[[], list[Layer]]) -> None:
        try:
            self.model.layers += layers()
        except (Unsupported, *MALFORMED) as error:
            reason = str(error) if isinstance(error, Unsupported) else f"its operands or options are malformed: {error}"
            self.model.left_out.append(LeftOut(f"{name} ({operator})", reason[:300]))

    def finished(self) -> Model:
        for name in sorted(self._given.keys() - self.model.sizes.keys()):
            raise unknown("symbolic size", name, self.model.sizes)
        if not self.model.layers and not self.model.left_out:
            raise UsageError("it has no layers")
        return self.model


def within_limit(count: int, what: str) -> int:
    if count > MAX_ITEMS:
        raise UsageError(f"it has {count:,} {what}, over the limit of {MAX_ITEMS:,}")
    return count


def plausible(name: str, shape: Shape) -> Shape:
    if len(shape) > MAX_DECLARED_RANK:
        raise UsageError(f"tensor {name[:100]!r} has rank {len(shape)}, over the limit of {MAX_DECLARED_RANK}")
    if min(shape, default=0) < 0 or prod(filter(None, shape)) > I32_MAX:
        limit = f"a size is not negative, and a tensor has at most {I32_MAX:,} elements"
        raise UsageError(f"tensor {name[:100]!r} has shape {list(shape)}, but {limit}")
    return shape
