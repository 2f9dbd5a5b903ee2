"""What several test modules need."""

import gzip
import json
import sys
from functools import cache
from pathlib import Path

import pytest

from nnconform.conformance import case_from

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
NNCONFORM = [sys.executable, "-P", "-c", "from nnconform.runner.cli import main; main()"]


def shared(path):
    """Reference material that may lie beside the checkout. It isn't ours to ship."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs {path} from the reference material, which is not part of the project")
    return found


@cache
def _records(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [(json.loads(line)["op"], line) for line in file]


def recorded(path, op):
    return [case_from(line) for name, line in _records(path) if name == op]


def adapter(name):
    return f"{ROOT / 'tests' / 'adapters.py'}:{name}"
