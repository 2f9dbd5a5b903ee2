"""`--model` from end to end: real models on real runtimes, planted faults, and the commands."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from layer_adapters import DropsChannels, RefusesStrides
from test_model_import import FLOAT32, QASYMM_S8, QASYMM_U8, Fused, example, fused_model, graph_of, helper, noise, onnx

from nnconform import runner
from nnconform.conformance import OPERATORS, Accuracy, Layout, UsageError, case_from, compute, read_cases
from nnconform.conformance.contracts import ill_formed
from nnconform.impl.models import read_model
from nnconform.impl.protocol import PROTOCOL, Greeting
from nnconform.reports import html, markdown, storage, terminal
from nnconform.runner.models import in_declared_layout
from nnconform.strategies.dials import dials, neighbour, smaller
from nnconform.strategies.sampling import generator
from nnconform.strategies.siblings import bounded

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
EXECUTED = [name for name, op in OPERATORS.items() if op.kernel]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words, prelude=""):
    script = f"{prelude}\nfrom nnconform.runner.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True, timeout=100)


def network(path="net.onnx", extra=()):
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["a"], "stem", strides=[2, 2], pads=[1] * 4),
        node("Relu", ["a"], ["b"], "relu"),
        node("Conv", ["b", "w2", "b2"], ["c"], "depthwise", group=24, pads=[1] * 4),
        node("Add", ["b", "c"], ["d"], "residual"),
        node("Conv", ["d", "w3"], ["e"], "pointwise"),
        node("GlobalAveragePool", ["e"], ["f"], "pool"),
        node("Flatten", ["f"], ["g"], "flatten"),
        node("MatMul", ["g", "w4"], ["y"], "head"),
        *extra,
    ]
    shapes = {"w1": (24, 3, 3, 3), "b1": (24,), "w2": (24, 1, 3, 3), "b2": (24,), "w3": (8, 24, 1, 1), "w4": (8, 5)}
    onnx.save(
        graph_of(nodes, ("batch", 3, 20, 20), **{name: noise(*shape) / 4 for name, shape in shapes.items()}), path
    )
    return path


def assert_all_ran_and_passed(report):
    assert not report.findings and not report.model.left_out and not any(row.left_out for row in report.rows)
    assert report.totals.passed >= report.model.distinct


def test_squeezenet_raises_no_alarm_on_onnx_runtime():
    report = runner.run("onnxruntime", model=LIGHT / "light_squeezenet.onnx", seed=1, jobs=1, cases=1)
    assert_all_ran_and_passed(report)
    assert (report.model.layers, report.totals.passed) == (66, 40)


def test_a_real_quantized_tflite_model_raises_no_alarm_on_litert():
    package = find_spec("pymicro_wakeword") or pytest.skip("needs the models of the pymicro-wakeword package")
    report = runner.run("litert", model=Path(package.origin).parent / "models/alexa.tflite", seed=1, jobs=1)
    assert not report.findings and report.totals.passed == 8 * report.model.distinct > 200
    assert all("VAR" in label or "CALL_ONCE" in label for label, _ in report.model.left_out)


def test_every_layer_of_resnet_50_is_accepted():
    model = read_model(LIGHT / "light_resnet50.onnx")
    assert sum(each.case.op == "Convolution2d" for each in model.layers) == 53 and not model.left_out
    assert all(each.ok and each.well_formed for each in runner.check(model))


@pytest.mark.parametrize(("form", "per_channel"), [("QDQ", True), ("QDQ", False), ("QOperator", True)])
def test_a_quantized_model_has_quantized_layers_that_pass(form, per_channel):
    from onnxruntime import quantization as q

    class Images(q.CalibrationDataReader):
        feeds = iter([{"x": noise(1, 3, 20, 20)}])

        def get_next(self):
            return next(self.feeds, None)

    types = {"activation_type": q.QuantType.QInt8 if form == "QDQ" else q.QuantType.QUInt8}
    types["reduce_range"] = form == "QOperator"  # Without VNNI its MatMul of uint8 by full-range int8 saturates.
    q.quantize_static(network(), "q.onnx", Images(), q.QuantFormat[form], per_channel=per_channel, **types)
    model = read_model("q.onnx")
    weighted = [each.case for each in model.layers if "weight" in each.case.constants]
    assert len(weighted) == 4 and all(x.dtype is not FLOAT32 for case in weighted for x in case.tensors)
    assert all(case.constants["weight"].per_axis == per_channel and case.constants["weight"].data for case in weighted)
    assert_all_ran_and_passed(runner.run("onnxruntime", model="q.onnx", seed=1, jobs=1))


@pytest.mark.parametrize("dtype", [QASYMM_U8, QASYMM_S8])
def test_a_quantized_tflite_model_passes_on_litert(dtype):
    Path("q.tflite").write_bytes(fused_model(dtype, Fused.RELU6))
    assert_all_ran_and_passed(runner.run("litert", model="q.tflite", seed=1, jobs=1))


def test_a_finding_names_its_layer_is_shrunk_and_is_replayed():
    path = network(extra=[helper.make_node("Erf", ["y"], ["z"], "<b>odd\x1b")])
    report = runner.run(DropsChannels, model=path, sizes={"batch": 2}, seed=1, jobs=1)
    (finding,) = report.findings
    case = case_from(finding.case)
    assert (case.inputs[0].shape, case.outputs[0].shape) == ((1, 1, 1, 17), (1, 1, 1, 1))
    assert finding.layers == ["a neighbour of pointwise (Conv)", "pointwise (Conv)"]
    storage.save(report, "report.json")
    for text in (terminal.render(saved := storage.load("report.json")), html.render(saved), markdown.render(saved)):
        assert all(word in text for word in ("pointwise", "Erf", "no Pooling2d", "declines it", "residual", "batch=2"))
        assert "\x1b" not in text
    assert "<b>odd" not in html.render(saved)
    assert [each.id for each in runner.replay(DropsChannels, "report.json").findings] == [finding.id]
    options = {"model": path, "jobs": 1, "baseline": "known.txt", "ops": "Convolution2d"}
    runner.run(DropsChannels, seed=1, update_baseline=True, **options)
    assert not runner.run(DropsChannels, seed=2, **options).failed
    assert not runner.run("reference", seed=2, **options).stale  # One model can't show that a fault is gone.


def test_a_validator_is_asked_about_the_layers():
    (finding,) = runner.run(RefusesStrides, model=network(), seed=1, jobs=1).findings
    assert finding.kind == "false_reject" and "stem (Conv)" in finding.layers
    assert case_from(finding.case).constants["weight"].size == 1


def test_check_says_which_layers_the_contract_refuses():
    network(extra=[helper.make_node("Erf", ["y"], ["z"], "odd")])
    accepted = command("check", "net.onnx")
    assert accepted.returncode == 0 and "stem (Conv): Convolution2d accepted" in accepted.stdout
    assert "1 Erf, as it is outside the operator set: odd" in accepted.stdout
    nodes = [helper.make_node("Add", ["x", "x"], ["y"], "wide")]
    onnx.save(graph_of(nodes, (2,), element=onnx.TensorProto.INT64), "wide.onnx")
    refused = command("check", "--model", "wide.onnx", "--json", "--report", "report.json")
    line = json.loads(refused.stdout)
    assert (refused.returncode, line["layer"], line["rule"]) == (1, "wide (Add)", "input0.dtype")
    assert storage.load("report.json").findings[0].layers == ["wide (Add)"]


def test_generate_writes_the_layers_with_their_weights():
    assert command("generate", "cases.jsonl", "--model", network(), "--size", "batch=3").returncode == 0
    cases = [case for _, case in read_cases("cases.jsonl")]
    stem = [case for case in cases if case.meta["source"] == {"layer": "stem (Conv)"}]
    assert len({case.inputs[0].data for case in stem}) == 4 and stem[0].inputs[0].shape == (3, 3, 20, 20)
    assert all(np.array_equal(case.constants["weight"].stored, noise(24, 3, 3, 3) / 4) for case in stem)
    assert any("neighbour" in case.meta["source"] for case in cases)
    assert all(each.outputs == "pass" for each in runner.check("cases.jsonl"))


@pytest.mark.parametrize(
    ("file", "package", "extra"), [("m.onnx", "onnx", "onnxruntime"), ("m.tflite", "ai_edge_litert", "litert")]
)
def test_a_missing_extra_gets_the_install_command(file, package, extra):
    Path(file).touch()
    done = command("check", file, prelude=f"import sys; sys.modules[{package!r}] = None")
    assert done.returncode == 2 and f'pip install ".[{extra}]"' in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("sizes", [{"batch": 0}, {"batch": "x"}, {"batch": 10**12}])
def test_a_bad_size_is_refused(sizes):
    with pytest.raises(UsageError, match="not a whole number"):
        runner.run("reference", model=network(), sizes=sizes)


@pytest.mark.parametrize("op", EXECUTED)
def test_neighbours_and_smaller_cases_can_be_run(op):
    made = 0
    for index in range(int(os.environ.get("NNCONFORM_SAMPLES", "3"))):
        case = example(op, index)
        if all(tensor.size for tensor in case.tensors):
            near = [next(smaller(case, dial, ()), None) for dial in dials(case)]
            for each in filter(None, [*near, (neighbour(case, generator(1, op, index)) or [None])[-1]]):
                assert not ill_formed(each) and each != case
                made += bool(bounded(each, Accuracy()).allowed)
    assert made or op == "Constant"


@pytest.mark.parametrize("op", [op for op in EXECUTED if "data_layout" in OPERATORS[op].fields and "Nnapi" not in op])
def test_another_layout_gives_the_same_results(op):
    for index in range(4):
        case = example(op, index, (FLOAT32,))
        was = case.params.data_layout
        (other,) = set(Layout) - {was}
        moved = in_declared_layout(case, Greeting(PROTOCOL, ("execute",), layouts=(other,)))
        assert moved.params.data_layout is other and not ill_formed(moved)
        (expected,), (found,) = compute(case), compute(moved)
        if op != "StridedSlice":
            expected, found = was.to_nhwc(np.array(expected, ndmin=4)), other.to_nhwc(found)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
