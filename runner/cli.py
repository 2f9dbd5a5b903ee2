"""The `nnconform` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import os
import sys

import click

from .commands import check, export, fuzz, generate, listing, replay, report, run, serve

EXIT_NO_RUN = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="nnconform")
def cli() -> None:
    """Property-based conformance tests for neural-network operators.

    Exit status: 0 no failure, 1 failures found, 2 the run could not be made.
    """


for command in (
    run.run,
    fuzz.fuzz,
    replay.replay,
    export.export,
    check.check,
    report.report,
    generate.generate,
    serve.serve,
    listing.listing,
):
    cli.add_command(command)


def main() -> None:
    # Each core has a worker of its own, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A finding may quote what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # Collecting during the imports would add a tenth to the start.
    try:
        sys.exit(cli.main(standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        click.echo("nnconform: interrupted", err=True)
    except Exception as error:
        from ..conformance.errors import UsageError
        from ..reports.text import printable

        if not isinstance(error, UsageError):
            sys.excepthook(type(error), error, error.__traceback__)  # A bug of ours must not read as a finding.
        else:
            click.echo(f"nnconform: {printable(str(error))}", err=True)
    sys.exit(EXIT_NO_RUN)
