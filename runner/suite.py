"""What every suite does: generate trials, have them examined, count the outcomes, and hand failures to triage."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from msgspec import structs

from ..conformance.traits import Traits
from ..impl.protocol import Greeting
from ..impl.session import Session
from ..reports.results import Drawing, Finding, Row
from ..strategies.picker import Recipe
from .settings import Settings, Unit
from .triage import Triage
from .trial import Failure, Outcome, Trial

Simplification = Callable[[Failure], Iterable[Trial]]
# The most that a deeper search adds, as a multiple of the suite's `dry_rounds`.
MAX_DRY_SPELLS = 3


class Suite(ABC):
    """An instance runs one unit."""

    name: ClassVar[str]
    case_cost: ClassVar[int] = 10  # Roughly, in validator cases.
    dry_rounds: ClassVar[int] = 0  # A deeper search of a faulty op ends after this many rounds with nothing new.
    has_rare_faults: ClassVar[bool] = True  # Whether another seed may miss a fault that this one meets.
    has_rare_forms = False  # Whether what triggers a fault can vary without end.
    runs_kernels: ClassVar[bool] = True

    def __init__(self, unit: Unit, session: Session, settings: Settings) -> None:
        self.unit, self.session, self.settings = unit, session, settings
        self.row = Row(self.name, unit.op)
        self.triage = Triage(self)

    @classmethod
    @abstractmethod
    def default_cases(cls, greeting: Greeting, settings: Settings) -> dict[str, int]:
        """The ops that this implementation takes part with, and how many cases each gets unless the user says."""

    @classmethod
    def fewest_cases(cls, default_cases: int) -> int:
        """It takes this many, however few are asked for."""
        return 1

    @classmethod
    def largest_unit(cls, default_cases: int) -> int:
        """More cases than this are split into parts, so that a long run spreads over cores in flat memory."""
        return 2 * default_cases

    @classmethod
    def cost_of(cls, unit: Unit) -> int:
        return unit.cases * cls.case_cost

    @classmethod
    def idle_rows(cls, greeting: Greeting, settings: Settings) -> list[Row]:
        """Rows for ops that the suite can't test, so that reports show them as such."""
        return []

    @abstractmethod
    def explore(self) -> None:
        """Pass batches of trials to `screen` for as long as `wants_more`. Each further round calls it again."""

    @abstractmethod
    def examine(self, trials: list[Trial]) -> list[Outcome]:
        """The outcomes, up to and including the first that ends the child. This counts nothing."""

    @abstractmethod
    def trial_of(self, case: Any) -> Trial:
        """For a case that wasn't generated here, such as a saved one."""

    @abstractmethod
    def traits(self, trial: Trial) -> Traits:
        """Every trait that the trial has."""

    @abstractmethod
    def trigger(self, failure: Failure, traits: Traits) -> Traits:
        """Those of a shrunk failure's traits that make its fault. Triage then widens the modes among them."""

    @abstractmethod
    def rebuilt(self, failure: Failure, recipe: Recipe) -> Iterable[Trial]:
        """Trials like the failed one, on the base that this recipe gives. The simplest comes first."""

    def simplifications(self, failure: Failure) -> Iterable[Simplification]:
        """Steps that no recipe expresses. Each is given the smallest failure so far, and offers simpler trials."""
        return ()

    def parts(self, trial: Trial) -> Iterable[Trial]:
        """For a trial that combines several departures from its base, those with one each."""
        return ()

    @abstractmethod
    def describe(self, trial: Trial) -> list[str]:
        """The case, in a few lines."""

    def draw(self, failure: Failure) -> Drawing | None:
        """The case as a graph, if it is one."""
        return None

    def run(self) -> tuple[Row, list[Finding]]:
        """Ctrl-C ends the unit early, but what it has found is kept."""
        try:
            self.explore()
            self.triage.settle()
            if self.settings.deepen and self.has_rare_faults:
                self._deepen()
        except KeyboardInterrupt:
            self.row.note = "interrupted"
            self.triage.abandon()
        if self.triage.findings and self.runs_kernels:
            self.session.refresh()  # A wrong kernel may have damaged the heap, and the next op isn't to blame.
        return self.row, self.triage.findings

    def _deepen(self) -> None:
        """A baseline must hold what later runs will meet, so its search goes further than theirs."""
        usual, dry = self.unit, 0
        for turn in range(1, MAX_DRY_SPELLS * self.dry_rounds + 1):
            enough = self.dry_rounds if self.triage.has_faults else 1
            if dry == enough or self.out_of_time or not self.triage.can_shrink:
                return
            before = self.triage.discoveries
            self.unit = structs.replace(
                usual, seed=usual.seed + (turn << 64), cases=usual.cases * (turn + 1), deep=True
            )
            self.explore()
            self.triage.settle()
            dry = dry + 1 if self.triage.discoveries == before else 0

    @property
    def out_of_time(self) -> bool:
        return self.unit.deadline is not None and time.time() > self.unit.deadline

    def wants_more(self, done: int) -> bool:
        return done < self.unit.cases and not self.triage.exhausted and not (done and self.out_of_time)

    def screen(self, trials: list[Trial]) -> list[Outcome]:
        """Examine and count these trials, but for those that would only crash or hang the child in a known way."""
        outcomes: list[Outcome] = []
        while len(outcomes) < len(trials):
            batch = trials[len(outcomes) :]
            if self.triage.deters:
                if self.triage.deterred_by(batch[0]):
                    self.row.skipped += 1
                    outcomes.append("skipped")
                    continue
                batch = batch[: next((i for i, each in enumerate(batch) if self.triage.deterred_by(each)), None)]
            examined = self.examine(batch)
            outcomes += examined
            self._count(examined)
            self.triage.take(batch, examined)
        return outcomes

    def _count(self, outcomes: list[Outcome]) -> None:
        counts = self.row.counts
        failures = [outcome for outcome in outcomes if type(outcome) is Failure]
        passed = outcomes.count("pass")
        counts.cases += len(outcomes)
        counts.passed += passed
        counts.unsupported += len(outcomes) - passed - len(failures)
        for failure in failures:
            counts.crash += failure.kind == "crash"
            counts.timeout += failure.kind == "timeout"
            counts.fail += failure.kind not in ("crash", "timeout")
