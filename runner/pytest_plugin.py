"""
The pytest plugin. Every pytest run imports this module, so the rest is imported only when it is used.

    from nnconform.runner.pytest_plugin import Conformance

    test_adder = Conformance(Adder, baseline="nnconform-baseline.txt")
"""

from __future__ import annotations

import random
from collections.abc import Generator
from typing import Any

import pytest

SEED = pytest.StashKey[int]()
# The attribute of a test's report that carries its results, as JSON, from whichever process ran it.
RESULTS = "nnconform"


class Conformance:
    """In a test module, it stands for one test for each suite and op. The arguments are those of `runner.run`."""

    def __init__(self, implementation: object, **settings: Any) -> None:
        self.implementation, self.settings = implementation, settings


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nnconform", "conformance of neural-network operators").addoption
    add("--nnconform", action="append", default=[], metavar="IMPL", help="Add a test for each suite and op of IMPL.")
    add("--nnconform-option", action="append", default=[], metavar="KEY=VALUE", help="For the adapter of --nnconform.")
    add("--nnconform-seed", type=int, metavar="N", help="The same seed gives the same cases. By default a fresh one.")
    add("--nnconform-cases", type=int, metavar="N", help="About how many cases for each test.")
    add("--nnconform-baseline", metavar="FILE", help="Known faults, whose tests are xfailed.")
    add("--nnconform-json", metavar="FILE", help="Save the merged report.")


def pytest_configure(config: pytest.Config) -> None:
    """The workers of pytest-xdist take the controller's seed."""
    handed_down = getattr(config, "workerinput", {}).get("nnconform_seed")
    config.stash[SEED] = random.SystemRandom().randrange(1_000_000) if handed_down is None else handed_down
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Listener(config))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["nnconform_seed"] = node.config.stash[SEED]


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> pytest.Collector | None:
    if type(obj) is not Conformance:
        return None
    from .pytest_tests import Implementation

    return Implementation.from_parent(collector, name=name, asked=obj)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Session) and collector.config.getoption("nnconform"):
        from .pytest_tests import from_flags

        report.result += from_flags(collector)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and (results := getattr(item, "nnconform_results", None)):
        setattr(report, RESULTS, results)
    return report


class _Listener:
    """Brings in the summary when the first result comes, or at once if a report is asked for."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._summary = config, None
        if config.getoption("nnconform_json"):
            self._start()

    def _start(self) -> Any:
        from .pytest_summary import Summary

        self._summary = Summary(self._config)
        self._config.pluginmanager.register(self._summary)
        return self._summary

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if results := getattr(report, RESULTS, None):
            (self._summary or self._start()).add(results)
