"""Failures that another suite meets, but that are the execute suite's: one bug is one finding, with one id."""

from msgspec import structs

from ...reports.results import Finding
from ...strategies.picker import Choice
from ..suite import Suite
from ..triage import Triage
from ..trial import Failure, Outcome, Trial
from .execute import Execute

# Of the operator's own generated cases, which shrink well and give the ids that the execute suite gives.
SEARCH_CASES = 300


class HandingTriage(Triage):
    """It reports the findings of execute suites of its own beside those of its suite."""

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._executes: dict[str, Execute] = {}

    @property
    def findings(self) -> list[Finding]:
        """Whether one of those is common is for the execute suite's own run to say."""
        handed = (each for suite in self._executes.values() for each in suite.triage.findings)
        return super().findings + [structs.replace(each, rare=not each.known) for each in handed]

    def execute_suite(self, op: str) -> Execute:
        if op not in self._executes:
            unit = structs.replace(self._suite.unit, suite=Execute.name, op=op, cases=SEARCH_CASES)
            self._executes[op] = Execute(unit, self._suite.session, self._suite.settings)
        return self._executes[op]


class ControlTriage(HandingTriage):
    """For the robustness suite, whose controls are well-formed and may crash a kernel."""

    @property
    def findings(self) -> list[Finding]:
        return [self._as_known_kernel_crash(each) or each for each in super().findings]

    def _as_known_kernel_crash(self, finding: Finding) -> Finding | None:
        """A control that damages the heap may pass. A later case then dies, and is flaky or shrinks to a control."""
        if finding.known or finding.kind != "crash" or (finding.edit and not finding.fault.flaky):
            return None
        fault = structs.replace(finding.fault, suite=Execute.name)
        entry = next((each for each in self._suite.settings.known if each.covers(fault)), None)
        return entry and structs.replace(
            finding, suite=entry.suite, id=entry.id, when=entry.when, known=True, rare=False
        )

    def take(self, trials: list[Trial], outcomes: list[Outcome]) -> None:
        if outcomes and isinstance(last := outcomes[-1], Failure) and self._handed_over(last):
            outcomes = [*outcomes[:-1], "unsupported"]  # It tells nothing about ill-formed cases.
        super().take(trials, outcomes)

    def _handed_over(self, failure: Failure) -> bool:
        control = failure.trial
        if failure.kind != "crash" or control.expected or control.edit or not control.base:
            return False
        suite = self.execute_suite(control.case.op)
        if (dtype := suite.op.dtype_of(control.case)) not in suite.bases.dtypes:
            return False
        trial = suite.trial_of(control.case)
        trial.base = suite.bases.rebuild(control.base.recipe | {"dtype": Choice(suite.bases.dtypes.index(dtype))})
        outcome = suite.screen([trial])[0]  # A failure that ends the child is settled at once.
        return outcome == "skipped" or (isinstance(outcome, Failure) and outcome.ended_child)
