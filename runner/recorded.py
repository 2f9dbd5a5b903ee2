"""The report of `check`: recorded cases as rows and findings, in flat memory."""

import shlex
import time
from collections import defaultdict
from functools import reduce

import msgspec
from msgspec import structs

from ..conformance.arithmetic import Accuracy
from ..conformance.brief import case_lines
from ..conformance.codec import encode
from ..conformance.contracts import DEFAULT_CONTRACT, contract
from ..conformance.ops import OPERATORS
from ..conformance.traits import Traits, case_traits, data_traits, dtype_class
from ..reports.baseline import REJECTED, UNDEFINED, Baseline
from ..reports.fault import Fault, entry_for, term
from ..reports.results import Counts, Finding, Implementation, ModelSummary, Report, Row
from ..strategies.siblings import Sibling
from .cells import blank_row, tally
from .checking import Checked
from .ledger import Place, explained, versions
from .suites.execute import is_finite
from .triage import finding_of
from .trial import Failure, Trial


class Recorded:
    """
    Nothing here can be shrunk. So a fault is the traits that all the failures of one op, rule and class of dtype share,
    and its case is the smallest of them.
    """

    def __init__(
        self, path: str | None, contract_name: str, accuracy: Accuracy, baseline: Baseline, model: ModelSummary | None
    ) -> None:
        self._blank = Report(
            implementation=Implementation(path or "cases"), contract=contract_name, versions=versions(), model=model
        )
        self._baseline, self._started = baseline, time.time()
        self._command = path and _command(path, contract_name, accuracy, model.sizes if model else {})
        self._known: dict[Place, list[Fault]] = defaultdict(list)
        for fault in baseline.faults:
            self._known[fault.suite, fault.op].append(fault)
        self._rows: dict[Place, Row] = {}
        self._found: dict[tuple[Fault, str | None], Finding] = {}  # By a known fault, or a bare one and a dtype class.
        self._sizes: dict[tuple[Fault, str | None], int] = {}

    def add(self, checked: Checked) -> None:
        case = checked.case
        if checked.verdict == "undefined":
            self._count("robustness", checked, Failure(Trial(case, b"", None), UNDEFINED, checked.rule, ""), {})
        elif checked.verdict == "reject":
            self._count("validate", checked, Failure(Trial(case, b"", None), REJECTED, checked.rule, ""), {})
        elif checked.comparison is None:
            self._count("validate", checked, None, {})
        else:
            trial = Trial(case, b"", Sibling(case, [], "" if is_finite(case) else "non-finite"))
            failure, traits = None, {}
            if mismatch := checked.comparison.mismatch:
                failure = Failure(trial, "wrong_result", mismatch.rule, "", mismatch=mismatch)
                traits = case_traits(case) | data_traits(case) | {"slight": failure.slight}
            row = self._count("execute", checked, failure, traits)
            tally(row, [trial], [failure or "pass"], [checked.comparison])

    def _count(self, suite: str, checked: Checked, failure: Failure | None, traits: Traits) -> Row:
        place = (suite, checked.case.op)
        row = self._rows.get(place) or self._rows.setdefault(place, self._blank_row(*place))
        row.counts += Counts(1, passed=int(not failure), fail=int(bool(failure)))
        if checked.rule in row.rules:
            row.rules[checked.rule] += 1
        if failure:
            self._record(place, checked, failure, traits)
        return row

    def _blank_row(self, suite: str, op: str) -> Row:
        if suite == "execute":
            return blank_row(OPERATORS[op])
        rules, verdict = contract(self._blank.contract), "reject" if suite == "validate" else "undefined"
        reachable = (rule for rule in rules.rules(op) if rule.fires != "never") if op in rules.steps else ()
        return Row(suite, op, rules={rule.name: 0 for rule in reachable if rule.verdict == verdict})

    def _record(self, place: Place, checked: Checked, failure: Failure, traits: Traits) -> None:
        known = entry_for(self._known[place], failure.kind, failure.rule, traits)
        bare = Fault(*place, failure.kind, failure.rule)
        key = (known, None) if known else (bare, dtype_class(str(traits["dtype"])) if "dtype" in traits else "")
        fault = known or structs.replace(bare, when=tuple(sorted(term(*each) for each in traits.items() if each[1])))
        first = self._found.get(key)
        size = sum(tensor.size for tensor in checked.case.tensors)
        if first is None or size < self._sizes[key]:
            failure.trial.wire = encode(checked.case)
            failure.message = f"{checked.place}: {checked.message}"
            self._found[key] = finding_of(fault, failure, case_lines(checked.case), known=bool(known))
            self._found[key].replay = f"{self._command} --line {checked.line}" if self._command else ""
            self._sizes[key] = size
        if first:
            self._found[key].when, self._found[key].count = first.fault.widened(fault).when, first.count + 1
        if checked.layer:
            self._found[key].layers = [*(first.layers if first else ()), checked.layer]

    def report(self) -> Report:
        groups = defaultdict(list)
        for key in sorted(self._found, key=self._sizes.__getitem__):
            groups[key[0], key[1] is None].append(self._found[key])
        findings = [each for group in groups.values() for each in self._joined(group)]
        findings = [structs.replace(finding, id=finding.fault.id) for finding in findings]
        report = explained(self._blank.holding(self._rows.values(), findings), self._baseline)
        return structs.replace(report, seconds=round(time.time() - self._started, 3))

    def _joined(self, group: list[Finding]) -> list[Finding]:
        """What fails in every class of dtype that was recorded is one fault."""
        cells = self._rows[group[0].suite, group[0].op].cells
        if len(group) < len({dtype_class(name.partition("/")[0]) for name, cell in cells.items() if cell.tested}):
            return group
        when = reduce(Fault.widened, (finding.fault for finding in group)).when
        return [structs.replace(group[0], when=when, count=sum(finding.count for finding in group))]


def _command(path: str, contract_name: str, accuracy: Accuracy, sizes: dict[str, int]) -> str:
    chosen = msgspec.to_builtins(accuracy) | ({"contract": contract_name} if contract_name != DEFAULT_CONTRACT else {})
    flags = [word for name, value in chosen.items() if isinstance(value, str) for word in (f"--{name}", value)]
    flags += [f"--size={name}={value}" for name, value in sizes.items()]
    return shlex.join(["nnconform", "check", f"./{path}" if path.startswith("-") else path, *flags])
