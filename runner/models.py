"""Which of a model's layers an implementation can be given, and what the report says about the others."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import prod
from pathlib import Path

from msgspec import structs

from ..conformance.case import INPUT, OUTPUT, WEIGHT, Case
from ..conformance.contracts import contract, ill_formed
from ..conformance.errors import UsageError
from ..conformance.ops import OPERATORS
from ..conformance.tensor import Layout, transposed
from ..impl.models import Layer, Model, read_model
from ..impl.protocol import Greeting, declared
from ..reports.results import ModelSummary
from .settings import Settings

# The oracle holds several float64 copies of each tensor, and an index for each tap of each window.
MAX_ELEMENTS = 1 << 23
MAX_TAPS = 1 << 25


def model_for(path: str | Path | None, sizes: Mapping[str, int | str] | None) -> Model | None:
    if path is None:
        if sizes:
            raise UsageError("sizes are those of a model: name its file with --model")
        return None
    for name, value in (sizes := sizes or {}).items():
        if not (str(value).isdecimal() and len(str(value)) < 10 and int(value)):
            raise UsageError(f"the size {name} is {str(value)[:40]!r}, not a whole number from 1 to 999999999")
    return read_model(path, {name: int(value) for name, value in sizes.items()})


def summary(model: Model, left_out: Iterable[tuple[str, str]] = ()) -> ModelSummary:
    counts = len(model.layers), len(model.distinct()), model.folded
    return ModelSummary(model.path, *counts, model.sizes, [*model.left_out, *left_out])


def summary_of_run(settings: Settings, greeting: Greeting) -> ModelSummary | None:
    if (model := settings.model) is None:
        return None
    executes = "execute" in greeting.suites and "execute" in (settings.suites or greeting.suites)
    obstacle = why_not_executed if executes else partial(why_not_validated, contract_name=settings.contract)
    chosen = (each for each in model.layers if not settings.ops or each.case.op in settings.ops)
    return summary(model, ((each.label, why) for each in chosen if (why := obstacle(each.case, greeting))))


def label_of(group: list[Layer]) -> str:
    return group[0].label + (f" and {len(group) - 1} like it" if len(group) > 1 else "")


def _why_not_claimed(case: Case, greeting: Greeting) -> str | None:
    return None if greeting.ops is None or case.op in greeting.ops else f"the implementation has no {case.op}"


def why_not_validated(case: Case, greeting: Greeting, contract_name: str) -> str | None:
    rules = contract(contract_name)
    if case.op not in rules.steps or rules.judge(case).verdict == "undefined":
        return f"{rules.name} gives its {case.op} no defined verdict"
    return _why_not_claimed(case, greeting)


def why_not_executed(case: Case, greeting: Greeting) -> str | None:
    if unclaimed := _why_not_claimed(case, greeting):
        return unclaimed
    if broken := ill_formed(case):
        return f"its {case.op} breaks {broken[0].name}: {broken[1]}"
    subject = OPERATORS[case.op].subject.get(case)
    for what, value, known in (
        ("op", case.op, greeting.executes),
        ("dtype", subject.dtype, declared(greeting.dtypes, case.op)),
        ("rank", subject.rank, declared(greeting.ranks, case.op)),
    ):
        if known is not None and value not in known:
            return f"the implementation doesn't execute this {what}: {case.op}, {subject.dtype}, rank {subject.rank}"
    if max(tensor.size for tensor in case.tensors) > MAX_ELEMENTS:
        return f"a tensor of it is over the limit of {MAX_ELEMENTS:,} elements"
    return f"its windows are over the limit of {MAX_TAPS:,} taps" if _taps(case) > MAX_TAPS else None


def _taps(case: Case) -> int:
    weight = case.constants.get("weight")
    if weight is None or weight.rank != 4:
        return 0
    layout = case.params.data_layout
    kernel = (Layout.NCHW if case.op == "DepthwiseConvolution2d" else layout).axes(weight)
    if case.op == "TransposeConvolution2d":
        return prod(layout.axes(case.inputs[0])[:3]) * kernel.h * kernel.w * kernel.n
    return prod(layout.axes(case.outputs[0])[1:3]) * kernel.h * kernel.w


def in_declared_layout(case: Case, greeting: Greeting) -> Case:
    """Of a well-formed case."""
    layout, layouts = case.params.get("data_layout"), declared(greeting.layouts, case.op)
    if not layout or not layouts or layout in layouts:
        return case
    other = Layout(layouts[0])
    if case.op == "StridedSlice":  # It never reads its layout.
        return case.with_params(data_layout=other)
    order = (0, 2, 3, 1) if other is Layout.NHWC else (0, 3, 1, 2)
    for slot in (INPUT, OUTPUT, *[WEIGHT] * (case.op in ("Convolution2d", "TransposeConvolution2d"))):
        tensor = slot.get(case)
        case = slot.put(case, transposed(structs.replace(tensor, shape=(1, 1, 1, *tensor.shape)[-4:]), order))
    if case.params.get("output_shape_enabled"):
        case = case.with_params(output_shape=case.outputs[0].shape)
    return case.with_params(data_layout=other)
