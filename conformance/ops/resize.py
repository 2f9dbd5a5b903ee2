"""Resize and ResizeBilinear."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, rank, same_dtype
from ..dtypes import USUAL_DTYPES, Array
from ..operator import Kernel, Operator
from ..rules import Condition, rule
from ..scalars import U32
from ..tensor import Layout, Shape
from .decoding import offset_magnitude

# The relative error of a source coordinate: four float32 roundings, whatever the tensors' type.
COORDINATE_ERROR = 4 * 2.0**-24


class ResizeParams(Params, frozen=True):
    target_width: U32 = 0
    target_height: U32 = 0
    method: Literal["Bilinear", "NearestNeighbor"] = "NearestNeighbor"
    data_layout: Layout = Layout.NCHW
    align_corners: bool = False
    half_pixel_centers: bool = False


class ResizeBilinearParams(Params, frozen=True):
    target_width: U32 = 0
    target_height: U32 = 0
    data_layout: Layout = Layout.NCHW
    align_corners: bool = False
    half_pixel_centers: bool = False


class Scaling(NamedTuple):
    """How one axis is resized."""

    size: int
    target: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def ratio(self) -> tuple[int, int]:
        """The source pixels for so many target pixels."""
        corners = self.align_corners and self.target > 1
        return self.size - corners, self.target - corners

    def positions(self) -> Array:
        """Each target pixel's place in the source. Dividing last keeps whole and half places exact."""
        source, target = self.ratio
        return (np.arange(self.target) + self.half_pixel_centers / 2) * source / target

    def indexes(self, positions: Array) -> Array:
        return np.minimum(np.maximum(np.floor(positions), 0), self.size - 1).astype(np.intp)


def scalings(case: Case) -> tuple[Scaling, Scaling]:
    """Those of the rows and of the columns."""
    p = case.params
    image, flags = p.data_layout.axes(case.inputs[0]), (p.align_corners, p.half_pixel_centers)
    return Scaling(image.h, p.target_height, *flags), Scaling(image.w, p.target_width, *flags)


@lru_cache(maxsize=1024)
def nearest_taps(scaling: Scaling) -> tuple[Array, ...]:
    """The source index of each target pixel. If some lie on a boundary, also the indexes with those taken over it."""
    positions = scaling.positions() + scaling.align_corners / 2
    exact = scaling.indexes(positions)
    shorter, longer = sorted((scaling.size, scaling.target))
    power_of_two = longer % shorter == 0 and (longer // shorter).bit_count() == 1
    if power_of_two and not (scaling.align_corners or scaling.half_pixel_centers):
        return (exact,)  # Nothing is rounded and nothing is a tie, so a shifted image is just wrong.
    below, above = (scaling.indexes(positions * (1 + way * COORDINATE_ERROR)) for way in (-1, 1))
    return (exact,) if (below == above).all() else (exact, np.where(below == exact, above, below))


def nearest_neighbor(case: Case, num: Arithmetic) -> list[Estimate]:
    source, layout = case.inputs[0], case.params.data_layout
    x, (rows, cols) = layout.to_nhwc(num.real(source)), map(nearest_taps, scalings(case))
    value, *others = (layout.from_nhwc(x.take(row, 1).take(col, 2)) for row in rows for col in cols)
    return [Estimate(value, sources=(source,), flushes=False, alternatives=others)]


class LinearTaps(NamedTuple):
    pair: Array  # [2, target]: the source indexes on either side.
    weights: Array  # [2, target]
    reach: Array  # [3, target]: every index that a kernel may read, if only to give it no weight.
    drift: Array  # [target]: the error of the coordinate.


@lru_cache(maxsize=1024)
def linear_taps(scaling: Scaling) -> LinearTaps:
    positions = (scaling.positions() - scaling.half_pixel_centers / 2).clip(0, scaling.size - 1)
    drift = (positions + 1) * COORDINATE_ERROR
    # On a pixel both taps are that pixel, and halves keep an infinity from meeting a weight of 0.
    fraction = np.where(positions % 1 == 0, 0.5, positions % 1)
    return LinearTaps(
        scaling.indexes(np.array([positions, np.ceil(positions)])),
        np.array([1 - fraction, fraction]),
        scaling.indexes(np.array([positions - drift, positions + drift, positions + drift + 1])),
        drift,
    )


def bilinear(case: Case, num: Arithmetic) -> list[Estimate]:
    source, layout = case.inputs[0], case.params.data_layout
    x, (rows, cols) = layout.to_nhwc(num.real(source)), map(linear_taps, scalings(case))
    tall = (x.take(rows.pair, 1) * rows.weights.astype(x.dtype)[..., None, None]).sum(1)
    value = layout.from_nhwc((tall.take(cols.pair, 2) * cols.weights.astype(x.dtype)[..., None]).sum(2))

    def error() -> Array:
        largest = abs(x).take(rows.reach, 1).max(1).take(cols.reach, 2).max(2)
        # Between two pixels the slope is at most twice the larger.
        share = (2 * (rows.drift[:, None] + cols.drift) + 12 * num.roundoff)[..., None]
        total = (largest + offset_magnitude(source)) * share + 6 * num.underflow
        return layout.from_nhwc(np.where(largest < num.largest / 4, total, np.inf))  # Differences may overflow.

    # a + (b - a) * t makes NaN of an infinity.
    return [Estimate(value, error, nan_ok=lambda: np.isinf(value))]


def resize(case: Case, num: Arithmetic) -> list[Estimate]:
    return (bilinear if case.params.method == "Bilinear" else nearest_neighbor)(case, num)


def resized_shapes(case: Case) -> list[Shape]:
    p = case.params
    image = p.data_layout.axes(case.inputs[0])
    return [p.data_layout.shape(n=image.n, h=p.target_height, w=p.target_width, c=image.c)]


@rule("output0.batch")
def same_batch(case: Case) -> str | None:
    """The output has the input's batch size."""
    given, found = case.inputs[0].shape[0], case.outputs[0].shape[0]
    return None if given == found else f"output0 has a batch of {found}, but input0 has {given}"


@rule("output0.channels")
def same_channels(case: Case) -> str | None:
    """The output has the input's channels."""
    axis = case.params.data_layout.channel_axis
    given, found = case.inputs[0].shape[axis], case.outputs[0].shape[axis]
    return None if given == found else f"output0 has {found} channels, but input0 has {given}"


@rule("coordinates.one_mode")
def one_mode(case: Case) -> str | None:
    """align_corners and half_pixel_centers are not both set."""
    both = case.params.align_corners and case.params.half_pixel_centers
    return "align_corners and half_pixel_centers are both set" if both else None


RESIZE_FEATURES: dict[str, Condition] = {
    "enlarging": lambda case: any(each.target > each.size for each in scalings(case)),
    "shrinking": lambda case: any(each.target < each.size for each in scalings(case)),
    "fractional-ratio": lambda case: any(max(each.ratio) % max(min(each.ratio), 1) for each in scalings(case)),
    "unequal-ratios": lambda case: len({each.size / each.target for each in scalings(case)}) > 1,
    "from-one-pixel": lambda case: any(each.size == 1 < each.target for each in scalings(case)),
    "to-one-pixel": lambda case: any(each.target == 1 < each.size for each in scalings(case)),
    "long-side": lambda case: any(max(each.size, each.target) > 32 for each in scalings(case)),
}


def resizing(name: str, params: type[Params], kernel: Kernel) -> Operator:
    return Operator(
        name,
        params=params,
        dtypes=USUAL_DTYPES,
        contract=[
            counts(inputs=1, outputs=1),
            rank(INPUT, 4),
            rank(OUTPUT, 4),
            dtype_in(INPUT, USUAL_DTYPES),
            same_dtype(INPUT, OUTPUT),
            same_batch,
            same_channels,
        ],
        well_formed=one_mode,
        shapes=resized_shapes,
        kernel=kernel,
        features=RESIZE_FEATURES,
    )


RESIZE = resizing("Resize", ResizeParams, resize)
RESIZE_BILINEAR = resizing("ResizeBilinear", ResizeBilinearParams, bilinear)
