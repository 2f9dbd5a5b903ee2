"""The public strategies, used as users use them."""

import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from nnconform.conformance import OPERATORS, Case, Tensor, allowed, case_from, contract, encode
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.rules import first_broken
from nnconform.conformance.soundness import SOUND_TENSORS
from nnconform.strategies import descriptors, invalid_cases, quantization_params, tensor_infos, valid_cases

# Users' tests run with the health checks on.
checked = settings(suppress_health_check=[HealthCheck.too_slow])


def is_sound(tensor):
    case = Case("Debug", (tensor,), (), {}, OPERATORS["Debug"].params())
    return first_broken(SOUND_TENSORS, case) is None and case_from(encode(case)) == case


@checked
@given(tensor_infos())
def test_tensor_infos_are_sound(tensor):
    assert is_sound(tensor)


@checked
@given(tensor_infos(dtype=["QSymmS8", "Float32"], rank=(2, 5), min_size=2, max_size=40, max_elements=90, per_axis=True))
def test_tensor_infos_keep_to_their_filters(tensor):
    assert tensor.dtype == "QSymmS8" and tensor.rank in (2, 5) and min(tensor.shape) >= 2 and tensor.size <= 90
    assert len(tensor.scales) == tensor.shape[tensor.quant_dim]


@checked
@given(quantization_params("QAsymmS8"), quantization_params("QSymmS8", channels=3, quant_dim=1))
def test_quantization_params_complete_a_tensor(per_tensor, per_axis):
    assert is_sound(case_from({"op": "Abs", "inputs": [Tensor((2,), "QAsymmS8", *per_tensor)]}).inputs[0])
    assert len(per_axis.scales) == 3 and per_axis.offset == 0 and per_axis.quant_dim == 1


@checked
@given(valid_cases())
def test_valid_cases_are_well_formed(case):
    assert ill_formed(case) is None


@checked
@given(valid_cases(dtype="QAsymmU8", rank=4, layout="NCHW", max_size=9, data=True))
def test_valid_cases_keep_to_their_filters_and_can_be_judged(case):
    assert OPERATORS[case.op].dtype_of(case) == "QAsymmU8" and case.tensors[0].rank == 4
    assert case.params.get("data_layout", "NCHW") == "NCHW"
    assert max(max(tensor.shape) for tensor in case.tensors) <= 9
    assert len(allowed(case)) == len(case.outputs)


@checked
@given(st.data())
@pytest.mark.parametrize("op", ["Convolution2d", "Pooling2d", "Concat", "Lstm", "Addition"])
def test_tight_size_filters_stay_healthy(op, data):
    assert all(tensor.size <= 64 for tensor in data.draw(valid_cases(op, max_elements=64)).tensors)


@checked
@given(invalid_cases())
def test_invalid_cases_are_rejected_by_the_rule_that_they_name(case):
    verdict = contract().judge(case)
    assert (verdict.verdict, verdict.rule) == ("reject", case.meta["rule"])


@checked
@given(invalid_cases("Convolution2d", rule="weight.quant_dim"), descriptors("Pooling2d", layout="NHWC"))
def test_one_rule_can_be_asked_for(case, params):
    assert case.constants["weight"].quant_dim == 1
    assert params.data_layout == params["data_layout"] == "NHWC"


def test_cases_shrink():
    case = find(valid_cases("Addition"), lambda case: case.outputs[0].shape[-1] > 16, settings=settings())
    assert case.outputs[0].shape == (17,) and case.outputs[0].dtype == "Float32"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: valid_cases("Convolution"), "Did you mean 'Convolution2d'"),
        (lambda: tensor_infos(dtype="float32"), "Did you mean 'Float32'"),
        (lambda: valid_cases("Convolution2d", rank=2), "no case of Convolution2d"),
        (lambda: valid_cases("Softmax", dtype="Boolean"), "no case of Softmax"),
        (lambda: tensor_infos(dtype="Float32", per_axis=True), "no tensor"),
    ],
)
def test_impossible_filters_are_refused(make, message):
    with pytest.raises(InvalidArgument, match=message):
        make()
