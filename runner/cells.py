"""Coverage of an operator's results, by dtype, layout and feature."""

from ..conformance.case import Case
from ..conformance.compare import Comparison
from ..conformance.dtypes import FLOATS
from ..conformance.operator import Operator
from ..conformance.ops import OPERATORS
from ..reports.results import Cell, Row
from .trial import Failure, Outcome, Trial


def blank_row(op: Operator) -> Row:
    """With every cell that could be reached, so that those that weren't show as untested."""
    layouts = [f"/{layout}" for layout in op.modes.get("data_layout", ())] or [""]
    features = [*op.features, *(f"{name}={value}" for name, values in _modes(op).items() for value in values)]
    if FLOATS & set(op.dtypes) and op.subject.name == "input0":
        features.append("non-finite")
    cells = {f"{dtype}{layout}": Cell() for dtype in op.dtypes for layout in layouts}
    return Row("execute", op.name, cells=cells, features={name: Cell() for name in features})


def _modes(op: Operator) -> dict[str, tuple[object, ...]]:
    return {name: op.runnable.get(name, values) for name, values in op.modes.items() if name != "data_layout"}


def tally(row: Row, family: list[Trial], outcomes: list[Outcome], passes: list[Comparison | None]) -> None:
    """Count trials that differ only in data and output quantization. `passes` has the comparison of each pass."""
    total = Cell()
    for trial, outcome, comparison in zip(family, outcomes, passes, strict=True):
        if outcome == "pass" and comparison:
            cell = Cell(passed=int(comparison.sharp), share=round(comparison.share, 3) * comparison.sharp)
            row.loose += not comparison.sharp
        else:
            cell = Cell(fail=int(isinstance(outcome, Failure)), unsupported=int(outcome == "unsupported"))
        total += cell
        if trial.expected.pattern in row.features:
            row.features[trial.expected.pattern] += cell
    if family:
        _add(row, family[0].case, total)


def _add(row: Row, case: Case, cell: Cell) -> None:
    op, layout = OPERATORS[case.op], case.params.get("data_layout")
    name = f"{op.dtype_of(case)}/{layout}" if layout else str(op.dtype_of(case))
    row.cells[name] = row.cells.get(name, Cell()) + cell
    features = [name for name, feature in op.features.items() if feature(case)]
    for name in (*features, *(f"{name}={case.params[name]}" for name in op.modes)):
        if name in row.features:
            row.features[name] += cell
