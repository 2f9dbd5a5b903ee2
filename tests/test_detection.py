"""DetectionPostProcess's bounds against a plain greedy kernel that breaks ties at random."""

import numpy as np
from test_operators import judged, siblings

from nnconform.conformance import allowed, case_from


def real(tensor):
    return (tensor.stored.astype(np.float32) - tensor.offset) * np.float32(tensor.scales[0] or 1)


def iou(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def greedy(case, rng):
    p = case.params
    encodings, scores, anchors = map(real, case.operands)
    steps, scores = encodings[0] / np.float32([p.scale_y, p.scale_x, p.scale_h, p.scale_w]), scores[0, :, 1:]
    centres, halves = steps[:, :2] * anchors[:, 2:] + anchors[:, :2], np.exp(steps[:, 2:]) * anchors[:, 2:] / 2
    boxes = np.hstack([centres - halves, centres + halves])

    def best_first(items, score):
        return sorted(items, key=lambda item: (-score(item), rng.random()))

    def nms(column, limit):
        kept = []
        for box in best_first(np.flatnonzero(column >= p.nms_score_threshold), column.item):
            if len(kept) < limit and all(iou(boxes[box], boxes[other]) <= p.nms_iou_threshold for other in kept):
                kept.append(box)
        return kept

    classes = range(p.num_classes)
    if p.use_regular_nms:
        found = [(box, each) for each in classes for box in nms(scores[:, each], p.detections_per_class)]
        kept = found = best_first(found, scores.item)[: p.max_detections]
    else:
        kept, listed = nms(scores.max(1), p.max_detections), p.max_classes_per_detection
        found = [(box, each) for box in kept for each in best_first(classes, scores[box].item)[:listed]]
    rows = np.zeros((*case.outputs[1].shape, 6))
    for row, (box, each) in enumerate(found):
        rows[0, row] = [*boxes[box], each, scores[box, each]]
    return [rows[..., :4], rows[..., 4], rows[..., 5], np.array([len(kept)])]


def test_every_order_of_equal_scores_passes_and_most_cases_have_one_answer():
    rng, single = np.random.default_rng(0), 0
    for each in siblings("DetectionPostProcess", 400):
        assert judged(each.case, each.allowed, greedy(each.case, rng)).mismatch is None, (each.pattern, each.case)
        single += all(np.allclose(bounds.low, bounds.high, atol=1e-3) for bounds in each.allowed)
    assert single >= 280


def detected(anchors, scores, iou_threshold):
    """The bounds of the scores and the count, for one class and boxes that are their anchors."""
    count = len(anchors)

    def tensor(shape, data=None):
        return {"shape": shape, "dtype": "Float32"} | ({} if data is None else {"data": np.ravel(data).tolist()})

    case = {
        "op": "DetectionPostProcess",
        "inputs": [tensor([1, count, 4], [0] * 4 * count), tensor([1, count, 2], [[0, score] for score in scores])],
        "outputs": [tensor([1, count, 4]), tensor([1, count]), tensor([1, count]), tensor([1])],
        "constants": {"anchors": tensor([count, 4], anchors)},
        "params": {"max_detections": count, "num_classes": 1, "nms_iou_threshold": iou_threshold}
        | {f"scale_{axis}": 1 for axis in "xywh"},
    }
    _, _, found, total = allowed(case_from(case))
    return found.low[0].round(3).tolist(), found.high[0].round(3).tolist(), (total.low.item(), total.high.item())


def test_a_suppressed_box_suppresses_nothing():
    chain = [[0, 0, 1, 4], [0, 1, 1, 4], [0, 2, 1, 4]]  # Neighbours have IoU 0.6, and the two ends 1/3.
    assert detected(chain, [3, 2, 1], 0.5) == ([3, 1, 0], [3, 1, 0], (2, 2))


def test_an_overlap_on_the_threshold_may_go_either_way():
    assert detected([[0, 0, 1, 4], [0, 1, 1, 4]], [3, 2], 0.6) == ([3, 0], [3, 2], (1, 2))
