"""
Box decoding and non-maximum suppression.

Equal scores, and values within rounding of a threshold, make several selections right. So each question has two
answers, `surely` and `maybe`, and each output row may hold any candidate that could land in it.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, Estimate, Span
from ..case import Case
from ..dtypes import FLOAT32, QUANTIZED, STORAGE, Array
from .decoding import decodes_exactly, offset_magnitude

# A row of the result is a box's four corners, its class and its score.
BOX, CLASS, SCORE = np.s_[..., :4], np.s_[..., 4], np.s_[..., 5]
SCORES_OUTPUT = 2
# How many overlapping pairs are looked at together, over all classes. It bounds the memory.
MAX_PAIRS = 2**20


class Answer(NamedTuple):
    surely: Array
    maybe: Array


class Selection(NamedTuple):
    """The candidates that may be detected, as flat indexes into [lists, boxes], and the places they may take."""

    candidates: Array
    earliest: Array
    latest: Array
    least: int  # The number of detections.
    most: int


def decode_boxes(case: Case, num: Arithmetic) -> tuple[Array, Array]:
    """The corners (ymin, xmin, ymax, xmax), and their error, which is NaN where a kernel may overflow."""
    p, anchors = case.params, num.real(case.constants["anchors"])
    steps = num.real(case.inputs[0])[0] / np.array([p.scale_y, p.scale_x, p.scale_h, p.scale_w], num.precision)
    origin, size, growth = anchors[:, :2], anchors[:, 2:], np.exp(steps[:, 2:])
    shift, half = steps[:, :2] * size, growth * size / 2
    centre, reach = shift + origin, abs(shift) + abs(origin) + abs(half)
    # exp turns its argument's absolute error into a relative one.
    error = (reach * 8 + abs(half) * (16 + 8 * abs(steps[:, 2:]))) * num.roundoff + (abs(size) + 2) * 2 * num.underflow
    error = np.where(reach + growth + abs(steps[:, :2]) < num.largest / 4, error, np.nan)
    return np.concatenate([centre - half, centre + half], 1), np.concatenate([error, error], 1)


def _areas(corners: Array) -> tuple[Array, Array]:
    """Each pair's intersection, and the sum of its two areas."""
    starts, ends = np.ascontiguousarray(corners.T).reshape(2, 2, 1, -1)  # Each is [y and x, 1, boxes].
    sides = np.maximum(np.minimum(ends.mT, ends) - np.maximum(starts.mT, starts), 0)
    shared = sides[0] * sides[1]
    own = shared.diagonal()
    return shared, own[:, None] + own


def overlapping(corners: Array, threshold: float) -> Answer:
    """IoU > threshold, with the union multiplied out."""
    shared, both = _areas(corners)
    over = shared * (1 + threshold) > both * threshold
    return Answer(over, over)


def overlapping_within(corners: Array, error: Array, threshold: float, num: Arithmetic) -> Answer:
    """The error is several roundings of a box's own size, so it covers the arithmetic of IoU too."""
    outward = error * (-1, -1, 1, 1)
    (least_shared, least_both), (most_shared, most_both) = _areas(corners - outward), _areas(corners + outward)
    # Kernels disagree about a box without area, and about one whose area underflows or overflows.
    usable = (least_shared.diagonal() * num.roundoff**0.5 > num.underflow) & (most_both.diagonal() < num.largest / 2)
    known = usable[:, None] & usable
    surely = known & (least_shared * (1 + threshold) > most_both * threshold)
    return Answer(surely, ~known | (most_shared * (1 + threshold) >= least_both * threshold))


def _suppress(order: Array, eligible: Answer, overlaps: Answer) -> Answer:
    """
    Greedy NMS of each list in `order`, [lists, boxes], where lower comes first. The answer is flat.

    A box is kept unless a kept one before it overlaps it. Each round settles at least the next box of every list.
    """
    first, second = overlaps.maybe.nonzero()
    before, after = order.take(first, 1), order.take(second, 1)
    lists, pairs = ((before <= after) & (first != second) & eligible.maybe.take(first, 1)).nonzero()
    certain = (before < after)[lists, pairs] & overlaps.surely[first, second][pairs]
    starts = lists * order.shape[1]
    source, target = starts + first[pairs], starts + second[pairs]
    sure_source, sure_target = source[certain], target[certain]
    maybe, last_count = eligible.maybe.ravel(), -1
    while True:
        surely = eligible.surely.flatten()
        surely[target[maybe[source]]] = False
        if (count := np.count_nonzero(maybe)) == last_count:
            return Answer(surely, maybe)
        maybe, last_count = eligible.maybe.flatten(), count
        maybe[sure_target[surely[sure_source]]] = False


def _places(order: Array, kept: Answer, starts: Array | None = None) -> tuple[Array, Array]:
    """How many of the kept surely, and at most, come before each. Only those from its entry in `starts` on count."""
    sure, possible = np.sort(order[kept.surely]), np.sort(order[kept.maybe])
    earliest, latest = sure.searchsorted(order), possible.searchsorted(order, "right") - 1
    if starts is None:
        return earliest, latest
    return earliest - sure.searchsorted(starts), latest - possible.searchsorted(starts)


def select(case: Case, order: Array, eligible: Answer, overlaps: Answer) -> Selection:
    """`order` ranks the scores with integers from 0, the best, to below its size. Equal ranks may go either way."""
    p = case.params
    at_once = max(1, MAX_PAIRS // (1 + int(np.count_nonzero(overlaps.maybe))))
    groups = (slice(start, start + at_once) for start in range(0, len(order), at_once))
    kept = [
        _suppress(order[lists], Answer(eligible.surely[lists], eligible.maybe[lists]), overlaps) for lists in groups
    ]
    surely, maybe = np.concatenate(kept, 1)
    flat = order.ravel()
    if p.use_regular_nms:
        starts = np.arange(order.size) // order.shape[1] * order.size
        earliest, latest = _places(flat + starts, Answer(surely, maybe), starts)
        surely, maybe = surely & (latest < p.detections_per_class), maybe & (earliest < p.detections_per_class)
    earliest, latest = _places(flat, Answer(surely, maybe))
    (chosen,) = (maybe & (earliest < p.max_detections)).nonzero()
    least, most = (min(int(np.count_nonzero(each)), p.max_detections) for each in (surely, maybe))
    return Selection(chosen, earliest[chosen], latest[chosen], least, most)


class Detector:
    def __init__(self, case: Case, num: Arithmetic) -> None:
        self.case, self.num, self.p = case, num, case.params
        self.corners, self.error = decode_boxes(case, num)
        self.scores = num.real(case.inputs[1])[0, :, 1:]  # The first column is the background.
        # Regular NMS has a list of boxes for each class. The fast form has one, of each box's best score.
        self.lists = self.scores.T if self.p.use_regular_nms else self.scores.max(1)[None]
        self.rows_each = 1 if self.p.use_regular_nms else self.p.max_classes_per_detection

    def _rows(self, candidates: Array) -> tuple[Array, Array]:
        """What these candidates would write, [candidates, rows each, 6], and their boxes' indexes."""
        classes, boxes = np.divmod(candidates, len(self.corners))
        if self.p.use_regular_nms:
            classes = classes[:, None]
        else:
            classes = (-self.scores[boxes]).argsort(1, kind="stable")[:, : self.rows_each]
        rows = np.empty((len(boxes), self.rows_each, 6), self.num.precision)
        rows[BOX], rows[CLASS], rows[SCORE] = self.corners[boxes, None], classes, self.scores[boxes[:, None], classes]
        return rows, boxes

    def _outputs(self, rows: Array, count: int) -> list[Array]:
        """Unused rows are zero."""
        table = np.zeros((*self.case.outputs[1].shape, 6), rows.dtype)
        table[0, : len(rows) * self.rows_each] = rows.reshape(-1, 6)
        return [table[BOX], table[CLASS], table[SCORE], np.array([count], rows.dtype)]

    def values(self) -> list[Array]:
        """One right answer: the lower index wins a tie."""
        order = (-self.lists).argsort(None, kind="stable").argsort().reshape(self.lists.shape)
        eligible = self.lists >= self.p.nms_score_threshold
        found = select(
            self.case, order, Answer(eligible, eligible), overlapping(self.corners, self.p.nms_iou_threshold)
        )
        return self._outputs(self._rows(found.candidates[found.earliest.argsort()])[0], found.least)

    def _as_compared(self, scores: Array) -> Array:
        return scores.astype(STORAGE[self.num.accumulator])

    def score_error(self, scores: Array) -> Array:
        """Decoding rounds a quantized score, and may take the form q * scale - offset * scale."""
        return self.num.relative(abs(scores) + offset_magnitude(self.case.inputs[1]), 3)

    def _eligible(self) -> Answer:
        tensor, threshold = self.case.inputs[1], self.p.nms_score_threshold
        exact = decodes_exactly(tensor) and self.num.accumulator is FLOAT32
        size = abs(threshold) + offset_magnitude(tensor)
        margin = 0 if exact or math.isinf(threshold) else size * 4 * self.num.roundoff
        return Answer(self.lists >= threshold + margin, self.lists >= threshold - margin)

    @cached_property
    def spans(self) -> list[Span]:
        """The least and greatest right value of each element. Both are NaN where anything is right."""
        keys = -self._as_compared(self.lists)
        overlaps = overlapping_within(self.corners, self.error, self.p.nms_iou_threshold, self.num)
        found = select(self.case, np.sort(keys, None).searchsorted(keys), self._eligible(), overlaps)
        low, boxes = self._rows(found.candidates)
        high, error = low.copy(), self.error[boxes, None]
        low[BOX] -= error
        high[BOX] += error
        if not self.p.use_regular_nms:  # A box's classes of equal score may come in any order.
            tied = self._as_compared(self.scores[boxes, None]) == self._as_compared(low[SCORE])[..., None]
            low[CLASS], high[CLASS] = tied.argmax(2), self.p.num_classes - 1 - tied[..., ::-1].argmax(2)
        places = np.arange(found.most)[:, None]
        fits = ((found.earliest <= places) & (places <= found.latest))[..., None, None]
        ends = []
        for extreme, rows, start, count in (
            (np.minimum, low, np.inf, found.least),
            (np.maximum, high, -np.inf, found.most),
        ):
            end = extreme.reduce(np.broadcast_to(rows, (found.most, *rows.shape)), 1, where=fits, initial=start)
            end[found.least :] = extreme(end[found.least :], 0)
            ends.append(self._outputs(end, count))
        return list(zip(*ends, strict=True))


def detect(case: Case, num: Arithmetic) -> list[Estimate]:
    detector = Detector(case, num)
    if np.isnan(detector.scores).any():  # They can't be sorted.
        return [Estimate.unjudged(y) for y in case.outputs]

    def estimate(index: int, value: Array) -> Estimate:
        def span() -> Span:
            low, high = detector.spans[index]
            if index != SCORES_OUTPUT or case.inputs[1].dtype not in QUANTIZED:
                return low, high
            return low - detector.score_error(low), high + detector.score_error(high)

        return Estimate(value, span=span, free=lambda: np.isnan(detector.spans[index][0]))

    return [estimate(index, value) for index, value in enumerate(detector.values())]
