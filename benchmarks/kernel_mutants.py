"""
The mutation score of the execute suite, on single faults in every function that computes the reference's results.

Each mutant meets the cases of a default run until its first finding. One that has none meets those of other seeds.
It counts as missed if it has a finding there, or if anywhere it moves a result by more than rounding does.
"""

import random
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path

import click

from default_cases import GREETING, default_cases, is_finding  # isort: skip (it sets NumPy's threads)

import numpy as np
from python_mutants import FILES, Mutant, Place, mutants_of, place_of, planted
from tabulate import tabulate

from nnconform.conformance import golden
from nnconform.conformance.compare import unjudged
from nnconform.conformance.dtypes import FLOAT_INFO, FLOATS, QUANTIZED, Array
from nnconform.runner.claims import executed
from nnconform.strategies.siblings import Sibling

# A case's number in its run, the case, and the reference's results.
Reached = list[tuple[int, Sibling, list[Array]]]
CAUGHT = ("wrong result", "exception")
MISSED = ("caught on another seed", "changed within bounds")
ADAPTER = f"{Path(__file__).with_name('python_mutants.py')}:Mutated"


def reach(op: str, seed: int) -> dict[Place, Reached]:
    """The cases that enter each function."""
    siblings, reached, entered = [], defaultdict(list), set()
    default_cases(op, seed, siblings.extend)
    for number, sibling in enumerate(siblings, 1):
        sys.settrace(lambda frame, *_: entered.add(frame.f_code))
        results = golden.compute(sibling.case, GREETING.accuracy)
        sys.settrace(None)
        for place in set(map(place_of, entered)):
            reached[place].append((number, sibling, results))
        entered.clear()
    return reached


@np.errstate(all="ignore")
def beyond_rounding(sibling: Sibling, right: list[Array], results: list[Array]) -> bool:
    """Over a step, or over 2 ULPs and a thousandth of the largest result, in a number that has a right answer."""
    for output, bounds, *pair in zip(sibling.case.outputs, sibling.allowed, right, results, strict=True):
        a, b = (values.astype(np.float64) for values in pair)
        limit = int(output.dtype in QUANTIZED)
        if output.dtype in FLOATS:
            limit = abs(a[np.isfinite(a)]).max(initial=1) * max(2 * float(FLOAT_INFO[output.dtype].eps), 1e-3)
        if ((abs(a - b) > limit) & ~unjudged(output, bounds)).any():
            return True
    return False


def fate(mutant: Mutant, cases: Reached) -> tuple[str, int]:
    """What became of it, and at which case."""
    changed = number = 0
    signal.setitimer(signal.ITIMER_PROF, 10)
    try:
        with planted(mutant):
            for number, sibling, right in cases:
                results = golden.compute(sibling.case, GREETING.accuracy)
                if [(y.shape, y.tobytes()) for y in results] != [(y.shape, y.tobytes()) for y in right]:
                    if is_finding(sibling, results):
                        return "wrong result", number
                    changed = changed or number * beyond_rounding(sibling, right, results)
    except Exception:
        return "exception" if number else "doesn't compile", number
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "changed within bounds" if changed else "same results", changed


def time_out(*_) -> None:
    raise TimeoutError


def score(ops: list[str], seeds: range) -> dict[Mutant, tuple[str, int, str]]:
    """The fate of each mutant that a case reaches, with the case's number and op. Ctrl-C gives those so far."""
    waiting, fates = defaultdict(list), {}
    for module in FILES:
        for mutant in mutants_of(module):
            waiting[mutant.place].append(mutant)
    with suppress(KeyboardInterrupt):
        for seed, op in product(seeds, ops):
            click.echo(f"seed {seed}, {op}, at {time.process_time():.0f} CPU s", err=True)
            for place, cases in reach(op, seed).items():
                for mutant in waiting[place][:]:
                    outcome, number = fate(mutant, cases)
                    if outcome in (*CAUGHT, "doesn't compile"):
                        waiting[place].remove(mutant)
                        outcome = "caught on another seed" if seed != seeds[0] and outcome in CAUGHT else outcome
                    if outcome != "same results" or mutant not in fates:
                        fates[mutant] = outcome, number, op
    return fates


def seconds_to_finding(mutant: Mutant, op: str, seed: int) -> tuple[float, float]:
    """The wall and CPU time of a whole command, from its start until it has shrunk and printed its findings."""
    command = ["nnconform", "run", ADAPTER, "--option", f"mutant={mutant.name}"]
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*command, "--suite", "execute", "--op", op, "--seed", str(seed)], capture_output=True)
    assert done.returncode == 1 and b"wrong" in done.stdout, done
    return time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


@click.command(help=__doc__)
@click.option("--op", "ops", multiple=True, help="Only the mutants that these ops reach.")
@click.option("--seed", default=0)
@click.option("--others", default=3, help="How many other seeds the survivors meet.")
@click.option("--sample", default=0, help="How many of the caught mutants to time through the command line.")
@click.option("--survivors", is_flag=True, help="Also list the mutants that changed no result.")
def main(ops: tuple[str, ...], seed: int, others: int, sample: int, survivors: bool) -> None:
    signal.signal(signal.SIGPROF, time_out)
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    fates = score(list(ops) or executed(GREETING), range(seed, seed + 1 + others))
    for mutant, (outcome, number, op) in fates.items():
        if outcome in MISSED or (survivors and outcome == "same results"):
            print(f"{outcome} ({op} case {number}):" if number else f"{outcome}:", mutant)
    counts = Counter(outcome for outcome, _, _ in fates.values())
    print(tabulate(counts.most_common(), ["fate", "mutants"]))
    missed = sum(counts[outcome] for outcome in MISSED)
    for label, caught in (("in all", sum(counts[each] for each in CAUGHT)), ("without exceptions", counts[CAUGHT[0]])):
        print(f"{label}: {caught} of {caught + missed} caught, {caught / (caught + missed):.2%}")
    wrong = {mutant: (number, op) for mutant, (outcome, number, op) in fates.items() if outcome == "wrong result"}
    numbers, worst = [number for number, _ in wrong.values()], max(wrong, key=wrong.__getitem__)
    print(f"cases to the first wrong result: median {statistics.median(numbers):g}, worst {wrong[worst]}: {worst}")
    for mutant in random.Random(seed).sample(list(wrong), sample):
        wall, cpu = seconds_to_finding(mutant, wrong[mutant][1], seed)
        print(f"{wall:.2f} s, {cpu:.2f} CPU s:", mutant)


if __name__ == "__main__":
    main()
