"""Faults of the normalizations."""

import numpy as np

from ....conformance.case import Case
from ....conformance.dtypes import FLOAT32, Array
from ....conformance.ops.normalization import window_sums
from ....conformance.ops.windows import plane_axes
from ....conformance.tensor import Layout
from ..fault import Run, fault


@fault("Normalization")
def lrn_divides_alpha(case: Case, run: Run) -> list[Array]:
    """alpha is divided by the window's size, as in Caffe."""
    return run(case.with_params(alpha=case.params.alpha / case.params.norm_size))


@fault("Normalization")
def lrn_even_window(case: Case, run: Run) -> list[Array]:
    """An even size acts as the odd one below it, not the one above."""
    return run(case.with_params(norm_size=(case.params.norm_size - 1) | 1))


@fault("Normalization")
def lrn_within_ignores_layout(case: Case, run: Run) -> list[Array]:
    """A window within the channel always runs over the last two axes."""
    return run(case.with_params(data_layout=Layout.NCHW) if case.params.norm_channel_type == "Within" else case)


@fault("Normalization")
def lrn_open_window(case: Case, run: Run) -> list[Array]:
    """A Float32 window across channels leaves out its highest channel."""
    p, source = case.params, case.inputs[0]
    if source.dtype is not FLOAT32 or p.norm_channel_type != "Across":
        return run(case)
    x, radius = p.data_layout.to_nhwc(source.stored), p.norm_size // 2
    with np.errstate(all="ignore"):
        highest = np.pad(x * x, [(0, 0)] * 3 + [(0, radius)])[..., radius:]
        return [p.data_layout.from_nhwc(x * (p.k + p.alpha * (window_sums(x * x, 3, radius) - highest)) ** -p.beta)]


@fault("L2Normalization")
def l2_unguarded(case: Case, run: Run) -> list[Array]:
    """eps is left out, so an all-zero vector divides 0 by 0."""
    return run(case.with_params(eps=0.0))


@fault("L2Normalization")
def l2_eps_on_norm(case: Case, run: Run) -> list[Array]:
    """eps is the least norm, not the least sum of squares."""
    return run(case.with_params(eps=case.params.eps**2))


@fault("BatchNormalization", "InstanceNormalization")
def norm_fixed_eps(case: Case, run: Run) -> list[Array]:
    """An eps below 1e-3 is raised to it."""
    return run(case.with_params(eps=max(case.params.eps, 1e-3)))


@fault("InstanceNormalization")
def instance_norm_one_pass(case: Case, run: Run) -> list[Array]:
    """The Float32 variance is E[x^2] - E[x]^2, which cancels when the mean is large."""
    if case.inputs[0].dtype is not FLOAT32:
        return run(case)
    p, x = case.params, case.inputs[0].stored
    with np.errstate(all="ignore"):
        mean, square = (each.mean(plane_axes(p.data_layout), keepdims=True) for each in (x, x * x))
        return [p.gamma * (x - mean) / np.sqrt(np.maximum(square - mean * mean, 0) + p.eps) + p.beta]
