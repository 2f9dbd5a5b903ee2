"""A fault's identity: what failed, and the traits that a case needs in order to fail that way."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct, structs

from ..conformance.dtypes import DType
from ..conformance.ops import OPERATORS
from ..conformance.traits import EXTREMES, SIZE_TRAITS, Traits, dtype_class, extremes_in, is_extreme

Demand = frozenset[str] | int
TWO_WAY_MODES = ({"False", "True"}, {"NCHW", "NHWC"})


def term(name: str, value: str | int | Iterable[str]) -> str:
    """`flag`, `level>=4` or `mode=this|that`."""
    if isinstance(value, int):
        return name if value is True else f"{name}>={value}"
    return f"{name}={value if isinstance(value, str) else '|'.join(sorted(value))}"


@cache
def demands(when: tuple[str, ...]) -> dict[str, Demand]:
    parsed: dict[str, Demand] = {}
    for text in when:
        name, equals, value = text.partition("=")
        if name.endswith(">"):
            parsed[name[:-1]] = int(value)
        else:
            parsed[name] = frozenset(value.split("|")) if equals else True
    return parsed


@cache
def _needs(when: tuple[str, ...]) -> dict[str, Demand]:
    """What a failure must have. Which variant of a rare trigger a run met first is chance, so the rest count too."""
    needs = dict(demands(when))
    if is_extreme(needs) and isinstance(dtypes := needs.get("dtype"), frozenset):
        classes = set(map(dtype_class, dtypes))
        needs["dtype"] = frozenset(dtype.value for dtype in DType if dtype_class(dtype) in classes)
    if "magnitude" in extremes_in(needs):
        needs["magnitude"] = EXTREMES["magnitude"]
    if needs.get("channels") == needs.get("elements") == 2:  # Any two elements shrink to a row of two.
        del needs["channels"]
    if needs.keys() & {"empty", "huge"}:
        needs.pop("breaks", None)
    return needs


def is_met(demand: Demand, found: Demand | str | None) -> bool:
    if isinstance(demand, int):
        return isinstance(found, int) and found >= demand
    return found <= demand if isinstance(found, frozenset) else found in demand


class Fault(Struct, frozen=True, order=True):
    suite: str
    op: str
    kind: str
    rule: str | None = None
    when: tuple[str, ...] = ()  # Sorted terms, all of which must hold.

    @property
    def id(self) -> str:
        """
        The same for variants of one fault: dtypes of one class, the same number of elements in other shapes, and
        other ways of being ill-formed that draw the same false rejection.
        """
        essence = dict(_needs(self.when))
        if isinstance(dtypes := essence.pop("dtype", None), frozenset) and len(set(map(dtype_class, dtypes))) == 1:
            essence["dtype"] = frozenset(map(dtype_class, dtypes))
        if "elements" in essence:
            essence = {name: each for name, each in essence.items() if name == "elements" or name not in SIZE_TRAITS}
        if self.kind == "false_reject" and "breaks" in essence:
            essence["breaks"] = True
        terms = sorted(term(name, demand) for name, demand in essence.items())
        text = " ".join([self.suite, self.op, self.kind, self.rule or "-", *terms])
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    @property
    def flaky(self) -> bool:
        return "flaky" in self.when

    def explains(self, kind: str, rule: str | None, traits: Traits) -> bool:
        """Whether a failure in this suite and op is this fault's."""
        return (kind, rule) == (self.kind, self.rule) and all(
            is_met(demand, traits.get(name)) for name, demand in _needs(self.when).items()
        )

    def covers(self, other: "Fault") -> bool:
        """Whether this explains every failure that the other does."""
        theirs = demands(other.when)
        return (self.suite, self.op, self.kind, self.rule) == (other.suite, other.op, other.kind, other.rule) and all(
            is_met(demand, theirs.get(name)) for name, demand in _needs(self.when).items()
        )

    def widened(self, other: "Fault") -> "Fault":
        """The narrowest fault that covers both."""
        ours, theirs = demands(self.when), demands(other.when)
        terms = []
        for name in ours.keys() & theirs.keys():
            a, b = ours[name], theirs[name]
            if isinstance(a, int) and isinstance(b, int):
                terms.append(term(name, min(a, b)))
            elif isinstance(a, frozenset) and isinstance(b, frozenset) and a | b not in TWO_WAY_MODES:
                terms.append(term(name, a | b))
        return structs.replace(self, when=tuple(sorted(terms)))


def entry_for(known: Sequence[Fault], kind: str, rule: str | None, traits: Traits) -> Fault | None:
    """
    The known fault of this suite and op that a failure belongs to, if any.

    A defect takes some forms only on rare seeds, and those must not fail a run: in another of the implementation's
    kernel sets, as a bias within the bound, or, if it needs extreme data, under another value of an enum.
    """
    if exact := next((fault for fault in known if fault.explains(kind, rule, traits)), None):
        return exact
    ours = (rule or "").partition("@")[0]
    for fault in known:
        theirs, needs = (fault.rule or "").partition("@")[0], _needs(fault.when)
        if fault.kind == kind and (theirs == ours or (theirs, ours) == ("values", "bias")):
            enums = OPERATORS[fault.op].modes if is_extreme(needs) and fault.op in OPERATORS else ()
            if all(name in enums or is_met(demand, traits.get(name)) for name, demand in needs.items()):
                return fault
    return None
