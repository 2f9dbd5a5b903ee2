"""The lowering to .tflite, and the adapter that runs it."""

import shutil
import subprocess

import numpy as np
import pytest
from support import DATA, ROOT, recorded

pytest.importorskip("ai_edge_litert", reason='needs LiteRT: pip install ".[litert]"')

from ai_edge_litert import schema_py_generated as schema

from nnconform import runner
from nnconform.conformance import OPERATORS, DType, Tensor, UsageError, allowed, case_from, read_cases
from nnconform.conformance.compare import compare
from nnconform.conformance.dtypes import QUANTIZED
from nnconform.impl import Rejected, Unsupported
from nnconform.impl.litert.adapter import LiteRT
from nnconform.impl.tflite import LOWERINGS, Model, lower, model_of

VECTORS = (DATA / "cpuref-vectors.jsonl.gz", DATA / "nnapi-kernel-vectors.jsonl.gz")
# LiteRT's quantized kernels for these abort, or are imprecise, on some ordinary cases.
FLOAT_ONLY = {"Activation", "Comparison", "Division", "ElementwiseUnary", "Equal", "Greater", "Prelu", "QLstm"}
FLOAT_ONLY |= {"Resize", "ResizeBilinear", "Rsqrt", "Softmax"}
FLOAT, FLAG = Tensor.of((2,), DType.FLOAT32), Tensor.of((1,), DType.BOOLEAN)


def arithmetic(op, a=FLOAT, b=FLOAT):
    return OPERATORS[op].case([a, b], [a])


ADDITION = arithmetic("Addition", FLOAT.holding([1, 2]), FLOAT.holding([10, 20]))


def meets_a_defect(case):
    if case.op == "Lstm":
        return case.params.activation_func == 0 or case.inputs[1].size > case.inputs[2].size
    if case.op in FLOAT_ONLY and case.inputs[0].dtype in QUANTIZED:
        return True
    values = [x.stored.astype(np.float64) for x in case.tensors if x.data is not None]
    return not case.op.startswith("Convert") and not all((abs(each) < 2**31).all() for each in values)


def test_every_op_with_a_kernel_is_lowered():
    assert set(LOWERINGS) == {name for name, op in OPERATORS.items() if op.kernel}


@pytest.mark.parametrize("op", [op for op in LOWERINGS if any(recorded(path, op) for path in VECTORS)])
def test_recorded_cases_survive_the_lowering(op):
    adapter, ran = LiteRT("optimized"), 0
    for case in (case for path in VECTORS for case in recorded(path, op)[:150]):
        try:
            if meets_a_defect(case):
                continue
            arrays = adapter.execute(case.without_answers())["optimized"]
        except (Rejected, Unsupported):
            continue
        results = [y.shaped(array.shape).holding(array) for y, array in zip(case.outputs, arrays, strict=True)]
        assert compare(case.outputs, allowed(case, adapter.accuracy), results).mismatch is None, case
        ran += 1
    assert ran or op == "QLstm"


def test_the_schema_reads_what_was_written():
    case = next(each for each in recorded(VECTORS[0], "Convolution2d") if each.constants["weight"].per_axis)
    model = model_of(case)
    read = schema.ModelT.InitFromPackedBuf(model.serialized())
    for ours, theirs in zip(model.main.tensors, read.subgraphs[0].tensors, strict=True):
        data = read.buffers[theirs.buffer].data
        assert (tuple(theirs.shape), None if data is None else bytes(data)) == (ours.shape, ours.data)
        if ours.dtype in QUANTIZED:
            assert tuple(theirs.quantization.scale) == ours.scales
            assert set(theirs.quantization.zeroPoint) == {ours.offset}
    (options,) = (each.builtinOptions for each in read.subgraphs[0].operators if each.builtinOptions)
    assert (options.strideH, options.strideW) == (case.params.stride_y, case.params.stride_x)


def branch(model, op):
    graph = model.subgraph()
    x = graph.input(FLOAT)
    graph.outputs = lower(graph, arithmetic(op), [x, x])
    return graph.index


@pytest.mark.parametrize(("flag", "expected"), [(1, [6, 8]), (0, [9, 16])])
def test_a_model_holds_subgraphs(flag, expected):
    model = Model()
    main = model.main
    branches = {"thenSubgraphIndex": branch(model, "Addition"), "elseSubgraphIndex": branch(model, "Multiplication")}
    main.outputs = main.emit("IF", [main.input(FLAG), main.input(FLOAT)], [FLOAT], **branches)
    results = LiteRT().run(model, [FLAG.holding([flag]), FLOAT.holding([3, 4])])
    assert [arrays[0].tolist() for arrays in results.values()] == [expected] * 3


def test_an_unknown_size_follows_the_input():
    model = Model()
    x = model.main.input(FLOAT, unknown_axes=[0])
    model.main.outputs = lower(model.main, arithmetic("Addition"), [x, x])
    assert LiteRT().run(model, [FLOAT.shaped((3,)).holding([1, 2, 3])])["xnnpack"][0].tolist() == [2, 4, 6]


def test_kernels_are_chosen_by_name():
    assert list(LiteRT().execute(ADDITION)) == ["reference", "optimized", "xnnpack"]
    assert list(LiteRT("XNNPACK").execute(ADDITION)) == ["xnnpack"]
    with pytest.raises(UsageError, match="Did you mean 'optimized'"):
        LiteRT("optimised")


def test_a_refusal_names_the_builtin_and_the_reason():
    x = Tensor((2,), DType.QASYMM_S8, (0.5,), 0).holding([1, 2])
    with pytest.raises(Unsupported, match="MAXIMUM needs one scale and zero point"):
        LiteRT().execute(arithmetic("Maximum", x, Tensor((2,), DType.QASYMM_S8, (0.25,), 0).holding([1, 2])))
    with pytest.raises(Rejected):
        LiteRT().execute(ADDITION.with_outputs([FLOAT.shaped((3,))]))


@pytest.mark.parametrize("axis", [None, 1])
def test_a_bias_scale_that_litert_refuses_is_declined_however_the_one_weight_scale_is_written(axis):
    def tensor(shape, dtype, scale, **more):
        return {"shape": shape, "dtype": dtype, "scales": [scale], **more}

    constants = {
        "weight": tensor([1, 1], "QSymmS8", 0.1, data=[1], quant_dim=axis),
        "bias": tensor([1], "Signed32", 0.010000001, data=[1], quant_dim=axis and 0),
    }
    ends = {"inputs": [tensor([1, 1], "QAsymmS8", 0.1, data=[1])], "outputs": [tensor([1, 1], "QAsymmS8", 2**-34)]}
    case = case_from({"op": "FullyConnected", **ends, "constants": constants, "params": {"bias_enabled": True}})
    with pytest.raises(Unsupported, match="bias's scale"):
        LiteRT().execute(case)


DELEGATE = """
#include <stdio.h>
static int prepare(void* context, void* delegate) { return puts("asked to prepare") < 0 || fflush(stdout); }
static struct { void* data; int (*prepare)(void*, void*); void* rest[8]; } delegate = {0, prepare, {0}};
void* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void* report) { return &delegate; }
void tflite_plugin_destroy_delegate(void* delegate) {}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_delegate_is_offered_each_model(tmp_path, capfd):
    library = tmp_path / "delegate.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=DELEGATE, text=True, check=True)
    results = LiteRT(delegate=str(library)).execute(ADDITION)
    assert {name: arrays[0].tolist() for name, arrays in results.items()} == {"delegate+optimized": [11, 22]}
    assert capfd.readouterr().out == "asked to prepare\n"


def test_a_missing_delegate_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.so can't be loaded"):
        LiteRT(delegate=str(tmp_path / "absent.so"))


def test_a_finding_names_the_first_kernel_set_that_is_wrong():
    class TwoOfThreeWrong:
        ops, dtypes = ["Floor"], ["Float32"]

        def execute(self, case):
            x = case.inputs[0].array
            return {"plain": [np.floor(x)], "fast": [np.ceil(x)], "faster": [np.ceil(x)]}

    report = runner.run(TwoOfThreeWrong, suites="execute", seed=0, cases=20, jobs=1)
    assert {finding.rule for finding in report.findings} == {"values@fast"}


@pytest.mark.parametrize("path", sorted((ROOT / "docs/findings/litert").glob("*.json")), ids=lambda path: path.stem)
def test_kept_findings_can_be_lowered(path):
    ((_, case),) = read_cases(path)
    assert schema.ModelT.InitFromPackedBuf(model_of(case).serialized()).subgraphs[0].operators
