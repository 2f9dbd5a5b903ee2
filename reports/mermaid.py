"""A finding's graph as a Mermaid flowchart."""

import re

from .results import Drawing

_BRACKETS = {"operation": ("[", "]"), "input": ("([", "])"), "constant": ("[/", "/]"), "output": ("([", "])")}


def mermaid(drawing: Drawing) -> str:
    lines = ["flowchart TD"]
    for number, group in enumerate(dict.fromkeys(node.group for node in drawing.nodes)):
        members = []
        for index, node in enumerate(drawing.nodes):
            if node.group == group:
                start, end = _BRACKETS[node.kind]
                label = f"{node.label} on {node.device}" if node.device else node.label
                members.append(f"  n{index}{start}{_quoted(label)}{end}")
        lines += [f"  subgraph g{number}[{_quoted(group)}]", *members, "  end"] if group else members
    lines += [f"  n{a} -->|{_quoted(label)}| n{b}" if label else f"  n{a} --> n{b}" for a, b, label in drawing.edges]
    lines += [f"  style n{i} stroke:#d00,stroke-width:3px" for i, node in enumerate(drawing.nodes) if node.blamed]
    return "\n".join(lines)


def _quoted(text: str) -> str:
    """Whatever Mermaid, Markdown or HTML could read as markup becomes an entity code."""
    return '"' + re.sub(r"[^A-Za-z0-9 ,.?\[\]-]", lambda found: f"#{ord(found[0])};", text) + '"'
