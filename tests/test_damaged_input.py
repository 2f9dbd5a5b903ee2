"""Whatever a saved file or a message has become, reading it gives a result or a clear error."""

import contextlib
import io
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import damaged

from nnconform.conformance import Accuracy, UsageError, encode
from nnconform.conformance.planner.interpreter import Unrunnable
from nnconform.conformance.planner.referee import Oracle
from nnconform.conformance.planner.validity import scenario_from
from nnconform.impl.host import Host
from nnconform.impl.protocol import Answer
from nnconform.impl.reference.adapter import Reference
from nnconform.reports import baseline, csv, html, junit, markdown, merging, storage, terminal
from nnconform.runner import run
from nnconform.runner.answers import compared
from nnconform.runner.trial import Failure, Trial
from nnconform.strategies import valid_cases
from nnconform.strategies.graphs import scenarios
from nnconform.strategies.siblings import bounded


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a report and a baseline that hold findings of a kernel and of a planner."""
    folder = tmp_path_factory.mktemp("saved")
    chosen = {
        "ops": ["Addition", "plan"],
        "cases": 60,
        "seed": 0,
        "jobs": 1,
        "options": {"fault": "add-vector-tail,plan-1"},
    }
    report = run("reference", **chosen)
    assert {finding.suite for finding in report.findings} == {"execute", "plan"}
    storage.save(report, folder / "report.json")
    baseline.update(folder / "baseline.txt", report.findings)
    return folder


@settings(max_examples=250)
@given(data=st.data())
def test_a_report(saved, data):
    record = json.loads((saved / "report.json").read_text())
    (saved / "damaged.json").write_text(json.dumps(data.draw(damaged(record, depth=6))))
    with contextlib.suppress(UsageError):
        report = merging.merge([storage.load(saved / "damaged.json")])
        for writer in (terminal, markdown, junit, csv, html):
            assert writer.render(report, since=report)


@settings(max_examples=300)
@given(data=st.data())
def test_a_baseline(saved, data):
    text = (saved / "baseline.txt").read_bytes()
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    junk = data.draw(
        st.binary(max_size=4) | st.sampled_from([b">=", b"=", b"|", b" ", b"\n", b" dtype=x", b">=" + b"9" * 5000])
    )
    (saved / "damaged.txt").write_bytes(text[:start] + junk + text[start + length :])
    try:
        assert all(len(fault.id) == 10 for fault in baseline.load(saved / "damaged.txt").faults)
    except UsageError as error:
        assert "damaged.txt" in str(error)


REQUESTS = st.tuples(st.just("execute"), valid_cases(data=True, max_elements=100)) | st.tuples(
    st.just("validate"), valid_cases()
)


@settings(max_examples=150)
@given(REQUESTS, st.data())
def test_a_request(request, data):
    record = data.draw(damaged({"id": 1, "do": request[0], "case": json.loads(encode(request[1]))}))
    Host(Reference(), io.BytesIO(json.dumps(record).encode()), sink := io.BytesIO()).serve()
    answer = msgspec.json.decode(sink.getvalue(), type=Answer)
    assert answer.status != "error" or answer.message.startswith("the request can't be read")


@settings(max_examples=150)
@given(valid_cases(data=True, max_elements=100), st.data())
def test_an_answer(case, data):
    outputs = data.draw(damaged(json.loads(encode([y.holding([0] * y.size) for y in case.outputs]))))
    trial = Trial(case, b"", bounded(case, Accuracy()))
    verdict = compared(trial, Answer(1, "ok", outputs=msgspec.Raw(json.dumps(outputs))))
    assert not isinstance(verdict, Failure) or verdict.rule == "malformed"


@settings(max_examples=150)
@given(scenarios(), st.data())
def test_a_scenario(scenario, data):
    with contextlib.suppress(UsageError, Unrunnable):
        assert Oracle(scenario_from(json.dumps(data.draw(damaged(json.loads(encode(scenario))))))).truths
