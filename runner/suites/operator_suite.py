"""What the suites on single operators share: base cases, their edits, and the traits of both."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

from ...conformance.brief import case_lines
from ...conformance.case import Case
from ...conformance.contracts import ill_formed
from ...conformance.operator import Operator
from ...conformance.ops import OPERATORS
from ...conformance.soundness import countable, not_empty
from ...conformance.traits import Traits, case_traits, feature_traits, mode_traits, size_traits
from ...strategies.edits import PAIR, Edit, both, field_of, near_misses
from ...strategies.picker import Built, Choice, Recipe
from ...strategies.sampling import Bases
from ..suite import Simplification, Suite
from ..trial import Failure, Trial


def few_ops_bonus(ops: list[str]) -> int:
    """An implementation of few ops gets more cases for each, since there is time to spare."""
    return max(1, min(6, 12 // max(len(ops), 1)))


class OperatorSuite(Suite):
    @property
    def op(self) -> Operator:
        return OPERATORS[self.unit.op]

    @cached_property
    def bases(self) -> Bases:
        return Bases(self.op.name, self.op.dtypes)

    def describe(self, trial: Trial) -> list[str]:
        return case_lines(trial.case)

    def traits(self, trial: Trial) -> Traits:
        case = trial.case
        traits = mode_traits(case) | size_traits(case)
        if trial.edit:
            traits["edit"] = field_of(trial.edit)
        if broken := ill_formed(case):
            traits |= {"ill-formed": True, "breaks": broken[0].name}
            # A tensor that is unsound in itself matters more than which rule happens to notice.
            unsound = {"empty": not_empty, "huge": countable} if broken[0].verdict == "reject" else {}
            return traits | {name: True for name, rule in unsound.items() if rule.check(case)}
        return traits | feature_traits(case)

    def trigger(self, failure: Failure, traits: Traits) -> Traits:
        if "breaks" in traits:
            # One check that is too strict refuses cases that are ill-formed in many ways, always in the same words.
            if "says" in traits:
                return {"ill-formed": True, "says": traits["says"]}
            names = ("breaks",) if failure.kind == "false_reject" else ("breaks", "empty", "huge")
            return {name: traits[name] for name in names if name in traits}
        base, dtype = failure.trial.base, self.op.dtype_of(failure.trial.case)
        if base is None or dtype not in self.bases.dtypes:
            return traits
        simplest = self.bases.rebuild({"dtype": Choice(self.bases.dtypes.index(dtype))}).value
        given = size_traits(simplest) | feature_traits(simplest)
        if len(self.op.dtypes) == 1:
            given["dtype"] = str(dtype)
        trigger = {name: value for name, value in traits.items() if given.get(name) != value}
        if "edit" in trigger and not case_traits(failure.trial.case).items() <= case_traits(base.value).items():
            del trigger["edit"]  # What the edit brought about says it better.
        return trigger


class NearMissSuite(OperatorSuite):
    """Its trials are bases and their edits."""

    _last_edits: tuple[Built[Case] | None, dict[str, Case]] = (None, {})  # A family's pairs share them.

    @abstractmethod
    def edited(self, base: Built[Case] | None, edit: str, case: Case) -> Trial | None:
        """The trial of this case, or None if the suite wouldn't send it."""

    def edits_of(self, base: Case) -> list[Edit]:
        return near_misses(base)

    def rebuilt(self, failure: Failure, recipe: Recipe) -> list[Trial]:
        base, label = self.bases.rebuild(recipe), failure.trial.edit
        if not label:
            return _sent([self.edited(base, "", base.value)])
        edits = self.edits_of(base.value)
        same = self._with_edit(base, label, dict(edits))
        if same and same[0].expected == failure.trial.expected:
            return same
        # A smaller base may lack the edited axis. Another edit of that field may come to the same.
        field = field_of(label)
        others = _sent(self.edited(base, *edit) for edit in edits if field_of(edit[0]) == field)
        alike = [trial for trial in others if trial.expected == failure.trial.expected]
        return sorted(alike, key=lambda trial: len(trial.wire))[:3]

    def simplifications(self, failure: Failure) -> Iterable[Simplification]:
        return [self._fewer_edits]

    def _fewer_edits(self, failure: Failure) -> Iterable[Trial]:
        base, label = failure.trial.base, failure.trial.edit
        if base and label:
            yield from _sent([self.edited(base, "", base.value)])
            yield from self.parts(failure.trial)

    def parts(self, trial: Trial) -> Iterable[Trial]:
        if trial.base and PAIR in trial.edit:
            if self._last_edits[0] is not trial.base:
                self._last_edits = trial.base, dict(near_misses(trial.base.value))
            for part in trial.edit.split(PAIR):
                yield from self._with_edit(trial.base, part, self._last_edits[1])

    def _with_edit(self, base: Built[Case], label: str, edits: dict[str, Case]) -> list[Trial]:
        if label in edits:
            return _sent([self.edited(base, label, edits[label])])
        first, _, second = label.partition(PAIR)
        if first in edits and second in edits:
            return _sent([self.edited(base, *both(base.value, (first, edits[first]), (second, edits[second])))])
        return []


def _sent(trials: Iterable[Trial | None]) -> list[Trial]:
    return [trial for trial in trials if trial]
