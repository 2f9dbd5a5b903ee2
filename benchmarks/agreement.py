"""
The oracle beside a compiled validator, on fresh cases: bases, their near-misses, and near-misses of several edits.

COMMAND speaks the wire protocol, and answers "undefined" where the C++ fails an assert or has undefined behaviour.
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import count

import click

from nnconform.conformance import OPERATORS, Case, encode
from nnconform.conformance.contracts import contract
from nnconform.impl.session import Session
from nnconform.impl.target import Target
from nnconform.strategies.edits import both, near_misses
from nnconform.strategies.sampling import Bases


def batches(op: str, seed: int) -> Iterator[list[Case]]:
    bases, rng = Bases(op, OPERATORS[op].dtypes), random.Random(f"{seed}/{op}")
    for index in count():
        base = bases.sample(seed, index).value
        edits = near_misses(base)
        edits = rng.sample(edits, min(len(edits), 300))
        groups = (rng.choices(edits, k=rng.choice((2, 2, 3, 4))) for _ in edits)
        several = [reduce(lambda first, second, base=base: both(base, first, second), group) for group in groups]
        yield [base, *(case for _, case in edits + several)]


@click.command(help=__doc__)
@click.argument("command")
@click.option("--cases", default=1_000_000, help="At least this many distinct ones.")
@click.option("--seed", default=lambda: random.randrange(10**6), type=int)
def main(command: str, cases: int, seed: int) -> None:
    judge, verdicts, disagreements = contract().judge, Counter(), 0
    with Session(Target.of(f"exec:{command}", {})) as session:
        ops = session.greeting.ops or OPERATORS
        for op in ops:
            seen: set[bytes] = set()
            for batch in batches(op, seed):
                fresh = {wire: case for case in batch if (wire := encode(case)) not in seen}
                seen.update(fresh)
                answers = session.ask("validate", list(fresh)) if fresh else []
                for (wire, case), answer in zip(fresh.items(), answers, strict=True):
                    verdict = judge(case)
                    verdicts[verdict.verdict] += 1
                    if answer.status != verdict.verdict:
                        disagreements += 1
                        print(f"{verdict} but {answer.status} ({answer.message}): {wire.decode()}")
                if len(seen) * len(ops) >= cases:
                    break
    print(f"seed {seed}: {verdicts.total():,} distinct cases {dict(verdicts)}, {disagreements} disagreements")
    sys.exit(bool(disagreements))


if __name__ == "__main__":
    main()
