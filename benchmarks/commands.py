"""
Each command and interface, at a usual size and at ten times that. Run it on a quiet machine.

    python benchmarks/commands.py
"""

import gzip
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

VERDICTS = Path(__file__).parent.parent / "tests" / "data" / "verdicts.jsonl.gz"
RUN = "nnconform run reference --seed 1"
STRATEGY_TEST = """
import sys
from hypothesis import given, settings
from nnconform import strategies
settings(max_examples=int(sys.argv[2]), database=None)(given(getattr(strategies, sys.argv[1])())(lambda case: None))()
"""
COMMANDS = [
    "nnconform --help",
    f"{RUN} --suite execute --op Addition --option fault=add-vector-tail --json found.json",
    f"{RUN} --suite execute --op Addition --option fault=add-vector-tail --cases 7000",
    "nnconform replay reference found.json --option fault=add-vector-tail",
    f"{RUN} --suite validate --cases 1500 --jobs 1",
    f"{RUN} --suite validate --cases 1500 --jobs 2",
    "pytest -q --nnconform reference -k validate --nnconform-cases 1500 --nnconform-seed 1",
    f"{RUN} --suite plan",
    f"{RUN} --json all.json",
    "nnconform report all.json --html all.html --junit all.xml --markdown all.md --csv all.csv",
    "nnconform check 8000.jsonl --json",
    "nnconform check 80000.jsonl --json",
    "python strategy.py valid_cases 100",
    "python strategy.py valid_cases 1000",
    "python strategy.py invalid_cases 1000",
    "python strategy.py tensor_infos 1000",
]


def measured(command: str, folder: str) -> list[object]:
    """Wall and CPU seconds, and the peak megabytes of the largest process."""
    started = time.perf_counter()
    child = subprocess.Popen(shlex.split(command), cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), command
    return [command, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10]


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "strategy.py").write_text(STRATEGY_TEST)
    for times in (1, 10):
        Path(folder, f"{8000 * times}.jsonl").write_bytes(gzip.decompress(VERDICTS.read_bytes()) * times)
    rows = [measured(command, folder) for command in COMMANDS if all(word in command for word in sys.argv[1:])]
print(tabulate(rows, ["command", "wall s", "CPU s", "MB"], floatfmt=".2f"))
