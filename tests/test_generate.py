"""`nnconform generate`: its files, and the C checker."""

import base64
import json
import shutil
import subprocess
from collections import defaultdict

import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT

from nnconform.conformance import (
    OPERATORS,
    Accuracy,
    Tensor,
    UsageError,
    allowed,
    case_from,
    compute,
    contract,
    read_cases,
)
from nnconform.conformance.bounds import Allowed
from nnconform.conformance.dtypes import FLOAT32, STORAGE
from nnconform.impl.protocol import Greeting
from nnconform.reports.coverage import hits
from nnconform.reports.vectors import files
from nnconform.reports.vectors.vector import Limits, Vector
from nnconform.runner import check, generating, run
from nnconform.runner.commands.generate import generate
from nnconform.runner.configuring import settings_for

GREETING = Greeting(1, ("execute", "validate"))
EXAMPLE = (ROOT / "examples" / "bare_metal" / "main.c").read_text()
# It gives the expected values, but for what SPOIL does to them.
ECHO = """
#include <stdio.h>
#include <string.h>
#include "vectors.h"
static unsigned turn;
static nnc_status execute(const nnc_case *c, void *const outputs[]) {
  for (uint32_t i = 0; i < c->output_count; i++)
    memcpy(outputs[i], nnc_output(c, i)->data, nnc_output(c, i)->count * nnc_element_size(nnc_output(c, i)->dtype));
  turn++;
  SPOIL;
  return NNC_OK;
}
static nnc_status validate(const nnc_case *c) { return VERDICT; }
static int to_stderr(int character) { return fputc(character, stderr); }
int main(void) {
  nnc_backend backend = {execute, validate, to_stderr, putchar};
  return nnc_run(nnc_set_vectors(), &backend, NULL);
}
"""


def echo(spoil="", verdict="c->rule ? NNC_REJECT : NNC_OK"):
    return ECHO.replace("SPOIL", spoil).replace("VERDICT", verdict)


def generated(path, *arguments):
    CliRunner().invoke(generate, [str(path), *arguments], catch_exceptions=False)
    return path


def gcc(folder, *arguments):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Werror", "-pedantic", *arguments], cwd=folder, check=True)


def on_device(folder, source):
    """Its exit status, its log, and what `check` makes of its record."""
    (folder / "main.c").write_text(source)
    gcc(folder, "main.c", "-o", "main")
    done = subprocess.run([folder / "main"], capture_output=True, text=True, timeout=60)
    return done.returncode, done.stderr, list(check(map(json.loads, done.stdout.splitlines())))


def drawn(**settings):
    return list(generating.drawn(settings_for("generate", seed=0, **settings), GREETING))


@pytest.fixture(scope="module")
def every_op():
    return drawn(suites="execute", cases=8)


def test_the_expected_values_of_every_op_pass_check(every_op, tmp_path):
    files.write(every_op, tmp_path / "v.jsonl.gz", "")
    checked = list(check(tmp_path / "v.jsonl.gz"))
    assert {each.case.op for each in checked} == {name for name, op in OPERATORS.items() if op.kernel}
    assert {each.outputs for each in checked} == {"pass"}


def test_npz_and_json_lines_hold_the_same_intervals_and_a_float32_kernel_lies_in_them(every_op, tmp_path):
    for name in ("v.jsonl", "v.npz"):
        files.write(every_op[::3], tmp_path / name, "")
    archive = np.load(tmp_path / "v.npz")
    for name, (_, case) in zip(archive["names"], read_cases(tmp_path / "v.jsonl"), strict=True):
        assert case_from(archive[f"{name}/case"].item()).without_data() == case.without_data()
        for index, (result, limits) in enumerate(zip(compute(case, Accuracy()), case.meta["allowed"], strict=True)):
            key = f"{name}/output{index}"
            low, high, got = archive[f"{key}.low"], archive[f"{key}.high"], result.astype(archive[key].dtype)
            assert (((low <= got) & (got <= high)).any(0) | (got != got) & archive.get(f"{key}.nan_ok", False)).all()
            stored = np.frombuffer(base64.b64decode(limits["intervals"][0]["low"]), result.dtype)
            np.testing.assert_array_equal(stored.astype(low.dtype), low[0].ravel())


def test_storing_the_bounds_in_the_output_type_changes_none(every_op):
    for vector in every_op:
        for limits, bounds in zip(vector.limits, allowed(vector.case), strict=True):
            for (low, high), each in zip(limits.intervals, (bounds, *bounds.alternatives), strict=True):
                np.testing.assert_array_equal(low.astype(each.low.dtype), each.low)
                np.testing.assert_array_equal(high.astype(each.high.dtype), each.high)


def test_the_c_checker_agrees_with_check_on_results_that_are_a_little_off(every_op, tmp_path):
    files.write(every_op, tmp_path / "vectors.h", "")
    status, log, checked = on_device(tmp_path, echo("*(unsigned char *)outputs[0] += turn % 5 - 2"))
    failed = {line.split()[1].rstrip(":") for line in log.splitlines() if line.startswith("FAIL")}
    assert status == 1
    assert len(every_op) / 4 < len(failed) < len(every_op) * 3 / 4
    assert failed == {each.case.meta["name"] for each in checked if each.outputs == "fail"}
    assert [each.case.without_answers() for each in checked] == [each.case.without_answers() for each in every_op]


def test_the_example_kernel_passes_and_a_wrong_one_fails(tmp_path):
    generated(tmp_path / "vectors.h", "--op", "Activation", "--dtype", "Float32", "--cases", "200")
    status, log, checked = on_device(tmp_path, EXAMPLE)
    assert (status, {each.outputs for each in checked}) == (0, {"pass"})
    assert log.startswith(f"{len(checked)} pass, 0 fail")
    for right, wrong in [("slope * x[i]", "slope * x[i] * 1.0001f"), ("i = 0;", "i = 1;"), ("NNC_OK", "NNC_REJECT")]:
        status, log, checked = on_device(tmp_path, EXAMPLE.replace(right, wrong))
        assert status == 1
        assert log.count("FAIL") == sum(each.outputs == "fail" for each in checked) > 0
    assert on_device(tmp_path, EXAMPLE.replace("LeakyReLu", "None"))[0] == 2


@pytest.mark.parametrize(
    ("values", "status"),
    [
        ("1, NAN, -0.0f", 0),
        ("5, 2, 0", 0),
        ("3, 2, 0", 1),
        ("NAN, 2, 0", 1),
        ("1, 2, 1e-45f", 1),
        ("1, INFINITY, 0", 1),
    ],
)
def test_the_c_checker_takes_alternatives_and_nan_only_where_they_are_allowed(tmp_path, values, status):
    first, second = np.array([1.0, 2, 0]), np.array([5.0, 2, 0])
    bounds = Allowed(first, first, first, np.array([False, True, False]), None, (Allowed(second, second, second),))
    x = Tensor.of((3,), FLOAT32).holding(first)
    vector = Vector("execute", OPERATORS["Floor"].case([x], [x]).with_outputs([x]), (Limits.of(x, bounds),))
    files.write([vector], tmp_path / "vectors.h", 'about ??/ "this" \\ é')
    source = "#include <math.h>" + echo(f"float y[] = {{{values}}}; memcpy(outputs[0], y, sizeof y)")
    assert on_device(tmp_path, source)[0] == status


def test_verdicts_are_the_contracts_and_a_validator_that_skips_a_rule_fails(tmp_path):
    vectors = drawn(suites="validate", cases=24)
    assert all(contract().judge(each.case).rule == each.rule for each in vectors)
    files.write(vectors, tmp_path / "vectors.h", "")
    lax = echo(verdict='c->rule && !nnc_same(c->rule, "input0.dtype") ? NNC_REJECT : NNC_OK')
    status, log, _ = on_device(tmp_path, lax)
    missed = sum(each.rule == "input0.dtype" for each in vectors)
    assert (status, log.count("accepted, although it breaks input0.dtype")) == (1, missed)
    assert log.endswith(f"{len(vectors) - missed} pass, {missed} fail, 0 unsupported\n")


def test_the_checker_links_without_any_library(tmp_path):
    generated(tmp_path / "my-set.h", "--op", "Addition", "--minimal", "--cases", "20")
    source = '#include "my-set.h"\nnnc_backend b;\nint start(void) { return nnc_run(nnc_set_my_set(), &b, 0); }\n'
    (tmp_path / "bare.c").write_text(source)
    gcc(tmp_path, "-Wextra", "-O2", "-ffreestanding", "-nostdlib", "-static", "-DNNC_NO_JSON", "-Wl,-estart", "bare.c")
    assert b'"shape"' not in (tmp_path / "a.out").read_bytes()


def test_a_minimal_set_covers_what_a_run_does_and_needs_each_of_its_cases():
    settings = {"suites": ["validate", "execute"], "ops": ["Pooling2d", "FullyConnected"], "cases": 300}
    chosen = defaultdict(list)
    for vector in generating.minimal(drawn(**settings)):
        assert vector.control is None or any(each is vector.control for each in chosen["validate", vector.case.op])
        chosen[vector.suite, vector.case.op].append(vector)
    for row in run("reference", seed=0, jobs=1, **settings).rows:
        vectors = chosen[row.suite, row.op]
        covered = set().union(*(each.covers for each in vectors))
        assert covered >= {name for name, count in hits(row).items() if count}
        for vector in vectors:
            others = [each for each in vectors if each is not vector]
            assert any(each.control is vector for each in others) or set().union(*(x.covers for x in others)) < covered


@pytest.mark.parametrize("name", ["v.jsonl", "v.JSONL.gz", "v.npz", "v.h"])
def test_the_seed_alone_decides_the_bytes(tmp_path, name):
    a, b, c = (generated(tmp_path / name, "--op", "Pad", "--cases", "9", "--seed", x).read_bytes() for x in "112")
    assert a == b != c


def test_dtype_and_layout_narrow_the_cases(tmp_path):
    path = generated(tmp_path / "v.jsonl", "--op", "Resize", "--dtype", "QAsymmS8", "--layout", "nchw", "--cases", "20")
    kinds = {(case.inputs[0].stored.dtype, case.params.data_layout) for _, case in read_cases(path)}
    assert kinds == {(STORAGE["QAsymmS8"], "NCHW")}


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("v.txt", [], "must end in"),
        ("nnconform_check.h", [], "name of the checker"),
        ("v.h", ["--dtype", "float32"], "Did you mean 'Float32'"),
        ("v.h", ["--suite", "robustness"], "unknown suite"),
        ("v.npz", ["--op", "Softmax", "--dtype", "Boolean"], "nothing to run for Softmax"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, name, arguments, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(UsageError, match=cause):
        generated(tmp_path / name, *arguments)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(name, "old")]


def test_the_projects_baseline_is_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[tool.nnconform]\nbaseline = "absent.txt"\nops = "Abs"\n')
    lines = generated(tmp_path / "v.jsonl", "--cases", "3").read_text().splitlines()
    assert {json.loads(line)["op"] for line in lines} == {"Abs"}
