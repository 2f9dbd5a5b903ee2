"""Vectors as C99 source, in the structs of `nnconform_check.h`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec import structs

from ...conformance.codec import encode
from ...conformance.dtypes import FLOATS, STORAGE, Array
from ...conformance.tensor import Tensor
from .vector import Limits, Vector, named

CHECKER = Path(__file__).with_name("nnconform_check.h")
PER_LINE = 16
LONGEST_STRING = 4000  # C99 promises string literals of 4,095 characters.
_FLOAT_STORAGE = {STORAGE[dtype] for dtype in FLOATS}
_SPECIAL = re.compile(rb'[^ -~]|["\\?]')  # Two question marks would start a trigraph.


def source(vectors: Iterable[Vector], stem: str, about: str) -> Iterator[str]:
    prefix = "nnc_set_" + re.sub(r"[^A-Za-z0-9]", "_", stem)
    yield f'#ifndef {prefix.upper()}_H\n#define {prefix.upper()}_H\n#include "{CHECKER.name}"\n'
    count = work = 0
    for count, (name, vector) in enumerate(named(vectors), start=1):
        yield _Definitions(f"{prefix}_{count}").of(name, vector)
        work = max(work, sum(-(-len(tensor.data or b"") // 8) for tensor in vector.case.outputs))
    yield f"\nstatic inline nnc_set {prefix}(void) {{\n  static const nnc_case *const cases[] = {{\n"
    yield from (f"    &{prefix}_{number},\n" for number in range(1, count + 1))
    yield f"  }};\n  static nnc_word work[{max(work, 1)}];\n"
    yield f"  nnc_set set = {{{_string(about)}, cases, {count}, work}};\n  return set;\n}}\n#endif\n"


def _string(text: str | None) -> str:
    def escaped(found: re.Match[bytes]) -> bytes:
        return b"\\" + found[0] if found[0] in b'"\\?' else b"\\%03o" % ord(found[0])

    return "NULL" if text is None else f'"{_SPECIAL.sub(escaped, text.encode()).decode()}"'


class _Definitions:
    """Of one case. Equal arrays, such as the two ends of an exact interval, are defined once."""

    def __init__(self, symbol: str) -> None:
        self._symbol = symbol
        self._names: dict[tuple[str, str], str] = {}

    def of(self, name: str, vector: Vector) -> str:
        case = vector.case
        limits = {f"output{index}": each for index, each in enumerate(vector.limits)}
        slots = (slot.name for slot in case.slots())
        tensors = [self._tensor(slot, x, limits.get(slot)) for slot, x in zip(slots, case.tensors, strict=True)]
        handles = [self._counted("uint8_t", [*map(int, each)]) for each in (case.input_handles, case.output_handles)]
        fields = [
            *map(_string, (name, case.op, vector.rule)),
            int(vector.suite == "execute"),
            self._array("nnc_tensor", tensors, per_line=1),
            *map(len, (case.inputs, case.outputs, case.constants)),
            self._counted("nnc_param", [self._param(*each) for each in case.params.items()], per_line=1),
            *handles,
            f"NNC_JSON({self._json(name, vector)})",
        ]
        lines = []
        for (kind, items), symbol in self._names.items():
            lines.append(f"static const {kind.format(symbol)} = {items};")
            if "char" in kind:
                lines[-1] = f"#ifndef NNC_NO_JSON\n{lines[-1]}\n#endif"
        return "\n".join(["", *lines, f"static const nnc_case {self._symbol} = {_braced(fields)};\n"])

    def _define(self, declaration: str, value: str) -> str:
        return self._names.setdefault((declaration, value), f"{self._symbol}_{len(self._names)}")

    def _array(self, kind: str, items: Sequence[object], per_line: int = PER_LINE) -> str:
        return self._define(kind + " {}[]", _braced(items, per_line)) if items else "NULL"

    def _counted(self, kind: str, items: Sequence[object], per_line: int = PER_LINE) -> str:
        return f"{self._array(kind, items, per_line)}, {len(items)}"

    def _values(self, values: Array) -> str:
        """Floats are given as bits: C has no literal for NaN, and none for 16-bit floats."""
        flat = np.ascontiguousarray(values).ravel()
        if flat.dtype not in _FLOAT_STORAGE:
            least = np.iinfo(np.int64).min  # Its digits alone don't fit the type.
            return self._array(f"{flat.dtype}_t", ["INT64_MIN" if x == least else x for x in flat.tolist()])
        bits = [*map(hex, flat.view(f"u{flat.itemsize}").tolist())]
        if flat.itemsize == 2:
            return self._array("uint16_t", bits)
        return self._define(f"NNC_FLOATS({flat.size}) {{}}", f"{{{_braced(bits)}}}") + ".values"

    def _tensor(self, name: str, tensor: Tensor, limits: Limits | None) -> str:
        intervals = [_braced([*map(self._values, ends)]) for ends in limits.intervals] if limits else []
        return _braced(
            [
                f"{_string(name)}, NNC_{tensor.dtype.name}, {tensor.rank}",
                _braced([f"{size}u" for size in tensor.shape]),
                f"{self._values(np.array(tensor.scales, np.float32))}, {len(tensor.scales)}",
                f"{tensor.offset}, {-1 if tensor.quant_dim is None else tensor.quant_dim}",
                "NULL, 0" if tensor.data is None else f"{self._values(tensor.stored)}, {tensor.size}",
                self._counted("nnc_interval", intervals),
                self._values(limits.nan_ok) if limits and limits.nan_ok is not None else "NULL",
            ]
        )

    def _param(self, name: str, value: object) -> str:
        rows = value if isinstance(value, tuple) and value and isinstance(value[0], tuple) else ()
        ints = [*chain(*rows)] if rows else value if isinstance(value, tuple) else [value] * isinstance(value, int)
        return _braced(
            [
                _string(name),
                _string(value if isinstance(value, str) else None),
                self._values(np.array([value], np.float32)) if isinstance(value, float) else "NULL",
                self._counted("int64_t", [*map(int, ints)]),  # pyright: ignore[reportArgumentType]
                self._counted("uint32_t", [*map(len, rows)]),
            ]
        )

    def _json(self, name: str, vector: Vector) -> str:
        """The case's line in pieces. An empty one marks the place of the next tensor's data, and NULL the end."""
        if vector.suite != "execute":
            return "NULL"
        hollow = vector.case.without_answers().map(lambda tensor: structs.replace(tensor, data=b""))
        text = encode(structs.replace(hollow, meta=vector.meta(name))).decode()
        pieces: list[str | None] = []
        for part in re.split(r'(?<="data":")(?=")', text, maxsplit=len(hollow.tensors)):
            pieces += [*(part[at : at + LONGEST_STRING] for at in range(0, len(part), LONGEST_STRING)), ""]
        return self._array("char *const", [*map(_string, [*pieces[:-1], None])], per_line=1)


def _braced(items: Sequence[object], per_line: int = PER_LINE) -> str:
    lines = [", ".join(map(str, items[at : at + per_line])) for at in range(0, len(items), per_line)]
    return f"{{{lines[0]}}}" if len(lines) == 1 else "{\n  " + ",\n  ".join(lines) + "}"
