"""What a planner and the simulated devices say to each other, and what the planner reports in the end."""

from typing import Literal

from msgspec import Struct

from ..scalars import U32
from .graph import Graph

Status = Literal[
    "OK",
    "BAD_DATA",
    "BAD_STATE",
    "OP_FAILED",
    "OUTPUT_INSUFFICIENT_SIZE",
    "MISSED_DEADLINE_TRANSIENT",
    "MISSED_DEADLINE_PERSISTENT",
]
OK, OP_FAILED, INSUFFICIENT, TIMED_OUT = "OK", "OP_FAILED", "OUTPUT_INSUFFICIENT_SIZE", "MISSED_DEADLINE_TRANSIENT"
# No buffer may reach this many bytes.
MAX_ROOM = 1 << 31


class Message(Struct, gc=False, omit_defaults=True):
    pass


class Value(Message):
    shape: tuple[U32, ...]
    data: bytes


class Room(Message):
    """What is known of an output's shape, and the size of its buffer."""

    shape: tuple[U32, ...]
    bytes: U32


class Shaped(Message):
    shape: tuple[U32, ...]
    sufficient: bool = True


class DeviceCall(Message, tag_field="call", kw_only=True):
    run: int | None = None  # The index of the run that makes the call. None while compiling.


class Prepare(DeviceCall, tag="prepare"):
    device: str
    graph: Graph
    token: str | None = None


class Open(DeviceCall, tag="open"):
    """Asks for a burst's channel to a prepared piece."""

    piece: int


class Execute(DeviceCall, tag="execute"):
    piece: int
    inputs: list[Value]
    outputs: list[Room]
    channel: int | None = None


Call = Prepare | Open | Execute


class Reply(Message):
    """`ABORT` means that the verdict is in: the planner drops the scenario, and answers the request at once."""

    status: Status | Literal["ABORT"]
    handle: int | None = None  # Of the prepared piece, or of the channel if the device has one.
    shapes: list[Shaped] = []
    data: list[bytes] = []
    now_ms: int = 0  # The simulated clock, which moves only while a device executes.


class Result(Message):
    """What the caller is told about one run."""

    status: Status
    shapes: list[Shaped] = []


class Ran(Message):
    """A run's result, and the caller's buffers after it."""

    status: Status | Literal["SKIPPED"]
    shapes: list[Shaped] = []
    data: list[bytes] = []  # What was written to each output's buffer.
    inputs: list[bytes] | None = None
    intruder: Status | None = None  # The status of a second run on a burst that this one was using.


class Account(Message):
    """The answer to a scenario."""

    compiled: Status
    runs: list[Ran] = []
