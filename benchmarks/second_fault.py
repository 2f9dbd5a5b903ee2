"""With one planted kernel fault known, does a second in the same op fail the run? Usage: second_fault.py [PAIRS]"""

import random
import sys
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

from nnconform.impl.reference.faults import FAULTS
from nnconform.reports.baseline import load
from nnconform.runner import run

pairs = [(a, b) for a, b in permutations(FAULTS, 2) if FAULTS[a].ops[0] == FAULTS[b].ops[0]]
chosen, caught = random.Random(0).sample(pairs, int(sys.argv[1]) if sys.argv[1:] else 60), 0
with TemporaryDirectory() as folder:
    for seed, (first, second) in enumerate(chosen, start=2):
        path = Path(folder, first)
        settings = {"suites": "execute", "ops": FAULTS[first].ops[0], "jobs": 1, "baseline": path}
        if not path.exists():
            run("reference", options={"fault": first}, seed=1, update_baseline=True, **settings)
        if run("reference", options={"fault": f"{first},{second}"}, seed=seed, **settings).new_findings:
            caught += 1
        else:
            print(f"{first} hides {second}; its entries: {[each.when for each in load(path).faults]}", flush=True)
print(f"{caught} of {len(chosen)} second faults failed the run")
