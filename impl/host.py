"""Serving a Python adapter on the wire protocol."""

import faulthandler
import functools
import io
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any, BinaryIO

import msgspec
import numpy as np

from ..conformance.case import Case
from ..conformance.codec import case_from, encode
from ..conformance.dtypes import BOOLEAN, STORAGE
from ..conformance.errors import UsageError
from ..conformance.planner.scenario import Scenario
from . import Program, Rejected, Unsupported
from .plan_host import account_of, call_over
from .protocol import PROTOCOL, STATUSES, Answer, Greeting, Request
from .target import Target

_decode_request = msgspec.json.Decoder(Request).decode
_decode_scenario = msgspec.json.Decoder(Scenario).decode
LARGEST_BATCH = 64


def serve(target: Target) -> int:
    """Speak the protocol on standard input and output until the input ends. Returns the exit status."""
    if command := target.command:
        return _become(command)
    # What the adapter or its native code prints must not land inside an answer, nor may it read our requests.
    requests, answers = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    faulthandler.enable(all_threads=False)
    try:
        adapter = target.load()
        if isinstance(adapter, Program):
            os.dup2(requests, 0)
            os.dup2(answers, 1)
            return _become(adapter.command)
        greeting = greeting_of(adapter, target.spec)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(describe(error)) from None
    with open(requests, "rb", buffering=0) as source, open(answers, "wb", buffering=1 << 16) as sink:
        sink.write(encode(greeting) + b"\n")
        sink.flush()
        Host(adapter, source, sink).serve()
    return 0


def _become(command: list[str]) -> int:
    try:
        if os.name == "posix":
            os.execvp(command[0], command)
        return subprocess.call(command)
    except OSError as error:
        raise UsageError(f"{command[0]}: {error.strerror}") from None


def greeting_of(adapter: Any, spec: str) -> Greeting:
    suites = [suite for suite in ("validate", "execute", "plan") if callable(getattr(adapter, suite, None))]
    if not suites:
        raise UsageError(f"{spec} has no validate, execute or plan method")
    members = {name: getattr(adapter, name, None) for name in Greeting.__struct_fields__}
    members = {"name": spec} | {name: _plain(value) for name, value in members.items() if value is not None}
    members |= {"protocol": PROTOCOL, "suites": suites}
    if hasattr(adapter, "execute_many"):
        members["batches"] = True
    members |= {name: str(members.get(name, "")) for name in ("name", "version")}
    if isinstance(members.get("ops"), Mapping):  # A table of kernels serves as the list of ops.
        members["ops"] = list(members["ops"])
    try:
        return msgspec.convert(members, Greeting, from_attributes=True)
    except msgspec.ValidationError as error:
        raise UsageError(f"{spec} declares something that can't be read: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(value) if isinstance(value, set | frozenset | range | Iterator | type({}.keys())) else value


def describe(error: BaseException) -> str:
    """The exception and where it was raised, on one line."""
    place = traceback.extract_tb(error.__traceback__)[-1:]
    where = f" ({os.path.basename(place[0].filename)}, line {place[0].lineno})" if place else ""
    return f"{type(error).__name__}: {error}{where}"


class Host:
    def __init__(self, adapter: Any, source: io.RawIOBase, sink: BinaryIO) -> None:
        self.adapter, self.source, self.sink = adapter, source, sink

    def serve(self) -> None:
        """Each answer goes out at once, so that a crash is blamed on the right case, unless the adapter `batches`."""
        holds_answers = getattr(self.adapter, "batches", False)
        for lines in self._arrivals():
            for answer in self._answers(lines):
                self.sink.write(encode(answer) + b"\n")
                if not holds_answers:
                    self.sink.flush()
            self.sink.flush()

    def _answers(self, lines: list[bytes]) -> Iterator[Answer]:
        requests = (self._read(line) for line in lines if line.strip())
        if not hasattr(self.adapter, "execute_many"):
            yield from map(self._answer, requests)
            return
        for executes, group in groupby(requests, lambda request: request[1] == "execute"):
            alike = list(group)
            yield from self._execute_many(alike) if executes else map(self._answer, alike)

    def _arrivals(self) -> Iterator[list[bytes]]:
        """The whole lines that have arrived so far."""
        partial, buffer = bytearray(), memoryview(bytearray(1 << 20))  # Each fresh one would be filled by glibc.
        while count := self.source.readinto(buffer):
            whole, newline, rest = bytes(buffer[:count]).rpartition(b"\n")
            if newline:
                yield (bytes(partial) + whole).split(b"\n")
                partial.clear()
            partial += rest
        yield [bytes(partial)]

    def _read(self, line: bytes) -> tuple[Any, str, Any]:
        """The request's id, verb and case. The verb of one that can't be read is empty, and the reason follows."""
        number = None
        try:
            request = _decode_request(line)
            number = request.id
            return number, request.do, (_decode_scenario if request.do == "plan" else case_from)(request.case)
        except (UsageError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return number, "", f"the request can't be read: {error}"

    def _answer(self, request: tuple[Any, str, Any]) -> Answer:
        number, verb, case = request
        if not verb:
            return Answer(number, "error", case)
        if verb not in STATUSES or not hasattr(self.adapter, verb):
            return Answer(number, "unsupported", f"this implementation can't {verb}")
        try:
            if verb == "execute":
                return _executed(number, case, self.adapter.execute(case))
            if verb == "plan":
                account = account_of(self.adapter, case, functools.partial(call_over, self.source, self.sink))
                return _variants(number, account, lambda each: Answer(number, "ok", outputs=msgspec.Raw(encode(each))))
            accepted = self.adapter.validate(case)
            if accepted is not None and not isinstance(accepted, bool | np.bool_):
                return Answer(number, "error", f"validate returned {type(accepted).__name__}, not None, True or False")
            return Answer(number, "accept" if accepted is None or accepted else "reject")
        except Exception as error:
            return _failed(number, error)

    def _execute_many(self, requests: list[tuple[Any, str, Any]]) -> Iterator[Answer]:
        """`execute_many` returns, for each case, its outputs or the exception that `execute` would raise."""
        for start in range(0, len(requests), LARGEST_BATCH):
            batch = requests[start : start + LARGEST_BATCH]
            try:
                results = self.adapter.execute_many([case for _, _, case in batch])
                answers = [
                    _failed(number, result) if isinstance(result, Exception) else _executed(number, case, result)
                    for (number, _, case), result in zip(batch, results, strict=True)
                ]
            except Exception:
                answers = map(self._answer, batch)  # One at a time, to learn whose exception it was.
            yield from answers


def _failed(number: Any, error: Exception) -> Answer:
    status = "reject" if isinstance(error, Rejected) else "unsupported" if isinstance(error, Unsupported) else "error"
    message = describe(error) if status == "error" else str(error)
    return Answer(number, status, message.encode(errors="replace").decode() or None)


def _executed(number: Any, case: Case, result: Any) -> Answer:
    """The result is a list of arrays, or one for each variant by name."""
    return _variants(number, result, functools.partial(_one_variant, number, case))


def _variants(number: Any, result: Any, answer_for: Callable[[Any], Answer]) -> Answer:
    if not (isinstance(result, Mapping) and result):
        return answer_for(result)
    distinct: dict[bytes, str] = {}
    for variant, each in result.items():
        answer = answer_for(each)
        if answer.status != "ok":
            return answer
        distinct.setdefault(bytes(answer.outputs), str(variant))
    (first, outputs), *others = ((variant, msgspec.Raw(outputs)) for outputs, variant in distinct.items())
    return Answer(number, "ok", outputs=outputs, variant=first, others=dict(others) or None)


def _one_variant(number: Any, case: Case, arrays: Any) -> Answer:
    if not isinstance(arrays, list | tuple):
        return Answer(number, "error", f"execute returned {type(arrays).__name__}, not a list of arrays")
    outputs = []
    for index, array in enumerate(map(np.asarray, arrays)):
        dtype = case.outputs[index].dtype if index < len(case.outputs) else None
        as_declared = dtype and (array.dtype == STORAGE[dtype] or (dtype is BOOLEAN and array.dtype == bool))
        name = dtype if as_declared else f"NumPy's {array.dtype}"
        outputs.append({"shape": array.shape, "dtype": name, "data": array.tobytes()})
    return Answer(number, "ok", outputs=msgspec.Raw(encode(outputs)))
