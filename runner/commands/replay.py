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
    from .. import replaying
    from .running import conduct

    source, settings = replaying.prepared(implementation, file, given)
    return conduct(lambda *job: replaying.replay(settings, source, ids, job[2]), settings, outputs, reads=file)
