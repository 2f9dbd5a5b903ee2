"""The near-misses reach the rules, and can all be sent."""

import random

import pytest

from nnconform.conformance import OPERATORS, case_from, encode
from nnconform.conformance.contracts import contract, ill_formed
from nnconform.strategies.edits import near_misses
from nnconform.strategies.families import corners, family
from nnconform.strategies.sampling import Bases

every_op = pytest.mark.parametrize("op", OPERATORS)


def corner_cases(op):
    return list({encode(base.value): base.value for base in corners(Bases(op, OPERATORS[op].dtypes))}.values())


@every_op
def test_the_corners_near_misses_break_just_the_rules_that_can_fire(op):
    """So coverage doesn't depend on the seed."""
    strict, rng, tried, broken = contract("strict"), random.Random(0), set(), set()
    for base in corner_cases(op):
        assert ill_formed(base) is None, base
        broken |= {rule.name for _, _, rule in family(base, strict.steps[op], rng, tried) if rule}
    assert broken == {rule.name for rule in strict.rules(op) if rule.coverable}


@every_op
def test_every_near_miss_is_a_readable_case(op):
    for label, case in near_misses(corner_cases(op)[-1]):
        assert encode(case_from(encode(case))) == encode(case), label
