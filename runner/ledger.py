"""A run's results as they come in, in flat memory and on disk, and the report that they end as."""

import platform
import shlex
import time
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from msgspec import structs

from ..conformance.contracts import DEFAULT_CONTRACT
from ..impl.protocol import Greeting
from ..impl.session import DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT
from ..reports import baseline, storage
from ..reports.coverage import gated
from ..reports.fault import Fault
from ..reports.results import NOT_REACHED, Finding, Implementation, Report, Row, Shard, consolidated
from . import saved
from .models import summary_of_run
from .settings import Settings, Unit

Place = tuple[str, str]  # A suite and an op.
# A new finding is written at once. Mere counts wait this long.
CHECKPOINT_SECONDS = 5
UNFINISHED = "it was killed, or is still running"


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        each: version(each) for each in ("nnconform", "hypothesis", "numpy")
    }


class Ledger:
    def __init__(self, settings: Settings, greeting: Greeting, checkpoint: str | Path | None, started: float) -> None:
        """`checkpoint` is a file that always holds the report so far."""
        options = {key: str(value) for key, value in settings.target.options.items()}
        self.blank = Report(
            implementation=Implementation(settings.target.spec, options, greeting.name, greeting.version),
            contract=settings.contract,
            seeds=[settings.seed],
            versions=versions(),
            model=summary_of_run(settings, greeting),
        )
        self.saved = saved.Saved(self.blank)
        self.rows: dict[Place, Row] = {}
        self.findings: dict[tuple[Fault, bool], Finding] = {}
        self.passing: set[Fault] = set()  # Earlier faults whose saved case now passes.
        self.started = started
        self._settings = settings
        self._checkpoint = None if checkpoint is None or storage.is_stream(Path(checkpoint)) else checkpoint
        self._written = 0.0

    def expect(self, units: Iterable[Unit], idle_rows: Iterable[Row] = (), shard: Shard | None = None) -> None:
        """Rows show as not reached until a result comes for them."""
        self.rows |= {(row.suite, row.op): row for row in idle_rows}
        self.rows |= {(unit.suite, unit.op): Row(unit.suite, unit.op, note=NOT_REACHED) for unit in units}
        self.blank.shard = shard

    def add(self, row: Row, findings: Iterable[Finding], seen: tuple[Fault, ...] = ()) -> None:
        """A finding of a `seen` fault wasn't shrunk, so it only adds to the count."""
        place = (row.suite, row.op)
        self.rows[place] = structs.replace(self.rows.get(place, Row(*place)) + row, note="")
        fresh = []
        for finding in findings:
            finding.replay = replay_command(self._settings, finding.id)
            if (first := self.findings.get(key := (finding.fault, finding.known))) is None:
                self.findings[key] = finding
                fresh.append(finding)
            elif finding.fault in seen:
                first.count += finding.count
                first.rare &= finding.rare
            else:
                (self.findings[key],) = consolidated([first, finding])
        self.saved.keep(fresh)
        if self._checkpoint and (fresh or time.time() > self._written + CHECKPOINT_SECONDS):
            storage.save(self.report(UNFINISHED), self._checkpoint)
            self._written = time.time()

    def report(self, stopped: str = "") -> Report:
        report = self.blank.holding(self.rows.values(), self.findings.values())
        report = structs.replace(report, seconds=round(time.time() - self.started, 3), stopped=stopped)
        return explained(report, self._settings.baseline)

    def close(self, stopped: str = "", explored: bool = True) -> Report:
        """The final report. Only a run that `explored` can show that a known fault is gone."""
        settings, report = self._settings, self.report(stopped)
        if report.findings:
            self.saved.keep(report.findings)
            saved.trim()
        stale = settings.baseline.stale(report, self.passing) if explored else []
        if settings.baseline_path and (settings.update_baseline or settings.prune_baseline):
            pruned = stale if settings.prune_baseline else []
            report = entered(report, settings.baseline_path, settings.update_baseline, pruned)
            stale = [fault for fault in stale if fault not in pruned]
        report.stale = [f"{baseline.line_of(fault)} [{fault.id}]" for fault in stale]
        return gated(report, settings.fail_under)


def explained(report: Report, known: baseline.Baseline) -> Report:
    findings = [
        structs.replace(each, reason=known.reason_for(each)) if each.known else each for each in report.findings
    ]
    return structs.replace(report, findings=findings)


def entered(report: Report, path: str, add: bool = True, pruned: Iterable[Fault] = ()) -> Report:
    """Update the baseline. The findings that enter it are then known."""
    updated = baseline.update(path, report.findings if add else (), pruned)
    marked = [structs.replace(each, known=each.known or (add and baseline.can_enter(each))) for each in report.findings]
    return explained(report.holding(report.rows, marked), updated)


def replay_command(settings: Settings, finding_id: str) -> str:
    chosen = {
        "contract": settings.contract != DEFAULT_CONTRACT and settings.contract,
        "timeout": settings.timeout != DEFAULT_TIMEOUT and settings.timeout,
        "memory_mb": settings.memory_mb != DEFAULT_MEMORY_MB and settings.memory_mb,
        "allow_stricter": settings.allow_stricter,
    }
    chosen = {name: value for name, value in chosen.items() if value}
    options = settings.target.options
    if settings.replay_name is None:
        keywords = "".join(f", {name}={value!r}" for name, value in (chosen | {"options": options}).items() if value)
        return f"nnconform.runner.replay(adapter, {finding_id!r}{keywords})"
    words = ["nnconform", "replay", settings.replay_name, finding_id]
    words += [word for key, value in options.items() for word in ("--option", f"{key}={value}")]
    for name, value in chosen.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)
