"""Naming an implementation, and loading it in the process that will run it."""

import importlib
import importlib.util
import inspect
import os
import pickle
import shlex
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from msgspec import Struct

from ..conformance.errors import UsageError, unknown

ENTRY_POINTS = "nnconform.implementations"
BUNDLED = {
    "reference": "nnconform.impl.reference.adapter:Reference",
    "litert": "nnconform.impl.litert.adapter:LiteRT",
    "onnxruntime": "nnconform.impl.onnxruntime.adapter:OnnxRuntime",
    "openvino": "nnconform.impl.openvino.adapter:OpenVino",
    "armnn": "nnconform.impl.armnn.adapter:armnn",
}


def registered() -> dict[str, str]:
    """Each name with the `module:attr` that it stands for."""
    from importlib.metadata import entry_points  # Slow to import, and most runs don't need it.

    return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINTS)} | BUNDLED


class Target(Struct, frozen=True):
    """An implementation to test, in a form that can be sent to other processes."""

    spec: str
    options: dict[str, Any] = {}
    pickled: bytes | None = None  # An object given to the Python API.
    path: tuple[str, ...] = ()  # Where its modules are.

    @classmethod
    def of(cls, implementation: object, options: dict[str, Any] | None = None) -> "Target":
        if isinstance(implementation, str):
            return cls(implementation, options or {})
        import cloudpickle

        named: Any = implementation if hasattr(implementation, "__qualname__") else type(implementation)
        spec = f"{named.__module__}:{named.__qualname__}"
        try:
            pickled = cloudpickle.dumps(implementation)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"{spec} can't be sent to a child process ({error}). Pass its class instead.") from None
        return cls(spec, options or {}, pickled, tuple(sys.path))

    @property
    def command(self) -> list[str] | None:
        """The command line of an `exec:` program."""
        if not self.spec.startswith("exec:"):
            return None
        if self.options:
            raise UsageError("--option is for Python adapters. Put a program's arguments in its exec: command.")
        lexer = shlex.shlex(self.spec.removeprefix("exec:"), posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = lexer.escape.replace(os.sep, "")  # On Windows a backslash is part of a path.
        try:
            words = list(lexer)
        except ValueError as error:
            raise UsageError(f"{self.spec}: {error}") from None
        if not words:
            raise UsageError("exec: needs a command")
        return [os.path.expanduser(words[0]), *words[1:]]

    def load(self) -> Any:
        """The adapter, or a `Program`. This runs the user's code, so only child processes and `serve` call it."""
        sys.path[:0] = self.path
        found = pickle.loads(self.pickled) if self.pickled else _find(self.spec)
        if not (inspect.isclass(found) or inspect.isfunction(found)):
            if self.options:
                raise UsageError(f"{self.spec} is an object, not a class, so it takes no --option")
            return found
        parameters = inspect.signature(found).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for key in self.options:
                if key not in parameters:
                    raise unknown(f"{self.spec} option", key, parameters)
        return found(**self.options)


def _find(spec: str) -> Any:
    if ":" not in spec:
        names = BUNDLED if spec in BUNDLED else registered()
        if spec in names:
            module, _, attribute = names[spec].partition(":")
            return _attribute(importlib.import_module(module), attribute)
        if os.path.isfile(spec):
            raise UsageError(f"write {spec}:NAME for the adapter in a Python file, or exec:{spec} for a program")
        raise unknown("implementation", spec, names)
    source, _, attribute = spec.rpartition(":")
    if source.lower().endswith(".py"):
        return _attribute(_run_file(Path(source)), attribute)
    sys.path.insert(0, os.getcwd())
    return _attribute(importlib.import_module(source), attribute)


def _run_file(path: Path) -> Any:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob("*.py")))
    sys.path.insert(0, str(path.parent.resolve()))  # As for a script, its neighbours can be imported.
    name = f"{path.stem}_adapter" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _attribute(module: Any, dotted: str) -> Any:
    def step(owner: Any, name: str) -> Any:
        if not hasattr(owner, name):
            raise unknown(f"name in {module.__name__}:", name, (each for each in dir(owner) if each[0] != "_"))
        return getattr(owner, name)

    return reduce(step, dotted.split("."), module) if dotted else module
