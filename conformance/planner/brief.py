"""A scenario in a few lines, for people."""

from collections.abc import Iterator, Mapping

from ..brief import tensor_text
from ..tensor import Tensor
from .devices import Step
from .graph import IF, Graph, Operation
from .scenario import DEFAULT_LOOP_MS, Device, Scenario

SHOWN_STEPS = 6


def operand_text(tensor: Tensor) -> str:
    """An unknown size is a question mark, and an unknown rank a star."""
    sizes = ",".join(str(size or "?") for size in tensor.shape) or "*"
    return f"{tensor.dtype}[{sizes}]" + (" per-channel" if tensor.per_axis else "")


def graph_labels(operation: Operation) -> tuple[str, str]:
    return ("then", "else") if operation.op == IF else ("condition", "body")


def op_text(operation: Operation) -> str:
    mode = operation.params.get("function") or operation.params.get("operation")
    return f"{operation.op}.{mode}" if mode else operation.op


def scenario_lines(scenario: Scenario) -> list[str]:
    graph, options = scenario.graph, scenario.options
    inputs = ", ".join(f"{name}: {operand_text(graph.operands[name])}" for name in graph.inputs)
    lines = [f"graph({inputs}) -> {', '.join(graph.outputs)}" + ", relaxed" * graph.relaxed, *_body(graph, "  ")]
    if scenario.devices:
        words = ["listed" if options.listed else "fallback allowed", *["caching"] * (options.cache_token is not None)]
        words += [options.preference] * (options.preference != "FAST_SINGLE_ANSWER")
        lines.append(f"devices ({', '.join(words)}): " + "; ".join(map(_device_text, scenario.devices)))
    for index, run in enumerate(scenario.runs):
        words = [f"{name} = {tensor_text(tensor).partition(' = ')[2]}" for name, tensor in run.inputs.items()]
        words += [f"{room} bytes for {name}" for name, room in run.rooms.items()]
        words += [f"loop limit {run.loop_ms} ms"] * (run.loop_ms != DEFAULT_LOOP_MS)
        lines.append(f"run {index} ({run.mode}): {', '.join(words)}")
    for fault in scenario.faults:
        when = "on a driver" if fault.kind == "prepare" else f"on {fault.on} in run {fault.run}"
        lines.append(f"injected: {fault.kind} at {fault.operation}, {when}")
    return lines


def _body(graph: Graph, indent: str) -> Iterator[str]:
    for operation in graph.operations:
        reads = ", ".join(_read_text(name, graph.operands[name]) for name in operation.reads)
        writes = ", ".join(f"{name}: {operand_text(graph.operands[name])}" for name in operation.outputs)
        own_name = f"  ({operation.name})" * (operation.name != operation.outputs[0])
        yield f"{indent}{writes} = {op_text(operation)}({reads}){own_name}"
        for label, inner in zip(graph_labels(operation), operation.graphs, strict=False):
            yield f"{indent}  {label}({', '.join(inner.inputs)}) -> {', '.join(inner.outputs)}"
            yield from _body(inner, indent + "    ")


def _read_text(name: str, tensor: Tensor) -> str:
    if tensor.data is None:
        return name
    return f"{name}={tensor_text(tensor).partition(' = ')[2]}" + " per-channel" * tensor.per_axis


def _device_text(device: Device) -> str:
    words = [device.name, *["old"] * device.old, *["mute"] * device.mute]
    words += [
        f"{what} {_figures(figures)}" for what, figures in (("time", device.time), ("power", device.power)) if figures
    ]
    return " ".join(words + [f"lacks {','.join(device.lacks)}"] * bool(device.lacks))


def _figures(figures: Mapping[str, float]) -> str:
    return ",".join(f"{key}={figure:g}" for key, figure in figures.items())


def steps_text(steps: list[Step]) -> str:
    told = [f"{step.piece}: {step.fault or step.outcome}" for step in steps[-SHOWN_STEPS:]]
    return "; ".join([f"{len(steps) - SHOWN_STEPS} earlier"] * (len(steps) > SHOWN_STEPS) + told)
