"""The `litert` implementation."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

from ...conformance.arithmetic import Accuracy
from ...conformance.case import Case
from ...conformance.dtypes import BOOLEAN, Array
from ...conformance.errors import UsageError
from ...conformance.tensor import Tensor
from .. import Unsupported
from ..adapting import chosen, not_installed, require_runnable
from ..tflite import LOWERINGS, Graph, Model, model_of
from .limits import Fit, op_dtypes

try:
    from ai_edge_litert import __version__
    from ai_edge_litert.interpreter import Delegate, Interpreter, OpResolverType, load_delegate
except ImportError as error:
    raise not_installed(error, "litert") from None

Run = Callable[[OpResolverType], list[Array]]


# These are functions so that the traceback in the log of a crash names the kernels that were running.
def reference_kernels(run: Run) -> list[Array]:
    return run(OpResolverType.BUILTIN_REF)


def optimized_kernels(run: Run) -> list[Array]:
    return run(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def xnnpack_kernels(run: Run) -> list[Array]:
    return run(OpResolverType.BUILTIN)


# Each set falls back on the one before, so the first that is wrong is where a defect lies.
KERNEL_SETS = {"reference": reference_kernels, "optimized": optimized_kernels, "xnnpack": xnnpack_kernels}
KERNELS = {**{name: (name,) for name in KERNEL_SETS}, "all": tuple(KERNEL_SETS)}


def _loaded(library: str) -> Delegate:
    try:
        # LiteRT prints a traceback if it is the first to miss the file or this function.
        ctypes.CDLL(library)["tflite_plugin_destroy_delegate"]
        return load_delegate(library)
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(f"the delegate {library} can't be loaded: {error}") from None


class LiteRT:
    """`kernels` is one kernel set, or "all". `delegate` is the library of an external delegate."""

    name = "litert"
    version = __version__
    ops = partial = tuple(LOWERINGS)
    accuracy = Accuracy(accumulator="Float16")

    def __init__(self, kernels: str = "", delegate: str = "") -> None:
        # What a delegate leaves runs on the chosen kernels. XNNPACK would only add its own findings.
        self._kernel_sets = chosen("kernels", kernels or ("optimized" if delegate else "all"), KERNELS)
        self._prefix = "delegate+" if delegate else ""
        self.dtypes = op_dtypes(with_xnnpack="xnnpack" in self._kernel_sets)
        self._delegates = [_loaded(delegate)] if delegate else []

    def execute(self, case: Case) -> dict[str, list[Array]]:
        require_runnable(case)
        return self.run(model_of(case), case.inputs)

    def run(self, model: Model, inputs: Sequence[Tensor]) -> dict[str, list[Array]]:
        """The main graph's outputs from each kernel set that takes the model."""
        fit = Fit(model, inputs)
        if fit.all:
            raise Unsupported(fit.all)
        run, results = partial(self._invoke, model.serialized(), model.main, inputs), {}
        for kernels in self._kernel_sets:
            if fit.xnnpack if kernels == "xnnpack" else fit.builtin:
                continue
            try:
                results[self._prefix + kernels] = KERNEL_SETS[kernels](run)
            except RuntimeError as error:
                if not fit.builtin:
                    raise RuntimeError(f"{kernels} kernels: {error}") from None
        if not results:
            raise Unsupported(fit.builtin or fit.xnnpack)
        return results

    def _invoke(self, content: bytes, graph: Graph, inputs: Sequence[Tensor], resolver: OpResolverType) -> list[Array]:
        interpreter = Interpreter(
            model_content=content,
            experimental_delegates=self._delegates,
            num_threads=1,
            experimental_op_resolver_type=resolver,
        )
        for index, x in zip(graph.inputs, inputs, strict=True):
            if x.shape != graph.tensors[index].shape:
                interpreter.resize_tensor_input(index, x.shape)
        interpreter.allocate_tensors()
        for index, x in zip(graph.inputs, inputs, strict=True):
            interpreter.set_tensor(index, x.stored.astype(bool) if x.dtype is BOOLEAN else x.stored)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in graph.outputs]
