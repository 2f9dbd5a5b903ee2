"""A case or a graph as the `openvino` implementation would run it."""

from functools import cache

from ...conformance.case import Case
from ...conformance.planner import Graph
from ..export import Exported
from .adapter import CONFIG, OpenVino, model_of_graph

_adapter = cache(OpenVino)


def exported(source: Case | Graph, variant: str, device: str = "CPU") -> Exported:
    adapter = _adapter(device)
    model = adapter.lowered(source) if isinstance(source, Case) else model_of_graph(source)
    return Exported("model.onnx", model.serialized(), adapter.version, {"device": device.upper(), "config": CONFIG})
