"""Cases to and from JSON."""

import binascii
import re
from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct, inspect

from .case import Case, Handles, Params
from .dtypes import BOOLEAN, FLOATS, INTEGER_RANGE, STORAGE, DType
from .errors import UsageError, unknown
from .operator import Operator
from .ops import operator
from .scalars import I32, U32, NonFinite, f32
from .tensor import MAX_RANK, Tensor

Number = float | Literal["nan", "inf", "-inf"]
NO_PARAMS = Raw(b"{}")


class TensorRecord(Struct, gc=False, forbid_unknown_fields=True):
    """A tensor as it is written, before rounding and with either form of data."""

    shape: Annotated[tuple[U32, ...], Meta(min_length=1, max_length=MAX_RANK)]
    dtype: DType
    scales: Annotated[tuple[Number, ...], Meta(min_length=1)] | None = None
    offset: I32 | None = None
    quant_dim: U32 | None = None
    data: str | list[int | bool | Number] | None = None


class CaseRecord(Struct, gc=False, forbid_unknown_fields=True):
    op: str
    inputs: tuple[TensorRecord, ...] = ()
    outputs: tuple[TensorRecord, ...] = ()
    constants: dict[str, TensorRecord | None] | None = None
    params: Raw = NO_PARAMS
    handles: Handles | None = None
    meta: Any = None


def _name_of(value: object) -> str:
    if isinstance(value, NonFinite):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


ENCODER = msgspec.json.Encoder(enc_hook=_name_of)
encode = ENCODER.encode
_decode_record = msgspec.json.Decoder(CaseRecord).decode


def case_from(source: bytes | str | Raw | Mapping[str, Any]) -> Case:
    """Read a case from JSON text or its parsed form. Raises UsageError with the place and cause."""
    try:
        return case_of(_decode_record(encode(source) if isinstance(source, Mapping) else source))
    except msgspec.ValidationError as error:
        raise _explained(error) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(str(error)) from None
    except RecursionError:
        raise UsageError("the JSON is nested too deeply") from None


def case_of(record: CaseRecord) -> Case:
    op = operator(record.op)
    constants = {}
    for name, constant in (record.constants or {}).items():
        if name not in op.constants:
            raise unknown(f"{op.name} constant", name, op.constants)
        if constant is not None:
            constants[name] = tensor_of(constant)
    inputs, outputs = tuple(map(tensor_of, record.inputs)), tuple(map(tensor_of, record.outputs))
    return Case(op.name, inputs, outputs, constants, params_of(op, bytes(record.params)), record.handles, record.meta)


def tensor_of(record: TensorRecord) -> Tensor:
    scales = (0.0,) if record.scales is None else _rounded(record.scales)
    data = None if record.data is None else _bytes(record, record.data)
    return Tensor(record.shape, record.dtype, scales, record.offset or 0, record.quant_dim, data)


@lru_cache(maxsize=1024)
def _rounded(scales: tuple[Number, ...]) -> tuple[float, ...]:
    return tuple(map(f32, scales))


def _bytes(record: TensorRecord, data: str | list[Any]) -> bytes:
    dtype, storage, count = record.dtype, STORAGE[record.dtype], prod(record.shape)
    if isinstance(data, str):
        try:
            decoded = binascii.a2b_base64(data, strict_mode=True)
        except ValueError as error:
            raise UsageError(f"the data of {_label(record)} is not base64: {error}") from None
        if len(decoded) != count * storage.itemsize:
            raise UsageError(f"{_label(record)} needs {count * storage.itemsize} bytes of data, not {len(decoded)}")
        return decoded
    if len(data) != count:
        raise UsageError(f"{_label(record)} needs {count} values of data, not {len(data)}")
    if dtype in FLOATS:
        try:
            with np.errstate(over="ignore"):
                return np.array(list(map(float, data))).astype(storage).tobytes()
        except OverflowError:
            raise UsageError(f"the data of {_label(record)} has an integer too large for any float") from None
    low, high = INTEGER_RANGE[dtype]
    for index, value in enumerate(data):
        if isinstance(value, str) or not low <= value <= high or value % 1 or (value is True and dtype is not BOOLEAN):
            raise UsageError(f"data[{index}] of {_label(record)} is {value!r}, not an integer in [{low}, {high}]")
    return np.array(data, storage).tobytes()


def _label(record: TensorRecord) -> str:
    return f"the {record.dtype}{list(record.shape)} tensor"


@lru_cache(maxsize=4096)
def params_of(op: Operator, text: bytes) -> Params:
    given = msgspec.json.decode(text)
    given = {} if given is None else given
    if not isinstance(given, dict):
        raise UsageError("params is not an object")
    for name, value in given.items():
        if name not in op.fields:
            raise unknown(f"{op.name} param", name, op.fields)
        options = op.modes.get(name, ())
        if options and isinstance(options[0], str) and isinstance(value, str) and value not in options:
            raise unknown(name, value, options)
    floats = [name for name, kind in op.fields.items() if isinstance(kind, inspect.FloatType)]
    given |= {name: float(given[name]) for name in floats if given.get(name) in ("nan", "inf", "-inf")}
    try:
        params = msgspec.convert(given, op.params)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`$.params.")) from None
    return msgspec.structs.replace(params, **{name: f32(params[name]) for name in floats})


def _explained(error: msgspec.ValidationError) -> UsageError:
    """Add the nearest name to the library's message about an unknown one."""
    problem, _, place = str(error).partition(" - at ")
    at = f"at {place}: " if place else ""
    if field := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        owner = CaseRecord if not place else Handles if "handles" in place else TensorRecord
        return UsageError(at + str(unknown("field", field[1], owner.__struct_fields__)))
    if (value := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL)) and "dtype" in place:
        return UsageError(at + str(unknown("dtype", value[1], [dtype.value for dtype in DType])))
    return UsageError(str(error))
