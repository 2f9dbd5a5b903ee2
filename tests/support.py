"""What several test modules need."""

import gzip
import json
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import strategies as st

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


EDGES = [0, -1, 2**31, 2**32 - 1, 2**64, 10**400, 1e39, "nan", "", "x>=y", None, True, [], {}, [[]], [0] * 6]


def _places(value, depth):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key], depth - 1) if depth > 1 else ()


@st.composite
def damaged(draw, record, depth=99):
    """This JSON value, with one part replaced in place by something odd."""
    places = list(_places(record, depth))
    holder, key = places[draw(st.randoms(use_true_random=True)).randrange(len(places))]
    holder[key] = draw(st.sampled_from(EDGES))
    return record
