"""The `armnn` implementation."""

from pathlib import Path

from ...conformance.errors import UsageError
from .. import Program
from .build import INSTALL, built, default_library

PRIVATE_HEADER = "src/backends/backendsCommon/WorkloadData.hpp"
PRIVATE_FOLDERS = ("src/backends", "src/backends/backendsCommon", "src/armnn", "src/armnnUtils", "third-party")


def armnn(
    backend: str = "CpuRef", source: str = "", include: str = "", library: str = "", backends: str = ""
) -> Program:
    """
    `library` is libarmnn.so or its folder, `include` the folder that holds armnn/, and `backends` that of the dynamic
    backends. `source` is the tree that the library was built from: its headers declare the `Validate` functions.
    """
    shared_object = _library(library)
    major = shared_object.name.partition(".so.")[2].partition(".")[0]  # The 22 of libarmnn.so.22.0, or nothing.
    flags, headers = [f"-DLIBRARY_MAJOR_VERSION={major}"] if major else [], []
    if source:
        tree = _folder("source", source, PRIVATE_HEADER)
        flags += ["-DWITH_VALIDATORS", f"-I{tree / 'include'}", *(f"-I{tree / each}" for each in PRIVATE_FOLDERS)]
        headers.append(tree / PRIVATE_HEADER)
    if include:
        flags.append(f"-I{_folder('include', include, 'armnn/ArmNN.hpp')}")
    # Debian ships each backend as a plug-in, in a folder beside the library.
    plugins = _folder("backends", backends) if backends else shared_object.with_name(f"armnn{major}")
    return Program([str(built(shared_object, flags, headers)), backend, str(plugins) if plugins.is_dir() else ""])


def _library(given: str) -> Path:
    path = Path(given).expanduser() if given else default_library()
    path = path / "libarmnn.so" if given and path.is_dir() else path
    if path.is_file():
        return path.resolve()
    if given:
        raise UsageError(f"option library: there is no file {path}")
    raise UsageError(f"Arm NN is not installed. Give your own build with --option library=PATH, or run: {INSTALL}")


def _folder(option: str, given: str, holding: str = "") -> Path:
    folder = Path(given).expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"option {option}: there is no folder {folder}")
    if not (folder / holding).exists():
        raise UsageError(f"option {option}: {folder} has no {holding}")
    return folder
