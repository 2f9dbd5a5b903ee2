"""The end of a pytest run: one merged report for each implementation, whichever processes ran its tests."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec import structs

from ..conformance.errors import UsageError
from ..reports import storage, terminal
from ..reports.coverage import gated, why_void
from ..reports.merging import combined
from ..reports.results import Report
from ..reports.text import printable
from .pytest_tests import Results
from .saved import Saved


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._results: dict[str, dict[tuple[str, str], Results]] = defaultdict(dict)
        self._reports: dict[str, Report] = {}
        self._problems: list[str] = []
        self._path = (path := config.getoption("nnconform_json")) and Path(path).absolute()
        try:
            if self._path:
                storage.check_writable(self._path)
                if (baseline := config.getoption("nnconform_baseline")) and self._path == Path(baseline).absolute():
                    raise UsageError(f"the report can't go to {path}: that is the baseline")
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    def add(self, text: str) -> None:
        """A test that runs again, or on each of several workers, counts once: by its worst result."""
        results = msgspec.json.decode(text, type=Results)
        (row,), of_owner = results.report.rows, self._results[results.owner]
        if (row.suite, row.op) not in of_owner or results.report.new_findings:
            of_owner[row.suite, row.op] = results
        Saved(results.report).keep(results.report.findings)  # A remote worker's folder is out of a replay's reach.

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        for number, (owner, by_place) in enumerate(sorted(self._results.items()), start=1):
            results = list(by_place.values())
            report = gated(combined([each.report for each in results]), results[0].fail_under)
            if not report.new_findings and (reason := why_void(report)):
                self._problems.append(reason)
            if exitstatus == pytest.ExitCode.INTERRUPTED or session.shouldfail:
                report = structs.replace(report, stopped="pytest stopped early")
            self._reports[owner] = report
            try:
                if path := self._path:
                    storage.save(report, path if number == 1 else path.with_stem(f"{path.stem}-{number}"))
            except UsageError as error:
                self._problems.append(str(error))
        failed = self._problems or any(report.failed for report in self._reports.values())
        if failed and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for owner, report in self._reports.items():
            terminalreporter.section(printable(owner))
            terminalreporter.line(terminal.render(report))
        for problem in self._problems:
            terminalreporter.line(printable(f"nnconform: {problem}"), red=True)
