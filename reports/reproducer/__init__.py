"""A failure as a model, its data and a script, which need nothing of ours."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ...conformance.bounds import Allowed
from ...conformance.compare import BIAS_LIMIT, bias_sample
from ...conformance.dtypes import BFLOAT16, BOOLEAN, Array
from ...conformance.tensor import Tensor
from ..text import one_line
from ..vectors.vector import Limits, for_npy

SCRIPT, DATA = "reproduce.py", "data.npz"
NOTE_LINES, NOTE_LENGTH = 60, 600


class Attempt(NamedTuple):
    """One run of the model."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]  # Each holds one right answer.
    allowed: Sequence[Allowed]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=ascii,  # Every value reaches the script as a Python literal.
    )


def files(
    runtime: str, notes: Sequence[str], attempts: Sequence[Attempt], facts: Mapping[str, Any]
) -> dict[str, bytes]:
    """The script and its data, by name. `facts` are what the runtime's template reads."""
    arrays: dict[str, Any] = {}
    for number, attempt in enumerate(attempts):
        arrays |= {f"run{number}/input{index}": _fed(x) for index, x in enumerate(attempt.inputs)}
        for index, pair in enumerate(zip(attempt.outputs, attempt.allowed, strict=True)):
            arrays |= {f"run{number}/output{index}.{part}": values for part, values in _judging(*pair).items()}
    first = attempts[0]
    script = _templates().get_template(f"{runtime}.jinja")
    text = script.render(
        facts,
        notes=_wrapped(notes),
        data=DATA,
        counts=(len(attempts), len(first.inputs), len(first.outputs)),
        bfloat16=any(x.dtype is BFLOAT16 for x in (*first.inputs, *first.outputs)),
        bias_limit=BIAS_LIMIT if any(name.endswith(".sample") for name in arrays) else None,
    )
    data = io.BytesIO()
    np.savez_compressed(data, **arrays)
    return {SCRIPT: text.encode(), DATA: data.getvalue()}


def _wrapped(notes: Sequence[str]) -> list[str]:
    lines = (one_line(line[:NOTE_LENGTH]) for note in notes for line in note.splitlines())
    return [part for line in lines for part in textwrap.wrap(line, 110, subsequent_indent="    ")][:NOTE_LINES]


def _fed(x: Tensor) -> Array:
    """NumPy has no bfloat16, so its bits are stored as uint16, which no other type is."""
    return x.stored.view(np.uint16) if x.dtype is BFLOAT16 else _values(x)


def _values(x: Tensor) -> Array:
    return x.stored.astype(bool) if x.dtype is BOOLEAN else x.stored


def _judging(output: Tensor, allowed: Allowed) -> dict[str, Array]:
    limits = Limits.of(output, allowed)
    nan_ok = np.zeros(output.shape, bool) if limits.nan_ok is None else limits.nan_ok.astype(bool)
    parts = {"expected": _values(output), **limits.stacked(), "nan_ok": nan_ok}
    if (sample := bias_sample(output, allowed)) is not None:
        ideal = np.ravel(allowed.ideal)[sample]
        parts["sample"] = np.stack([sample, np.rint(ideal), np.sign(ideal - output.offset)]).astype(np.int64)
    return {name: for_npy(each) for name, each in parts.items()}
