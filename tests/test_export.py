"""`nnconform export`. The scripts are run on cases that any runtime gets right, and on data that is made wrong."""

import ast
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from nnconform.conformance import UsageError
from nnconform.conformance.codec import encode
from nnconform.reports import storage
from nnconform.reports.results import Finding, Implementation, Report
from nnconform.runner.cli import cli
from nnconform.runner.exporting import export
from nnconform.runner.saved import Saved

MODULES = {"litert": "ai_edge_litert", "onnxruntime": "onnxruntime", "openvino": "openvino"}
ID = "0123456789"


def case_of(op, dtype, data, gives=None, **quantization):
    tensor = {"shape": [len(data)], "dtype": dtype}
    inputs = [tensor | {"data": data}] * (2 if op == "Addition" else 1)
    return {"op": op, "inputs": inputs, "outputs": [tensor | {"dtype": gives or dtype} | quantization]}


SUM = case_of("Addition", "Float32", [1.5, "nan", -4])
BITS = case_of("MemCopy", "BFloat16", [1.5, -2])
MATRIX = {"shape": [0, 1], "dtype": "Float32", "scales": [0.0], "offset": 0}
SCENARIO = {
    "graph": {
        "operands": {"x": MATRIX, "y": MATRIX},
        "operations": [{"name": "y", "op": "Addition", "inputs": ["x", "x"], "outputs": ["y"]}],
        "inputs": ["x"],
        "outputs": ["y"],
    },
    "runs": [
        {"inputs": {"x": MATRIX | {"shape": [rows, 1], "data": np.ones(rows, "f4").tobytes()}}} for rows in (2, 3)
    ],
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=MODULES)
def runtime(request):
    pytest.importorskip(MODULES[request.param])
    return request.param


@pytest.fixture
def litert():
    pytest.importorskip(MODULES["litert"])


def finding(case=SUM, **fields):
    usual = {"id": ID, "suite": "execute", "op": "Addition", "kind": "wrong_result", "rule": "values", "message": ""}
    return Finding(case=json.loads(encode(case)), **usual | fields)


def report(spec, *findings, **options):
    made = Report(implementation=Implementation(spec, options), contract="armnn-21.02", findings=list(findings))
    storage.save(made, "report.json")
    return made


@pytest.fixture
def exported(tmp_path):
    def folders(runtime, source="report.json", *ids, overwrite=False, **options):
        return [each.folder for each in export(runtime, source, ids, options, tmp_path / "out", overwrite)]

    return folders


def script_in(folder):
    return runpy.run_path(str(folder / "reproduce.py"))


def is_right(script):
    """What `main` does, which would take over this process's fault handler."""
    data, verdicts = script["DATA"], []
    for setting in script["SETTINGS"].values():
        model = script["load"](setting)
        for run in range(script["RUNS"]):
            (y,) = script["run"](model, [data[f"run{run}/input{index}"] for index in range(script["INPUTS"])])
            verdicts.append(script["is_right"](f"run{run}/output0", y))
    return all(verdicts)


def spoil(folder):
    with np.load(folder / "data.npz") as data:
        arrays = dict(data)
    last = max(name for name in arrays if "input" in name)
    np.savez(folder / "data.npz", **arrays | {last: arrays[last] + 1})


@pytest.mark.parametrize("made", [finding(), finding(BITS, op="MemCopy"), finding(SCENARIO, suite="plan", op="plan")])
def test_a_script_tells_right_from_wrong(runtime, made, exported):
    report(runtime, made)
    (folder,) = exported(runtime)
    assert is_right(script_in(folder))
    spoil(folder)
    assert not is_right(script_in(folder))
    tree = ast.parse((folder / "reproduce.py").read_text())
    imported = {each.name for node in ast.walk(tree) if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"numpy", MODULES[runtime]}


def test_text_stays_text_and_the_exit_status_tells(litert, exported, tmp_path):
    words = "\"\"\"'''\\\n]; raise SystemExit(7) # {{ 6 * 7 }} \x1b[2J\u202e\x00 é\\"
    report("litert", finding(message=words, lines=[words], op="../" + words, id=words))
    (folder,) = exported("litert")
    assert folder.parent == tmp_path / "out"
    spoil(folder)
    done = subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAIL")
    assert "raise SystemExit(7) # {{ 6 * 7 }} \\x1b" in done.stdout
    assert "WRONG at [0]: 4.0, expected 3.0" in done.stdout


def test_results_that_lean_one_way_are_wrong(litert, exported, tmp_path):
    case = case_of("Addition", "QAsymmS8", list(range(40)), scales=[1])
    case["inputs"] = [x | {"scales": [1]} for x in case["inputs"]]
    (tmp_path / "sum.json").write_text(json.dumps(case))
    script, right = script_in(*exported("litert", "sum.json")), np.arange(0, 80, 2, dtype=np.int8)
    assert script["is_right"]("run0/output0", right)
    assert script["is_right"]("run0/output0", right - (right == 10))
    assert not script["is_right"]("run0/output0", right - 1)
    assert not script["is_right"]("run0/output0", right.reshape(1, -1))


def test_the_script_has_the_findings_options(litert, exported, tmp_path):
    def kernels(*source, **options):
        return list(script_in(*exported("litert", *source, overwrite=True, **options))["SETTINGS"])

    report("litert", finding(rule="values@xnnpack"))
    assert kernels() == ["xnnpack kernels"]
    assert kernels(kernels="Reference") == ["reference kernels"]
    report("litert", finding(kind="crash", rule=None), kernels="optimized")
    assert kernels() == ["optimized kernels"]
    report("onnxruntime", finding(), optimization="none")
    assert len(kernels()) == 3
    (tmp_path / "a.json").write_text(
        json.dumps(SUM | {"meta": {"runtime": "litert", "options": {"kernels": "xnnpack"}}})
    )
    assert kernels("a.json") == ["xnnpack kernels"]
    saved = finding(replay=f"nnconform replay litert {ID} --option kernels=reference")
    Saved(report("litert", kernels="reference")).keep([saved])
    assert kernels(ID) == kernels(None, kernels="reference") == ["reference kernels"]
    with pytest.raises(UsageError, match="Did you mean 'kernels'"):
        kernels("a.json", kernel="xnnpack")


def test_the_optimization_level_reaches_the_session(exported):
    ort = pytest.importorskip("onnxruntime")
    report("onnxruntime", finding(), optimization="basic")
    session = script_in(*exported("onnxruntime"))["load"]("CPUExecutionProvider")
    assert session.get_session_options().graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC


def test_nothing_is_overwritten_unasked(litert, exported, tmp_path):
    report("litert", finding(), finding(id="f" * 10))
    mine = tmp_path / "out" / f"Addition-{'f' * 10}" / "data.npz"
    storage.write_whole(mine, b"mine")
    with pytest.raises(UsageError, match="--force"):
        exported("litert")
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [mine]
    assert len(exported("litert", overwrite=True)) == 2
    assert mine.read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (finding(suite="validate", kind="crash"), "validator"),
        (finding(kind="unstable"), "run to run"),
        (finding(SUM | {"inputs": SUM["inputs"][:1]}, suite="robustness"), "input"),
        (finding(SUM | {"inputs": SUM["outputs"] * 2}), "no data"),
        (finding({"op": 3}), "op"),
        (finding(SCENARIO | {"devices": [{"name": "cpu", "cpu": True}]}, suite="plan"), "simulated devices"),
    ],
)
def test_what_a_script_cannot_show_is_refused(litert, made, reason, exported):
    report("litert", made, finding(id="f" * 10))
    with pytest.raises(UsageError, match=f"can't be exported: .*{reason}"):
        exported("litert", "report.json", ID)
    done = CliRunner().invoke(cli, ["export", "litert", "report.json"])
    assert (done.exit_code, len(done.stdout.splitlines())) == (0, 1)
    assert reason in done.stderr


def test_only_a_bundled_runtime_has_a_script(exported):
    with pytest.raises(UsageError, match="Choose from: litert, onnxruntime, openvino"):
        exported("armnn")
