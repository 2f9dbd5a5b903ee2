"""The validation contracts: Arm NN 21.02's, and two that are stated as differences from it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Literal

from msgspec import Struct

from .case import BIAS, INPUT, WEIGHT, Case
from .checks import dtype_in
from .dtypes import SIGNED32, SIGNED64, USUAL_DTYPES
from .errors import unknown
from .operator import Operator
from .ops import OPERATORS
from .rules import Broken, Rule, Rules, Steps, each_rule, first_broken, flatten, rewrite, rule, undefined

DEFAULT_CONTRACT = "armnn-21.02"


class Verdict(Struct, frozen=True, gc=False):
    verdict: Literal["accept", "reject", "undefined"]
    rule: str | None = None
    message: str | None = None


ACCEPT = Verdict("accept")


class Contract:
    def __init__(self, name: str, steps: Mapping[str, Steps]) -> None:
        self.name = name
        self.steps = steps  # By op. An op that is missing doesn't exist under this contract.

    def judge(self, case: Case) -> Verdict:
        if case.op not in self.steps:
            return Verdict("undefined", "op.exists", f"{self.name} has no {case.op}")
        broken = first_broken(self.steps[case.op], case)
        return ACCEPT if broken is None else Verdict(broken[0].verdict, broken[0].name, broken[1])

    def rules(self, op: str) -> list[Rule]:
        return list(each_rule(self.steps.get(op, ())))


def ill_formed(case: Case) -> Broken | None:
    """Why no kernel can run this case, or None if it is well-formed."""
    op = OPERATORS[case.op]
    return first_broken(op.contract, case) or first_broken(op.well_formed, case)


def _armnn_21_02(op: Operator) -> Steps | None:
    return op.contract


def _strict(op: Operator) -> Steps | None:
    return op.contract + op.well_formed


@rule("release.expressible")
def _in_20_08(case: Case) -> str | None:
    """The case has no Signed64 and no LogicalNot, which came with later releases."""
    if case.params.get("operation") == "LogicalNot":
        return "20.08 has no LogicalNot"
    if case.params.get("output_type") is SIGNED64 or any(tensor.dtype is SIGNED64 for tensor in case.tensors):
        return "20.08 has no Signed64"
    return None


def _armnn_20_08(op: Operator) -> Steps | None:
    if op.name in ("LogicalBinary", "Map", "Reduce", "Unmap"):
        return None

    def older(rule: Rule) -> Rules:
        if op.name in ("Convolution2d", "DepthwiseConvolution2d") and rule.name.startswith("stride_"):
            return []
        if op.name == "Reshape" and rule.name == "input0.dtype":
            return dtype_in(INPUT, USUAL_DTYPES | {SIGNED32})
        if op.name == "ElementwiseUnary" and rule.name == "input0.logical_dtype":
            return []
        if op.name == "MemSync" and rule.name == "handles.output_count":
            return undefined(rule)  # Formatting the message fails, with an exception that isn't Arm NN's.
        if op.name != "NnapiTransposeConv2d" and rule.name.endswith("bias.scale_count"):
            return [undefined(_scales_reach_bias(rule)), rule]
        return rule

    return flatten([undefined(_in_20_08), rewrite(op.contract, older)])


def _scales_reach_bias(scale_count: Rule) -> Rule:
    """20.08 picks the per-axis branch by the bias alone, and then reads the one scale of a weight with several."""
    bias = scale_count.name.removesuffix(".scale_count")
    weight = WEIGHT.name if bias == BIAS.name else "input_to_input_weights"

    def check(case: Case) -> str | None:
        count = len(case.constants[weight].scales)
        return f"{weight} has {count} scales, {bias} one" if len(case.constants[bias].scales) == 1 < count else None

    return Rule(f"{bias}.per_axis_too", f"{bias} has several scales if {weight} has.", check)


CONTRACTS: dict[str, Callable[[Operator], Steps | None]] = {
    DEFAULT_CONTRACT: _armnn_21_02,
    "armnn-20.08": _armnn_20_08,
    "strict": _strict,
}


@cache
def contract(name: str = DEFAULT_CONTRACT) -> Contract:
    if name not in CONTRACTS:
        raise unknown("contract", name, CONTRACTS)
    steps = {op.name: CONTRACTS[name](op) for op in OPERATORS.values()}
    return Contract(name, {op: found for op, found in steps.items() if found is not None})
