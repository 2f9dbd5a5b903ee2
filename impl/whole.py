"""What the lowerings of whole graphs share: an operation as a case, although some of its sizes are unknown."""

from collections.abc import Mapping

from ..conformance.case import Case
from ..conformance.planner.graph import COMPRESS, IF, WHILE, Operation, case_for, is_known
from ..conformance.tensor import Tensor
from . import Unsupported

GRAPH_FEATURES = (IF, WHILE, COMPRESS, "unknown-sizes")
# Their lowerings write no size into the model, and so hold for any.
SIZE_FREE = {
    *("Addition", "Subtraction", "Multiplication", "Maximum", "Minimum", "Activation", "Comparison"),
    *("Quantize", "Dequantize", "Transpose", "Concat"),
}
# Their params give their outputs' sizes.
SIZED_BY = {"Reshape": "target_shape", "Slice": "size", "Splitter": "view_sizes"}


def sizes_of(declared: Tensor) -> list[int | None]:
    if not declared.shape:
        raise Unsupported("a tensor's rank must be known")
    return [size or None for size in declared.shape]


def nominal(declared: Tensor) -> Tensor:
    """With 1 for each unknown size, as converters write it."""
    return declared if is_known(declared.shape) else declared.shaped(tuple(size or 1 for size in sizes_of(declared)))


def nominal_case(operation: Operation, operands: Mapping[str, Tensor]) -> Case:
    """Its lowering is right for every size that the operands may have."""
    names = (*operation.reads, *operation.outputs)
    case = case_for(operation, {name: nominal(operands[name]) for name in names})
    if case.op in SIZED_BY:
        sizes = case.params[SIZED_BY[case.op]]
        shapes = sizes if case.op == "Splitter" else [sizes]
        return case.with_outputs([y.shaped(shape) for y, shape in zip(case.outputs, shapes, strict=True)])
    unknown = [operands[name].shape for name in names if not is_known(operands[name].shape)]
    any_batch = case.op == "FullyConnected" and case.inputs[0].rank == 2 and all(all(each[1:]) for each in unknown)
    if unknown and not any_batch and case.op not in SIZE_FREE:
        raise Unsupported(f"{case.op} is lowered for known sizes only")
    return case
