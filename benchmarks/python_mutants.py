"""Single faults made mechanically in the golden kernels' source, and an adapter that serves one."""

import ast
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from nnconform.conformance import golden, ops, requantization
from nnconform.impl.reference.adapter import Reference

FILES = {path.stem: path for path in (*sorted(Path(ops.__path__[0]).glob("*.py")), Path(requantization.__file__))}
OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
PAIRS = "min/max minimum/maximum fmin/fmax argmin/argmax floor/ceil any/all x/y h/w height/width rows/cols a/b "
PAIRS += "left/right top/bottom before/after low/high least/most begin/end stride/dilation inputs/outputs"
PARTNERS = {a: b for pair in PAIRS.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
# These describe what else is right, and have no part in the value.
BOUNDS = {"error", "span", "alternatives", "free", "free_for", "nan_ok", "steps", "sources", "flushes"}
BOUND_TYPES = {"Format", "Formats"}
# A function, by its file, first line and name.
Place = tuple[str, int, str]


class Mutant(NamedTuple):
    name: str
    kind: str
    place: Place
    statement: ast.stmt  # The module's statement that holds it.
    old: ast.expr
    new: ast.expr

    def __str__(self) -> str:
        old, new = (ast.unparse(node)[:70] for node in (self.old, self.new))
        return f"{self.name} line {self.old.lineno} in {self.place[2]}: {old}  ->  {new}"


def place_of(code: CodeType) -> Place:
    return code.co_filename, code.co_firstlineno, code.co_name


def _changed(node: ast.expr, **fields) -> ast.expr:
    vars(node := copy(node)).update(fields)
    return node


def _partner(name: str) -> str:
    return "_".join(PARTNERS.get(word, word) for word in name.split("_"))


def _faults(node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.BinOp(left, op, right):
            yield from (("operator", _changed(node, op=other())) for other in OPERATORS.get(type(op), ()))
            yield from (("term dropped", kept) for kept in (left, right))
        case ast.BoolOp(op, values):
            yield "operator", _changed(node, op=OPERATORS[type(op)][0]())
            yield from (("term dropped", kept) for kept in values)
        case ast.Compare(_, [op, *rest]):
            yield from (("comparison", _changed(node, ops=[other(), *rest])) for other in OPERATORS[type(op)])
        case ast.UnaryOp(_, operand):
            yield "operator", operand
        case ast.IfExp(_, body, orelse):
            yield from (("branch dropped", kept) for kept in (body, orelse))
        case ast.Constant(bool(value)):
            yield "constant", _changed(node, value=not value)
        case ast.Constant(int(value) | float(value)):
            yield from (("constant", _changed(node, value=value + step)) for step in (1, -1))
        case ast.Name(name, ast.Load()) if _partner(name) != name:
            yield "swap", _changed(node, id=_partner(name))
        case ast.Attribute(_, name, ast.Load()) if _partner(name) != name:
            yield "swap", _changed(node, attr=_partner(name))
        case ast.Call(ast.Attribute(ast.Name("np"), "where"), [_, *branches]):
            yield from (("branch dropped", kept) for kept in branches)
        case ast.Call(ast.Attribute(owner), _) if ast.unparse(owner).partition(".")[0] not in ("np", "math", "m"):
            yield "call dropped", owner
        case ast.Call(_, [first, *_]) if not isinstance(first, ast.Starred):
            yield "call dropped", first


def _needed(body: list[ast.stmt]) -> list[ast.stmt]:
    """Without the definitions that only the bounds use."""
    kept, used = [], set()
    for statement in reversed(body):
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        names = [getattr(name, "id", "") for target in targets for name in getattr(target, "elts", [target])]
        names += [statement.name] if isinstance(statement, ast.FunctionDef) else []
        if not names or "" in names or used.intersection(names):
            kept.insert(0, statement)
            used |= {node.id for _, node in _expressions(statement, ("", 0, ""), "") if isinstance(node, ast.Name)}
    return kept


def _expressions(node: ast.AST, place: Place | None, path: str) -> Iterator[tuple[Place, ast.expr]]:
    """Those inside functions, each with its function."""
    match node:
        case ast.keyword(name) if name in BOUNDS:
            return
        case ast.Call(ast.Name(name)) | ast.FunctionDef(returns=ast.Name(name)) if name in BOUND_TYPES:
            return
        case ast.FunctionDef():
            place, children = (path, min(n.lineno for n in (node, *node.decorator_list)), node.name), _needed(node.body)
        case ast.Lambda():
            place, children = (path, node.lineno, "<lambda>"), [node.body]
        case ast.Call(ast.Name("Estimate"), [value, *_], keywords):  # Its second argument is the error.
            children = [value, *keywords]
        case ast.Subscript(ast.Attribute(_, "inputs" | "outputs" | "scales") as sequence, ast.Constant(0)):
            children = [sequence]  # Most have one entry, so another index would raise or change nothing.
        case ast.AnnAssign():
            children = [node.value] if node.value else []
        case _:
            children = ast.iter_child_nodes(node)
            if place and isinstance(node, ast.expr):
                yield place, node
    for child in children:
        yield from _expressions(child, place, path)


def mutants_of(module: str) -> list[Mutant]:
    found = (
        (kind, place, statement, old, new)
        for statement in ast.parse(FILES[module].read_text()).body
        for place, old in _expressions(statement, None, str(FILES[module]))
        for kind, new in _faults(old)
    )
    return [Mutant(f"{module}.{number}", *each) for number, each in enumerate(found)]


@cache
def _live() -> tuple[dict[Place, list[FunctionType]], list]:
    """The kernels' functions, closures made on import included, and their caches."""
    functions, caches, paths = {}, [], set(map(str, FILES.values()))
    gc.unfreeze()  # A served adapter starts with the imported objects frozen, which hides them.
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_filename in paths:
            functions.setdefault(place_of(each.__code__), []).append(each)
        elif type(each) is type(_live) and each.__module__.startswith(ops.__name__):
            caches.append(each)
    return functions, caches


def _codes(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes(inner)


def _compiled(mutant: Mutant) -> CodeType:
    """As `new if True else old`, so that each closure keeps its variables."""
    node, original = mutant.old, copy(mutant.old)
    node.__class__ = ast.IfExp
    vars(node).update(test=ast.copy_location(ast.Constant(True), node), body=mutant.new, orelse=original)
    try:
        return compile(ast.Module([mutant.statement], []), mutant.place[0], "exec")
    finally:
        node.__class__, node.__dict__ = type(original), vars(original)


def _install(codes: dict[FunctionType, CodeType]) -> None:
    for function, code in codes.items():
        function.__code__ = code
    for each in _live()[1]:
        each.cache_clear()


@contextmanager
def planted(mutant: Mutant) -> Iterator[None]:
    """Raises ValueError for a swap that names a variable from outside a closure."""
    codes = {each: code for code in _codes(_compiled(mutant)) for each in _live()[0].get(place_of(code), ())}
    originals = {function: function.__code__ for function in codes}
    try:
        _install(codes)
        yield
    finally:
        _install(originals)


class Mutated:
    """nnconform run benchmarks/python_mutants.py:Mutated --option mutant=pooling.12"""

    accuracy = Reference.accuracy

    def __init__(self, mutant: str) -> None:
        module, _, number = mutant.partition(".")
        self._planted = planted(mutants_of(module)[int(number)])
        self._planted.__enter__()

    def execute(self, case):
        return golden.compute(case, self.accuracy)
