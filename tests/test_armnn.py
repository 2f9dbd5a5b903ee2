"""The Arm NN bridge. The first run compiles it into the user's cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import DATA, ROOT

from nnconform.conformance import UsageError, case_from, encode, read_cases
from nnconform.impl.armnn import build
from nnconform.impl.armnn.adapter import armnn
from nnconform.runner import check, run

SOURCE = os.environ.get("NNCONFORM_ARMNN_SOURCE", "")
needs_source = pytest.mark.skipif(not SOURCE, reason="set NNCONFORM_ARMNN_SOURCE to Arm NN 20.08's source tree")


@pytest.fixture(scope="module")
def bridge():
    try:
        return armnn(source=SOURCE).command
    except UsageError as error:
        if build.INSTALL not in str(error):
            raise
        pytest.skip(str(error))


def converse(bridge, verb, cases):
    requests = b"\n".join(encode({"id": 1, "do": verb, "case": case.without_answers()}) for case in cases)
    lines = subprocess.run(bridge, input=requests, capture_output=True, check=True).stdout.splitlines()
    greeting, *answers = map(json.loads, lines)
    return greeting, answers


def test_recorded_results_come_back(bridge):
    greeting, _ = converse(bridge, "execute", [])
    cases = [case for _, case in read_cases(DATA / "cpuref-vectors.jsonl.gz") if case.op in greeting["executes"]]
    _, answers = converse(bridge, "execute", cases)
    ran = []
    for case, answer in zip(cases, answers, strict=True):
        if answer["status"] == "ok":
            record = json.loads(encode(case))
            for output, result in zip(record["outputs"], answer["outputs"], strict=True):
                output["data"] = result["data"]
            ran.append(record)
    assert len({record["op"] for record in ran}) >= 50
    assert len(ran) > 0.9 * len(cases)
    assert {checked.outputs for checked in check(ran)} == {"pass"}


def test_kept_defects_are_well_formed():
    cases = [case for path in (ROOT / "docs/findings/armnn").glob("*.json") for _, case in read_cases(path)]
    assert {(checked.verdict, checked.well_formed) for checked in check(cases)} == {("accept", True)}


@pytest.mark.parametrize(
    ("op", "given", "declared", "status"),
    [
        ("Floor", {"shape": [2], "dtype": "Float32"}, {}, "ok"),
        ("Floor", {"shape": [2], "dtype": "Float32"}, {"shape": [3]}, "reject"),
        ("Floor", {"shape": [2], "dtype": "Signed32"}, {}, "unsupported"),
        ("Floor", {"shape": [2], "dtype": "Signed64"}, {}, "unsupported"),
        ("Reduce", {"shape": [2], "dtype": "Float32"}, {}, "unsupported"),
        ("Softmax", {"shape": [2], "dtype": "QAsymmU8", "scales": [1 / 256]}, {}, "ok"),
        ("Softmax", {"shape": [2], "dtype": "QAsymmU8", "scales": [0.5]}, {}, "unsupported"),
    ],
)
def test_statuses(bridge, op, given, declared, status):
    case = case_from({"op": op, "inputs": [given | {"data": [1, 2]}], "outputs": [given | declared]})
    assert converse(bridge, "execute", [case])[1][0]["status"] == status


def test_an_unknown_backend_is_explained(bridge):
    with pytest.raises(UsageError, match=r"no backend Npu; it has .*CpuRef"):
        run("armnn", options={"backend": "Npu", "source": SOURCE})


@needs_source
def test_validators_keep_to_their_own_release(bridge):
    ops = ["Convolution2d", "MemSync", "Reshape", "Softmax"]
    settings = {"options": {"source": SOURCE}, "suites": "validate", "ops": ops, "cases": 2000, "seed": 1, "jobs": 1}
    assert not run("armnn", contract="armnn-20.08", **settings).findings
    differences = {(finding.op, finding.kind) for finding in run("armnn", **settings).findings}
    assert differences - {("Convolution2d", "crash")} == {
        ("Convolution2d", "false_accept"),
        ("MemSync", "error"),
        ("Reshape", "false_reject"),
    }


def test_robustness_under_the_older_contract(bridge):
    """It accepts a stride of 0, which the rules that follow it must not divide by."""
    settings = {"suites": "robustness", "ops": "Convolution2d", "cases": 60, "seed": 1, "jobs": 1}
    assert run("armnn", options={"source": SOURCE}, contract="armnn-20.08", **settings).totals.cases >= 60


HEAP_PROBE = """
#include "heap.hpp"
int main(int, char** argv)
{
    heap::WideMargins wide;
    delete[] new char[8]();
    char *block = new char[8], *other = new char[8];
    const int at = std::atoi(argv[1]);
    block[at] = other[at];
    const bool poisoned = block[0] == heap::poison && block[7] == heap::poison;
    delete[] block;
    return poisoned ? 0 : 1;
}
"""


def test_the_heap_is_poisoned_and_guarded(bridge, tmp_path):
    probe = tmp_path / "probe"
    command = ["g++", "-std=c++20", f"-I{build.SOURCES}", "-xc++", "-", "-o", probe]
    subprocess.run(command, input=HEAP_PROBE, text=True, check=True)
    assert subprocess.run([probe, "7"]).returncode == 0
    for index, fault in [(8, "past the end"), (31, "past the end"), (-1, "before the start")]:
        assert fault in subprocess.run([probe, str(index)], capture_output=True, text=True).stderr


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A library that isn't one, for a compiler that only counts its runs, or prints $COMPLAINT and fails."""
    (tmp_path / "compiler.py").write_text(
        "import os, sys, time\n"
        "if 'COMPLAINT' in os.environ: sys.exit(os.environ['COMPLAINT'])\n"
        "open(sys.argv[0] + '.runs', 'a').write('.'); time.sleep(0.1); open(sys.argv[-1], 'w')\n"
    )
    monkeypatch.setenv("CXX", f"'{sys.executable}' '{tmp_path / 'compiler.py'}'")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "libarmnn.so.22.0").write_text("one")
    return tmp_path / "libarmnn.so.22.0"


def test_it_compiles_once_for_each_library(library):
    with ThreadPoolExecutor() as pool:
        (program,) = set(pool.map(lambda _: armnn(library=str(library)).command[0], range(4)))
    assert Path(program).is_file()
    assert library.with_name("compiler.py.runs").read_text() == "."
    library.write_text("another")
    assert armnn(library=str(library)).command[0] != program


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CXX", "no-such-compiler", "compiler no-such-compiler can't be run.*sudo apt install g"),
        ("COMPLAINT", "a.hpp:4:10: fatal error: armnn/ArmNN.hpp: No such file", "ArmNN.hpp is missing.*libarmnn-dev"),
        ("COMPLAINT", "a.hpp:4:10: fatal error: 'nlohmann/json.hpp' file not found", "json.hpp is missing.*json3-dev"),
        ("COMPLAINT", "a.hpp:9:1: error: no AddAbsLayer", r"(?s)does not compile.*\.log.*no AddAbsLayer"),
        ("XDG_CACHE_HOME", __file__, "can't be kept in"),
    ],
)
def test_a_failed_build_is_explained(library, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=message):
        armnn(library=str(library))


def test_a_missing_library_is_explained(library, monkeypatch):
    monkeypatch.setenv("COMPLAINT", "")
    with pytest.raises(UsageError, match=r"not installed.*sudo apt install"):
        armnn()


@pytest.mark.parametrize("option", ["source", "include", "library", "backends"])
def test_a_missing_path_is_named(library, option):
    with pytest.raises(UsageError, match=f"option {option}: there is no .*nowhere"):
        armnn(**{"library": str(library), option: "nowhere"})


def test_headers_of_another_release_are_refused(bridge, library, monkeypatch):
    monkeypatch.delenv("CXX")
    with pytest.raises(UsageError, match="different releases"):
        armnn(library=str(library.rename(library.with_name("libarmnn.so.1.0"))))
