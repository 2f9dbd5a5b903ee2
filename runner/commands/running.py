"""What the commands that run an implementation share: progress, the report, and the exit status."""

import signal
from collections.abc import Callable

import click
from tqdm import tqdm

from ...reports import baseline
from ...reports.results import Report
from ...reports.text import printable
from ..campaign import Progress, concluded
from ..settings import Settings
from .outputs import Outputs, check_writable, deliver

Job = Callable[[Settings, Progress, str | None], Report]


def conduct(job: Job, settings: Settings, outputs: Outputs, unit: str = " cases", reads: str | None = None) -> int:
    check_writable(outputs, [settings.baseline_path, reads, settings.model and settings.model.path])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job still gets its report.
    tqdm.monitor_interval = 0  # Its thread would be there when the workers are forked.
    with tqdm(unit=unit, unit_scale=True, leave=False, disable=None) as bar:

        def progress(done: float, total: float) -> None:
            bar.total = total
            bar.update(done - bar.n)

        report = job(settings, progress, outputs.get("json"))
    deliver(report, outputs)
    for note in _notes(report, settings):
        click.echo(printable(f"nnconform: {note}"), err=True)
    return int(concluded(report).failed)


def _notes(report: Report, settings: Settings) -> list[str]:
    notes = []
    if settings.baseline_path and (settings.update_baseline or settings.prune_baseline):
        before, after = (
            {fault.id: fault for fault in each.faults}
            for each in (settings.baseline, baseline.load(settings.baseline_path))
        )
        widened = sum(before[each] != after[each] for each in before.keys() & after.keys())
        added, pruned = len(after.keys() - before.keys()), len(before.keys() - after.keys())
        notes.append(f"{settings.baseline_path}: {added} added, {widened} widened, {pruned} pruned")
        if settings.update_baseline and report.new_findings:
            notes.append("findings that weren't shrunk can't enter the baseline: update it again")
    if report.shard and settings.fail_under:
        notes.append("a shard isn't held to --fail-under: give it to `nnconform report`, which merges them")
    return notes
