import json
import os
import shlex
from pathlib import Path

import pytest
from ci_support import FAULTY, Faulty, command, ids, in_empty_folder  # noqa: F401

from nnconform.conformance.errors import UsageError
from nnconform.reports import storage
from nnconform.reports.results import Finding, Implementation, Report
from nnconform.runner import check_report, replay, run, saved

EXECUTE = {"suites": "execute", "ops": "Addition", "cases": 60, "jobs": 1}


def addition(shape, result=None, dtype="Float32"):
    size = 1
    for each in shape:
        size *= each
    tensor = {"shape": shape, "dtype": dtype}
    output = tensor | ({} if result is None else {"data": [result] * size})
    return {"op": "Addition", "inputs": [tensor | {"data": [1] * size}] * 2, "outputs": [output]}


def write_cases(*cases):
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def test_the_printed_command_replays_a_finding_without_a_report():
    options = {"bug": "rank", "label": 'it\'s $(awkward) "text"'}
    (finding,) = run(Faulty, seed=1, options=options, timeout="1m", **EXECUTE).findings
    program, *words = shlex.split(finding.replay)
    assert program == "nnconform"
    assert words[-4:] == ["--option", f"label={options['label']}", "--timeout", "60.0"]
    assert command(*words, "--json", "again.json") == 1
    assert [(each.id, each.case) for each in storage.load("again.json").findings] == [(finding.id, finding.case)]
    assert command("replay", FAULTY, "again.json", finding.id) == 0
    assert (saved.FOLDER / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("options", [{"bug": "crash"}, {"bug": "flaky"}, {"lax": "input1.rank,output0.shape"}])
def test_a_report_replays_with_the_same_ids(options):
    chosen = EXECUTE if "bug" in options else {"suites": "validate", "cases": 300, "jobs": 1}
    report = run(FAULTY, seed=1, options=options, **chosen)
    assert report.findings
    assert ids(replay(FAULTY, report, options=options)) == ids(report)


def test_earlier_failures_go_first_unless_a_seed_is_given():
    options = {"bug": "rank"}
    first = run(FAULTY, seed=1, options=options, **EXECUTE)
    (path,) = saved.FOLDER.glob("*.json")
    damaged = path.read_text().replace('"shape"', '"shap"')
    for number, text in enumerate(["", "{", "[" * 100_000, damaged]):
        path.with_stem(f"{path.stem[:-1]}x{number}").write_text(text)
    again = run(FAULTY, seed=1, options=options, **EXECUTE)
    assert (again.totals, ids(again)) == (first.totals, ids(first))
    fresh = run(FAULTY, options=options, **EXECUTE | {"cases": 1})
    assert fresh.totals.cases == 2
    assert first.findings[0].id in ids(fresh)


def test_a_folder_that_cannot_be_written_does_not_fail_the_run():
    saved.FOLDER.write_text("a file in its way")
    assert len(run(FAULTY, options={"lax": "input1.rank"}, suites="validate", ops="Addition", cases=600).findings) == 1


def test_saved_findings_are_kept_apart_and_bounded(monkeypatch):
    def store(**options):
        return saved.Saved(Report(implementation=Implementation("x", options), contract="strict"))

    for number in range(5):
        store(a="1").keep([Finding(id=f"{number:010}", suite="s", op="o", kind="k", rule=None, case={}, message="")])
        os.utime(next(saved.FOLDER.glob(f"*{number}.json")), (number, number))
    monkeypatch.setattr(saved, "MAX_FILES", 3)
    saved.trim()
    assert [int(finding.id) for finding in store(a="1").findings()] == [4, 3, 2]
    assert not list(store(a="2").findings())
    monkeypatch.setattr(saved, "MAX_BYTES", 10)
    saved.trim()
    assert [path.name for path in saved.FOLDER.iterdir()] == [".gitignore"]


def test_a_case_file_goes_to_the_suites_that_can_judge_it():
    huge = {"shape": [2**31, 2**31], "dtype": "Float32"}
    no_data = {"op": "Addition", "inputs": [huge, huge], "outputs": [huge]}
    write_cases(addition([2]), addition([2, 2]), no_data, {"op": "Addition"}, {"op": "Mean"})
    report = replay(FAULTY, "cases.jsonl", options={"bug": "rank", "lax": "inputs.count"})
    assert [each.kind for each in report.findings] == ["false_accept", "wrong_result"]
    counts = {(row.suite, row.op): (row.counts.passed, row.counts.fail, row.counts.unsupported) for row in report.rows}
    assert counts == {
        ("validate", "Addition"): (3, 1, 0),
        ("validate", "Mean"): (0, 0, 1),
        ("execute", "Addition"): (1, 1, 0),
    }


@pytest.mark.parametrize(("source", "cause"), [("0123456789", "no finding 0123456789"), ("cut.json", "is truncated")])
def test_what_cannot_be_replayed_is_refused(source, cause):
    Path("cut.json").write_text('{"format":"nnconform-report","format_version":1,"imp')
    with pytest.raises(UsageError, match=cause):
        replay(FAULTY, source)


def test_check_groups_failures_into_findings(capfd):
    write_cases(addition([2], 2), addition([4, 4], 9), addition([2, 2], 9), {"op": "Addition"}, addition([1]))
    assert command("check", "cases.jsonl", "--json", "--report", "report.json") == 1
    outputs = [json.loads(line)["outputs"] for line in capfd.readouterr().out.splitlines()]
    assert outputs == ["pass", "fail", "fail", None, None]
    report = storage.load("report.json")
    assert (report.totals.cases, report.totals.passed, report.totals.fail) == (5, 2, 3)
    rejected, wrong = report.findings
    assert (rejected.kind, rejected.rule, wrong.kind, wrong.count) == ("rejected", "inputs.count", "wrong_result", 2)
    assert "rank>=2" in wrong.when
    assert wrong.replay == "nnconform check cases.jsonl --line 3"
    assert command(*wrong.replay.split()[1:]) == 1
    assert "1 fail" in capfd.readouterr().out
    cell = report.rows[-1].cells["Float32"]
    assert (cell.passed, cell.fail) == (1, 2)
    assert command("check", "cases.jsonl", "--baseline", "known.txt", "--update-baseline") == 0
    assert command("check", "cases.jsonl", "--baseline", "known.txt") == 0


def test_the_baseline_of_a_live_run_explains_recorded_failures():
    assert not run(FAULTY, seed=1, options={"bug": "rank"}, baseline="b", update_baseline=True, **EXECUTE).failed
    same_fault, another = addition([3, 5], 12345), addition([3], 12345)
    assert [each.known for each in check_report([same_fault], baseline="b").findings] == [True]
    assert sorted(each.known for each in check_report([same_fault, another], baseline="b").findings) == [False, True]
