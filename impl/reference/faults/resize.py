"""Faults of Resize and ResizeBilinear."""

from ....conformance.case import OUTPUT, Case
from ....conformance.dtypes import Array
from ..fault import Run, fault


@fault("ResizeBilinear")
def resize_loses_flags(case: Case, run: Run) -> list[Array]:
    """align_corners and half_pixel_centers never reach the kernel."""
    return run(case.with_params(align_corners=False, half_pixel_centers=False))


@fault("Resize", "ResizeBilinear")
def resize_doubling_path(case: Case, run: Run) -> list[Array]:
    """A fast path for doubling both sides is taken even with align_corners."""
    p = case.params
    image = p.data_layout.axes(case.inputs[0])
    doubled = (p.target_height, p.target_width) == (2 * image.h, 2 * image.w)
    return run(case.with_params(align_corners=False) if doubled else case)


@fault("Resize")
def resize_nearest_copies(case: Case, run: Run) -> list[Array]:
    """Nearest neighbour copies stored values, whatever the output's quantization."""
    if case.params.method == "Bilinear":
        return run(case)
    return run(OUTPUT.put(case, case.inputs[0].shaped(case.outputs[0].shape)))


@fault("Resize")
def resize_nearest_no_half_pixel(case: Case, run: Run) -> list[Array]:
    """Only the bilinear kernel reads half_pixel_centers."""
    return run(case if case.params.method == "Bilinear" else case.with_params(half_pixel_centers=False))
