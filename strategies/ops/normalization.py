"""Normalization, L2Normalization, BatchNormalization and InstanceNormalization."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ...conformance.case import Case, constant_slot
from ...conformance.dtypes import FLOAT32, DType
from ...conformance.ops.normalization import (
    BATCH_NORMALIZATION,
    INSTANCE_NORMALIZATION,
    L2_NORMALIZATION,
    NORMALIZATION,
    STATISTICS,
    BatchNormalizationParams,
    InstanceNormalizationParams,
    L2NormalizationParams,
    NormalizationParams,
)
from ...conformance.ops.windows import plane_axes
from ...conformance.scalars import f32
from ...conformance.tensor import Layout, Shape
from ..data import fill, holding
from ..opstrategy import OpStrategy
from ..picker import BATCHES, CHANNELS, SMALL_SIZES, Picker
from ..tensors import output_for, output_like, tensor, unit_range
from .reduction import stretched

SIDES = (1, 2, 2, 3, 3, 4, 5, 6, 7, 9)
EPSILONS = (1e-4, 1e-5, 1e-3, 0.1, 1, 2.5, 1e-5, 0.01, 1e-12, 0)


def number(pick: Picker, name: str, options: Sequence[float]) -> float:
    return f32(pick.one_of(name, options))


def image_shape(pick: Picker, layout: Layout, sides: Sequence[int], channels: Sequence[int]) -> Shape:
    batch, rows, cols = pick.size("batch", BATCHES), pick.size("rows", sides), pick.size("cols", sides)
    return layout.shape(n=batch, h=rows, w=cols, c=pick.size("channels", channels))


def normalization(pick: Picker, dtype: DType) -> Case:
    params = NormalizationParams(
        norm_channel_type=pick.mode("norm_channel_type", ("Across", "Within")),
        norm_size=pick.integer("norm_size", 1, 41, among=(1, 2, 3, 3, 3, 3, 4, 5, 5, 5, 7, 9, 11, 41)),
        alpha=number(pick, "alpha", (1, 0.5, 1e-4, 0.02, 0.3, 4, 1, 0.1, 2e-3, 0, -1e-4)),
        beta=number(pick, "beta", (1, 0.5, 0.75, 0.75, 0.5, 0.3, 1.3, 2, 0, -0.5)),
        k=number(pick, "k", (1, 1, 2, 0.5, 9, 1.3, 1e-3, 0)),
        data_layout=pick.layout(),
    )
    sizes = (SMALL_SIZES, CHANNELS) if params.norm_channel_type == "Across" else (SIDES, CHANNELS[:18])
    x = tensor(pick, "input0", dtype, image_shape(pick, params.data_layout, *sizes))
    return NORMALIZATION.case([x], [output_like(pick, x)], params)


def l2_normalization(pick: Picker, dtype: DType) -> Case:
    layout, shape = pick.layout(), pick.shape(max_rank=4)
    axis = len(shape) - 4 + layout.channel_axis
    if axis >= 0:
        shape = stretched(pick, shape, axis)
    eps = number(pick, "eps", (1e-12, 1e-12, 1e-12, 1e-12, 1e-6, 1e-3, 0.5, 4, 200, 0))
    x, y = tensor(pick, "input0", dtype, shape), output_for(pick, dtype, unit_range(dtype, signed=True))
    return L2_NORMALIZATION.case([x], [y], L2NormalizationParams(eps=eps, data_layout=layout))


def batch_normalization(pick: Picker, dtype: DType) -> Case:
    params = BatchNormalizationParams(eps=number(pick, "eps", EPSILONS), data_layout=pick.layout())
    x = tensor(pick, "input0", dtype, image_shape(pick, params.data_layout, SMALL_SIZES, CHANNELS))
    held_in = FLOAT32 if pick.chance("float32_constants", 5) else dtype
    per_channel = (x.shape[params.data_layout.channel_axis],)
    constants = {name: tensor(pick, name, held_in, per_channel) for name in STATISTICS}
    return BATCH_NORMALIZATION.case([x], [output_for(pick, dtype)], params, constants)


def with_real_variance(case: Case, rng: Generator, pattern: str) -> Case:
    """No variance is negative."""
    case = fill(case, rng, pattern)
    variance = case.constants["variance"]
    values = abs(variance.stored.astype(np.float64) - variance.offset) + variance.offset
    return constant_slot("variance").put(case, holding(variance, values))


def instance_normalization(pick: Picker, dtype: DType) -> Case:
    params = InstanceNormalizationParams(
        gamma=number(pick, "gamma", (1, 1, 2, 0.5, -1.5, 0.37, 10, 0)),
        beta=number(pick, "beta", (0, 0, 1, -0.5, 0.23, 10)),
        eps=number(pick, "eps", EPSILONS),
        data_layout=pick.layout(),
    )
    shape = image_shape(pick, params.data_layout, SIDES, CHANNELS)
    x = tensor(pick, "input0", dtype, stretched(pick, shape, plane_axes(params.data_layout)[1]))
    return INSTANCE_NORMALIZATION.case([x], [output_for(pick, dtype)], params)


FAMILY = [
    OpStrategy(NORMALIZATION, normalization),
    OpStrategy(L2_NORMALIZATION, l2_normalization),
    OpStrategy(BATCH_NORMALIZATION, batch_normalization, with_real_variance),
    OpStrategy(INSTANCE_NORMALIZATION, instance_normalization),
]
