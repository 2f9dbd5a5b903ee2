"""The messages of the wire protocol. docs/protocol.md describes them."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Raw, Struct

from ..conformance.arithmetic import Accuracy
from ..conformance.dtypes import DType
from ..conformance.planner.scenario import Feature
from ..conformance.tensor import Layout

T = TypeVar("T")
Share = Annotated[float, Meta(ge=0.01, le=1)]
PROTOCOL = 1
NOTHING = Raw(b"null")
STATUSES = {
    "validate": frozenset({"accept", "reject", "unsupported", "error", "undefined"}),
    "execute": frozenset({"ok", "reject", "unsupported", "error"}),
    "plan": frozenset({"ok", "reject", "unsupported", "error"}),
}


class Greeting(Struct, frozen=True, omit_defaults=True):
    """What an implementation claims. A Python adapter's members of the same names fill it in."""

    protocol: int
    suites: tuple[str, ...]
    name: str = ""
    version: str = ""
    ops: tuple[str, ...] | None = None
    # Each of these is one list for every op, or a list by op. They narrow what is executed, not what is validated.
    dtypes: tuple[DType, ...] | dict[str, tuple[DType, ...]] | None = None
    layouts: tuple[Layout, ...] | dict[str, tuple[Layout, ...]] | None = None
    ranks: tuple[int, ...] | dict[str, tuple[int, ...]] | None = None
    # The ops that it executes, where those are fewer than `ops`.
    executes: tuple[str, ...] | None = None
    # The ops for which it may decline some cases of a declared dtype and layout.
    partial: tuple[str, ...] = ()
    non_finite: bool = True
    accuracy: Accuracy = Accuracy()
    # It may take in several requests before it answers the first, so a crash may be any one's fault.
    batches: bool = False
    # A slow implementation may ask for a share of the default number of cases: one for every op, or one by op.
    effort: Share | dict[str, Share] = 1.0

    def effort_for(self, op: str) -> float:
        return self.effort.get(op, 1.0) if isinstance(self.effort, dict) else self.effort

    # For the plan suite: it splits graphs among our devices, does so by NNAPI's policy, or runs them whole on its own.
    planning: Literal["steps", "nnapi", "whole"] = "steps"
    # What its whole graphs may hold, besides the ops and dtypes above.
    graph_features: tuple[Feature, ...] = ()


def declared(claim: tuple[T, ...] | dict[str, tuple[T, ...]] | None, op: str) -> tuple[T, ...] | None:
    """What a greeting's field says about one op, or None if it is silent."""
    return claim.get(op) if isinstance(claim, dict) else claim


class Request(Struct, gc=False):
    do: str
    case: Raw
    id: Any = None


class Answer(Struct, gc=False, omit_defaults=True):
    """Besides the statuses on the wire, a session makes up those in `FATAL`, and gives them the child's log."""

    id: Any
    status: str
    message: str | None = None
    outputs: Raw = NOTHING
    log: str = ""
    # An implementation with several sets of kernels may run them all. It names the first, which gave `outputs`, and
    # adds the outputs of each further one that differ. A finding names the first that is wrong.
    variant: str = ""
    others: dict[str, Raw] | None = None


FATAL = frozenset({"crash", "memory", "timeout", "flood", "malformed"})
