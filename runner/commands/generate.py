"""`nnconform generate`."""

from pathlib import Path
from typing import Any

import click

from . import options

DEFAULT_CASES = 100


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="execute (the default) or validate.")
@options.ops
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", help="Execute only this dtype. It repeats.")
@click.option("--layout", type=click.Choice(["NHWC", "NCHW"], case_sensitive=False), help="Execute only this layout.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same file.")
@click.option(
    "--cases",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"About how many for each op and suite. [default: {DEFAULT_CASES}, or with --minimal as many as a run has]",
)
@click.option(
    "--minimal", is_flag=True, help="Keep only the few cases that it takes to cover the same rules and cells."
)
@options.model
@options.contract
@options.accuracy
def generate(file: Path, dtypes: tuple[str, ...], layout: str | None, minimal: bool, **given: Any) -> int:
    """Write cases with their right answers, to run elsewhere.

    FILE ends in .jsonl, .jsonl.gz, .npz, or .h for C99. A header gets its checker, nnconform_check.h, beside it.
    """
    import msgspec

    from ...conformance.arithmetic import Accuracy
    from ...reports.text import counted, model_lines, printable
    from .. import generating
    from ..configuring import NOT_FOR_GENERATE, settings_for
    from ..models import summary_of_run

    accuracy = msgspec.convert({name: given.pop(name) for name in ("accumulator", "requantization")}, Accuracy)
    given["suites"] = given["suites"] or "execute"
    given["cases"] = given["cases"] or (None if minimal or given["model"] else DEFAULT_CASES)
    settings = settings_for("generate", ignoring=NOT_FOR_GENERATE, **given)
    greeting = generating.greeting_for(settings, dtypes, layout, accuracy)
    if model := summary_of_run(settings, greeting):
        click.echo("\n".join(model_lines(model)))
    counts = generating.write(file, settings, greeting, minimal)
    written = " and ".join(f"{counted(count, 'case')} to {suite}" for suite, count in counts.items())
    click.echo(printable(f"{file}: {written}; seed {settings.seed}"))
    return 0
