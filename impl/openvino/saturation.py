"""
OpenVINO's documented "saturation issue". An x86 CPU without VNNI adds each two products of uint8 by int8 in 16 bits.

No setting turns that off, and OpenVINO doesn't say whether a device has it, so one case is run to find out.
"""

import numpy as np

from ...conformance.case import Case
from ...conformance.codec import case_from
from ...conformance.dtypes import INTEGER_RANGE, QASYMM_U8, QUANTIZED_8, Array

OPS = (
    *("Convolution2d", "DepthwiseConvolution2d", "TransposeConvolution2d", "NnapiTransposeConv2d"),
    *("FullyConnected", "QLstm", "QuantizedLstm"),
)
UINT8_MAX, INT16_MAX = 2**8 - 1, 2**15 - 1
PROBE = case_from(
    {
        "op": "Convolution2d",
        "inputs": [{"shape": [1, 2, 1, 1], "dtype": "QAsymmU8", "scales": [1], "data": [252, 253]}],
        "outputs": [{"shape": [1, 1, 1, 1], "dtype": "QAsymmU8", "scales": [256]}],
        "constants": {"weight": {"shape": [1, 2, 1, 1], "dtype": "QAsymmS8", "scales": [1], "data": [125, 124]}},
    }
)


def shown_by(result: Array) -> bool:
    """Whether this result of `PROBE` is the saturated sum."""
    return result.item() == round(INT16_MAX / 256)


def is_possible(case: Case) -> bool:
    """Kernels shift a signed input to unsigned, and an unsigned weight to signed. Padding may be the zero point."""
    if case.op not in OPS or (x := case.inputs[0]).dtype not in QUANTIZED_8:
        return False
    largest = int(x.stored.max(initial=x.offset)) - INTEGER_RANGE[x.dtype][0]
    if len(case.inputs) > 1:  # An LSTM also multiplies its states, one of which it computes.
        largest = UINT8_MAX
    weights = (each for each in case.constants.values() if each.dtype in QUANTIZED_8)
    sizes = np.concatenate([abs(w.stored.ravel().astype(np.int32) - 128 * (w.dtype is QASYMM_U8)) for w in weights])
    return largest * int(np.sort(sizes)[-2:].sum()) > INT16_MAX
