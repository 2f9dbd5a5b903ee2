"""
Whether the exported script shows each defect under docs/findings, in a Python that has no nnconform.

    python benchmarks/export.py PYTHON [RUNTIME]...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from nnconform.runner.exporting import RUNTIMES, export

FINDINGS = Path(__file__).parent.parent / "docs" / "findings"


def outcome(python, script):
    """A failure counts only once the script has got as far as loading the model."""
    done = subprocess.run([python, "-I", script], capture_output=True, text=True, cwd=script.parent, timeout=300)
    if "\n== " not in done.stdout:
        return "NOT SHOWN: the script didn't start: " + done.stderr.strip().splitlines()[-1]
    if done.returncode == 0:
        return "NOT SHOWN: it passes"
    if done.returncode < 0:
        return f"crash, signal {-done.returncode}"
    if done.stdout.endswith("FAIL\n"):
        return next(line.strip() for line in done.stdout.splitlines() if line.startswith("  WRONG"))
    frame, *rest = done.stderr.rpartition("\n  File ")[2].splitlines()
    said = next((line for line in rest if not line.startswith(" ")), frame)[:100]
    return f"NOT SHOWN: the script itself failed: {said}" if script.name in frame else said


def main(python, *runtimes):
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        if not subprocess.run([python, "-I", "-c", "import nnconform.runner"], capture_output=True).returncode:
            sys.exit(f"{python} can import nnconform, so it would prove nothing")
        for runtime in runtimes or RUNTIMES:
            paths, shown = sorted((FINDINGS / runtime).rglob("*.json")), 0
            for path in paths:
                (written,) = export(runtime, str(path), (), {}, Path(folder, runtime, path.stem), overwrite=False)
                result = outcome(python, written.folder / "reproduce.py")
                shown += not result.startswith("NOT SHOWN")
                print(f"  {path.stem}: {result}", flush=True)
            print(f"{runtime}: {shown} of {len(paths)} shown")
            missed += len(paths) - shown
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
