"""
Writing a flatbuffer from parts that can be cached.

Offsets in a flatbuffer are relative, so an object with all that it points to can lie anywhere. The `flatbuffers`
package writes a field at a time, and takes several times as long to build a small model as LiteRT does to run it.
"""

from collections.abc import Sequence
from functools import cache
from struct import Struct, pack

# Bytes whose length is a multiple of ALIGNMENT, and the place in them that a reference points to.
Part = tuple[bytes, int]
ALIGNMENT = 16
_BEFORE_LENGTH = bytes(ALIGNMENT - 4)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def raw_vector(data: bytes, count: int) -> Part:
    """Its first element is aligned. A zero follows the last, so that it serves as a string too."""
    tail = bytes(ALIGNMENT - len(data) % ALIGNMENT)
    return b"".join((_BEFORE_LENGTH, count.to_bytes(4, "little"), data, tail)), len(_BEFORE_LENGTH)


def blob(data: bytes) -> Part:
    return raw_vector(data, len(data))


def numbers(code: str, values: Sequence[float]) -> Part:
    """`code` is the elements' format character in `struct`."""
    return raw_vector(pack(f"<{len(values)}{code}", *values), len(values))


def vector(parts: Sequence[Part]) -> Part:
    count = len(parts)
    spare = -4 * (count + 1) % ALIGNMENT
    distance, offsets = 4 * count + spare, []
    for data, entry in parts:
        offsets.append(distance + entry)
        distance += len(data) - 4
    return b"".join([pack(f"<{count + 1}I{spare}x", count, *offsets), *[data for data, _ in parts]]), 0


@cache
def _layout(present: tuple[bool, ...]) -> tuple[bytes, Struct]:
    """A table's vtable, and the format of the table that follows it."""
    places = [4 + 4 * index if there else 0 for index, there in enumerate(present)]
    size = 4 + 4 * len(present)
    vtable = pack(f"<{len(present) + 2}H", 4 + 2 * len(present), size, *places)
    vtable += bytes(-len(vtable) % 4)
    return vtable, Struct(f"<{len(present) + 1}i{-(len(vtable) + size) % ALIGNMENT}x")


def table(*fields: Part | int | None) -> Part:
    """Fields in the schema's order; None leaves one out. Each takes 4 bytes, of which a narrow one reads the first."""
    vtable, body = _layout(tuple([field is not None for field in fields]))
    distance, values, children = body.size, [len(vtable)], []
    for field in fields:
        distance -= 4
        if isinstance(field, tuple):
            data, entry = field
            values.append(distance + entry)
            children.append(data)
            distance += len(data)
        else:
            values.append(field or 0)
    return b"".join((vtable, body.pack(*values), *children)), len(vtable)


def embedded(flatbuffer: bytes) -> Part:
    """The root of a finished flatbuffer."""
    return _padded(flatbuffer), int.from_bytes(flatbuffer[:4], "little")


def finished(root: Part, identifier: bytes) -> bytes:
    data, entry = root
    return _padded(pack("<I4s", ALIGNMENT + entry, identifier)) + data
