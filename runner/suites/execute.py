"""The `execute` suite: every element of every result lies in the interval that the golden kernel allows."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import count
from math import prod

import numpy as np

from ...conformance.case import Case, Slot
from ...conformance.codec import encode
from ...conformance.compare import Comparison
from ...conformance.contracts import ill_formed
from ...conformance.dtypes import FLOATS, Array
from ...conformance.errors import UsageError
from ...conformance.ops import OPERATORS
from ...conformance.traits import SIZE_TRAITS, Traits, data_traits, extremes_in, kernel_enums, mode_traits
from ...impl.protocol import Answer, Greeting
from ...impl.session import Session
from ...reports.results import Row
from ...strategies.ops import STRATEGIES
from ...strategies.picker import Built, Recipe
from ...strategies.sampling import Bases, generator
from ...strategies.siblings import EXTREME, USUAL, Sibling, bounded, patterns_for, sibling
from ...strategies.simplify import SIMPLER_DATA, carried, simpler_quantizations, with_simpler_data
from ..answers import compared, differ, variants
from ..cells import blank_row, tally
from ..claims import claimed, executed, executed_dtypes, executed_limits, promises
from ..settings import Settings, Unit
from ..suite import Simplification
from ..trial import Failure, Outcome, Trial, breakdown, clipped
from .operator_suite import OperatorSuite, few_ops_bonus

SIBLINGS = 5
BASES_PER_BATCH = 16
REPEAT_EVERY = 31
# An implementation that declines this many bases of a dtype, and has run none, is offered that dtype less often.
PATIENCE = 4
# Whether a small error passes its bound is largely chance, so these don't tell one imprecise kernel from another.
CHANCE_TRAITS = (*SIZE_TRAITS, "negative", "zero-point", "scales-differ", "magnitude", "saturation")


class Execute(OperatorSuite):
    """A trial expects a `Sibling`, which holds the allowed intervals."""

    name = "execute"
    dry_rounds = 1
    has_rare_forms = True

    def __init__(self, unit: Unit, session: Session, settings: Settings) -> None:
        super().__init__(unit, session, settings)
        self.row = blank_row(self.op)
        self._accuracy = session.greeting.accuracy
        self._passes: dict[int, Comparison] = {}  # Of this batch's trials, by identity.

    @classmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        ops = executed(greeting)
        return {op: few_ops_bonus(ops) * _share_of(op) for op in ops}

    @classmethod
    def cost_of(cls, unit: Unit) -> int:
        """An op of many constants is slow to bound and to shrink, and a naive norm is quadratic in its length."""
        op = OPERATORS[unit.op]
        return unit.cases * cls.case_cost * (8 if "long-reduction" in op.features else 1 + len(op.constants) // 2)

    @classmethod
    def idle_rows(cls, greeting: Greeting, settings: Settings) -> list[Row]:
        idle = [OPERATORS[op] for op in claimed(greeting) if op not in executed(greeting)]
        return [blank_row(op) if op.kernel else Row(cls.name, op.name, note="validate-only") for op in idle]

    @cached_property
    def bases(self) -> Bases:
        greeting, op = self.session.greeting, self.op.name
        return Bases(op, executed_dtypes(greeting, op) or self.op.dtypes, executed_limits(greeting, op))

    def explore(self) -> None:
        """Declined cases don't count toward the unit's size, so the effort goes to what the implementation runs."""
        counts, dtypes = self.row.counts, len(self.bases.dtypes)
        declined, ran = Counter[int](), Counter[int]()
        indexes = (
            index
            for index in count(self.unit.first_index)
            if ran[index % dtypes] or declined[index % dtypes] < PATIENCE or index // dtypes % 8 == 0
        )
        # Most rare faults need a rare base, so a deep round gives each base one sibling.
        siblings = 1 if self.unit.deep else min(SIBLINGS, 1 + self.unit.cases // (4 * dtypes))
        per_batch, drawn = BASES_PER_BATCH * (2 if self.unit.deep else 1), 0
        while self.wants_more(done := counts.cases - counts.unsupported + self.row.skipped):
            if drawn * siblings > self.unit.cases * (4 if done else 1) + 100 or (drawn and self.out_of_time):
                return
            wanted = min(per_batch, -((done - self.unit.cases) // siblings))
            batch = [next(indexes) for _ in range(wanted)]
            drawn += wanted
            rng = generator(self.unit.seed, self.op.name, batch[0])
            families = [
                self._family(base, index, 1 if declined[index % dtypes] > 4 * ran[index % dtypes] else siblings, rng)
                for index, base in zip(batch, self.bases.samples(self.unit.seed, batch), strict=True)
            ]
            for index, outcomes in zip(batch, self.screen_families(families), strict=True):
                (declined if outcomes[:1] == ["unsupported"] else ran)[index % dtypes] += 1

    def _family(self, base: Built[Case], index: int, size: int, rng: np.random.Generator) -> list[Trial]:
        if not self._is_declared(base.value):
            return []
        trials: dict[bytes, Trial] = {}  # Some ops have no data to vary.
        turns = range(index * SIBLINGS, index * SIBLINGS + size)
        mix = EXTREME if self.unit.deep else USUAL
        patterns = patterns_for(base.value, turns, self.session.greeting.non_finite, mix)
        for turn, pattern in enumerate(patterns, turns.start):
            each = sibling(base.value, rng, pattern, self._accuracy, base.picker.fits_outputs, mix)
            wire = encode(each.case)
            trials[wire] = Trial(each.case, wire, each, base, repeat=turn % REPEAT_EVERY == 0)
        return list(trials.values())

    def _is_declared(self, case: Case) -> bool:
        """The picker keeps to the declared ranks where the op leaves it a choice."""
        return self.op.subject.get(case).rank in self.bases.limits.ranks

    def screen_families(self, families: list[list[Trial]]) -> list[list[Outcome]]:
        """Screen trials in groups that differ only in data and output quantization, and count their coverage."""
        self._passes.clear()
        outcomes = iter(self.screen([trial for family in families for trial in family]))
        results: list[list[Outcome]] = [[next(outcomes) for _ in family] for family in families]
        for family, result in zip(families, results, strict=True):
            tally(self.row, family, result, [self._passes.get(id(trial)) for trial in family])
            for trial, outcome in zip(family, result, strict=True):
                if outcome == "pass":
                    trial.expected.allowed = []  # Triage keeps the trial as evidence, and these arrays are its bulk.
        return results

    def trial_of(self, case: Case) -> Trial:
        if broken := ill_formed(case):
            raise UsageError(f"this {case.op} case can't be executed: {broken[1]}")
        if any(tensor.data is None for tensor in case.operands):
            case = STRATEGIES[case.op].data(case, generator(self.unit.seed, case.op, 0), "uniform")
        each = bounded(case.without_answers(), self._accuracy)
        return Trial(each.case, encode(each.case), each)

    def examine(self, trials: list[Trial]) -> list[Outcome]:
        wires = [trial.wire for trial in trials for _ in range(1 + trial.repeat)]
        answers = iter(self.session.ask("execute", wires))
        outcomes: list[Outcome] = []
        for trial, answer in zip(trials, answers, strict=False):
            outcome = self.judge(trial, answer)
            if trial.repeat and (again := next(answers, None)):
                second = self.judge(trial, again)
                if isinstance(second, Failure) and (second.ended_child or not isinstance(outcome, Failure)):
                    outcome = second
                elif outcome == second == "pass" and differ(trial.expected.allowed, answer, again):
                    outcome = Failure(trial, "unstable", None, "the same case gave two different results")
            outcomes.append(outcome)
        return outcomes

    def judge(self, trial: Trial, answer: Answer) -> Outcome:
        if answer.status == "ok":
            for each in variants(answer):
                comparison = compared(trial, each)
                if isinstance(comparison, Failure):
                    return comparison
                if mismatch := comparison.mismatch:
                    rule = f"{mismatch.rule}@{clipped(each.variant)}" if each.variant else mismatch.rule
                    return Failure(trial, "wrong_result", rule, mismatch.message, mismatch=mismatch)
                self._passes[id(trial)] = comparison
            return "pass"
        said = clipped(answer.message or "")
        if answer.status == "reject":
            if self.settings.allow_stricter:
                return "unsupported"
            return Failure(trial, "false_reject", None, f"rejected a well-formed case: {said or 'no reason'}", said)
        if answer.status != "unsupported":
            return breakdown(trial, answer)
        if not promises(self.session.greeting, trial.case):
            return "unsupported"
        return Failure(
            trial, "declined", None, f"declined a dtype and layout that it declares: {said or 'no reason'}", said
        )

    def traits(self, trial: Trial) -> Traits:
        return super().traits(trial) | data_traits(trial.case)

    def trigger(self, failure: Failure, traits: Traits) -> Traits:
        trigger = super().trigger(failure, traits)
        if causes := extremes_in(trigger):
            # Whatever else the case has only gave the extreme values their chance. Enums pick the kernel, though.
            enums = kernel_enums(self.op.name)
            if "inf" in causes:  # Which has the greatest magnitude and saturation.
                causes = [name for name in causes if name not in ("magnitude", "saturation")]
            if len(causes) > 1 and "fine-output" in causes:  # Which simple data needs in order to saturate.
                causes.remove("fine-output")
            return {name: trigger[name] for name in ("dtype", "says", "slight", *enums, *causes) if name in trigger}
        return {name: value for name, value in trigger.items() if not (failure.slight and name in CHANCE_TRAITS)}

    def rebuilt(self, failure: Failure, recipe: Recipe) -> Iterable[Trial]:
        base, old = self.bases.rebuild(recipe), failure.trial
        if not self._is_declared(base.value):
            return
        worst = failure.mismatch.position if failure.mismatch else ()
        fit, zoom = base.picker.fits_outputs, old.expected.zoom
        case = carried(old.case, base.value, worst)
        yield from self._like(old, case, base)
        if fit and [y.dtype for y in case.outputs] == [y.dtype for y in old.case.outputs]:
            kept = [was.shaped(y.shape) for was, y in zip(old.case.outputs, case.outputs, strict=True)]
            if not any(y.per_axis for y in (*kept, *case.outputs)):
                yield from self._like(old, case.with_outputs(kept), base)
        if fit:
            yield from self._like(old, case, base, zoom or 1)
        # Another mode may need other values in order to show the same fault.
        for turn, pattern in enumerate(
            [old.expected.pattern or "uniform"] + ["uniform"] * 3 * (mode_traits(case) != mode_traits(old.case))
        ):
            fresh = STRATEGIES[case.op].data(base.value, generator(0, case.op, turn), pattern)
            yield from self._like(old, fresh, base, (zoom or 1) if fit else None)

    def _like(self, old: Trial, case: Case, base: Built[Case] | None, zoom: float | None = None) -> list[Trial]:
        """The trial of a case that shrinking has made from the old one, unless its data is out of domain."""
        if ill_formed(case) or not (self.session.greeting.non_finite or is_finite(case)):
            return []
        each = bounded(case, self._accuracy, zoom=zoom)
        expected = Sibling(each.case, each.allowed, old.expected.pattern, old.expected.zoom)
        return [Trial(each.case, encode(each.case), expected, base, repeat=old.repeat)]

    def simplifications(self, failure: Failure) -> Iterable[Simplification]:
        case = failure.trial.case
        for slot, tensor in zip(case.slots(), case.tensors, strict=True):
            if tensor.data is not None:
                yield from (partial(self._simpler_data, slot, change) for change in SIMPLER_DATA)
        if failure.trial.base and failure.trial.base.picker.fits_outputs:
            yield self._simpler_output

    def _simpler_data(self, slot: Slot, change: Callable[[Array], Array], failure: Failure) -> list[Trial]:
        trial = failure.trial
        tensor = with_simpler_data(slot.get(trial.case), change)
        return self._like(trial, slot.put(trial.case, tensor), trial.base) if tensor else []

    def _simpler_output(self, failure: Failure) -> Iterable[Trial]:
        trial, (first, *rest) = failure.trial, failure.trial.case.outputs
        for output in simpler_quantizations(first, trial.case.tensors[0]):
            yield from self._like(trial, trial.case.with_outputs([output, *rest]), trial.base)


def _share_of(op: str) -> int:
    """More dtypes, features and modes need more cases, and a fault may hinge on a combination of modes."""
    record = OPERATORS[op]
    dtypes = len(record.dtypes)
    kernels = prod(len(record.runnable.get(name, values)) for name, values in record.modes.items())
    variety = len(record.features) + sum(len(values) - 1 for values in record.modes.values()) + kernels - 1
    return max(min(dtypes * (50 + 9 * variety), 1800), 16 * max(dtypes, 3) * kernels, 500)


def is_finite(case: Case) -> bool:
    return all(np.isfinite(x.stored.astype(np.float32)).all() for x in case.operands if x.dtype in FLOATS)
