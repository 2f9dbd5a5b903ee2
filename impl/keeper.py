"""
The process that starts an implementation's children, and kills them when the run ends, however it ends.

It waits on a socket whose other end the runner holds, so even `kill -9` of the runner reaches it as the end of input.
For a Python adapter it imports what it safely can and then forks, which makes a restart take milliseconds.
It imports nothing heavy for a program.

Where forking won't do, this module is also the program that serves a Python adapter: it is then given no socket.
"""

import contextlib
import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import time
from typing import Any, NoReturn

START, STOP, KILL = b"s", b"q", b"k"
# How long a child that has been told to end may take, such as to write out its coverage data.
GRACE_SECONDS = 2.0


def keep(control: socket.socket, job: Any) -> None:
    """`job` is a program's command line, or a Target."""
    if not isinstance(job, list):
        _preload(job.spec)
    child, restarts = 0, False
    try:
        while True:
            order, pipes, _, _ = socket.recv_fds(control, 1, 3)
            if order == START:
                job, restarts = _shortcut(job) if restarts else job, True
                if not (child := os.fork()):
                    control.close()
                    _be_child(job, pipes)
                for pipe in pipes:
                    os.close(pipe)
                reply = child
            elif order:
                reply, child = _end(child, GRACE_SECONDS if order == STOP else 0), 0
            else:
                return
            control.sendall(reply.to_bytes(8, "little", signed=True))
    except ConnectionError:
        pass
    finally:
        if child:
            _end(child, 0)


def _preload(spec: str) -> None:
    """Users' modules are imported after the fork, since they may start threads."""
    from . import host, target  # noqa: F401

    if spec in target.BUNDLED:
        with contextlib.suppress(Exception):  # The child will meet the same error, and report it.
            importlib.import_module(target.BUNDLED[spec].partition(":")[0])
    gc.freeze()  # Or each child would walk all that was imported as it exits, and so copy its pages.


def _shortcut(job: Any) -> Any:
    """Once the first child has built Arm NN's bridge, the others run it directly, and start in half the time."""
    with contextlib.suppress(Exception):  # As in `_preload`.
        if not isinstance(job, list) and job.spec == "armnn":
            return job.load().command
    return job


def _be_child(job: Any, pipes: list[int]) -> NoReturn:
    os.setsid()
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    if not isinstance(job, list):
        raise SystemExit(serve(job))
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(job[0], job)
    except OSError as error:
        print(f"{job[0]}: {error.strerror}", file=sys.stderr)
        os._exit(127)


def serve(target: Any) -> int:
    from ..conformance.errors import UsageError
    from . import host

    try:
        return host.serve(target)
    except UsageError as error:
        print(error, file=sys.stderr)
        return 2


def _end(child: int, grace: float) -> int:
    """End the child and whatever it started. Returns its exit code, or minus its signal."""
    deadline, pause, ended, status = time.monotonic() + grace, 0.0002, 0, 0
    while not ended and time.monotonic() < deadline:
        time.sleep(pause := min(pause * 2, 0.02))
        ended, status = os.waitpid(child, os.WNOHANG)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    if not ended:
        os.kill(child, signal.SIGKILL)  # It may not have made its own group yet.
        _, status = os.waitpid(child, 0)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(serve(pickle.load(sys.stdin.buffer)))
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A run may see thousands of crashes.
    keep(socket.socket(fileno=int(sys.argv[1])), pickle.load(sys.stdin.buffer))
