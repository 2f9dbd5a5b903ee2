"""A faulty implementation, and ways to run it, for the tests of baselines, replay, shards, fuzzing and the plugin."""

import os
import random
import signal

import pytest

from nnconform.conformance.contracts import DEFAULT_CONTRACT, contract
from nnconform.runner.cli import cli

FAULTY = f"{__file__}:Faulty"


class Faulty:
    """A validator that misses the rules in `lax`, with a Float32 Addition that has the `bug`."""

    ops = ["Addition", "Floor", "Subtraction"]
    executes = ["Addition"]
    dtypes = ["Float32"]

    def __init__(self, lax="", bug="", label=""):
        self.lax, self.bug, self.contract = lax.split(","), bug, contract(DEFAULT_CONTRACT)

    def validate(self, case):
        rule = self.contract.judge(case).rule
        return rule is None or rule in self.lax

    def execute(self, case):
        total = case.inputs[0].array + case.inputs[1].array
        if self.bug == "crash" and total.ndim > 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if (self.bug == "rank" and total.ndim > 1) or (self.bug == "flaky" and random.random() < 0.2):
            total = total * 0 + 12345
        return [total]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Runs save their findings under the working directory, and read its pyproject.toml."""
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def command(*words):
    """The exit status. What would exit 2 raises."""
    return cli.main([str(word) for word in words], standalone_mode=False)


def ids(report):
    return [finding.id for finding in report.findings]
