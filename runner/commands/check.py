"""`nnconform check`."""

import sys

import click

from . import options


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each case.")
@options.contract
@click.option("--accumulator", type=click.Choice(["Float32", "Float16"]), default="Float32", help="Of Float16 cases.")
@click.option("--requantization", type=click.Choice(["any", "double", "single"]), default="any", help="Its rounding.")
def check(file: str, as_json: bool, contract: str | None, **accuracy: str) -> int:
    """Judge the cases in a file.

    It gives each case's verdict, whether it is well-formed, and whether the output data that it holds is right.
    """
    import msgspec

    from ...conformance.arithmetic import Accuracy
    from ...conformance.contracts import DEFAULT_CONTRACT
    from ..checking import check_file

    total = failed = 0
    write = sys.stdout.buffer.write
    for checked in check_file(file, contract or DEFAULT_CONTRACT, msgspec.convert(accuracy, Accuracy)):
        write(checked.json_line() if as_json else f"{checked.explanation()}\n".encode())
        total, failed = total + 1, failed + (not checked.ok)
    if not as_json:
        write(f"{total:,} cases: {total - failed:,} pass, {failed:,} fail\n".encode())
    return int(bool(failed))
