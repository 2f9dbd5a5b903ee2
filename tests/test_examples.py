"""The examples pass, fail once they are broken, and docs/first-run.md works as written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from nnconform.runner import run

EXAMPLES = ROOT / "examples"


def implementation(name, text, folder):
    path = folder / name
    path.write_text(text)
    if path.suffix == ".py":
        return f"{path}:{re.findall(r'^class ([A-Za-z]+)', text, re.MULTILINE)[0]}"
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-o", folder / "program", path], check=True)
    return f"exec:{shlex.quote(str(folder / 'program'))}"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "op", "kind"),
    [
        ("adapter.py", "case.params.beta * ", "", "Softmax", "wrong_result"),
        ("validator.py", "== len(y.shape) == 4", "== 4", "Pooling2d", "false_accept"),
        ("program.c", "+ broadcast(b, y, i)", "+ b->data[i % b->size]", "Addition", "wrong_result"),
    ],
)
def test_an_example_passes_until_it_is_broken(name, right, wrong, op, kind, tmp_path):
    text = (EXAMPLES / name).read_text()
    report = run(implementation(name, text, tmp_path), seed=1, jobs=1, cases=200)
    assert not report.findings
    assert report.totals.passed > 0.8 * report.totals.cases > 0

    broken = implementation(f"broken_{name}", text.replace(right, wrong), tmp_path)
    assert {finding.kind for finding in run(broken, ops=op, seed=1, jobs=1, cases=200).findings} == {kind}


def test_first_run_page(tmp_path):
    page = (ROOT / "docs" / "first-run.md").read_text()
    adapter, results = tmp_path / "backend.py", []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            adapter.write_text(block)
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            adapter.write_text(adapter.read_text().replace(old, new))
        elif language == "console":
            for line in block.splitlines():
                program, *words = shlex.split(line.removeprefix("$ "))
                quick = ["--cases", "300", "--jobs", "1", "--seed", "1"] if words[0] == "run" else []
                command = [Path(sys.executable).with_name(program), *words, *quick]
                results.append(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True))
    assert [result.returncode for result in results] == [1, 0, 0, 0]
    assert "Softmax execute: wrong_result (values)" in results[0].stdout
    assert "no findings" in results[1].stdout.splitlines()[-1]
