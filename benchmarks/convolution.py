"""The golden convolution of a ResNet layer, bound included, against a float64 matmul with as many operations."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads spin, and would count as CPU time.

import time
import timeit
import tracemalloc
from collections.abc import Callable

import numpy as np
from tabulate import tabulate

from nnconform.conformance import Case, DType, Layout, Tensor, allowed
from nnconform.conformance.ops.convolution import CONVOLUTION_2D, Conv2dParams
from nnconform.strategies.data import fill

SIDE, CHANNELS, TAPS = 56, 128, 3


def layer(dtype: DType) -> Case:
    x = Tensor((1, SIDE, SIDE, CHANNELS), dtype, (2**-7,), 0)
    weight = x.shaped((CHANNELS, TAPS, TAPS, CHANNELS))
    params = Conv2dParams(pad_left=1, pad_right=1, pad_top=1, pad_bottom=1, data_layout=Layout.NHWC)
    return fill(CONVOLUTION_2D.case([x], [x], params, {"weight": weight}), np.random.default_rng(0), "uniform")


def cpu_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=9))


def measure(dtype: DType, matmul: float) -> tuple[str, float, float, float]:
    case = layer(dtype)
    seconds = cpu_seconds(lambda: allowed(case))
    tracemalloc.start()
    allowed(case)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return dtype, seconds * 1000, seconds / matmul, peak / 1e6


def main() -> None:
    rng, terms = np.random.default_rng(0), TAPS * TAPS * CHANNELS
    left, right = rng.random((SIDE * SIDE, terms)), rng.random((terms, CHANNELS))
    matmul = cpu_seconds(lambda: left @ right)
    print(f"float64 matmul: {matmul * 1000:.1f} CPU ms")
    rows = [measure(dtype, matmul) for dtype in (DType.FLOAT32, DType.FLOAT16, DType.QASYMM_S8)]
    print(tabulate(rows, ["dtype", "CPU ms", "matmuls", "peak MB"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
