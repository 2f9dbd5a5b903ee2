"""Saving reports."""

import os
from pathlib import Path

import msgspec

from ..conformance.errors import UsageError
from .results import Report


def write_whole(path: str | Path, data: bytes) -> None:
    """The file holds its old contents or its new ones, even if the process is killed."""
    path = Path(path)
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_bytes(data)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path} can't be written: {error.strerror}") from None


def save(report: Report, path: str | Path) -> None:
    write_whole(path, msgspec.json.encode(report) + b"\n")
