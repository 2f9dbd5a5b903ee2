"""Constant, Fill and Rank."""

from numpy.random import Generator

from ...conformance.case import INPUT, Case
from ...conformance.dtypes import SIGNED32, DType
from ...conformance.ops.sources import CONSTANT, FILL, LAYER_OUTPUT, RANK, FillParams
from ...conformance.tensor import Tensor
from ..data import PATTERNS, holding
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import tensor
from .indexing import constant_value


def constant(pick: Picker, dtype: DType) -> Case:
    value = tensor(pick, LAYER_OUTPUT.name, dtype, pick.shape())
    return CONSTANT.case([], [value], constants={LAYER_OUTPUT.name: value})


def constant_data(case: Case, rng: Generator, pattern: str) -> Case:
    """Unlike a weight, this constant takes every pattern."""
    value = LAYER_OUTPUT.get(case)
    return LAYER_OUTPUT.put(case, holding(value, PATTERNS[pattern](rng, value)))


def fill(pick: Picker, dtype: DType) -> Case:
    y = Tensor.of(pick.shape(), dtype)
    return FILL.case([Tensor.of((y.rank,), SIGNED32)], [y], FillParams(constant_value(pick, "value", y)))


def fill_data(case: Case, rng: Generator, pattern: str) -> Case:
    return INPUT.put(case, case.inputs[0].holding(case.outputs[0].shape))


def rank(pick: Picker, dtype: DType) -> Case:
    return RANK.case([tensor(pick, "input0", dtype, pick.shape())], [Tensor.of((1,), SIGNED32)])


FAMILY = [OpStrategy(CONSTANT, constant, constant_data), OpStrategy(FILL, fill, fill_data), OpStrategy(RANK, rank)]
