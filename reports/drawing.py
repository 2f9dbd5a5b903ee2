"""Laying a graph out in layers, from top to bottom, in pixels."""

from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from .results import Drawing, Node

CHARACTER, LINE, PADDING = 6.7, 14, 8  # Of the page's 11 px monospace.
GAP, LAYER_GAP = 18, 34
# Larger graphs can't be read at the page's width, and their layout grows with nodes times edges.
MAX_NODES, MAX_EDGES = 120, 360


class Box(NamedTuple):
    node: Node
    lines: list[str]
    x: float  # Of its middle.
    y: float  # Of its top.
    width: float
    height: float


class Arrow(NamedTuple):
    path: str
    label: str
    x: float
    y: float


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def picture(graph: Drawing) -> Picture | None:
    """None for a graph that is empty or too large."""
    count = len(graph.nodes)
    edges = sorted(edge for edge in graph.edges if 0 <= edge[0] < edge[1] < count)
    if not 0 < count <= MAX_NODES or len(edges) > MAX_EDGES:
        return None
    texts = [_lines(node) for node in graph.nodes]
    depths = _depths(count, edges)
    widths = [max(map(len, lines)) * CHARACTER + 2 * PADDING for lines in texts]
    heights = [len(lines) * LINE + PADDING for lines in texts]
    routes = []  # An edge gets a place of its own in each layer that it passes, so it never runs behind a box.
    for source, target, _ in edges:
        passed = range(depths[source] + 1, depths[target])
        routes.append([source, *range(len(depths), len(depths) + len(passed)), target])
        depths += passed
        widths += [0.0] * len(passed)
    xs, width = _across(depths, widths, routes)
    pitch = max(heights) + LAYER_GAP
    tops = [2 + depth * pitch for depth in depths]
    heights += [max(heights)] * (len(depths) - count)
    arrows = []
    for route, (_, _, label) in zip(routes, edges, strict=True):
        path = f"M{xs[route[0]]:.0f} {tops[route[0]]}"
        for a, b in pairwise(route):
            bend = tops[b] - LAYER_GAP // 2
            path += f"V{tops[a] + heights[a]}C{xs[a]:.0f} {bend} {xs[b]:.0f} {bend} {xs[b]:.0f} {tops[b]}"
        arrows.append(Arrow(path, label, fmean(xs[i] for i in route[:2]) + 4, tops[route[1]] - LAYER_GAP // 2))
    boxes = list(map(Box, graph.nodes, texts, xs, tops, widths, heights))
    return Picture(width, max(tops) + max(heights) + 2, boxes, arrows)


def _lines(node: Node) -> list[str]:
    where = " ".join(filter(None, [node.device and f"on {node.device}", node.group and f"in {node.group}"]))
    return [*(node.label.splitlines() or [""]), *filter(None, [where])]


def _depths(count: int, edges: list[tuple[int, int, str]]) -> list[int]:
    """Each node lies below all that feed it. One that nothing feeds lies just above its first reader."""
    depths = [0] * count
    for source, target, _ in edges:
        depths[target] = max(depths[target], depths[source] + 1)
    for source in {edge[0] for edge in edges} - {edge[1] for edge in edges}:
        depths[source] = min(depths[b] for a, b, _ in edges if a == source) - 1
    return depths


def _across(depths: list[int], widths: list[float], routes: list[list[int]]) -> tuple[list[float], float]:
    """Each place's x, and the whole width. Sorting a layer by where its neighbours are undoes most crossings."""
    layers, neighbours = defaultdict(list), defaultdict(list)
    for index, depth in enumerate(depths):
        layers[depth].append(index)
    for a, b in (pair for route in routes for pair in pairwise(route)):
        neighbours[a].append(b)
        neighbours[b].append(a)
    spans = {depth: sum(widths[i] + GAP for i in layer) for depth, layer in layers.items()}
    width = max(spans.values())
    xs = [width / 2] * len(depths)
    for depth in sorted(layers) * 3:
        left = (width - spans[depth] + GAP) / 2
        for index in sorted(layers[depth], key=lambda i: fmean(xs[j] for j in neighbours[i] or [i])):
            xs[index] = left + widths[index] / 2
            left += widths[index] + GAP
    return xs, width
