"""The commands, as a user types them."""

import base64
import json
import re
import subprocess
import sys

import pytest
from support import DATA, NNCONFORM, ROOT, adapter, recorded

from nnconform.conformance import encode


def nnconform(*words, cwd, stdin=None):
    return subprocess.run([*NNCONFORM, *map(str, words)], cwd=cwd, input=stdin, capture_output=True, text=True)


def test_the_reference_passes_every_suite_and_saves_its_report(tmp_path):
    done = nnconform("run", "reference", "--cases", 20, "--seed", 1, "--json", "out.json", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["totals"]["cases"] == report["totals"]["pass"] > 4000 and report["findings"] == []
    assert {row["suite"] for row in report["rows"]} == {"validate", "execute", "robustness", "plan"}
    assert re.search(r"Switch .* validate-only", done.stdout)


def test_an_adapter_may_live_in_impl_py_beside_strategies_py(tmp_path):
    (tmp_path / "strategies.py").write_text("WIDTH = 8\n")
    (tmp_path / "impl.py").write_text("""
import strategies
class Adder:
    ops, dtypes = ["Addition"], ["Float32"]
    def execute(self, case):
        print("adding")
        y = case.inputs[0].array + case.inputs[1].array
        if y.shape[-1] > 16 and y.shape[-1] % strategies.WIDTH:
            y[..., -1] = 0
        return [y]
""")
    for name in ("impl.py:Adder", "impl:Adder"):
        done = nnconform("run", name, "--seed", 1, "--cases", 400, cwd=tmp_path)
        assert done.returncode == 1 and "1 finding" in done.stdout and "output0: Float32[17]" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "refrence"], "Did you mean 'reference'"),
        (["run", "reference", "--op", "Adition"], "Did you mean 'Addition'"),
        (["run", "reference", "--suite", "valid"], "Did you mean 'validate'"),
        (["run", "reference", "--contract", "armnn-21.2"], "Did you mean 'armnn-21.02'"),
        (["run", "reference", "--option", "falt=x"], "Did you mean 'fault'"),
        (["run", "exec:./absent"], "did not start.*\n.*No such file"),
        (["run", "absent.py:Adder"], "unknown file 'absent.py'"),
        (["run", "absent:Adder"], "No module named 'absent'"),
        (["run", adapter("Ader")], "Did you mean 'Adder'"),
        (["run", adapter("Adder"), "--suite", "validate"], "can't take part in the validate suite"),
        (["run", adapter("Declining"), "--op", "Abs"], "every answer was unsupported"),
        (["check", "absent.jsonl"], "absent.jsonl: No such file"),
    ],
)
def test_a_run_that_cant_be_made_exits_2_with_the_cause(tmp_path, words, message):
    done = nnconform(*words, cwd=tmp_path)
    assert done.returncode == 2 and re.search(message, done.stderr) and "Traceback" not in done.stderr


def test_check_prints_a_line_for_each_case(tmp_path):
    x = {"shape": [1], "dtype": "Float32", "data": [-2]}
    empty = {"shape": [0], "dtype": "Float32"}
    cases = [
        {"op": "Abs", "inputs": [x], "outputs": [x | {"data": [2]}]},
        {"op": "Abs", "inputs": [x], "outputs": [x]},
        {"op": "Abs", "inputs": [x]},
        {"op": "Abs", "inputs": [empty], "outputs": [empty]},
        {"op": "Stack", "outputs": [empty]},
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    done = nnconform("check", "cases.json", "--json", cwd=tmp_path)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1 and lines[2]["rule"] == "outputs.count"
    assert [(line["verdict"], line["well_formed"], line["outputs"]) for line in lines] == [
        ("accept", True, "pass"),
        ("accept", True, "fail"),
        ("reject", False, None),
        ("accept", False, None),
        ("undefined", False, None),
    ]
    assert "output0[0] is -2" in nnconform("check", "cases.json", cwd=tmp_path).stdout


def test_serve_gives_nnapis_exact_bits_and_survives_bad_requests(tmp_path):
    cases = recorded(DATA / "nnapi-kernel-vectors.jsonl.gz", "NnapiTransposeConv2d")
    requests = [
        encode({"id": i, "do": "execute", "case": case.without_answers()}).decode() for i, case in enumerate(cases)
    ]
    bad = ["nonsense", '{"id": 1, "do": "validate", "case": {"op": "Nope"}}', '{"id": 2, "do": "plan", "case": 3}']
    done = nnconform("serve", "reference", cwd=tmp_path, stdin="\n".join([*bad, "", *requests]))
    greeting, *answers = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 0 and greeting["protocol"] == 1
    assert [answer["status"] for answer in answers[:3]] == ["error"] * 3
    assert [base64.b64decode(each["outputs"][0]["data"]) for each in answers[3:]] == [c.outputs[0].data for c in cases]


@pytest.mark.parametrize(
    ("what", "word"),
    [("ops", "QuantizedLstm"), ("params", "stride_x"), ("rules", "bias.scale"), ("implementations", "litert")],
)
def test_list(tmp_path, what, word):
    assert word in nnconform("list", what, cwd=tmp_path).stdout


@pytest.mark.parametrize(("page", "runner"), [("strategies.md", ["-m", "pytest", "-q"]), ("running.md", [])])
def test_the_docs_examples_run(tmp_path, page, runner):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (tmp_path / "test_example.py").write_text(code)
    assert subprocess.run([sys.executable, *runner, "test_example.py"], cwd=tmp_path).returncode == 0
