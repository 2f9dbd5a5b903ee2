"""DetectionPostProcess. It takes box encodings and scores to boxes, classes, scores and their count."""

import math

from ..case import INPUT, INPUT_1, OUTPUT, OUTPUT_1, OUTPUT_2, OUTPUT_3, Case, Params, constant_slot
from ..checks import counts, dtype_in, positive, present, rank, shape_is
from ..dtypes import FLOAT32, USUAL_DTYPES
from ..operator import Operator, has_mixed_operands
from ..rules import rule
from ..scalars import U32, u32
from ..tensor import Shape
from .detection_kernel import detect

ANCHORS = constant_slot("anchors")


class DetectionParams(Params, frozen=True):
    max_detections: U32 = 0
    max_classes_per_detection: U32 = 1
    detections_per_class: U32 = 1
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    num_classes: U32 = 0
    use_regular_nms: bool = False
    scale_x: float = 0.0
    scale_y: float = 0.0
    scale_w: float = 0.0
    scale_h: float = 0.0


def box_count(case: Case) -> int:
    return case.constants["anchors"].shape[0]


def detection_shapes(case: Case) -> list[Shape]:
    rows = case.params.max_detections * case.params.max_classes_per_detection
    return [(1, rows, 4), (1, rows), (1, rows), (1,)]


@rule("nms_iou_threshold.range")
def iou_in_range(case: Case) -> str | None:
    """nms_iou_threshold is above 0 and at most 1."""
    found = case.params.nms_iou_threshold
    return f"nms_iou_threshold is {found:.9g}, outside (0, 1]" if found <= 0 or found > 1 else None  # NaN passes.


@rule("input1.classes")
def one_score_a_class(case: Case) -> str | None:
    """Each box has a score for each class and one for the background."""
    found, wanted = case.inputs[1].shape[2], u32(case.params.num_classes + 1)
    return None if found == wanted else f"input1 has {found} scores a box, but num_classes + 1 is {wanted}"


@rule("thresholds.not_nan")
def comparable_thresholds(case: Case) -> str | None:
    """Neither threshold is NaN."""
    for name in ("nms_score_threshold", "nms_iou_threshold"):
        if math.isnan(getattr(case.params, name)):
            return f"{name} is NaN"
    return None


@rule("params.scales")
def usable_divisors(case: Case) -> str | None:
    """scale_x, scale_y, scale_w and scale_h are finite and not 0."""
    for name in ("scale_x", "scale_y", "scale_w", "scale_h"):
        if not 0 < abs(scale := getattr(case.params, name)) < math.inf:
            return f"{name} is {scale:.9g}"
    return None


@rule("max_classes_per_detection.range")
def enough_classes(case: Case) -> str | None:
    """Without regular NMS, there are as many classes as a detection lists."""
    p: DetectionParams = case.params
    if p.use_regular_nms or p.max_classes_per_detection <= p.num_classes:
        return None
    return f"max_classes_per_detection is {p.max_classes_per_detection}, but num_classes is {p.num_classes}"


DETECTION_POST_PROCESS = Operator(
    "DetectionPostProcess",
    params=DetectionParams,
    constants=["anchors"],
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=2, outputs=4),
        present(ANCHORS),
        rank(INPUT, 3),
        rank(INPUT_1, 3),
        rank(ANCHORS, 2),
        [dtype_in(slot, USUAL_DTYPES) for slot in (INPUT, INPUT_1, ANCHORS)],
        rank(OUTPUT, 3),
        rank(OUTPUT_2, 2),
        rank(OUTPUT_1, 2),
        rank(OUTPUT_3, 1),
        [dtype_in(slot, {FLOAT32}) for slot in (OUTPUT, OUTPUT_2, OUTPUT_1, OUTPUT_3)],
        iou_in_range,
        one_score_a_class,
    ],
    well_formed=[
        positive("num_classes"),
        shape_is(ANCHORS, lambda case: (box_count(case), 4), "[boxes, 4]"),
        shape_is(INPUT, lambda case: (1, box_count(case), 4), "[1, boxes, 4]"),
        shape_is(INPUT_1, lambda case: (1, box_count(case), case.params.num_classes + 1), "[1, boxes, classes + 1]"),
        comparable_thresholds,
        usable_divisors,
        enough_classes,
    ],
    shapes=detection_shapes,
    kernel=detect,
    features={
        "several-classes": lambda case: case.params.num_classes > 1,
        "classes-per-detection": lambda case: case.params.max_classes_per_detection > 1,
        "class-limit": lambda case: (
            case.params.use_regular_nms and case.params.detections_per_class < case.params.max_detections
        ),
        "spare-rows": lambda case: case.params.max_detections > box_count(case),
        "score-threshold": lambda case: case.params.nms_score_threshold != 0,
        "unequal-scales": lambda case: (
            case.params.scale_x != case.params.scale_y or case.params.scale_w != case.params.scale_h
        ),
        "mixed-dtypes": has_mixed_operands,
    },
)
