"""
Which throws of Arm NN's C++ a default validate run reaches, by gcov.

SOURCE and BUILD are as for validator_mutants.py. BUILD also takes CXXFLAGS and LDFLAGS, and leaves FOLDER/build/seed.o.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import click
from validator_mutants import FILE, FOLDER, compiled

from nnconform.runner.api import run


@click.command(help=__doc__)
@click.argument("source", type=FILE)
@click.argument("build", type=FILE)
@click.argument("folder", type=FOLDER)
def main(source: Path, build: Path, folder: Path) -> None:
    os.environ.update(CXXFLAGS="-O0 --coverage", LDFLAGS="--coverage")
    program = compiled(source.read_text(), build, folder)
    (folder / "build" / "seed.gcda").unlink(missing_ok=True)
    report = run(f"exec:{shlex.quote(str(program))}", suites="validate", jobs=1)
    listing = subprocess.check_output(["gcov", "--stdout", "seed.o"], cwd=folder / "build", text=True)
    (ours,) = (part for part in listing.split("0:Source:") if part.startswith(str(folder / "source.cpp")))
    throws = re.findall(r"^ *(\S+): *(\d+): *throw ", ours, re.MULTILINE)
    missed = [int(line) for count, line in throws if not count[0].isdigit()]
    print(f"seed {report.seeds[0]}: {len(throws) - len(missed)} of {len(throws)} throws reached; not lines {missed}")


if __name__ == "__main__":
    main()
