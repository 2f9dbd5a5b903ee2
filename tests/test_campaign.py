"""Workers, shards, the coverage gate, fuzzing, and settings."""

import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from ci_support import FAULTY, command, ids, in_empty_folder  # noqa: F401
from msgspec import structs

from nnconform.conformance.errors import UsageError
from nnconform.reports import storage
from nnconform.reports.coverage import gated
from nnconform.reports.merging import merge
from nnconform.reports.results import NOT_REACHED, Cell, Counts, Implementation, Report, Row, Shard
from nnconform.runner import fuzz, run, saved
from nnconform.runner.config import seconds_in
from nnconform.runner.configuring import settings_for
from nnconform.runner.fuzzing import Scheduler
from nnconform.runner.settings import Unit
from nnconform.runner.workers import Result

BUGS = {"lax": "input1.rank", "bug": "rank"}


def test_workers_and_shards_give_the_same_results():
    chosen = {"seed": 7, "cases": 150, "options": BUGS, "suites": ["validate", "execute"]}
    one = run(FAULTY, jobs=1, **chosen)
    shards = [run(FAULTY, jobs=1, shard=f"{part}/3", **chosen) for part in (3, 1, 2)]
    assert len(one.findings) == 3
    for other in (run(FAULTY, jobs=2, **chosen), merge(shards), merge([shards[0], merge(shards[1:])])):
        assert structs.replace(other, seconds=0) == structs.replace(one, seconds=0)


def piece(part, of=2, run="a", seed=1, spec="x", **more):
    report = Report(implementation=Implementation(spec), contract="strict", seeds=[seed], **more)
    report.shard = part and Shard((part,), of, run)
    return report.holding([Row("validate", "Floor", Counts(1, 1))], [])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (piece(1), "1/2 is given twice"),
        (piece(2, of=3), "different runs"),
        (piece(2, run="b"), "different runs"),
        (piece(2, spec="y"), "different implementations"),
        (piece(None), "whole run"),
    ],
)
def test_shards_that_do_not_belong_together_are_refused(other, cause):
    with pytest.raises(UsageError, match=cause):
        merge([piece(1), other])


def test_missing_shards_and_repeated_seeds_never_pass():
    assert merge([piece(1, of=3), piece(3, of=3)]).stopped == "seed 1 lacks shard 2/3"
    assert merge([piece(1), piece(2, seed=2)]).stopped == "seed 1 lacks shard 2/2; seed 2 lacks shard 1/2"
    assert merge([piece(None), piece(None, seed=2)]).totals.cases == 2
    with pytest.raises(UsageError, match="same cases"):
        merge([piece(None), piece(None)])


def test_an_entry_is_stale_only_if_every_shard_with_its_op_says_so():
    lines = ["validate Floor crash", "validate Floor timeout"]
    assert merge([piece(1, stale=lines), piece(2, stale=lines[1:])]).stale == lines[1:]


def test_coverage_gates_the_exit_status(capsys):
    words = ["run", FAULTY, "--op", "Addition", "--suite", "execute", "--cases", 40, "--seed", 1, "--json", "r.json"]
    assert command(*words, "--fail-under", 99, "--junit", "r.xml") == 1
    assert "under 99%" in capsys.readouterr().out
    assert "under 99%" in Path("r.xml").read_text()
    assert [command("report", "r.json", *more) for more in ([], ["--fail-under", 10])] == [1, 0]
    half = piece(None).holding([Row("validate", "Floor", rules={"a": 1, "b": 0})], [])
    assert [gated(half, percent).failed for percent in (50, 50.1)] == [False, True]
    assert gated(half.holding([*half.rows, Row("validate", "Mean", note=NOT_REACHED)], []), 1).failed


def test_fuzzing_reports_a_fault_once_over_many_units():
    chosen = {"options": {"bug": "rank"}, "suites": "execute", "ops": "Addition", "cases": 20, "jobs": 1, "seed": 3}
    report = fuzz(FAULTY, "0.05m", **chosen)
    assert ids(report) == ids(run(FAULTY, **chosen))
    assert report.findings[0].count == report.totals.fail
    assert report.seconds >= 3


def test_fuzzing_spends_more_on_thin_coverage_and_near_failures():
    def row(op, hits=10_000, share=0.0, dtype="Float32"):
        return Row("execute", op, Counts(1, 1), cells={dtype: Cell(hits, share=share)})

    rows = [row("plain"), row("thin", hits=1), row("near", share=0.95), row("step", share=1, dtype="QAsymmU8")]
    ledger = SimpleNamespace(rows={(each.suite, each.op): each for each in rows})
    scheduler = Scheduler([Unit(*place, 1, 0, 10) for place in ledger.rows], ledger, time.time() + 1000, 1)
    parts = {each.op: [] for each in rows}
    for unit, _ in zip(scheduler.units(), range(300), strict=False):
        parts[unit.op].append(unit.part)
        scheduler.learn(Result(unit, Row(unit.suite, unit.op), [], 1.0))
    assert all(each == list(range(len(each))) for each in parts.values())
    plain, thin, near, step = map(len, parts.values())
    assert thin > 2 * near > 6 * plain > 0
    assert abs(step - plain) <= 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("ending", "jobs", "stopped"), [("kill", "2", "killed"), ("terminate", "1", "interrupted")])
def test_a_job_that_is_ended_leaves_its_findings_and_no_child(ending, jobs, stopped):
    words = ["fuzz", FAULTY, "--option", "lax=input1.rank", "--suite", "validate", "--op", "Addition", "--jobs", jobs]
    main = "from nnconform.runner.cli import main; main()"
    job = psutil.Popen([sys.executable, "-c", main, *words, "--json", "r.json"], stdout=subprocess.DEVNULL)
    try:
        deadline = time.time() + 120
        while not has_finding("r.json") and job.poll() is None and time.time() < deadline:
            time.sleep(0.02)
        children = job.children(recursive=True)
        getattr(job, ending)()
        job.wait(60)
    finally:
        if job.poll() is None:
            job.kill()
    assert children
    while any(map(is_alive, children)) and time.time() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, children))
    report = storage.load("r.json")
    assert stopped in report.stopped
    assert [finding.rule for finding in report.findings] == ["input1.rank"]
    assert [finding.id for finding in saved.Saved(report).findings()] == ids(report)


def has_finding(path):
    return Path(path).exists() and storage.load(path).findings


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("0.5", 0.5), ("10M", 600), ("1h 30m", 5400), ("1e3", None)])
def test_durations(text, seconds):
    if seconds:
        assert seconds_in(text) == seconds
    else:
        with pytest.raises(UsageError, match="not a length of time"):
            seconds_in(text)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"shard": "1/2"}, "needs --seed"),
        ({"shard": "0/2", "seed": 1}, "not a shard"),
        ({"shard": "3/2", "seed": 1}, "not a shard"),
        ({"budget": "0s"}, "not a length of time"),
        ({"timeout": float("nan")}, "timeout"),
        ({"fail_under": float("nan")}, "fail_under"),
        ({"case": 1}, "Did you mean 'cases'"),
    ],
)
def test_bad_settings_are_refused(keywords, cause):
    with pytest.raises(UsageError, match=cause):
        settings_for("reference", **keywords)


def test_settings_come_from_the_nearest_pyproject(tmp_path, monkeypatch):
    text = """
        [tool.nnconform]
        ops = ["Floor", "Mean"]
        cases = 5
        budget = "2m"
        allow-stricter = true
        [tool.nnconform.for.reference]
        cases = 6
        baseline = "known.txt"
        options = { a = 1, b = true }
    """
    Path("pyproject.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("known.txt").write_text("nnconform-baseline 1\nvalidate Floor crash\nend\n")
    Path("deeper").mkdir()
    monkeypatch.chdir("deeper")
    general, special = settings_for("litert"), settings_for("reference", options={"a": "2"}, ops=())
    assert (general.ops, general.cases, general.budget, general.allow_stricter) == (("Floor", "Mean"), 5, 120, True)
    assert (special.ops, special.cases, special.target.options) == (general.ops, 6, {"a": "2", "b": "true"})
    assert (len(general.known), len(special.known)) == (0, 1)
    told = settings_for("reference", cases=7, allow_stricter=False, baseline="")
    assert (told.cases, told.allow_stricter, told.known) == (7, False, ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [("fail-undr = 1", "Did you mean 'fail-under'"), ("jobs = 0", "jobs"), ("jobs = ", "line 2"), ("for = 1", "table")],
)
def test_a_bad_pyproject_is_named(text, cause):
    Path("pyproject.toml").write_text(f"[tool.nnconform]\n{text}\n")
    with pytest.raises(UsageError, match=f"pyproject.toml: .*{cause}"):
        settings_for("reference")
