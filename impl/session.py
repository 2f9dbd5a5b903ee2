"""A supervised conversation with an implementation: whatever the child does, each request gets an answer."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import msgspec

from ..conformance.errors import UsageError, unknown
from ..conformance.ops import OPERATORS
from .process import Child, launcher_for
from .protocol import FATAL, PROTOCOL, STATUSES, Answer, Greeting
from .target import BUNDLED, Target

DEFAULT_TIMEOUT = 10.0
DEFAULT_MEMORY_MB = 4096
# What a child may print for one case, on top of a multiple of the request's size.
FLOOD_BYTES = 64 << 20
# How long a child may be quiet before its memory is looked at.
WATCH_SECONDS = 0.1
_answers = msgspec.json.Decoder(Answer)
_MEANT_AS_ANSWER = re.compile(rb'\s*\{\s*"(id|status)"\s*:')
_MEANT_AS_CALL = re.compile(rb'\s*\{(.*,)??\s*"call"\s*:')


class Fatal(Exception):
    """The child can't go on. The arguments are a status in `FATAL` and a message."""


class Session:
    def __init__(self, target: Target, timeout: float = DEFAULT_TIMEOUT, memory_mb: int = DEFAULT_MEMORY_MB) -> None:
        self.target, self.timeout, self._memory_mb = target, timeout, memory_mb
        # A bundled adapter may have a bridge to compile.
        self._start_seconds = 600 if target.spec in BUNDLED else max(20, 3 * timeout)
        self._launcher = launcher_for(target)
        self._child: Child | None = None
        self._next_id = 1
        self._used = False
        self._watched = self._progressed = 0.0
        self.slowest = 0.0  # The longest wait for an answer that did come.
        try:
            self.greeting = self._start()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self._end(patiently=True)
        finally:
            self._launcher.close()

    def refresh(self) -> None:
        """Let the next request meet a process that has seen no other."""
        if self._used:
            # A forked Python copies every page as it shuts down, which takes longer than the restart.
            self._end(patiently=bool(self.target.command))

    def ask(self, verb: str, cases: Sequence[bytes]) -> list[Answer]:
        """
        The answers to these encoded cases, up to and including the first that ends the child.

        If the child takes in requests together, the unanswered ones go again one at a time, to find which it was.
        """
        answers = self._pipeline(verb, cases)
        if answers[-1].status not in FATAL or not self.greeting.batches or len(cases) == 1:
            return answers
        death = answers.pop()
        for index in range(first := len(answers), len(cases)):
            answers += self._pipeline(verb, cases[index : index + 1])
            if answers[-1].status in FATAL:
                return answers
        # The time limit is for one case, and each has kept to it.
        return answers if death.status == "timeout" else [*answers[:first], death]

    def _pipeline(self, verb: str, cases: Sequence[bytes]) -> list[Answer]:
        child = self.child()
        first, statuses = self._next_id, STATUSES[verb]
        self._next_id += len(cases)
        request = b'{"id":%%d,"do":"%b","case":%%b}\n' % verb.encode()
        child.send(b"".join([request % numbered for numbered in enumerate(cases, first)]))
        answers: list[Answer] = []
        try:
            for text in self.output(self.timeout, FLOOD_BYTES + 16 * max(map(len, cases))):
                before = len(answers)
                for answer in self._parse(text, first + before):
                    if len(answers) == len(cases):
                        answers.pop()
                        raise Fatal("malformed", "the implementation answered one request twice")
                    if answer.id != first + len(answers):
                        if answers and answer.id == answers[-1].id:
                            answers.pop()
                        raise Fatal("malformed", f"an answer has id {answer.id!r:.40}, out of order")
                    if answer.status not in statuses:
                        raise Fatal("malformed", f"an answer to {verb} has status {answer.status!r:.40}")
                    answers.append(answer)
                if len(answers) > before:
                    self.progress()
                if len(answers) == len(cases):
                    break
                # Waking for each answer costs more than the answers do, and none takes under 10 microseconds.
                if (awaited := len(cases) - len(answers)) > 10:
                    time.sleep(min(1e-5 * awaited + 2e-4, 0.005))
        except Fatal as fatal:
            answers[len(cases) - 1 :] = []
            answers.append(self.bury(fatal))
        except BaseException:
            self._end(patiently=False)
            raise
        return answers

    def converse(self, scenario: bytes, reply: Callable[[bytes], bytes]) -> Answer:
        """The answer to a plan request. Each call that comes first goes to `reply`, which may raise Fatal."""
        child, number = self.child(), self._next_id
        self._next_id += 1
        child.send(b'{"id":%d,"do":"plan","case":%b}\n' % (number, scenario))
        try:
            for text in self.output(self.timeout, FLOOD_BYTES + 16 * len(scenario)):
                for line in text.split(b"\n"):
                    if b'"call"' in line and _MEANT_AS_CALL.match(line):
                        self.progress()
                        child.send(reply(line) + b"\n")
                    elif answer := next(self._parse(line, number), None):
                        if answer.id != number or answer.status not in STATUSES["plan"]:
                            found = f"id {answer.id!r:.40} and status {answer.status!r:.40}"
                            raise Fatal("malformed", f"the answer to plan request {number} has {found}")
                        self.progress()
                        return answer
            raise AssertionError("the output ends only by raising")
        except Fatal as fatal:
            return self.bury(fatal)
        except BaseException:
            self._end(patiently=False)
            raise

    def _parse(self, text: bytes, expected_id: int) -> Iterator[Answer]:
        try:
            answers = _answers.decode_lines(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
        else:
            yield from answers
            return
        for line in text.split(b"\n"):
            try:
                yield _answers.decode(line.decode(errors="replace"))
                expected_id += 1
            except (msgspec.DecodeError, RecursionError) as error:
                self.child().note(line + b"\n")
                if _MEANT_AS_ANSWER.match(line) and re.search(rb'"id"\s*:\s*"?%d\b' % expected_id, line):
                    raise Fatal("malformed", f"an answer can't be read: {error}") from None

    def child(self) -> Child:
        """The running child, started afresh if the last one has ended."""
        if self._child is None:
            self._start()
        assert self._child
        self._used = True
        return self._child

    def output(self, timeout: float, flood_bytes: int = FLOOD_BYTES) -> Iterator[bytes]:
        """Whole lines as they come, until a limit is passed. Each limit counts from the last call of `progress`."""
        child = self._child
        assert child
        self._progressed, child.printed = time.monotonic(), 0
        while True:
            if text := child.exchange(min(WATCH_SECONDS, timeout)):
                yield text
            now = time.monotonic()
            if child.closed:
                raise Fatal("crash", "")
            if child.printed > flood_bytes:
                raise Fatal("flood", f"the implementation printed over {flood_bytes >> 20} MB without answering")
            if now - self._watched > (WATCH_SECONDS if now - self._progressed > WATCH_SECONDS else 2):
                self._watch(child, quiet=not text)
            if now - self._progressed > timeout:
                raise Fatal("timeout", f"no answer came in {timeout:g} s")

    def progress(self) -> None:
        assert self._child
        now = time.monotonic()
        self.slowest, self._progressed, self._child.printed = max(self.slowest, now - self._progressed), now, 0

    def _watch(self, child: Child, quiet: bool) -> None:
        self._watched = time.monotonic()
        resident = child.resident_bytes()
        if resident is None and quiet:  # A process that it started still holds its output open.
            raise Fatal("crash", "")
        if (resident or 0) > self._memory_mb << 20:
            raise Fatal("memory", f"the implementation took over {self._memory_mb} MB of memory")

    def bury(self, fatal: Fatal) -> Answer:
        """End the child, and make up the answer that tells of it."""
        child, (status, message) = self._child, fatal.args
        assert child
        ending = self._end(patiently=status == "crash")
        return Answer(None, status, message or f"the implementation {ending}", log=child.log)

    def _end(self, patiently: bool) -> str:
        child, self._child, self._used = self._child, None, False
        return child.end(patiently) if child else ""

    def _start(self) -> Greeting:
        self._child = child = Child(self._launcher)
        self._watched = time.monotonic() + 1
        try:
            for text in self.output(self._start_seconds):
                for line in text.split(b"\n"):
                    if line.lstrip(b"\xef\xbb\xbf \t").startswith(b"{") and b'"protocol"' in line:
                        self._watched = time.monotonic()
                        return self._greeting_in(line)
                    child.note(line + b"\n")
            raise AssertionError("the output ends only by raising")
        except Fatal as fatal:
            death = self.bury(fatal)
            # An adapter's host exits with 2 once it has said what is wrong.
            explained = not self.target.command and death.message == "the implementation exited with status 2"
            reason = death.log if explained else f"{death.message}\n{death.log}".strip()
            raise UsageError(f"{self.target.spec} did not start: {reason}") from None

    def _greeting_in(self, line: bytes) -> Greeting:
        try:
            greeting = msgspec.json.decode(line.decode("utf-8-sig", errors="replace"), type=Greeting)
        except (msgspec.DecodeError, RecursionError) as error:
            raise UsageError(f"{self.target.spec} sent a greeting that can't be read: {error}") from None
        if greeting.protocol != PROTOCOL:
            raise UsageError(f"{self.target.spec} speaks protocol {greeting.protocol}, not {PROTOCOL}")
        by_op = [claim for claim in (greeting.dtypes, greeting.layouts, greeting.ranks) if isinstance(claim, dict)]
        for names in (greeting.ops or (), greeting.executes or (), greeting.partial, *by_op):
            for name in names:
                if name not in OPERATORS:
                    raise UsageError(f"{self.target.spec} claims an {unknown('op', name, OPERATORS)}")
        return greeting
