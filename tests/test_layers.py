"""Each layer imports only those below it."""

import ast
import subprocess
import sys

import pytest
from support import ROOT

MIDDLE = {"strategies", "impl", "reports"}
BELOW = {"conformance": set(), "runner": {"conformance", *MIDDLE}} | {layer: {"conformance"} for layer in MIDDLE}


def layers_imported(path):
    folders = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level > len(folders):
            yield from [node.module.split(".")[0]] if node.module else (alias.name for alias in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            yield from (name for name in names if name.split(".")[0] in {"nnconform", *BELOW})


@pytest.mark.parametrize("layer", sorted(BELOW))
def test_imports_point_down(layer):
    imported = {name for path in (ROOT / layer).rglob("*.py") for name in layers_imported(path)}
    assert imported == BELOW[layer]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("conformance", "hypothesis"), ("impl.host", "hypothesis"), ("runner.cli", "numpy"), ("impl.keeper", "numpy")],
)
def test_quick_starters_stay_light(module, unwanted):
    code = f"import sys, nnconform.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
