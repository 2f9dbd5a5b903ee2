"""
Distinct cases a CPU second, children included: plain Hypothesis, the validate suite and the execute suite.

VALIDATOR and KERNELS name implementations, as for `nnconform run`. The rounds take turns, so that a busy machine
slows all three alike.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads spin, and would count as CPU time.

import statistics
from functools import partial

import click
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tabulate import tabulate

from nnconform.runner.api import run

EXAMPLES, INTEGERS = 1500, 24


@st.composite
def small_integers(draw):
    return [draw(st.integers(0, 9)) for _ in range(INTEGERS)]


def plain_hypothesis(seed: int) -> int:
    @settings(max_examples=EXAMPLES, database=None, phases=[Phase.generate], deadline=None)
    @given(small_integers())
    def test(_):
        pass

    test()
    return EXAMPLES


def suite(name: str, implementation: str, seed: int) -> int:
    report = run(implementation, suites=name, jobs=1, seed=seed)
    assert not report.findings, "shrinking would be timed too"
    return report.totals.cases


def timed(work, seed: int) -> tuple[int, float, float]:
    """The cases, and the CPU seconds of this process and of its children."""
    before = os.times()
    cases = work(seed)
    user, system, child_user, child_system, _ = (b - a for a, b in zip(before, os.times(), strict=True))
    return cases, user + system, child_user + child_system


@click.command(help=__doc__)
@click.argument("validator", default="reference")
@click.argument("kernels", default="reference")
@click.option("--rounds", default=3, help="The median round is shown.")
def main(validator: str, kernels: str, rounds: int) -> None:
    works = {
        "plain Hypothesis": plain_hypothesis,
        "validate": partial(suite, "validate", validator),
        "execute": partial(suite, "execute", kernels),
    }
    results = zip(*([timed(work, seed) for work in works.values()] for seed in range(rounds)), strict=True)
    medians = [statistics.median_low((n / (ours + theirs), n, ours, theirs) for n, ours, theirs in r) for r in results]
    rows = [(name, *rest, rate, rate / medians[0][0]) for name, (rate, *rest) in zip(works, medians, strict=True)]
    headers = ["", "cases", "own CPU s", "child CPU s", "cases a CPU s", "times plain"]
    print(tabulate(rows, headers, floatfmt=("", "", ".1f", ".1f", ",.0f", ".1f"), intfmt=","))


if __name__ == "__main__":
    main()
