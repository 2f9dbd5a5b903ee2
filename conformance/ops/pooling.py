"""Pooling2d."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, Estimate, Span
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, positive, rank, same_dtype
from ..dtypes import FLOAT_INFO, FLOATS, USUAL_DTYPES, Array
from ..operator import Operator
from ..rules import rule
from ..scalars import U32
from ..tensor import Layout, Shape
from .windows import Window, window_features, windows_of

PoolType = Literal["Max", "Average", "L2"]
OutputShapeRounding = Literal["Floor", "Ceiling"]
PaddingMethod = Literal["IgnoreValue", "Exclude"]


class Pooling2dParams(Params, frozen=True):
    pool_type: PoolType = "Max"
    pad_left: U32 = 0
    pad_right: U32 = 0
    pad_top: U32 = 0
    pad_bottom: U32 = 0
    pool_width: U32 = 0
    pool_height: U32 = 0
    stride_x: U32 = 0
    stride_y: U32 = 0
    output_shape_rounding: OutputShapeRounding = "Floor"
    padding_method: PaddingMethod = "Exclude"
    data_layout: Layout = Layout.NCHW


def pool_windows(case: Case) -> tuple[Window, Window]:
    return windows_of(case, case.params.pool_height, case.params.pool_width)


def pool_count(axis: Window, rounding: OutputShapeRounding) -> int:
    """A last window that would start past the input is dropped."""
    if not axis.stride:
        return 1
    steps = -(-axis.slack // axis.stride) if rounding == "Ceiling" else axis.slack // axis.stride
    return steps + (steps * axis.stride < axis.size + axis.before)


def pool_shapes(case: Case) -> list[Shape]:
    p: Pooling2dParams = case.params
    image = p.data_layout.axes(case.inputs[0])
    height, width = (pool_count(axis, p.output_shape_rounding) for axis in pool_windows(case))
    return [p.data_layout.shape(n=image.n, h=height, w=width, c=image.c)]


@rule("strides.together")
def strides_together(case: Case) -> str | None:
    """Both strides are above 0, or both are 0, which means a single window."""
    x, y = case.params.stride_x, case.params.stride_y
    return None if bool(x) == bool(y) else f"stride_x is {x} and stride_y is {y}"


@rule("windows.meet_input")
def windows_meet_input(case: Case) -> str | None:
    """No window holds only padding."""
    for axis in pool_windows(case):
        last = (pool_count(axis, case.params.output_shape_rounding) - 1) * axis.stride - axis.before
        if axis.before >= axis.taps or last >= axis.size:
            return f"a window of {axis.taps} lies wholly within padding of {axis.before} and {axis.after}"
    return None


class Spans(NamedTuple):
    """Every window along one axis."""

    edges: Array  # The start and end of each within the input, in turn.
    elements: Array
    padded: Array  # Its length with padding. It is cut where the padding ends.


@lru_cache(maxsize=8)
def spans(axis: Window, rounding: OutputShapeRounding) -> Spans:
    starts = np.arange(pool_count(axis, rounding)) * axis.stride - axis.before
    edges = np.minimum(np.maximum(starts[:, None] + (0, axis.taps), 0), axis.size)
    return Spans(edges.ravel(), edges[:, 1] - edges[:, 0], np.minimum(axis.size + axis.after - starts, axis.taps))


def _pooled(operation: np.ufunc, x: Array, rows: Spans, cols: Spans, layout: Layout) -> Array:
    n, h, w, c = (x := layout.to_nhwc(x)).shape
    roomy = np.zeros((n, h + 1, w + 1, c), x.dtype)  # reduceat needs the end of a window to be an index.
    roomy[:, :h, :w] = x
    strips = operation.reduceat(roomy, rows.edges, axis=1)[:, ::2]
    return layout.from_nhwc(operation.reduceat(strips, cols.edges, axis=2)[:, :, ::2])


def _maximum(case: Case, x: Array, rows: Spans, cols: Spans) -> Estimate:
    layout, dtype = case.params.data_layout, case.inputs[0].dtype
    value = _pooled(np.maximum, x, rows, cols, layout)

    def passing_over_nan() -> Span:
        """If nothing above -inf is left, the result is what the maximum started from."""
        rest = _pooled(np.fmax, x, rows, cols, layout)
        return np.fmax(rest, -np.inf), np.fmax(rest, float(FLOAT_INFO[dtype].min))

    is_open = dtype in FLOATS and not (value > -np.inf).all()
    return Estimate(value, span=passing_over_nan if is_open else None, sources=case.inputs)


def pooling_2d(case: Case, num: Arithmetic) -> list[Estimate]:
    p: Pooling2dParams = case.params
    x, windows = num.real(case.inputs[0]), pool_windows(case)
    rows, cols = (spans(axis, p.output_shape_rounding) for axis in windows)
    if p.pool_type == "Max":
        return [_maximum(case, x, rows, cols)]

    # Despite its name, IgnoreValue counts the padding.
    height, width = (rows.padded, cols.padded) if p.padding_method == "IgnoreValue" else (rows.elements, cols.elements)
    area = np.multiply.outer(height, width, dtype=num.precision)
    area = area[:, :, None] if p.data_layout is Layout.NHWC else area
    terms = min(windows[0].taps, windows[0].size) * min(windows[1].taps, windows[1].size)

    def total(values: Array) -> Array:
        return _pooled(np.add, values, rows, cols, p.data_layout)

    def mean_error(magnitude: Array) -> Array:
        """Each term may underflow if it is divided before it is added, and so may a whole window's mean."""
        return num.sum_error(magnitude, terms) / area + (terms + p.pool_height * p.pool_width / area) * num.underflow

    if p.pool_type == "Average":
        return [Estimate(total(x) / area, lambda: mean_error(total(abs(x))))]
    squares = total(x * x)
    value = np.sqrt(squares / area)

    def root_error() -> Array:
        under_root = mean_error(squares)
        return np.fmin(under_root / value, np.sqrt(under_root)) + num.relative(value, 8)

    return [Estimate(value, root_error)]


def _overhangs(case: Case) -> bool:
    rounding = case.params.output_shape_rounding
    return any((pool_count(axis, rounding) - 1) * axis.stride > axis.slack for axis in pool_windows(case))


def _drops_last_window(case: Case) -> bool:
    return case.params.output_shape_rounding == "Ceiling" and any(
        (pool_count(axis, "Ceiling") - 1) * axis.stride < axis.slack for axis in pool_windows(case) if axis.stride
    )


POOLING_2D = Operator(
    "Pooling2d",
    params=Pooling2dParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank(INPUT, 4),
        rank(OUTPUT, 4),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    well_formed=[positive("pool_width", "pool_height"), strides_together, windows_meet_input],
    shapes=pool_shapes,
    kernel=pooling_2d,
    features={
        **window_features(pool_windows),
        "overhang": _overhangs,
        "requantizing": lambda case: not case.outputs[0].quantized_like(case.inputs[0]),
        "dropped-window": _drops_last_window,
        "zero-strides": lambda case: not case.params.stride_x,
        "large-window": lambda case: case.params.pool_height * case.params.pool_width > 256,
    },
)
