"""The copies, and the validate-only operators."""

from functools import partial

from ...conformance.case import Case, Handles
from ...conformance.dtypes import DType
from ...conformance.operator import Operator
from ...conformance.ops.plumbing import (
    DEBUG,
    MAP,
    MEM_COPY,
    MEM_IMPORT,
    MEM_SYNC,
    MERGE,
    PRE_COMPILED,
    SWITCH,
    UNMAP,
    DebugParams,
    PreCompiledParams,
)
from ..opstrategy import OpStrategy
from ..picker import Picker
from ..tensors import alike, tensor
from .reshaping import factorization, wrapped_counts

DEBUG_PARAMS = (DebugParams(), DebugParams(7, "conv1", 1), DebugParams(2**40, "block/add:0", 3))


def debug(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return DEBUG.case([x], [x], pick.one_of("layer", DEBUG_PARAMS))


def copy(op: Operator, pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return op.case([x], [x.shaped(factorization(pick, x.size)) if pick.chance("new_shape", 4) else x])


def mem_sync(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return MEM_SYNC.case([x], [x], handles=Handles(inputs=(True,), outputs=()))


def mapping(op: Operator, pick: Picker, dtype: DType) -> Case:
    return op.case([tensor(pick, "input0", dtype, pick.shape())], [])


def pre_compiled(pick: Picker, dtype: DType) -> Case:
    p = PreCompiledParams(pick.integer("inputs", 1, 3), pick.integer("outputs", 1, 3))
    x, y = (tensor(pick, name, dtype, pick.shape(f"{name}.shape")) for name in ("input0", "output0"))
    return PRE_COMPILED.case([x] * p.num_input_slots, [y] * p.num_output_slots, p)


def merge(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    return MERGE.case([x, alike(pick, "input1", x, x.shape)], [alike(pick, "output0", x, x.shape)])


def switch(pick: Picker, dtype: DType) -> Case:
    x = tensor(pick, "input0", dtype, pick.shape())
    condition = alike(pick, "input1", x, x.shape if pick.chance("full_condition") else (1,))
    return SWITCH.case([x, condition], [x, x])


FAMILY = [
    OpStrategy(DEBUG, debug),
    OpStrategy(MEM_COPY, partial(copy, MEM_COPY), edits=wrapped_counts),
    OpStrategy(MEM_IMPORT, partial(copy, MEM_IMPORT), edits=wrapped_counts),
    OpStrategy(MEM_SYNC, mem_sync),
    OpStrategy(MAP, partial(mapping, MAP)),
    OpStrategy(UNMAP, partial(mapping, UNMAP)),
    OpStrategy(PRE_COMPILED, pre_compiled),
    OpStrategy(MERGE, merge),
    OpStrategy(SWITCH, switch),
]
