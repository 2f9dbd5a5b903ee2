"""The plan suite's graphs, oracle and invariants, with planners called in this process."""

import json
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from nnconform.conformance import DType, Tensor, UsageError, encode
from nnconform.conformance.planner import Device, Graph, Operation, Result, Run, Scenario, Shaped
from nnconform.conformance.planner.interpreter import Unrunnable
from nnconform.conformance.planner.invariants import INVARIANTS
from nnconform.conformance.planner.referee import Oracle, Referee
from nnconform.conformance.planner.validity import scenario_from
from nnconform.impl.plan_host import account_of
from nnconform.impl.planning import Failed
from nnconform.impl.reference.adapter import Reference
from nnconform.impl.reference.planner.bugs import PLAN_FAULTS
from nnconform.reports.mermaid import mermaid
from nnconform.reports.results import Drawing, Node
from nnconform.strategies.graphs import EVERYTHING, build_scenario, scenarios
from nnconform.strategies.graphs_control import FOR_EVER
from nnconform.strategies.sampling import sample

SCENARIOS = scenarios()
FLOAT, FLAG = Tensor.of((1,), DType.FLOAT32), Tensor.of((1,), DType.BOOLEAN)
# By the invariant's place in docs/plan.md.
PLACES = (5, 5, 5, 17, 16, 16, 13, 10, 19, 11, 20, 5, 5, 1, 23, 11, 11, 11, 8, 5, 5, 2, 5, 14)
BREAKS = {fault: INVARIANTS["nnapi"][place - 1] for fault, place in zip(PLAN_FAULTS, PLACES, strict=True)}


@cache
def prepared(index):
    scenario = sample(SCENARIOS, f"test/{index}")
    return scenario, Oracle(scenario)


def refereed(planner, index, nnapi_policy=True):
    scenario, oracle = prepared(index)
    referee = Referee(scenario, oracle, nnapi_policy)
    referee.judge(account_of(planner, scenario, referee.answer))
    return referee


def breaks(planner, name, nnapi_policy=True):
    verdicts = (refereed(planner, index, nnapi_policy).broken for index in range(2000))
    return any(broken and broken.invariant.name == name for broken in verdicts)


@pytest.mark.parametrize("planning", ["nnapi", "steps"])
def test_the_reference_keeps_every_invariant_and_each_is_put_to_the_test(planning):
    referees = [refereed(Reference(), index, planning == "nnapi") for index in range(300)]
    assert [each.broken.message for each in referees if each.broken] == []
    assert set().union(*(each.devices.checks.tested for each in referees)) == set(INVARIANTS[planning])


@pytest.mark.parametrize("fault", PLAN_FAULTS)
def test_each_planted_bug_breaks_its_invariant(fault):
    assert breaks(Reference(fault=fault), BREAKS[fault].name)


class Tampered:
    """The reference, with each run passed through a function."""

    def __init__(self, run):
        self._run = run

    def plan(self, *arguments):
        compilation = Reference().plan(*arguments)
        honest = compilation.run
        compilation.run = lambda execution: self._run(honest, execution)
        return compilation


def scribbles(run, execution):
    result = run(execution)
    execution.inputs[0][0] ^= 1
    return result


def overruns(run, execution):
    result = run(execution)
    execution.outputs[0].append(0)
    return result


def hides_failure(run, execution):
    result = run(execution)
    return Result("OK") if result.status == "OP_FAILED" else result


def marks_all(run, execution):
    result = run(execution)
    return result if result.status == "OK" else replace(result, shapes=[Shaped(y.shape, False) for y in result.shapes])


def stops_the_clock(run, execution):
    execution.now_ms = lambda: 0
    return run(execution)


def ignores_bursts(run, execution):
    execution.burst = None
    return run(execution)


@pytest.mark.parametrize(
    ("tamper", "name"),
    [
        (scribbles, "buffers.respected"),
        (overruns, "buffers.respected"),
        (hides_failure, "failure.reaches_caller"),
        (marks_all, "insufficient.reported"),
        (stops_the_clock, "loop.times_out"),
        (ignores_bursts, "burst.misuse_refused"),
    ],
)
def test_the_promises_that_no_planted_bug_breaks_can_fail(tamper, name):
    assert breaks(Tampered(tamper), name, nnapi_policy=False)


def test_a_planner_must_heed_what_devices_support():
    class Heedless:
        def plan(self, graph, drivers, options):
            drivers[0].prepare(graph)
            raise Failed

    class Hopeful:
        def plan(self, graph, drivers, options):
            return self

        def run(self, execution):
            raise Failed

    assert breaks(Heedless(), "device.claimed", nnapi_policy=False)
    assert breaks(Hopeful(), "compile.no_device", nnapi_policy=False)


@settings(max_examples=30)
@given(SCENARIOS)
def test_a_scenario_is_well_formed_exact_and_survives_json(scenario):
    assert 1 <= len(scenario.graph.operations) <= 40
    assert scenario_from(json.loads(encode(scenario))) == scenario
    assert len(Oracle(scenario).truths) == len(scenario.runs)


def fibonacci():
    """a, b = b, a + b while b < limit. Only `a` is returned."""

    def inputs(prefix):
        return {prefix + name: FLOAT for name in ("a", "b", "limit")}

    test = Operation("less", "Comparison", ("cb", "climit"), ("go",), params={"operation": "Less"})
    condition = Graph(inputs("c") | {"go": FLAG}, (test,), tuple(inputs("c")), ("go",))
    steps = (Operation("keep", "Maximum", ("bb", "bb"), ("a2",)), Operation("add", "Addition", ("ba", "bb"), ("b2",)))
    body = Graph(inputs("b") | {"a2": FLOAT, "b2": FLOAT}, steps, tuple(inputs("b")), ("a2", "b2"))
    loop = Operation("loop", "While", tuple(inputs("")), ("y",), graphs=(condition, body))
    return Graph(inputs("") | {"y": FLOAT}, (loop,), tuple(inputs("")), ("y",))


def fibonacci_from(a, b, limit):
    inputs = {"a": FLOAT.holding([a]), "b": FLOAT.holding([b]), "limit": FLOAT.holding([limit])}
    return Scenario(fibonacci(), (Run(inputs),))


@pytest.mark.parametrize(("limit", "result", "trips"), [(0, 0, 0), (2, 1, 2), (100, 89, 11)])
def test_the_interpreter_runs_a_loop_with_state_only_and_input_only_values(limit, result, trips):
    (truth,) = Oracle(scenario_from(encode(fibonacci_from(0, 1, limit)))).truths
    assert np.array_equal(truth.values["y"].stored, [result])
    assert (truth.counts["add"], truth.counts["less"]) == (trips, trips + 1)


def test_the_interpreter_knows_an_endless_loop_and_refuses_inexact_values():
    endless = fibonacci_from(0, 0, 1)
    assert Oracle(replace(endless, devices=(Device("cpu", cpu=True),))).truths[0].endless.name == "loop"
    with pytest.raises(Unrunnable, match="no simulated clock"):
        Oracle(endless)
    for start in ((0, 0.5, 2), (1000, 1500, 2000)):
        with pytest.raises(Unrunnable, match="needs rounding"):
            Oracle(fibonacci_from(*start))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"Maximum"', '"Maximun"', "keep: unknown op 'Maximun'. Did you mean 'Maximum'"),
        ('["ba","bb"],"outputs"', '["ba","b3"],"outputs"', "add reads b3"),
        ('"Less"', '"Fewer"', "less: unknown operation"),
        ('"name":"keep"', '"name":"add"', "'add' is used twice"),
        ('"While"', '"If"', "don't match those of its graphs"),
        ('"runs"', '"runz"', "unknown field `runz`"),
        ('"data":"AAAAAA=="', '"data":"AA=="', "run 0 gives a no data"),
        ('{"graph":', '{"graph":' + "[" * 5000, "can't be read"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(old, new, cause):
    text = encode(fibonacci_from(0, 1, 2)).decode()
    assert old in text
    with pytest.raises(UsageError, match=cause):
        scenario_from(text.replace(old, new))


def test_names_stay_text_in_a_diagram():
    hostile = '"]\n<script>`%%'
    text = mermaid(Drawing([Node(hostile, hostile, group=hostile), Node("y")], [(0, 1, hostile)]))
    assert len(text.splitlines()) == 6
    assert text.count('"') == 8
    assert not set(text) & set("<`%")


def test_the_simulated_clock_follows_the_only_loop_that_may_be_endless():
    """A planner may start with either of two, and would then seem never to end."""
    build, seen = partial(build_scenario, EVERYTHING), 0
    for index in range(400):
        scenario = sample(build, f"endless/{index}").value
        limits = {
            name for run in scenario.runs for name, x in run.inputs.items() if FOR_EVER in x.stored.ravel().tolist()
        }
        assert len(limits) <= 1
        seen += len(limits)
    assert seen
