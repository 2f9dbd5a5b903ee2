"""Does a default run catch each planted kernel fault, as how many findings, and under the same ids on every seed?

python benchmarks/planted.py [SEEDS] [FAULT...]
"""

import statistics
import sys

from nnconform.impl.reference.faults import FAULTS
from nnconform.runner import run

seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
missed, counts, stable = [], [], 0
for name in sys.argv[2:] or FAULTS:
    # A unit's cases don't depend on the others, so this is the default run's share for the fault's first op.
    op = FAULTS[name].ops[0]
    reports = [run("reference", options={"fault": name}, suites="execute", ops=op, seed=seed) for seed in seeds]
    missed += [(name, seed) for seed, report in zip(seeds, reports, strict=True) if not report.findings]
    counts += [len(report.findings) for report in reports]
    triggers = [{finding.id: " ".join(finding.when) for finding in report.findings} for report in reports]
    stable += (same := all(each.keys() == triggers[0].keys() for each in triggers))
    print(name, "hits", [report.totals.failed for report in reports], flush=True)
    for each in triggers[: 1 if same else None]:
        print("    " + " ; ".join(each.values()))
print(f"{len(counts) - len(missed)} of {len(counts)} runs caught their fault; missed: {missed}")
print(f"findings a run: median {statistics.median(counts)}, mean {statistics.mean(counts):.2f}, most {max(counts)}")
print(f"{stable} of {len(counts) // len(seeds)} faults have the same ids on every seed")
