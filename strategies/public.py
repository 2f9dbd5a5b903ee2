"""The strategies for users' own tests. Each filter takes one value or several."""

import random
from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from msgspec import structs

from ..conformance import contracts
from ..conformance.case import Case, Params
from ..conformance.dtypes import ASYMMETRIC, INTEGER_RANGE, QSYMM_S8, QUANTIZED, DType, in_order
from ..conformance.errors import unknown
from ..conformance.golden import DEFAULT_ACCURACY
from ..conformance.ops import OPERATORS
from ..conformance.rules import first_broken
from ..conformance.tensor import MAX_RANK, Layout, Tensor
from .edits import near_misses
from .picker import Built, Limits, drawn
from .sampling import Bases, build
from .siblings import ROTATION, pattern_for, sibling
from .tensors import OFFSETS, SCALES

T = TypeVar("T")
Names = str | Iterable[str] | None
Ranks = int | Iterable[int] | None
NO_LIMIT = 2**32 - 1
# Enough bases to meet every rank and layout that an operator has.
SURVEY = 60


class Quantization(NamedTuple):
    """The fields of a Tensor that follow its shape and dtype: `Tensor(shape, dtype, *quantization)`."""

    scales: tuple[float, ...]
    offset: int
    quant_dim: int | None = None


def _chosen(kind: str, given: Any, known: Iterable[T]) -> tuple[T, ...]:
    options = tuple(known)
    if given is None:
        return options
    wanted = [given] if isinstance(given, str | int) else list(given)
    for value in wanted:
        if value not in options:
            raise InvalidArgument(str(unknown(kind, value, map(str, options))))
    if not wanted:
        raise InvalidArgument(f"the list of {kind}s is empty")
    return tuple(option for option in options if option in wanted)


_SCALES = st.sampled_from(SCALES) | st.floats(2.0**-20, 2.0**20, width=32)


def quantization_params(
    dtype: Names = None, *, channels: int | None = None, quant_dim: int = 0
) -> st.SearchStrategy[Quantization]:
    """Usable scales and an offset for one of these dtypes. With `channels` they are per-axis."""

    def for_dtype(dtype: DType) -> st.SearchStrategy[Quantization]:
        if dtype not in QUANTIZED:
            return st.just(Quantization((0.0,), 0))
        if channels is not None:
            return st.tuples(*[_SCALES] * channels).map(lambda scales: Quantization(scales, 0, quant_dim))
        free = dtype in ASYMMETRIC
        offsets = st.sampled_from(OFFSETS[dtype]) | st.integers(*INTEGER_RANGE[dtype]) if free else st.just(0)
        return st.builds(Quantization, st.tuples(_SCALES), offsets, st.none())

    if channels is not None and channels < 1:
        raise InvalidArgument(f"channels is {channels}, not 1 or more")
    return st.one_of([for_dtype(each) for each in (_chosen("dtype", dtype, DType) if dtype else in_order(QUANTIZED))])


def tensor_infos(
    *,
    dtype: Names = None,
    rank: Ranks = None,
    min_size: int = 1,
    max_size: int = 8,
    max_elements: int = NO_LIMIT,
    per_axis: bool | None = None,
) -> st.SearchStrategy[Tensor]:
    """Tensors without data. `per_axis` demands or forbids per-axis quantization; by default symmetric 8-bit may be."""
    dtypes = tuple(each for each in _chosen("dtype", dtype, DType) if not per_axis or each in QUANTIZED)
    ranks = tuple(each for each in _chosen("rank", rank, range(1, MAX_RANK + 1)) if min_size**each <= max_elements)
    if not dtypes or not ranks or not 0 <= min_size <= max_size <= NO_LIMIT:
        raise InvalidArgument("no tensor meets all of these filters")
    quantizations = {each: quantization_params(each) for each in dtypes}
    any_dtype, any_rank = st.sampled_from(dtypes), st.sampled_from(ranks)

    @st.composite
    def infos(draw: st.DrawFn) -> Tensor:
        dtype, shape = draw(any_dtype), list[int]()
        for later in reversed(range(draw(any_rank))):
            room = max_elements // (prod(shape) * max(min_size, 1) ** later or 1)
            shape.append(draw(st.integers(min_size, min(max_size, room))))
        optional = per_axis is None and dtype in (QSYMM_S8, DType.PER_AXIS_S8)
        if per_axis or (optional and draw(st.booleans())):
            axis = draw(st.integers(0, len(shape) - 1))
            assume(0 < shape[axis] <= 256)  # Each scale is a draw.
            return Tensor(tuple(shape), dtype, *draw(quantization_params(dtype, channels=shape[axis], quant_dim=axis)))
        return Tensor(tuple(shape), dtype, *draw(quantizations[dtype]))

    return infos()


def _bases(
    op: Names, dtype: Names, rank: Ranks, layout: Names, max_size: int, max_elements: int, usable: Callable[[str], bool]
) -> st.SearchStrategy[Built[Case]]:
    """The picker keeps to the filters where it has a choice, and what follows from its choices is checked after."""
    dtypes = _chosen("dtype", dtype, DType)
    ranks, layouts = _chosen("rank", rank, range(1, MAX_RANK + 1)), _chosen("layout", layout, Layout)
    limits = Limits(ranks, layouts, max(min(max_size, max_elements), 1))

    def has_rank(case: Case) -> bool:
        return rank is None or (bool(case.tensors) and case.tensors[0].rank in ranks)

    def fits(base: Built[Case]) -> bool:
        return has_rank(base.value) and all(
            max(x.shape) <= max_size and x.size <= max_elements for x in base.value.tensors
        )

    options = []
    for name in filter(usable, _chosen("op", op, OPERATORS)):
        if own := tuple(each for each in OPERATORS[name].dtypes if each in dtypes):
            bases = Bases(name, own, limits)
            if fits(bases.rebuild({})) or any(fits(bases.sample(0, index)) for index in range(SURVEY)):
                options.append(drawn(partial(build, name, own), limits).filter(fits))
    if not options:
        raise InvalidArgument(f"no case of {op or 'any op'} meets all of these filters")
    return st.one_of(options)


def valid_cases(
    op: Names = None,
    *,
    dtype: Names = None,
    rank: Ranks = None,
    layout: Names = None,
    max_size: int = NO_LIMIT,
    max_elements: int = NO_LIMIT,
    data: bool = False,
    non_finite: bool = False,
) -> st.SearchStrategy[Case]:
    """
    Well-formed cases, which every contract accepts. `dtype` and `rank` are those of the first input.

    With `data`, the inputs and constants hold data, ready for `nnconform.conformance.allowed`.
    """
    bases = _bases(
        op, dtype, rank, layout, max_size, max_elements, lambda name: not data or bool(OPERATORS[name].kernel)
    )
    if not data:
        return bases.map(lambda base: base.value)

    def filled(base: Built[Case], turn: int, seed: int) -> Case:
        pattern = pattern_for(base.value, turn, non_finite)
        return sibling(
            base.value, np.random.default_rng(seed), pattern, DEFAULT_ACCURACY, base.picker.fits_outputs
        ).case

    return st.builds(filled, bases, st.integers(0, len(ROTATION) - 1), st.integers(0, 2**32 - 1))


def descriptors(op: str, *, dtype: Names = None, rank: Ranks = None, layout: Names = None) -> st.SearchStrategy[Params]:
    """The params of this operator's well-formed cases."""
    return valid_cases(op, dtype=dtype, rank=rank, layout=layout).map(lambda case: case.params)


def invalid_cases(
    op: Names = None,
    *,
    rule: Names = None,
    contract: str = contracts.DEFAULT_CONTRACT,
    dtype: Names = None,
    rank: Ranks = None,
    layout: Names = None,
    max_size: int = NO_LIMIT,
    max_elements: int = NO_LIMIT,
) -> st.SearchStrategy[Case]:
    """
    Cases that the contract rejects: each is a well-formed case, which the filters describe, with one edit.

    `meta` has the `rule` that it breaks first and the `edit`.
    """
    oracle = contracts.contract(_chosen("contract", contract, contracts.CONTRACTS)[0])
    rules = {
        name: {each.name for each in oracle.rules(name) if each.verdict == "reject" and each.fires != "never"}
        for name in _chosen("op", op, OPERATORS)
    }
    wanted = set(_chosen("rule", rule, sorted(set().union(*rules.values()))))
    bases = _bases(op, dtype, rank, layout, max_size, max_elements, lambda name: bool(rules[name] & wanted))

    def rejected(base: Built[Case], start: int) -> Case | None:
        """Only edits up to the first that will do are judged."""
        edits = near_misses(base.value)
        random.Random(start).shuffle(edits)
        for label, case in edits:
            if (broken := first_broken(oracle.steps[case.op], case)) and broken[0].name in wanted & rules[case.op]:
                return structs.replace(case, meta={"rule": broken[0].name, "edit": label})
        return None

    cases: st.SearchStrategy[Any] = st.builds(rejected, bases, st.integers(0, 2**16))
    return cases.filter(lambda case: case is not None)
