"""A case or a graph as the `litert` implementation would run it."""

from ...conformance.case import Case
from ...conformance.planner import Graph
from ..export import Exported
from ..tflite import model_of
from ..tflite.whole import model_of_graph
from .adapter import KERNEL_SETS, LiteRT, fitting, kernel_sets
from .limits import Fit


def exported(source: Case | Graph, variant: str, kernels: str = "", delegate: str = "") -> Exported:
    """`variant` is the kernel set that a finding names, if any. The delegate is only named, never loaded."""
    model = model_of(source) if isinstance(source, Case) else model_of_graph(source)
    inputs = source.inputs if isinstance(source, Case) else [model.main.tensors[x] for x in model.main.inputs]
    wanted, named = kernel_sets(kernels, delegate), variant.removeprefix("delegate+")
    taking = fitting([named] if named in wanted else wanted, Fit(model, inputs))
    resolvers = {each: KERNEL_SETS[each](lambda resolver: resolver.name) for each in taking}
    settings = {"resolvers": resolvers, "delegate": delegate, "resizes": bool(model.main.signatures)}
    return Exported("model.tflite", model.serialized(), LiteRT.version, settings, LiteRT.accuracy)
