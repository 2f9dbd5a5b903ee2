"""Faults of the operators that move data."""

import numpy as np
from msgspec import structs

from ....conformance.case import INPUT, INPUT_1, Case
from ....conformance.dtypes import BFLOAT16, FLOAT32, FLOAT_INFO, FLOATS, QUANTIZED, SIGNED32, SIGNED64, Array
from ....conformance.ops.indexing import is_set
from ....conformance.ops.joining import origins
from ....conformance.ops.reshaping import inverse
from ....conformance.tensor import Layout, Tensor
from ..fault import Run, fault


def quantized_as(x: Tensor, model: Tensor) -> Tensor:
    return structs.replace(x, scales=model.scales, offset=model.offset)


@fault("Concat", "Stack")
def join_first_quantization(case: Case, run: Run) -> list[Array]:
    """Every input is decoded with the first one's scale and offset."""
    return run(structs.replace(case, inputs=tuple(quantized_as(x, case.inputs[0]) for x in case.inputs)))


@fault("Concat")
def concat_ignores_origins(case: Case, run: Run) -> list[Array]:
    """The inputs are joined in slot order, wherever their views lie."""
    return run(case.with_params(view_origins=origins([x.shape for x in case.inputs], case.params.concat_axis)))


@fault("Splitter", "Gather", "SpaceToDepth", "BatchToSpaceNd")
def move_skips_requantization(case: Case, run: Run) -> list[Array]:
    """Stored values are copied although the output has another scale or offset."""
    return run(case.with_outputs([quantized_as(y, case.inputs[0]) for y in case.outputs]))


@fault("Stack")
def stack_four_byte_elements(case: Case, run: Run) -> list[Array]:
    """A fast path for axis 0 takes every element for 4 bytes, so the later inputs of narrower types go astray."""
    (y,) = run(case)
    if case.params.axis or y.itemsize >= 4:
        return [y]
    spread = np.zeros((len(y), y[0].size * 4 // y.itemsize), y.dtype)
    spread[:, : y[0].size] = y.reshape(len(y), -1)
    return [spread.ravel()[: y.size].reshape(y.shape)]


@fault("Permute", "Transpose")
def permutation_inverted(case: Case, run: Run) -> list[Array]:
    """The mapping is applied the other way round."""
    (y,) = run(case.with_params(dim_mappings=inverse(case.params.dim_mappings)))
    return [y.reshape(case.outputs[0].shape)]


@fault("Transpose")
def transpose_tile_corner(case: Case, run: Run) -> list[Array]:
    """When the last axis moves, the corner that 4 by 4 tiles leave over on both axes is never written."""
    y, moved_to = run(case)[0].copy(), case.params.dim_mappings.index(case.inputs[0].rank - 1)
    if moved_to < y.ndim - 1 and min(y.shape[moved_to], y.shape[-1]) > 4:
        np.moveaxis(y, moved_to, -2)[..., y.shape[moved_to] // 4 * 4 :, y.shape[-1] // 4 * 4 :] = 0
    return [y]


@fault("Slice")
def slice_first_begin(case: Case, run: Run) -> list[Array]:
    """At rank 4, the slice always starts at the first image."""
    begin = case.params.begin
    return run(case.with_params(begin=(0, *begin[1:])) if len(begin) == 4 else case)


@fault("StridedSlice")
def strided_slice_backward_mask(case: Case, run: Run) -> list[Array]:
    """With a negative stride, a masked end stops short of element 0."""
    p, y = case.params, run(case)[0].copy()
    kept = [axis for axis in range(len(p.stride)) if not is_set(p.shrink_axis_mask, axis)]
    for place, axis in enumerate(kept):
        if p.stride[axis] == -1 and is_set(p.end_mask, axis):
            np.moveaxis(y, place, 0)[-1] = 0
    return [y]


@fault("StridedSlice")
def strided_slice_negative_shrink(case: Case, run: Run) -> list[Array]:
    """A shrunk axis clamps a negative index to 0, instead of counting from the end."""
    p = case.params
    begin = (max(index, 0) if is_set(p.shrink_axis_mask, axis) else index for axis, index in enumerate(p.begin))
    return run(case.with_params(begin=tuple(begin)))


@fault("Gather", "Concat")
def move_through_float32(case: Case, run: Run) -> list[Array]:
    """Signed32 values pass through float32, so those above 2^24 lose their low bits."""
    (y,) = run(case)
    return [y.astype(np.float32).astype(y.dtype) if case.outputs[0].dtype is SIGNED32 else y]


@fault("Gather")
def gather_byte_indices(case: Case, run: Run) -> list[Array]:
    """Indices are kept in 8 bits."""
    return run(INPUT_1.put(case, case.inputs[1].holding(case.inputs[1].stored % 256)))


@fault("Pad")
def pad_five_axes(case: Case, run: Run) -> list[Array]:
    """At rank 5 the input is never copied."""
    x = case.inputs[0]
    return run(INPUT.put(case, x.holding(np.full(x.shape, case.params.pad_value))) if x.rank == 5 else case)


@fault("Pad")
def pad_with_zero_point(case: Case, run: Run) -> list[Array]:
    """A quantized tensor is padded with its zero point, whatever pad_value says."""
    y = case.outputs[0]
    return run(case.with_params(pad_value=float(y.offset)) if y.dtype in QUANTIZED else case)


@fault("SpaceToBatchNd")
def space_to_batch_stored_zero(case: Case, run: Run) -> list[Array]:
    """The padding is a stored zero, not a real one."""
    x = Tensor.of(case.inputs[0].shape, FLOAT32)
    (inside,) = run(INPUT.put(case, x.holding(np.ones(x.shape))).with_outputs([x.shaped(case.outputs[0].shape)]))
    (y,) = run(case)
    return [np.where(inside, y, np.zeros_like(y))]


@fault("BatchToSpaceNd")
def batch_to_space_crop_sides(case: Case, run: Run) -> list[Array]:
    """The left and right crops change places."""
    rows, (left, right) = case.params.crops
    return run(case.with_params(crops=(rows, (right, left))))


@fault("DepthToSpace")
def depth_to_space_channel_order(case: Case, run: Run) -> list[Array]:
    """In NCHW the deep channels are read channel first, as a pixel shuffle does, and not block first."""
    x = case.inputs[0]
    if case.params.data_layout is Layout.NHWC:
        return run(case)
    shuffled = x.stored.reshape(x.shape[0], -1, case.params.block_size**2, *x.shape[2:]).swapaxes(1, 2)
    return run(INPUT.put(case, x.holding(shuffled)))


@fault("Fill")
def fill_floors(case: Case, run: Run) -> list[Array]:
    """A fraction stored to Signed32 is rounded down, not toward zero."""
    return run(case.with_params(value=case.params.value // 1) if case.outputs[0].dtype is SIGNED32 else case)


@fault("Fill")
def fill_truncates_bfloat16(case: Case, run: Run) -> list[Array]:
    """A BFloat16 value is the float32's upper half, without rounding."""
    upper_half = (np.array(case.params.value, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
    return run(case.with_params(value=float(upper_half)) if case.outputs[0].dtype is BFLOAT16 else case)


@fault("Rank")
def rank_skips_leading_ones(case: Case, run: Run) -> list[Array]:
    """Leading axes of size 1 aren't counted."""
    shape = case.inputs[0].shape
    while len(shape) > 1 and shape[0] == 1:
        shape = shape[1:]
    return run(INPUT.put(case, case.inputs[0].shaped(shape)))


@fault("Reshape", "Constant", "MemCopy")
def copy_flushes_subnormals(case: Case, run: Run) -> list[Array]:
    """Floats are copied through arithmetic that flushes subnormals to zero."""
    (y,), dtype = run(case), case.outputs[0].dtype
    if dtype not in FLOATS:
        return [y]
    return [np.where(abs(y.astype(np.float32)) < float(FLOAT_INFO[dtype].smallest_normal), np.zeros_like(y), y)]


@fault("MemCopy", "MemImport", "Debug")
def copy_whole_words(case: Case, run: Run) -> list[Array]:
    """Past 64 bytes, only whole words of 4 bytes are copied."""
    y = run(case)[0].copy()
    if y.nbytes > 64:
        y.reshape(-1)[y.nbytes // 4 * 4 // y.itemsize :] = 0
    return [y]


@fault("Slice", "Permute")
def move_narrows_signed64(case: Case, run: Run) -> list[Array]:
    """Signed64 values keep only their low 32 bits."""
    (y,) = run(case)
    return [y.astype(np.int32).astype(y.dtype) if case.outputs[0].dtype is SIGNED64 else y]
