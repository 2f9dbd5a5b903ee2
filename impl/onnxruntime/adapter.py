"""The `onnxruntime` implementation."""

import ctypes
import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from ...conformance import planner
from ...conformance.case import Case
from ...conformance.dtypes import STORAGE, Array
from ...conformance.tensor import Tensor
from .. import Unsupported
from ..adapting import chosen, not_installed, require_runnable
from ..whole import GRAPH_FEATURES

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
try:
    import onnxruntime as ort
    from onnx import helper
    from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException  # pyright: ignore[reportAttributeAccessIssue]

    from ..onnx.graph import array_of, onnx_type
    from ..onnx.lowering import EMITTERS, Model, dtypes_by_op
    from ..onnx.whole import model_of_graph
except ImportError as error:
    raise not_installed(error, "onnxruntime") from None

LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
PROVIDER = "ExecutionProvider"
FATAL_ONLY = 4
OUT_OF_RANGE = "QLinearGlobalAveragePool parameter out of computation range"
# Cases that differ only in their inputs share a model.
SESSIONS = 4
ENTRIES = {
    # On x86 a signed op otherwise runs in float, or is converted to an unsigned one.
    "session.qdqisint8allowed": "1",
    # A MatMul with 8-bit weights otherwise rounds a float or 16-bit input to 8 bits, as documented.
    "session.qdq_matmulnbits_accuracy_level": "1",
}
# Without VNNI, sums of uint8 by int8 products saturate at 16 bits, as documented. This is the documented remedy.
# A model with an int8 convolution doesn't load with it.
UNSIGNED_ENTRIES = ENTRIES | {"session.x64quantprecision": "1"}


class OnnxRuntime:
    """Quantized ops reach integer kernels from the `extended` level of `optimization`. Below it they run in float."""

    name = "onnxruntime"
    version = ort.__version__
    ops = tuple(EMITTERS)
    dtypes = dtypes_by_op(bfloat16_arithmetic=False)
    partial = ("Concat", "Normalization", "Pooling2d")
    planning = "whole"
    graph_features = GRAPH_FEATURES

    def __init__(self, provider: str = "CPU", optimization: str = "all") -> None:
        self._provider = provider_named(provider)
        ort.set_default_logger_severity(FATAL_ONLY)
        level = chosen("optimization", optimization, LEVELS)
        self.signed_options, self.options = (_options(level, entries) for entries in (ENTRIES, UNSIGNED_ENTRIES))
        self._session = lru_cache(SESSIONS)(self._load)

    def _load(self, content: bytes, options: ort.SessionOptions) -> ort.InferenceSession:
        return ort.InferenceSession(content, options, [self._provider], enable_fallback=False)

    def execute(self, case: Case) -> list[Array]:
        try:
            return self.run(lowered(case))
        except RuntimeException as error:
            if OUT_OF_RANGE in str(error):
                raise Unsupported("QLinearGlobalAveragePool refuses an extreme ratio of scales") from None
            raise

    def run(self, model: Model) -> list[Array]:
        """Every output of the graph, in order."""
        signed = any(array.dtype == np.int8 for array in model.feeds.values())
        session = self._session(model.serialized(), self.signed_options if signed else self.options)
        return _run(session, model.feeds.items())

    def plan(self, graph: planner.Graph) -> Callable[[Sequence[Tensor]], list[Array]]:
        model = model_of_graph(graph)
        session = self._load(model.serialized(), self.signed_options if is_signed(graph) else self.options)
        names = [each.name for each in model.graph.proto.input]
        return lambda inputs: _run(session, zip(names, map(array_of, inputs), strict=True))


def provider_named(name: str) -> str:
    providers = {each.removesuffix(PROVIDER): each for each in ort.get_available_providers()}
    return chosen("provider", name.removesuffix(PROVIDER), providers)


def is_signed(source: Case | planner.Graph) -> bool:
    """Whether an operation reads int8 data, as opposed to weights."""
    if isinstance(source, Case):
        return any(STORAGE[x.dtype] == np.int8 for x in source.inputs)
    operands = source.all_operands()
    return any(STORAGE[operands[x].dtype] == np.int8 for operation in source.walk() for x in operation.inputs)


def _run(session: ort.InferenceSession, feeds: Iterable[tuple[str, Array]]) -> list[Array]:
    values = session.run_with_ort_values(None, {name: _value_of(array) for name, array in feeds})
    return [*map(_array_of, values)]


def _options(level: ort.GraphOptimizationLevel, entries: dict[str, str]) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = FATAL_ONLY
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    return options


def lowered(case: Case) -> Model:
    require_runnable(case)
    p = case.params
    if case.op == "Normalization" and p.norm_channel_type == "Across" and not (p.alpha > 0 and p.beta > 0):
        raise Unsupported("LRN refuses an alpha or a beta that is not above 0")
    return Model(case)


def _value_of(array: Array) -> ort.OrtValue:
    """Naming the type lets bfloat16 through, which NumPy itself lacks."""
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, onnx_type(array.dtype))


def _array_of(value: ort.OrtValue) -> Array:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, helper.tensor_dtype_to_np_dtype(value.element_type())).reshape(value.shape())
