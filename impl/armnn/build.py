"""Compiling the bridge, once for each combination of sources, flags and library."""

import fcntl
import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

from ...conformance.errors import UsageError

INSTALL = "sudo apt install g++ nlohmann-json3-dev libarmnn-dev libarmnn-cpuref-backend22"
SOURCES = Path(__file__).parent
FLAGS = ["-std=c++20", "-O1", "-w", "-Wfatal-errors", "-pthread"]
# Arm NN's headers rely on includes that newer standard libraries no longer bring along.
FLAGS += ["-include", "limits", "-include", "stdexcept", "-include", "cstdint"]


def default_library() -> Path:
    """Where the linker would find Arm NN."""
    return Path(_compiler("-print-file-name=libarmnn.so").stdout.strip())


def built(library: Path, flags: list[str], headers: list[Path]) -> Path:
    """The bridge's executable. A change to one of `headers` makes it stale."""
    arguments = [*FLAGS, *flags, str(SOURCES / "bridge.cpp"), str(library), f"-Wl,-rpath,{library.parent}"]
    stamp = library.stat()
    texts = [path.read_bytes() for path in (*sorted(SOURCES.glob("*.?pp")), *headers)]
    key = repr((os.environ.get("CXX"), flags, FLAGS, str(library), stamp.st_size, stamp.st_mtime_ns, texts))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "nnconform"
    program = cache / f"armnn-bridge-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    if not program.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with open(program.with_suffix(".lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Of workers that start together, one compiles.
                if not program.exists():
                    _compile(arguments, program)
        except OSError as error:
            raise UsageError(f"the bridge can't be kept in {cache}: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return program


def _compile(arguments: list[str], program: Path) -> None:
    unfinished = program.with_suffix(".part")
    result = _compiler(*arguments, "-o", str(unfinished))
    if result.returncode == 0:
        unfinished.replace(program)
        return
    if missing := re.search(r"fatal error: '?([^\s:']+)'?:? (No such file|file not found)", result.stderr):
        raise UsageError(f"the header {missing[1]} is missing. Give --option include=FOLDER, or run: {INSTALL}")
    log = program.with_suffix(".log")
    log.write_text(result.stderr)
    first = next((line for line in result.stderr.splitlines() if "error" in line or "undefined" in line), "")
    raise UsageError(f"the bridge does not compile against this Arm NN. The compiler's output is in {log}\n{first}")


def _compiler(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    # Messages are read in English, and filling the compiler's heap would only slow it.
    environment = os.environ | {"LC_ALL": "C", "MALLOC_PERTURB_": "0"}
    try:
        return subprocess.run([*command, *arguments], capture_output=True, text=True, errors="replace", env=environment)
    except OSError as error:
        raise UsageError(
            f"the compiler {command[0]} can't be run: {error.strerror}. Set CXX, or run: {INSTALL}"
        ) from None
