"""A graph, and the circumstances in which it is compiled and run."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from ..scalars import U32
from ..tensor import Tensor
from .graph import Graph, Operation, byte_size, is_known

DEFAULT_LOOP_MS, MAX_LOOP_MS = 2000, 15_000
AMPLE_BYTES = 1 << 14
Mode = Literal["sync", "async", "reuse", "burst", "foreign_burst", "busy_burst"]
Malformation = Literal["miscounted", "unrefined", "contradictory", "overflowing"]
FaultKind = Literal["error", "prepare", "vague", "greedy"] | Malformation
# What an implementation that runs whole graphs may say that it takes, besides its operators.
Feature = Literal["If", "While", "Compress", "unknown-sizes", "unknown-rank"]


class Record(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Device(Record, frozen=True, dict=True, gc=True):
    """Figures are by dtype, "relaxed", "If" or "While". Lower is better, and one that is left out is 1."""

    name: str
    cpu: bool = False
    lacks: tuple[str, ...] = ()  # The operations that it doesn't support, by name.
    mute: bool = False  # Asking what it supports fails.
    time: dict[str, float] = {}
    power: dict[str, float] = {}
    old: bool = False  # It can't report shapes, and has no burst channels.

    @cached_property
    def _lacked(self) -> frozenset[str]:
        return frozenset(self.lacks)

    def supports(self, operation: Operation) -> bool:
        """An If or While needs everything within it."""
        if self.mute or not operation.graphs:
            return not self.mute and operation.name not in self._lacked
        return not self.lacks or self._lacked.isdisjoint([each.name for each in operation.walk()])


class Options(Record, frozen=True):
    preference: Literal["FAST_SINGLE_ANSWER", "SUSTAINED_SPEED", "LOW_POWER"] = "FAST_SINGLE_ANSWER"
    listed: bool = False  # The caller chose the devices, which forbids fallback.
    cache_token: str | None = None


class Run(Record, frozen=True):
    inputs: dict[str, Tensor]
    rooms: dict[str, U32] = {}  # The bytes in the buffers of outputs whose size is unknown.
    mode: Mode = "sync"
    loop_ms: U32 = DEFAULT_LOOP_MS

    @property
    def limit_ms(self) -> int:
        """How long a loop may take."""
        return min(self.loop_ms, MAX_LOOP_MS)

    def room(self, graph: Graph, output: str) -> int:
        declared = graph.operands[output]
        return byte_size(declared) if is_known(declared.shape) else self.rooms.get(output, AMPLE_BYTES)


class Fault(Record, frozen=True):
    """It strikes each piece that holds this operation, all through one run. `prepare` strikes only drivers, always."""

    kind: FaultKind
    operation: str
    run: int = 0
    on: Literal["driver", "cpu", "any"] = "driver"


class Scenario(Record, frozen=True):
    """Without devices, the implementation runs the graph on its own. It is never shown the faults."""

    graph: Graph
    runs: tuple[Run, ...]
    devices: tuple[Device, ...] = ()
    options: Options = Options()
    faults: tuple[Fault, ...] = ()

    def fallback_for(self, operations: tuple[Operation, ...]) -> Device | None:
        """The CPU, if it may and can take these over."""
        cpus = (device for device in self.devices if device.cpu and not self.options.listed)
        return next((cpu for cpu in cpus if all(map(cpu.supports, operations))), None)
