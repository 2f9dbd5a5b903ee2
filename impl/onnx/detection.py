"""DetectionPostProcess, around NonMaxSuppression and TopK."""

import numpy as np

from .graph import Graph
from .operation import Emitter, Operation


def _corners(op: Operation) -> str:
    """[1, boxes, 4]"""
    graph, node, p = op.graph, op.graph.node, op.params

    def halves(x: str) -> list[str]:
        return graph.nodes("Split", [x], [np.float32] * 2, axis=-1, num_outputs=2)

    divisors = graph.constant([p.scale_y, p.scale_x, p.scale_h, p.scale_w], np.float32)
    shift, growth = halves(node("Div", op.wide(op.real()), divisors))
    origin, size = halves(op.wide(op.constant(op.case.constants["anchors"])))
    centre = node("Add", node("Mul", shift, size), origin)
    half = node("Mul", node("Mul", node("Exp", growth), size), 0.5)
    return node("Concat", node("Sub", centre, half), node("Add", centre, half), axis=-1)


def _best(graph: Graph, scores: str, count: str) -> list[str]:
    return graph.nodes("TopK", [scores, count], [np.float32, np.int64])


def detection(op: Operation) -> list[str]:
    graph, node, p = op.graph, op.graph.node, op.params
    corners, boxes = _corners(op), op.case.inputs[0].shape[1]
    scores = graph.box(op.wide(op.real(1)), (0, 0, 1), (1, boxes, p.num_classes))
    lists = graph.transpose(scores, (0, 2, 1))
    if not p.use_regular_nms:
        lists = node("ReduceMax", lists, graph.integers([1]))
    # ONNX keeps only the scores above its threshold, and Arm NN those at it too, so that is applied afterwards.
    limits = [graph.integers([p.detections_per_class if p.use_regular_nms else p.max_detections])]
    limits.append(graph.constant([p.nms_iou_threshold], np.float32))
    kept = node("NonMaxSuppression", corners, lists, *limits, gives=np.int64)  # Rows of (batch, list, box).
    eligible = node("GreaterOrEqual", node("GatherND", lists, kept), p.nms_score_threshold, gives=bool)
    kept = node("Compress", kept, eligible, axis=0)
    count = node("Min", node("Shape", kept, end=1), p.max_detections)
    best, order = _best(graph, node("GatherND", lists, kept), count)
    kept = node("Gather", kept, order)
    classes, chosen = (node("Gather", kept, graph.integers(column), axis=1) for column in (1, 2))
    chosen_corners = node("Gather", corners, chosen, axis=1)
    if not p.use_regular_nms:
        each = p.max_classes_per_detection
        best, classes = _best(graph, node("Gather", scores, chosen, axis=1), graph.integers([each]))
        chosen_corners = node("Tile", chosen_corners, graph.integers([1, 1, each]))

    def filled(rows: str, shape: tuple[int, ...]) -> str:
        """Unused rows are zero."""
        zeros = np.zeros(shape, np.float32)
        flat = node("Concat", graph.reshape(op.wide(rows), [-1]), graph.constant(zeros.ravel()), axis=0)
        return graph.reshape(graph.box(flat, [0], [zeros.size]), shape)

    columns = zip((chosen_corners, classes, best), op.case.outputs, strict=False)
    return [*(filled(rows, y.shape) for rows, y in columns), op.wide(count)]


EMITTERS: dict[str, Emitter] = {"DetectionPostProcess": detection}
