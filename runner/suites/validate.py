"""The `validate` suite: an implementation accepts what the contract accepts, and rejects the rest."""

import random
from collections import Counter
from itertools import count

from ...conformance import contracts
from ...conformance.case import Case
from ...conformance.codec import encode
from ...conformance.errors import UsageError
from ...conformance.rules import Rule, first_broken
from ...impl.protocol import Answer, Greeting
from ...impl.session import Session
from ...reports.results import Cell
from ...strategies.families import by_novelty, corners, family
from ...strategies.picker import Built
from ..claims import claimed
from ..settings import Settings, Unit
from ..trial import Failure, Outcome, Trial, breakdown, clipped
from .operator_suite import NearMissSuite, few_ops_bonus

# Bases are drawn this sparingly, since each has hundreds of near-misses.
CASES_PER_BASE = 280


class Validate(NearMissSuite):
    """A trial expects the name of the first rule that its case breaks, or None."""

    name = "validate"
    case_cost = 1
    runs_kernels = has_rare_faults = False

    def __init__(self, unit: Unit, session: Session, settings: Settings) -> None:
        super().__init__(unit, session, settings)
        self._contract = contracts.contract(settings.contract)
        self._steps = self._contract.steps[unit.op]
        self._seen: set[int] = set()
        self._tried: set[str] = set()
        self._refused: set[int] = set()  # The trials of this batch that pass only through --allow-stricter.

    @classmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        contract = contracts.contract(settings.contract)
        ops = [op for op in claimed(greeting) if op in contract.steps] if "validate" in greeting.suites else []
        return {op: few_ops_bonus(ops) * min(2800 + 200 * len(contract.rules(op)), 7000) for op in ops}

    def explore(self) -> None:
        rules = self._contract.rules(self.op.name)
        self.row.rules = {rule.name: 0 for rule in rules if rule.verdict == "reject" and rule.coverable}
        self.row.cells = {dtype.value: Cell() for dtype in self.op.dtypes}
        draws = max(self.unit.cases // CASES_PER_BASE, min(self.unit.cases // 4, 2 * len(self.op.dtypes)), 1)
        rng = random.Random(f"{self.unit.seed}/{self.op.name}/{self.unit.part}")
        for start in count(self.unit.first_index, draws):
            before = self.row.counts.cases
            bases = [self.bases.sample(self.unit.seed, start + index) for index in range(draws)]
            controls = self._controls([*corners(self.bases), *bases] if start == 0 else bases)
            for base in by_novelty([base for base, _ in controls.values()]):
                if self.wants_more(self.row.counts.cases):
                    self._family(base, controls[id(base)][1], rng)
            # With no base accepted, or no new case left, more draws are unlikely to help.
            stuck = not controls or self.row.counts.cases == before
            if not self.wants_more(self.row.counts.cases) or (stuck and start - self.unit.first_index >= 3 * draws):
                return

    def _controls(self, bases: list[Built[Case]]) -> dict[int, tuple[Built[Case], bool]]:
        """The bases whose near-misses are worth sending, by identity, each with whether it was accepted."""
        trials = self._unseen([self.edited(base, "", base.value) for base in bases])
        self._refused.clear()
        outcomes = self.screen(trials)
        for trial, outcome in zip(trials, outcomes, strict=True):
            self._fill_cell(trial.case, [outcome])
        passed = [trial for trial, outcome in zip(trials, outcomes, strict=True) if outcome == "pass"]
        self.row.stricter += sum(id(trial) in self._refused for trial in passed)
        return {id(each.base): (each.base, id(each) not in self._refused) for each in passed if each.base}

    def _family(self, base: Built[Case], accepted: bool, rng: random.Random) -> None:
        near_misses = family(base.value, self._steps, rng, self._tried)
        trials = self._unseen([self._judged(base, *near_miss) for near_miss in near_misses])
        room = max(self.unit.cases - self.row.counts.cases, self.unit.cases // 8)
        if len(trials) > room:
            trials = rng.sample(trials, room)
        self._refused.clear()
        outcomes = self.screen(trials)
        self.row.stricter += sum(id(trial) in self._refused for trial in trials) if self._refused else 0
        self._fill_cell(base.value, outcomes)
        if accepted:  # Or else rejecting everything would cover every rule.
            judged = zip(trials, outcomes, strict=True)
            hits = Counter(each.expected for each, outcome in judged if outcome == "pass" or type(outcome) is Failure)
            for rule in hits.keys() & self.row.rules:
                self.row.rules[rule] += hits[rule]

    def _fill_cell(self, base: Case, outcomes: list[Outcome]) -> None:
        passed, unsupported = outcomes.count("pass"), outcomes.count("unsupported")
        failed = len(outcomes) - passed - unsupported - outcomes.count("skipped")
        self.row.cells[str(self.op.dtype_of(base))] += Cell(passed, failed, unsupported)

    def _unseen(self, trials: list[Trial | None]) -> list[Trial]:
        seen, fresh = self._seen, []
        for trial in trials:
            if trial and (key := hash(trial.wire)) not in seen:
                seen.add(key)
                fresh.append(trial)
        return fresh

    def edited(self, base: Built[Case] | None, edit: str, case: Case) -> Trial | None:
        broken = first_broken(self._steps, case)
        return self._judged(base, edit, case, broken and broken[0])

    def _judged(self, base: Built[Case] | None, edit: str, case: Case, broken: Rule | None) -> Trial | None:
        if broken is None:
            return Trial(case, encode(case), None, base, edit)
        return Trial(case, encode(case), broken.name, base, edit) if broken.verdict == "reject" else None

    def trial_of(self, case: Case) -> Trial:
        trial = self.edited(None, "", case.without_data())
        if trial is None:
            raise UsageError(f"{self._contract.name} gives this {case.op} case no defined verdict")
        return trial

    def examine(self, trials: list[Trial]) -> list[Outcome]:
        answers = self.session.ask("validate", [trial.wire for trial in trials])
        return [
            "pass" if answer.status == ("reject" if trial.expected else "accept") else self._surprise(trial, answer)
            for trial, answer in zip(trials, answers, strict=False)
        ]

    def _surprise(self, trial: Trial, answer: Answer) -> Outcome:
        if answer.status == "unsupported":
            return "unsupported"
        if answer.status == "accept":
            verdict = self._contract.judge(trial.case)
            return Failure(trial, "false_accept", verdict.rule, f"accepted, although {verdict.message}")
        if answer.status != "reject":
            return breakdown(trial, answer)
        if self.settings.allow_stricter:
            self._refused.add(id(trial))
            return "pass"
        said = clipped(answer.message or "")
        message = f"rejected, although {self._contract.name} accepts it" + (f": {said}" if said else "")
        return Failure(trial, "false_reject", None, message, said)
