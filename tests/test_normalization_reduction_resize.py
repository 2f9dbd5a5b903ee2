"""Answers worked out on paper, for what the recorded results don't reach."""

import numpy as np
import pytest

from nnconform.conformance import OPERATORS, allowed
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.dtypes import FLOAT32, SIGNED32, SIGNED64
from nnconform.conformance.tensor import Layout, Tensor

NAN, INF = np.nan, np.inf


def judge(op, values, dtype=FLOAT32, output=None, **params):
    """Tells whether a flat list is a right result."""
    operator, x = OPERATORS[op], Tensor.of(np.shape(values), dtype).holding(values)
    case = operator.case([x], [Tensor.of((1,), output or dtype)], operator.params(**params))
    assert ill_formed(case) is None
    return lambda result: compare(case.outputs, allowed(case), [case.outputs[0].holding(result)]).mismatch is None


def resized_row(row, width, **params):
    return judge("Resize", [[[row]]], target_height=1, target_width=width, **params)


@pytest.mark.parametrize(
    ("operation", "row", "right", "wrong"),
    [
        ("Sum", [2**24, 1], 2**24 + 1, 2**24),
        ("Mean", [-3, -4], -3, -4),
        ("Max", [2**24, 2**24 + 1], 2**24 + 1, 2**24),
        ("Min", [-(2**24), -(2**24) - 1], -(2**24) - 1, -(2**24)),
    ],
)
def test_signed32_reductions_are_exact_and_truncate(operation, row, right, wrong):
    passes = judge("Reduce", row, SIGNED32, reduce_operation=operation)
    assert passes([right]) and not passes([wrong])


def test_a_maximum_may_keep_or_pass_over_nan():
    passes = judge("Reduce", [[1, NAN, 3], [4, 6, 5]], v_axis=(1,), reduce_operation="Max")
    assert passes([3, 6]) and passes([NAN, 6])
    assert not passes([1, 6]) and not passes([3, NAN])


@pytest.mark.parametrize(("dtype", "base"), [(SIGNED32, 2**24), (SIGNED64, 2**60)])
def test_arg_max_reads_every_bit_and_takes_the_first_tie(dtype, base):
    passes = judge("ArgMinMax", [base, base + 1, base + 1], dtype, SIGNED32, function="Max")
    assert [passes([index]) for index in range(3)] == [False, True, False]


def test_a_row_with_nan_may_give_any_of_its_indexes():
    passes = judge("ArgMinMax", [[2, NAN, 1], [2, 3, 1]], output=SIGNED32)
    assert [passes([index, 2]) for index in range(-1, 4)] == [False, True, True, True, False]
    assert not passes([2, 1])


def test_a_boundary_coordinate_takes_either_pixel_but_no_blend():
    passes = resized_row([10, 20], 3, align_corners=True)
    assert passes([10, 20, 20]) and passes([10, 10, 20])
    assert not passes([10, 15, 20]) and not passes([20, 20, 20])


def test_doubling_may_not_shift_the_image():
    passes = resized_row([10, 20], 4)
    assert passes([10, 10, 20, 20]) and not passes([10, 10, 10, 20])


def test_an_infinity_spoils_only_its_bilinear_neighbours():
    passes = resized_row([0, 2, 4, INF], 7, method="Bilinear", align_corners=True)
    assert passes([0, 1, 2, 3, 4, INF, INF]) and passes([0, 1, 2, 3, NAN, NAN, NAN])
    assert not passes([0, 1, 2, NAN, 4, INF, INF]) and not passes([0, 1, 2, 3, 4, 4, INF])


def test_an_even_window_acts_as_the_next_odd_one():
    params = {"norm_size": 2, "alpha": 1.0, "beta": 1.0, "k": 1.0, "data_layout": Layout.NHWC}
    passes = judge("Normalization", [[[[1], [2], [3]]]], norm_channel_type="Within", **params)
    assert passes([1 / 6, 2 / 15, 3 / 14]) and not passes([1 / 2, 2 / 5, 3 / 10])


def test_a_low_rank_nchw_tensor_has_one_channel():
    passes = judge("L2Normalization", [[3, -4, 0]])
    assert passes([1, -1, 0]) and not passes([0.6, -0.8, 0]) and not passes([1, -1, NAN])


def test_a_large_mean_does_not_excuse_a_wrong_variance():
    passes = judge("InstanceNormalization", [[[[100, 100.125]]]])
    assert passes([-1, 1]) and not passes([-1.02, 1.02])
