"""
Each command and interface, at a usual size and at ten times that. Run it on a quiet machine.

    python benchmarks/commands.py [WORD]...   # Only the commands that have every word.
"""

import gzip
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from itertools import chain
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
OPS = "--op Maximum,Transpose,Concat"  # No runtime has a common defect in these, so little goes to shrinking.
FAULTY = "--option fault=add-vector-tail"
WHOLE = [
    "nnconform --help",
    f"{RUN} --json all.json",
    f"{RUN} --jobs 1",
    f"{RUN} --suite plan",
    "pytest -q --nnconform reference --nnconform-seed 1 -n 2",
    "nnconform report all.json --html all.html --junit all.xml --markdown all.md --csv all.csv",
    f"{RUN} --suite execute --op Addition {FAULTY} --json found.json",
    f"nnconform replay reference found.json {FAULTY}",
]


def scaled(times: int) -> list[str]:
    runtimes = {"litert": 500, "onnxruntime": 500, "armnn": 500, "openvino": 100}
    return [
        f"{RUN} --suite validate {OPS} --cases {5000 * times}",
        f"{RUN} --suite execute {OPS} --cases {1000 * times}",
        f"{RUN} --suite robustness {OPS} --cases {300 * times}",
        f"{RUN} --suite plan --cases {200 * times}",
        *(f"nnconform run {name} --seed 1 --suite execute {OPS} --cases {n * times}" for name, n in runtimes.items()),
        f"nnconform fuzz reference --suite execute {OPS} --budget {2 * times}",
        f"pytest -q --nnconform reference -k execute-Maximum --nnconform-cases {1000 * times} --nnconform-seed 1",
        f"nnconform generate {times}.jsonl.gz {OPS} --cases {500 * times}",
        f"nnconform replay reference {times}.jsonl.gz",
        f"nnconform check {8000 * times}.jsonl --json",
        *(f"python strategy.py {name} {100 * times}" for name in ("valid_cases", "invalid_cases", "tensor_infos")),
    ]


def measured(command: str, folder: str) -> list[object]:
    """The cases if it says, wall and CPU seconds, and the peak megabytes of the largest process."""
    started = time.perf_counter()
    child = subprocess.Popen(shlex.split(command), cwd=folder, stdout=subprocess.PIPE)
    cases = re.findall(rb": ([\d,]+) cases, ", child.stdout.read())
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), command
    seconds = [time.perf_counter() - started, usage.ru_utime + usage.ru_stime]
    return [command, cases[-1].decode() if cases else "", *seconds, usage.ru_maxrss >> 10]


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "strategy.py").write_text(STRATEGY_TEST)
    for times in (1, 10):
        Path(folder, f"{8000 * times}.jsonl").write_bytes(gzip.decompress(VERDICTS.read_bytes()) * times)
    commands = [*WHOLE, *chain(*zip(scaled(1), scaled(10), strict=True))]
    rows = [measured(command, folder) for command in commands if all(word in command for word in sys.argv[1:])]
print(tabulate(rows, ["command", "cases", "wall s", "CPU s", "MB"], floatfmt=".2f"))
