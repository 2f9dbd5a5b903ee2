"""The oracles against what real implementations answered."""

import base64

import numpy as np
import pytest
from support import DATA, recorded, shared

from nnconform.conformance import OPERATORS, allowed, compute, contract
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.dtypes import FLOATS, INTEGER_RANGE, QUANTIZED, STORAGE


def ops_in(path):
    return pytest.mark.parametrize("op", [op for op in OPERATORS if recorded(path, op)])


def mismatch(case, results):
    return compare(case.outputs, allowed(case), results).mismatch


@ops_in(DATA / "verdicts.jsonl.gz")
def test_verdicts_are_arm_nns(op):
    for case in recorded(DATA / "verdicts.jsonl.gz", op):
        assert contract().judge(case).verdict == case.meta["verdict"], case
        assert ill_formed(case) or case.meta["verdict"] == "accept"


def damaged(tensor, index):
    values = tensor.array.ravel()
    if tensor.dtype in FLOATS:
        wide = values.astype(np.float64)
        largest = abs(wide[np.isfinite(wide)]).max(initial=0)
        values[index] = wide[index] - np.copysign(0.25 * largest + 0.25, wide[index]) if np.isfinite(wide[index]) else 1
    elif tensor.dtype == "Boolean":
        values[index] = not values[index]
    else:
        low, high = INTEGER_RANGE[tensor.dtype]
        step = (high - low) // 32 if tensor.dtype in QUANTIZED else 1
        values[index] = int(values[index]) + (step if values[index] < (low + high) // 2 else -step)
    return tensor.holding(values)


@ops_in(DATA / "cpuref-vectors.jsonl.gz")
def test_cpuref_results_pass_until_damaged(op):
    rng = np.random.default_rng(0)
    for case in recorded(DATA / "cpuref-vectors.jsonl.gz", op):
        assert ill_formed(case) is None, case
        assert mismatch(case, case.outputs) is None, case
        for slot, output in enumerate(case.outputs):
            if output.data is not None:
                results = list(case.outputs)
                results[slot] = damaged(output, rng.integers(output.size))
                assert mismatch(case, results), case


@pytest.mark.parametrize("op", [name for name, op in OPERATORS.items() if op.kernel])
def test_nnapi_examples_agree_within_their_tolerances(op):
    for case in recorded(shared("ground-truth/nnapi-vectors.jsonl.gz"), op):
        assert ill_formed(case) is None, case
        for ours, theirs in zip(compute(case), case.outputs, strict=True):
            if theirs.data is not None:
                tolerance = {"atol": case.meta["atol"], "rtol": case.meta["rtol"], "err_msg": str(case.meta)}
                np.testing.assert_allclose(ours.astype(float), theirs.array.astype(float), **tolerance)


def with_data(outputs, entries):
    def values(tensor, entry):
        return np.frombuffer(base64.b64decode(entry), STORAGE[tensor.dtype]) if isinstance(entry, str) else entry

    return [y if entry is None else y.holding(values(y, entry)) for y, entry in zip(outputs, entries, strict=True)]


@ops_in(DATA / "known-defects.jsonl")
def test_known_defects_fail_and_their_right_answers_pass(op):
    for case in recorded(DATA / "known-defects.jsonl", op):
        assert mismatch(case, with_data(case.outputs, case.meta["right"])) is None
        assert mismatch(case, with_data(case.outputs, case.meta["got"]))
