"""`nnconform check`."""

import sys
from pathlib import Path

import click

from . import options
from .outputs import Outputs, check_writable, deliver, outputs_with


@click.command()
@click.argument("file", required=False)
@options.model
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each case.")
@options.contract
@options.accuracy
@click.option("--line", type=click.IntRange(min=1), metavar="N", help="Only the cases that begin on this line.")
@options.baseline
@options.update_baseline
@outputs_with("--report")
def check(
    file: str | None,
    model: str | None,
    sizes: dict[str, str],
    as_json: bool,
    contract: str | None,
    line: int | None,
    baseline: str | None,
    update_baseline: bool,
    outputs: Outputs,
    **arithmetic: str,
) -> int:
    """Judge the cases in a file, or the layers of a .tflite or .onnx model.

    It gives each case's verdict, whether it is well-formed, and whether the output data that it holds is right.
    With a report or a baseline, failures are grouped into findings, as in a run.
    """
    import msgspec

    from ...conformance.arithmetic import Accuracy
    from ...conformance.contracts import DEFAULT_CONTRACT
    from ...conformance.errors import UsageError
    from ...impl.models import is_model
    from ...reports.text import counted, model_lines
    from ..checking import Checked, check_file, check_model
    from ..config import configured
    from ..models import model_for, summary

    if (file and model) or not (file := file or model):
        raise UsageError("name one file: of cases, or a model")
    layers = model_for(file if model or is_model(file) else None, sizes)

    contract = contract or str(configured(file, Path.cwd()).get("contract", DEFAULT_CONTRACT))
    accuracy, write = msgspec.convert(arithmetic, Accuracy), sys.stdout.buffer.write
    if outputs or baseline or update_baseline:
        from ..api import check_report

        if line:
            raise UsageError("--line shows one case, so it takes no report or baseline")
        check_writable(outputs, [file, baseline])

        def show(checked: Checked) -> None:
            if as_json:
                write(checked.json_line())

        report = check_report(
            layers or file,
            contract=contract,
            accuracy=accuracy,
            baseline=baseline,
            update_baseline=update_baseline,
            each=show,
        )
        sys.stdout.flush()
        if report.model and as_json:
            click.echo("\n".join(model_lines(report.model)), err=True)
        deliver(report, outputs, show=not as_json)
        return int(report.failed)
    total = failed = 0
    for checked in check_model(layers, contract, line) if layers else check_file(file, contract, accuracy, line):
        write(checked.json_line() if as_json else f"{checked.explanation()}\n".encode())
        total, failed = total + 1, failed + (not checked.ok)
    if layers:
        sys.stdout.flush()
        click.echo("\n".join(model_lines(summary(layers))), err=as_json)
    if not as_json:
        write(f"{counted(total, 'case')}: {total - failed:,} pass, {failed:,} fail\n".encode())
    return int(bool(failed))
