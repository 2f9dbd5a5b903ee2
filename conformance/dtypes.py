"""Arm NN's data types, and how NumPy stores them."""

from enum import StrEnum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class DType(StrEnum):
    """Simplest first: a finding is shown in the earliest type that has it."""

    FLOAT32 = "Float32"
    FLOAT16 = "Float16"
    BFLOAT16 = "BFloat16"
    QASYMM_U8 = "QAsymmU8"
    QASYMM_S8 = "QAsymmS8"
    QSYMM_S8 = "QSymmS8"
    QSYMM_S16 = "QSymmS16"
    PER_AXIS_S8 = "QuantizedSymm8PerAxis"
    SIGNED32 = "Signed32"
    SIGNED64 = "Signed64"
    BOOLEAN = "Boolean"

    def __repr__(self) -> str:
        return repr(self.value)


FLOAT32, FLOAT16, BFLOAT16 = DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16
QASYMM_U8, QASYMM_S8 = DType.QASYMM_U8, DType.QASYMM_S8
QSYMM_S8, QSYMM_S16, PER_AXIS_S8 = DType.QSYMM_S8, DType.QSYMM_S16, DType.PER_AXIS_S8
SIGNED32, SIGNED64, BOOLEAN = DType.SIGNED32, DType.SIGNED64, DType.BOOLEAN

ALL_DTYPES = frozenset(DType)
FLOATS = frozenset({FLOAT32, FLOAT16, BFLOAT16})
ASYMMETRIC = frozenset({QASYMM_U8, QASYMM_S8})
QUANTIZED_8 = ASYMMETRIC | {QSYMM_S8, PER_AXIS_S8}
QUANTIZED = QUANTIZED_8 | {QSYMM_S16}
# The list that most of Arm NN's validators use.
USUAL_DTYPES = FLOATS | ASYMMETRIC | {QSYMM_S16}

STORAGE: dict[DType, np.dtype[Any]] = {
    FLOAT32: np.dtype(np.float32),
    FLOAT16: np.dtype(np.float16),
    BFLOAT16: np.dtype(ml_dtypes.bfloat16),
    QASYMM_U8: np.dtype(np.uint8),
    QASYMM_S8: np.dtype(np.int8),
    QSYMM_S8: np.dtype(np.int8),
    QSYMM_S16: np.dtype(np.int16),
    PER_AXIS_S8: np.dtype(np.int8),
    SIGNED32: np.dtype(np.int32),
    SIGNED64: np.dtype(np.int64),
    BOOLEAN: np.dtype(np.uint8),
}

# The least and greatest stored value of each type that isn't a float.
INTEGER_RANGE = {
    dtype: (int(np.iinfo(storage).min), int(np.iinfo(storage).max))
    for dtype, storage in STORAGE.items()
    if dtype not in FLOATS
}
FLOAT_INFO = {dtype: ml_dtypes.finfo(STORAGE[dtype]) for dtype in FLOATS}


def in_order(dtypes: frozenset[DType] | set[DType]) -> tuple[DType, ...]:
    """Sets iterate in an order that changes between processes; this one doesn't."""
    return tuple(dtype for dtype in DType if dtype in dtypes)
