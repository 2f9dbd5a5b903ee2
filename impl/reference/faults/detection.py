"""Faults of DetectionPostProcess."""

import numpy as np

from ....conformance.case import INPUT_1, Case
from ....conformance.dtypes import Array
from ..fault import Run, fault


@fault("DetectionPostProcess")
def detection_strict_threshold(case: Case, run: Run) -> list[Array]:
    """A score that equals the threshold is dropped."""
    above = np.nextafter(np.float32(case.params.nms_score_threshold), np.float32(np.inf))
    return run(case.with_params(nms_score_threshold=float(above)))


@fault("DetectionPostProcess")
def detection_scales_swapped(case: Case, run: Run) -> list[Array]:
    """The height and width scales change places."""
    return run(case.with_params(scale_w=case.params.scale_h, scale_h=case.params.scale_w))


@fault("DetectionPostProcess")
def detection_class_limit(case: Case, run: Run) -> list[Array]:
    """Regular NMS keeps one box too many for each class."""
    return run(case.with_params(detections_per_class=case.params.detections_per_class + 1))


@fault("DetectionPostProcess")
def detection_union_uncorrected(case: Case, run: Run) -> list[Array]:
    """The union counts the intersection twice."""
    threshold = case.params.nms_iou_threshold
    return run(case.with_params(nms_iou_threshold=threshold / max(1 - threshold, threshold)))


@fault("DetectionPostProcess")
def detection_background_counted(case: Case, run: Run) -> list[Array]:
    """The scores are read from the background's column on."""
    scores = case.inputs[1]
    return run(INPUT_1.put(case, scores.holding(np.roll(scores.stored, 1, 2))))


@fault("DetectionPostProcess")
def detection_boxes_clipped(case: Case, run: Run) -> list[Array]:
    """Corners below 0 are raised to 0."""
    boxes, *others = run(case)
    return [np.maximum(boxes, 0), *others]
