"""What it costs a kernel to decode a quantized tensor."""

from math import frexp

from ..dtypes import QUANTIZED
from ..tensor import Tensor


def offset_magnitude(tensor: Tensor) -> float:
    """The real size of the zero point, which kernels that work on stored values take off at the end."""
    return abs(tensor.offset) * tensor.scales[0] if tensor.dtype in QUANTIZED else 0.0


def decodes_exactly(tensor: Tensor) -> bool:
    """A product with a power of two is never rounded."""
    return tensor.dtype not in QUANTIZED or all(frexp(scale)[0] == 0.5 for scale in tensor.scales)
