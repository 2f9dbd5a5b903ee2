"""Reductions, norms and Softmax."""

from collections.abc import Sequence

import numpy as np

from ...conformance.arithmetic import Accuracy, Arithmetic
from ...conformance.case import Case
from ...conformance.dtypes import QUANTIZED
from ...conformance.ops.reduction import reduced_axes
from ...conformance.ops.windows import plane_axes
from ...conformance.scalars import f32
from ...conformance.tensor import Tensor
from .. import Unsupported
from .elementwise import pointwise, scaled, shifted
from .graph import Graph, Lowering
from .layouts import in_nhwc, on_last_axis
from .schema import TENSOR_TYPES

REDUCERS = {"Mean": "MEAN", "Sum": "SUM", "Max": "REDUCE_MAX", "Min": "REDUCE_MIN"}
L2_EPS = f32(1e-12)  # L2_NORMALIZATION divides by at least 1e-6.
_decode = Arithmetic(np.float64, Accuracy(), half=False).real


def reduce(graph: Graph, case: Case, x: int) -> int:
    y, axes, keep = case.outputs[0], reduced_axes(case), case.params.keep_dims
    is_scalar = not keep and len(axes) == case.inputs[0].rank
    operator = REDUCERS[case.params.get("reduce_operation", "Mean")]
    result = graph.apply(operator, [x, graph.integers(axes)], y.shaped(()) if is_scalar else y, keepDims=keep)
    return graph.reshape(result, y) if is_scalar else result


def arg_min_max(graph: Graph, case: Case, x: int) -> int:
    p, y, is_scalar = case.params, case.outputs[0], case.inputs[0].rank == 1
    operator, inputs = f"ARG_{p.function.upper()}", [x, graph.integers([p.axis])]
    result = graph.apply(operator, inputs, y.shaped(()) if is_scalar else y, outputType=TENSOR_TYPES[y.dtype])
    return graph.reshape(result, y) if is_scalar else result


def _reduced(graph: Graph, operator: str, x: int, axes: Sequence[int]) -> int:
    given = graph.tensors[x]
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(given.shape))
    return graph.apply(operator, [x, graph.integers(axes)], given.shaped(shape), keepDims=True)


def softmax(graph: Graph, case: Case, x: int) -> int:
    def step(x: int, y: Tensor) -> int:
        if case.op == "Softmax":
            return graph.apply("SOFTMAX", [x], y, beta=case.params.beta)
        return graph.apply("LOG_SOFTMAX", [scaled(graph, x, case.params.beta, "a scaled LogSoftmax")], y)

    return on_last_axis(graph, case.params.axis, step, x, case.outputs[0])


@in_nhwc
def local_response(graph: Graph, case: Case, x: int, y: Tensor) -> int:
    p = case.params
    if p.norm_channel_type != "Across":
        raise Unsupported("LOCAL_RESPONSE_NORMALIZATION works across channels")
    options = {"radius": p.norm_size // 2, "bias": p.k, "alpha": p.alpha, "beta": p.beta}
    return graph.apply("LOCAL_RESPONSE_NORMALIZATION", [x], y, **options)


def l2_normalization(graph: Graph, case: Case, x: int) -> int:
    given, y, eps = case.inputs[0], case.outputs[0], case.params.eps

    def step(x: int, y: Tensor) -> int:
        # A quantized sum of squares is 0, or at least the square of the scale.
        if eps == L2_EPS or (given.dtype in QUANTIZED and eps <= given.scales[0] ** 2):
            return graph.apply("L2_NORMALIZATION", [x], y, fusedActivationFunction=0)
        least = graph.real(x, eps, "this eps")
        squares = pointwise(graph, "MAXIMUM", _reduced(graph, "SUM", graph.apply("SQUARE", [x]), [y.rank - 1]), least)
        return pointwise(graph, "MUL", x, graph.apply("RSQRT", [squares]))

    axis = y.rank - 4 + case.params.data_layout.channel_axis
    if axis >= 0:
        return on_last_axis(graph, axis, step, x, y)
    column = (y.size, 1)  # It has a single channel.
    return graph.reshape(step(graph.reshape(x, given.shaped(column)), y.shaped(column)), y)


@np.errstate(all="ignore")
def batch_normalization(graph: Graph, case: Case, x: int) -> int:
    """Folded into a product and a sum, as the converter does."""
    graph.need_float(x, case.op)
    mean, variance, beta, gamma = (_decode(case.constants[name]) for name in ("mean", "variance", "beta", "gamma"))
    gain = gamma / np.sqrt(variance + case.params.eps)
    per_channel = case.inputs[0].shaped(case.params.data_layout.shape(n=1, h=1, w=1, c=len(gain)))
    product = pointwise(graph, "MUL", x, graph.constant(per_channel.holding(gain)))
    return pointwise(graph, "ADD", product, graph.constant(per_channel.holding(beta - mean * gain)))


def instance_normalization(graph: Graph, case: Case, x: int) -> int:
    p, axes = case.params, plane_axes(case.params.data_layout)
    mean = _reduced(graph, "MEAN", x, axes)
    variance = _reduced(graph, "MEAN", graph.apply("SQUARED_DIFFERENCE", [x, mean]), axes)
    gain = scaled(graph, graph.apply("RSQRT", [shifted(graph, variance, p.eps, case.op)]), p.gamma, case.op)
    return shifted(graph, pointwise(graph, "MUL", pointwise(graph, "SUB", x, mean), gain), p.beta, case.op)


LOWERINGS: dict[str, Lowering] = {
    "Mean": reduce,
    "Reduce": reduce,
    "ArgMinMax": arg_min_max,
    "Softmax": softmax,
    "LogSoftmax": softmax,
    "Normalization": local_response,
    "L2Normalization": l2_normalization,
    "BatchNormalization": batch_normalization,
    "InstanceNormalization": instance_normalization,
}
