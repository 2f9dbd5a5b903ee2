"""A scenario's graph as the plain nodes and edges that reports draw."""

from collections.abc import Collection, Mapping

from ..conformance.planner.brief import graph_labels, op_text, operand_text
from ..conformance.planner.graph import Graph
from ..reports.results import Drawing, Node


def drawing_of(main: Graph, placed: Mapping[str, str], blamed: Collection[str]) -> Drawing:
    """`placed` gives the device of each operation that has one. A nested graph hangs below its If or While."""
    drawing = Drawing([], [])

    def add(node: Node, sources: list[tuple[int, str]]) -> int:
        drawing.edges.extend((source, len(drawing.nodes), label) for source, label in dict.fromkeys(sources))
        drawing.nodes.append(node)
        return len(drawing.nodes) - 1

    def draw(graph: Graph, group: str, owner: list[tuple[int, str]]) -> None:
        def operand(name: str) -> str:
            return f"{name}: {operand_text(graph.operands[name])}"

        read = {name for each in graph.operations for name in each.reads}
        shown = (name for name in graph.inputs if name in read or not owner)
        writers = {name: add(Node(operand(name), kind="input", group=group), owner) for name in shown}
        for each in graph.operations:
            for name in each.reads:
                if name not in writers:
                    writers[name] = add(Node(operand(name), kind="constant", group=group), [])
            node = Node(
                f"{each.name} {op_text(each)}", placed.get(each.name, ""), "operation", group, each.name in blamed
            )
            index = add(node, [(writers[name], name) for name in each.reads])
            writers |= dict.fromkeys(each.outputs, index)
            for label, inner in zip(graph_labels(each), each.graphs, strict=False):
                draw(inner, f"{each.name} {label}", [(index, label)])
        for name in graph.outputs:
            add(Node(operand(name), kind="output", group=group), [(writers[name], "")])

    draw(main, "", [])
    return drawing
