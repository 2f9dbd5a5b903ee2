"""One bug is one small finding, and two bugs are two."""

import pytest
from support import adapter

from nnconform.conformance import UsageError, case_from
from nnconform.reports.fault import Fault
from nnconform.runner import run
from nnconform.runner.trial import gist

TAIL = "if y.shape[-1] > 16 and y.shape[-1] % 8: y[..., -1] = 0\n"
BROADCAST = "if a.shape != b.shape: y = y + 1\n"


def validated(op, seed=0, cases=2500, **options):
    more = {key: options.pop(key) for key in ("allow_stricter", "contract") if key in options}
    return run(adapter("Validator"), options=options, suites="validate", ops=op, seed=seed, cases=cases, **more)


def added(bugs, seed=0, name="Adder", **more):
    return run(adapter(name), options={"bugs": bugs}, suites="execute", seed=seed, cases=900, **more)


def largest_size(finding):
    return max(max(tensor.shape) for tensor in case_from(finding.case).tensors)


@pytest.mark.parametrize(
    ("op", "rule"),
    [("Convolution2d", "bias.scale"), ("Addition", "inputs.broadcast"), ("Softmax", "output0.same_shape")],
)
def test_a_deleted_check_is_one_minimal_false_accept(op, rule):
    (finding,) = validated(op, drop=rule).findings
    assert (finding.kind, finding.rule) == ("false_accept", rule)
    assert largest_size(finding) <= 3


@pytest.mark.parametrize(
    ("op", "refuse"),
    [
        ("Softmax", "x.dtype == 'QAsymmS8'"),
        ("Softmax", "x.rank == 5"),
        ("Convolution2d", "p.dilation_x == 0 or p.dilation_y == 0"),
        ("Pooling2d", "x.shape[0] != y.shape[0]"),
        ("Slice", "any(b + s == n for b, s, n in zip(p.begin, p.size, x.shape))"),
        ("Division", "x.dtype != y.dtype"),
    ],
)
@pytest.mark.parametrize("words", ["too strict for {case.inputs[0].shape}", ""])
def test_a_check_too_strict_is_a_few_minimal_false_rejects_on_any_seed(op, refuse, words):
    first, second = (validated(op, seed, refuse=refuse, words=words).findings for seed in (0, 1))
    assert 1 <= len(first) <= 3 and {finding.kind for finding in first} == {"false_reject"}
    assert all(largest_size(finding) <= 3 for finding in first)
    assert [finding.id for finding in first] == [finding.id for finding in second]


def test_a_stricter_validator_may_be_allowed_but_not_one_that_accepts_nothing():
    report = validated("Division", refuse="x.dtype != y.dtype", allow_stricter=True)
    assert not report.findings and report.rows[0].stricter > 0
    with pytest.raises(UsageError, match="accepted no well-formed case"):
        validated("Division", refuse="True", allow_stricter=True)


def test_the_strict_contract_demands_that_ill_formed_cases_are_rejected():
    findings = validated("Softmax", contract="strict").findings
    assert {"tensors.not_empty", "tensors.scales"} <= {finding.rule for finding in findings}


def test_a_vector_tail_shrinks_to_17_channels_under_one_id():
    (first,), (second,) = (added(TAIL, seed).findings for seed in (0, 1))
    assert first.id == second.id
    assert first.case["outputs"][0]["shape"] == [17] and "output0[16] is 0" in first.message


@pytest.mark.parametrize("other", [BROADCAST, "if y.ndim == 5: y = -y\n", "y = np.where(abs(y) > 1e5, 0 * y, y)\n"])
def test_two_bugs_are_two_findings_and_a_known_one_hides_nothing(other):
    (tail,) = added(TAIL).findings
    assert len(added(TAIL + other, seed=1).findings) == 2
    report = added(TAIL + other, seed=2, known=(tail.fault,))
    assert len(report.new_findings) == 1 and len(report.findings) == 2
    (second,) = added(other).findings
    assert [finding.id for finding in added(TAIL + other, seed=3, known=(second.fault,)).new_findings] == [tail.id]


@pytest.mark.parametrize(
    ("bugs", "kind", "rule"),
    [
        ("y = y.astype('float64')", "wrong_result", "dtype"),
        ("y = y.ravel()", "wrong_result", "shape"),
        ("y = y.astype('float16').astype('float32')", "wrong_result", "values"),
        ("y = 1 // 0", "error", None),
    ],
)
def test_each_way_of_being_wrong_is_named(bugs, kind, rule):
    assert {(finding.kind, finding.rule) for finding in added(bugs).findings} == {(kind, rule)}


def test_a_result_that_changes_within_its_bound_is_unstable():
    jitter = "s = a.astype('float64') + b\ny = np.where(random.random() < 0.5, y, (s * (1 + 2**-25)).astype('float32'))"
    assert {finding.kind for finding in added(jitter).findings} == {"unstable"}


def test_a_failure_that_comes_and_goes_is_one_flaky_finding():
    (first,), (second,) = (added("if random.random() < 0.2: y = y + 1", seed).findings for seed in (0, 1))
    assert first.id == second.id and first.when == ("flaky",) and first.repeats[0] < first.repeats[1]


def test_declining_is_a_finding_only_for_a_declared_dtype():
    picky = "if y.ndim == 3: raise Unsupported('not rank 3')"
    assert not added(picky).findings
    (finding,) = added(picky, name="DeclaredAdder").findings
    assert finding.kind == "declined" and finding.case["inputs"][0]["shape"] == [1, 1, 1]


def test_what_an_implementation_accepts_must_run():
    (finding,) = run(adapter("Boastful"), suites="robustness", seed=0).findings
    assert finding.kind == "accepted_not_run" and finding.case["inputs"][0]["shape"] == [1] * 5


def test_one_failed_assertion_is_one_finding_whichever_rules_lead_to_it():
    (finding,) = run(adapter("Asserting"), suites="robustness", seed=0, cases=40).findings
    assert finding.kind == "crash" and "Assertion `IsSupported(layer)' failed" in finding.message
    assert finding.count > 3 and len(finding.when) == 1


def test_a_crash_on_data_outside_the_domain_is_not_blamed_on_an_edit():
    (finding,) = run(adapter("Dividing"), suites="robustness", seed=0, cases=90).findings
    assert finding.when == ("dtype=Signed32", "edit=data")


def test_a_known_kernel_crash_that_strikes_a_later_case_is_still_known():
    def findings(*known):
        return run(adapter("Damaging"), suites="robustness", seed=0, cases=40, known=known).findings

    (late,) = findings()
    assert (late.suite, late.when, late.known) == ("robustness", ("flaky",), False)
    (late,) = findings(Fault("execute", "Floor", "crash", None, ("flaky",)))
    assert (late.suite, late.known) == ("execute", True)


def test_a_crash_on_a_well_formed_case_is_one_finding_whichever_suite_meets_it():
    def crashes(suite):
        options = {"bugs": "if y.ndim == 5: __import__('os')._exit(9)"}
        report = run(adapter("Adder"), options=options, suites=suite, seed=0, cases=150, jobs=1)
        return [(finding.id, finding.suite) for finding in report.findings if "breaks" not in str(finding.when)]

    assert crashes("robustness") == crashes("execute") != []


def test_a_message_is_known_by_its_cause_and_not_by_its_place():
    cause = "RuntimeError: these shapes don't agree.\n"
    assert gist(cause + "in node Maximum") == gist(cause + "in node Add, within Loop")
    assert gist("Error:\nno such kernel") != gist("Error:\nout of memory")


def test_cells_that_were_not_run_are_untested():
    (row,) = added("").rows
    assert [name for name, cell in row.cells.items() if cell.tested] == ["Float32"]
