"""Making one failure small, and finding out which modes it needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..conformance.traits import Traits, dtype_class
from ..strategies.picker import Choice, Recipe, simpler_values
from .trial import Failure, Outcome, Trial

if TYPE_CHECKING:
    from .suite import Suite

# Budgets are counts, not seconds, so that a seed gives the same findings on any machine.
MAX_CALLS = 600
MAX_DEATHS = {"timeout": 24, "memory": 12, "flood": 24}
DEFAULT_DEATHS = 80
ROUNDS = 4


class Shrinker:
    def __init__(self, suite: Suite, failure: Failure, is_new: Callable[[Failure], bool]) -> None:
        """`is_new` keeps the failure from slipping into a fault that is already known, which would hide it."""
        self.suite, self.best, self._is_new = suite, failure, is_new
        self._answers: dict[bytes, Outcome] = {failure.trial.wire: failure}
        self._deaths = 0

    @property
    def spent(self) -> bool:
        return len(self._answers) > MAX_CALLS or self._deaths >= MAX_DEATHS.get(
            self.best.rule or self.best.kind, DEFAULT_DEATHS
        )

    def shrink(self) -> Failure:
        for _ in range(ROUNDS):
            before = self.best.trial.wire
            self._shrink_recipe()
            for step in self.suite.simplifications(self.best):
                self._adopt(step(self.best))
            if self.best.trial.wire == before:
                break
        return self.best

    def _shrink_recipe(self) -> None:
        if self.best.trial.base is None:
            return
        modes = {name: choice for name, choice in self._recipe.items() if choice.is_mode}
        if any(next(simpler_values(choice), None) is not None for choice in self._recipe.values()):
            _ = self._try({}) or self._try(modes)
        # Sizes go first: they make the other calls cheap, and a mode is easier to leave once the case is small.
        for name in sorted(self._recipe, key=lambda name: name in modes):
            while name in self._recipe and any(
                self._try({**self._recipe, name: Choice(value)}) for value in simpler_values(self._recipe[name])
            ):
                pass

    @property
    def _recipe(self) -> Recipe:
        assert self.best.trial.base
        return self.best.trial.base.recipe

    def _try(self, recipe: Recipe) -> bool:
        if self.spent:
            return False
        trials = self.suite.rebuilt(self.best, recipe)
        return self._adopt(
            trial for trial in trials if trial.base and _values(trial.base.recipe) != _values(self._recipe)
        )

    def _adopt(self, trials: Iterable[Trial]) -> bool:
        for trial in trials:
            if self.spent:
                break
            outcome = self._outcome(trial)
            if isinstance(outcome, Failure) and self._is_alike(outcome) and self._is_new(outcome):
                self.best = outcome
                return True
        return False

    def _outcome(self, trial: Trial) -> Outcome:
        """Each case is asked once, or a flaky implementation would lead the search in circles."""
        outcome = self._answers.get(trial.wire)
        if outcome is None:
            outcome = self._answers[trial.wire] = self.suite.examine([trial])[0]
            self._deaths += isinstance(outcome, Failure) and outcome.ended_child
        return outcome.of(trial) if isinstance(outcome, Failure) else outcome

    def _is_alike(self, failure: Failure) -> bool:
        return failure.is_like(self.best) and (self.best.slight or not failure.slight)

    def mode_scopes(self, modes: dict[str, str], traits_of: Callable[[Trial], Traits]) -> dict[str, set[str]]:
        """For each mode that matters, the values in which the shrunk case fails. The others are left out."""
        failing = {name: {value} for name, value in modes.items()}
        passing: dict[str, set[str]] = defaultdict(set)
        if self.best.trial.base is None:
            return failing
        varied = set()
        self._deaths = 0
        for name, choice in self._recipe.items():
            for value in sorted(set(choice.among) - {choice.value}) if choice.is_mode else ():
                trials = list(self.suite.rebuilt(self.best, {**self._recipe, name: Choice(value)}))
                traits = traits_of(trials[0]) if trials else {}
                changed = {key: str(traits[key]) for key in modes if traits.get(key, modes[key]) != modes[key]}
                verdict = self._fails_in(trials) if changed else None
                varied |= changed.keys()
                for key, other in changed.items() if verdict is not None else ():
                    (failing if verdict else passing)[key].add(other)
        scopes = {name: _scope(name, modes[name], failing[name], passing[name]) for name in varied}
        return {name: scope for name, scope in scopes.items() if scope} | {
            name: failing[name] for name in modes.keys() & {"dtype"} - varied
        }

    def _fails_in(self, trials: list[Trial]) -> bool | None:
        """None if the implementation declines them all."""
        passed = False
        for trial in trials:
            outcome = self._outcome(trial)
            if isinstance(outcome, Failure) and outcome.is_like(self.best):
                return True
            passed |= outcome != "unsupported"
        return False if passed else None


def _values(recipe: Recipe) -> dict[str, object]:
    return {name: choice.value for name, choice in recipe.items()}


def _scope(name: str, own: str, failing: set[str], passing: set[str]) -> set[str] | None:
    """A few failing values may each have a bug of their own. Most of them failing is one bug."""
    passing = passing - failing
    if len(failing) > max(1, 2 * len(passing)):
        return failing if passing else None
    return {value for value in failing if dtype_class(value) == dtype_class(own)} if name == "dtype" else {own}
