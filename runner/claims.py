"""What an implementation's greeting claims, in the terms that the suites need."""

from ..conformance.case import Case
from ..conformance.dtypes import DType
from ..conformance.ops import OPERATORS
from ..impl.protocol import Greeting, declared
from ..strategies.picker import NO_LIMITS, Limits


def claimed(greeting: Greeting) -> list[str]:
    return [op for op in OPERATORS if greeting.ops is None or op in greeting.ops]


def executed(greeting: Greeting) -> list[str]:
    """The ops that it claims to execute, in at least one dtype that they have."""
    if "execute" not in greeting.suites:
        return []
    ops = (op for op in claimed(greeting) if greeting.executes is None or op in greeting.executes)
    return [op for op in ops if OPERATORS[op].kernel and executed_dtypes(greeting, op)]


def executed_dtypes(greeting: Greeting, op: str) -> tuple[DType, ...]:
    dtypes = declared(greeting.dtypes, op)
    return tuple(dtype for dtype in OPERATORS[op].dtypes if dtypes is None or dtype in dtypes)


def executed_limits(greeting: Greeting, op: str) -> Limits:
    ranks, layouts = declared(greeting.ranks, op), declared(greeting.layouts, op)
    return Limits(ranks or NO_LIMITS.ranks, tuple(each for each in NO_LIMITS.layouts if not layouts or each in layouts))


def in_scope(greeting: Greeting, case: Case) -> bool:
    """Whether it has left itself no ground to decline this well-formed case. Silence claims everything."""
    op = OPERATORS[case.op]
    limits, dtypes = executed_limits(greeting, op.name), declared(greeting.dtypes, op.name)
    # A bias, and an index or Boolean tensor, have the type that the op dictates.
    chosen = (case.tensors[0], *(x for x in case.tensors if x.dtype not in ("Signed32", "Boolean")))
    return (
        op.name not in greeting.partial
        and (dtypes is None or all(x.dtype in dtypes for x in chosen))
        and op.subject.get(case).rank in limits.ranks
        and case.params.get("data_layout") in (None, *limits.layouts)
    )


def promises(greeting: Greeting, case: Case) -> bool:
    """Whether the case is in scope, and it has listed its dtypes and any layouts outright."""
    layouts_listed = "data_layout" not in case.params or declared(greeting.layouts, case.op)
    return bool(declared(greeting.dtypes, case.op) and layouts_listed) and in_scope(greeting, case)
