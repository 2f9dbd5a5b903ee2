"""
Does a default run catch each planted kernel fault on every seed, and how far into the run?

With --whole, real runs also tell as how many findings, and whether under the same ids on every seed.
"""

import statistics
from collections import defaultdict
from contextlib import suppress

import click
from default_cases import GREETING, default_cases, is_finding
from tabulate import tabulate

from nnconform.impl.reference.adapter import Reference
from nnconform.impl.reference.faults import FAULTS
from nnconform.runner import run
from nnconform.runner.suites.execute import Execute


class AllCaught(Exception):
    pass


def first_hits(op: str, seed: int, names: list[str]) -> dict[str, int]:
    """The number of the first case that shows each fault."""
    waiting, hits, seen = {name: Reference(fault=name) for name in names}, {}, []

    def take(siblings) -> None:
        for sibling in siblings:
            seen.append(sibling)
            for name, faulty in list(waiting.items()):
                if is_finding(sibling, faulty.execute(sibling.case)):
                    hits[name] = len(seen)
                    del waiting[name]
        if not waiting:
            raise AllCaught

    with suppress(AllCaught):
        default_cases(op, seed, take)
    return hits


def quick(names: list[str], seeds: range) -> None:
    sizes, shares, numbers, missed = Execute.default_cases(GREETING, None), defaultdict(list), [], []
    for seed in seeds:
        waiting = {name: list(FAULTS[name].ops) for name in names}
        while waiting:
            op = next(iter(waiting.values()))[0]
            due = [name for name, ops in waiting.items() if ops[0] == op]
            hits = first_hits(op, seed, due)
            numbers += hits.values()
            for name in due:
                shares[name].append(hits.get(name, sizes[op]) / sizes[op])
                del waiting[name][0]
                if name in hits or not waiting[name]:
                    missed += [(name, seed)] * (name not in hits)
                    del waiting[name]
    # A fault whose first hit comes a share s into the run, on average, is missed about once in exp(1 / s) runs.
    rows = sorted(((name, statistics.mean(each), max(each)) for name, each in shares.items()), key=lambda row: -row[1])
    print(tabulate(rows[:12], ["the latest faults", "mean share of the op's run", "worst"], floatfmt=".1%"))
    print(f"{len(numbers)} of {len(names) * len(seeds)} runs caught their fault; missed: {missed}")
    print(f"cases to the first hit: median {statistics.median(numbers):g}, worst {max(numbers)}")


def whole(names: list[str], seeds: range) -> None:
    missed, counts, stable = [], [], 0
    for name in names:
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
    print(f"{stable} of {len(names)} faults have the same ids on every seed")


@click.command(help=__doc__)
@click.argument("faults", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[FAULT]...")
@click.option("--seeds", default=10)
@click.option("--whole", "is_whole", is_flag=True, help="Run, shrink and report. This takes far longer.")
def main(faults: tuple[str, ...], seeds: int, is_whole: bool) -> None:
    (whole if is_whole else quick)(list(faults or FAULTS), range(seeds))


if __name__ == "__main__":
    main()
