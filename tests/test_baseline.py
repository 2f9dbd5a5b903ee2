from pathlib import Path

import pytest
from ci_support import FAULTY, command, in_empty_folder  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from nnconform.conformance.errors import UsageError
from nnconform.reports import baseline
from nnconform.reports.baseline import Baseline, Entry
from nnconform.reports.fault import Fault, entry_for, term
from nnconform.reports.results import Cell, Counts, Finding, Implementation, Report, Row
from nnconform.runner import run

TEXT = """\
# Above the format line.
nnconform-baseline 1
# About the file.

validate Addition false_accept:input1.rank  # [{}] Ranks are padded.
# About the tail.
execute Addition wrong_result:values channels>=16 dtype=Float32  # [{}]
# At the end.
end
"""
RANK = Fault("validate", "Addition", "false_accept", "input1.rank")
TAIL = Fault("execute", "Addition", "wrong_result", "values", ("channels>=16", "dtype=Float32"))
TEXT = TEXT.format(RANK.id, TAIL.id)


def wrong(*when, op="Addition"):
    return Fault("execute", op, "wrong_result", "values", when)


def finding(fault, message="wrong"):
    fields = {name: getattr(fault, name) for name in Fault.__struct_fields__}
    return Finding(id=fault.id, case={}, message=message, **fields)


def test_one_fault_in_the_baseline_holds_on_other_seeds_and_a_second_one_fails(capsys):
    def status(seed, lax, *more):
        chosen = ["--suite", "validate", "--op", "Addition", "--cases", 600, "--jobs", 1, "--baseline", "known.txt"]
        return command("run", FAULTY, "--seed", seed, "--option", f"lax={lax}", *chosen, *more)

    assert status(1, "input1.rank", "--update-baseline") == 0
    assert baseline.load("known.txt").faults == (RANK,)
    assert [status(seed, "input1.rank") for seed in (2, 3)] == [0, 0]
    assert status(4, "input1.rank,output0.shape") == 1
    capsys.readouterr()
    assert status(5, "", "--update-baseline") == 0
    assert "no longer failing:\n    validate Addition false_accept:input1.rank" in capsys.readouterr().out
    assert baseline.load("known.txt").faults == (RANK,)
    assert status(5, "", "--prune-baseline") == 0
    assert baseline.load("known.txt").faults == ()


def test_a_file_is_written_as_it_was_read():
    read = baseline.parse(TEXT, "file")
    assert read.faults == (RANK, TAIL)
    assert read.reason_for(finding(RANK)) == "Ranks are padded."
    assert read.text() == TEXT


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t"),
        str.rstrip,
        str.upper,
        str.lower,
    ],
)
def test_other_ways_of_saving_it_read_the_same(saved):
    Path("known.txt").write_bytes(saved(TEXT).encode())
    assert baseline.load("known.txt").faults == (RANK, TAIL)


@given(st.text(min_size=1).filter(lambda text: not set(text) & set("=>|")), st.text())
def test_any_trait_and_message_survive(value, message):
    fault = wrong(term("edit", value))
    assert baseline.parse(Baseline().updated([finding(fault, message)]).text(), "file").faults == (fault,)


def test_updating_keeps_comments_widens_and_leaves_out_what_was_not_shrunk():
    half = wrong("channels>=16", "dtype=Float16")
    found = [finding(half), finding(wrong("unshrunk")), finding(wrong(op="Floor"), "one\ntwo")]
    expected = TEXT.replace("dtype=Float32", "dtype=Float16|Float32").replace(
        "# At the end.", f"execute Floor wrong_result:values  # [{found[2].id}] one\n# At the end."
    )
    assert baseline.parse(TEXT, "file").updated(found).text() == expected
    assert "# About the tail." in baseline.parse(TEXT, "file").updated([], without=[TAIL]).text()


def test_every_truncation_is_refused():
    for size in range(TEXT.index("nnconform") + 1, len(TEXT) - 1):
        with pytest.raises(UsageError, match=r"truncated|not an nnconform baseline"):
            baseline.parse(TEXT[:size], "file")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:-20].encode(), "is truncated"),
        (b'{"format": "nnconform-report"}', "not an nnconform baseline"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.replace("baseline 1", "baseline 2").encode(), "newer nnconform"),
        (TEXT.replace("execute Addition", "execute Adition").encode(), "line 7: unknown op 'Adition'"),
        (TEXT.replace("Float32", "Float33").encode(), "line 7: unknown dtype"),
        (TEXT.replace("dtype=Float32", "dtype").encode() + b"execute Floor crash a>=b\n", "line 10: .* not a trait"),
        (TEXT.replace("end\n", "=======\nend\n").encode(), "line 9: an entry is"),
        (b"#" * (baseline.MAX_BYTES + 1), "over the limit"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_baseline_is_refused_before_the_run_and_not_overwritten(text, cause):
    Path("known.txt").write_bytes(text)
    with pytest.raises(UsageError, match=cause):
        run("exec:never-started", baseline="known.txt", update_baseline=True)
    assert Path("known.txt").read_bytes() == text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--baseline", "absent.txt"], "doesn't exist"),
        (["--update-baseline"], "name its file"),
        (["--baseline", "file/known.txt", "--update-baseline"], "can't be written"),
        (["--json", "file/report.json"], "can't be written"),
        (["--baseline", "file", "--json", "file"], "this command reads it"),
    ],
)
def test_paths_that_cannot_work_are_refused_before_the_run(words, cause):
    Path("file").write_text(TEXT)
    with pytest.raises(UsageError, match=cause):
        command("run", "exec:never-started", *words)


def test_an_entry_is_stale_only_if_the_run_looked_for_it():
    def stale(fault, found=(), stopped="", passed=9, **row):
        rows = [Row(fault.suite, "Addition", Counts(passed, passed), **row)]
        report = Report(implementation=Implementation("x"), contract="", stopped=stopped)
        return Baseline((Entry(fault),)).stale(report.holding(rows, map(finding, found))) == [fault]

    assert stale(TAIL, cells={"Float32": Cell(9)})
    assert stale(TAIL, [wrong("nan")])
    assert stale(RANK, rules={"input1.rank": 1})
    assert not stale(RANK, rules={"input1.rank": 0})
    assert not stale(TAIL, cells={"Float32": Cell(), "Float16": Cell(9)})
    assert not stale(wrong("broadcast"), features={"broadcast": Cell()})
    assert not stale(TAIL, [TAIL])
    assert not stale(TAIL, [wrong()])
    assert not stale(TAIL, stopped="interrupted")
    assert not stale(TAIL, passed=0)
    assert not stale(TAIL, skipped=1)
    assert not stale(wrong("flaky"))
    assert not stale(wrong(op="Floor"))


def test_rare_entries_go_with_the_last_common_one_of_their_op():
    def stale(entries, found=()):
        rows = [Row("execute", "Addition", Counts(9, 9))]
        report = Report(implementation=Implementation("x"), contract="").holding(rows, map(finding, found))
        return Baseline(entries).stale(report)

    common, rare = Entry(TAIL), Entry(wrong("nan"), rare=True)
    assert stale((rare,)) == stale((common, rare), [TAIL]) == []
    assert stale((common, rare), [wrong("inf")]) == [TAIL]
    assert stale((common, rare)) == [TAIL, rare.fault]


def test_an_entry_that_only_a_deeper_search_met_is_marked_rare():
    met = finding(TAIL)
    met.known = met.rare = True
    text = baseline.parse(TEXT, "file").updated([met]).text()
    assert text == TEXT.replace("dtype=Float32", "dtype=Float32 rare")
    assert baseline.parse(text.upper(), "file").rare == (TAIL,)


@pytest.mark.parametrize(
    ("rule", "traits", "is_known"),
    [
        ("values@fast", {"dtype": "Float16", "function": "Elu", "nan": True}, True),
        ("values", {"dtype": "Float32", "function": "TanH"}, False),
        ("values", {"dtype": "QAsymmU8", "function": "TanH", "nan": True}, False),
        ("shape", {"dtype": "Float32", "function": "TanH", "nan": True}, False),
        ("bias", {"dtype": "QSymmS16", "function": "Sqrt", "slight": True}, True),
        ("values", {"dtype": "QSymmS16", "function": "Elu", "slight": True}, False),
        ("values", {"dtype": "QAsymmS8", "function": "Sqrt", "slight": True}, False),
        ("values", {"dtype": "QSymmS16", "function": "Sqrt"}, False),
    ],
)
def test_an_entry_stands_for_the_rare_forms_of_its_fault_and_no_more(rule, traits, is_known):
    triggers = [("dtype=Float32", "function=TanH", "nan"), ("dtype=QSymmS16", "function=Sqrt", "slight")]
    known = [Fault("execute", "Activation", "wrong_result", "values", when) for when in triggers]
    assert bool(entry_for(known, "wrong_result", rule, traits)) == is_known
