"""Tensor infos and their quantization."""

from ..conformance.dtypes import (
    ASYMMETRIC,
    INTEGER_RANGE,
    PER_AXIS_S8,
    QASYMM_S8,
    QASYMM_U8,
    QSYMM_S8,
    QSYMM_S16,
    QUANTIZED,
    QUANTIZED_8,
    DType,
)
from ..conformance.ops.weights import BIAS_DTYPES
from ..conformance.scalars import f32
from ..conformance.tensor import Shape, Tensor
from .picker import Picker

# Powers of two make rounding ties; the others don't. Together they span ratios from 2^-20 to 2^20.
SCALES = tuple(map(f32, (1, 0.5, 0.25, 2**-4, 0.1, 0.02, 0.0473, 0.007, 2**-7, 1 / 255, 0.0131, 3, 2**-14, 2**6, 3e-4)))
OFFSETS = {
    QASYMM_U8: (0, 128, 1, 3, 100, 127, 128, 140, 254, 255),
    QASYMM_S8: (0, 0, 1, -1, 3, -20, 50, -127, -128, 127),
}
PER_AXIS_FACTORS = (1, 0.5, 1.37, 2, 0.11, 0.77, 3.1)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def conventional(pick: Picker) -> bool:
    """Whether this case keeps to the quantization that many runtimes insist on. Half of all cases do."""
    return not pick.chance("unconventional")


def quantization(pick: Picker, name: str, dtype: DType) -> tuple[float, int]:
    """A scale and an offset. Both are 0 for a type that isn't quantized."""
    if dtype not in QUANTIZED:
        return 0.0, 0
    scale = pick.one_of(f"{name}.scale", SCALES)
    if dtype is QSYMM_S16 and scale != 1:
        scale /= 256  # Keeps real values in the same range as the 8-bit types'.
    return scale, pick.one_of(f"{name}.offset", OFFSETS[dtype]) if dtype in ASYMMETRIC else 0


def tensor(pick: Picker, name: str, dtype: DType, shape: Shape) -> Tensor:
    """With its own per-tensor quantization."""
    scale, offset = quantization(pick, name, dtype)
    return Tensor(shape, dtype, (scale,), offset)


def per_axis_tensor(pick: Picker, name: str, dtype: DType, shape: Shape, axis: int, count: int | None = None) -> Tensor:
    """With `count` scales: by default one for each index of `axis`."""
    scale, _ = quantization(pick, name, dtype)
    step = pick.integer(f"{name}.spread", 1, len(PER_AXIS_FACTORS) - 1)
    factors = (PER_AXIS_FACTORS[index * step % len(PER_AXIS_FACTORS)] for index in range(count or shape[axis]))
    return Tensor(shape, dtype, tuple(f32(scale * factor) for factor in factors), 0, axis)


def alike(pick: Picker, name: str, first: Tensor, shape: Shape) -> Tensor:
    """Of the first's type. By convention it has the first's quantization too."""
    if first.dtype not in QUANTIZED or conventional(pick):
        return first.shaped(shape)
    return tensor(pick, name, first.dtype, shape)


def inputs_alike(pick: Picker, dtype: DType, shapes: tuple[Shape, ...]) -> list[Tensor]:
    first = tensor(pick, "input0", dtype, shapes[0])
    return [first, *(alike(pick, f"input{index}", first, shapes[index]) for index in range(1, len(shapes)))]


def output_for(pick: Picker, dtype: DType, usual: tuple[float, int] | None = None, name: str = "output0") -> Tensor:
    """
    An output, whose shape `Operator.case` infers. A conventional case gives it the `usual` scale and offset.

    Otherwise its quantization is drawn, and most of the case's data siblings then fit it to the golden result. So
    the kernel's estimate must not depend on it.
    """
    if dtype in QUANTIZED and usual and conventional(pick):
        return Tensor((1,), dtype, (usual[0],), usual[1])
    pick.fits_outputs = dtype in QUANTIZED
    return tensor(pick, name, dtype, (1,))


def output_like(pick: Picker, x: Tensor, name: str = "output0") -> Tensor:
    """The output of an operator that by convention keeps its input's quantization."""
    return output_for(pick, x.dtype, (x.scales[0], x.offset), name)


def unit_range(dtype: DType, signed: bool) -> tuple[float, int] | None:
    """The customary quantization of results in [-1, 1] if `signed`, and otherwise in [0, 1]."""
    if dtype not in QUANTIZED:
        return None
    low, high = INTEGER_RANGE[dtype]
    if signed or dtype not in ASYMMETRIC:
        return 2 / (high - low + 1), (low + high + 1) // 2
    return 1 / 256, low


def weights_for(pick: Picker, dtype: DType, shape: Shape, axis: int = 0, count: int | None = None) -> Tensor:
    """For an input of this type: per-tensor or per-axis. Conventional signed weights are symmetric."""
    if dtype not in QUANTIZED_8:
        return tensor(pick, "weight", dtype, shape)
    usual = conventional(pick)
    if pick.chance("weight.per_axis", 3):
        dtype = QSYMM_S8 if usual else pick.one_of("weight.per_axis_dtype", (QSYMM_S8, PER_AXIS_S8))
        return per_axis_tensor(pick, "weight", dtype, shape, axis, count)
    dtype = dtype if usual else pick.one_of("weight.dtype", (dtype, QASYMM_U8, QASYMM_S8, QSYMM_S8))
    weight = tensor(pick, "weight", dtype, shape)
    return Tensor(shape, dtype, weight.scales, 0) if usual and dtype is QASYMM_S8 else weight


def bias_for(pick: Picker, x: Tensor, weight: Tensor, count: int) -> Tensor:
    """Its scale is the product of the others, or at times as far from that as the contract's tolerance allows."""
    scales = [f32(x.scales[0] * scale) for scale in weight.scales]
    if x.dtype in QUANTIZED and max(scales) < 1e-3 and not conventional(pick) and pick.chance("bias.own_scale"):
        scales = [f32(scale + min(scale, 9e-7)) for scale in scales]
    return Tensor((count,), BIAS_DTYPES[x.dtype], tuple(scales), 0, None if weight.quant_dim is None else 0)
