"""A case or a graph as the `onnxruntime` implementation would run it."""

from ...conformance.case import Case
from ...conformance.planner import Graph
from ..adapting import chosen
from ..export import Exported
from .adapter import ENTRIES, LEVELS, UNSIGNED_ENTRIES, OnnxRuntime, is_signed, lowered, model_of_graph, provider_named


def exported(source: Case | Graph, variant: str, provider: str = "CPU", optimization: str = "all") -> Exported:
    model = lowered(source) if isinstance(source, Case) else model_of_graph(source)
    settings = {
        "provider": provider_named(provider),
        "level": chosen("optimization", optimization, LEVELS).name,
        "entries": ENTRIES if is_signed(source) else UNSIGNED_ENTRIES,
    }
    return Exported("model.onnx", model.serialized(), OnnxRuntime.version, settings)
