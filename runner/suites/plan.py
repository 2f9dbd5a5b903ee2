"""The `plan` suite: a graph gives the right result however it is split among devices, and whatever they answer."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct, structs

from ...conformance.codec import encode
from ...conformance.dtypes import FLOAT32, QUANTIZED, DType
from ...conformance.errors import UsageError
from ...conformance.planner.brief import scenario_lines, steps_text
from ...conformance.planner.graph import COMPRESS, IF, WHILE, is_known
from ...conformance.planner.interpreter import Unrunnable
from ...conformance.planner.invariants import BURST, INDEPENDENT, INVARIANTS
from ...conformance.planner.messages import Account, Call
from ...conformance.planner.referee import Oracle, Referee
from ...conformance.planner.scenario import Scenario
from ...conformance.planner.validity import scenario_from, scenario_problem
from ...conformance.tensor import Layout
from ...conformance.traits import Traits
from ...impl.protocol import Answer, Greeting, declared
from ...impl.session import Fatal, Session
from ...reports.results import Drawing
from ...strategies.graphs import EVERYTHING, GRAPH_OPS, build_scenario
from ...strategies.graphs_builder import Palette
from ...strategies.graphs_simplify import EDITS, Edit, only_runs
from ...strategies.picker import Built, Recipe, rebuilt
from ...strategies.sampling import samples
from ..answers import variants
from ..claims import executed_limits
from ..drawing import drawing_of
from ..settings import Settings, Unit
from ..suite import Simplification, Suite
from ..trial import Failure, Outcome, Trial, breakdown, clipped
from .plan_blame import OperatorTriage

# A runtime that compiles each graph for real takes far longer over one.
DEFAULT_CASES = {"whole": 1000, "steps": 2000, "nnapi": 2000}
# Each unit shrinks its own failures, which on a real runtime costs more than its cases do.
UNIT_CASES = 500
BATCH = 25
# How many calls a planner may still make after it has been told to abort.
DEAF_CALLS = 100
_decode_call = msgspec.json.Decoder(Call).decode
_decode_account = msgspec.json.Decoder(Account).decode


class Expected(Struct):
    oracle: Oracle
    referee: Referee | None = None  # Of the latest attempt that failed.


def _is_declared(greeting: Greeting, op: str, dtype: DType) -> bool:
    limits, dtypes = executed_limits(greeting, op), declared(greeting.dtypes, op)
    return (
        all(ops is None or op in ops for ops in (greeting.ops, greeting.executes))
        and (dtypes is None or dtype in dtypes)
        and GRAPH_OPS[op] in limits.ranks
        and (GRAPH_OPS[op] < 4 or Layout.NHWC in limits.layouts)
    )


def palette_of(greeting: Greeting) -> Palette:
    """A planner leaves the computing to our devices, so every operator will do."""
    if greeting.planning != "whole":
        return EVERYTHING
    ops = frozenset(pair for pair in EVERYTHING.ops if _is_declared(greeting, *pair))
    return Palette(ops, frozenset(greeting.graph_features), devices=False)


class Plan(Suite):
    """A trial's case is a `Scenario`."""

    name = "plan"
    case_cost = 150
    dry_rounds = 4

    def __init__(self, unit: Unit, session: Session, settings: Settings) -> None:
        super().__init__(unit, session, settings)
        self.triage = self._blame = OperatorTriage(self)
        self._planning = session.greeting.planning
        self.has_rare_forms = self._planning == "whole"  # A planner's faults go by its invariants alone.
        self._build = partial(build_scenario, palette_of(session.greeting))
        self.row.rules = {invariant.name: 0 for invariant in INVARIANTS[self._planning]}
        self._tested: dict[int, set[str]] = {}  # By the identity of this batch's trials.

    @classmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        takes_part = "plan" in greeting.suites and ("Addition", FLOAT32) in palette_of(greeting).ops
        return {cls.name: DEFAULT_CASES[greeting.planning]} if takes_part else {}

    @classmethod
    def largest_unit(cls, default_cases: int) -> int:
        return UNIT_CASES

    def explore(self) -> None:
        start = self.unit.first_index
        while self.wants_more(done := self.row.counts.cases + self.row.skipped):
            bases = samples([self._build] * min(BATCH, self.unit.cases - done), f"{self.unit.seed}/plan/{start + done}")
            self.screen([_trial(base.value, base) for base in bases])

    def screen(self, trials: list[Trial]) -> list[Outcome]:
        self._tested = {id(trial): set() for trial in trials}
        outcomes = super().screen(trials)
        for names in self._tested.values():
            for name in names & self.row.rules.keys():
                self.row.rules[name] += 1
        self._tested = {}
        return outcomes

    def trial_of(self, case: Any) -> Trial:
        scenario = scenario_from(encode(case) if isinstance(case, Scenario) else case)
        whole = self._planning == "whole"
        if whole == bool(scenario.devices):
            needs = "runs whole graphs, and this scenario has" if whole else "needs devices, and this scenario has no"
            raise UsageError(f"{self.settings.target.spec} {needs} devices")
        try:
            return _trial(scenario)
        except Unrunnable as error:
            raise UsageError(f"the scenario has no one right answer: {error}") from None

    def examine(self, trials: list[Trial]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for trial in trials:
            outcome = self._attempt(trial)
            if isinstance(outcome, Failure):
                outcome = self._blame.passed_on(outcome) if self._planning == "whole" else outcome
            if isinstance(outcome, Failure) and outcome.kind == "wrong_result":
                outcome = self._isolated(outcome)
            outcomes.append(outcome)
            if isinstance(outcome, Failure) and outcome.ended_child:
                break
        return outcomes

    def _attempt(self, trial: Trial) -> Outcome:
        referee = Referee(trial.case, trial.expected.oracle, self._planning == "nnapi")
        request = encode(structs.replace(trial.case, faults=())) if trial.case.faults else trial.wire
        outcome = self._judged(trial, referee, self.session.converse(request, partial(_reply, referee, count())))
        if isinstance(outcome, Failure):
            trial.expected.referee = referee
        self._tested.get(id(trial), set()).update(invariant.name for invariant in referee.devices.checks.tested)
        return outcome

    def _judged(self, trial: Trial, referee: Referee, answer: Answer) -> Outcome:
        variant = ""
        if not referee.broken:
            said = clipped(answer.message or "")
            if answer.status == "unsupported" or (answer.status == "reject" and self.settings.allow_stricter):
                return "unsupported"
            if answer.status == "reject":
                return Failure(trial, "false_reject", None, f"rejected a valid graph: {said or 'no reason'}", said)
            if answer.status != "ok":
                return breakdown(trial, answer)
            for each in variants(answer):
                try:
                    referee.judge(_decode_account(each.outputs))
                except (msgspec.DecodeError, UnicodeError) as error:
                    return Failure(trial, "error", "malformed", f"its account of the runs can't be read: {error}")
                if referee.broken:
                    variant = clipped(each.variant)
                    break
        if not (broken := referee.broken):
            return "pass"
        place = ["compiling" if broken.run is None else f"run {broken.run}"]
        place += [] if broken.piece is None else [str(referee.devices.pieces[broken.piece])]
        message = clipped(f"{', '.join(place)}: {broken.message}")
        rule = f"{broken.invariant.name}@{variant}" if variant else broken.invariant.name
        return Failure(trial, "wrong_result", rule, message, ended_child=answer.id is None)

    def _isolated(self, failure: Failure) -> Failure:
        """If the run is right when it is ordinary and alone, its mode or the runs before it are to blame."""
        scenario, broken = failure.trial.case, failure.trial.expected.referee.broken
        if broken.run is None or broken.invariant in (BURST, INDEPENDENT) or failure.ended_child:
            return failure
        if not broken.run and scenario.runs[0].mode == "sync":
            return failure
        alone = only_runs(scenario, [broken.run])
        alone = structs.replace(alone, runs=(structs.replace(alone.runs[0], mode="sync"),))
        outcome = self._attempt(_trial(alone))
        if outcome != "pass":
            return structs.replace(failure, ended_child=isinstance(outcome, Failure) and outcome.ended_child)
        rule = str(failure.rule).replace(broken.invariant.name, INDEPENDENT.name, 1)
        return structs.replace(failure, rule=rule, message=f"{failure.message}; alone, that run is right")

    def traits(self, trial: Trial) -> Traits:
        graph = trial.case.graph
        ops, operands = {each.op for each in graph.walk()}, graph.all_operands().values()
        return {
            **{name.lower(): name in ops for name in (IF, WHILE, COMPRESS)},
            "unknown-sizes": not all(is_known(tensor.shape) for tensor in operands),
            "quantized": any(tensor.dtype in QUANTIZED for tensor in operands),
        }

    def trigger(self, failure: Failure, traits: Traits) -> Traits:
        """A planner's invariants tell its bugs apart. Other failures have only the graph and the message for that."""
        if "says" in traits:
            return {"says": traits["says"]}
        return {} if failure.kind == "wrong_result" and self._planning != "whole" else traits

    def rebuilt(self, failure: Failure, recipe: Recipe) -> Iterable[Trial]:
        """One changed choice may change all that follows, so only a clear gain is worth a call."""
        base = rebuilt(self._build, recipe)
        return [_trial(base.value, base)] if len(encode(base.value)) < 0.9 * len(failure.trial.wire) else []

    def simplifications(self, failure: Failure) -> Iterator[Simplification]:
        """Each edit goes again for as long as it gains."""
        seen: list[bytes] = []

        def step(edit: Edit, failure: Failure) -> Iterator[Trial]:
            seen.append(failure.trial.wire)
            return _simpler(failure.trial, edit)

        for edit in EDITS:
            seen.clear()
            while len(seen) < 2 or seen[-1] != seen[-2]:
                yield partial(step, edit)

    def describe(self, trial: Trial) -> list[str]:
        lines, referee = scenario_lines(trial.case), trial.expected.referee
        if referee and referee.broken and (run := referee.broken.run) is not None and referee.devices.steps[run]:
            lines.append(f"steps of run {run}: {steps_text(referee.devices.steps[run])}")
        elif referee and referee.devices.pieces:
            lines.append(clipped("prepared: " + "; ".join(map(str, referee.devices.pieces))))
        return [clipped(line) for line in lines]

    def draw(self, failure: Failure) -> Drawing:
        referee = failure.trial.expected.referee
        pieces = referee.devices.pieces if referee else []
        placed = {name: piece.device.name for piece in reversed(pieces) for name in piece.within}
        at = referee.broken.piece if referee and referee.broken else None
        return drawing_of(failure.trial.case.graph, placed, () if at is None else pieces[at].names)


def _trial(scenario: Scenario, base: Built[Scenario] | None = None) -> Trial:
    return Trial(scenario, encode(scenario), Expected(Oracle(scenario)), base)


def _simpler(trial: Trial, edit: Edit) -> Iterator[Trial]:
    for scenario in edit(trial.case, trial.expected.oracle.truths):
        if scenario != trial.case and not scenario_problem(scenario):
            try:
                yield _trial(scenario)
            except Unrunnable:
                continue


def _reply(referee: Referee, ignored: Iterator[int], line: bytes) -> bytes:
    if referee.aborted and next(ignored) > DEAF_CALLS:
        raise Fatal("malformed", "the planner went on calling after it was told to abort")
    try:
        return encode(referee.answer(_decode_call(line)))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Fatal("malformed", f"a call can't be read: {error}") from None
