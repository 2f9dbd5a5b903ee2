"""The plan suite's graphs, oracle and invariants, with planners called in this process."""

import json
import re
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from msgspec.json import decode
from msgspec.structs import replace
from support import ROOT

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
from nnconform.impl.target import Target
from nnconform.reports.mermaid import mermaid
from nnconform.reports.results import Drawing, Node
from nnconform.strategies.graphs import EVERYTHING, build_scenario, scenarios
from nnconform.strategies.graphs_control import FOR_EVER
from nnconform.strategies.sampling import samples

SCENARIOS = scenarios()
FLOAT, FLAG = Tensor.of((1,), DType.FLOAT32), Tensor.of((1,), DType.BOOLEAN)
# By the invariant's place in docs/plan.md.
PLACES = (5, 5, 5, 17, 16, 16, 13, 10, 19, 11, 20, 5, 5, 1, 23, 11, 11, 11, 8, 5, 5, 2, 5, 14)
BREAKS = {fault: INVARIANTS["nnapi"][place - 1] for fault, place in zip(PLAN_FAULTS, PLACES, strict=True)}


@cache
def prepared(index):
    scenario = samples([partial(build_scenario, EVERYTHING)], f"test/{index}")[0].value
    return scenario, Oracle(scenario)


def refereed(planner, index, nnapi_policy=True):
    return judged(planner, *prepared(index), nnapi_policy)


def judged(planner, scenario, oracle, nnapi_policy):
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
    assert (truth.executed.count("add"), truth.executed.count("less")) == (trips, trips + 1)


def test_the_interpreter_knows_an_endless_loop_and_refuses_inexact_values():
    endless = fibonacci_from(0, 0, 1)
    (loop,) = Oracle(replace(endless, devices=(Device("cpu", cpu=True),))).truths[0].endless
    assert (loop.name, loop.test) == ("loop", "less")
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


def with_loops_endless(scenario):
    """Each loop of the main graph whose limit is an input, and whose result doesn't grow."""
    graph = scenario.graph
    loops = [each for each in graph.operations if each.op == "While" and all(graph.operands[each.outputs[0]].shape)]
    limits = {name: graph.operands[name].holding([FOR_EVER]) for name in (each.inputs[-2] for each in loops)}
    return replace(scenario, runs=tuple(replace(run, inputs=run.inputs | limits) for run in scenario.runs))


def test_a_planner_may_start_with_any_of_several_endless_loops():
    example, several = Target(f"{ROOT}/examples/planner.py:Planner").load(), 0
    for scenario in (with_loops_endless(prepared(index)[0]) for index in range(300)):
        if len((oracle := Oracle(scenario)).truths[0].endless) > 1:
            several += 1
            assert judged(Reference(), scenario, oracle, nnapi_policy=True).broken is None
            assert judged(example, scenario, oracle, nnapi_policy=False).broken is None
    assert several


def renamed(graph, suffix):
    """Of the Fibonacci graph, every operand and operation."""
    names = "|".join([*graph.all_operands(), *(each.name for each in graph.walk())])
    return decode(re.sub(f'"({names})"', rf'"\1{suffix}"', encode(graph).decode()), type=Graph)


def test_the_clock_follows_an_endless_loop_that_is_not_the_first_in_the_graph():
    """The first waits for a driver, so NNAPI starts with the second."""
    first, second = fibonacci(), renamed(fibonacci(), "_2")
    wait = Operation("wait", "Maximum", ("x", "x"), ("a",))
    operations = (wait, *first.operations, *second.operations)
    inputs = ("x", "b", "limit", *second.inputs)
    graph = Graph({"x": FLOAT} | first.operands | second.operands, operations, inputs, ("y", "y_2"))
    run = Run({name: FLOAT.holding([name.startswith("limit")]) for name in inputs})
    scenario = scenario_from(encode(Scenario(graph, (run,), (Device("cpu", cpu=True),))))
    referee = judged(Reference(), scenario, Oracle(scenario), nnapi_policy=True)
    assert (referee.broken, referee.devices.elapsed_ms) == (None, [2100])
    assert referee.devices.steps[0][0].executed == ["less_2"]


def test_the_clock_stands_still_until_an_inner_loop_is_endless():
    """The outer loop's state `b` goes from 1 to 0, from which the inner one never reaches the limit."""
    outer, inner = fibonacci(), renamed(fibonacci(), "_2")
    (loop,), (nested,) = outer.operations, inner.operations
    condition, body = loop.graphs
    stuck = Operation("stuck", "Minimum", ("bb", "zero"), ("b2",))
    nested = replace(nested, inputs=("zero", "bb", "blimit"), outputs=("a2",))
    body = replace(body, operands=body.operands | {"zero": FLOAT.holding([0])}, operations=(nested, stuck))
    graph = replace(outer, operations=(replace(loop, graphs=(condition, body)),))
    scenario = replace(fibonacci_from(0, 1, 100), graph=graph, devices=(Device("cpu", cpu=True),))
    referee = judged(Reference(), scenario_from(encode(scenario)), Oracle(scenario), nnapi_policy=True)
    assert (referee.broken, referee.devices.elapsed_ms) == (None, [2100])


def test_rules_about_values_hold_in_every_run():
    index = Tensor.of((1,), DType.SIGNED32)
    gather = Operation("y", "Gather", ("x", "at"), ("y",))
    graph = Graph({"x": FLOAT.shaped((2,)), "at": index, "y": FLOAT}, (gather,), ("x", "at"), ("y",))
    right, wrong = (Run({"x": FLOAT.shaped((2,)).holding([5, 6]), "at": index.holding([at])}) for at in (1, -1))
    assert Oracle(Scenario(graph, (right,))).truths[0].values["y"] == FLOAT.holding([6])
    with pytest.raises(Unrunnable, match="y is ill-formed"):
        Oracle(Scenario(graph, (right, wrong)))
