"""
The Python API. Each function does what the command of its name does, and raises UsageError where that exits 2.

Modules that bring in Hypothesis are imported late, since `check` and `serve` do without it.
"""

import inspect
import os
import random
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..conformance.arithmetic import Accuracy
from ..conformance.case import Case
from ..conformance.codec import case_from
from ..conformance.contracts import DEFAULT_CONTRACT
from ..conformance.contracts import contract as contract_named
from ..conformance.errors import UsageError, unknown
from ..conformance.golden import DEFAULT_ACCURACY
from ..impl import host
from ..impl.models import Model, is_model, read_model
from ..impl.target import Target
from ..reports import baseline as baselines
from ..reports import storage
from ..reports.results import Report
from . import config
from .checking import Checked, check_case, check_file, check_model
from .models import model_for, summary
from .settings import Settings

Cases = str | Path | Model | Iterable[Case | Mapping[str, Any]]
# The keys of `[tool.nnconform]` that these commands pass over.
NOT_FOR_FUZZ = ("seed", "cases", "budget")
NOT_FOR_MODELS = ("suites", "cases", "fail_under")
NOT_FOR_REPLAY = ("suites", "ops", "baseline", "fail_under")


def fresh_seed() -> int:
    return random.SystemRandom().randrange(1_000_000)


def settings_for(
    implementation: object, *, folder: Path | None = None, ignoring: Container[str] = (), **keywords: Any
) -> Settings:
    """Keywords that are None or empty give way to the pyproject.toml of `folder`, and then to the defaults."""
    given = {name: _plain(value) for name, value in keywords.items() if value is not None}
    model = model_for(given.pop("model", None), given.pop("sizes", None))
    name = implementation if isinstance(implementation, str) else _shell_name(implementation)
    chosen = config.configured(name or "", folder or Path.cwd())
    chosen = {key: value for key, value in chosen.items() if key not in ignoring}
    chosen = {key: value for key, value in chosen.items() if not (model and key in NOT_FOR_MODELS)}
    options = chosen.pop("options", {}) | dict(given.pop("options", {}))
    chosen |= config.checked({key: value for key, value in given.items() if value != ()})
    for key in chosen.keys() - {*Settings.__struct_fields__}:
        raise unknown("setting", key, config.Choices.__struct_fields__)
    if implementation == "reference" and chosen.get("contract", DEFAULT_CONTRACT) != DEFAULT_CONTRACT:
        options.setdefault("contract", chosen["contract"])
    if "shard" in chosen:
        chosen["shard"] = config.shard_in(chosen["shard"])
        if "seed" not in chosen:
            raise UsageError("--shard needs --seed, the same for every shard, so that they are parts of one run")
        if chosen.get("prune_baseline"):
            raise UsageError("one shard can't tell that a fault is gone, so --prune-baseline needs a whole run")
    path = chosen.get("baseline") or None
    baseline = _baseline(path, chosen.get("update_baseline", False), chosen.get("prune_baseline", False))
    derived = {
        "target": Target.of(implementation, options),
        "suites": _names(chosen.get("suites", ())),
        "ops": _names(chosen.get("ops", ())),
        "model": model,
        "baseline": baseline,
        "baseline_path": path,
        "known": (*baseline.faults, *chosen.get("known", ())),
        "credit_rare_forms": not chosen.get("update_baseline"),
        "replay_name": name if all(isinstance(value, str) for value in options.values()) else None,
    }
    return Settings(**{"seed": fresh_seed(), "retry_saved": "seed" not in chosen and not model} | chosen | derived)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else value


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(name.strip() for each in ([names] if isinstance(names, str) else names) for name in each.split(","))


def _shell_name(adapter: Any) -> str | None:
    """`file.py:attr`, for a class or factory at the top level of a module other than the running script."""
    if not (inspect.isclass(adapter) or inspect.isfunction(adapter)) or "<" in adapter.__qualname__:
        return None
    module = inspect.getmodule(adapter)
    if module is None or module.__name__ == "__main__" or not getattr(module, "__file__", None):
        return None
    return f"{module.__name__ if module.__package__ else os.path.relpath(str(module.__file__))}:{adapter.__qualname__}"


def _baseline(path: str | Path | None, update: bool, prune: bool = False) -> baselines.Baseline:
    if not path:
        if update or prune:
            raise UsageError("there is no baseline to change: name its file with --baseline")
        return baselines.Baseline()
    if update or prune:
        storage.check_writable(path)
    return baselines.load(path, missing_ok=update)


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

    source, chosen = replaying.prepared(implementation, source, settings)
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
    recorded = Recorded(source, contract, accuracy, _baseline(baseline, update_baseline), model)
    for checked in check(cases, contract=contract, accuracy=accuracy):
        recorded.add(checked)
        each(checked)
    return entered(recorded.report(), str(baseline)) if update_baseline else recorded.report()


def serve(implementation: object, **options: Any) -> int:
    """Speak the wire protocol on standard input and output, for the rest of this process's life."""
    return host.serve(Target.of(implementation, options))
