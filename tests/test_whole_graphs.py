"""Whole graphs through the bundled runtimes' lowerings, in this process."""

import importlib

import numpy as np
import pytest

from nnconform.conformance.dtypes import BOOLEAN, FLOAT32, QASYMM_S8, SIGNED32
from nnconform.conformance.planner import Graph, Operation, Run, Scenario
from nnconform.conformance.planner.referee import Oracle, Referee
from nnconform.conformance.planner.validity import scenario_problem
from nnconform.conformance.tensor import Tensor
from nnconform.impl import Unsupported
from nnconform.impl.plan_host import account_of
from nnconform.impl.target import BUNDLED
from nnconform.impl.whole import nominal_case

MODULES = {"litert": "ai_edge_litert", "onnxruntime": "onnxruntime", "openvino": "openvino"}
FLAG, COUNT = Tensor.of((1,), BOOLEAN), Tensor.of((1,), SIGNED32)
KINDS = [Tensor.of((0, 2), FLOAT32), Tensor((0, 2), QASYMM_S8, (0.5,), -7)]


@pytest.fixture(scope="module", params=MODULES)
def adapter(request):
    pytest.importorskip(MODULES[request.param])
    module, _, name = BUNDLED[request.param].partition(":")
    return getattr(importlib.import_module(module), name)()


def graph(inputs, others, outputs, *operations):
    """Each operation is its op, its inputs, its one output and any further fields."""
    made = tuple(Operation(y, op, tuple(reads.split()), (y,), **more) for op, reads, y, more in operations)
    return Graph(inputs | others, made, tuple(inputs), tuple(outputs.split()))


def rows(kind, count):
    values = np.arange(2 * count) - 2
    return kind.shaped((count, 2)).holding(values / kind.scales[0] + kind.offset if kind.offset else values)


def branching(kind):
    then = graph({"a": kind}, {"b": kind}, "b", ("Addition", "a a", "b", {}))
    clamp = {"params": {"function": "BoundedReLu", "a": 2.0, "b": -1.0}}
    otherwise = graph({"c": kind}, {"d": kind}, "d", ("Activation", "c", "d", clamp))
    main = graph({"p": FLAG, "x": kind}, {"y": kind}, "y", ("If", "p x", "y", {"graphs": (then, otherwise)}))
    return Scenario(main, tuple(Run({"p": FLAG.holding([p]), "x": rows(kind, n)}) for p, n in ((1, 2), (0, 3), (1, 1))))


def looping(kind):
    """A result that grows, a state-only counter, and an input-only limit and matrix."""
    less, stack = {"params": {"operation": "Less"}}, {"params": {"concat_axis": 0}}
    test = graph({"s": kind, "i": COUNT, "n": COUNT, "e": kind}, {"go": FLAG}, "go", ("Comparison", "i n", "go", less))
    body = graph(
        {"t": kind, "j": COUNT, "m": COUNT, "f": kind},
        {"u": kind, "k": COUNT, "one": COUNT.holding([1])},
        "u k",
        ("Concat", "t f", "u", stack),
        ("Addition", "j one", "k", {}),
    )
    loop = ("While", "x zero trips z", "y", {"graphs": (test, body)})
    main = graph({"x": kind, "z": kind, "trips": COUNT}, {"y": kind, "zero": COUNT.holding([0])}, "y", loop)
    return Scenario(
        main, tuple(Run({"x": rows(kind, n), "z": rows(kind, 1), "trips": COUNT.holding([n])}) for n in (2, 3))
    )


def compressing(kind):
    x, mask = kind.shaped((3, 2)), FLAG.shaped((3,))
    main = graph({"x": x, "mask": mask}, {"y": kind}, "y", ("Compress", "x mask", "y", {}))
    return Scenario(main, tuple(Run({"x": rows(kind, 3), "mask": mask.holding(m)}) for m in ([1, 0, 1], [0, 1, 0])))


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.dtype)
@pytest.mark.parametrize("make", [branching, looping, compressing])
def test_control_flow_and_unknown_sizes_are_lowered(adapter, make, kind):
    scenario = make(kind)
    assert scenario_problem(scenario) is None
    accounts = account_of(adapter, scenario, None)
    for account in accounts.values() if isinstance(accounts, dict) else [accounts]:
        referee = Referee(scenario, Oracle(scenario), nnapi_policy=False)
        referee.judge(account)
        assert (referee.broken, len(account.runs)) == (None, len(scenario.runs))


@pytest.mark.parametrize(
    ("op", "shape", "reason"), [("Addition", (), "rank must be known"), ("Prelu", (0, 2), "known sizes only")]
)
def test_a_size_is_never_guessed(op, shape, reason):
    with pytest.raises(Unsupported, match=reason):
        nominal_case(Operation("y", op, ("x", "x"), ("y",)), dict.fromkeys("xy", Tensor.of(shape, FLOAT32)))


def test_an_openvino_error_begins_with_its_cause():
    pytest.importorskip("openvino")
    from nnconform.impl.openvino.adapter import OpenVino

    operands = {name: Tensor.of((size,), FLOAT32) for name, size in (("a", 2), ("b", 3))}
    with pytest.raises(RuntimeError) as raised:
        OpenVino().plan(graph(operands, {"y": operands["a"]}, "y", ("Addition", "a b", "y", {})))
    assert not str(raised.value).startswith("Exception from")
