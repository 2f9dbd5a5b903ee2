"""What a Python planner is handed: the simulated devices, and each run's buffers. docs/plan.md describes them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..conformance.planner.graph import Graph
from ..conformance.planner.messages import OK, Call, Execute, Open, Prepare, Reply, Room, Status, Value
from ..conformance.planner.scenario import Device, Mode
from ..conformance.tensor import Shape

__all__ = ["Driver", "Execution", "Failed", "Prepared", "Room", "Value"]

Link = Callable[[Call], Reply]


class Failed(Exception):
    """Raised by a device that can't prepare a piece, and by a planner to fail a compilation or a run."""

    def __init__(self, status: Status = "OP_FAILED") -> None:
        super().__init__(status)
        self.status: Status = status


@dataclass(eq=False)
class Driver:
    """The way to one simulated device."""

    device: Device
    _link: Link

    def prepare(self, piece: Graph, token: str | None = None) -> "Prepared":
        reply = self._link(Prepare(self.device.name, piece, token))
        if reply.status != OK or reply.handle is None:
            raise Failed
        return Prepared(reply.handle, self._link)


@dataclass(eq=False)
class Prepared:
    _handle: int
    _link: Link

    def open_channel(self) -> int | None:
        """For a burst. None if the device has no channels."""
        return self._link(Open(self._handle)).handle

    def execute(self, inputs: list[Value], outputs: list[Room], channel: int | None = None) -> Reply:
        return self._link(Execute(self._handle, inputs, outputs, channel))


@dataclass(eq=False)
class Execution:
    """The caller's side of a run. In the mode "reuse" it is the last run's object, with new contents."""

    shapes: list[Shape]  # Of the inputs.
    inputs: list[bytearray]
    outputs: list[bytearray]
    mode: Mode
    loop_ms: int
    now_ms: Callable[[], int]
    burst: Any = None
