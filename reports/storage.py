"""Saving and loading reports."""

import codecs
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from ..conformance.errors import UsageError
from .results import FORMAT, FORMAT_VERSION, Report

# A report grows with its findings, not with its cases. Most are under 1 MB.
MAX_BYTES = 256 << 20


class _Label(Struct):
    """What every version of a report has."""

    format: Any = None
    format_version: Any = None


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which can be written but not replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} can't be written: {error.strerror}") from None


def check_writable(path: str | Path) -> None:
    """This leaves nothing behind."""
    with _writing(path):
        if Path(path).is_dir():
            raise UsageError(f"{path} can't be written: it is a directory")
        if not is_stream(Path(path)):
            tempfile.TemporaryFile(dir=next(each for each in Path(path).resolve().parents if each.exists())).close()


@contextmanager
def whole_file(path: str | Path) -> Iterator[BinaryIO]:
    """The file holds its old contents or all of its new ones, even if the process is killed."""
    with _writing(path):
        if is_stream(Path(path)):
            with open(path, "wb") as file:
                yield file
            return
        path = Path(path).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            with open(draft, "wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: str | Path, data: bytes) -> None:
    with whole_file(path) as file:
        file.write(data)


def save(report: Report, path: str | Path) -> None:
    write_whole(path, msgspec.json.encode(report) + b"\n")


def load(path: str | Path) -> Report:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
        return _report_in(text)
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{path} {error}") from None


def _report_in(text: bytes) -> Report:
    if len(text) > MAX_BYTES:
        raise UsageError(f"is over the limit of {MAX_BYTES >> 20} MB for a report")
    text = text.removeprefix(codecs.BOM_UTF8)
    if not text.strip():
        raise UsageError("is empty")
    if b"\0" in text[:4]:
        raise UsageError("is not an nnconform report: it is not UTF-8 text")
    label = _Label()
    try:
        label = msgspec.json.decode(text, type=_Label)
        if label.format != FORMAT:
            raise UsageError(f'is not an nnconform report: it lacks "format": "{FORMAT}"')
        if isinstance(label.format_version, int) and label.format_version > FORMAT_VERSION:
            raise UsageError(
                f"is from a newer nnconform: its format version is {label.format_version}, "
                f"and this one reads up to {FORMAT_VERSION}"
            )
        report = msgspec.json.decode(text, type=Report)
    except (msgspec.DecodeError, UnicodeError) as error:
        if "truncated" in str(error):
            raise UsageError(f"is truncated: its JSON stops after {len(text):,} bytes") from None
        raise UsageError(f"is {'a damaged' if label.format else 'not an nnconform'} report: {error}") from None
    except RecursionError:
        raise UsageError("is not an nnconform report: its JSON is nested too deeply") from None
    for finding in report.findings:
        try:
            _ = finding.fault.id
        except ValueError:
            raise UsageError(f"is a damaged report: the `when` of finding {finding.id} can't be read") from None
    return report
