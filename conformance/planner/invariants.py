"""The invariants of planning and stepwise execution, by name. Users' baselines hold the names, so they never change."""

from typing import NamedTuple


class Invariant(NamedTuple):
    name: str
    about: str


VALUES = Invariant("result.values", "A run in which nothing goes wrong gives the values of the unpartitioned graph.")
SHAPES = Invariant("result.shapes", "After success every output reports its true shape, even an empty one.")
CLAIMED = Invariant("device.claimed", "Only the given devices are used, for operations that they support.")
NO_DEVICE = Invariant("compile.no_device", "Compilation fails if no device supports an operation.")
PIECE = Invariant("piece.valid", "A piece is a valid part of the graph, and its inputs are written and fully known.")
BUFFERS = Invariant("buffers.respected", "Inputs are never written, and outputs stay inside their buffers.")
TOO_SMALL = Invariant("insufficient.reported", "A buffer that is too small is reported and marked, and no other is.")
LARGE_ENOUGH = Invariant("insufficient.only_outputs", "With enough room for every output, that status never appears.")
SURFACES = Invariant("failure.reaches_caller", "With listed devices, a device's failure is never reported as success.")
RECOVERS = Invariant("failure.recovery_tried", "With devices of its own choice, the planner tries to recover.")
CONTROL = Invariant("control_flow.values", "If gives the chosen branch's values, and While the sequential loop's.")
DEADLINE = Invariant("loop.times_out", "An endless loop, and no other, ends with a missed deadline near its limit.")
ENDS = Invariant("run.ends", "Every run ends, whatever the devices answer.")
INDEPENDENT = Invariant("run.independent", "Neither earlier runs nor the mode of a run change its result.")
BURST = Invariant("burst.misuse_refused", "A burst of another compilation, or one in use, is refused.")

CHEAPEST = Invariant("nnapi.cheapest_device", "Each operation goes to its cheapest device.")
STEPS = Invariant("nnapi.greedy_steps", "Steps are greedy, with their operands in order and the relaxed flag.")
ONCE = Invariant("nnapi.runs_once", "An operation runs once each time it is reached, and an untaken branch never.")
FALLBACK = Invariant("nnapi.fallback_order", "Recovery is partial, then full, each once, and succeeds if the CPU can.")
FINAL = Invariant("nnapi.no_fallback", "No fallback follows a small output buffer or an interpreted loop's time-out.")
REGROWTH = Invariant("nnapi.regrowth", "A dynamic temporary starts at one element, and grows as reported or doubles.")
WHOLE = Invariant("nnapi.whole_on_cpu", "An empty boundary tensor, or a step without operands, moves all to the CPU.")
MALFORMED = Invariant("nnapi.malformed_answer", "A malformed answer counts as that device's failure.")

PROMISED = (
    *(VALUES, SHAPES, CLAIMED, NO_DEVICE, PIECE, BUFFERS, TOO_SMALL, LARGE_ENOUGH),
    *(SURFACES, RECOVERS, CONTROL, DEADLINE, ENDS, INDEPENDENT, BURST),
)
NNAPI_POLICY = (CHEAPEST, STEPS, ONCE, FALLBACK, FINAL, REGROWTH, WHOLE, MALFORMED)
# By what an implementation declares as its `planning`.
INVARIANTS = {"whole": (VALUES, SHAPES, CONTROL, INDEPENDENT), "steps": PROMISED, "nnapi": PROMISED + NNAPI_POLICY}


class Broken(Exception):
    def __init__(self, invariant: Invariant, message: str, run: int | None, piece: int | None) -> None:
        super().__init__(message)
        self.invariant, self.message, self.run, self.piece = invariant, message, run, piece


class Checks:
    """Which invariants a scenario has put to the test. `run` and `piece` say what is being looked at."""

    def __init__(self) -> None:
        self.tested: set[Invariant] = set()
        self.run: int | None = None
        self.piece: int | None = None

    def require(self, invariant: Invariant, holds: object, otherwise: str) -> None:
        self.tested.add(invariant)
        if not holds:
            raise self.broken(invariant, otherwise)

    def broken(self, invariant: Invariant, message: str) -> Broken:
        self.tested.add(invariant)
        return Broken(invariant, message, self.run, self.piece)
