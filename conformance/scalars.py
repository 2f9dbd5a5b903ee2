"""The C++ scalar types of a descriptor, and their arithmetic."""

import math
from array import array
from typing import Annotated

from msgspec import Meta

U32_MAX = 2**32 - 1
I32_MIN, I32_MAX = -(2**31), 2**31 - 1

U32 = Annotated[int, Meta(ge=0, le=U32_MAX)]
I32 = Annotated[int, Meta(ge=I32_MIN, le=I32_MAX)]


class NonFinite(float):
    """NaN or an infinity. JSON has no such number, and this type makes the encoder write its name."""


def f32(value: float | str) -> float:
    """Round to float32. Every scale and float param of a case has been through here."""
    rounded = array("f", (float(value),))[0]
    return rounded if math.isfinite(rounded) else NonFinite(rounded)


def u32(value: int) -> int:
    """Wrap around as C++'s unsigned int does."""
    return value & U32_MAX
