"""Concat, Splitter and Stack: several parts and one whole."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params, Slot
from ..checks import Side, dtype_in, input_count, output_count, rank_at_most, same_dtype, same_dtypes, tensors_on
from ..dtypes import in_order
from ..operator import OUTPUT_SHAPES, Operator
from ..rules import Condition, Rule, Rules, rewrite, rule, shadowed, undefined, unreachable, when
from ..scalars import U32, u32
from ..tensor import MAX_RANK, Shape, Tensor
from .moves import MOVABLE_DTYPES, box, constructible, decoded, encoded, length_is


class ConcatParams(Params, frozen=True):
    concat_axis: U32 = 1
    view_origins: tuple[tuple[U32, ...], ...] = ()


class SplitterParams(Params, frozen=True):
    view_origins: tuple[tuple[U32, ...], ...] = ()
    view_sizes: tuple[tuple[U32, ...], ...] = ()  # Never read: a view has its output's shape.


class StackParams(Params, frozen=True):
    axis: U32 = 0
    num_inputs: U32 = 0
    input_shape: tuple[U32, ...] = ()


def origins(shapes: Sequence[Shape], axis: int) -> tuple[Shape, ...]:
    """Of views that follow one another along an axis."""
    starts = accumulate((shape[axis] for shape in shapes[:-1]), initial=0)
    return tuple(tuple(start * (each == axis) for each in range(len(shapes[0]))) for start in starts)


def some_tensor(side: Side) -> Rule:
    parts = tensors_on(side)
    return Rule(f"{side}s.any", f"There is an {side}.", lambda case: None if parts(case) else f"there are no {side}s")


def some_handle(side: Side) -> Rule:
    handles = attrgetter(f"{side}_handles")

    def check(case: Case) -> str | None:
        return None if handles(case) else f"there are no {side} handles"

    return Rule(f"handles.any_{side}", f"There is an {side} handle, even if a null one.", check)


def movable_dtypes(side: Side) -> Rule:
    parts, wanted = tensors_on(side), " or ".join(in_order(MOVABLE_DTYPES))

    def check(case: Case) -> str | None:
        for index, part in enumerate(parts(case)):
            if part.dtype not in MOVABLE_DTYPES:
                return f"{side}{index} is {part.dtype}, not {wanted}"
        return None

    return Rule(f"{side}s.dtype", f"Each {side} is {wanted}.", check)


def part_ranks(side: Side, whole: Slot, exact: bool) -> Rule:
    """Arm NN only indexes each part by the whole's axes, so it lets further ones through."""
    parts = tensors_on(side)

    def check(case: Case) -> str | None:
        wanted = len(whole.get(case).shape)
        for index, part in enumerate(parts(case)):
            if len(part.shape) < wanted or (exact and len(part.shape) > wanted):
                return f"{side}{index} has rank {part.rank}, but {whole.name} has rank {wanted}"
        return None

    if exact:
        return Rule(f"{side}s.rank", f"Each {side} has {whole.name}'s rank.", check)
    return Rule(f"{side}s.min_rank", f"Each {side} has {whole.name}'s rank or more.", check)


def views_inside(side: Side, whole: Slot, wraps: bool) -> Rule:
    parts = tensors_on(side)

    def check(case: Case) -> str | None:
        limits = whole.get(case).shape
        for index, (origin, part) in enumerate(zip(case.params.view_origins, parts(case), strict=True)):
            for axis, limit in enumerate(limits):
                end = origin[axis] + part.shape[axis]
                if end > limit and not (wraps and u32(end) <= limit):
                    return f"on axis {axis} {side}{index} ends at {end}, but {whole.name} has size {limit}"
        return None

    if wraps:
        return Rule("views.inside", f"Each view ends inside {whole.name}, modulo 2^32.", check)
    return Rule("views.no_wrap", f"Each view ends inside {whole.name} without wrapping around.", check)


def views(side: Side, whole: Slot) -> Rules:
    """Each tensor on this side is a box within the whole."""
    parts = tensors_on(side)

    def origin_ranks(case: Case) -> str | None:
        wanted = len(whole.get(case).shape)
        for index, origin in enumerate(case.params.view_origins):
            if len(origin) != wanted:
                return f"view_origins[{index}] has {len(origin)} entries, but {whole.name} has rank {wanted}"
        return None

    return [
        length_is("view_origins", lambda case: len(parts(case)), f"the number of {side}s"),
        Rule("view_origins.rank", f"Each origin has one entry for each axis of {whole.name}.", origin_ranks),
        part_ranks(side, whole, exact=False),
        views_inside(side, whole, wraps=True),
    ]


class View(NamedTuple):
    start: Shape
    end: Shape
    slot: int


def overlaps(case: Case, parts: tuple[Tensor, ...], axis: int) -> Iterator[tuple[int, int]]:
    """The pairs of parts that share an element. It takes linear time if they follow one another along `axis`."""
    placed = enumerate(zip(case.params.view_origins, parts, strict=True))
    boxes = [View(origin, tuple(map(add, origin, part.shape)), slot) for slot, (origin, part) in placed]
    reaching: list[View] = []
    for view in sorted(boxes, key=lambda view: view.start[axis]):
        reaching = [other for other in reaching if other.end[axis] > view.start[axis]]
        for other in reaching:
            if all(a < d and c < b for a, b, c, d in zip(view.start, view.end, other.start, other.end, strict=True)):
                yield other.slot, view.slot
        reaching.append(view)


def part_features(side: Side) -> dict[str, Condition]:
    parts = tensors_on(side)
    return {
        f"several-{side}s": lambda case: len(parts(case)) > 1,
        f"many-{side}s": lambda case: len(parts(case)) > 4,
        "mixed-quantization": lambda case: len({(part.scales, part.offset) for part in parts(case)}) > 1,
    }


def view_features(side: Side) -> dict[str, Condition]:
    parts = tensors_on(side)
    return {
        **part_features(side),
        "unequal-parts": lambda case: len({part.shape for part in parts(case)}) > 1,
        "reordered-views": lambda case: list(case.params.view_origins) != sorted(case.params.view_origins),
    }


@rule("concat_axis.range")
def concat_axis_at_most_rank(case: Case) -> str | None:
    """concat_axis is input0's rank or less."""
    axis, rank = case.params.concat_axis, len(case.inputs[0].shape)
    return None if axis <= rank else f"concat_axis is {axis}, above input0's rank of {rank}"


@rule("concat_axis.exists")
def concat_axis_exists(case: Case) -> str | None:
    """concat_axis is an axis of input0."""
    axis, rank = case.params.concat_axis, len(case.inputs[0].shape)
    return None if axis < rank else f"concat_axis is {axis}, but input0 has rank {rank}"


@rule("views.disjoint")
def disjoint_views(case: Case) -> str | None:
    """No two inputs go to the same element."""
    pair = next(overlaps(case, case.inputs, case.params.concat_axis), None)
    return pair and f"the views of input{pair[0]} and input{pair[1]} overlap"


@rule("views.cover")
def covering_views(case: Case) -> str | None:
    """The inputs fill the output."""
    given, needed = sum(x.size for x in case.inputs), case.outputs[0].size
    return None if given == needed else f"the inputs hold {given} elements, but output0 has {needed}"


def on_last_axis(case: Case) -> bool:
    return len(case.inputs[0].shape) - case.params.concat_axis == 1


def concat_shapes(case: Case) -> list[Shape]:
    ends = (map(add, origin, x.shape) for origin, x in zip(case.params.view_origins, case.inputs, strict=True))
    return [tuple(map(max, zip(*ends, strict=True)))]


def concat(case: Case, num: Arithmetic) -> list[Estimate]:
    parts = [decoded(x, num) for x in case.inputs]
    whole = np.empty(case.outputs[0].shape, parts[0].dtype)
    for origin, part in zip(case.params.view_origins, parts, strict=True):
        whole[box(origin, part.shape)] = part
    return [encoded(whole, num, *case.inputs)]


CONCAT_PARTS = [views("input", OUTPUT), movable_dtypes("input"), same_dtypes("input", OUTPUT)]

CONCAT = Operator(
    "Concat",
    params=ConcatParams,
    dtypes=MOVABLE_DTYPES,
    contract=[
        output_count(1),
        some_handle("input"),
        some_handle("output"),
        some_tensor("input"),
        unreachable(some_tensor("output")),
        concat_axis_at_most_rank,
        when(on_last_axis, otherwise=CONCAT_PARTS),  # Arm NN returns early on the last axis.
    ],
    well_formed=[
        concat_axis_exists,
        when(on_last_axis, rewrite(CONCAT_PARTS, lambda rule: rule.named(f"last_axis.{rule.name}"))),
        part_ranks("input", OUTPUT, exact=True),
        views_inside("input", OUTPUT, wraps=False),
        disjoint_views,
        covering_views,
    ],
    implied=OUTPUT_SHAPES,
    shapes=concat_shapes,
    kernel=concat,
    features={
        **view_features("input"),
        "not-first-axis": lambda case: case.params.concat_axis > 0,
        "not-last-axis": lambda case: not on_last_axis(case),
    },
)


def splitter(case: Case, num: Arithmetic) -> list[Estimate]:
    whole, placed = decoded(case.inputs[0], num), zip(case.params.view_origins, case.outputs, strict=True)
    return [encoded(whole[box(origin, y.shape)], num, case.inputs[0]) for origin, y in placed]


def split_axes(case: Case) -> set[int]:
    whole = case.inputs[0].shape
    return {axis for y in case.outputs for axis, size in enumerate(y.shape) if size != whole[axis]}


def is_partition(case: Case) -> bool:
    return sum(y.size for y in case.outputs) == case.inputs[0].size and not any(overlaps(case, case.outputs, 0))


SPLITTER = Operator(
    "Splitter",
    params=SplitterParams,
    dtypes=MOVABLE_DTYPES,
    contract=[
        input_count(1),
        movable_dtypes("output"),
        same_dtypes("output", INPUT),
        some_tensor("output"),
        views("output", INPUT),
    ],
    well_formed=[part_ranks("output", INPUT, exact=True), views_inside("output", INPUT, wraps=False)],
    kernel=splitter,
    features={
        **view_features("output"),
        "not-first-axis": lambda case: bool(split_axes(case) - {0}),
        "not-last-axis": lambda case: bool(split_axes(case) - {case.inputs[0].rank - 1}),
        "overlaps-or-gaps": lambda case: not is_partition(case),
    },
)


@rule("num_inputs.matches")
def counted_inputs(case: Case) -> str | None:
    """num_inputs is the number of inputs."""
    stated, found = case.params.num_inputs, len(case.inputs)
    return None if stated == found else f"num_inputs is {stated}, but there are {found} inputs"


@rule("inputs.shape")
def stated_shapes(case: Case) -> str | None:
    """Each input has the shape input_shape."""
    stated = case.params.input_shape
    for index, x in enumerate(case.inputs):
        if x.shape != stated:
            return f"input{index} has shape {list(x.shape)}, but input_shape is {list(stated)}"
    return None


@rule("input_shape.max_rank")
def room_for_an_axis(case: Case) -> str | None:
    """input_shape has rank 4 or less."""
    rank = len(case.params.input_shape)
    return None if rank < MAX_RANK else f"input_shape has rank {rank}, above {MAX_RANK - 1}"


@rule("axis.range")
def stack_axis_at_most_rank(case: Case) -> str | None:
    """axis is input_shape's rank or less."""
    axis, rank = case.params.axis, len(case.params.input_shape)
    return None if axis <= rank else f"axis is {axis}, above input_shape's rank of {rank}"


@rule("output0.min_rank")
def stacked_rank(case: Case) -> str | None:
    """output0's rank is above input_shape's."""
    found, rank = len(case.outputs[0].shape), len(case.params.input_shape)
    return None if found > rank else f"output0 has rank {found}, not above input_shape's {rank}"


def stack_shapes(case: Case) -> list[Shape]:
    p: StackParams = case.params
    return [(*p.input_shape[: p.axis], p.num_inputs, *p.input_shape[p.axis :])]


def stacked_sizes(where: str, axes: Callable[[StackParams], slice]) -> Rule:
    def check(case: Case) -> str | None:
        found, (wanted,), compared = case.outputs[0].shape, stack_shapes(case), axes(case.params)
        if found[compared] == wanted[compared]:
            return None
        return f"output0 has shape {list(found)}, which differs from {list(wanted)} {where} axis {case.params.axis}"

    return Rule(f"output0.{where}_axis", f"output0 has the stacked shape {where} the new axis.", check)


def stack(case: Case, num: Arithmetic) -> list[Estimate]:
    return [encoded(np.stack([decoded(x, num) for x in case.inputs], case.params.axis), num, *case.inputs)]


STACK = Operator(
    "Stack",
    params=StackParams,
    dtypes=MOVABLE_DTYPES,
    contract=[
        constructible("input_shape"),
        output_count(1),
        counted_inputs,
        stated_shapes,
        shadowed(room_for_an_axis, stack_axis_at_most_rank),
        stacked_rank,
        stacked_sizes("before", lambda p: slice(p.axis)),
        stacked_sizes("on", lambda p: slice(p.axis, p.axis + 1)),
        stacked_sizes("after", lambda p: slice(p.axis + 1, len(p.input_shape) + 1)),  # Further axes pass.
        unreachable(rank_at_most(OUTPUT, MAX_RANK)),
        undefined(some_tensor("input")),
        dtype_in(INPUT, MOVABLE_DTYPES),
        same_dtypes("input", INPUT),
        same_dtype(INPUT, OUTPUT),
    ],
    shapes=stack_shapes,
    kernel=stack,
    features={
        **part_features("input"),
        "not-first-axis": lambda case: case.params.axis > 0,
        "last-axis": lambda case: case.params.axis == len(case.params.input_shape),
    },
)
