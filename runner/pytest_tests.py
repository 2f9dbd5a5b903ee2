"""The plugin's tests: one for each suite and op, which runs the same units as `nnconform run`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec import Struct, structs

from ..conformance.errors import UsageError
from ..reports.results import Finding, Report, Row, place_of
from ..reports.text import finding_text, headline, printable
from .campaign import check_names, idle_rows, units_of
from .configuring import settings_for
from .ledger import Ledger
from .pytest_plugin import SEED, Conformance
from .retrying import earlier_failures, retried
from .settings import Unit
from .workers import run_here

# pytest decides which tests run, where and for how long. Its workers can't all write one baseline.
NOT_FOR_PYTEST = ("jobs", "budget", "shard", "update_baseline", "prune_baseline")


class Results(Struct):
    """What one test sends to the process that sums up."""

    owner: str  # The id of its collector.
    report: Report
    fail_under: float | None


def from_flags(session: pytest.Session) -> list[pytest.Collector]:
    options = {}
    for text in session.config.getoption("nnconform_option") or ():
        key, equals, options[key] = text.partition("=")
        if not equals:
            raise pytest.UsageError(f"--nnconform-option {text!r} is not KEY=VALUE")
    specs = list(dict.fromkeys(session.config.getoption("nnconform") or ()))
    # pytest and xdist read meaning into some characters of an id, and -k would match a part of the spec.
    names = [f"nnconform{number if len(specs) > 1 else ''}" for number in range(1, len(specs) + 1)]
    return [
        Implementation.from_parent(session, name=name, nodeid=name, asked=Conformance(spec, options=options))
        for name, spec in zip(names, specs, strict=True)
    ]


class Implementation(pytest.Collector):
    """One child process serves all of its tests."""

    def __init__(self, *, asked: Conformance, **node: Any) -> None:
        super().__init__(**node)
        self._asked = asked

    def collect(self) -> Iterator[pytest.Item]:
        try:
            units, idle = self._start()
        except UsageError as error:
            raise self.CollectError(printable(f"nnconform: {error}")) from None
        by_place = defaultdict(list)
        for unit in units:
            by_place[unit.suite, unit.op].append(unit)
        for row in sorted([*(Row(*place) for place in by_place), *idle], key=place_of):
            yield Test.from_parent(self, name=f"{row.suite}-{row.op}", row=row, units=by_place[row.suite, row.op])

    def _start(self) -> tuple[list[Unit], list[Row]]:
        for name in self._asked.settings.keys() & NOT_FOR_PYTEST:
            raise UsageError(f"{name} is for `nnconform run`, not for pytest")
        flags = {name: self.config.getoption(f"nnconform_{name}") for name in ("seed", "cases", "baseline")}
        keywords = self._asked.settings | {name: value for name, value in flags.items() if value is not None}
        folder = self.path.parent if self.path.is_file() else Path.cwd()
        settings = settings_for(self._asked.implementation, folder=folder, ignoring=NOT_FOR_PYTEST, **keywords)
        self.settings = structs.replace(settings, seed=self.config.stash[SEED]) if settings.retry_saved else settings
        check_names(self.settings)
        self.supervised = self.settings.session()
        self.config.add_cleanup(self.supervised.close)
        greeting = self.supervised.greeting
        if not (units := units_of(self.settings, greeting)):
            raise UsageError(f"{settings.target.spec} has nothing to run")
        self.earlier: list[Finding] = []
        if settings.retry_saved:
            self.earlier = earlier_failures(self.ledger().saved, settings, {(unit.suite, unit.op) for unit in units})
        return units, idle_rows(self.settings, greeting, units)

    def ledger(self) -> Ledger:
        return Ledger(self.settings, self.supervised.greeting, None, time.time())


class Test(pytest.Item):
    def __init__(self, *, row: Row, units: list[Unit], **node: Any) -> None:
        super().__init__(**node)
        self._row, self._units = row, units
        self.nnconform_results = ""

    def runtest(self) -> None:
        owner = self.parent
        assert isinstance(owner, Implementation)
        report = self._report(owner)
        self.nnconform_results = msgspec.json.encode(Results(owner.nodeid, report, owner.settings.fail_under)).decode()
        if report.new_findings:
            pytest.fail("\n\n".join(map(finding_text, report.new_findings)), pytrace=False)
        if report.findings:
            pytest.xfail("; ".join(printable(f"{headline(each)} {each.reason}".strip()) for each in report.findings))
        if not report.totals.passed:
            pytest.skip(self._row.note or "unsupported")

    def _report(self, owner: Implementation) -> Report:
        ledger, settings, session = owner.ledger(), owner.settings, owner.supervised
        ledger.expect(self._units, [self._row])
        earlier = [each for each in owner.earlier if self._units and place_of(each) == place_of(self._row)]
        for results in (retried(earlier, session, settings, strict=False), run_here(self._units, session, settings)):
            for result in results:
                ledger.add(result.row, result.findings)
        return structs.replace(ledger.close(), shortfall="")  # Coverage is judged over all the tests.

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, UsageError):
            return printable(f"nnconform: {excinfo.value}")
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
