"""Sliding windows over an image. They are tables of indexes, so that padding takes no memory."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..case import Case
from ..dtypes import Array
from ..rules import Condition
from ..tensor import Layout, Shape

# The elements gathered at a time: enough for an efficient matrix product, and few enough to stay in the cache.
CHUNK = 2**19


class Window(NamedTuple):
    """A sliding window along one axis."""

    size: int  # The input's.
    taps: int
    stride: int
    before: int
    after: int
    dilation: int = 1

    @property
    def slack(self) -> int:
        """How far the window can move within the padded input."""
        return self.size + self.before + self.after - (self.taps - 1) * self.dilation - 1

    @property
    def positions(self) -> int:
        """0 or less if the window doesn't fit."""
        return self.slack // self.stride + 1

    @property
    def transposed_size(self) -> int:
        return (self.size - 1) * self.stride + self.taps - self.before - self.after


def windows_of(case: Case, height: int, width: int, dilation_y: int = 1, dilation_x: int = 1) -> tuple[Window, Window]:
    """The rows and columns of a window of this size, from the params that all such operators share."""
    p = case.params
    image = p.data_layout.axes(case.inputs[0])
    return (
        Window(image.h, height, p.stride_y, p.pad_top, p.pad_bottom, dilation_y),
        Window(image.w, width, p.stride_x, p.pad_left, p.pad_right, dilation_x),
    )


def plane_axes(layout: Layout) -> tuple[int, int]:
    return (1, 2) if layout is Layout.NHWC else (2, 3)


def height_and_width(layout: Layout, shape: Shape) -> Shape:
    return shape[1:3] if layout is Layout.NHWC else shape[2:]


def window_params(rows: Window, cols: Window) -> dict[str, Any]:
    """The inverse of `windows_of`."""
    pads = {"pad_left": cols.before, "pad_right": cols.after, "pad_top": rows.before, "pad_bottom": rows.after}
    return {**pads, "stride_x": cols.stride, "stride_y": rows.stride}


def window_features(windows: Callable[[Case], tuple[Window, Window]]) -> dict[str, Condition]:
    def on_either_axis(holds: Callable[[Window], object]) -> Condition:
        return lambda case: any(map(holds, windows(case)))

    return {
        "padding": on_either_axis(lambda axis: axis.before or axis.after),
        "uneven-padding": on_either_axis(lambda axis: axis.before != axis.after),
        "strides": on_either_axis(lambda axis: axis.stride > 1),
        "stride-over-kernel": on_either_axis(lambda axis: axis.stride > axis.taps),
        "oblong-kernel": lambda case: len({axis.taps for axis in windows(case)}) > 1,
    }


def _table(rows: Array, cols: Array, past_end: int) -> Array:
    """[outputs, taps] for the image, from the same for each axis. An offset of `past_end` stands for padding."""
    table = np.minimum(rows[:, None, :, None] + cols[:, None, :], past_end)
    return table.reshape(len(rows) * len(cols), -1)


@lru_cache(maxsize=4)
def pixel_table(rows: Window, cols: Window) -> Array:
    """For each output pixel and tap, the input pixel that it reads."""
    past_end = rows.size * cols.size

    def offsets(axis: Window, pitch: int) -> Array:
        at = (np.arange(axis.positions) * axis.stride - axis.before)[:, None] + np.arange(axis.taps) * axis.dilation
        return np.where((at >= 0) & (at < axis.size), at * pitch, past_end)

    return _table(offsets(rows, cols.size), offsets(cols, 1), past_end)


@lru_cache(maxsize=4)
def transposed_table(rows: Window, cols: Window) -> Array:
    """For each output pixel of a transposed convolution, the pairs (input pixel, tap) that add to it."""
    taps = rows.taps * cols.taps
    past_end = rows.size * cols.size * taps

    def offsets(axis: Window, pitch: int, tap_pitch: int) -> Array:
        last, first_tap = np.divmod(np.arange(axis.before, axis.before + axis.transposed_size)[:, None], axis.stride)
        steps = np.arange(-(-axis.taps // axis.stride))
        at, tap = last - steps, first_tap + steps * axis.stride
        return np.where((at >= 0) & (at < axis.size) & (tap < axis.taps), at * pitch + tap * tap_pitch, past_end)

    return _table(offsets(rows, cols.size * taps, cols.taps), offsets(cols, taps, 1), past_end)


def gathered(pixels: Array, table: Array, combine: Callable[[Array], Array]) -> Array:
    """From pixels [n, count, c], the windows [n, outputs, taps, c], which `combine` makes into [n, outputs, ...]."""
    batch, count, channels = pixels.shape
    padded = np.zeros((batch, count + 1, channels), pixels.dtype)
    padded[:, :count] = pixels
    step = max(CHUNK // (batch * table.shape[1] * channels), 1)
    parts = [combine(padded.take(table[at : at + step], axis=1)) for at in range(0, len(table), step)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
