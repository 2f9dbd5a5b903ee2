"""The Python API. Each function does what the command of its name does, and raises UsageError where that exits 2."""

import random
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..conformance.arithmetic import Accuracy
from ..conformance.case import Case
from ..conformance.codec import case_from
from ..conformance.contracts import DEFAULT_CONTRACT
from ..conformance.contracts import contract as contract_named
from ..conformance.errors import UsageError
from ..conformance.golden import DEFAULT_ACCURACY
from ..impl import host
from ..impl.target import Target
from ..reports.results import Report
from .checking import Checked, check_case, check_file
from .settings import Settings


def settings_for(
    implementation: object,
    *,
    options: Mapping[str, Any] | None = None,
    suites: str | Iterable[str] = (),
    ops: str | Iterable[str] = (),
    seed: int | None = None,
    **more: Any,
) -> Settings:
    """`more` holds other fields of `Settings`. Those that are None keep their defaults."""
    given = {name: value for name, value in more.items() if value is not None}
    options = dict(options or {})
    if implementation == "reference" and given.get("contract", DEFAULT_CONTRACT) != DEFAULT_CONTRACT:
        options.setdefault("contract", given["contract"])
    return Settings(
        target=Target.of(implementation, options),
        suites=_names(suites),
        ops=_names(ops),
        seed=random.SystemRandom().randrange(1_000_000) if seed is None else seed,
        **given,
    )


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(name.strip() for each in ([names] if isinstance(names, str) else names) for name in each.split(","))


def run(implementation: object, **settings: Any) -> Report:
    """
    Test an implementation: a name, `module:attr`, `file.py:attr` or `exec:COMMAND`, or an adapter or its class.

    The keywords are `suites`, `ops`, `seed`, `cases`, `jobs`, `budget`, `timeout`, `memory_mb`, `contract`,
    `allow_stricter` and `options`.
    """
    from .campaign import campaign, why_void  # These bring in Hypothesis, which `check` and `serve` do without.

    report = campaign(settings_for(implementation, **settings))
    if not report.new_findings and (reason := why_void(report)):
        raise UsageError(reason)
    return report


def check(
    cases: str | Path | Iterable[Case | Mapping[str, Any]],
    *,
    contract: str = DEFAULT_CONTRACT,
    accuracy: Accuracy = DEFAULT_ACCURACY,
) -> Iterator[Checked]:
    """Judge the cases of a file, or these cases, one at a time."""
    if isinstance(cases, str | Path):
        return check_file(cases, contract, accuracy)
    rules = contract_named(contract)
    return (check_case(case if isinstance(case, Case) else case_from(case), rules, accuracy) for case in cases)


def serve(implementation: object, **options: Any) -> int:
    """Speak the wire protocol on standard input and output, for the rest of this process's life."""
    return host.serve(Target.of(implementation, options))
