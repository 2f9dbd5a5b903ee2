"""Faults that a run meets only by luck: how they enter a baseline, what they stand for, and when they leave it."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from ci_support import in_empty_folder  # noqa: F401

from nnconform.impl.host import greeting_of
from nnconform.reports import baseline, terminal
from nnconform.reports.fault import Fault
from nnconform.runner import run
from nnconform.runner.campaign import units_of
from nnconform.runner.configuring import settings_for
from nnconform.runner.generating import take_down
from nnconform.runner.rarity import resembles, shared_with
from nnconform.runner.variants import may_join

CHOSEN = {"suites": "execute", "seed": 1, "cases": 600, "jobs": 1}
NAN = "execute Addition wrong_result:values dtype=Float32 nan"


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


def write_baseline(*lines):
    Path("known.txt").write_text("\n".join(["nnconform-baseline 1", *lines, "end"]))


def adding(shape, **more):
    return run(Adder, options={"shape": shape}, baseline="known.txt", **CHOSEN | more)


def test_only_a_rare_entry_stands_for_another_fault_and_only_for_one_that_a_single_base_shows():
    one = shape_of_one_base()
    write_baseline(NAN)
    assert adding(one).failed
    write_baseline(f"{NAN} rare")
    assert adding("any").failed
    report = adding(one)
    (form,) = (each for each in report.findings if "inf" in each.when)
    assert not report.failed
    assert form.like == baseline.load("known.txt").faults[0].id
    assert form.replay in terminal.render(report)


def test_an_update_enters_a_form_as_rare_and_leaves_a_common_fault_unmarked():
    write_baseline()
    adding(shape_of_one_base(), update_baseline=True)
    marks = {entry.fault.when[-1]: entry.rare for entry in baseline.load("known.txt").entries}
    assert marks == {"nan": False, "inf": True}


class Picky(Adder):
    """It is wrong for about one base in a hundred, until it is fixed."""

    def execute(self, case):
        total = case.inputs[0].array + case.inputs[1].array
        return [total + 1000 if total.size % 64 == 35 and not Path("fixed").exists() else total]


def test_an_update_meets_what_runs_of_its_size_miss():
    def seeds_that_find(**more):
        reports = (run(Picky, suites="execute", cases=200, seed=seed, jobs=1, **more) for seed in range(3))
        return sum(report.totals.fail > 0 for report in reports)

    assert seeds_that_find(baseline="known.txt", update_baseline=True) > seeds_that_find()


def test_a_rare_entry_is_stale_once_its_saved_case_passes_and_not_when_a_run_misses_it():
    def stale(**more):
        return run(Picky, suites="execute", cases=10, jobs=1, baseline="known.txt", **more).stale

    run(Picky, baseline="known.txt", update_baseline=True, **CHOSEN)
    known = baseline.load("known.txt")
    assert known.rare == known.faults != ()
    assert not stale(seed=2) and not stale()
    Path("fixed").touch()
    assert len(stale()) == len(known.faults)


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
    assert bool(shared_with(form, entries)) == shared


def test_a_shared_cause_passes_only_while_it_is_rare():
    def fails(shape, mark):
        write_baseline(NAN, *(f"execute {op} wrong_result:values dtype=Float32 inf {mark}" for op in ("Abs", "Floor")))
        return adding(shape).failed

    one = shape_of_one_base()
    assert fails("any", "rare") and fails(one, "") and not fails(one, "rare")
