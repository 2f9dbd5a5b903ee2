"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _pairs(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in values:
        key, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        if key in pairs:
            raise click.BadParameter(f"{key} is given twice")
        pairs[key] = value
    return pairs


implementation = together(
    click.argument("implementation", metavar="IMPL"),
    click.option("--option", "options", multiple=True, metavar="KEY=VALUE", callback=_pairs, help="For the adapter."),
)
contract = click.option("--contract", metavar="NAME", help="armnn-21.02 (the default), armnn-20.08 or strict.")
accuracy = together(
    click.option(
        "--accumulator", type=click.Choice(["Float32", "Float16"]), default="Float32", help="Of Float16 cases."
    ),
    click.option(
        "--requantization", type=click.Choice(["any", "double", "single"]), default="any", help="Its rounding."
    ),
)
ops = click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this operator. Like --suite, it repeats.")
selection = together(
    click.option("--suite", "suites", multiple=True, metavar="NAME", help="validate, execute, robustness or plan."), ops
)
model = together(
    click.option("--model", metavar="FILE", help="Take the cases from the layers of a .tflite or .onnx model."),
    click.option(
        "--size", "sizes", multiple=True, metavar="NAME=N", callback=_pairs, help="For a symbolic size of the model."
    ),
)
seed = click.option("--seed", type=int, help="The same seed gives the same cases. By default a fresh one.")
supervision = together(
    click.option("--timeout", metavar="SECONDS", help="For one case. [default: 10]"),
    click.option(
        "--memory-mb", type=click.IntRange(min=1), metavar="N", help="For the implementation. [default: 4096]"
    ),
    contract,
    click.option(
        "--allow-stricter/--no-allow-stricter",
        default=None,
        help="Don't fail a validator for rejecting more than the contract.",
    ),
)
jobs = click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Workers. By default one for each core.")
baseline = click.option("--baseline", metavar="FILE", help="Known faults, which don't fail the run.")
update_baseline = click.option("--update-baseline", is_flag=True, help="Add the findings to the baseline.")
prune_baseline = click.option("--prune-baseline", is_flag=True, help="Remove the entries that no longer fail.")
fail_under = click.option(
    "--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="Fail if coverage is lower than this."
)
