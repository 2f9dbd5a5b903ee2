"""What a run is asked to do, and the units of work that it is split into."""

from msgspec import Struct

from ..conformance.contracts import DEFAULT_CONTRACT
from ..impl.models import Model
from ..impl.session import DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, Session
from ..impl.target import Target
from ..reports.baseline import Baseline
from ..reports.fault import Fault


class Settings(Struct, frozen=True, kw_only=True):
    target: Target
    seed: int
    suites: tuple[str, ...] = ()  # None named means all that the implementation can take part in. Likewise `ops`.
    ops: tuple[str, ...] = ()
    model: Model | None = None  # Its layers take the place of generated cases.
    cases: int | None = None  # About how many for each op and suite.
    jobs: int | None = None
    budget: float | None = None  # Seconds.
    timeout: float = DEFAULT_TIMEOUT
    memory_mb: int = DEFAULT_MEMORY_MB
    contract: str = DEFAULT_CONTRACT
    allow_stricter: bool = False
    known: tuple[Fault, ...] = ()  # Faults that are counted, but not shrunk and not failed for.
    baseline: Baseline = Baseline()  # Where `known` comes from.
    rare: tuple[Fault, ...] = ()  # Known faults that stand for rare ones like them, too.
    deepen: bool = False  # Whether each op is searched until it yields no more.
    baseline_path: str | None = None
    update_baseline: bool = False
    prune_baseline: bool = False
    shard: tuple[int, int] | None = None  # Which part, counted from 1, and of how many.
    fail_under: float | None = None  # Percent.
    retry_saved: bool = False  # Whether earlier failures are tried first.
    replay_name: str | None = None  # What a shell can call the implementation, if anything.

    def session(self) -> Session:
        return Session(self.target, self.timeout, self.memory_mb)


class Unit(Struct, frozen=True):
    """Its results depend on nothing else in the run, so any process may run it, in any order."""

    suite: str
    op: str
    seed: int
    part: int
    cases: int
    deadline: float | None = None  # By time.time().
    seen: tuple[Fault, ...] = ()  # Faults that are shrunk already. Unlike known ones, they fail the run.
    deep: bool = False  # It is a further round of a search, and favours what the usual one seldom reaches.

    @property
    def first_index(self) -> int:
        """Of its base cases."""
        return self.part * 1_000_000
