"""Convolutions, FullyConnected and pooling: what the recorded results don't reach."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from support import DATA, recorded

from nnconform.conformance import OPERATORS, Accuracy, allowed, case_from, compute, contract, encode
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.ops import windows
from nnconform.strategies.dials import dials, turned
from nnconform.strategies.sampling import Bases
from nnconform.strategies.siblings import ROTATION, sibling

NNAPI = "NnapiTransposeConv2d"
LAYERS = ["Convolution2d", "DepthwiseConvolution2d", "TransposeConvolution2d", NNAPI, "FullyConnected"]
DOUBLE, SINGLE = Accuracy(requantization="double"), Accuracy(requantization="single")
NO_PADS = {"pad_left": 0, "pad_right": 0, "pad_top": 0, "pad_bottom": 0}
INF, NAN = math.inf, math.nan


def row(data, dtype="Float32", scale=0.0, **more):
    """An NHWC image, or a weight, of one row and one channel."""
    return {"shape": [1, 1, len(data), 1], "dtype": dtype, "scales": [scale], "data": list(map(spelt, data)), **more}


def spelt(value):
    return value if math.isfinite(value) else str(value)


def case_of(op, x, y, params, **constants):
    return case_from({"op": op, "inputs": [x], "outputs": [y], "constants": constants, "params": params})


def passes(case, values, accuracy=None):
    assert ill_formed(case) is None
    bounds = allowed(case, accuracy or Accuracy())
    return compare(case.outputs, bounds, [case.outputs[0].holding(values)]).mismatch is None


def scaling(op, sums, sx, sw, sy, bias_scale=None):
    """A case whose accumulators are `sums`."""
    bias = {"shape": [1], "dtype": "Signed32", "scales": [bias_scale or sx * sw], "data": [0]}
    params = NO_PADS if op == NNAPI else {"bias_enabled": True, "data_layout": "NHWC"}
    x, y = row(sums, "QAsymmS8", sx), row(sums, "QAsymmS8", sy)
    return case_of(op, x, y, params, weight=row([1], "QAsymmS8", sw), bias=bias)


def test_nnapi_kernel_results_match_to_the_bit_and_tell_the_roundings_apart():
    cases = recorded(DATA / "nnapi-kernel-vectors.jsonl.gz", NNAPI)
    assert len(cases) == 500
    refused = 0
    for case in cases:
        expected = case.outputs[0].stored
        np.testing.assert_array_equal(compute(case, DOUBLE)[0], expected)
        assert passes(case, expected) and passes(case, expected, DOUBLE)
        (once,) = compute(case, SINGLE)
        assert passes(case, once) and passes(case, once, SINGLE)
        assert passes(case, once, DOUBLE) == passes(case, expected, SINGLE) == np.array_equal(once, expected)
        refused += not np.array_equal(once, expected)
    assert refused > 40


@pytest.mark.parametrize("op", ["Convolution2d", "DepthwiseConvolution2d", NNAPI])
def test_a_declared_rounding_decides_ties(op):
    case = scaling(op, [1, -1, 2, -2, 6, -6], 1, 1, 4)
    twice, once = [1, 0, 1, -1, 2, -2], [0, 0, 1, 0, 2, -1]
    assert passes(case, twice, DOUBLE) and not passes(case, once, DOUBLE)
    assert passes(case, once, SINGLE) and not passes(case, twice, SINGLE)


@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize("accuracy", [DOUBLE, SINGLE])
def test_fixed_point_results_lie_within_the_default_bounds(op, accuracy):
    source, rng, exact = Bases(op, OPERATORS[NNAPI].dtypes[2:]), np.random.default_rng(0), 0
    for index in range(40):
        case = sibling(source.sample(0, index).value, rng, "uniform", Accuracy(), fit=True).case
        (result,), (bounds,) = compute(case, accuracy), allowed(case, accuracy)
        assert passes(case, result) and passes(case, result, accuracy)
        exact += np.array_equal(bounds.low, bounds.high)
    assert exact > 30


def test_only_nnapi_fixes_the_precision_of_the_product_of_scales():
    nnapi, armnn = (scaling(op, [1], 0.1, 0.9, 0.02) for op in (NNAPI, "Convolution2d"))
    assert [y for y in range(8) if passes(nnapi, [y], DOUBLE)] == [4]
    assert [y for y in range(8) if passes(armnn, [y], DOUBLE)] == [4, 5]


def test_a_declared_rounding_does_not_apply_to_a_bias_with_its_own_scale():
    case = scaling("Convolution2d", [8], 2**-12, 2**-12, 2**-22, bias_scale=2**-23)
    assert [y for y in range(8) if passes(case, [y], DOUBLE)] == [1, 2, 3]


def test_overflow_frees_an_nnapi_element_but_arm_nn_must_saturate():
    nnapi, armnn = (scaling(op, [0, 100], 1, 1, 2**-28) for op in (NNAPI, "Convolution2d"))
    assert passes(nnapi, [0, -5]) and passes(nnapi, [0, -5], DOUBLE) and not passes(armnn, [0, -5], DOUBLE)
    for case in (nnapi, armnn):
        assert compute(case, DOUBLE)[0].ravel().tolist() == [0, 127]
        assert not passes(case, [1, 127], DOUBLE)


@pytest.mark.parametrize("dtype", ["Float32", "Float16"])
def test_bounds_hold_a_running_sum_in_the_declared_accumulator(dtype):
    source = Bases("FullyConnected", tuple(each for each in OPERATORS[NNAPI].dtypes if each == dtype))
    accuracy, rng = Accuracy(accumulator=dtype), np.random.default_rng(0)
    for index, pattern in enumerate(ROTATION * 4):
        case = sibling(source.sample(0, index).value, rng, pattern, accuracy, fit=False).case
        x, weight = case.inputs[0].stored, case.constants["weight"].stored
        with np.errstate(all="ignore"):
            products = x.reshape(len(x), -1, 1) * (weight.T if case.params.transpose_weight_matrix else weight)
            sums = products.cumsum(axis=1)[:, -1] + (case.constants["bias"].stored if case.params.bias_enabled else 0)
        assert passes(case, sums, accuracy), pattern


def test_an_infinite_weight_may_skip_the_padding_or_multiply_it():
    params = {"pad_left": 1, "data_layout": "NHWC"}
    case = case_of("Convolution2d", row([2, -3, 0, 1]), row([0] * 4), params, weight=row([INF, 5]))
    assert passes(case, [10, INF, -INF, NAN]) and passes(case, [NAN, INF, -INF, NAN])
    for wrong in ([11, INF, -INF, NAN], [10, NAN, -INF, NAN], [10, INF, INF, NAN], [10, INF, -INF, 5]):
        assert not passes(case, wrong)


def nnapi(x, y, **params):
    bias = {"shape": [1], "dtype": "Float32", "data": [0]}
    return case_of(NNAPI, x, y, params, weight=row([1]), bias=bias)


def test_nnapi_may_clamp_an_infinity_to_the_largest_float():
    largest = float(np.finfo(np.float32).max)
    plain, relu = (nnapi(row([INF, -INF, NAN]), row([0] * 3), **NO_PADS, activation=a) for a in ("None", "Relu"))
    np.testing.assert_array_equal(compute(plain)[0].ravel(), [largest, -largest, NAN])
    assert passes(plain, [largest, -largest, NAN]) and passes(plain, [INF, -INF, NAN])
    assert not passes(plain, [1e38, -INF, NAN]) and not passes(plain, [INF, -INF, 0])
    assert passes(relu, [INF, 0, NAN]) and passes(relu, [largest, 0, 0]) and not passes(relu, [INF, -INF, NAN])


SAME = {"padding_scheme": "Same", "output_shape": [1, 1, 4, 1], "stride_x": 2}


@pytest.mark.parametrize(
    ("params", "width", "rule"),
    [
        (SAME, 4, None),
        ({**SAME, "output_shape": [9, 1, 6, 9]}, 4, None),
        ({**SAME, "padding_scheme": "Valid"}, 3, None),
        ({**NO_PADS, "pad_right": -3}, 5, None),
        (NO_PADS, 0, None),
        ({}, 2, "padding.form"),
        ({**SAME, **NO_PADS}, 4, "padding.form"),
        ({**SAME, "output_shape": [1, 1, 4]}, 4, "output_shape.length"),
        ({**SAME, "stride_x": 0}, 4, "stride_x.positive"),
        ({**NO_PADS, "pad_left": -1}, 3, "pad_left.not_negative"),
        ({**NO_PADS, "pad_right": 3}, 0, "output0.positive_size"),
        ({**NO_PADS, "stride_x": 2**31 - 1}, 0, "output0.computable"),
        (NO_PADS, 3, "output0.shape"),
    ],
)
def test_nnapi_padding_rules(params, width, rule):
    assert contract().judge(nnapi(row([1, 2]), row([0] * width), **params)).rule == rule


@pytest.mark.parametrize(("off", "verdict"), [(0.8e-6, "accept"), (1.2e-6, "reject"), (-1.2e-6, "reject")])
def test_nnapi_bias_tolerance_is_relative(off, verdict):
    assert contract().judge(scaling(NNAPI, [1], 2**-9, 2**-9, 1, 2**-18 * (1 + off))).verdict == verdict


@pytest.mark.parametrize("form", [NO_PADS, {"padding_scheme": "Valid", "output_shape": [1, 1, 1, 1]}])
def test_nnapi_json_spells_out_only_the_padding_form_in_use(form):
    written = json.loads(encode(nnapi(row([1]), row([0]), **form)))["params"]
    assert written == {"stride_x": 1, "stride_y": 1, "activation": "None", "data_layout": "NHWC", **form}


def test_dials_know_that_an_nnapi_weight_keeps_its_layout():
    x, y, weight = ({"shape": shape, "dtype": "Float32"} for shape in ([1, 5, 1, 1], [1, 1, 2, 3], [1, 2, 3, 5]))
    params = {"padding_scheme": "Valid", "output_shape": y["shape"], "data_layout": "NCHW"}
    case = case_of(NNAPI, x, y, params, weight=weight, bias={"shape": [1], "dtype": "Float32"})
    weights = {turned(case, dial, 1).constants["weight"].shape for dial in dials(case) if dial.value > 1}
    assert weights == {(1, 1, 3, 5), (1, 2, 1, 5), (1, 2, 3, 1)}


def test_fully_connected_scales_may_vary_within_a_sum():
    x, y = ({"shape": [1, size], "dtype": "QAsymmS8", "scales": [1], "data": [3, 5][:size]} for size in (2, 1))
    weight = {"shape": [2, 1], "dtype": "QSymmS8", "scales": [1, 10], "quant_dim": 0, "data": [1, 2]}
    assert compute(case_of("FullyConnected", x, y, {}, weight=weight), DOUBLE)[0].tolist() == [[103]]


def pool(x, width, **params):
    usual = {"pool_height": 1, "pool_width": 2, "stride_x": 2, "stride_y": 1, "data_layout": "NHWC"}
    return case_of("Pooling2d", row(x), row([0] * width), usual | params)


def test_a_maximum_may_keep_nan_or_pass_over_it():
    case = pool([NAN, 3, 1, 2], 2)
    assert passes(case, [NAN, 2]) and passes(case, [3, 2])
    assert not passes(case, [0, 2]) and not passes(case, [3, NAN])


def test_a_16_bit_maximum_may_pass_over_nan_too():
    params = {"pool_width": 2, "pool_height": 1, "stride_x": 2, "stride_y": 1, "data_layout": "NHWC"}
    case = case_of("Pooling2d", row([NAN, NAN], "Float16"), row([0], "Float16"), params)
    assert passes(case, [-INF]) and passes(case, [-65504]) and not passes(case, [0])


def test_a_window_of_padding_alone_is_ill_formed_unless_it_is_dropped():
    assert ill_formed(pool([1, 2], 2, pad_left=2))[0].name == "windows.meet_input"
    assert passes(pool([1, 2], 1, pad_right=2), [2])


def test_vast_padding_takes_no_memory():
    vast = {"pad_left": 2**31, "stride_x": 2**31, "data_layout": "NHWC"}
    tracemalloc.start()
    assert passes(case_of("Convolution2d", row([3]), row([0, 0]), vast, weight=row([2])), [0, 6])
    assert passes(
        case_of("TransposeConvolution2d", row([3, 4]), row([0]), vast | {"stride_y": 1}, weight=row([2])), [8]
    )
    assert passes(pool([3], 1, pool_width=2**31 + 1, **vast), [3])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("op", LAYERS[:3])
def test_chunks_do_not_change_the_result(op, monkeypatch):
    cases = [case for case in recorded(DATA / "cpuref-vectors.jsonl.gz", op) if case.inputs[0].dtype == "QAsymmS8"]
    whole = [compute(case)[0].tolist() for case in cases]
    monkeypatch.setattr(windows, "CHUNK", 50)
    assert whole and [compute(case)[0].tolist() for case in cases] == whole


@pytest.mark.parametrize("dtype", ["Float32", "Float16"])
def test_a_maximum_of_only_minus_infinity_may_be_the_lowest_finite_value_but_no_more(dtype):
    pixel = {"shape": [1, 1, 1, 1], "dtype": dtype}
    params = {"pool_width": 1, "pool_height": 1}
    case = case_from({"op": "Pooling2d", "inputs": [pixel | {"data": ["-inf"]}], "outputs": [pixel], "params": params})
    (bounds,) = allowed(case)
    assert (bounds.low.item(), bounds.high.item()) == (-np.inf, np.finfo(dtype.lower()).min)
