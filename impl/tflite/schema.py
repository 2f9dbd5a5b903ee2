"""The names and numbers of the .tflite format, from LiteRT's generated schema."""

from functools import lru_cache
from typing import Any

from ...conformance.dtypes import STORAGE, DType
from ..adapting import not_installed

try:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as generated
    from flatbuffers import flexbuffers
except ImportError as error:
    raise not_installed(error, "litert") from None

Options = tuple[tuple[str, Any], ...]

TYPE_NAMES = {dtype: "BOOL" if dtype is DType.BOOLEAN else storage.name.upper() for dtype, storage in STORAGE.items()}
TENSOR_TYPES: dict[DType, int] = {dtype: getattr(generated.TensorType, name) for dtype, name in TYPE_NAMES.items()}
BUILTINS: dict[str, int] = {name: code for name, code in vars(generated.BuiltinOperator).items() if name.isupper()}
Padding, Fused, LstmKernel = generated.Padding, generated.ActivationFunctionType, generated.LSTMKernelType
DETECTION = "TFLite_Detection_PostProcess"

# Where the table of a builtin's options isn't named after it.
_OPTION_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), "Reducer"),
    "L2_NORMALIZATION": "L2Norm",
    "LSTM": "LSTM",
}


@lru_cache(maxsize=1024)
def builtin_options(operator: str, options: Options) -> tuple[int, bytes]:
    """The options' type, and a flatbuffer that holds them alone."""
    table = _OPTION_TABLES.get(operator, operator.title().replace("_", "")) + "Options"
    members = getattr(generated, f"{table}T")()
    for name, value in options:
        assert hasattr(members, name), f"{table} has no {name}"
        setattr(members, name, value)
    builder = flatbuffers.Builder(64)
    builder.Finish(members.Pack(builder))
    return getattr(generated.BuiltinOptions, table), bytes(builder.Output())


@lru_cache(maxsize=64)
def custom_options(options: Options) -> bytes:
    return bytes(flexbuffers.Dumps(dict(options)))
