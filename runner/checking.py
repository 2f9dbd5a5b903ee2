"""Judging cases that were written or recorded elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ..conformance import golden
from ..conformance.arithmetic import Accuracy
from ..conformance.brief import case_lines
from ..conformance.case import Case
from ..conformance.casefile import read_cases
from ..conformance.codec import encode
from ..conformance.compare import Comparison, compare
from ..conformance.contracts import ACCEPT, DEFAULT_CONTRACT, Contract, Verdict, contract, ill_formed
from ..conformance.errors import UsageError
from ..conformance.ops import OPERATORS
from ..conformance.rules import first_broken
from ..impl.models import Model
from ..reports.text import printable
from .models import label_of


class Checked(Struct, gc=False):
    """What the oracles say about one case."""

    case: Case
    verdict: Literal["accept", "reject", "undefined"]
    rule: str | None  # The first contract rule that it breaks.
    well_formed: bool
    outputs: Literal["pass", "fail"] | None  # None if it has no output data, or isn't well-formed.
    message: str | None  # What is wrong, if anything is.
    comparison: Comparison | None = None
    line: int = 0  # For a model, the number of the distinct layer.
    layer: str = ""

    @property
    def place(self) -> str:
        return self.layer or f"line {self.line}"

    @property
    def ok(self) -> bool:
        return self.verdict == "accept" and self.outputs != "fail"

    def at(self, line: int) -> "Checked":
        self.line = line
        return self

    def json_line(self) -> bytes:
        fields = {"verdict": self.verdict, "rule": self.rule, "well_formed": self.well_formed, "outputs": self.outputs}
        fields |= {"layer": self.layer} if self.layer else {}
        return encode(fields | {"line": self.line, "op": self.case.op, "message": self.message}) + b"\n"

    def explanation(self) -> str:
        if self.verdict != "accept":
            said = f"{'rejected by' if self.verdict == 'reject' else 'undefined under'} {self.rule}: {self.message}"
        elif not self.well_formed:
            said = f"accepted, but ill-formed: {self.message}"
        else:
            said = "accepted and well-formed" + {None: "", "pass": "; its outputs pass"}.get(
                self.outputs, f"; its outputs FAIL: {self.message}"
            )
        shown = [] if self.ok and self.well_formed else case_lines(self.case)
        return printable("\n    ".join([f"{self.place}: {self.case.op} {said}", *shown]))


def check_case(case: Case, rules: Contract, accuracy: Accuracy = golden.DEFAULT_ACCURACY) -> Checked:
    verdict: Verdict = rules.judge(case)
    if rules.name != DEFAULT_CONTRACT:
        broken = ill_formed(case)
    elif verdict is ACCEPT:
        broken = first_broken(OPERATORS[case.op].well_formed, case)
    else:
        return Checked(case, verdict.verdict, verdict.rule, False, None, verdict.message)
    if broken or not OPERATORS[case.op].kernel or all(tensor.data is None for tensor in case.outputs):
        message = verdict.message or (broken and f"{broken[0].name}: {broken[1]}")
        return Checked(case, verdict.verdict, verdict.rule, not broken, None, message)
    for slot, tensor in zip(case.slots(), case.tensors, strict=True):
        if tensor.data is None and not any(tensor is output for output in case.outputs):
            raise UsageError(f"its outputs can't be judged, because {slot.name} has no data")
    try:
        comparison = compare(case.outputs, golden.allowed(case, accuracy), case.outputs)
    except MemoryError:
        raise UsageError("its outputs can't be judged, because computing them needs too much memory") from None
    message = comparison.mismatch.message if comparison.mismatch else verdict.message
    outputs = "fail" if comparison.mismatch else "pass"
    return Checked(case, verdict.verdict, verdict.rule, True, outputs, message, comparison)


def check_model(model: Model, contract_name: str, only: int | None = None) -> Iterator[Checked]:
    """`only` is the number of the one distinct layer to judge."""
    rules, groups = contract(contract_name), model.distinct()
    if not groups:
        raise UsageError(f"{model.path} has no layer in the operator set: {': '.join(model.left_out[0])}")
    if only and only > len(groups):
        raise UsageError(f"{model.path} has only {len(groups)} distinct layers")
    for number, group in enumerate(groups, start=1):
        if only in (None, number):
            checked = check_case(group[0].case.without_data(), rules).at(number)
            checked.layer = label_of(group)
            yield checked


def check_file(path: str | Path, contract_name: str, accuracy: Accuracy, only: int | None = None) -> Iterator[Checked]:
    """`only` is the one line to judge."""
    rules, line = contract(contract_name), 0
    for line, case in (each for each in read_cases(path) if only in (None, each[0])):
        try:
            checked = check_case(case, rules, accuracy)
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
        yield checked.at(line)
    if not line:
        raise UsageError(f"{path} holds no case" + (f" that begins on line {only}" if only else ""))
