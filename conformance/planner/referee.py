"""One scenario from start to verdict."""

from .devices import Devices
from .interpreter import MAX_ITERATIONS, Interpreter, Unrunnable
from .invariants import ENDS, MALFORMED, VALUES, Broken
from .messages import OK, Account, Call, Reply
from .policy import Policy
from .promises import check_compilation, check_run
from .scenario import Scenario


class Oracle:
    """What each run of a scenario must come to. Raises Unrunnable if one has no right answer."""

    def __init__(self, scenario: Scenario) -> None:
        self.interpreter = Interpreter()
        self.truths = [self.interpreter.truth(scenario.graph, run) for run in scenario.runs]
        if not scenario.devices and any(truth.endless for truth in self.truths):
            raise Unrunnable(f"a loop runs over {MAX_ITERATIONS} times, and there is no simulated clock to end it")


class Referee:
    """Pass it each of the planner's calls, and then its account. `broken` is the first invariant that failed."""

    def __init__(self, scenario: Scenario, oracle: Oracle, nnapi_policy: bool) -> None:
        self.devices = Devices(scenario, oracle.interpreter, oracle.truths)
        self.broken: Broken | None = None
        self.aborted = False
        self._nnapi_policy = nnapi_policy

    def answer(self, call: Call) -> Reply:
        try:
            return Reply("ABORT") if self.aborted else self.devices.answer(call)
        except Broken as broken:
            self.aborted, self.broken = True, broken
            if broken.invariant is not ENDS and self.devices.was_misled(broken.run):
                # It has believed a malformed answer, which only NNAPI's policy forbids.
                message = f"after a malformed answer, {broken.message}"
                self.broken = Broken(MALFORMED, message, broken.run, broken.piece) if self._nnapi_policy else None
            return Reply("ABORT")

    def judge(self, account: Account) -> None:
        try:
            if not self.aborted:
                self._judge(account)
        except Broken as broken:
            self.broken = broken

    def _judge(self, account: Account) -> None:
        devices, checks = self.devices, self.devices.checks
        runs, policy = devices.scenario.runs, Policy(devices) if self._nnapi_policy else None
        checks.run = checks.piece = None
        check_compilation(devices, account)
        if policy:
            policy.check_compilation(account)
        if account.compiled != OK:
            return
        if len(account.runs) != len(runs):
            raise checks.broken(VALUES, f"{len(account.runs)} runs were reported, not {len(runs)}")
        for index, ran in enumerate(account.runs):
            checks.run = index
            if ran.status == "SKIPPED" and runs[index].mode == "foreign_burst":
                continue
            misled = devices.was_misled(index)
            if policy and misled:  # Whatever else is wrong may follow from believing the answer.
                policy.check_run(index, ran)
            check_run(devices, index, ran, misled and not policy)
            if policy and not misled:
                policy.check_run(index, ran)
