"""OpenVINO's adapter: batches, refusals and options. test_onnxruntime.py tests the lowering."""

import time
from importlib.util import find_spec

import numpy as np
import pytest

from nnconform.conformance import UsageError, case_from
from nnconform.conformance.case import WEIGHT
from nnconform.impl import Rejected
from nnconform.impl.host import greeting_of
from nnconform.impl.openvino import saturation
from nnconform.runner.api import run
from nnconform.runner.campaign import units_of
from nnconform.runner.configuring import settings_for

if not (find_spec("onnx") and find_spec("openvino")):  # The adapter must be the first to import the runtime.
    pytest.skip("needs the openvino extra", allow_module_level=True)

from nnconform.impl.openvino.adapter import OpenVino


@pytest.fixture(scope="module")
def runtime():
    return OpenVino()


def case_of(op, *inputs, dtype="Float32", size=2):
    tensors = [{"shape": [len(data)], "dtype": dtype, "data": data} for data in inputs]
    return case_from({"op": op, "inputs": tensors, "outputs": [{"shape": [size], "dtype": dtype}]})


def test_a_batch_keeps_each_answer_with_its_case_and_compiles_once(runtime):
    cases = [
        case_of("Addition", [1, 2], [10, 20]),
        case_of("MemCopy", [1.5, -2], dtype="BFloat16"),
        case_of("Addition", [1, 2], [10, 20], size=3),
        case_of("Addition", [3, 4], [30, 40]),
        case_of("Multiplication", [3, 4], [5]),
    ]
    before = runtime._compiled.cache_info().misses
    results = runtime.execute_many(cases)
    assert runtime._compiled.cache_info().misses == before + 1
    assert isinstance(results.pop(2), Rejected)
    assert [y.astype(np.float32).tolist() for (y,) in results] == [[11, 22], [1.5, -2], [33, 44], [15, 20]]


def test_a_model_that_fails_to_compile_costs_only_the_cases_to_blame(runtime, monkeypatch):
    def compiled(content):
        if b"Mul" in content:
            raise RuntimeError("no kernel")
        return runtime._compile(content)

    monkeypatch.setattr(runtime, "_compiled", compiled)
    ops = ["Addition", "Multiplication", "Subtraction", "Multiplication"]
    added, first, subtracted, second = runtime.execute_many([case_of(op, [3, 4], [1, 2]) for op in ops])
    assert (added[0].tolist(), subtracted[0].tolist()) == ([4, 6], [2, 2])
    assert str(first) == str(second) == "no kernel"


def test_only_products_that_can_pass_16_bits_count_as_saturating():
    weight = WEIGHT.get(saturation.PROBE)
    assert saturation.is_possible(saturation.PROBE)
    assert not saturation.is_possible(WEIGHT.put(saturation.PROBE, weight.holding([64, -64])))


def test_its_effort_scales_only_the_default_number_of_cases(runtime):
    def cases(greeting, **given):
        return sum(
            unit.cases for unit in units_of(settings_for("openvino", suites="execute", ops="Abs", **given), greeting)
        )

    slow = greeting_of(runtime, "openvino")
    whole = type(slow)(slow.protocol, slow.suites)
    assert cases(slow) == pytest.approx(cases(whole) * runtime.effort["Abs"], abs=1)
    assert cases(slow, cases=40) == 40


def test_an_unknown_device_is_named():
    with pytest.raises(UsageError, match="Did you mean 'CPU'"):
        OpenVino(device="CPX")


class SlowInBatches:
    ops = ["MemCopy"]

    def execute(self, case):
        return [case.inputs[0].array.reshape(case.outputs[0].shape)]

    def execute_many(self, cases):
        time.sleep(60 * (len(cases) > 1))
        return [self.execute(case) for case in cases]


def test_a_batch_that_overruns_the_limit_for_one_case_is_no_finding():
    report = run(SlowInBatches, suites="execute", cases=11, jobs=1, seed=0, timeout=2)
    assert (report.findings, report.totals.passed > 10) == ([], True)
