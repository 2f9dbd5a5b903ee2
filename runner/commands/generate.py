"""`nnconform generate`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from . import options

DEFAULT_CASES = 100


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="execute (the default) or validate.")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this operator. Like --suite, it repeats.")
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
    from importlib.metadata import version

    import msgspec

    from ...conformance.arithmetic import Accuracy
    from ...conformance.dtypes import DType
    from ...conformance.errors import UsageError, unknown
    from ...conformance.tensor import Layout
    from ...impl.protocol import PROTOCOL, Greeting
    from ...reports.text import counted, model_lines, printable
    from ...reports.vectors import files
    from ...reports.vectors.vector import Vector
    from .. import generating
    from ..api import settings_for
    from ..models import summary_of_run

    accuracy = {name: given.pop(name) for name in ("accumulator", "requantization")}
    given["suites"] = given["suites"] or "execute"
    given["cases"] = given["cases"] or (None if minimal or given["model"] else DEFAULT_CASES)
    settings = settings_for("generate", **given)
    dtypes, suites = tuple(name for each in dtypes for name in each.split(",")), ("execute", "validate")
    for kind, names, known in (("suite", settings.suites, suites), ("dtype", dtypes, [*map(str, DType)])):
        if strange := [name for name in names if name not in known]:
            raise unknown(kind, strange[0], known)
    greeting = Greeting(
        PROTOCOL,
        suites,
        dtypes=tuple(map(DType, dtypes)) or None,
        layouts=(Layout(layout),) if layout else None,
        accuracy=msgspec.convert(accuracy, Accuracy),
    )
    counts = Counter[str]()

    def counting(vectors: Iterable[Vector]) -> Iterator[Vector]:
        for vector in vectors:
            counts[vector.suite] += 1
            yield vector
        if not counts:
            raise UsageError("these options leave no case to write")

    facts = {name: version(name) for name in ("nnconform", "hypothesis", "numpy")}
    facts |= {"seed": settings.seed, "contract": settings.contract, **accuracy}
    about = ", ".join(f"{name} {value}" for name, value in facts.items())
    if model := summary_of_run(settings, greeting):
        click.echo("\n".join(model_lines(model)))
    vectors = generating.drawn(settings, greeting)
    files.write(counting(generating.minimal(vectors) if minimal else vectors), file, about)
    written = " and ".join(f"{counted(count, 'case')} to {suite}" for suite, count in counts.items())
    click.echo(printable(f"{file}: {written}; seed {settings.seed}"))
    return 0
