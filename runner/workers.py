"""Running units, in this process or on several cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from msgspec import structs

from ..conformance.errors import UsageError
from ..impl import process
from ..impl.session import Session
from ..reports.results import Finding, Row
from .settings import Settings, Unit
from .suite import Suite
from .suites import suites_for

# How long interrupted workers get to hand in what they have.
PARTING_SECONDS = 5


class Result(NamedTuple):
    unit: Unit
    row: Row
    findings: list[Finding]
    seconds: float


Work = Callable[[Suite], tuple[Row, list[Finding]]]


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A batch's thousands of live objects would set off one collection after another, for a tenth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.collect(1)


@_fewer_collections()
def run_unit(unit: Unit, session: Session, settings: Settings, work: Work = lambda suite: suite.run()) -> Result:
    started = time.monotonic()
    suite = suites_for(settings)[unit.suite]
    row, findings = work(suite(unit, session, structs.replace(settings, known=settings.known + unit.seen)))
    for finding in findings:
        finding.known &= finding.fault in settings.known or finding.fault not in unit.seen
    return Result(unit, row, findings, time.monotonic() - started)


def run_here(units: Iterable[Unit], session: Session, settings: Settings) -> Iterator[Result]:
    """On Ctrl-C it gives what there is, and then raises KeyboardInterrupt. So does `run_parallel`."""
    for unit in units:
        result = run_unit(unit, session, settings)
        yield result
        if result.row.note == "interrupted":
            raise KeyboardInterrupt


def run_parallel(units: Iterable[Unit], settings: Settings, jobs: int) -> Iterator[Result]:
    """A unit is taken from `units` only when a worker is free for it."""
    context: Any = multiprocessing.get_context(process.START_METHOD)
    waiting, busy, workers = iter(units), [], []

    def assign(pipe: Any) -> None:
        pipe.send(unit := next(waiting, None))
        if unit:
            busy.append(pipe)

    try:
        for _ in range(jobs):
            ours, theirs = context.Pipe()
            workers.append(context.Process(target=_work, args=(theirs, settings), daemon=True))
            workers[-1].start()
            theirs.close()
            assign(ours)
        while busy:
            for pipe in wait(busy):
                result = _receive(pipe)
                busy.remove(pipe)
                yield result
                if result.row.note == "interrupted":
                    raise KeyboardInterrupt
                assign(pipe)
    except KeyboardInterrupt:
        yield from _last_words(workers, busy)
        raise
    finally:
        for worker in workers:
            worker.join(0 if busy or sys.exception() else PARTING_SECONDS)
            worker.kill()
            worker.join()


def _receive(pipe: Any) -> Result:
    try:
        result = pipe.recv()
    except (EOFError, ConnectionError):
        raise UsageError("a worker process died") from None
    if isinstance(result, BaseException):
        raise result
    return result


def _last_words(workers: list[Any], busy: list[Any]) -> Iterator[Result]:
    if os.name == "posix":  # A terminal's Ctrl-C has reached them already, but a signal sent to this process hasn't.
        for worker in workers:
            if worker.is_alive():
                os.kill(worker.pid, signal.SIGINT)
    deadline = time.monotonic() + PARTING_SECONDS
    for pipe in busy:
        try:
            if pipe.poll(max(deadline - time.monotonic(), 0)):
                yield _receive(pipe)
        except (UsageError, KeyboardInterrupt):
            continue


def _work(pipe: Any, settings: Settings) -> None:
    signal.signal(signal.SIGINT, _interrupt_once)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        with settings.session() as session:
            for unit in iter(pipe.recv, None):
                pipe.send(run_unit(unit, session, settings))
    except (UsageError, KeyboardInterrupt) as error:
        pipe.send(error)


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)  # The keeper then finds its socket closed, and kills the implementation.
