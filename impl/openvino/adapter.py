"""The `openvino` implementation."""

import os
from typing import ClassVar

import numpy as np

from ...conformance.case import Case
from ...conformance.dtypes import BFLOAT16, STORAGE, Array
from ...conformance.ops import OPERATORS
from ..adapting import not_installed, require_runnable

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
try:
    import openvino as ov

    from ..onnx.lowering import EMITTERS, Model
except ImportError as error:
    raise not_installed(error, "openvino") from None


class OpenVino:
    name = "openvino"
    version = ov.__version__.partition("-")[0]
    ops = tuple(EMITTERS)
    dtypes: ClassVar = {op: OPERATORS[op].dtypes for op in EMITTERS}
    partial = ("Concat",)

    def __init__(self, device: str = "CPU") -> None:
        self._core = ov.Core()
        self._device = device
        # Left to itself it computes float32 models in bfloat16 where the CPU has that.
        self._config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

    def execute(self, case: Case) -> list[Array]:
        require_runnable(case)
        return self.run(Model(case))

    def run(self, model: Model) -> list[Array]:
        """Every output of the graph, in order."""
        compiled = self._core.compile_model(self._core.read_model(model.serialized()), self._device, self._config)
        request = compiled.create_infer_request()
        for port, array in zip(compiled.inputs, model.feeds.values(), strict=True):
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
