"""From the keywords of a call, and the pyproject.toml behind them, to the settings of a run."""

import inspect
import os
import random
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..conformance.contracts import DEFAULT_CONTRACT
from ..conformance.errors import UsageError, unknown
from ..impl.target import Target
from ..reports import baseline as baselines
from ..reports import storage
from . import config
from .models import model_for
from .settings import Settings

# The keys of `[tool.nnconform]` that these commands pass over.
NOT_FOR_FUZZ = ("seed", "cases", "budget")
NOT_FOR_GENERATE = ("baseline",)
NOT_FOR_MODELS = ("suites", "cases", "fail_under")
NOT_FOR_REPLAY = ("suites", "ops", "baseline", "fail_under")


def settings_for(
    implementation: object, *, folder: Path | None = None, ignoring: Iterable[str] = (), **keywords: Any
) -> Settings:
    """Keywords that are None or empty give way to the pyproject.toml of `folder`, and then to the defaults."""
    given = {name: _plain(value) for name, value in keywords.items() if value is not None}
    model = model_for(given.pop("model", None), given.pop("sizes", None))
    name = implementation if isinstance(implementation, str) else _shell_name(implementation)
    chosen = config.configured(name or "", folder or Path.cwd())
    ignored = {*ignoring, *(NOT_FOR_MODELS if model else ())}
    chosen = {key: value for key, value in chosen.items() if key not in ignored}
    options = chosen.pop("options", {}) | dict(given.pop("options", {}))
    chosen |= config.checked({key: value for key, value in given.items() if value != ()})
    for key in chosen.keys() - {*Settings.__struct_fields__}:
        raise unknown("setting", key, config.Choices.__struct_fields__)
    if implementation == "reference" and chosen.get("contract", DEFAULT_CONTRACT) != DEFAULT_CONTRACT:
        options.setdefault("contract", chosen["contract"])
    if "shard" in chosen:
        chosen["shard"] = config.shard_in(str(chosen["shard"]))
        if "seed" not in chosen:
            raise UsageError("--shard needs --seed, the same for every shard, so that they are parts of one run")
        if chosen.get("prune_baseline"):
            raise UsageError("one shard can't tell that a fault is gone, so --prune-baseline needs a whole run")
    path = chosen.get("baseline") or None
    baseline = baseline_for(path, chosen.get("update_baseline", False), chosen.get("prune_baseline", False))
    derived = {
        "target": Target.of(implementation, options),
        "suites": names_in(chosen.get("suites", ())),
        "ops": names_in(chosen.get("ops", ())),
        "model": model,
        "baseline": baseline,
        "baseline_path": path,
        "known": (*baseline.faults, *chosen.get("known", ())),
        "rare": () if chosen.get("update_baseline") else baseline.rare,
        "deepen": chosen.get("update_baseline", False),
        "replay_name": name if all(isinstance(value, str) for value in options.values()) else None,
    }
    defaults = {"seed": random.SystemRandom().randrange(1_000_000), "retry_saved": "seed" not in chosen and not model}
    return Settings(**defaults | chosen | derived)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else value


def names_in(names: str | Iterable[str]) -> tuple[str, ...]:
    """Each may be several, with commas between."""
    return tuple(name.strip() for each in ([names] if isinstance(names, str) else names) for name in each.split(","))


def _shell_name(adapter: Any) -> str | None:
    """`file.py:attr`, for a class or factory at the top level of a module other than the running script."""
    if not (inspect.isclass(adapter) or inspect.isfunction(adapter)) or "<" in adapter.__qualname__:
        return None
    module = inspect.getmodule(adapter)
    if module is None or module.__name__ == "__main__" or not (file := getattr(module, "__file__", None)):
        return None
    with suppress(ValueError):  # On Windows it may be on another drive.
        file = os.path.relpath(file)
    return f"{module.__name__ if module.__package__ else file}:{adapter.__qualname__}"


def baseline_for(path: str | Path | None, update: bool, prune: bool = False) -> baselines.Baseline:
    if not path:
        if update or prune:
            raise UsageError("there is no baseline to change: name its file with --baseline")
        return baselines.Baseline()
    if update or prune:
        storage.check_writable(path)
    return baselines.load(path, missing_ok=update)
