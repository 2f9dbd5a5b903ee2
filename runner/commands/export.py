"""`nnconform export`."""

from pathlib import Path

import click

from . import options


@click.command()
@options.implementation
@click.argument("file", required=False)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproducers",
    show_default=True,
    help="Each reproducer gets a folder of its own in this one.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
def export(
    implementation: str, file: str | None, ids: tuple[str, ...], options: dict[str, str], folder: Path, force: bool
) -> int:
    """Write findings as models with stand-alone scripts.

    IMPL is litert, onnxruntime or openvino. FILE is a report or a case file, and IDs choose among a report's findings.
    Without FILE, the findings come from the .nnconform folder, where every run saves them.
    """
    from ...reports.reproducer import SCRIPT
    from ...reports.text import one_line
    from .. import exporting

    for outcome in exporting.export(implementation, file, ids, options, folder, force):
        if outcome.refusal:
            click.echo(one_line(f"nnconform: {outcome.refusal}"), err=True)
        else:
            click.echo(one_line(str(outcome.folder / SCRIPT)))
    return 0
