import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import ci_support
import pytest
from ci_support import FAULTY, ids, in_empty_folder  # noqa: F401

from nnconform.reports import storage
from nnconform.runner import run

CHOSEN = {"cases": 150, "suites": ["validate", "execute"], "options": {"lax": "input1.rank", "bug": "rank"}}
TEST_FILE = f"""
from pathlib import Path
from ci_support import Faulty
from nnconform.runner.pytest_plugin import Conformance

test_faulty = Conformance(Faulty, baseline=Path(__file__).with_name("known.txt"), **{CHOSEN})
"""
KNOWN = "nnconform-baseline 1\nvalidate Addition false_accept:input1.rank # Ranks are padded.\nend\n"
# It serves one connection, on a free port of the loopback interface.
SOCKET_WORKER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""
# Other plugins that happen to be installed would only slow these runs.
ALONE = os.environ | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "xdist.plugin,nnconform.runner.pytest_plugin",
}


def pytest_run(*words, env=ALONE):
    command = [sys.executable, "-m", "pytest", "-q", "-ra", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)


@pytest.fixture
def project():
    folder = Path("project")
    folder.mkdir()
    shutil.copy(ci_support.__file__, folder)
    (folder / "test_mine.py").write_text(TEST_FILE)
    (folder / "known.txt").write_text(KNOWN)
    return folder


def assert_like_a_run(result):
    assert result.returncode == 1, result.stdout + result.stderr
    assert "2 failed, 1 passed, 2 skipped, 1 xfailed" in result.stdout
    assert "Ranks are padded." in result.stdout
    assert result.stdout.count("rules covered") == 1
    report = storage.load("report.json")
    direct = run(FAULTY, seed=report.seeds[0], jobs=1, baseline="project/known.txt", **CHOSEN)
    assert (len(report.seeds), report.totals, report.rows, ids(report)) == (1, direct.totals, direct.rows, ids(direct))


def test_xdist_workers_share_a_fresh_seed(project):
    (project / "test_mine.py").write_text(TEST_FILE.replace("'cases': 150", "'cases': 600"))
    result = pytest_run("project", "-n", "2", "--nnconform-json=report.json", "-k", "validate")
    assert "1 failed, 1 passed, 1 xfailed" in result.stdout
    assert len(storage.load("report.json").seeds) == 1


def test_remote_workers_give_the_results_of_a_run(project):
    with ExitStack() as stack:
        places = []
        for name in ("first", "second"):
            Path(name).mkdir()
            worker = subprocess.Popen(
                [sys.executable, "-c", SOCKET_WORKER], cwd=name, env=ALONE, stdout=subprocess.PIPE
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            places += ["--tx", f"socket=127.0.0.1:{int(worker.stdout.readline())}"]
        words = ["--dist=load", "--rsyncdir=project", "--nnconform-seed=7", "--nnconform-json=report.json"]
        result = pytest_run(project.resolve(), *places, *words)
    assert len(list(Path(".nnconform").glob("*.json"))) == 3, result.stdout + result.stderr
    assert_like_a_run(result)


def test_one_flag_gives_tests_and_the_coverage_gate():
    Path("pyproject.toml").write_text("[tool.nnconform]\nfail-under = 99\n")
    result = pytest_run(f"--nnconform={FAULTY}", "--nnconform-cases=30", "-k", "execute and Addition")
    assert "1 passed, 8 deselected" in result.stdout
    assert "under 99%" in result.stdout
    assert result.returncode == 1


def test_unused_it_is_found_but_imports_next_to_nothing():
    Path("test_other.py").write_text("""
import sys

def test_modules():
    ours = {name for name in sys.modules if name.startswith(("nnconform.", "msgspec"))}
    assert ours == {"nnconform.runner", "nnconform.runner.pytest_plugin"}
""")
    result = pytest_run(env=os.environ)
    assert result.returncode == 0, result.stdout
    assert "nnconform" not in result.stdout
    assert not Path(".nnconform").exists()
