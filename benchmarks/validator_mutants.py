"""
The mutation score of the validate suite on Arm NN's own C++.

SOURCE is WorkloadData.cpp of 21.02. BUILD is a script that, run as `SEED=FILE BUILD OUTDIR`, compiles FILE behind the
wire protocol into OUTDIR/armnn-21.02-validator.
"""

import os
import random
import shlex
import statistics
import subprocess
from collections import Counter
from pathlib import Path

import click
from cpp_mutants import Mutant, Mutator
from tabulate import tabulate

from nnconform.conformance.ops import OPERATORS
from nnconform.runner.api import run

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


def compiled(text: str, build: Path, folder: Path) -> Path:
    """An earlier build of the same text is used again."""
    copy, program = folder / "source.cpp", folder / "armnn-21.02-validator"
    if not (program.exists() and copy.read_text() == text):
        folder.mkdir(parents=True, exist_ok=True)
        program.unlink(missing_ok=True)
        copy.write_text(text)
        subprocess.run([build.resolve(), folder], env=os.environ | {"SEED": str(copy)}, check=True)
    return program


def kills(program: Path, dead: set[int], **settings) -> dict[int, int]:
    """For each further mutant that a run kills, how many cases into its op's run that came."""
    log = program.with_name(f"kills-{os.getpid()}.txt")
    log.write_text("".join(f"{mutant} - 0\n" for mutant in dead))
    command = shlex.join(["env", f"KILLS={log}", str(program), "--undefined"])
    report = run(f"exec:{command}", suites="validate", jobs=1, **settings)
    assert not report.findings, "the original must pass"
    found = {int(mutant): int(case) for mutant, _, case in map(str.split, log.read_text().splitlines()[len(dead) :])}
    log.unlink()
    return found


def score(program: Path, mutants: list[Mutant], seeds: int, long_cases: int) -> set[int]:
    runs = {seed: kills(program, set(), seed=seed) for seed in range(seeds)}
    killable = set().union(*runs.values())
    if long_cases:
        killable |= kills(program, killable, seed=seeds, cases=long_cases).keys()
    made, killed = Counter(each.kind for each in mutants), Counter(mutants[number].kind for number in killable)
    rows = [(kind, count, killed[kind]) for kind, count in made.items()]
    print(tabulate([*rows, ("all", len(mutants), len(killable))], ["fault", "made", "killed by any run"]), end="\n\n")
    rows = [
        (seed, len(found), len(killable) - len(found), statistics.median(found.values()), max(found.values()))
        for seed, found in runs.items()
    ]
    print(tabulate(rows, ["seed", "killed", "missed", "median first kill", "worst"]))
    for seed, found in runs.items():
        print(f"worst on seed {seed}:", *mutants[max(found, key=found.get)])
    for number in sorted(killable):
        if missed := [seed for seed, found in runs.items() if number not in found]:
            print(f"missed on seeds {missed}:", number, *mutants[number])
    survivors = program.with_name("survivors.txt")
    lines = ("\t".join(map(str, (number, *each))) for number, each in enumerate(mutants) if number not in killable)
    survivors.write_text("\n".join(lines) + "\n")
    print(f"The mutants that no run killed are in {survivors}")
    return killable


def end_to_end(program: Path, mutants: list[Mutant], numbers: list[int]) -> None:
    """Each mutant as an implementation of its own, on two seeds."""
    for number in numbers:
        implementation = "exec:" + shlex.join(["env", f"MUTANT={number}", str(program)])
        op = mutants[number].function
        first, second = (run(implementation, suites="validate", ops=op, jobs=1, seed=seed) for seed in (1, 2))
        ids, others = ({finding.id for finding in report.findings} for report in (first, second))
        print(number, *mutants[number])
        print(f"    {len(ids)} and {len(others)} findings, {'the same' if ids == others else 'different'} ids")


@click.command(help=__doc__)
@click.argument("source", type=FILE)
@click.argument("build", type=FILE)
@click.argument("folder", type=FOLDER)
@click.option("--seeds", default=3, help="How many default runs to score.")
@click.option("--long-cases", default=50_000, help="Cases for each op, in one more run against the survivors.")
@click.option("--sample", default=0, help="How many of the killed mutants to run end to end.")
def main(source: Path, build: Path, folder: Path, seeds: int, long_cases: int, sample: int) -> None:
    mutator = Mutator(source.read_text())
    program, mutants = compiled(mutator.text(), build, folder), mutator.mutants
    killable = score(program, mutants, seeds, long_cases)
    of_one_op = sorted(number for number in killable if mutants[number].function in OPERATORS)
    end_to_end(program, mutants, random.Random(0).sample(of_one_op, sample))


if __name__ == "__main__":
    main()
