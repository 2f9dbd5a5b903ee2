"""The lowering to ONNX, judged on ONNX Runtime, and that runtime's adapter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import DATA, recorded

from nnconform.conformance import OPERATORS, Accuracy, DType, UsageError, allowed, case_from
from nnconform.conformance.compare import compare
from nnconform.impl import Rejected, Unsupported
from nnconform.strategies.sampling import Bases, generator
from nnconform.strategies.siblings import sibling

if not (find_spec("onnx") and find_spec("onnxruntime")):  # The adapter must be the first to import the runtime.
    pytest.skip("needs the onnxruntime extra", allow_module_level=True)

import onnx

from nnconform.impl.onnx.graph import Graph
from nnconform.impl.onnx.lowering import EMITTERS, Model, emit
from nnconform.impl.onnxruntime.adapter import OnnxRuntime

VECTOR = {"shape": [2], "dtype": "Float32"}
ADDITION = case_from({"op": "Addition", "inputs": [VECTOR | {"data": [1, 2]}] * 2, "outputs": [VECTOR]})


@pytest.fixture(scope="module")
def plain():
    """With no fusions, a wrong result is the lowering's."""
    return OnnxRuntime(optimization="none")


def samples(op, dtypes, count):
    bases, rng = Bases(op, tuple(dtypes)), generator(0, op, 0)
    drawn = (bases.sample(0, index) for index in range(count))
    return [sibling(base.value, rng, "uniform", Accuracy(), base.picker.fits_outputs).case for base in drawn]


def test_every_op_with_a_kernel_is_lowered():
    assert set(EMITTERS) == {name for name, op in OPERATORS.items() if op.kernel}


@pytest.mark.parametrize("op", EMITTERS)
def test_recorded_and_generated_cases_come_out_right(plain, op):
    dtypes, ran = plain.dtypes[op], 0
    vectors = [
        case for case in recorded(DATA / "cpuref-vectors.jsonl.gz", op) if OPERATORS[op].dtype_of(case) in dtypes
    ]
    for case in vectors[:: 1 + len(vectors) // 12] + samples(op, dtypes, 12):
        try:
            arrays = plain.execute(case)
        except Unsupported:
            assert op in plain.partial
            continue
        onnx.checker.check_model(Model(case).serialized(), full_check=True)
        assert [array.shape for array in arrays] == [y.shape for y in case.outputs], case
        results = [y.holding(array) for y, array in zip(case.outputs, arrays, strict=True)]
        assert compare(case.outputs, allowed(case), results).mismatch is None, case
        ran += 1
    assert ran > 6


@pytest.mark.parametrize("dtype", [DType.QASYMM_U8, DType.QASYMM_S8])
@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("Addition", "QLinearAdd"),
        ("Concat", "QLinearConcat"),
        ("Convolution2d", "QLinearConv"),
        ("DepthwiseConvolution2d", "QLinearConv"),
        ("FullyConnected", "QGemm"),
        ("Multiplication", "QLinearMul"),
        ("Pooling2d", "QLinearAveragePool"),
        ("Softmax", "QLinearSoftmax"),
    ],
)
def test_integer_kernels_run_by_default(op, kernel, dtype, tmp_path):
    runtime, path, nodes = OnnxRuntime(), str(tmp_path / "optimized.onnx"), set()
    runtime.options.optimized_model_filepath = runtime.signed_options.optimized_model_filepath = path
    for case in samples(op, [dtype], 10):
        runtime.execute(case)
        nodes |= {node.op_type for node in onnx.load(path).graph.node}
    assert kernel in nodes


def test_an_op_can_stand_in_a_branch_and_read_outer_values(plain):
    model = Model()
    graph = model.graph
    x, condition = graph.input(np.float32, [2]), graph.input(bool, [])
    doubled, kept = Graph(graph), Graph(graph)
    doubled.output(*emit(doubled, ADDITION, [x, x]))
    kept.output(x)
    graph.output(graph.node("If", condition, gives=np.float32, then_branch=doubled, else_branch=kept))
    for taken, expected in ((True, [2, 6]), (False, [1, 3])):
        model.feeds = {x: np.float32([1, 3]), condition: np.array(taken)}
        assert plain.run(model)[0].tolist() == expected


def test_ill_formed_cases_are_rejected(plain):
    with pytest.raises(Rejected):
        plain.execute(ADDITION.with_outputs([ADDITION.outputs[0].shaped((3,))]))


@pytest.mark.parametrize(
    ("option", "value", "nearest"), [("optimization", "extnded", "extended"), ("provider", "CPV", "CPU")]
)
def test_a_misspelt_option_gets_the_nearest_value(option, value, nearest):
    with pytest.raises(UsageError, match=f"Did you mean '{nearest}'"):
        OnnxRuntime(**{option: value})


@pytest.mark.parametrize(
    ("runtime", "switch"), [("onnxruntime", "ORT_DISABLE_TELEMETRY"), ("openvino", "OPENVINO_TELEMETRY_OPTOUT")]
)
def test_telemetry_is_off_before_the_import_and_a_missing_runtime_names_its_extra(runtime, switch):
    script = f"""
import os, sys
class Missing:
    def find_spec(self, name, *_):
        if name == "{runtime}":
            raise ImportError("switch=" + os.environ["{switch}"])
sys.meta_path.insert(0, Missing())
import nnconform.impl.{runtime}.adapter
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | {switch: "0"}
    )
    assert "UsageError: switch=1" in done.stderr
    assert f'pip install ".[{runtime}]"' in done.stderr
