"""
From a unit's failures to its findings: one for each fault.

A failure that no fault so far explains is confirmed alone in a fresh process, and shrunk. The traits that survive
shrinking are the new fault's trigger, and explain every other failure that has them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, combinations
from typing import TYPE_CHECKING

import msgspec

from ..conformance.traits import Traits
from ..reports.fault import Fault, demands, entry_for, term
from ..reports.mermaid import mermaid
from ..reports.results import Finding
from .rarity import Rarity
from .shrink import Shrinker
from .trial import Failure, Outcome, Trial, gist
from .variants import joined, may_join

if TYPE_CHECKING:
    from .suite import Suite

# After this many cases have ended the child through one fault, others with its trigger aren't sent.
DEATHS_TO_DETER = {"timeout": 2, "memory": 2, "flood": 2, "malformed": 12, "crash": 12}
# After this many deaths by flaky faults, which can't be steered around, the unit ends.
FLAKY_DEATHS = {"timeout": 3, "crash": 100, "error": 12}
# How often a failure must repeat in order not to be flaky.
REPEATS = {"timeout": 2, "memory": 2, "flood": 2}
DEFAULT_REPEATS = 10
MAX_SHRINKS = 40
# This many of a unit's outcomes are kept, to tell whether two faults are one.
EVIDENCE = 1500
EVIDENCE_BYTES = 1 << 20  # Of one of them. Only a model's layers are larger.
# Text traits that aren't modes.
LABELS = ("breaks", "edit", "says")


class Triage:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        place = (suite.name, suite.unit.op)
        self._known = [fault for fault in suite.settings.known if (fault.suite, fault.op) == place]
        self._found: dict[Fault, Finding] = {}
        self._pending: list[Failure] = []
        self._evidence: list[tuple[Trial, Outcome]] = []
        self._rarity = Rarity(suite)
        self._shrinks = 0
        self.discoveries = 0  # How many failures have shown a new fault.
        self.deters: list[Fault] = []
        self.exhausted = False

    @property
    def findings(self) -> list[Finding]:
        return self._rarity.judged(list(self._found.values()), self.deters)

    @property
    def has_faults(self) -> bool:
        """Of this suite and op, in the baseline or found."""
        return bool(self._known or self._found)

    def take(self, trials: list[Trial], outcomes: list[Outcome]) -> None:
        """A failure that ended the child is settled now, so that its like can be avoided. Others wait for `settle`."""
        if len(self._evidence) < EVIDENCE:
            judged = (each for each in zip(trials, outcomes, strict=False) if each[1] != "unsupported")
            self._evidence += [each for each in judged if len(each[0].wire) <= EVIDENCE_BYTES]
        failures = [outcome for outcome in outcomes if type(outcome) is Failure]
        self._pending += failures
        if failures and failures[-1].ended_child:
            fault = self._settle_last()
            deaths = self._found[fault].count
            if fault.flaky or "unshrunk" in fault.when:
                self.exhausted |= deaths >= FLAKY_DEATHS.get(fault.kind, FLAKY_DEATHS["crash"])
            elif self._is_worth_avoiding(fault, deaths):
                self.deters.append(fault)
            if self.exhausted:
                self.deters.append(Fault(fault.suite, fault.op, fault.kind))

    def _is_worth_avoiding(self, fault: Fault, deaths: int) -> bool:
        """Not while most cases with its trigger survive, since other faults may lie among those."""
        limit = DEATHS_TO_DETER.get(fault.rule or fault.kind)  # None if the fault is a wrong answer before the death.
        if not limit or deaths % limit:
            return False
        if "says" in demands(fault.when):
            return False  # What a case would say isn't known until it is sent.
        if fault.kind != "crash" or fault.rule or deaths >= 4 * limit:
            return True
        survivors = (
            trial for trial, outcome in self._evidence if not (type(outcome) is Failure and outcome.ended_child)
        )
        return sum(fault.explains(fault.kind, fault.rule, self._suite.traits(each)) for each in survivors) < deaths

    @property
    def can_shrink(self) -> bool:
        """Whether there is room for what a further search would find."""
        return not self.exhausted and self._shrinks < MAX_SHRINKS // 2

    def deterred_by(self, trial: Trial) -> bool:
        each_traits = map(self._suite.traits, chain([trial], self._suite.parts(trial)))
        return any(fault.explains(fault.kind, fault.rule, traits) for traits in each_traits for fault in self.deters)

    def settle(self) -> None:
        """Gross failures go before slight ones, and simple before complex."""
        self._pending.sort(key=lambda each: (each.slight, bool(each.trial.edit), len(each.trial.wire)), reverse=True)
        while self._pending:
            self._settle_last()
        self._join_variants()

    def _join_variants(self) -> None:
        found = self._found.values()
        new = [each for each in found if not each.known and not {"flaky", "unshrunk"} & set(each.when)]
        if not any(may_join(a.fault, b.fault) for a, b in combinations(new, 2)):
            return
        passes = [self._suite.traits(trial) for trial, outcome in self._evidence if outcome == "pass"]
        failures = [(each.kind, each.rule, self._traits(each)) for _, each in self._evidence if type(each) is Failure]
        for finding in new:
            del self._found[finding.fault]
        self._found |= {finding.fault: finding for finding in joined(new, self._known, passes, failures)}

    def abandon(self) -> None:
        """Record what is pending without asking the implementation any more."""
        self._shrinks = MAX_SHRINKS
        self.settle()

    def _settle_last(self) -> Fault:
        failure = self._pending[-1]
        fault = self._explanation(failure)
        if fault:
            self._record(fault, failure)
        elif self._shrinks >= MAX_SHRINKS:
            self._record(fault := self._fault(failure, ["unshrunk"]), failure)
        else:
            fault = self._investigate(failure)
        self._rarity.count(fault, failure.trial.base)
        self._pending.pop()
        return fault

    def _traits(self, failure: Failure) -> Traits:
        if failure.traits is None:
            # A false accept is the fault of its rule, whatever else the case is like.
            failure.traits = {} if failure.kind == "false_accept" else self._suite.traits(failure.trial)
            failure.traits |= ({"says": gist(failure.said)} if failure.said else {}) | {"slight": failure.slight}
        return failure.traits

    def _explanation(self, failure: Failure) -> Fault | None:
        traits = self._traits(failure)
        found = (fault for fault in self._found if fault.explains(failure.kind, failure.rule, traits))
        return entry_for(self._known, failure.kind, failure.rule, traits) or next(found, None)

    def _investigate(self, failure: Failure) -> Fault:
        # Beside a second edit, a known fault breaks another rule first, and so looks new.
        for part in self._suite.parts(failure.trial):
            outcome = self._suite.examine([part])[0]
            if isinstance(outcome, Failure) and outcome.is_like(failure) and (fault := self._explanation(outcome)):
                self._record(fault, outcome)
                return fault
        flaky = self._fault(failure, ["flaky"])
        if (flaky in self._found or flaky in self._known) and not all(self._repeats(failure)):
            self._record(flaky, failure)
            return flaky
        self._shrinks += 1
        self._suite.session.refresh()
        with self._impatience(failure):
            shrinker = Shrinker(self._suite, failure, lambda each: self._explanation(each) is None)
            smallest = shrinker.shrink()
            trigger = self._suite.trigger(smallest, self._traits(smallest))
            modes = {name: value for name, value in trigger.items() if isinstance(value, str) and name not in LABELS}
            scopes = shrinker.mode_scopes(modes, self._suite.traits)
        self._suite.session.refresh()
        repeats = list(self._repeats(smallest))
        if not all(repeats):
            self._record(flaky, smallest if any(repeats) else failure).repeats = (sum(repeats), len(repeats))
            return flaky
        terms = [term(name, value) for name, value in trigger.items() if value and name not in modes]
        fault = self._fault(smallest, terms + [term(name, values) for name, values in scopes.items()])
        self._record(fault, smallest)
        return fault

    def _repeats(self, failure: Failure) -> Iterator[bool]:
        for _ in range(REPEATS.get(failure.rule or failure.kind, DEFAULT_REPEATS)):
            outcome = self._suite.examine([failure.trial])[0]
            yield isinstance(outcome, Failure) and outcome.kind == failure.kind

    @contextmanager
    def _impatience(self, failure: Failure) -> Iterator[None]:
        """Shrinking a hang waits out many time limits, so they are short. The real one confirms the result."""
        session = self._suite.session
        patient = session.timeout
        if failure.kind == "timeout":
            session.timeout = min(patient, max(0.3, 10 * session.slowest))
        try:
            yield
        finally:
            session.timeout = patient

    def _fault(self, failure: Failure, terms: list[str]) -> Fault:
        return Fault(self._suite.name, self._suite.unit.op, failure.kind, failure.rule, tuple(sorted(terms)))

    def _record(self, fault: Fault, failure: Failure) -> Finding:
        if fault in self._found:
            self._found[fault].count += 1
        else:
            if fault not in self._known and "unshrunk" not in fault.when:
                self._rarity.smallest[fault] = self._traits(failure)
                self.discoveries += 1
            lines = self._suite.describe(failure.trial)
            self._found[fault] = finding_of(fault, failure, lines, known=fault in self._known)
            if drawing := self._suite.draw(failure):
                self._found[fault].graph, self._found[fault].diagram = drawing, mermaid(drawing)
        return self._found[fault]


def finding_of(fault: Fault, failure: Failure, lines: list[str], known: bool) -> Finding:
    return Finding(
        id=fault.id,
        suite=fault.suite,
        op=fault.op,
        kind=fault.kind,
        rule=fault.rule,
        when=fault.when,
        case=msgspec.json.decode(failure.trial.wire),
        message=failure.message,
        lines=lines,
        edit=failure.trial.edit,
        log=failure.log,
        mismatch=failure.mismatch,
        known=known,
    )
