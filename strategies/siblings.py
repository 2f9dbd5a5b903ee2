"""A base case's data siblings: the same geometry with other data, and an output quantization that suits it."""

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from ..conformance import golden
from ..conformance.arithmetic import Accuracy
from ..conformance.bounds import Allowed
from ..conformance.case import Case
from ..conformance.dtypes import ASYMMETRIC, FLOATS, INTEGER_RANGE, QUANTIZED, Array
from ..conformance.scalars import f32
from ..conformance.tensor import Tensor
from .ops import STRATEGIES

# Uniform data finds the most, so it comes round most often. The length is prime, so that every dtype meets all.
ROTATION = (
    *("uniform", "positive", "ties", "large", "uniform", "wide", "signs", "non-finite", "uniform"),
    *("negative", "sparse", "clustered", "uniform", "tiny", "large", "wide", "positive"),
)
# The output's scale as a multiple of the one that just holds the result. None keeps the drawn quantization.
# The finest three take 8-bit results past 16 bits, past float32's significand, and past 32 bits.
ZOOMS = (1, 1, 1, 1, 1, 1, 1, None, None, 0.4, 2**-4, 2**-9, 2**-17, 2**-26, 2**3, 2**12)


class Mix(Struct, frozen=True):
    patterns: tuple[str, ...]
    zooms: tuple[float | None, ...]


USUAL = Mix(ROTATION, ZOOMS)
# For a deeper search: about half of its cases have values that the usual mix gives to few.
EXTREME = Mix(
    (*ROTATION, "large", "non-finite", "large", "tiny", "non-finite", "wide"),
    (1, 1, 1, 1, None, None, 0.4, 2**-4, 2**-9, 2**-17, 2**-17, 2**-26, 2**-26, 2**-26, 2**-26, 2**12),
)


class Sibling(Struct, gc=False):
    case: Case
    allowed: list[Allowed]
    pattern: str
    zoom: float | None = None


def pattern_for(base: Case, turn: int, non_finite: bool = True, mix: Mix = USUAL) -> str:
    pattern = mix.patterns[turn % len(mix.patterns)]
    if pattern == "non-finite" and not (non_finite and any(x.dtype in FLOATS for x in base.inputs)):
        return "uniform"
    return pattern


def patterns_for(base: Case, turns: range, non_finite: bool, mix: Mix = USUAL) -> list[str]:
    """Those of a base's siblings."""
    patterns = [pattern_for(base, turn, non_finite, mix) for turn in turns]
    if non_finite and len(turns) > 1 and STRATEGIES[base.op].always_non_finite and base.inputs[0].dtype in FLOATS:
        patterns += ["non-finite"] * (2 - patterns.count("non-finite"))  # Each has NaNs or infinities, by chance.
    return patterns


def sibling(base: Case, rng: Generator, pattern: str, accuracy: Accuracy, fit: bool, mix: Mix = USUAL) -> Sibling:
    """`fit` says that the outputs' quantization is free to change."""
    case = STRATEGIES[base.op].data(base, rng, pattern)
    return bounded(case, accuracy, pattern, mix.zooms[int(rng.random() * len(mix.zooms))] if fit else None)


def bounded(case: Case, accuracy: Accuracy, pattern: str = "", zoom: float | None = None) -> Sibling:
    """A case that has its data, with its outputs fitted if there is a zoom."""
    if zoom is None:
        return Sibling(case, golden.allowed(case, accuracy), pattern)
    estimates = golden.estimate(case, accuracy)
    case = case.with_outputs([fitted(y, each.value, zoom) for y, each in zip(case.outputs, estimates, strict=True)])
    return Sibling(case, golden.allowed(case, accuracy, estimates), pattern, zoom)


def fitted(output: Tensor, result: Array, zoom: float = 1) -> Tensor:
    """With drawn scales most results sit at a limit of their type, where a wrong gain doesn't show."""
    if output.dtype not in QUANTIZED or output.per_axis:
        return output
    least, most = float(result.min(initial=0)), float(result.max(initial=0))
    if not most - least < np.inf:
        finite = result[np.isfinite(result)]
        least, most = float(finite.min(initial=0)), float(finite.max(initial=0))
    if not 1e-12 < most - least < 1e12:
        return output
    low, high = INTEGER_RANGE[output.dtype]
    # A little room, so that the extreme results aren't always the extreme steps.
    if output.dtype not in ASYMMETRIC:
        return Tensor(output.shape, output.dtype, (f32(max(most, -least) / (high - 2.3) * zoom),), 0)
    scale = (most - least) / (high - low - 4.3)
    return Tensor(output.shape, output.dtype, (f32(scale * zoom),), low + 2 + round(-least / scale))
