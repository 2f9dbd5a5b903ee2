"""Known answers and accepted conventions of the elementwise operators, where no recorded result reaches."""

from math import inf, log

import pytest

from nnconform.conformance import allowed, case_from
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed

NAN = "nan"


def of(dtype, *data, **fields):
    data = [str(value) if value in (inf, -inf) else value for value in data]
    return {"shape": [len(data)], "dtype": dtype, "data": data, **fields}


def f32(*data, **fields):
    return of("Float32", *data, **fields)


def s8(scale, *data, offset=0):
    return of("QAsymmS8", *data, scales=[scale], offset=offset)


def i32(*data):
    return of("Signed32", *data)


def truth(*data):
    return of("Boolean", *data)


def per_axis(*data):
    return of("QSymmS8", *data, shape=[2, 2], scales=[1, 0.5], quant_dim=1)


def code(value):
    return f32(value, shape=[1, 1])


# The op, its params and inputs, results that are right, and results that are wrong.
ANSWERS = [
    ("Division", {}, [i32(-7, 5), i32(2, 0)], [i32(-3, 0), i32(-3, 99)], [i32(-4, 0)]),
    ("Division", {}, [f32(1, 0), f32(-0.0, 0)], [f32(-inf, NAN)], [f32(inf, NAN), f32(-inf, 0)]),
    ("Division", {}, [s8(1, -5), s8(1, 0)], [s8(1, -128)], [s8(1, 0)]),
    ("Multiplication", {}, [i32(2**24 + 1), i32(3)], [i32(50331651)], [i32(50331652)]),
    ("Maximum", {}, [f32(NAN), f32(2)], [f32(NAN), f32(2)], [f32(0)]),
    ("Minimum", {}, [s8(1, 4), s8(1, 9)], [s8(1, 4)], [s8(1, 5)]),
    ("Prelu", {}, [f32(NAN, -2), f32(3, 3)], [f32(NAN, -6), f32(0, -6)], [f32(3, -6), f32(0, NAN)]),
    ("Equal", {}, [s8(0.1, 1), s8(0.02, 5)], [truth(0), truth(1)], [truth(2)]),
    ("Equal", {}, [s8(0.5, 1), s8(0.25, 2)], [truth(1)], [truth(0)]),
    ("Comparison", {"operation": "GreaterOrEqual"}, [f32(NAN), f32(1)], [truth(0)], [truth(1)]),
    ("LogicalBinary", {}, [truth(2, 2), truth(1, 0)], [truth(1, 0)], [truth(0, 0), truth(2, 0)]),
    ("ElementwiseUnary", {"operation": "LogicalNot"}, [truth(0, 2)], [truth(1, 0)], [truth(1, 1)]),
    ("Rsqrt", {}, [s8(1, 3, 0, offset=3)], [s8(1, 127, 0), s8(1, 127, 55)], [s8(1, 0, 0)]),
    ("Activation", {}, [f32(-30)], [f32(0), f32(1e-7)], [f32(-1e-7), f32(1e-5)]),
    ("Activation", {"function": "SoftReLu"}, [f32(99, -50)], [f32(99, 4e-6)], [f32(inf, 0), f32(99, -4e-6)]),
    ("Activation", {"function": "BoundedReLu", "a": 6}, [f32(NAN)], [f32(NAN), f32(0), f32(6)], [f32(3)]),
    ("ConvertFp32ToFp16", {}, [f32(2049)], [of("Float16", 2048), of("Float16", 2050)], [of("Float16", 2052)]),
    ("ConvertFp32ToBf16", {}, [f32(257)], [of("BFloat16", 256)], [of("BFloat16", 258)]),
    ("Quantize", {}, [f32(2.5, 2.4)], [s8(1, 3, 2), s8(1, 2, 2)], [s8(1, 3, 3)]),
    ("Quantize", {}, [f32(1, 2, 3, 4, shape=[2, 2])], [per_axis(1, 4, 3, 8)], [per_axis(1, 2, 6, 8)]),
    ("FakeQuantization", {}, [code(0)], [code(127)], [code(128), code(0)]),
    ("Softmax", {}, [f32(1e30, -inf, 1e30)], [f32(0.5, 0, 0.5)], [f32(NAN, 0, NAN), f32(0.5, 1e-9, 0.5)]),
    ("Softmax", {"beta": -1}, [f32(0, log(3))], [f32(0.75, 0.25)], [f32(0.25, 0.75), f32(0.7501, 0.25)]),
    ("LogSoftmax", {}, [f32(0, -200)], [f32(0, -200)], [f32(0, -inf)]),
]


@pytest.mark.parametrize(("op", "params", "inputs", "right", "wrong"), ANSWERS, ids=[row[0] for row in ANSWERS])
def test_known_answers(op, params, inputs, right, wrong):
    for output in right + wrong:
        case = case_from({"op": op, "params": params, "inputs": inputs, "outputs": [output]})
        assert ill_formed(case) is None
        mismatch = compare(case.outputs, allowed(case), case.outputs).mismatch
        assert (mismatch is None) == (output in right), (output, mismatch)


@pytest.mark.parametrize(
    ("op", "params", "inputs", "rule"),
    [
        ("Division", {}, [f32(1), i32(1)], "input1.same_dtype"),
        ("Activation", {"function": "BoundedReLu", "b": 1}, [f32(1)], "limits.ordered"),
        ("Activation", {"function": "Elu", "a": NAN}, [f32(1)], "coefficients.finite"),
        ("ElementwiseUnary", {"operation": "Exp"}, [i32(1)], "input0.real_dtype"),
        ("FakeQuantization", {"min": 6}, [code(1)], "range.usable"),
        ("Softmax", {"axis": 1}, [f32(1)], "axis.in_range"),
    ],
)
def test_accepted_cases_that_mean_nothing(op, params, inputs, rule):
    broken, _ = ill_formed(case_from({"op": op, "params": params, "inputs": inputs, "outputs": inputs[:1]}))
    assert broken.name == rule
