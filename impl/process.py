"""A child process and its pipes."""

import contextlib
import os
import pickle
import re
import select
import signal
import socket
import subprocess
import sys
import time

from ..conformance.errors import UsageError
from . import keeper
from .target import Target

KEEPER = [sys.executable, "-P", "-m", keeper.__name__]
# Forking spares a child its imports. Windows can't, and macOS's system libraries don't survive it.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
LOG_BYTES, LOG_LINES = 4096, 8
# The end of a Python crash's traceback is our own frames. They would crowd out the adapter's, and its last words.
_HOST_FRAMES = re.compile(r'^  File ".*host\.py", line \d+ in (?:_answer|_execute_many)$[\s\S]*', re.MULTILINE)


def _environment() -> dict[str, str]:
    # glibc then fills fresh memory with a large float, so that a kernel that reads it isn't right by luck.
    return {"MALLOC_PERTURB_": "165", **os.environ}


def _as_program(target: Target) -> tuple[list[str], bytes]:
    """A command line that serves the target, and what it must be sent before it greets."""
    return (command, b"") if (command := target.command) else (KEEPER, pickle.dumps(target))


class Launcher:
    """Starts and ends one child at a time, through a keeper process."""

    def __init__(self, target: Target) -> None:
        is_forked = START_METHOD == "fork" and not target.command
        job, self.preamble = (target, b"") if is_forked else _as_program(target)
        self._control, theirs = socket.socketpair()
        with theirs:
            self._keeper = subprocess.Popen(
                [*KEEPER, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_environment(),
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C, and of a kill of the runner's group.
            )
        assert self._keeper.stdin
        with self._keeper.stdin as pipe:
            pipe.write(pickle.dumps(job))

    def start(self, pipes: list[int]) -> int:
        return self._order(keeper.START, pipes)

    def end(self, patiently: bool) -> int:
        return self._order(keeper.STOP if patiently else keeper.KILL, [])

    def _order(self, order: bytes, pipes: list[int]) -> int:
        reply = b""
        with contextlib.suppress(ConnectionError):
            if pipes:
                socket.send_fds(self._control, [order], pipes)
            else:
                self._control.sendall(order)
            reply = self._control.recv(8, socket.MSG_WAITALL)
        if not reply:
            raise UsageError("the process that supervises the implementation has died")
        return int.from_bytes(reply, "little", signed=True)

    def close(self) -> None:
        """Closing twice is harmless."""
        self._control.close()
        self._keeper.wait()


class WindowsLauncher:
    """Windows has no fork, and no process groups to kill."""

    def __init__(self, target: Target) -> None:
        if not hasattr(os, "set_blocking"):
            raise UsageError("on Windows, running an implementation needs Python 3.12 or later")
        self._command, self.preamble = _as_program(target)

    def start(self, pipes: list[int]) -> int:
        stdin, stdout, stderr = pipes
        try:
            self._child = subprocess.Popen(self._command, stdin=stdin, stdout=stdout, stderr=stderr, env=_environment())
        except OSError as error:
            raise UsageError(f"{self._command[0]}: {error.strerror}") from None
        return self._child.pid

    def end(self, patiently: bool) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._child.wait(keeper.GRACE_SECONDS if patiently else 0)
        self._child.kill()
        return self._child.wait()

    def close(self) -> None:
        pass


def launcher_for(target: Target) -> Launcher | WindowsLauncher:
    return Launcher(target) if os.name == "posix" else WindowsLauncher(target)


class Child:
    """It reads while it writes, since a child that can't write its answers stops reading requests."""

    def __init__(self, launcher: Launcher | WindowsLauncher) -> None:
        self._launcher = launcher
        (stdin, self._stdin), (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        for pipe in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(pipe, False)
            _enlarge(pipe)
        try:
            self.pid = launcher.start([stdin, stdout, stderr])
        finally:
            for pipe in (stdin, stdout, stderr):
                os.close(pipe)
        self._open = [self._stdout, self._stderr]
        self._unsent = memoryview(launcher.preamble)
        self._partial = bytearray()
        self._log = b""
        self.printed = 0  # Bytes on both outputs. The session resets it.

    @property
    def closed(self) -> bool:
        return self._stdout not in self._open

    def send(self, data: bytes) -> None:
        self._unsent = memoryview(bytes(self._unsent) + data if self._unsent else data)

    def exchange(self, seconds: float) -> bytes:
        """Write what fits, wait at most this long for output, and return the whole lines that have come."""
        if self._unsent:
            try:
                self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]
            except BlockingIOError:
                pass
            except OSError:  # It has stopped reading. The end of its output, or the time limit, will say why.
                self._unsent = memoryview(b"")
        ready = self._ready(seconds)
        if self._stderr in ready:
            self.note(self._read(self._stderr))
        chunk = self._read(self._stdout) if self._stdout in ready else b""
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline and self._partial:
            whole = bytes(self._partial) + whole
            self._partial.clear()
        self._partial += rest
        return whole

    def _ready(self, seconds: float) -> list[int]:
        if sys.platform == "win32":  # Its pipes can't be waited on.
            time.sleep(min(seconds, 0.001))
            return list(self._open)
        poll = select.poll()
        for pipe in self._open:
            poll.register(pipe, select.POLLIN)
        if self._unsent:
            poll.register(self._stdin, select.POLLOUT)
        return [pipe for pipe, _ in poll.poll(seconds * 1000)]

    def _read(self, pipe: int) -> bytes:
        try:
            chunk = os.read(pipe, 1 << 16)
        except BlockingIOError:
            return b""
        if not chunk:
            self._open.remove(pipe)
        self.printed += len(chunk)
        return chunk

    def note(self, text: bytes) -> None:
        self._log = (self._log + text[-LOG_BYTES:])[-LOG_BYTES:]

    @property
    def log(self) -> str:
        """The last lines that it printed besides its answers."""
        text = (self._log + self._partial[-LOG_BYTES:]).decode(errors="replace")
        text = _HOST_FRAMES.sub("", text)
        return "\n".join([_shortened(line) for line in text.splitlines() if line.strip()][-LOG_LINES:])

    def resident_bytes(self) -> int | None:
        """The memory of the child and its descendants, or None if it has exited."""
        import psutil  # Only slow answers get here.

        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
        except psutil.Error:
            return 0

    def end(self, patiently: bool) -> str:
        """Returns how it ended, in words."""
        os.close(self._stdin)
        try:
            code = self._launcher.end(patiently)
            for _ in range(32):  # What it printed last is what matters, and a pipe holds no more than this.
                if self._stderr in self._open and (chunk := self._read(self._stderr)):
                    self.note(chunk)
        finally:
            os.close(self._stdout)
            os.close(self._stderr)
        if code >= 0:
            return f"exited with status {code}"
        return f"was killed by {signal.Signals(-code).name if -code in set(signal.Signals) else f'signal {-code}'}"


def _shortened(line: str) -> str:
    """A failed assertion's condition comes last, after a signature of any length."""
    return line if len(line) <= 400 else f"{line[:100]} ... {line[-300:]}"


def _enlarge(pipe: int) -> None:
    """A whole batch then goes in one write, and the two processes don't wake each other for every request."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
