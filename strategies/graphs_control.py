"""The moves that add an If or a While, and the nested graphs that they hold."""

import random

from msgspec.structs import replace

from ..conformance.dtypes import BOOLEAN
from ..conformance.planner.graph import IF, WHILE, Graph
from ..conformance.tensor import Tensor
from .graphs_builder import Scope, Value, flags, holding
from .graphs_moves import KEEPING_SHAPE, MAX_SIZE, clamp, combine, copy, stacked

MAX_DEPTH = 2
TRIPS = (0, 1, 2, 2, 3, 3)
FOR_EVER = 1 << 30
# What a loop's state is held within. It leaves a quantized body room for one sum.
STATE_LIMIT = 24
FLAG = Tensor.of((1,), BOOLEAN)


def _number(scope: Scope, value: int) -> Tensor:
    return holding(scope.shared.counter_kind, (1,), [value])


def _peers(scope: Scope, x: Value, count: int) -> list[Value]:
    """So many values like this one, itself first. They may repeat."""
    alike = [each for each in scope.values if each.is_like(x)][-6:]
    return [x, *(scope.choose(f"peer{index}", alike[::-1]) for index in range(1, count))]


def _chain(inner: Scope, x: Value) -> Value:
    """A few operations, each of which reads the last, so that none is dead."""
    place = inner.place
    moves = (*KEEPING_SHAPE, *(branch, loop, loop) * (inner.depth < MAX_DEPTH))
    for index in range(inner.choose("length", (0, 1, 2, 3), (0, 1, 1, 2, 2, 3))):
        inner.place = f"{place}.{index}"
        x = inner.choose("move", moves)(inner, x) or x
    inner.place = place
    return x


def _joined(inner: Scope, x: Value, y: Value, declared: Tensor) -> Value:
    op = inner.choose("join", ("Addition", "Subtraction", "Maximum"))
    return combine(op, inner, x, declared, y) or combine("Minimum", inner, x, declared, y) or copy(inner, x, declared)


def _condition(scope: Scope, x: Value) -> str:
    """A constant, an input, or a test of the enclosing loop's counter or of the data."""
    source = scope.choose("condition", ("input", "constant", "data", "data"))
    greater = {"operation": "Greater"}
    if source == "data" and scope.counter:
        return scope.add("Comparison", [scope.counter, scope.constant(_number(scope, 0))], [FLAG], params=greater)[0]
    if (
        source == "data"
        and not x.may_be_empty
        and all(scope.offers(op, x.kind.dtype) for op in ("Slice", "Comparison"))
    ):
        corner = scope.add("Slice", [x.name], [x.kind.shaped((1, 1))], params={"begin": [0, 0], "size": [1, 1]})
        zero = scope.constant(holding(x.kind, (1, 1), [0]))
        return scope.add("Comparison", [*corner, zero], [FLAG.shaped((1, 1))], params=greater)[0]
    if source == "constant":
        return scope.constant(flags((1,), scope.rng()))
    return scope.fed(FLAG, lambda rng, run: flags((1,), rng))


def _may_grow(scope: Scope, x: Value) -> bool:
    offered = "unknown-sizes" in scope.shared.traits and scope.offers("Concat", x.kind.dtype)
    return offered and not scope.depth and 2 * x.rows <= MAX_SIZE and scope.chance("grows", 3)


def _declared(x: Value, varies: bool = False) -> Tensor:
    return x.kind.shaped((0 if varies or x.varies else x.rows, x.cols))


def branch(scope: Scope, x: Value) -> Value | None:
    if IF not in scope.shared.traits:
        return None
    given, condition = _peers(scope, x, 2), _condition(scope, x)
    grows, count = _may_grow(scope, x), scope.choose("outputs", (1, 2), (0, 0, 1))
    declared = [_declared(x, grows), _declared(x)][:count]
    graphs, bound = [], 0
    for label in ("then", "else"):
        inner, names = scope.nested(label, [scope.operands[each.name] for each in given])
        first, second = (inner.keep(name, each) for name, each in zip(names, given, strict=True))
        last = _chain(inner, first)
        results = [(stacked if grows and label == "else" else _joined)(inner, last, second, declared[0])]
        inner.place += ".second"
        results += [_joined(inner, second, last, each) for each in declared[1:]]
        graphs.append(inner.graph([each.name for each in results]))
        bound = max(bound, *(each.bound for each in results))
    names = scope.add(IF, [condition, *(each.name for each in given)], declared, graphs=tuple(graphs))
    like = replace(x, bound=bound)
    for name in names[1:]:
        scope.keep(name, like)
    return scope.keep(names[0], replace(like, rows=2 * x.rows, varies=scope.shared.name("rows")) if grows else like)


def loop(scope: Scope, x: Value) -> Value | None:
    """Its operands are one or two results, a state-only counter, and then an input-only limit and matrix."""
    counter = scope.shared.counter_kind
    offered = scope.offers("Activation", x.kind.dtype) and scope.offers("Comparison", counter.dtype)
    if WHILE not in scope.shared.traits or not offered:
        return None
    grows = _may_grow(scope, x)
    *state, extra = _peers(scope, x, 2 if grows else scope.choose("operands", (2, 3)))
    most = max(STATE_LIMIT, extra.bound, *(each.bound for each in state))
    like = replace(x, bound=most)
    if grows:
        like = replace(like, rows=2 * x.rows, varies=scope.shared.name("rows"))
    start, limit = scope.constant(_number(scope, 0)), _limit(scope, may_be_endless=not grows)
    declared = [*[_declared(like)] * len(state), counter, counter, scope.operands[extra.name]]
    test, (*_, at, until, _) = scope.nested("condition", declared)
    condition = test.graph(test.add("Comparison", [at, until], [FLAG], params={"operation": "Less"}))
    body = _body(scope, declared, like, extra, grows)
    inputs = [*(each.name for each in state), start, limit, extra.name]
    names = scope.add(WHILE, inputs, declared[: len(state)], graphs=(condition, body))
    return [scope.keep(name, like) for name in reversed(names)][-1]


def _limit(scope: Scope, may_be_endless: bool) -> str:
    if scope.counter and scope.chance("triangular", 3):
        return scope.counter
    endless = may_be_endless and not scope.depth and "endless" in scope.shared.traits
    trips = (*TRIPS, *(FOR_EVER,) * 3 * endless)

    def feed(rng: random.Random, run: int) -> Tensor:
        return _number(scope, rng.choice(trips))

    return scope.fed(scope.shared.counter_kind, feed)


def _body(scope: Scope, declared: list[Tensor], like: Value, extra: Value, grows: bool) -> Graph:
    inner, (*names, inner.counter, _, extra_name) = scope.nested("body", declared)
    state, extra = [inner.keep(name, like) for name in names], inner.keep(extra_name, extra)
    step = inner.add("Addition", [inner.counter, inner.constant(_number(scope, 1))], [scope.shared.counter_kind])
    place, results = inner.place, []
    for index, value in enumerate(state):
        inner.place = f"{place}.state{index}"
        # The second result is made from the first's old value, which a body that writes in place has lost by then.
        last = state[0] if index else _chain(inner, value)
        last = (stacked if grows else _joined)(inner, last, value if index else (*state, extra)[1], declared[index])
        if last.bound > like.bound:
            last = clamp(inner, last, like.bound, declared[index]) or last
        results.append(last.name)
    return inner.graph([*results, *step])
