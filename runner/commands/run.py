"""`nnconform run`."""

from typing import Any

import click

from . import options


@click.command()
@options.implementation
@options.selection
@click.option("--cases", type=click.IntRange(min=1), metavar="N", help="About how many for each op and suite.")
@click.option("--budget", type=options.POSITIVE, metavar="SECONDS", help="Stop generating after this long.")
@options.jobs
@options.supervision
@click.option("--json", "json_path", type=click.Path(dir_okay=False), help="Save the report.")
def run(implementation: str, json_path: str | None, **given: Any) -> int:
    """Test an implementation.

    IMPL is a registered name (reference, litert, onnxruntime, openvino, armnn), module:attr, file.py:attr, or
    exec:COMMAND for a program that speaks the wire protocol.
    """
    from tqdm import tqdm

    from ...conformance.errors import UsageError
    from ...reports import storage, terminal
    from ..api import settings_for
    from ..campaign import campaign, why_void

    tqdm.monitor_interval = 0  # Its thread would be there when the workers are forked.
    with tqdm(unit=" cases", unit_scale=True, leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done)

        report = campaign(settings_for(implementation, **given), progress)
    click.echo(terminal.render(report))
    if json_path:
        storage.save(report, json_path)
    if not report.new_findings and (reason := why_void(report)):
        raise UsageError(reason)
    return int(bool(report.new_findings))
