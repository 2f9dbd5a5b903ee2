"""Named rules, and the walk that finds the first one that a case breaks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, Union

from msgspec import Struct, structs

from .case import Case

# Returns what is wrong, with the values involved, or None. It may presume that every earlier rule holds.
Check = Callable[[Case], str | None]
Condition = Callable[[Case], object]


class Rule(Struct, frozen=True):
    name: str  # Users' baselines hold it, so it never changes.
    about: str
    check: Check
    verdict: Literal["reject", "undefined"] = "reject"
    # "shadowed": a later rule catches the same cases. "never": an earlier one does. "on data": it reads values.
    fires: Literal["alone", "shadowed", "never", "on data"] = "alone"

    @property
    def coverable(self) -> bool:
        return self.fires in ("alone", "shadowed")

    def named(self, name: str) -> "Rule":
        return structs.replace(self, name=name)


class Branch(Struct, frozen=True):
    condition: Condition
    then: "Steps"
    otherwise: "Steps"


Steps = tuple[Rule | Branch, ...]
Rules = Union[Rule, Branch, Iterable["Rules"]]  # noqa: UP007  The | form can't refer to itself.
Broken = tuple[Rule, str]


def flatten(rules: Rules) -> Steps:
    if isinstance(rules, Rule | Branch):
        return (rules,)
    return tuple(step for item in rules for step in flatten(item))


def each_rule(steps: Steps) -> Iterator[Rule]:
    for step in steps:
        if isinstance(step, Rule):
            yield step
        else:
            yield from each_rule(step.then + step.otherwise)


def rewrite(rules: Rules, change: Callable[[Rule], Rules]) -> Steps:
    """The same branches, with each rule replaced by none, one or several."""
    return flatten(
        change(step)
        if isinstance(step, Rule)
        else Branch(step.condition, rewrite(step.then, change), rewrite(step.otherwise, change))
        for step in flatten(rules)
    )


def first_broken(steps: Steps, case: Case) -> Broken | None:
    for step in steps:
        if type(step) is Rule:
            if (message := step.check(case)) is not None:
                return step, message
        elif type(step) is Branch and (
            broken := first_broken(step.then if step.condition(case) else step.otherwise, case)
        ):
            return broken
    return None


def rule(name: str) -> Callable[[Check], Rule]:
    """Make a rule of a check. Its docstring says what must hold."""
    return lambda check: Rule(name, " ".join((check.__doc__ or "").split()), check)


def when(condition: Condition, *rules: Rules, otherwise: Rules = ()) -> Branch:
    return Branch(condition, flatten(rules), flatten(otherwise))


def undefined(precondition: Rule) -> Rule:
    """Where this doesn't hold, the C++ fails an assert or has undefined behaviour."""
    return structs.replace(precondition, verdict="undefined")


def shadowed(*rules: Rules) -> Steps:
    """These fire, but deleting one changes no verdict."""
    return rewrite(rules, lambda rule: structs.replace(rule, fires="shadowed"))


def unreachable(*rules: Rules) -> Steps:
    """These can't fire, so coverage leaves them out."""
    return rewrite(rules, lambda rule: structs.replace(rule, fires="never"))


def on_data(rule: Rule) -> Rule:
    """A validator is sent no data, so coverage leaves this out."""
    return structs.replace(rule, fires="on data")


def repeated(*rules: Rules) -> Steps:
    """These repeat earlier rules of the same names, so they can't fire."""
    return unreachable(rewrite(rules, lambda rule: rule.named(f"{rule.name}.again")))
