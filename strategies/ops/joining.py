"""Concat, Splitter and Stack."""

from collections.abc import Iterator
from itertools import accumulate
from math import prod
from typing import NamedTuple

from msgspec import structs

from ...conformance.case import Case, Handles
from ...conformance.dtypes import DType
from ...conformance.ops.joining import CONCAT, SPLITTER, STACK, ConcatParams, SplitterParams, StackParams
from ...conformance.scalars import u32
from ...conformance.tensor import MAX_RANK, Shape, Tensor
from ..opstrategy import OpStrategy
from ..picker import CHANNELS, MAX_ELEMENTS, SMALL_SIZES, Picker
from ..tensors import inputs_alike, output_like, tensor, with_size

PART_COUNTS = (1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 9)


class Views(NamedTuple):
    whole: Shape
    origins: tuple[Shape, ...]
    shapes: tuple[Shape, ...]


def part_count(pick: Picker, shape: Shape) -> int:
    """Many parts only if they are small."""
    return min(pick.integer("parts", 1, PART_COUNTS[-1], PART_COUNTS), max(2, 2 * MAX_ELEMENTS // prod(shape)))


def tiling(pick: Picker) -> tuple[int, Views]:
    """An axis, and parts that fill a whole along it: in slot order, or at times with the first of them last."""
    first = pick.shape()
    axis = len(first) - 1 - pick.integer("axes_after", 0, len(first) - 1)
    unequal = pick.one_of("unequal", (False, True), among=(0, 1, 1))
    among = CHANNELS if prod(first) <= 16 * first[axis] else SMALL_SIZES
    others = range(1, part_count(pick, first))
    sizes = [first[axis], *(pick.size(f"part{index}", among) if unequal else first[axis] for index in others)]
    starts = list(accumulate(sizes[:-1], initial=0))
    if pick.chance("reordered", 6):
        starts = [(start - sizes[0]) % sum(sizes) for start in starts]
    origins = tuple(with_size((0,) * len(first), axis, start) for start in starts)
    shapes = tuple(with_size(first, axis, size) for size in sizes)
    return axis, Views(with_size(first, axis, sum(sizes)), origins, shapes)


def free_views(pick: Picker) -> Views:
    """Any boxes, which may overlap and leave gaps."""
    whole = pick.shape()
    origins, shapes = [], []
    for index in range(min(part_count(pick, whole), 3)):
        axes = range(-len(whole), 0)
        cuts = [pick.integer(f"view{index}.cut{axis}", 0, whole[axis] - 1, (0, 0, 1, 1, 2, 7)) for axis in axes]
        origins.append(tuple(pick.integer(f"view{index}.origin{axis}", 0, cuts[axis]) for axis in axes))
        shapes.append(tuple(whole[axis] - cuts[axis] for axis in axes))
    return Views(whole, tuple(origins), tuple(shapes))


def concat(pick: Picker, dtype: DType) -> Case:
    axis, views = tiling(pick)
    inputs = inputs_alike(pick, dtype, views.shapes)
    return CONCAT.case(inputs, [output_like(pick, inputs[0])], ConcatParams(axis, views.origins))


def splitter(pick: Picker, dtype: DType) -> Case:
    views = free_views(pick) if pick.chance("free_views", 5) else tiling(pick)[1]
    x = tensor(pick, "input0", dtype, views.whole)
    outputs = [output_like(pick, x, f"output{index}").shaped(shape) for index, shape in enumerate(views.shapes)]
    return SPLITTER.case([x], outputs, SplitterParams(views.origins, views.shapes))


def stack(pick: Picker, dtype: DType) -> Case:
    shape = pick.shape(max_rank=max(max(pick.limits.ranks) - 1, 1))
    inputs = inputs_alike(pick, dtype, (shape,) * part_count(pick, shape))
    params = StackParams(pick.integer("axis", 0, len(shape)), len(inputs), shape)
    return STACK.case(inputs, [output_like(pick, inputs[0])], params)


def wrapped_origins(limit: int, size: int) -> Iterator[tuple[str, int]]:
    """Starts from which `size` elements wrap around: to 0, and as far past it as they can without leaving `limit`."""
    yield "ends at 2^32 - 1", u32(-size - 1)
    yield "wraps to 0", u32(-size)
    yield "wraps furthest", u32(min(limit, size - 1) - size)


def wrapped_views(case: Case, parts: tuple[Tensor, ...], whole: Tensor) -> Iterator[tuple[str, Case]]:
    *others, origin = case.params.view_origins
    for axis, (limit, size) in enumerate(zip(whole.shape, parts[-1].shape, strict=True)):
        for label, start in wrapped_origins(limit, size):
            moved = (*others, with_size(origin, axis, start))
            yield f"the last view {label} on axis {axis}", case.with_params(view_origins=moved)


def concat_edits(case: Case) -> Iterator[tuple[str, Case]]:
    yield from wrapped_views(case, case.inputs, case.outputs[0])
    yield "an input handle but no inputs", structs.replace(case, inputs=(), handles=Handles(inputs=(True,)))


def splitter_edits(case: Case) -> Iterator[tuple[str, Case]]:
    yield from wrapped_views(case, case.outputs, case.inputs[0])
    yield "no outputs and no views", case.with_outputs([]).with_params(view_origins=(), view_sizes=())


def stack_edits(case: Case) -> Iterator[tuple[str, Case]]:
    empty = structs.replace(case, inputs=()).with_params(num_inputs=0)
    yield "no inputs, and num_inputs says so", empty
    yield "no inputs, and an empty output", STACK.infer(empty)
    for rank in (MAX_RANK - 1, MAX_RANK):
        shape = (*case.params.input_shape, *(1,) * rank)[:rank]
        inputs = tuple(x.shaped(shape) for x in case.inputs)
        raised = structs.replace(case, inputs=inputs).with_params(input_shape=shape)
        (y,) = STACK.infer(raised).outputs
        yield f"inputs and input_shape of rank {rank}", raised.with_outputs([y.shaped(y.shape[:MAX_RANK])])


FAMILY = [
    OpStrategy(CONCAT, concat, edits=concat_edits),
    OpStrategy(SPLITTER, splitter, edits=splitter_edits),
    OpStrategy(STACK, stack, edits=stack_edits),
]
