"""
The Python API. Each function does what the command of its name does, and raises UsageError where that exits 2.

Modules that bring in Hypothesis are imported late, since `check` and `serve` do without it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..conformance.arithmetic import Accuracy
from ..conformance.case import Case
from ..conformance.codec import case_from
from ..conformance.contracts import DEFAULT_CONTRACT
from ..conformance.contracts import contract as contract_named
from ..conformance.golden import DEFAULT_ACCURACY
from ..impl import host
from ..impl.models import Model, is_model, read_model
from ..impl.target import Target
from ..reports.results import Report
from .checking import Checked, check_case, check_file, check_model
from .configuring import NOT_FOR_FUZZ, baseline_for, settings_for
from .models import summary
from .sources import prepared

Cases = str | Path | Model | Iterable[Case | Mapping[str, Any]]


def run(implementation: object, **settings: Any) -> Report:
    """
    Test an implementation: a name, `module:attr`, `file.py:attr` or `exec:COMMAND`, or an adapter or its class.

    The keywords are `suites`, `ops`, `seed`, `cases`, `jobs`, `budget`, `timeout`, `memory_mb`, `contract`,
    `allow_stricter`, `options`, `shard`, `fail_under`, `baseline`, `update_baseline` and `prune_baseline`.
    With `model`, a .tflite or .onnx file, the cases are its layers, and `sizes` gives values to its symbolic sizes.
    The report's `failed` is what the command's exit status 1 means.
    """
    from .campaign import campaign, concluded

    return concluded(campaign(settings_for(implementation, **settings)))


def fuzz(implementation: object, budget: float | str, **settings: Any) -> Report:
    """Test fresh cases for this many seconds, or for a time such as "10m"."""
    from . import fuzzing
    from .campaign import concluded

    return concluded(fuzzing.fuzz(settings_for(implementation, ignoring=NOT_FOR_FUZZ, budget=budget, **settings)))


def replay(implementation: object, source: str | Path | Report | None = None, *ids: str, **settings: Any) -> Report:
    """Run a report's findings, a case file's cases, or saved findings again. `source` may be a finding's id."""
    from . import replaying
    from .campaign import concluded

    source, chosen = prepared(implementation, source, settings)
    return concluded(replaying.replay(chosen, source, ids))


def _opened(cases: Cases) -> Cases:
    return read_model(cases) if isinstance(cases, str | Path) and is_model(cases) else cases


def check(
    cases: Cases, *, contract: str = DEFAULT_CONTRACT, accuracy: Accuracy = DEFAULT_ACCURACY
) -> Iterator[Checked]:
    """Judge the cases of a file, a model's distinct layers, or these cases, one at a time."""
    if isinstance(cases := _opened(cases), Model):
        return check_model(cases, contract)
    if isinstance(cases, str | Path):
        return check_file(cases, contract, accuracy)
    rules = contract_named(contract)
    return (
        check_case(case if isinstance(case, Case) else case_from(case), rules, accuracy).at(number)
        for number, case in enumerate(cases, start=1)
    )


def check_report(
    cases: Cases,
    *,
    contract: str = DEFAULT_CONTRACT,
    accuracy: Accuracy = DEFAULT_ACCURACY,
    baseline: str | Path | None = None,
    update_baseline: bool = False,
    each: Callable[[Checked], object] = lambda checked: None,
) -> Report:
    """Judge these cases, and report like a run. `each` is called with every case's result."""
    from .ledger import entered
    from .recorded import Recorded

    model = summary(cases) if isinstance(cases := _opened(cases), Model) else None
    source = model.path if model else str(cases) if isinstance(cases, str | Path) else None
    recorded = Recorded(source, contract, accuracy, baseline_for(baseline, update_baseline), model)
    for checked in check(cases, contract=contract, accuracy=accuracy):
        recorded.add(checked)
        each(checked)
    return entered(recorded.report(), str(baseline)) if update_baseline else recorded.report()


def serve(implementation: object, **options: Any) -> int:
    """Speak the wire protocol on standard input and output, for the rest of this process's life."""
    return host.serve(Target.of(implementation, options))
