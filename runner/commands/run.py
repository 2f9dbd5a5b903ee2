"""`nnconform run`."""

from typing import Any

import click

from . import options
from .outputs import Outputs, outputs


@click.command()
@options.implementation
@options.selection
@options.model
@options.seed
@click.option("--cases", type=click.IntRange(min=1), metavar="N", help="About how many for each op and suite.")
@click.option("--budget", metavar="TIME", help="Stop generating after this long: seconds, or such as 10m.")
@click.option("--shard", metavar="I/N", help="Run only this part, counted from 1. `report` merges the parts.")
@options.jobs
@options.supervision
@options.baseline
@options.update_baseline
@options.prune_baseline
@options.fail_under
@outputs
def run(implementation: str, outputs: Outputs, **given: Any) -> int:
    """Test an implementation.

    IMPL is a registered name (reference, litert, onnxruntime, openvino, armnn), module:attr, file.py:attr, or
    exec:COMMAND for a program that speaks the wire protocol.
    """
    from ..campaign import campaign
    from ..configuring import settings_for
    from .running import conduct

    return conduct(campaign, settings_for(implementation, **given), outputs)
