"""When a new fault counts as a rare form of a baseline's entry."""

from collections import Counter

import numpy as np
import pytest
from ci_support import in_empty_folder  # noqa: F401

from nnconform.impl.host import greeting_of
from nnconform.reports import baseline
from nnconform.reports.fault import Fault
from nnconform.runner import run
from nnconform.runner.campaign import units_of
from nnconform.runner.configuring import settings_for
from nnconform.runner.generating import take_down
from nnconform.runner.variants import is_shared, may_join, resembles

CHOSEN = {"suites": "execute", "seed": 1, "cases": 600, "jobs": 1}


class Adder:
    """It loses NaNs. It loses infinities too: in a result of the given `shape`, or of "any"."""

    ops = ["Addition"]
    dtypes = ["Float32"]

    def __init__(self, shape=""):
        self.shape = shape

    def execute(self, case):
        total = case.inputs[0].array + case.inputs[1].array
        lost = np.isnan(total) & has(case, np.isnan)
        if self.shape in ("any", str(total.shape)):
            lost |= np.isinf(total) & has(case, np.isinf)
        return [np.where(lost, np.float32(0), total)]


def has(case, special):
    return any(special(x.stored).any() for x in case.inputs)


def shape_of_one_base():
    settings, greeting, trials = settings_for(Adder, **CHOSEN), greeting_of(Adder(), "adder"), []
    take_down(units_of(settings, greeting)[0], settings, greeting, trials.extend)
    shapes = Counter(
        {id(each.base): each.case.outputs[0].shape for each in trials if has(each.case, np.isinf)}.values()
    )
    return str(next(shape for shape, bases in shapes.items() if bases == 1))


def test_a_form_from_one_base_passes_but_enters_an_update_and_a_common_one_fails():
    def new(shape, **more):
        return run(Adder, options={"shape": shape}, baseline="known.txt", **CHOSEN, **more).new_findings

    rare = shape_of_one_base()
    new("", update_baseline=True)
    assert len(baseline.load("known.txt").faults) == 1
    assert not new(rare)
    assert new("any")
    new(rare, update_baseline=True)
    assert len(baseline.load("known.txt").faults) == 2


AVERAGE = {"dtype": "QAsymmS8", "pool_type": "Average", "padding": True, "overhang": True}


@pytest.mark.parametrize(
    ("entry", "traits", "is_alike"),
    [
        ("dtype=QAsymmU8 oblong-kernel overhang pool_type=Average", AVERAGE, True),
        ("dtype=QAsymmU8 elements>=64", AVERAGE, True),
        ("dtype=Float32 overhang pool_type=Average", AVERAGE, False),
        ("dtype=QAsymmU8 overhang pool_type=L2", AVERAGE, False),
        ("dtype=QAsymmU8 oblong-kernel zero-point", AVERAGE | {"zero-point": True}, False),
        ("dtype=QAsymmU8 oblong-kernel pool_type=Average", AVERAGE, False),
        ("dtype=QAsymmU8 saturation>=128", AVERAGE, False),
        ("dtype=QAsymmU8 saturation>=128", AVERAGE | {"fine-output": True}, True),
    ],
)
def test_a_form_shares_what_marks_the_entry_out(entry, traits, is_alike):
    known = Fault("execute", "Pooling2d", "wrong_result", "values", tuple(entry.split()))
    assert resembles(known, Fault("execute", "Pooling2d", "wrong_result", "bias"), traits) == is_alike
    assert not resembles(known, Fault("execute", "Pooling2d", "crash"), traits)


def test_a_crash_with_last_words_and_one_without_stay_apart():
    """Their common traits are none, and would explain every crash of the op."""
    said, silent = (
        Fault("robustness", "Pad", "crash", None, (term,)) for term in ("says=0a1b2c", "breaks=input0.rank")
    )
    assert not may_join(said, silent)


@pytest.mark.parametrize(
    ("ops", "trigger", "shared"),
    [
        (("Mean", "Reduce"), "dtype=QAsymmS8 saturation>=128", True),
        (("Mean", "Resize"), "dtype=QAsymmS8 saturation>=128", False),
        (("Mean", "Reduce"), "dtype=Float32 nan", False),
        (("Mean", "Reduce"), "dtype=QAsymmU8", False),
    ],
)
def test_a_cause_is_shared_once_two_other_ops_have_it(ops, trigger, shared):
    entries = [Fault("execute", op, "wrong_result", "values", tuple(trigger.split())) for op in ops]
    form = Fault("execute", "Resize", "wrong_result", "values", ("dtype=QAsymmU8", "saturation>=128"))
    assert is_shared(form, entries) == shared


def test_a_shared_cause_passes_only_while_it_is_rare():
    def new(shape):
        known = [Fault("execute", op, "wrong_result", "values", ("dtype=Float32", "inf")) for op in ("Abs", "Floor")]
        findings = run(Adder, options={"shape": shape}, known=known, **CHOSEN).new_findings
        return [finding for finding in findings if "inf" in finding.when]

    assert new("any") and not new(shape_of_one_base())
