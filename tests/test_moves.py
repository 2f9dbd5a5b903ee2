"""The operators that move data, where recorded results don't reach."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnconform.conformance import allowed, case_from, compute, contract
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.errors import UsageError


def tensor(shape, data=None, dtype="Float32", **quantization):
    return {"shape": shape, "dtype": dtype, "data": data, **quantization}


def case(op, inputs, outputs, **params):
    return case_from({"op": op, "inputs": inputs, "outputs": outputs, "params": params})


def strided(size, length, begin, end, stride, **masks):
    x = tensor([size], list(range(size)))
    return case("StridedSlice", [x], [tensor([length])], begin=[begin], end=[end], stride=[stride], **masks)


def padded(dtype, data, value, **quantization):
    x, y = tensor([1], data, dtype, **quantization), tensor([2], None, dtype, **quantization)
    return case("Pad", [x], [y], pad_list=[[1, 0]], pad_value=value)


def gathered(indices, axis):
    inputs = [tensor([2, 3], [1, 2, 3, 4, 5, 6]), tensor([2], indices, "Signed32")]
    return case("Gather", inputs, [tensor([2, 2])], axis=axis)


KNOWN_ANSWERS = {
    "views tile a grid in any order": (
        case(
            "Concat",
            [tensor([1, 1], [1]), tensor([2, 1], [2, 3]), tensor([1, 1], [4])],
            [tensor([2, 2])],
            concat_axis=0,
            view_origins=[[1, 1], [0, 0], [0, 1]],
        ),
        [[2, 4, 3, 1]],
    ),
    "views overlap and leave a gap": (
        case("Splitter", [tensor([4], [1, 2, 3, 4])], [tensor([2]), tensor([2])], view_origins=[[2], [1]]),
        [[3, 4], [2, 3]],
    ),
    "a negative axis": (gathered([2, 0], -1), [[3, 1, 6, 4]]),
    "the last element, shrunk": (strided(4, 1, -1, 0, 1, shrink_axis_mask=1), [[3]]),
    "backward from beyond to a masked end": (strided(5, 3, 9, 3, -2, end_mask=1), [[4, 2, 0]]),
    "all 64 bits, and a truncated fraction": (padded("Signed64", [2**62 + 1], -2.7), [[-2, 2**62 + 1]]),
    "a stored pad value under each scale": (
        case(
            "Pad",
            [tensor([2, 1], [8, 8], "QSymmS8", scales=[1])],
            [tensor([2, 2], None, "QSymmS8", scales=[0.5, 2], quant_dim=0)],
            pad_list=[[0, 0], [0, 1]],
            pad_value=5,
        ),
        [[16, 5, 4, 5]],
    ),
    "bytes are copied under any quantization": (
        case(
            "Reshape",
            [tensor([2], [3, 200], "QAsymmU8", scales=[1])],
            [tensor([1, 2], None, "QAsymmU8", scales=[4], offset=9)],
            target_shape=[1, 2],
        ),
        [[3, 200]],
    ),
}


@pytest.mark.parametrize(("example", "answers"), KNOWN_ANSWERS.values(), ids=KNOWN_ANSWERS)
def test_known_answers(example, answers):
    assert ill_formed(example) is None
    assert [y.ravel().tolist() for y in compute(example)] == answers


def test_a_pad_value_on_a_float16_tie_may_round_either_way():
    (bounds,) = allowed(padded("Float16", [2050], 2049))
    assert (bounds.low.tolist(), bounds.high.tolist()) == ([2048, 2050], [2050, 2050])


MEANINGLESS = {
    "last_axis.inputs.same_dtype": case(
        "Concat", [tensor([1])], [tensor([1], None, "Float16")], concat_axis=0, view_origins=[[0]]
    ),
    "views.no_wrap": case("Splitter", [tensor([1])], [tensor([2])], view_origins=[[2**32 - 1]]),
    "slice.no_wrap": case("Slice", [tensor([1])], [tensor([2])], begin=[2**32 - 1], size=[2]),
    "slice.not_empty": strided(2, 1, 2, 3, 1),
    "shrink_axis_mask.forward": strided(2, 1, 1, 0, -1, shrink_axis_mask=1),
    "input1.in_range": gathered([0, 3], 1),
    "pad_value.storable": padded("QAsymmU8", [1], 256, scales=[1]),
    "input0.holds_shape": case("Fill", [tensor([1], [3], "Signed32")], [tensor([2])]),
}


@pytest.mark.parametrize(("rule", "example"), MEANINGLESS.items(), ids=MEANINGLESS)
def test_accepted_but_ill_formed(rule, example):
    assert contract().judge(example).verdict == "accept"
    assert ill_formed(example)[0].name == rule


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([(0, 1), (1, 1), (0, 2)])] * 2), min_size=1, max_size=4), st.integers(0, 1))
def test_concat_is_well_formed_when_each_element_is_written_once(boxes, axis):
    writes = np.zeros((2, 2), int)
    for (top, height), (left, width) in boxes:
        writes[top : top + height, left : left + width] += 1
    inputs = [tensor([height, width]) for (_, height), (_, width) in boxes]
    origins = [[top, left] for (top, _), (left, _) in boxes]
    example = case("Concat", inputs, [tensor([2, 2])], concat_axis=axis, view_origins=origins)
    assert (ill_formed(example) is None) == (writes == 1).all()


def test_a_guid_has_64_bits():
    assert case("Debug", [], [], guid=2**64 - 1).params.guid == 2**64 - 1
    with pytest.raises(UsageError, match="guid"):
        case("Debug", [], [], guid=2**64)
