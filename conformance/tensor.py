"""Tensors and image layouts."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from .dtypes import STORAGE, Array, DType

MAX_RANK = 5
Shape = tuple[int, ...]


class Tensor(Struct, frozen=True, gc=False, omit_defaults=True):
    """A tensor's description, and its little-endian bytes if it has any."""

    shape: Shape
    dtype: DType
    scales: tuple[float, ...]
    offset: int
    quant_dim: int | None = None
    data: bytes | None = None

    @classmethod
    def of(cls, shape: Shape, dtype: DType) -> "Tensor":
        """A tensor with Arm NN's default quantization: scale 0 and offset 0."""
        return cls(shape, dtype, (0.0,), 0)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def per_axis(self) -> bool:
        return self.quant_dim is not None or len(self.scales) > 1

    @property
    def stored(self) -> Array:
        """The stored values, as a read-only view."""
        if self.data is None:
            raise ValueError("this tensor has no data")
        return np.ndarray(self.shape, STORAGE[self.dtype], self.data)

    @property
    def array(self) -> Array:
        """The stored values, as an array that the caller may keep and change."""
        return self.stored.copy()

    def holding(self, values: ArrayLike) -> "Tensor":
        """This tensor with these stored values."""
        data = np.asarray(values, STORAGE[self.dtype]).tobytes()
        return Tensor(self.shape, self.dtype, self.scales, self.offset, self.quant_dim, data)

    def shaped(self, shape: Shape) -> "Tensor":
        """This tensor's type and quantization in another shape, without data."""
        return Tensor(shape, self.dtype, self.scales, self.offset, self.quant_dim)

    def quantized_like(self, other: "Tensor") -> bool:
        return (self.dtype, self.scales, self.offset) == (other.dtype, other.scales, other.offset) and (
            len(self.scales) == 1
        )


def transposed(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """With its data, if it has any."""
    axis = None if tensor.quant_dim is None else order.index(tensor.quant_dim)
    data = None if tensor.data is None else tensor.stored.transpose(order).tobytes()
    return Tensor(tuple([tensor.shape[each] for each in order]), tensor.dtype, tensor.scales, tensor.offset, axis, data)


class Image(NamedTuple):
    n: int
    h: int
    w: int
    c: int


class Layout(StrEnum):
    NHWC = "NHWC"
    NCHW = "NCHW"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def channel_axis(self) -> int:
        return 3 if self == "NHWC" else 1

    def axes(self, tensor: Tensor) -> Image:
        """The sizes of a rank-4 tensor, by name."""
        a, b, c, d = tensor.shape
        return Image(a, b, c, d) if self == "NHWC" else Image(a, c, d, b)

    def shape(self, n: int, h: int, w: int, c: int) -> Shape:
        return (n, h, w, c) if self == "NHWC" else (n, c, h, w)

    def to_nhwc(self, values: Array) -> Array:
        return values if self == "NHWC" else values.transpose(0, 2, 3, 1)

    def from_nhwc(self, values: Array) -> Array:
        return values if self == "NHWC" else values.transpose(0, 3, 1, 2)
