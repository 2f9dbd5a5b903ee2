"""The `litert` implementation."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeVar

from ...conformance import planner
from ...conformance.arithmetic import Accuracy
from ...conformance.case import Case
from ...conformance.dtypes import BOOLEAN, Array
from ...conformance.errors import UsageError
from ...conformance.tensor import Tensor
from .. import Unsupported
from ..adapting import chosen, not_installed, require_runnable
from ..tflite import LOWERINGS, Graph, Model, model_of
from ..tflite.whole import model_of_graph
from ..whole import GRAPH_FEATURES
from .limits import Fit, op_dtypes

try:
    from ai_edge_litert import __version__
    from ai_edge_litert.interpreter import Delegate, Interpreter, OpResolverType, load_delegate
except ImportError as error:
    raise not_installed(error, "litert") from None

T = TypeVar("T")
Run = Callable[[OpResolverType], T]


# These are functions so that the traceback in the log of a crash names the kernels that were running.
def reference_kernels(run: Run[T]) -> T:
    return run(OpResolverType.BUILTIN_REF)


def optimized_kernels(run: Run[T]) -> T:
    return run(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def xnnpack_kernels(run: Run[T]) -> T:
    return run(OpResolverType.BUILTIN)


# Each set falls back on the one before, so the first that is wrong is where a defect lies.
KERNEL_SETS = {"reference": reference_kernels, "optimized": optimized_kernels, "xnnpack": xnnpack_kernels}
KERNELS = {**{name: (name,) for name in KERNEL_SETS}, "all": tuple(KERNEL_SETS)}


def kernel_sets(kernels: str, delegate: str) -> Sequence[str]:
    """What a delegate leaves runs on the chosen kernels. XNNPACK would only add its own findings."""
    return chosen("kernels", kernels or ("optimized" if delegate else "all"), KERNELS)


def fitting(wanted: Sequence[str], fit: Fit) -> list[str]:
    """The kernel sets that take a model. There is at least one."""
    taking = [kernels for kernels in wanted if not (fit.xnnpack if kernels == "xnnpack" else fit.builtin)]
    if fit.all or not taking:
        raise Unsupported(fit.all or fit.builtin or fit.xnnpack)
    return taking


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
    planning = "whole"
    graph_features = GRAPH_FEATURES

    def __init__(self, kernels: str = "", delegate: str = "") -> None:
        self._kernel_sets = kernel_sets(kernels, delegate)
        self._prefix = "delegate+" if delegate else ""
        self.dtypes = op_dtypes(with_xnnpack="xnnpack" in self._kernel_sets)
        self._delegates = [_loaded(delegate)] if delegate else []

    def execute(self, case: Case) -> dict[str, list[Array]]:
        require_runnable(case)
        return self.run(model_of(case), case.inputs)

    def run(self, model: Model, inputs: Sequence[Tensor]) -> dict[str, list[Array]]:
        """The main graph's outputs from each kernel set that takes the model."""
        fit = Fit(model, inputs)
        taking, content, results = fitting(self._kernel_sets, fit), model.serialized(), {}

        def run(resolver: OpResolverType) -> list[Array]:
            return _invoke(self._interpreter(content, resolver), model.main, inputs)

        for kernels in taking:
            try:
                results[self._prefix + kernels] = KERNEL_SETS[kernels](run)
            except RuntimeError as error:
                if not fit.builtin:
                    raise RuntimeError(f"{kernels} kernels: {error}") from None
        if not results:
            raise Unsupported(fit.builtin or fit.xnnpack)
        return results

    def plan(self, graph: planner.Graph) -> dict[str, Callable[[Sequence[Tensor]], list[Array]]]:
        """Each kernel set keeps one interpreter for all runs."""
        model = model_of_graph(graph)
        fit, content = Fit(model, [model.main.tensors[x] for x in model.main.inputs]), model.serialized()
        if fit.builtin:
            raise Unsupported(fit.builtin)
        interpreter_for = cache(partial(self._interpreter, content))

        def run(kernels: str, inputs: Sequence[Tensor]) -> list[Array]:
            try:
                return KERNEL_SETS[kernels](lambda resolver: _invoke(interpreter_for(resolver), model.main, inputs))
            except RuntimeError as error:
                raise RuntimeError(f"{kernels} kernels: {error}") from None

        return {self._prefix + kernels: partial(run, kernels) for kernels in fitting(self._kernel_sets, fit)}

    def _interpreter(self, content: bytes, resolver: OpResolverType) -> Interpreter:
        return Interpreter(
            model_content=content,
            experimental_delegates=self._delegates,
            num_threads=1,
            experimental_op_resolver_type=resolver,
        )


def _invoke(interpreter: Interpreter, graph: Graph, inputs: Sequence[Tensor]) -> list[Array]:
    for index, x in zip(graph.inputs, inputs, strict=True):
        if index in graph.signatures:
            interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    for index, x in zip(graph.inputs, inputs, strict=True):
        interpreter.set_tensor(index, x.stored.astype(bool) if x.dtype is BOOLEAN else x.stored)
    interpreter.invoke()
    return [interpreter.get_tensor(index) for index in graph.outputs]
