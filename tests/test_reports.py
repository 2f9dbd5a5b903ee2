"""The writers, `storage.load` and `nnconform report`."""

import codecs
import csv
import io
import json
import re
import shutil
from xml.etree import ElementTree

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from nnconform.conformance import UsageError
from nnconform.conformance.compare import Mismatch
from nnconform.reports import csv as csv_writer
from nnconform.reports import html, junit, markdown, storage, terminal
from nnconform.reports.changes import changes
from nnconform.reports.drawing import picture
from nnconform.reports.fault import Fault
from nnconform.reports.results import NOT_REACHED, Cell, Counts, Drawing, Finding, Implementation, Node, Report, Row
from nnconform.reports.text import printable
from nnconform.runner.commands.report import report as report_command

MARKUP = "=1+1 <img src=x> </script> ]]> &amp; \"q' | [a](b) *b* \x1b[31m\x00\u202e\r\n```\n# h\n````\n<img>"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def finding(op="Addition", suite="execute", rule="values", when=(), **more):
    fault = Fault(suite, op, "wrong_result" if suite == "execute" else "false_accept", rule, when)
    fields = {"case": {"op": op}, "message": "output0[1] is 0", "replay": "nnconform replay it"} | more
    return Finding(id=fault.id, **msgspec.structs.asdict(fault), **fields)


def report(*findings, name="board", seed=1):
    failed = sum(each.op == "Addition" for each in findings)
    cells = {"Float32": Cell(9, failed, share=0.4), "Float16": Cell(), "QAsymmU8": Cell(unsupported=2)}
    rows = [
        Row("execute", "Addition", Counts(11 + failed, 9, failed, unsupported=2), cells=cells),
        Row("execute", "Pad", cells={"Float32": Cell()}),
        Row("validate", "Softmax", Counts(5, 5), rules={"input0.dtype": 5, "output0.shape": 0}),
    ]
    return Report(implementation=Implementation(name), contract="armnn-21.02", seeds=[seed]).holding(rows, findings)


def saying(text):
    """A report with this text wherever a user or an implementation has a say."""
    graph = Drawing([Node(text, text, group=text), Node("b")], [(0, 1, text)])
    texts = dict.fromkeys(("message", "edit", "log", "replay", "reason", "diagram"), text)
    new = finding(rule=text, lines=[text], graph=graph, case={"meta": text}, **texts)
    whole = report(new, replace(new, known=True), name=text)
    return replace(whole, stopped=text, stale=[text], versions={text: text})


def command(*arguments):
    return CliRunner().invoke(report_command, [*map(str, arguments)], catch_exceptions=False, standalone_mode=False)


def saved(folder, *reports):
    for index, each in enumerate(reports):
        storage.save(each, folder / f"{index}.json")
    return [folder / f"{index}.json" for index in range(len(reports))]


def structure(text):
    tokens = (each for token in GITHUB.parse(text) for each in (token, *(token.children or ())))
    return [(token.type, token.content if "html" in token.type else "") for token in tokens if token.type != "text"]


@settings(max_examples=20)
@example(MARKUP)
@given(st.text("a_*`<>[]()|&\\~#!-=+@\"' \t\n\r\x1b\x85", min_size=1).map("x{}x".format))
def test_any_text_stays_text(text):
    strange, plain = saying(text), saying("plain")
    for render in (terminal.render, markdown.render, junit.render, html.render):
        output = render(strange, since=strange)
        assert printable(output) == output
    assert structure(markdown.render(strange, since=strange)) == structure(markdown.render(plain, since=plain))
    # A graph's node has a text element for each line of its label.
    assert len({re.sub("</?text", "", html.render(each)).count("<") for each in (strange, plain)}) == 1
    failure = ElementTree.fromstring(junit.render(strange)).find(".//failure")
    assert all(printable(line) in failure.text for line in text.splitlines())
    lines = list(csv.reader(io.StringIO(csv_writer.render(strange))))
    assert len(lines) == len(csv_writer.render(plain).splitlines())
    assert not any(field.startswith(("=", "+", "-", "@")) or printable(field) != field for x in lines for field in x)


def test_what_was_not_run_is_untested_in_every_format():
    records = csv.DictReader(io.StringIO(csv_writer.render(report())))
    status = {(each["op"], each["name"]): each["status"] for each in records}
    assert [status["Addition", name] for name in ("Float32", "Float16", "QAsymmU8")] == [
        "pass",
        "untested",
        "unsupported",
    ]
    assert status["Pad", ""] == status["Softmax", "output0.shape"] == "untested"
    assert "| Addition | ✅ 40% |  | ⬜ |\n| Pad |  | · | · |" in markdown.render(report())
    assert ElementTree.fromstring(junit.render(report())).find(".//*[@name='Pad']/skipped") is not None
    assert next(line for line in terminal.render(report()).splitlines() if "Pad" in line).endswith("untested")


def test_an_op_that_the_run_never_reached_is_untested_in_the_heat_maps():
    cut_short = replace(report(), rows=[*report().rows, Row("execute", "Sub", note=NOT_REACHED)])
    assert "| Sub |  |  |  |" in markdown.render(cut_short)
    page = html.render(cut_short)
    assert re.search(r'Sub</button>\s*<td colspan="3"><span><i class="untested"', page)
    assert "execute coverage of the ops reached" in page


def test_junit_fails_new_findings_skips_known_ones_and_errs_on_an_unfinished_run():
    whole = report(finding(), finding("Softmax", "validate", "input0.dtype", known=True), finding("Mean"))
    root = ElementTree.fromstring(junit.render(replace(whole, stopped="interrupted")))
    assert [root.get(name) for name in ("tests", "failures", "skipped", "errors")] == ["5", "2", "2", "1"]
    assert "output0[1] is 0\n    replay: nnconform replay it" in root.find(".//*[@name='Addition']/failure").text


def test_a_flood_of_findings_stays_within_the_limits_and_says_what_is_left_out():
    flood = replace(report(), findings=[finding(rule=f"r{n}", log="é<" * 2000) for n in range(1500)])
    text = markdown.render(flood, since=report())
    assert len(text.encode()) < 1 << 20
    assert "more items left out" in text and "output0.shape" in text
    page = html.render(flood)
    assert len(page.encode()) < 5_000_000
    assert all(each.id in page for each in flood.findings[::100])


def test_a_fault_is_fixed_only_where_the_later_run_looked():
    kept, fixed, new = finding(rule="shape"), finding(when=("dtype=Float32",)), finding(rule="bias")
    unseen = [
        finding(when=("dtype=QAsymmU8",)),
        finding(rule="count", when=("flaky",)),
        finding("Pad"),
        finding("Mean"),
        finding("Softmax", "validate", "output0.shape"),
    ]
    variant = finding(rule="shape", when=("rank>=2",))
    found = changes(report(kept, fixed, *unseen), report(variant, new))
    expected = {"new": [new], "fixed": [fixed], "not retested": unseen, "still there": [variant]}
    assert {key: {x.id for x in each} for key, each in found.items()} == {
        key: {x.id for x in each} for key, each in expected.items()
    }


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.just("")), max_size=20))
def test_boxes_never_overlap_and_edges_point_down(edges):
    boxes = picture(Drawing([Node("n" * (1 + 3 * n), "gpu" * (n % 2)) for n in range(8)], edges)).boxes
    assert all(boxes[a].y + boxes[a].height < boxes[b].y for a, b, _ in edges if a < b)
    for a in boxes:
        assert all(a is b or a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2 for b in boxes)


def test_a_report_with_a_bom_and_crlf_loads(tmp_path):
    text = json.dumps(msgspec.to_builtins(report(finding())), indent=1).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert storage.load(tmp_path / "r.json") == report(finding())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-40], "is truncated"),
        (lambda text: b"", "is empty"),
        (lambda text: b'{"tests": 3}', "not an nnconform report"),
        (lambda text: b"\x89PNG\r\n", "not an nnconform report"),
        (lambda text: text.decode().encode("utf-16"), "not UTF-8"),
        (lambda text: b'{"a":' + b"[" * 1_000_000, "nested too deeply"),
        (lambda text: text.replace(b'"format_version":1', b'"format_version":2,"rows":7'), "newer nnconform"),
        (lambda text: text.replace(b'"cases":5', b'"cases":"5"'), r"damaged report.*rows\[0\]"),
        (lambda text: text.replace(b'"when":[]', b'"when":["rank>=x"]'), "damaged report"),
        (lambda text: text + b" " * (1 << 20), "over the limit of 1 MB"),
    ],
)
def test_a_bad_report_is_refused_with_the_cause_and_left_alone(tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr(storage, "MAX_BYTES", 1 << 20)
    (path,) = saved(tmp_path, report(finding()))
    path.write_bytes(text := change(path.read_bytes()))
    with pytest.raises(UsageError, match=cause):
        command(path, "--json", path, "--html", tmp_path / "r.html")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [text]


def test_seeds_merge_and_implementations_stand_side_by_side(tmp_path):
    first, second, other = saved(tmp_path, report(finding()), report(finding(), seed=2), report(name="other"))
    result = command(first, other, second)
    assert result.return_value == 1
    assert "2 of 20 FAIL (1/3)  9 pass (1/3)" in result.output
    assert command(other).return_value == 0
    assert "0 new, 1 fixed" in command(other, "--since", first).output
    command(first, second, "--json", first)
    merged = storage.load(first)
    assert (merged.seeds, merged.totals.cases, [each.count for each in merged.findings]) == ([1, 2], 34, [2])


def test_outputs_that_would_lose_something_are_refused_before_any_is_written(tmp_path):
    first, other = saved(tmp_path, report(), report(name="other"))
    out = tmp_path / "out"
    for arguments, cause in [
        (["--html", first], "this command reads it"),
        (["--since", other, "--json", other], "this command reads it"),
        (["--json", out, "--csv", out], "the json report goes there"),
        (["--json", out, "--html", first / "page.html"], "can't be written"),
        (["--junit", tmp_path], "is a directory"),
        ([other, "--json", out], "one implementation"),
        ([first, "--json", out], "same cases"),
    ]:
        with pytest.raises(UsageError, match=cause):
            command(first, *arguments)
    assert (storage.load(first), storage.load(other), out.exists()) == (report(), report(name="other"), False)


def test_an_unfinished_run_without_findings_is_no_pass(tmp_path):
    with pytest.raises(UsageError, match="interrupted"):
        command(*saved(tmp_path, replace(report(), stopped="interrupted")), "--html", tmp_path / "r.html")
    assert "incomplete" in (tmp_path / "r.html").read_text("utf-8")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, path, text):
    path.write_text(text, "utf-8")
    page, events = browser.new_page(offline=True), []
    for event in ("request", "pageerror", "console"):
        page.on(event, lambda each: events.append(getattr(each, "url", each)))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    return page


def test_the_page_filters_in_chromium(browser, tmp_path):
    mismatch = Mismatch("values", "", got=[2.0, 2.0, 0.0], low=[2.0, 2.0, 1.5], high=[2.0, 2.0, 2.5])
    page = opened(browser, tmp_path / "r.html", html.render(report(finding(mismatch=mismatch))))

    def shown():
        return set(page.locator("[data-op]:visible").evaluate_all("all => all.map(each => each.dataset.op)"))

    assert page.locator(".values .wrong td").all_inner_texts() == ["2", "1.5 … 2.5", "0 ✕"]
    squares = page.locator(".heat [data-op=Addition] i").evaluate_all("all => all.map(each => each.className)")
    assert squares == ["fail", "untested", "unsupported"]
    for words, ops in [
        ("ADDIT", {"Addition"}),
        ("output0.shape", {"Softmax"}),
        (finding().id, {"Addition"}),
        ("?", set()),
    ]:
        page.fill("#words", words)
        assert shown() == ops
    assert page.is_visible("#nothing")
    page.fill("#words", "")
    page.select_option("#show", "failing")
    assert shown() == {"Addition"}
    page.select_option("#show", "gaps")
    page.select_option("#suite", "execute")
    assert shown() == {"Addition", "Pad"}
    page.click(".heat button:text('Pad')")
    assert shown() == {"Pad"}


def test_markup_is_shown_as_text_in_chromium(browser, tmp_path):
    page = opened(browser, tmp_path / "r.html", html.render(saying(MARKUP), report()))
    assert page.locator(".message").first.text_content() == printable(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count(), page.locator(".graph rect").count()) == (
        0,
        1,
        4,
    )
