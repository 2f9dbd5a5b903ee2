"""`nnconform replay`."""

from typing import Any

import click

from . import options
from .outputs import Outputs, outputs


@click.command()
@options.implementation
@click.argument("file", required=False)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.selection
@options.supervision
@options.baseline
@outputs
def replay(implementation: str, file: str | None, ids: tuple[str, ...], outputs: Outputs, **given: Any) -> int:
    """Run findings or cases again.

    FILE is a report or a case file, and IDs choose among a report's findings. Without FILE, the findings come from
    the .nnconform folder, where every run saves them.
    """
    from ...reports.results import Report
    from .. import replaying
    from ..settings import Settings
    from ..sources import prepared
    from .running import conduct

    source, settings = prepared(implementation, file, given)

    def job(settings: Settings, _progress: object, checkpoint: str | None) -> Report:
        return replaying.replay(settings, source, ids, checkpoint)

    return conduct(job, settings, outputs, reads=file)
