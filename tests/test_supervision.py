"""Whatever an implementation does, the run goes on, and leaves nothing behind."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import NNCONFORM, adapter

from nnconform.conformance import UsageError
from nnconform.runner import run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


def misbehaving(how, **more):
    return run(adapter("Misbehaving"), options={"how": how}, suites="validate", ops="Abs", seed=0, cases=1500, **more)


@pytest.mark.parametrize(
    ("how", "kind", "rule", "words"),
    [
        ("segfault", "crash", None, "SIGSEGV"),
        ("abort", "crash", None, "SIGABRT"),
        ("exit", "crash", None, "exited with status 0"),
        ("hang", "timeout", None, "no answer"),
        ("hog", "crash", "memory", "over 200 MB"),
        ("flood", "error", "flood", "without answering"),
        ("raise", "error", None, "KeyError"),
    ],
)
def test_a_breakdown_is_one_finding_of_the_least_rank_and_the_run_goes_on(how, kind, rule, words):
    report = misbehaving(how, timeout=1 if how == "hang" else 20, memory_mb=200)
    (finding,) = report.findings
    assert (finding.kind, finding.rule) == (kind, rule) and words in finding.message
    assert finding.case["inputs"][0]["shape"] == [1, 1, 1]
    assert report.totals.passed > 500
    assert ("about to read address 0" in finding.log) == (how == "segfault")


def test_a_crash_is_not_found_again_beside_every_other_edit():
    """No well-formed BatchToSpaceNd has rank 5, but the contract accepts one, so it joins in pairs of edits."""
    options = {"how": "abort", "rank": "5"}
    report = run(adapter("Misbehaving"), options=options, suites="validate", ops="BatchToSpaceNd", seed=0)
    assert 1 <= len(report.findings) <= 2


def test_a_crash_that_comes_and_goes_is_flaky():
    assert [finding.when for finding in misbehaving("sometimes").findings] == [("flaky",)]


def program(tmp_path, answer, greeting='{"protocol": 1, "suites": ["validate"], "ops": ["PreCompiled"]}'):
    """PreCompiled accepts every case. `answer` runs for those with two inputs."""
    path = tmp_path / "program.py"
    path.write_text(f"""
import json, sys
print("starting up", {greeting!r}, sep="\\n", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    right = json.dumps({{"id": request["id"], "status": "accept"}})
    if len(request["case"]["inputs"]) == 2:
        {answer}
    else:
        print(right)
    sys.stdout.flush()
""")
    return "exec:" + shlex.join([sys.executable, "-S", str(path)])


@pytest.mark.parametrize(
    "answer",
    [
        "print(right[:-3])",
        "print(right.replace('accept', 'maybe'))",
        "print(json.dumps({'id': request['id']}))",
        "print(json.dumps({'id': -1, 'status': 'accept'}))",
        "print(json.dumps({'id': request['id'], 'status': 'accept', 'message': 7}))",
    ],
)
def test_a_malformed_answer_is_a_finding(tmp_path, answer):
    (finding,) = run(program(tmp_path, answer), suites="validate", seed=0, cases=300).findings
    assert (finding.kind, finding.rule) == ("error", "malformed") and len(finding.case["inputs"]) == 2


@pytest.mark.parametrize(
    "answer",
    [
        "print('thinking', '', '{}', '[1]', json.dumps({'id': 'x', 'level': 'info'}), right, sep='\\n')",
        "sys.stdout.flush(); sys.stdout.buffer.write(b'\\xff\\xfe\\n' + right.encode() + b'\\r\\n')",
        "print('x' * 300_000, file=sys.stderr); print(right)",
    ],
)
def test_other_output_is_only_log_text(tmp_path, answer):
    report = run(program(tmp_path, answer), suites="validate", seed=0, cases=300)
    assert report.totals.passed == report.totals.cases >= 300


@pytest.mark.parametrize(
    ("greeting", "words"),
    [
        ('{"protocol": 2, "suites": []}', "speaks protocol 2"),
        ('{"protocol": 1}', "missing required field `suites`"),
        ('{"protocol": 1, "suites": ["validate"], "ops": ["Adition"]}', "Did you mean 'Addition'"),
    ],
)
def test_a_bad_greeting_is_refused(tmp_path, greeting, words):
    with pytest.raises(UsageError, match=words):
        run(program(tmp_path, "pass", greeting))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_run_and_ctrl_c_keeps_the_results(tmp_path, jobs, ending):
    pids, report = tmp_path / "pids", tmp_path / "report.json"
    pids.touch()
    options = ["--option", "how=hang", "--option", "rank=5", "--option", f"pids={pids}", "--timeout", "500"]
    command = [*NNCONFORM, "run", adapter("Misbehaving"), *options, "--jobs", str(jobs), "--json", report]
    runner = subprocess.Popen(
        [*command, "--suite", "validate", "--op", "Convolution2d", "--op", "Pooling2d"], cwd=tmp_path
    )
    try:
        until(lambda: len(pids.read_text().split()) >= (2 if jobs == 1 else 6))
        family = psutil.Process(runner.pid).children(recursive=True)
        until(lambda: all(each.cpu_percent(0.1) == 0 for each in [psutil.Process(runner.pid), *family]))
        runner.send_signal(ending)
        runner.wait(30)
    finally:
        runner.kill()
    until(lambda: not any(map(is_alive, [each.pid for each in family] + list(map(int, pids.read_text().split())))))
    if ending == signal.SIGINT:
        saved = json.loads(report.read_text())
        assert runner.returncode == 2 and saved["stopped"] == "interrupted" and saved["totals"]["pass"] > 0
