"""Playing the caller's part in a scenario, for a Python planner."""

import io
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import msgspec
import numpy as np

from ..conformance.codec import encode
from ..conformance.dtypes import BOOLEAN, STORAGE
from ..conformance.planner.graph import Graph, byte_size
from ..conformance.planner.messages import OK, OP_FAILED, Account, Call, Execute, Ran, Reply, Result, Shaped, Status
from ..conformance.planner.scenario import Run, Scenario
from .planning import Driver, Execution, Failed, Link

_decode_reply = msgspec.json.Decoder(Reply).decode
# An output that is never written must not be right by luck.
UNWRITTEN = b"\xa5"


class Aborted(BaseException):
    """The harness has its verdict. This passes through a planner that catches every Exception."""


def call_over(source: io.RawIOBase, sink: BinaryIO, call: Call) -> Reply:
    sink.write(encode(call) + b"\n")
    sink.flush()
    line = b""
    while not line.endswith(b"\n"):  # Nothing follows a reply until the next call, so this reads no further.
        if not (chunk := source.read(1 << 14)):
            raise Aborted
        line += chunk
    return _decode_reply(line)


def account_of(adapter: Any, scenario: Scenario, link: Link) -> Account | dict[str, Account]:
    """A whole graph has an account for each variant, if the adapter's plan names several."""
    try:
        if scenario.devices:
            return Caller(adapter, scenario, link).account()
        planned = adapter.plan(scenario.graph)
        if isinstance(planned, Mapping) and planned:
            return {variant: _whole(scenario, run_graph) for variant, run_graph in planned.items()}
        return _whole(scenario, planned)
    except Failed as failure:
        return Account(failure.status)
    except Aborted:
        return Account(OP_FAILED)


def _whole(scenario: Scenario, run_graph: Any) -> Account:
    graph = scenario.graph
    return Account(OK, [_ran(graph, run_graph([run.inputs[x] for x in graph.inputs])) for run in scenario.runs])


def _ran(graph: Graph, results: Any) -> Ran:
    arrays = list(map(np.asarray, results))
    for name, array in zip(graph.outputs, arrays, strict=False):
        dtype = graph.operands[name].dtype
        if array.dtype != STORAGE[dtype] and not (dtype is BOOLEAN and array.dtype == bool):
            raise TypeError(f"{name} is {dtype}, but came back as NumPy's {array.dtype}")
    return Ran(OK, [Shaped(array.shape) for array in arrays], [array.tobytes() for array in arrays])


class Caller:
    def __init__(self, adapter: Any, scenario: Scenario, link: Link) -> None:
        self._adapter, self._scenario, self._link = adapter, scenario, link
        self._run: int | None = None
        self._now_ms = 0
        self._burst: Any = None
        self._last: Execution | None = None
        self._meanwhile: Callable[[], None] | None = None  # Done once, while the next execution on a device is open.

    def account(self) -> Account:
        compilation, runs = self._compile(), []
        for index, run in enumerate(self._scenario.runs):
            self._run = index
            runs.append(self._perform(compilation, run))
        return Account(OK, runs)

    def _compile(self) -> Any:
        scenario = self._scenario
        drivers = [Driver(device, self._call) for device in scenario.devices]
        return self._adapter.plan(scenario.graph, drivers, scenario.options)

    def _call(self, call: Call) -> Reply:
        if self._meanwhile and isinstance(call, Execute):
            meanwhile, self._meanwhile = self._meanwhile, None
            meanwhile()
        call.run = self._run
        reply = self._link(call)
        if reply.status == "ABORT":
            raise Aborted
        self._now_ms = max(self._now_ms, reply.now_ms)
        return reply

    def _execution(self, run: Run, burst: Any) -> Execution:
        graph = self._scenario.graph
        inputs = [run.inputs[name] for name in graph.inputs]
        outputs = [bytearray(UNWRITTEN) * run.room(graph, name) for name in graph.outputs]
        buffers = [bytearray(x.data or b"") for x in inputs]
        return Execution(
            [x.shape for x in inputs], buffers, outputs, run.mode, run.loop_ms, lambda: self._now_ms, burst
        )

    def _burst_for(self, compilation: Any, run: Run) -> Any:
        if not run.mode.endswith("burst") or not hasattr(compilation, "burst"):
            return None
        if run.mode == "foreign_burst":
            return self._compile().burst()
        if self._burst is None:
            self._burst = compilation.burst()
        return self._burst

    def _perform(self, compilation: Any, run: Run) -> Ran:
        burst = self._burst_for(compilation, run)
        if run.mode == "foreign_burst" and burst is None:
            return Ran("SKIPPED")
        execution = self._execution(run, burst)
        if run.mode == "reuse" and self._last:
            vars(self._last).update(vars(execution))
            execution = self._last
        self._last = execution
        intruder: list[Status] = []
        if run.mode == "busy_burst" and burst is not None:
            self._meanwhile = lambda: intruder.append(_result(compilation, self._execution(run, burst)).status)
        if run.mode == "async":
            with ThreadPoolExecutor(1) as thread:
                result = thread.submit(_result, compilation, execution).result()
        else:
            result = _result(compilation, execution)
        self._meanwhile = None
        data = self._written(run, execution, result)
        return Ran(result.status, result.shapes, data, list(map(bytes, execution.inputs)), next(iter(intruder), None))

    def _written(self, run: Run, execution: Execution, result: Result) -> list[bytes]:
        """A buffer that has grown was overrun, and is shown whole."""
        graph, data = self._scenario.graph, []
        for index, (name, buffer) in enumerate(zip(graph.outputs, execution.outputs, strict=True)):
            told = result.status == OK and index < len(result.shapes)
            size = byte_size(graph.operands[name], result.shapes[index].shape) if told else 0
            data.append(bytes(buffer if len(buffer) > run.room(graph, name) else buffer[:size]))
        return data


def _result(compilation: Any, execution: Execution) -> Result:
    try:
        result = compilation.run(execution)
    except Failed as failure:
        return Result(failure.status)
    if not isinstance(result, Result):
        raise TypeError(f"run returned {type(result).__name__}, not a Result")
    return result
