"""When a whole graph fails, finding out whether one of its operators fails alone."""

from ...conformance.compare import Comparison
from ...impl.protocol import Answer
from ..answers import compared, variants
from ..trial import Failure, Outcome, Trial
from .handing_over import HandingTriage

# The kind of a failure that is an operator's. Its trial is the operator's own.
OPERATORS_FAULT = "operator"


class OperatorTriage(HandingTriage):
    def passed_on(self, failure: Failure) -> Outcome:
        """The graph's failure, or that of its first operator to fail alone, or "unsupported" if nothing can be told."""
        if "execute" not in self._suite.session.greeting.suites:
            return failure
        cases = failure.trial.expected.oracle.interpreter.cases
        trials = [self.execute_suite(case.op).trial_of(case) for case in cases]
        # In one batch, since a runtime that compiles its cases can then do so once.
        answers = self._suite.session.ask("execute", [trial.wire for trial in trials]) if trials else []
        ended = failure.ended_child or any(answer.id is None for answer in answers)
        excused = False
        for trial, answer in zip(trials, answers, strict=False):
            outcome = self.execute_suite(trial.case.op).judge(trial, answer)
            if isinstance(outcome, Failure):
                return Failure(trial, OPERATORS_FAULT, None, outcome.message, ended_child=ended)
            if outcome == "unsupported":
                excused = excused or not failure.ended_child
            elif failure.kind == "wrong_result":
                excused = excused or _is_inexact(trial, answer)
        return "unsupported" if excused else failure

    def take(self, trials: list[Trial], outcomes: list[Outcome]) -> None:
        own: list[Outcome] = []
        for outcome in outcomes:
            if isinstance(outcome, Failure) and outcome.kind == OPERATORS_FAULT:
                self._report(outcome.trial)
                outcome = "unsupported"  # It tells nothing about graphs.
            own.append(outcome)
        super().take(trials, own)

    def _report(self, trial: Trial) -> None:
        suite = self.execute_suite(trial.case.op)
        if not suite.row.counts.cases:
            suite.explore()
            suite.triage.settle()
        suite.screen([trial])  # What the search has found may be another fault.
        suite.triage.settle()


def _is_inexact(trial: Trial, answer: Answer) -> bool:
    """An operator may miss even an exact result by its allowed error, and then the graph's result is open."""
    found = (compared(trial, each) for each in variants(answer))
    return any(isinstance(each, Comparison) and each.share > 0 for each in found)
