"""The files that a command writes its report to."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import Decorator, together

if TYPE_CHECKING:
    from ...reports.results import Report

Outputs = dict[str, str]  # The path for each format that was asked for.

# Each has a module of its name in `reports`. JSON comes first: every other format can be made from it later.
FORMATS = {
    "json": "Save the report.",
    "junit": "Write JUnit XML.",
    "html": "Write one self-contained HTML page.",
    "markdown": "Write Markdown, fit for a GitHub job summary.",
    "csv": "Write the counts and findings as CSV.",
}


def _collect(context: click.Context, parameter: click.Parameter, path: str | None) -> None:
    chosen = context.params.setdefault("outputs", {})
    if path is not None:
        chosen[parameter.name] = path


def outputs_with(json_flag: str) -> Decorator:
    """For a command whose `--json` means something else."""
    flags = {name: f"--{name}" for name in FORMATS} | {"json": json_flag}
    return together(
        *(
            click.option(flags[name], name, metavar="FILE", expose_value=False, callback=_collect, help=about)
            for name, about in FORMATS.items()
        )
    )


# The command gets one argument, `outputs`.
outputs = outputs_with("--json")


def check_writable(chosen: Outputs, inputs: Iterable[str | Path | None] = ()) -> None:
    """Call this before a run, which would otherwise be wasted. `inputs` are the files that the command reads."""
    from ...conformance.errors import UsageError
    from ...reports import storage

    taken = {Path(path).resolve(): "this command reads it" for path in inputs if path}
    for name, path in chosen.items():
        storage.check_writable(path)
        place = Path(path).resolve()
        if place in taken and not storage.is_stream(place):
            raise UsageError(f"the {name} report can't go to {path}: {taken[place]}")
        taken[place] = f"the {name} report goes there"


def deliver(report: Report | list[Report], chosen: Outputs, show: bool = True, since: Report | None = None) -> None:
    """Write the report's files, and print it unless `show` is False. Several reports stand side by side."""
    from ...reports import storage, terminal

    reports = report if isinstance(report, list) else [report]
    if "json" in chosen:
        storage.save(reports[0], chosen["json"])
    for name in sorted(chosen.keys() - {"json"}):
        writer = importlib.import_module(f"...reports.{name}", __package__)
        storage.write_whole(chosen[name], writer.render(*reports, since=since).encode())
    if show:  # Last, since a closed pipe ends the process.
        click.echo(terminal.render(*reports, since=since))
