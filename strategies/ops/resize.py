"""Resize and ResizeBilinear."""

from typing import Any

from ...conformance.case import Case
from ...conformance.dtypes import DType
from ...conformance.ops.resize import RESIZE, RESIZE_BILINEAR, ResizeBilinearParams, ResizeParams
from ...conformance.tensor import Tensor
from ..opstrategy import OpStrategy
from ..picker import BATCHES, CHANNELS, MAX_ELEMENTS, Picker
from ..tensors import output_like, tensor

# A long side lets a fixed-point coordinate drift.
SIDES = (1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 7, 8, 9, 10, 13, 17, 41, 97)


def resized_input(pick: Picker, dtype: DType) -> tuple[Tensor, dict[str, Any]]:
    """The input, and the params that both operators have."""
    layout = pick.layout()
    coordinates = pick.mode("coordinates", ("plain", "align_corners", "half_pixel_centers"))
    rows, cols = pick.size("rows", SIDES), pick.size("cols", SIDES)
    # Kernels have paths of their own for doubling both sides.
    if pick.chance("doubled", 6) and 2 * max(rows, cols) <= pick.limits.max_size:
        height, width = 2 * rows, 2 * cols
    else:
        height, width = pick.size("target_height", SIDES), pick.size("target_width", SIDES)
    room = max(2 * MAX_ELEMENTS // max(rows * cols, height * width), 1)
    channels = min(pick.size("channels", CHANNELS), room)
    batch = min(pick.size("batch", BATCHES), room // channels)
    return tensor(pick, "input0", dtype, layout.shape(n=batch, h=rows, w=cols, c=channels)), {
        "target_width": width,
        "target_height": height,
        "data_layout": layout,
        "align_corners": coordinates == "align_corners",
        "half_pixel_centers": coordinates == "half_pixel_centers",
    }


def resize(pick: Picker, dtype: DType) -> Case:
    x, shared = resized_input(pick, dtype)
    params = ResizeParams(method=pick.mode("method", ("NearestNeighbor", "Bilinear")), **shared)
    return RESIZE.case([x], [output_like(pick, x)], params)


def resize_bilinear(pick: Picker, dtype: DType) -> Case:
    x, shared = resized_input(pick, dtype)
    return RESIZE_BILINEAR.case([x], [output_like(pick, x)], ResizeBilinearParams(**shared))


FAMILY = [OpStrategy(RESIZE, resize), OpStrategy(RESIZE_BILINEAR, resize_bilinear)]
