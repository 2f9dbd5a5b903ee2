"""What every operator's record and strategy must satisfy."""

import json

import numpy as np
import pytest
from support import shared

from nnconform.conformance import OPERATORS, Accuracy, allowed, case_from, compute, encode
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.dtypes import FLOATS
from nnconform.impl.reference.faults import FAULTS
from nnconform.strategies.picker import Choice, simpler_values
from nnconform.strategies.sampling import Bases
from nnconform.strategies.siblings import pattern_for, patterns_for, sibling

every_op = pytest.mark.parametrize("op", OPERATORS)
every_kernel = pytest.mark.parametrize("op", [name for name, op in OPERATORS.items() if op.kernel])


def bases(op):
    return Bases(op, OPERATORS[op].dtypes)


def siblings(op, count):
    source, rng = bases(op), np.random.default_rng(0)
    for index in range(count):
        base = source.sample(0, index // 3)
        yield sibling(base.value, rng, pattern_for(base.value, index), Accuracy(), base.picker.fits_outputs)


def judged(case, bounds, arrays):
    assert [array.shape for array in arrays] == [y.shape for y in case.outputs]
    return compare(case.outputs, bounds, [y.holding(array) for y, array in zip(case.outputs, arrays, strict=True)])


@pytest.mark.parametrize("op", [op for op in OPERATORS if op != "NnapiTransposeConv2d"])
def test_descriptor_is_arm_nns(op):
    expected = json.loads(shared("ground-truth/params.json").read_text())["ops"][op]
    assert list(OPERATORS[op].constants) == expected["constants"]
    defaults = case_from({"op": op, "params": {name: each["default"] for name, each in expected["params"].items()}})
    assert list(defaults.params) == list(expected["params"])
    assert OPERATORS[op].params() == defaults.params


@every_op
def test_bases_are_well_formed_survive_json_and_reach_every_feature(op):
    source = bases(op)
    cases = [source.sample(0, index).value for index in range(200)]
    for case in cases:
        assert ill_formed(case) is None, case
        assert case_from(encode(case)) == case
    assert {OPERATORS[op].dtype_of(case) for case in cases} == set(OPERATORS[op].dtypes)
    simplest = source.rebuild({}).value
    for name, feature in OPERATORS[op].features.items():
        assert any(map(feature, cases)), name
        assert not feature(simplest), name


@every_op
def test_a_recipe_gives_its_case_again_and_stays_well_formed_when_changed(op):
    source = bases(op)
    for index in range(8):
        base = source.sample(1, index)
        assert source.rebuild(base.recipe).value == base.value
        for name, choice in base.recipe.items():
            for value in [*simpler_values(choice), *(set(choice.among) if choice.is_mode else ())]:
                case = source.rebuild({**base.recipe, name: Choice(value)}).value
                assert ill_formed(case) is None, (name, value, case)


@every_kernel
def test_bounds_hold_float32_arithmetic_and_are_mostly_sharp(op):
    sharp = 0
    for each in siblings(op, 150):
        assert ill_formed(each.case) is None, each.case
        for bounds in (each.allowed, allowed(each.case, Accuracy(flush_to_zero=False))):
            verdict = judged(each.case, bounds, compute(each.case))
            assert verdict.mismatch is None, (each.pattern, each.case)
        sharp += verdict.sharp
    assert sharp >= 110


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault_gives_wrong_results(name):
    fault = FAULTS[name]
    for op in fault.ops:
        results = ((each, fault.execute(each.case, compute)) for each in siblings(op, 600))
        assert any(judged(each.case, each.allowed, arrays).mismatch for each, arrays in results), op


@pytest.mark.parametrize("op", ["Activation", "Comparison"])
def test_each_float_base_of_a_many_kernel_op_meets_non_finite_data_unless_that_is_out_of_scope(op):
    for index, base in enumerate(Bases(op, OPERATORS[op].dtypes).samples(0, range(16))):
        turns, is_float = range(5 * index, 5 * index + 5), base.value.inputs[0].dtype in FLOATS
        assert patterns_for(base.value, turns, non_finite=True).count("non-finite") == 2 * is_float
        assert "non-finite" not in patterns_for(base.value, turns, non_finite=False)


def test_a_shorter_batch_of_bases_is_the_start_of_a_longer_one():
    source = Bases("Convolution2d", OPERATORS["Convolution2d"].dtypes)
    short, long = ([base.value for base in source.samples(3, range(count))] for count in (5, 16))
    assert short == long[:5]
    assert len(set(map(encode, long))) == 16
