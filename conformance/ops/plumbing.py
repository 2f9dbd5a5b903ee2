"""The operators that pass a tensor on unchanged, and those that compute nothing and so are validate-only."""

from operator import attrgetter
from typing import Annotated

from msgspec import Meta

from ..case import INPUT, INPUT_1, OUTPUT, OUTPUT_1, Case, Params
from ..checks import Side, counts, dtype_in, same_dtype, same_element_count, same_shape, tensors_on
from ..dtypes import ALL_DTYPES, FLOAT16, USUAL_DTYPES
from ..operator import OUTPUT_SHAPES, Operator, input_shape
from ..rules import Condition, Rule, repeated, rule, shadowed
from ..scalars import U32
from ..soundness import SOUND_TENSORS, live_handles
from .moves import copying
from .reshaping import in_output_shape

SWITCH_DTYPES = USUAL_DTYPES - {FLOAT16}
SOUND_BUT_FOR_HANDLES = [each for each in SOUND_TENSORS if each is not live_handles]


class DebugParams(Params, frozen=True):
    guid: Annotated[int, Meta(ge=0)] = 0
    layer_name: str = ""
    slot_index: U32 = 0

    def __post_init__(self) -> None:
        if self.guid >= 2**64:  # msgspec's own limits stop at int64.
            raise ValueError(f"guid is {self.guid}, which doesn't fit 64 bits")


class PreCompiledParams(Params, frozen=True):
    num_input_slots: U32 = 1
    num_output_slots: U32 = 1


def handle_count(side: Side, count: int) -> Rule:
    handles = attrgetter(f"{side}_handles")

    def check(case: Case) -> str | None:
        found = len(handles(case))
        return None if found == count else f"there are {found} {side} handles, not {count}"

    return Rule(f"handles.{side}_count", f"The number of {side} handles is {count}.", check)


def no_null_handle(side: Side) -> Rule:
    handles = attrgetter(f"{side}_handles")

    def check(case: Case) -> str | None:
        return None if all(handles(case)) else f"{side} handle {handles(case).index(False)} is null"

    return Rule(f"handles.live_{side}s", f"No {side} handle is null.", check)


@rule("handles.paired")
def paired_handles(case: Case) -> str | None:
    """There are as many output handles as input handles."""
    inputs, outputs = len(case.input_handles), len(case.output_handles)
    return None if inputs == outputs else f"there are {inputs} input handles, but {outputs} output handles"


def stated_slots(side: Side) -> Rule:
    param, tensors = f"num_{side}_slots", tensors_on(side)

    def check(case: Case) -> str | None:
        stated, found = case.params[param], len(tensors(case))
        return None if stated == found else f"{param} is {stated}, but there are {found} {side}s"

    return Rule(f"{param}.matches", f"{param} is the number of {side}s.", check)


@rule("input1.condition_shape")
def condition_shape(case: Case) -> str | None:
    """input1 has one element, or input0's shape."""
    x, condition = case.inputs
    if condition.size == 1 or condition.shape == x.shape:
        return None
    return f"input1 has shape {list(condition.shape)}, neither one element nor input0's {list(x.shape)}"


COPY_FEATURES: dict[str, Condition] = {"new-shape": lambda case: case.inputs[0].shape != case.outputs[0].shape}

DEBUG = Operator(
    "Debug",
    params=DebugParams,
    dtypes=ALL_DTYPES,
    contract=counts(inputs=1, outputs=1),
    well_formed=same_dtype(INPUT, OUTPUT),
    shapes=input_shape,
    kernel=copying(in_output_shape),
)

MEM_COPY = Operator(
    "MemCopy",
    dtypes=ALL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        same_element_count(INPUT, OUTPUT),
        same_dtype(INPUT, OUTPUT),
        paired_handles,
        no_null_handle("input"),
        no_null_handle("output"),
    ],
    kernel=copying(in_output_shape),
    features=COPY_FEATURES,
)

MEM_IMPORT = Operator(
    "MemImport",
    dtypes=ALL_DTYPES,
    contract=[
        shadowed(counts(inputs=1, outputs=1)),
        repeated(counts(inputs=1, outputs=1)),
        same_element_count(INPUT, OUTPUT),
        handle_count("input", 1),
        paired_handles,
        no_null_handle("input"),
        no_null_handle("output"),
    ],
    sound=SOUND_BUT_FOR_HANDLES,  # The contract has checked those.
    well_formed=same_dtype(INPUT, OUTPUT),
    kernel=copying(in_output_shape),
    features=COPY_FEATURES,
)

MEM_SYNC = Operator(
    "MemSync",
    dtypes=ALL_DTYPES,
    # Arm NN wants an output tensor, and no handle for it.
    contract=[
        counts(inputs=1, outputs=1),
        handle_count("input", 1),
        handle_count("output", 0),
        no_null_handle("input"),
    ],
    sound=SOUND_BUT_FOR_HANDLES,
    well_formed=same_dtype(INPUT, OUTPUT),
    shapes=input_shape,
)

MAP, UNMAP = (
    Operator(name, dtypes=ALL_DTYPES, contract=[counts(inputs=1, outputs=0), no_null_handle("input")])
    for name in ("Map", "Unmap")
)

PRE_COMPILED = Operator(
    "PreCompiled",
    params=PreCompiledParams,
    dtypes=ALL_DTYPES,
    contract=[],
    well_formed=[stated_slots("input"), stated_slots("output")],
)

MERGE = Operator(
    "Merge",
    dtypes=ALL_DTYPES,
    contract=[
        counts(inputs=2, outputs=1),
        same_shape(INPUT, INPUT_1),
        same_shape(INPUT, OUTPUT),
        same_dtype(INPUT, INPUT_1),
        same_dtype(INPUT, OUTPUT),
    ],
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
)

SWITCH = Operator(
    "Switch",
    dtypes=SWITCH_DTYPES,
    contract=[
        counts(inputs=2, outputs=2),
        [dtype_in(slot, SWITCH_DTYPES) for slot in (INPUT, INPUT_1, OUTPUT, OUTPUT_1)],
        same_shape(INPUT, OUTPUT),
        same_shape(INPUT, OUTPUT_1),
    ],
    well_formed=[[same_dtype(INPUT, slot) for slot in (INPUT_1, OUTPUT, OUTPUT_1)], condition_shape],
    implied=OUTPUT_SHAPES,
    shapes=lambda case: input_shape(case) * 2,
)
