"""SpaceToBatchNd, BatchToSpaceNd, SpaceToDepth and DepthToSpace."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ...conformance.case import INPUT, OUTPUT, Case, Slot
from ...conformance.dtypes import DType
from ...conformance.ops.blocks import (
    BATCH_TO_SPACE_ND,
    DEPTH_TO_SPACE,
    SPACE_TO_BATCH_ND,
    SPACE_TO_DEPTH,
    BatchToSpaceParams,
    DepthBlockParams,
    SpaceToBatchParams,
    image_of,
)
from ...conformance.scalars import U32_MAX, u32
from ...conformance.tensor import Image
from ..opstrategy import OpStrategy
from ..picker import BATCHES, CHANNELS, MAX_ELEMENTS, Picker
from ..tensors import output_like, tensor

BLOCKS = (1, 2, 2, 2, 2, 3, 3, 4, 5)
BLOCK_COUNTS = (1, 1, 2, 2, 3, 4)


class Tiles(NamedTuple):
    """Whole blocks along one axis. The margins, which are padded or cropped, leave at least one element."""

    block: int
    number: int
    margins: tuple[int, int]

    @property
    def inner(self) -> int:
        return self.block * self.number - sum(self.margins)


def tiles(pick: Picker, name: str) -> Tiles:
    block, number = pick.size(f"{name}.block", BLOCKS), pick.size(f"{name}.blocks", BLOCK_COUNTS)
    spare = block * number - 1 if pick.one_of("margins", (False, True), among=(0, 1, 1)) else 0
    before = pick.integer(f"{name}.before", 0, spare, among=(0, 0, 1, 1, 2, 3, 5))
    return Tiles(block, number, (before, pick.integer(f"{name}.after", 0, spare - before, among=(0, 0, 1, 1, 2, 3, 5))))


def batch_and_channels(pick: Picker, pixels: int) -> tuple[int, int]:
    """Fewer channels for a large image."""
    batch = pick.size("batch", BATCHES)
    return batch, min(pick.size("channels", CHANNELS), max(MAX_ELEMENTS // (batch * pixels), 2))


def space_to_batch(pick: Picker, dtype: DType) -> Case:
    layout, rows, cols = pick.layout(), tiles(pick, "rows"), tiles(pick, "cols")
    n, c = batch_and_channels(pick, rows.block * rows.number * cols.block * cols.number)
    x = tensor(pick, "input0", dtype, layout.shape(n=n, h=rows.inner, w=cols.inner, c=c))
    params = SpaceToBatchParams((rows.block, cols.block), (rows.margins, cols.margins), layout)
    return SPACE_TO_BATCH_ND.case([x], [output_like(pick, x)], params)


def batch_to_space(pick: Picker, dtype: DType) -> Case:
    layout, rows, cols = pick.layout(), tiles(pick, "rows"), tiles(pick, "cols")
    n, c = batch_and_channels(pick, rows.block * rows.number * cols.block * cols.number)
    x = tensor(pick, "input0", dtype, layout.shape(n=n * rows.block * cols.block, h=rows.number, w=cols.number, c=c))
    params = BatchToSpaceParams((rows.block, cols.block), (rows.margins, cols.margins), layout)
    return BATCH_TO_SPACE_ND.case([x], [output_like(pick, x)], params)


def depth_blocks(pick: Picker) -> tuple[DepthBlockParams, Image]:
    """The image counts blocks, and the channels of the shallow side."""
    params = DepthBlockParams(pick.size("block", BLOCKS), pick.layout())
    h, w = pick.size("rows", BLOCK_COUNTS), pick.size("cols", BLOCK_COUNTS)
    n, c = batch_and_channels(pick, h * w * params.block_size**2)
    return params, Image(n, h, w, c)


def space_to_depth(pick: Picker, dtype: DType) -> Case:
    p, (n, h, w, c) = depth_blocks(pick)
    x = tensor(pick, "input0", dtype, p.data_layout.shape(n=n, h=h * p.block_size, w=w * p.block_size, c=c))
    return SPACE_TO_DEPTH.case([x], [output_like(pick, x)], p)


def depth_to_space(pick: Picker, dtype: DType) -> Case:
    p, (n, h, w, c) = depth_blocks(pick)
    x = tensor(pick, "input0", dtype, p.data_layout.shape(n=n, h=h, w=w, c=c * p.block_size**2))
    return DEPTH_TO_SPACE.case([x], [x], p)


def space_to_batch_edits(case: Case) -> Iterator[tuple[str, Case]]:
    (top, bottom), (left, right) = case.params.pad_list
    rows, cols = (U32_MAX, u32(top + bottom + 1)), (U32_MAX, u32(left + right + 1))
    yield "the padded height wraps to fit", case.with_params(pad_list=(rows, (left, right)))
    yield "the padded width wraps to fit", case.with_params(pad_list=((top, bottom), cols))


def depth_block_edits(space: Slot, deep: Slot, case: Case) -> Iterator[tuple[str, Case]]:
    """The element counts stay equal, so that the later rules decide."""

    def with_images(block: int, shallow: Image, stacked: Image) -> Case:
        edited = case.with_params(block_size=block)
        for slot, image in ((space, shallow), (deep, stacked)):
            edited = slot.put(edited, slot.get(case).shaped(case.params.data_layout.shape(*image)))
        return edited

    block, shallow, stacked = case.params.block_size, image_of(case, space), image_of(case, deep)
    n, h, w, c = shallow
    yield "both sides are shallow", with_images(block, shallow, shallow)
    yield "only the height moves to the channels", with_images(block, shallow, Image(n, h // block, w, c * block))
    yield "the height is folded into the batch", with_images(block, Image(n * h, 1, w, c), stacked)
    yield "the width is folded into the batch", with_images(block, Image(n * w, h, 1, c), stacked)
    for huge in (2**16 - 1, 2**16, 2**16 + 1):
        yield f"one block of {huge}", with_images(huge, Image(1, huge, huge, 1), Image(1, 1, 1, u32(huge**2)))


FAMILY = [
    OpStrategy(SPACE_TO_BATCH_ND, space_to_batch, edits=space_to_batch_edits),
    OpStrategy(BATCH_TO_SPACE_ND, batch_to_space),
    OpStrategy(SPACE_TO_DEPTH, space_to_depth, edits=partial(depth_block_edits, INPUT, OUTPUT)),
    OpStrategy(DEPTH_TO_SPACE, depth_to_space, edits=partial(depth_block_edits, OUTPUT, INPUT)),
]
