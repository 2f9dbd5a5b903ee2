"""The geometry of convolutions and pools."""

from collections.abc import Sequence
from typing import NamedTuple

from ..conformance.dtypes import DType
from ..conformance.ops.windows import Window
from ..conformance.tensor import Layout, Tensor
from .picker import BATCHES, CHANNELS, SMALL_SIZES, Picker
from .tensors import tensor

MAX_SIZE = 4200


class Profile(NamedTuple):
    """What each size is drawn from. A case is large in one respect at a time, which keeps it cheap."""

    batch: Sequence[int] = (1, 1, 1, 2)
    channels: Sequence[int] = SMALL_SIZES
    filters: Sequence[int] = SMALL_SIZES
    taps: Sequence[int] = (1, 1, 2, 3, 3)
    dilation: Sequence[int] = (1, 1, 1, 1, 2)  # Empty for an operator that has none.
    # How far the image is beyond its least size.
    extra_rows: Sequence[int] = (0, 1, 2)
    extra_cols: Sequence[int] = (0, 1, 2, 3)
    strides: Sequence[int] = (1, 1, 1, 2, 2, 3, 4)


SPATIAL = Profile(BATCHES, (1, 1, 2, 3, 3, 4), (1, 2, 3), (1, 2, 3, 3, 4, 5, 7), (1, 1, 1, 2, 3), range(7), range(8))
DEEP = Profile(channels=CHANNELS[7:])
WIDE = Profile(channels=(1, 2, 3), filters=(1, 2, 3), extra_cols=CHANNELS[11:])


def sized(pick: Picker, name: str, among: Sequence[int]) -> int:
    """Unlike `Picker.size`, its range doesn't depend on `among`, so shrinking the profile changes nothing."""
    return pick.integer(name, 1, min(MAX_SIZE, pick.limits.max_size), among)


def _window(pick: Picker, name: str, profile: Profile, extras: Sequence[int], like: Window | None) -> Window:
    """Without padding, and with the extra size in place of the size."""
    taps = sized(pick, f"{name}.taps", (like.taps,) if like else profile.taps)
    stride = pick.integer(f"{name}.stride", 1, 4, (like.stride,) if like else profile.strides)
    dilation = 1
    if profile.dilation:
        most = max(min((pick.limits.max_size - 1) // max(taps - 1, 1), 3), 1)
        dilation = pick.integer(f"{name}.dilation", 1, most, (like.dilation,) if like else profile.dilation)
    return Window(pick.integer(f"{name}.extra", 0, MAX_SIZE, extras), taps, stride, 0, 0, dilation)


def _unpadded(pick: Picker, profile: Profile) -> dict[str, Window]:
    """Often square, since runtimes have kernels of their own for those."""
    rows = _window(pick, "rows", profile, profile.extra_rows, None)
    cols = _window(pick, "cols", profile, profile.extra_cols, rows if pick.chance("square", 3) else None)
    return {"rows": rows, "cols": cols}


def _pads(pick: Picker, name: str, padding: str, most: int) -> tuple[int, int]:
    if padding == "none":
        return 0, 0
    before = pick.integer(f"{name}.before", 0, most, (0, 1, 1, 2, 3))
    return before, before if padding == "even" else pick.integer(f"{name}.after", 0, most, (0, 1, 1, 2, 3))


def _padding(pick: Picker) -> str:
    """Shrinking leads from SAME, whose pads follow from the sizes, to pads that it can lower one by one."""
    return pick.one_of("padding", ("none", "any", "even", "same"), among=(0, 0, 1, 1, 2, 3, 3))


def sliding(pick: Picker, profile: Profile, pads_below_taps: bool = False) -> list[Window]:
    """Rows and columns. The size comes last, so the window always fits."""
    padding, windows = _padding(pick), []
    for name, axis in _unpadded(pick, profile).items():
        reach = (axis.taps - 1) * axis.dilation + 1
        if padding == "same":
            size = min(axis.size + (reach + 1) // 2, pick.limits.max_size)
            total = max((size - 1) // axis.stride * axis.stride + reach - size, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = _pads(pick, name, padding, min(axis.taps - 1, 3) if pads_below_taps else 3)
            size = min(max(reach - before - after, 1) + axis.size, pick.limits.max_size)
        windows.append(axis._replace(size=size, before=before, after=after))
    return windows


def transposed(pick: Picker, profile: Profile) -> list[Window]:
    """Rows and columns of a transposed convolution. The padding always leaves some output."""
    padding, windows = _padding(pick), []
    for name, axis in _unpadded(pick, profile._replace(dilation=())).items():
        axis = axis._replace(size=min(axis.size + 1, pick.limits.max_size))
        total = max(axis.taps - axis.stride, 0)
        before, after = (total // 2, total - total // 2) if padding == "same" else _pads(pick, name, padding, 3)
        before = min(before, axis.transposed_size - 1)
        windows.append(axis._replace(before=before, after=min(after, axis.transposed_size - 1 - before)))
    return windows


def image(pick: Picker, dtype: DType, layout: Layout, profile: Profile, rows: Window, cols: Window) -> Tensor:
    batch, channels = sized(pick, "batch", profile.batch), sized(pick, "channels", profile.channels)
    return tensor(pick, "input0", dtype, layout.shape(n=batch, h=rows.size, w=cols.size, c=channels))
