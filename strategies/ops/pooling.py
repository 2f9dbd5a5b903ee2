"""Pooling2d."""

from typing import get_args

from numpy.random import Generator

from ...conformance.case import Case
from ...conformance.dtypes import QUANTIZED, DType
from ...conformance.ops.pooling import POOLING_2D, OutputShapeRounding, Pooling2dParams, PoolType
from ...conformance.ops.windows import window_params
from ..data import fill
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import output_like
from ..windows import DEEP, SPATIAL, WIDE, Profile, image, sliding

LARGE_WINDOW = Profile(batch=(1,), channels=(1, 1, 1, 2, 3), taps=(17, 17, 19, 24, 33))
# Overlapping windows with a stride: under Ceiling the last one then tends to overhang the padding.
OVERLAPPING = SPATIAL._replace(taps=(3, 3, 4, 5), strides=(2, 2, 3))
PROFILES = (*[SPATIAL] * 3, *[OVERLAPPING] * 4, *[DEEP._replace(taps=(1, 2, 2, 3, 3))] * 2, WIDE)


def pooling_2d(pick: Picker, dtype: DType) -> Case:
    layout = pick.layout()
    is_large = pick.chance("large", 4 if dtype in QUANTIZED else 12)
    profile = (LARGE_WINDOW if is_large else pick.one_of("profile", PROFILES))._replace(dilation=())
    rows, cols = sliding(pick, profile, pads_below_taps=True)
    if pick.chance("global", 10):
        rows, cols = (axis._replace(taps=axis.size, before=0, after=0) for axis in (rows, cols))
    if pick.chance("zero_strides", 16):
        rows, cols = rows._replace(stride=0), cols._replace(stride=0)
    params = Pooling2dParams(
        pool_type=pick.mode(
            "pool_type", get_args(PoolType), among=(0, 1, 1, 1, 1, 2) if is_large else (0, 0, 1, 1, 1, 2)
        ),
        **window_params(rows, cols),
        pool_width=cols.taps,
        pool_height=rows.taps,
        output_shape_rounding=pick.mode("output_shape_rounding", get_args(OutputShapeRounding), among=(0, 0, 1, 1, 1)),
        padding_method=pick.mode("padding_method", ("Exclude", "IgnoreValue")),
        data_layout=layout,
    )
    x = image(pick, dtype, layout, profile, rows, cols)
    return POOLING_2D.case([x], [output_like(pick, x)], params)


def pool_data(case: Case, rng: Generator, pattern: str) -> Case:
    """Only values near the top of their range overflow a narrow sum over a large window."""
    strains = case.inputs[0].dtype in QUANTIZED and POOLING_2D.features["large-window"](case)
    return fill(case, rng, "clustered" if strains and pattern in ("positive", "large") else pattern)


FAMILY = [OpStrategy(POOLING_2D, pooling_2d, pool_data)]
