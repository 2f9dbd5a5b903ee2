"""The `validate` and `execute` suites on a model's layers and their neighbours, in place of generated cases."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from msgspec import structs
from numpy.random import Generator

from ...conformance.case import Case
from ...conformance.codec import encode
from ...conformance.contracts import ill_formed
from ...conformance.traits import Traits
from ...impl.models import Layer
from ...impl.protocol import Greeting
from ...reports.results import Finding, Row
from ...strategies.dials import dials, neighbour, smaller
from ...strategies.ops import STRATEGIES
from ...strategies.sampling import generator
from ...strategies.siblings import bounded
from ..models import in_declared_layout, label_of, why_not_executed, why_not_validated
from ..settings import Settings
from ..suite import Simplification
from ..trial import Failure, Outcome, Trial
from .execute import Execute
from .operator_suite import OperatorSuite
from .validate import Validate

# A layer's even turns are the layer itself, and its odd turns are neighbours.
TURNS = 8
# The real quantization stays, so patterns near the zero point come early: uniform data often saturates the output.
PATTERNS = ("uniform", "wide", "ties", "sparse", "positive", "negative", "signs", "clustered", "large", "tiny")


class OnLayers(OperatorSuite):
    """An op's layers take turns, so that a run that is cut short has tried as many as it could."""

    has_rare_faults = False
    _failures: list[tuple[str, str, str | None, Traits]]  # A layer's label, and a kind, rule and traits.

    @classmethod
    @abstractmethod
    def takes(cls, case: Case, greeting: Greeting, settings: Settings) -> bool: ...

    @abstractmethod
    def layer_trial(self, case: Case, rng: Generator, turn: int, about: dict[str, str]) -> Trial:
        """`about` goes to a generated file as the case's meta, and not to the implementation."""

    @abstractmethod
    def like(self, old: Trial, case: Case) -> list[Trial]:
        """The trial of a case that shrinking has made."""

    def screen_one(self, trial: Trial) -> Outcome:
        return self.screen([trial])[0]

    @classmethod
    def groups(cls, greeting: Greeting, settings: Settings) -> dict[str, list[list[Layer]]]:
        assert settings.model
        by_op = defaultdict(list)
        for group in settings.model.distinct() if cls.name in greeting.suites else ():
            if cls.takes(group[0].case, greeting, settings):
                by_op[group[0].case.op].append(group)
        return by_op

    @classmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        return {op: TURNS * len(groups) for op, groups in cls.groups(greeting, settings).items()}

    @classmethod
    def fewest_cases(cls, default_cases: int) -> int:
        return default_cases // TURNS

    @classmethod
    def largest_unit(cls, default_cases: int) -> int:
        return 4 * TURNS

    @classmethod
    def idle_rows(cls, greeting: Greeting, settings: Settings) -> list[Row]:
        return []

    def explore(self) -> None:
        unit, greeting, self._failures = self.unit, self.session.greeting, []
        groups, done = self.groups(greeting, self.settings)[unit.op], 0
        while self.wants_more(done):
            turn, place = divmod(index := unit.part * unit.cases + done, len(groups))
            case, label, rng = groups[place][0].case, label_of(groups[place]), generator(unit.seed, unit.op, index)
            about = {"layer": label}
            if not ill_formed(case):
                case = in_declared_layout(case, greeting)
                if turn % 2 and (near := neighbour(case, rng)) and self.takes(near[1], greeting, self.settings):
                    about["neighbour"], case = near
            outcome = self.screen_one(self.layer_trial(case, rng, turn, about))
            if isinstance(outcome, Failure):
                self.triage.settle()  # At once, since a layer's trial is too large to keep.
                label = f"a neighbour of {label}" if "neighbour" in about else label
                self._failures.append((label, outcome.kind, outcome.rule, outcome.traits or {}))
            elif outcome != "pass" and not turn:
                why = "the implementation declines it" if outcome == "unsupported" else "it would crash or hang again"
                self.row.left_out += [(each.label, f"{why} ({self.name})") for each in groups[place]]
            done += 1
        for group in groups[unit.part * unit.cases + done : (unit.part + 1) * unit.cases]:
            self.row.left_out += [(each.label, f"the run ended before it ({self.name})") for each in group]

    def run(self) -> tuple[Row, list[Finding]]:
        row, findings = super().run()
        unexplained = [each for each in self._failures if not any(f.fault.explains(*each[1:]) for f in findings)]
        for finding in findings:
            # Shrinking may bring a trait that the layer lacks, and a flaky fault explains nothing.
            failures = [each for each in self._failures if finding.fault.explains(*each[1:])]
            failures = failures or [each for each in unexplained or self._failures if each[1] == finding.kind]
            finding.layers = sorted({label for label, *_ in failures})
        return row, findings

    def simplifications(self, failure: Failure) -> Iterable[Simplification]:
        case = failure.trial.case
        if not ill_formed(case):
            # Twice, since what an axis must keep often depends on the others.
            yield from [partial(self._turned_down, dial.name) for dial in dials(case)] * 2
            yield self._without_bias
        yield from super().simplifications(failure)

    def _turned_down(self, name: str, failure: Failure) -> Iterable[Trial]:
        trial, worst = failure.trial, failure.mismatch.position if failure.mismatch else ()
        for dial in (each for each in dials(trial.case) if each.name == name):
            for case in smaller(trial.case, dial, worst):
                yield from self.like(trial, case)

    def _without_bias(self, failure: Failure) -> list[Trial]:
        case = failure.trial.case
        if not case.params.get("bias_enabled"):
            return []
        plain = structs.replace(case, constants={"weight": case.constants["weight"]}).with_params(bias_enabled=False)
        return self.like(failure.trial, plain)


class ExecuteLayers(OnLayers, Execute):
    @classmethod
    def takes(cls, case: Case, greeting: Greeting, settings: Settings) -> bool:
        return not why_not_executed(case, greeting)

    def layer_trial(self, case: Case, rng: Generator, turn: int, about: dict[str, str]) -> Trial:
        pattern = PATTERNS[turn // 2 % len(PATTERNS)]
        filled = STRATEGIES[case.op].data(case.without_data(), rng, pattern)
        for slot, tensor in zip(case.slots(), case.tensors, strict=True):
            if tensor.data is not None:
                filled = slot.put(filled, tensor)
        each = bounded(filled, self._accuracy, pattern)
        each.case = structs.replace(filled, meta=about)
        return Trial(filled, encode(filled), each)

    def screen_one(self, trial: Trial) -> Outcome:
        return self.screen_families([[trial]])[0][0]

    def like(self, old: Trial, case: Case) -> list[Trial]:
        return self._like(old, case, None)


class ValidateLayers(OnLayers, Validate):
    @classmethod
    def takes(cls, case: Case, greeting: Greeting, settings: Settings) -> bool:
        return not why_not_validated(case, greeting, settings.contract)

    def layer_trial(self, case: Case, rng: Generator, turn: int, about: dict[str, str]) -> Trial:
        trial = self.trial_of(case)
        return structs.replace(trial, case=structs.replace(trial.case, meta=about))

    def like(self, old: Trial, case: Case) -> list[Trial]:
        return [self.trial_of(case)]
