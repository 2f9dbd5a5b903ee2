"""Normalizations and reductions."""

import numpy as np

from ...conformance.ops.normalization import image
from ...conformance.ops.reduction import listed_axes, reduced_axes
from .operation import Emitter, Operation


def normalization(op: Operation) -> list[str]:
    """An even size acts as the next odd one. LRN and AveragePool divide by the window's size, and Arm NN doesn't."""
    node, p, size = op.graph.node, op.params, op.params.norm_size | 1
    if p.norm_channel_type == "Across":
        return op.image_result(node("LRN", op.image(), size=size, alpha=p.alpha * size, beta=p.beta, bias=p.k))
    x = op.wide(op.image())
    means = node("AveragePool", node("Mul", x, x), kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1)
    base = node("Add", node("Mul", means, p.alpha * size**2), p.k)
    return op.image_result(node("Div", x, node("Pow", base, p.beta)))


def l2_normalization(op: Operation) -> list[str]:
    """LpNormalization has no eps."""
    graph, p, axis = op.graph, op.params, op.params.data_layout.channel_axis - 4
    has_channels = op.case.inputs[0].rank >= -axis
    if has_channels and not p.eps:
        return op.result(graph.node("LpNormalization", op.real(), axis=axis, p=2))
    x = op.wide(op.real())
    sums = graph.node("ReduceSumSquare", x, graph.integers([axis])) if has_channels else graph.node("Mul", x, x)
    return op.result(graph.node("Div", x, graph.node("Sqrt", graph.node("Max", sums, p.eps))))


def batch_normalization(op: Operation) -> list[str]:
    """In 16 bits a runtime may round the gain and shift that it folds the statistics into."""
    statistics = (op.constant(op.case.constants[name]) for name in ("gamma", "beta", "mean", "variance"))
    operands = map(op.wide, [op.image(), *statistics])
    return op.image_result(op.graph.node("BatchNormalization", *operands, epsilon=op.params.eps))


def instance_normalization(op: Operation) -> list[str]:
    graph, p, channels = op.graph, op.params, image(op.case).c
    x = op.fit_for(op.image(), p.gamma, p.beta)
    gamma, beta = (graph.constant([each] * channels, graph.types[x]) for each in (p.gamma, p.beta))
    return op.image_result(graph.node("InstanceNormalization", x, gamma, beta, epsilon=p.eps))


def reduction(op: Operation) -> list[str]:
    """No result has rank 0: it is a vector of one element."""
    graph, case, keep = op.graph, op.case, op.params.keep_dims
    axes = [graph.integers(listed_axes(case))] if listed_axes(case) else []
    y = graph.node(f"Reduce{op.params.get('reduce_operation', 'Mean')}", op.real(), *axes, keepdims=int(keep))
    return op.result(y) if keep or len(reduced_axes(case)) < case.inputs[0].rank else op.shaped_result(y)


def arg_min_max(op: Operation) -> list[str]:
    p, is_vector = op.params, op.case.inputs[0].rank == 1
    return op.result(op.graph.node(f"Arg{p.function}", op.real(), gives=np.int64, axis=p.axis, keepdims=int(is_vector)))


EMITTERS: dict[str, Emitter] = {
    "ArgMinMax": arg_min_max,
    "BatchNormalization": batch_normalization,
    "InstanceNormalization": instance_normalization,
    "L2Normalization": l2_normalization,
    "Mean": reduction,
    "Normalization": normalization,
    "Reduce": reduction,
}
