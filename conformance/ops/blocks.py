"""The operators that move blocks of an image to its batch or its channels, and back."""

from ..case import INPUT, OUTPUT, Case, Params, Slot
from ..checks import counts, dtype_in, positive, rank, same_dtype, same_element_count
from ..dtypes import USUAL_DTYPES, Array
from ..operator import Operator
from ..rules import Condition, Rule, Rules, rule, undefined
from ..scalars import U32, u32
from ..tensor import Image, Layout, Shape
from .indexing import padded
from .moves import copying, length_is, requantizing

SPATIAL = ("height", "width")


class SpaceToBatchParams(Params, frozen=True):
    block_shape: tuple[U32, ...] = (1, 1)
    pad_list: tuple[tuple[U32, U32], ...] = ((0, 0), (0, 0))
    data_layout: Layout = Layout.NCHW


class BatchToSpaceParams(Params, frozen=True):
    block_shape: tuple[U32, ...] = (1, 1)
    crops: tuple[tuple[U32, U32], ...] = ((0, 0), (0, 0))
    data_layout: Layout = Layout.NCHW


class DepthBlockParams(Params, frozen=True):
    block_size: U32 = 1
    data_layout: Layout = Layout.NHWC


def image_of(case: Case, slot: Slot = INPUT) -> Image:
    return case.params.data_layout.axes(slot.get(case))


def two_entries(param: str) -> Rule:
    return length_is(param, lambda _: len(SPATIAL), "the number of spatial axes")


def positive_block(axis: int) -> Rule:
    def check(case: Case) -> str | None:
        return None if case.params.block_shape[axis] else f"the block's {SPATIAL[axis]} is 0"

    return Rule(f"block_shape.positive_{SPATIAL[axis]}", f"The block's {SPATIAL[axis]} is above 0.", check)


def padded_image(case: Case) -> Image:
    (n, h, w, c), (rows, cols) = image_of(case), case.params.pad_list
    return Image(n, h + sum(rows), w + sum(cols), c)


@rule("output0.padded_elements")
def padded_element_count(case: Case) -> str | None:
    """output0 has as many elements as the padded input."""
    n, h, w, c = padded_image(case)
    found, wanted = u32(case.outputs[0].size), u32(n * h * w * c)
    return None if found == wanted else f"output0 has {found} elements, but the padded input {wanted} (modulo 2^32)"


def whole_padded_blocks(axis: int) -> Rule:
    name = SPATIAL[axis]

    def check(case: Case) -> str | None:
        size, block = u32(padded_image(case)[1 + axis]), case.params.block_shape[axis]
        return f"the padded {name} is {size}, no multiple of the block's {block}" if size % block else None

    return Rule(f"input0.whole_blocks_in_{name}", f"The padded {name} is a multiple of the block's.", check)


def space_to_batch_shapes(case: Case) -> list[Shape]:
    (n, h, w, c), (rows, cols) = padded_image(case), case.params.block_shape
    return [case.params.data_layout.shape(n=n * rows * cols, h=h // rows, w=w // cols, c=c)]


def space_to_batch(case: Case, x: Array) -> Array:
    p: SpaceToBatchParams = case.params
    x = padded(p.data_layout.to_nhwc(x), ((0, 0), *p.pad_list, (0, 0)), 0)
    (n, h, w, c), (rows, cols) = x.shape, p.block_shape
    blocks = x.reshape(n, h // rows, rows, w // cols, cols, c).transpose(2, 4, 0, 1, 3, 5)
    return p.data_layout.from_nhwc(blocks.reshape(-1, h // rows, w // cols, c))


def batch_block_features(space: Slot, margins: str, name: str) -> dict[str, Condition]:
    return {
        "blocks": lambda case: case.params.block_shape != (1, 1),
        "oblong-blocks": lambda case: case.params.block_shape[0] != case.params.block_shape[1],
        "several-images": lambda case: space.get(case).shape[0] > 1,
        name: lambda case: any(map(any, case.params[margins])),
        f"leading-{name}": lambda case: any(before for before, _ in case.params[margins]),
    }


SPACE_TO_BATCH_ND = Operator(
    "SpaceToBatchNd",
    params=SpaceToBatchParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        rank(INPUT, 4),
        rank(OUTPUT, 4),
        two_entries("block_shape"),
        two_entries("pad_list"),
        padded_element_count,
        [[undefined(positive_block(axis)), whole_padded_blocks(axis)] for axis in (0, 1)],
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
    ],
    shapes=space_to_batch_shapes,
    kernel=requantizing(space_to_batch),
    features=batch_block_features(INPUT, "pad_list", "padding"),
)


@rule("input0.whole_blocks")
def whole_batch_blocks(case: Case) -> str | None:
    """The batch is a multiple of the block's area."""
    batch, (rows, cols) = case.inputs[0].shape[0], case.params.block_shape
    return f"the batch is {batch}, no multiple of {rows} * {cols}" if batch % (rows * cols) else None


def batch_to_space_shapes(case: Case) -> list[Shape]:
    p: BatchToSpaceParams = case.params
    (n, h, w, c), (rows, cols) = image_of(case), p.block_shape
    return [p.data_layout.shape(n=n // (rows * cols), h=h * rows - sum(p.crops[0]), w=w * cols - sum(p.crops[1]), c=c)]


def batch_to_space(case: Case, x: Array) -> Array:
    p: BatchToSpaceParams = case.params
    (_, h, w, c), (rows, cols), ((top, bottom), (left, right)) = image_of(case), p.block_shape, p.crops
    blocks = p.data_layout.to_nhwc(x).reshape(rows, cols, -1, h, w, c).transpose(2, 3, 0, 4, 1, 5)
    whole = blocks.reshape(-1, h * rows, w * cols, c)
    return p.data_layout.from_nhwc(whole[:, top : h * rows - bottom, left : w * cols - right])


BATCH_TO_SPACE_ND = Operator(
    "BatchToSpaceNd",
    params=BatchToSpaceParams,
    dtypes=USUAL_DTYPES,
    contract=[counts(inputs=1, outputs=1), dtype_in(INPUT, USUAL_DTYPES), same_dtype(INPUT, OUTPUT)],
    well_formed=[
        rank(INPUT, 4),
        two_entries("block_shape"),
        two_entries("crops"),
        positive_block(0),
        positive_block(1),
        whole_batch_blocks,
    ],
    shapes=batch_to_space_shapes,
    kernel=requantizing(batch_to_space),
    features=batch_block_features(OUTPUT, "crops", "crops"),
)


@rule("block_size.nonzero_area")
def nonzero_area(case: Case) -> str | None:
    """The square of block_size doesn't wrap around to 0."""
    block = case.params.block_size
    return None if u32(block * block) else f"block_size is {block}, whose square is 0 modulo 2^32"


def depth_block_contract(space: Slot, deep: Slot) -> Rules:
    def whole_blocks(case: Case) -> str | None:
        (_, h, w, _), block = image_of(case, space), case.params.block_size
        return f"{space.name} is {h} by {w}, which blocks of {block} don't tile" if h % block or w % block else None

    def whole_depth(case: Case) -> str | None:
        channels, area = image_of(case, deep).c, u32(case.params.block_size**2)
        return f"{deep.name} has {channels} channels, no multiple of {area}" if channels % area else None

    return [
        counts(inputs=1, outputs=1),
        rank(INPUT, 4),
        rank(OUTPUT, 4),
        dtype_in(INPUT, USUAL_DTYPES),
        dtype_in(OUTPUT, USUAL_DTYPES),
        same_element_count(INPUT, OUTPUT),
        positive("block_size"),
        Rule(f"{space.name}.whole_blocks", f"block_size divides {space.name}'s height and width.", whole_blocks),
        undefined(nonzero_area),
        Rule(f"{deep.name}.channels", f"The square of block_size divides {deep.name}'s channels.", whole_depth),
    ]


def depth_block_features(space: Slot) -> dict[str, Condition]:
    return {
        "blocks": lambda case: case.params.block_size > 1,
        "large-blocks": lambda case: case.params.block_size > 2,
        "several-images": lambda case: image_of(case, space).n > 1,
        "several-channels": lambda case: image_of(case, space).c > 1,
        "oblong-image": lambda case: image_of(case, space).h != image_of(case, space).w,
    }


def space_to_depth_shapes(case: Case) -> list[Shape]:
    (n, h, w, c), block = image_of(case), case.params.block_size
    return [case.params.data_layout.shape(n=n, h=h // block, w=w // block, c=c * block**2)]


def space_to_depth(case: Case, x: Array) -> Array:
    (n, h, w, c), block, layout = image_of(case), case.params.block_size, case.params.data_layout
    blocks = layout.to_nhwc(x).reshape(n, h // block, block, w // block, block, c).swapaxes(2, 3)
    return layout.from_nhwc(blocks.reshape(n, h // block, w // block, -1))


def depth_to_space_shapes(case: Case) -> list[Shape]:
    (n, h, w, c), block = image_of(case), case.params.block_size
    return [case.params.data_layout.shape(n=n, h=h * block, w=w * block, c=c // block**2)]


def depth_to_space(case: Case, x: Array) -> Array:
    (n, h, w, _), block, layout = image_of(case), case.params.block_size, case.params.data_layout
    blocks = layout.to_nhwc(x).reshape(n, h, w, block, block, -1).swapaxes(2, 3)
    return layout.from_nhwc(blocks.reshape(n, h * block, w * block, -1))


SPACE_TO_DEPTH = Operator(
    "SpaceToDepth",
    params=DepthBlockParams,
    dtypes=USUAL_DTYPES,
    contract=depth_block_contract(space=INPUT, deep=OUTPUT),
    well_formed=same_dtype(INPUT, OUTPUT),
    shapes=space_to_depth_shapes,
    kernel=requantizing(space_to_depth),
    features=depth_block_features(INPUT),
)

DEPTH_TO_SPACE = Operator(
    "DepthToSpace",
    params=DepthBlockParams,
    dtypes=USUAL_DTYPES,
    contract=depth_block_contract(space=OUTPUT, deep=INPUT),
    well_formed=same_dtype(INPUT, OUTPUT),
    shapes=depth_to_space_shapes,
    kernel=copying(depth_to_space),
    features=depth_block_features(OUTPUT),
)
