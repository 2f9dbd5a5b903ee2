"""Importing .tflite and .onnx models: each layer becomes a case. This is the inverse of the lowerings."""

import multiprocessing
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...conformance.errors import UsageError
from .. import process
from .model import MALFORMED, MAX_BYTES, Layer, LeftOut, Model, Reading

__all__ = ["Layer", "LeftOut", "Model", "is_model", "read_model"]

SUFFIXES = (".tflite", ".onnx")
MAX_SECONDS = 60


def is_model(path: object) -> bool:
    return isinstance(path, str | Path) and Path(path).suffix.lower() in SUFFIXES


def read_model(path: str | Path, sizes: Mapping[str, int] | None = None) -> Model:
    """
    `sizes` gives values to symbolic sizes. Raises UsageError for a file that can't be read.

    A child process does the reading: the formats' native code isn't proof against a damaged file, and stays unloaded.
    """
    context: Any = multiprocessing.get_context(process.START_METHOD)
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(theirs, Path(path), dict(sizes or {})), daemon=True)
    child.start()
    theirs.close()
    try:
        answer = ours.recv() if ours.poll(MAX_SECONDS) else f"reading it takes over the limit of {MAX_SECONDS} s"
    except EOFError:
        answer = "it is damaged: the format's own library crashed on it"
    finally:
        ours.close()
        child.kill()
        child.join()
    if isinstance(answer, str):
        raise UsageError(f"{path}: {answer}")
    return answer


def _answer(pipe: Any, path: Path, sizes: dict[str, int]) -> None:
    try:
        pipe.send(_read(path, sizes))
    except (UsageError, OSError) as error:
        pipe.send(getattr(error, "strerror", None) or str(error))
    except (*MALFORMED, MemoryError, RecursionError) as error:
        pipe.send(f"it is truncated or damaged ({str(error)[:200]})")


def _read(path: Path, sizes: dict[str, int]) -> Model:
    size = os.path.getsize(path)
    if not is_model(path) or not path.is_file():
        raise UsageError(f"a model is a file whose name ends in {' or '.join(SUFFIXES)}")
    if size > MAX_BYTES:
        raise UsageError(f"it is over the limit of {MAX_BYTES >> 20} MB")
    if path.suffix.lower() == ".tflite":
        from .tflite_file import read
    else:
        from .onnx_file import read
    reading = Reading(path, sizes)
    read(reading)
    return reading.finished()
