"""DetectionPostProcess."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs
from numpy.random import Generator

from ...conformance.case import INPUT_1, Case
from ...conformance.dtypes import ASYMMETRIC, FLOAT32, FLOATS, INTEGER_RANGE, USUAL_DTYPES, Array, DType, in_order
from ...conformance.ops.detection import DETECTION_POST_PROCESS, DetectionParams
from ...conformance.scalars import U32_MAX, f32, u32
from ...conformance.tensor import Shape, Tensor
from ..data import PATTERNS, holding, holding_real
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import conventional

BOXES = (1, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 8, 9, 10, 12, 15, 16, 17, 20, 33, 65)
CLASSES = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 8, 17)
DETECTIONS = (1, 2, 3, 3, 4, 5, 6, 10, 20)
SCORE_THRESHOLDS = tuple(map(f32, (0, 0.5, 0.25, 0.3, 0.75, 0.9, 1e-8, -0.5, 1)))
IOU_THRESHOLDS = tuple(map(f32, (0.5, 0.3, 0.6, 0.4, 0.2, 0.75, 0.01, 1)))
# (x, y, w, h). The second is what SSD models use.
BOX_SCALES = ((1, 1, 1, 1), (10, 10, 5, 5), (8, 12, 4, 6), (10, 5, 5, 2.5), (3, 2, 1.5, 7))


def operand(pick: Picker, name: str, dtype: DType, shape: Shape, low: float, high: float) -> Tensor:
    """Quantized to hold about the range from `low` to `high`."""
    if not conventional(pick) and pick.chance("mixed_dtypes", 3) and name != "input0":
        dtype = pick.one_of(f"{name}.dtype", in_order(USUAL_DTYPES))
    if dtype in FLOATS:
        return Tensor.of(shape, dtype)
    least, most = INTEGER_RANGE[dtype]
    room = pick.one_of(f"{name}.room", (1, 1.07, 1.9))
    if dtype not in ASYMMETRIC:
        return Tensor(shape, dtype, (f32(room * high / -least),), 0)
    scale = f32(room * (high - low) / (most - least + 1))
    return Tensor(shape, dtype, (scale,), least + round(-low / scale) + (0 if room == 1 else 5))


def detection_post_process(pick: Picker, dtype: DType) -> Case:
    regular = pick.flag("use_regular_nms")
    boxes, classes = pick.size("boxes", BOXES), pick.size("classes", CLASSES)
    listed = pick.size("max_classes_per_detection", (1, 1, 1, 1, 2, 2, 3))
    x, y, w, h = map(f32, pick.one_of("scales", BOX_SCALES))
    params = DetectionParams(
        max_detections=pick.size("max_detections", DETECTIONS),
        max_classes_per_detection=listed if regular else min(listed, classes),
        detections_per_class=pick.size("detections_per_class", (1, 1, 2, 2, 3, 5, 100)),
        nms_score_threshold=pick.one_of("nms_score_threshold", SCORE_THRESHOLDS),
        nms_iou_threshold=pick.one_of("nms_iou_threshold", IOU_THRESHOLDS),
        num_classes=classes,
        use_regular_nms=regular,
        scale_x=x,
        scale_y=y,
        scale_w=w,
        scale_h=h,
    )
    encodings = operand(pick, "input0", dtype, (1, boxes, 4), -2, 2)
    scores = operand(pick, "input1", dtype, (1, boxes, classes + 1), 0, 1)
    anchors = operand(pick, "anchors", dtype, (boxes, 4), 0, 1)
    return DETECTION_POST_PROCESS.case(
        [encodings, scores], [Tensor.of((1,), FLOAT32)] * 4, params, {"anchors": anchors}
    )


def detection_data(case: Case, rng: Generator, pattern: str) -> Case:
    """Boxes that all have an area and overlap by chance. The pattern decides their spread and the scores."""
    encodings, scores = case.inputs
    anchors = case.constants["anchors"]
    spread = {"clustered": 0.1, "wide": 1, "large": 1}.get(pattern, 0.4)
    # Centres, then sizes.
    placed = rng.random(anchors.shape) * (spread, spread, 0.35, 0.35) + (0.5 - spread / 2, 0.5 - spread / 2, 0.25, 0.25)
    if pattern == "large" and anchors.dtype in FLOATS:
        placed *= 100  # Pixels.
    steps = rng.uniform(-2, 2, encodings.shape) * min(1, case.params.scale_x / 8)
    inputs = holding_real(encodings, steps), _scores(scores, rng, pattern, case.params.nms_score_threshold)
    return structs.replace(case, inputs=inputs, constants={"anchors": holding_real(anchors, placed)})


def _scores(tensor: Tensor, rng: Generator, pattern: str, threshold: float) -> Tensor:
    """Mostly distinct, since every tie loosens the bounds."""
    if pattern in ("wide", "large") and tensor.dtype in FLOATS:
        return holding(tensor, PATTERNS[pattern](rng, tensor))
    values: Array = (rng.permutation(tensor.size) + 1) / (tensor.size + 1)
    match pattern:
        case "ties":
            values = np.rint(values * 8) / 8
        case "sparse":
            values *= rng.random(tensor.size) < 0.3
        case "negative":
            values -= 0.8
        case "non-finite":
            values[rng.integers(tensor.size)] = np.inf
        case "positive" | "signs":  # One score lies on the threshold.
            values[rng.integers(tensor.size)] = threshold
    return holding_real(tensor, values)


def class_count_edits(case: Case) -> Iterator[tuple[str, Case]]:
    scores = case.inputs[1]
    for label, classes in (("num_classes + 1 wraps", U32_MAX), ("background only", 0)):
        fitting = scores.shaped((*scores.shape[:2], u32(classes + 1)))
        yield label, INPUT_1.put(case.with_params(num_classes=classes), fitting)


FAMILY = [OpStrategy(DETECTION_POST_PROCESS, detection_post_process, detection_data, class_count_edits)]
