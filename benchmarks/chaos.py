"""
Fuzz an implementation that crashes, hangs and babbles at random, and has one real fault of each kind besides.

    python benchmarks/chaos.py 10m

Memory and open files should stay flat. The real faults should be blamed on their cases, and the rest called flaky.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from tabulate import tabulate

from nnconform.conformance import compute, contract


class Chaos:
    ops = ["Abs", "Addition", "Softmax"]

    def misbehave(self, case):
        if case.op == "Abs" and case.inputs and case.inputs[0].rank == 5:
            os.abort()
        if case.op == "Softmax" and case.inputs and case.inputs[0].rank == 5:
            time.sleep(1000)
        luck = random.random()
        if luck < 1 / 2000:
            os.abort()
        elif luck < 1 / 2000 + 1 / 5000:
            time.sleep(1000)
        elif luck < 1 / 100:
            os.write(2, random.randbytes(random.randrange(100_000)))

    def validate(self, case):
        self.misbehave(case)
        return contract().judge(case).verdict == "accept"

    def execute(self, case):
        self.misbehave(case)
        return compute(case)


def usage(runner: psutil.Process) -> tuple[int, int, int]:
    """The number of processes, the most megabytes of any one, and all their open files."""
    while True:
        try:
            family = [runner, *runner.children(recursive=True)]
            return len(family), max(p.memory_info().rss for p in family) >> 20, sum(p.num_fds() for p in family)
        except psutil.Error:  # One has just crashed.
            continue


def main(budget: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        suites = ["--suite", "validate", "--suite", "execute"]
        command = ["nnconform", "fuzz", f"{Path(__file__).resolve()}:Chaos", *suites, "--budget", budget]
        runner = psutil.Popen([*command, "--timeout", "1", "--json", "out.json"], cwd=folder, stdout=subprocess.DEVNULL)
        samples = []
        while runner.poll() is None:
            samples.append(usage(runner))
            time.sleep(1)
        report = json.loads(Path(folder, "out.json").read_text())
    fifths = [samples[len(samples) * part // 5 : len(samples) * (part + 1) // 5] for part in range(5)]
    rows = [[part, *map(max, zip(*fifth, strict=True))] for part, fifth in enumerate(fifths, 1)]
    print(tabulate(rows, ["fifth of the run", "processes", "largest MB", "open files"]), end="\n\n")
    print(tabulate([[each[key] for key in ("suite", "op", "kind", "when", "count")] for each in report["findings"]]))
    print(report["totals"])


if __name__ == "__main__":
    main(sys.argv[1])
