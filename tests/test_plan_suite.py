"""The plan suite from end to end, with implementations in processes of their own."""

import sys

import numpy as np
import pytest
from support import ROOT

from nnconform.conformance import UsageError, compute
from nnconform.conformance.planner.interpreter import Interpreter
from nnconform.conformance.planner.validity import scenario_from
from nnconform.runner.api import run
from nnconform.runner.configuring import settings_for
from nnconform.runner.settings import Unit
from nnconform.runner.suites.plan import Plan


def run_plan(implementation, cases, **options):
    return run(implementation, suites="plan", seed=1, jobs=1, cases=cases, options=options)


def test_the_example_planner_keeps_the_promises():
    report = run_plan(f"{ROOT}/examples/planner.py:Planner", 80)
    assert (report.totals.passed, report.findings) == (80, [])
    assert not any(name.startswith("nnapi") for name in report.rows[0].rules)


def test_a_finding_is_small_drawn_and_replayable():
    (finding,) = run_plan("reference", 50, fault="plan-16").findings
    assert (finding.suite, finding.rule, finding.when) == ("plan", "control_flow.values", ())
    assert [each.op for each in scenario_from(finding.case).graph.operations] == ["While"]
    assert any("= While(" in line for line in finding.lines)
    assert finding.diagram.startswith("flowchart")
    assert all(a < b < len(finding.graph.nodes) for a, b, _ in finding.graph.edges)
    for fault, outcome in (("plan-16", finding.rule), ("", "pass")):
        settings = settings_for("reference", options={"fault": fault})
        with settings.session() as session:
            suite = Plan(Unit("plan", "plan", 0, 0, 1), session, settings)
            (found,) = suite.examine([suite.trial_of(finding.case)])
        assert getattr(found, "rule", found) == outcome


class WholeGraphs:
    """It runs graphs of three operators in floats."""

    planning = "whole"
    ops = ["Addition", "Activation", "Comparison"]
    dtypes = ["Float32"]
    graph_features = ["If", "unknown-sizes"]

    def __init__(self, bug=""):
        self.bug = bug

    def execute(self, case):
        return [y + 1 if self.bug == case.op else y for y in compute(case)]

    def plan(self, graph):
        assert {each.op for each in graph.walk()} <= {*self.ops, "If"}
        assert {each.dtype for each in graph.all_operands().values()} <= {"Float32", "Boolean"}
        spoilt = any(each.op == self.bug for each in graph.operations)

        def run_graph(inputs):
            values = graph.operands | dict(zip(graph.inputs, inputs, strict=True))
            Interpreter().run(graph, values)
            return [values[name].array + np.float32(spoilt) for name in graph.outputs]

        return run_graph


@pytest.mark.parametrize(
    ("bug", "places"), [("", set()), ("If", {("plan", "plan")}), ("Activation", {("execute", "Activation")})]
)
def test_a_whole_graphs_failure_goes_to_the_operator_that_fails_alone(bug, places):
    report = run_plan(f"{__file__}:WholeGraphs", 16, bug=bug)
    assert {(finding.suite, finding.op) for finding in report.findings} == places
    assert report.totals.cases == 16
    assert (report.totals.fail > 0) == bool(bug)


class TwoKernelSets(WholeGraphs):
    def plan(self, graph):
        right = super().plan(graph)
        return {"plain": right, "fast": lambda inputs: [y + np.float32(1) for y in right(inputs)]}


def test_a_whole_graphs_finding_names_the_variant_that_is_wrong():
    findings = run_plan(f"{__file__}:TwoKernelSets", 2).findings
    assert {finding.rule.partition("@")[2] for finding in findings} == {"fast"}


PROGRAM = """
import json, sys
print(json.dumps({"protocol": 1, "suites": ["plan"]}), flush=True)
for line in sys.stdin:
    if "do" in (request := json.loads(line)):
        assert "faults" not in request["case"]
    print("thinking")
    print(json.dumps(%s), flush=True)
"""


@pytest.mark.parametrize(
    ("says", "kind", "rule"),
    [
        ('{"call": "execute"}', "error", "malformed"),
        ('{"id": request["id"], "status": "ok", "outputs": []}', "error", "malformed"),
        ('{"piece": 7, "call": "open"}', "wrong_result", "piece.valid"),
    ],
)
def test_a_program_that_talks_nonsense_gets_a_finding(tmp_path, says, kind, rule):
    (tmp_path / "planner.py").write_text(PROGRAM % says)
    settings = settings_for(f"exec:{sys.executable} -S {tmp_path / 'planner.py'}")
    with settings.session() as session:
        suite = Plan(Unit("plan", "plan", 0, 0, 1), session, settings)
        failures = []
        suite.triage.take = lambda trials, outcomes: failures.extend(outcomes)
        suite.explore()
        with pytest.raises(UsageError, match="can't be read"):
            suite.trial_of({"op": "Addition"})
    assert [(each.kind, each.rule) for each in failures] == [(kind, rule)]


def test_a_wrong_answer_that_also_ends_the_process_is_a_finding(tmp_path):
    (tmp_path / "planner.py").write_text(PROGRAM % '{"piece": 7, "call": "open"}' + "    break\n")
    (finding,) = run_plan(f"exec:{sys.executable} -S {tmp_path / 'planner.py'}", 14).findings
    assert (finding.rule, finding.count) == ("piece.valid", 14)
