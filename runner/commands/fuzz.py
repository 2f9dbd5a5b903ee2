"""`nnconform fuzz`."""

from typing import Any

import click

from . import options
from .outputs import Outputs, outputs


@click.command()
@options.implementation
@click.option("--budget", metavar="TIME", default="10m", show_default=True, help="Seconds, or such as 10m or 1h30m.")
@options.selection
@options.seed
@options.jobs
@options.supervision
@options.baseline
@options.update_baseline
@options.prune_baseline
@options.fail_under
@outputs
def fuzz(implementation: str, outputs: Outputs, **given: Any) -> int:
    """Test fresh cases until the time is up.

    More of the time goes to ops whose rules and cells are least covered, and whose errors come nearest their bounds.
    The --json report is rewritten with each new finding, so a job that is killed keeps them.
    """
    from .. import fuzzing
    from ..configuring import NOT_FOR_FUZZ, settings_for
    from .running import conduct

    return conduct(fuzzing.fuzz, settings_for(implementation, ignoring=NOT_FOR_FUZZ, **given), outputs, unit=" s")
