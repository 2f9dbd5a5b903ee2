"""Convolution2d."""

from typing import NamedTuple

from ...conformance.case import Case
from ...conformance.dtypes import BFLOAT16, FLOAT32, DType
from ...conformance.ops.convolution import CONVOLUTION_2D, Conv2dParams
from ..opstrategy import OpStrategy
from ..picker import BATCHES, CHANNELS, Picker
from ..tensors import bias_for, output_for, tensor, weights_for


class Window(NamedTuple):
    """A sliding window along one axis."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int


def window(pick: Picker, name: str) -> Window:
    """The size is drawn last, so the window always fits."""
    taps = pick.size(f"{name}.taps", (1, 1, 2, 3, 3, 3, 4, 5))
    stride = pick.integer(f"{name}.stride", 1, 4, among=(1, 1, 1, 2, 2, 3, 4))
    dilation = pick.integer(f"{name}.dilation", 1, 3, among=(1, 1, 1, 1, 2, 3))
    reach = (taps - 1) * dilation + 1
    extra = pick.integer(f"{name}.extra", 0, 7)
    padding = pick.one_of("padding", ("none", "same", "any"))
    if padding == "same":
        size = 1 + extra
        total = max((size - 1) // stride * stride + reach - size, 0)
        return Window(size, taps, stride, dilation, total // 2, total - total // 2)
    before, after = (pick.integer(f"{name}.{side}", 0, 3 if padding == "any" else 0) for side in ("before", "after"))
    return Window(max(reach - before - after, 1) + extra, taps, stride, dilation, before, after)


def convolution_2d(pick: Picker, dtype: DType) -> Case:
    layout = pick.layout()
    rows, cols = window(pick, "rows"), window(pick, "cols")
    batch, channels, filters = pick.size("batch", BATCHES), pick.size("channels", CHANNELS), pick.size("k", CHANNELS)
    x = tensor(pick, "input0", dtype, layout.shape(n=batch, h=rows.size, w=cols.size, c=channels))
    weight = weights_for(pick, x, layout.shape(n=filters, h=rows.taps, w=cols.taps, c=channels))
    params = Conv2dParams(
        pad_left=cols.before,
        pad_right=cols.after,
        pad_top=rows.before,
        pad_bottom=rows.after,
        stride_x=cols.stride,
        stride_y=rows.stride,
        dilation_x=cols.dilation,
        dilation_y=rows.dilation,
        bias_enabled=pick.flag("bias_enabled"),
        data_layout=layout,
    )
    bias = {"bias": bias_for(pick, x, weight, filters)} if params.bias_enabled else {}
    y = output_for(pick, FLOAT32 if dtype is BFLOAT16 and pick.chance("widen") else dtype)
    return CONVOLUTION_2D.case([x], [y], params, {"weight": weight, **bias})


FAMILY = [OpStrategy(CONVOLUTION_2D, convolution_2d)]
