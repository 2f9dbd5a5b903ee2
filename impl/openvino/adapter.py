"""The `openvino` implementation."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...conformance import planner
from ...conformance.case import Case
from ...conformance.dtypes import BFLOAT16, QSYMM_S16, SIGNED64, STORAGE, Array
from ...conformance.errors import unknown
from ...conformance.tensor import Tensor
from .. import Rejected, Unsupported
from ..adapting import not_installed, require_runnable
from ..whole import GRAPH_FEATURES
from . import saturation

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
try:
    import openvino as ov

    from ..onnx import lstm, moves
    from ..onnx.graph import array_of
    from ..onnx.lowering import EMITTERS, Model, dtypes_by_op
    from ..onnx.whole import model_of_graph
except ImportError as error:
    raise not_installed(error, "openvino") from None

# Shrinking asks for one model again and again, with other data.
COMPILED_MODELS = 8
# OpenVINO's manual lists neither among a CPU's types. It narrows the one to 32 bits, and often refuses the other.
UNLISTED_DTYPES = (SIGNED64, QSYMM_S16)
# Left to itself it computes float32 models in bfloat16 where the CPU has that.
CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
Result = list[Array] | Exception


# Lines that only say where an error passed through, or sum it up.
WRAPPING = ("Exception from ", "Summary:", "-- ")


@contextmanager
def _cause_first() -> Iterator[None]:
    """All of OpenVINO's errors begin alike, and findings are told apart by their first lines."""
    try:
        yield
    except RuntimeError as error:
        causes = [line for line in str(error).splitlines() if line.strip() and not line.startswith(WRAPPING)]
        raise RuntimeError("\n".join(reversed(causes)) or str(error)) from None


class Form(NamedTuple):
    """Cases that lower to the same nodes: one of them, and the inputs of each by its place in the batch."""

    case: Case
    feeds: dict[int, list[Array]]


class OpenVino:
    name = "openvino"
    version = ov.__version__.partition("-")[0]
    ops = tuple(EMITTERS)
    partial = ("Concat", *saturation.OPS)
    # A case costs several times what it does elsewhere. Ops of many modes get the most, and the fewest go to copies
    # and to ops composed of many nodes.
    effort = (
        dict.fromkeys(EMITTERS, 0.25)
        | dict.fromkeys([*moves.EMITTERS, *lstm.EMITTERS, "DetectionPostProcess"], 0.12)
        | {"Activation": 0.6, "ElementwiseUnary": 1.0, "Pooling2d": 1.0, "plan": 0.25}
    )
    planning = "whole"
    graph_features = GRAPH_FEATURES

    def __init__(self, device: str = "CPU") -> None:
        self._core, self._device = ov.Core(), device.upper()
        try:
            capabilities = self._core.get_property(self._device, "OPTIMIZATION_CAPABILITIES")
        except RuntimeError:
            raise unknown("device", device, self._core.available_devices) from None
        self.dtypes = dtypes_by_op(bfloat16_arithmetic="BF16" in capabilities, without=UNLISTED_DTYPES)
        self._compiled = lru_cache(COMPILED_MODELS)(self._compile)

    @_cause_first()
    def _compile(self, content: bytes) -> ov.CompiledModel:
        return self._core.compile_model(self._core.read_model(content), self._device, CONFIG)

    def run(self, model: Model) -> list[Array]:
        """Every output of the graph, in order."""
        return _infer(self._compiled(model.serialized()).create_infer_request(), model.feeds.values())

    def plan(self, graph: planner.Graph) -> Callable[[Sequence[Tensor]], list[Array]]:
        """One request serves all runs."""
        request = self._compiled(model_of_graph(graph).serialized()).create_infer_request()
        return lambda inputs: _infer(request, map(array_of, inputs))

    @cached_property
    def _saturates(self) -> bool:
        return saturation.shown_by(self.run(Model(saturation.PROBE))[0])

    def lowered(self, case: Case) -> Model:
        require_runnable(case)
        if saturation.is_possible(case) and self._saturates:
            raise Unsupported("without VNNI, sums of 8-bit products this large saturate at 16 bits, as documented")
        return Model(case)

    def execute(self, case: Case) -> list[Array]:
        return self.run(self.lowered(case))

    def execute_many(self, cases: list[Case]) -> list[Result]:
        """Most of a compilation's cost is fixed, so the cases share a model. Those of one form share their nodes."""
        results: dict[int, Result] = {}
        forms: dict[bytes, Form] = {}
        for index, case in enumerate(cases):
            try:
                model = self.lowered(case)
                forms.setdefault(model.serialized(), Form(case, {})).feeds[index] = list(model.feeds.values())
            except (Rejected, Unsupported) as refusal:
                results[index] = refusal
        results |= self._together(list(forms.values())) if forms else {}
        return [results[index] for index in range(len(cases))]

    def _together(self, forms: list[Form]) -> dict[int, Result]:
        """A model that fails is halved, until the form to blame stands alone."""
        model, results = Model(*(form.case for form in forms)), {}
        try:
            compiled = self._compiled(model.serialized())
            for turn in range(max(len(form.feeds) for form in forms)):
                due = [list(form.feeds.items())[turn % len(form.feeds)] for form in forms]
                outputs = iter(
                    _infer(compiled.create_infer_request(), (array for _, arrays in due for array in arrays))
                )
                for (index, _), names in zip(due, model.outputs, strict=True):
                    results[index] = list(islice(outputs, len(names)))
        except RuntimeError as error:
            if half := len(forms) // 2:
                return self._together(forms[:half]) | self._together(forms[half:])
            (form,) = forms
            if len(form.feeds) == 1:
                return dict.fromkeys(form.feeds, error)
            for index, arrays in form.feeds.items():
                results |= self._together([Form(form.case, {index: arrays})])
        return results


@_cause_first()
def _infer(request: ov.InferRequest, arrays: Iterable[Array]) -> list[Array]:
    for port, array in zip(request.model_inputs, arrays, strict=True):
        request.set_tensor(port, _tensor_of(array))
    request.infer()
    return [_array_of(tensor) for tensor in request.output_tensors]


def _tensor_of(array: Array) -> ov.Tensor:
    """bfloat16 goes in as raw bits."""
    if array.dtype == STORAGE[BFLOAT16]:
        return ov.Tensor(array.view(np.uint16), array.shape, ov.Type.bf16)
    return ov.Tensor(array)


def _array_of(tensor: ov.Tensor) -> Array:
    array = np.array(tensor.data)
    return array.view(STORAGE[BFLOAT16]) if tensor.element_type == ov.Type.bf16 else array
