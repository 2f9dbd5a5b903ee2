"""A case in a few lines, for people."""

import numpy as np

from .case import Case
from .dtypes import FLOATS
from .ops import OPERATORS
from .tensor import Tensor

SHOWN_VALUES = 20


def case_lines(case: Case) -> list[str]:
    """Each tensor, then the params that differ from their defaults."""
    lines = [f"{slot.name}: {tensor_text(slot.get(case))}" for slot in case.slots()]
    defaults = OPERATORS[case.op].params()
    shown = {name: value for name, value in case.params.items() if value != defaults[name] or name == "data_layout"}
    if shown:
        lines.append("params: " + " ".join(f"{name}={_text(value)}" for name, value in shown.items()))
    if case.handles:
        lines.append(f"handles: inputs={_text(case.input_handles)} outputs={_text(case.output_handles)}")
    return lines


def tensor_text(tensor: Tensor) -> str:
    text = f"{tensor.dtype}{_text(tensor.shape)}"
    if tensor.scales != (0.0,):
        text += f" scales {_list(tensor.scales, 4)}" if tensor.per_axis else f" scale {_text(*tensor.scales)}"
    if tensor.offset:
        text += f" offset {tensor.offset}"
    if tensor.quant_dim is not None:
        text += f" quant_dim {tensor.quant_dim}"
    if tensor.data is not None:
        values = tensor.stored.ravel().astype(np.float32 if tensor.dtype in FLOATS else np.int64)
        uniform = values.size > 3 and (values == values[0]).all()
        shown = tuple(values[: SHOWN_VALUES + 1].tolist())
        text += f" = all {_text(shown[0])}" if uniform else f" = {_list(shown, SHOWN_VALUES)}"
    return text


def _list(values: tuple[object, ...], most: int) -> str:
    return _text((*values[:most], "...") if len(values) > most else values)


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return str(np.float32(value)).removesuffix(".0") if isinstance(value, float) else str(value)
