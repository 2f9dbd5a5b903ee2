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
PROFILES = (*[SPATIAL] * 4, *[DEEP._replace(taps=(1, 2, 2, 3, 3))] * 2, WIDE)


def pooling_2d(pick: Picker, dtype: DType) -> Case:
    layout = pick.layout()
    is_large = pick.chance("large", 4 if dtype in QUANTIZED else 12)
    profile = (LARGE_WINDOW if is_large else pick.one_of("profile", PROFILES))._replace(dilation=())
    rows, cols = sliding(pick, profile, pads_below_taps=True)
    extent = pick.one_of("extent", ("sliding", "global", "zero strides"), among=(0,) * 10 + (1, 2))
    if extent != "sliding":
        stride = int(extent == "global")
        rows, cols = (axis._replace(taps=axis.size, stride=stride, before=0, after=0) for axis in (rows, cols))
    params = Pooling2dParams(
        pool_type=pick.mode(
            "pool_type", get_args(PoolType), among=(0, 1, 1, 1, 1, 2) if is_large else (0, 0, 1, 1, 1, 2)
        ),
        **window_params(rows, cols),
        pool_width=cols.taps,
        pool_height=rows.taps,
        output_shape_rounding=pick.mode("output_shape_rounding", get_args(OutputShapeRounding)),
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
