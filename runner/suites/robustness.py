"""The `robustness` suite: no ill-formed or undefined case makes an implementation crash or hang."""

import random
import re
from collections import defaultdict
from functools import cached_property
from itertools import chain, count, zip_longest

from ...conformance.case import Case
from ...conformance.codec import encode
from ...conformance.contracts import contract, ill_formed
from ...conformance.rules import Steps, each_rule
from ...conformance.traits import Traits
from ...impl.protocol import FATAL, Answer, Greeting
from ...impl.session import Session
from ...strategies.data import fill, fill_like, zeroed
from ...strategies.edits import Edit
from ...strategies.families import by_novelty, corners, family
from ...strategies.ops import STRATEGIES
from ...strategies.picker import Built
from ...strategies.sampling import Bases, generator
from ..claims import claimed, executed, executed_dtypes, executed_limits, in_scope
from ..settings import Settings, Unit
from ..trial import Failure, Outcome, Trial, breakdown, clipped
from .handing_over import ControlTriage
from .operator_suite import NearMissSuite, few_ops_bonus

# A case is executed only if every tensor and integer param is this small, since running out of memory or time on a
# huge one is no fault.
MAX_ELEMENTS, MAX_PARAM = 20_000, 256
CASES_PER_FAMILY = 30
ANY_DATA = "operands.data"
# As glibc, musl, macOS and Rust print it.
_FAILED_ASSERTION = re.compile(r"\b[Aa]ssertion (?:`.*failed|failed: ).*")


class Robustness(NearMissSuite):
    """
    A trial expects the name of the first rule that its case breaks, or None for a well-formed one.

    What an implementation's validator rejects isn't executed, as it never would be.
    """

    name = "robustness"
    dry_rounds = 2

    def __init__(self, unit: Unit, session: Session, settings: Settings) -> None:
        super().__init__(unit, session, settings)
        self._validates = "validate" in session.greeting.suites
        self._executes = unit.op in executed(session.greeting)
        if self._executes:
            self.triage = ControlTriage(self)

    @classmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        ops = claimed(greeting) if "validate" in greeting.suites else executed(greeting)
        ops = [op for op in ops if op in contract(settings.contract).steps]
        return {op: few_ops_bonus(ops) * (300 if _undefined_rules(op, settings) else 90) for op in ops}

    @cached_property
    def _steps(self) -> Steps:
        """The well-formedness rules presume the operator's own contract, which another may relax."""
        chosen = contract(self.settings.contract).steps[self.op.name]
        return chosen + (self.op.contract if chosen != self.op.contract else ()) + self.op.well_formed

    @cached_property
    def bases(self) -> Bases:
        greeting, op = self.session.greeting, self.op.name
        if self._validates:
            return Bases(op, self.op.dtypes)
        return Bases(op, executed_dtypes(greeting, op) or self.op.dtypes, executed_limits(greeting, op))

    def explore(self) -> None:
        if self._validates and not self.unit.deep:
            self.row.rules = dict.fromkeys(_undefined_rules(self.op.name, self.settings), 0)
        rng = random.Random(f"{self.unit.seed}/{self.op.name}/{self.unit.part}/robustness")
        draws = max(1, min(self.unit.cases // 8, 24))
        for start in count(self.unit.first_index, draws):
            before = self.row.counts.cases
            bases = [self.bases.sample(self.unit.seed, start + index) for index in range(draws)]
            if start == 0 and self.row.rules and not self.unit.deep:
                bases += corners(self.bases)
            controls = [trial for base in bases if (trial := self.edited(base, "", base.value))]
            outcomes = self.screen(controls)
            passed = (each.base for each, outcome in zip(controls, outcomes, strict=True) if outcome == "pass")
            sound = [base for base in passed if base]
            for base in by_novelty(sound):
                if self.wants_more(self.row.counts.cases):
                    self._family(base, rng)
            # Of every base, since few get a family, and such a crash may need one dtype.
            spoilt = (self.edited(base, *edit) for base in sound for edit in self._data_edits(base.value))
            self.screen([trial for trial in spoilt if trial])
            if not self.wants_more(self.row.counts.cases + self.row.skipped) or self.row.counts.cases == before:
                return

    def _family(self, base: Built[Case], rng: random.Random) -> None:
        """The rules take turns, undefined ones first, so that a few cases break as many as they can."""
        by_rule = defaultdict(list)
        for label, case, rule in family(base.value, self._steps, rng, set()):
            if rule and (self._validates or _is_small(case)):
                by_rule[rule.verdict != "undefined", rule.name].append((label, case))
        groups = [rng.sample(edits, min(len(edits), 4)) for edits in by_rule.values()]
        order = sorted(zip(by_rule, groups, strict=True), key=lambda each: (each[0][0], rng.random()))
        turns = (edit for edit in chain(*zip_longest(*(group for _, group in order))) if edit)
        edits = [edit for edit, _ in zip(turns, range(min(CASES_PER_FAMILY, self.unit.cases)), strict=False)]
        trials = [trial for edit in edits if (trial := self.edited(base, *edit))]
        for trial, outcome in zip(trials, self.screen(trials), strict=True):
            if trial.expected in self.row.rules and outcome != "unsupported":
                self.row.rules[trial.expected] += 1

    def _data_edits(self, base: Case) -> list[Edit]:
        """Values outside the op's domain, such as a divisor of zero, in a case that is otherwise sound."""
        if not (self._executes and _is_small(base)) or STRATEGIES[base.op].data is fill:
            return []
        arbitrary = fill(base, generator(0, base.op, 0), "ties")
        return [(f"{ANY_DATA} zero", zeroed(base)), (f"{ANY_DATA} arbitrary", arbitrary)]

    def edits_of(self, base: Case) -> list[Edit]:
        return super().edits_of(base) + self._data_edits(base)

    def edited(self, base: Built[Case] | None, edit: str, case: Case) -> Trial | None:
        verdict = contract(self.settings.contract).judge(case)
        broken = ill_formed(case)
        rule = verdict.rule or (broken[0].name if broken else ANY_DATA if edit.startswith(ANY_DATA) else None)
        if rule == "release.expressible":
            return None
        if self._executes and _is_small(case) and any(tensor.data is None for tensor in case.operands):
            case = self._filled(case, base) if broken else _with_data(case)
        return Trial(case, encode(case), rule, base, edit)

    def _filled(self, case: Case, base: Built[Case] | None) -> Case:
        """With its base's values, so that a crash is due to the edit, and not to data outside the op's domain."""
        mild = fill(case, generator(0, case.op, 0), "signs")
        return fill_like(mild, _with_data(base.value)) if base and _is_small(base.value) else mild

    def trial_of(self, case: Case) -> Trial:
        return self.edited(None, "", case.without_answers()) or Trial(case, encode(case.without_answers()), None)

    def examine(self, trials: list[Trial]) -> list[Outcome]:
        verdicts: list[Answer | None] = [None] * len(trials)
        if self._validates:
            verdicts = [*self.session.ask("validate", [encode(trial.case.without_data()) for trial in trials])]
        due = [
            index
            for index, verdict in enumerate(verdicts)
            if self._executes and (verdict is None or verdict.status == "accept") and _is_small(trials[index].case)
        ]
        results = dict(
            zip(due, self.session.ask("execute", [trials[i].wire for i in due]) if due else (), strict=False)
        )
        outcomes: list[Outcome] = []
        for index, verdict in enumerate(verdicts):
            answer = results.get(index) or verdict
            outcomes.append(self._judge(trials[index], answer, accepted=bool(verdict and index in results)))
            if answer and answer.status in FATAL:
                break
        return outcomes

    def trigger(self, failure: Failure, traits: Traits) -> Traits:
        """One assertion is one fault, however many rules lead to it. An undefined rule names its own place."""
        asserted = failure.kind == "crash" and failure.said
        if asserted and failure.trial.expected not in _undefined_rules(self.op.name, self.settings):
            return {"says": traits["says"]}
        if failure.trial.expected == ANY_DATA:  # Its size only gave the values their chance.
            return {name: traits[name] for name in ("dtype", "edit") if name in traits}
        return super().trigger(failure, {name: each for name, each in traits.items() if name != "says" or not asserted})

    def _judge(self, trial: Trial, answer: Answer | None, accepted: bool) -> Outcome:
        if answer is None:
            return "unsupported"
        if answer.status in FATAL:
            return _with_assertion(breakdown(trial, answer))
        failed = accepted and trial.expected is None and answer.status != "ok"
        if failed and (answer.status != "unsupported" or in_scope(self.session.greeting, trial.case)):
            said = clipped(answer.message or answer.status)
            return Failure(
                trial, "accepted_not_run", None, f"it accepts this well-formed case, but can't run it: {said}", said
            )
        return "unsupported" if answer.status == "unsupported" and not accepted else "pass"


def _with_data(case: Case) -> Case:
    return STRATEGIES[case.op].data(case, generator(0, case.op, 0), "ties")


def _with_assertion(failure: Failure) -> Failure:
    if failure.kind == "crash" and (found := _FAILED_ASSERTION.search(failure.log)):
        failure.said = found[0]
        failure.message += f": {found[0]}"
    return failure


def _undefined_rules(op: str, settings: Settings) -> list[str]:
    rules = each_rule(contract(settings.contract).steps[op])
    return [r.name for r in rules if r.verdict == "undefined" and r.coverable and r.name != "release.expressible"]


def _is_small(case: Case) -> bool:
    def small(value: object) -> bool:
        return all(map(small, value)) if isinstance(value, tuple) else type(value) is not int or abs(value) <= MAX_PARAM

    sizes = (max(tensor.size, *tensor.shape) for tensor in case.tensors)
    return all(size <= MAX_ELEMENTS for size in sizes) and all(small(value) for _, value in case.params.items())
