"""The ways in which macOS and Windows start processes, split commands and print, as far as any system can try them."""

import os
import subprocess

import pytest
from adapters import Adder
from support import NNCONFORM, adapter

from nnconform.conformance import UsageError
from nnconform.impl import process, session
from nnconform.impl.models import read_model
from nnconform.impl.target import Target
from nnconform.runner import run


@pytest.fixture(autouse=True)
def without_fork(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(process, "START_METHOD", "spawn")


@pytest.fixture(params=[process.Launcher, process.WindowsLauncher][os.name != "posix" :])
def launcher(request, monkeypatch):
    monkeypatch.setattr(session, "launcher_for", request.param)


class Heavy(Adder):
    def __init__(self):
        self.weights = os.urandom(3 << 20)  # More than a pipe, a command line or the environment holds.

    def execute(self, case):
        return Adder().execute(case)


def test_a_large_adapter_reaches_its_child(launcher):
    report = run(Heavy(), suites="execute", seed=0, cases=40, jobs=1)
    assert report.totals.passed and not report.findings


@pytest.mark.parametrize(("how", "status"), [("abort", "crash"), ("hang", "timeout")])
def test_a_child_that_breaks_down_is_replaced(launcher, how, status):
    x = b'{"shape": %b, "dtype": "Float32"}'
    fatal, fine = (b'{"op": "Abs", "inputs": [%b]}' % (x % shape) for shape in (b"[1, 1, 1]", b"[1]"))
    with session.Session(Target(adapter("Misbehaving"), {"how": how}), timeout=10 if how == "abort" else 1) as child:
        assert [child.ask("validate", [case])[0].status for case in (fatal, fine)] == [status, "reject"]


def test_spawned_workers_give_the_same_results():
    settings = {"options": {"drop": "input0.dtype"}, "ops": ["Abs", "Floor"], "seed": 0, "cases": 200}
    alone, spawned = (run(adapter("Validator"), jobs=jobs, **settings) for jobs in (1, 2))
    assert alone.findings and (alone.rows, alone.findings) == (spawned.rows, spawned.findings)


def test_a_spawned_child_reads_a_model(tmp_path):
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 10, opset_import: ["": 13]> net (float[n, 3] x) => (float[n, 3] y) { y = Softmax(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    (layer,) = read_model("net.onnx", {"n": 2}).layers
    assert (layer.case.op, layer.case.inputs[0].shape, layer.case.params.axis) == ("Softmax", (2, 3), 1)


def test_windows_needs_pipes_that_dont_block(monkeypatch):
    monkeypatch.delattr(os, "set_blocking")
    with pytest.raises(UsageError, match=r"Python 3\.12"):
        process.WindowsLauncher(Target("reference"))


@pytest.mark.parametrize(
    ("separator", "text", "words"),
    [
        ("\\", r'"C:\Program Files\a.exe" b\c #1', [r"C:\Program Files\a.exe", r"b\c", "#1"]),
        ("/", r"a\ b 'c d' '' #1", ["a b", "c d", "", "#1"]),
    ],
)
def test_a_command_keeps_its_paths_whole(monkeypatch, separator, text, words):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", separator)
        command = Target(f"exec:{text}").command
    assert command == words


def test_a_finding_is_printed_in_any_encoding():
    options = ["--option", "refuse=True", "--option", "words=rank \N{GREATER-THAN OR EQUAL TO} 1"]
    command = [*NNCONFORM, "run", adapter("Validator"), *options, "--op", "Abs", "--cases", "10", "--jobs", "1"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 1 and rb"rank \u2265 1" in done.stdout
