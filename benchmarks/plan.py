"""
The plan suite: how its cost grows with a graph's size, and how soon it finds each planted bug.

    python benchmarks/plan.py             # Planning and interpreting 100 and 1,000 operations.
    python benchmarks/plan.py faults 10   # A default run for each planted bug, on this many seeds.
"""

import random
import sys
import time
import timeit

from tabulate import tabulate

from nnconform.conformance import DType, Tensor
from nnconform.conformance.planner import Device, Graph, Operation, Run, Scenario
from nnconform.conformance.planner.referee import Oracle, Referee
from nnconform.impl.plan_host import account_of
from nnconform.impl.reference.adapter import Reference
from nnconform.impl.reference.planner.bugs import PLAN_FAULTS
from nnconform.runner.api import run


def scenario_of(size: int) -> Scenario:
    """Each operation reads the one before and any earlier one, and three devices compete for it."""
    rng, x = random.Random(0), Tensor.of((2, 2), DType.FLOAT32)
    names = [f"t{index}" for index in range(size + 1)]
    operations = tuple(
        Operation(y, rng.choice(("Maximum", "Minimum")), (names[i], names[rng.randint(0, i)]), (y,))
        for i, y in enumerate(names[1:])
    )
    graph = Graph(dict.fromkeys(names, x), operations, (names[0],), (names[-1],))
    drivers = (
        Device(name, lacks=tuple(rng.sample(names[1:], size // 2)), time={"Float32": 0.5}) for name in ("npu", "gpu")
    )
    return Scenario(graph, (Run({names[0]: x.holding([1, 2, 3, 4])}),), (*drivers, Device("cpu", cpu=True)))


def plan_run_and_judge(scenario: Scenario) -> None:
    referee = Referee(scenario, Oracle(scenario), nnapi_policy=True)
    account = account_of(Reference(), scenario, referee.answer)
    referee.judge(account)
    assert account.runs[0].status == "OK" and not referee.broken


def milliseconds(work, size: int) -> float:
    scenario = scenario_of(size)
    return 1000 * min(timeit.repeat(lambda: work(scenario), timer=time.process_time, number=1, repeat=7))


def scaling() -> None:
    rows = []
    for label, work in (("interpret", Oracle), ("interpret, plan, run and judge", plan_run_and_judge)):
        small, large = milliseconds(work, 100), milliseconds(work, 1000)
        rows.append([label, small, large, large / small])
    print(tabulate(rows, ["", "100 operations (CPU ms)", "1,000", "ratio"], floatfmt=".1f"))


def faults(seeds: int) -> None:
    rows = []
    for fault in PLAN_FAULTS:
        found = [run("reference", suites="plan", seed=seed, options={"fault": fault}).findings for seed in range(seeds)]
        ids = [{finding.id for finding in findings} for findings in found]
        sizes = [len(finding.case["graph"]["operations"]) for findings in found for finding in findings]
        rows.append(
            [fault, sum(map(bool, found)), len(set.intersection(*ids)), len(set.union(*ids)), max(sizes or [0])]
        )
    print(tabulate(rows, ["fault", "seeds that fail", "ids on every seed", "ids on any", "most operations"]))


if __name__ == "__main__":
    faults(int(sys.argv[2])) if sys.argv[1:2] == ["faults"] else scaling()
