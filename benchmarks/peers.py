"""
Checked cases a CPU second of two peers, children included. Compare with benchmarks/rates.py.

    python -m venv tosa && tosa/bin/pip install tosa-tools
    python benchmarks/peers.py tosa/bin
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}

import subprocess
import sys
import tempfile
import unittest
from functools import partial
from pathlib import Path

from tabulate import tabulate

TOSA_OPS = "^(add|mul|sigmoid)$"


def tosa(tools: Path, kind: str, run: bool) -> int:
    """Small tensors, like ours. Only the tools are on PATH: with gdb there, each negative test takes a backtrace."""
    with tempfile.TemporaryDirectory() as folder:

        def call(tool: str, *words: str) -> None:
            command = [tools / tool, *words, "--test-type", kind]
            subprocess.run(command, cwd=folder, env=os.environ | {"PATH": str(tools)}, capture_output=True, check=True)

        sizes = ["--tensor-dim-range", "1,8", "--no-special-tests"]
        call("tosa_verif_build_tests", "-o", "tests", "--filter", TOSA_OPS, *sizes)
        if run:
            call("tosa_verif_run_tests", "-r", "-t", "tests")
        return len(list(Path(folder).rglob("desc.json")))


def onnx_backend_tests() -> int:
    """The node tests, which are fixed examples, on ONNX's own reference evaluator."""
    import onnx.backend.base
    import onnx.backend.test
    import onnx.reference

    class Prepared(onnx.backend.base.BackendRep):
        def __init__(self, model):
            self.evaluator = onnx.reference.ReferenceEvaluator(model)

        def run(self, inputs):
            return self.evaluator.run(None, dict(zip(self.evaluator.input_names, inputs, strict=False)))

    class Backend(onnx.backend.base.Backend):
        prepare = classmethod(lambda cls, model, *_, **__: Prepared(model))
        supports_device = classmethod(lambda cls, device: device == "CPU")

    tests = onnx.backend.test.BackendTest(Backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.defaultTestLoader.loadTestsFromTestCase(tests).run(unittest.TestResult())
    return result.testsRun - len(result.skipped)


def main(tools: Path) -> None:
    rows = []
    for name, work in {
        "TOSA, negative tests generated": partial(tosa, tools, "negative", run=False),
        "TOSA, negative tests generated and run": partial(tosa, tools, "negative", run=True),
        "TOSA, positive tests generated and run": partial(tosa, tools, "positive", run=True),
        "ONNX node tests": onnx_backend_tests,
    }.items():
        before = sum(os.times()[:4])
        cases = work()
        seconds = sum(os.times()[:4]) - before
        rows.append([name, cases, seconds, cases / seconds])
    print(tabulate(rows, ["", "cases", "CPU s", "cases a CPU s"], floatfmt=".1f"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
