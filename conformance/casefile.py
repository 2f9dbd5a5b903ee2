"""Case files: JSON Lines, gzipped or not, and JSON."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import msgspec

from .case import Case
from .codec import case_from
from .errors import UsageError

# Of one line, or of a whole .json file. The largest layers of common models take a third of this.
MAX_BYTES = 1 << 30


def read_cases(path: str | Path) -> Iterator[tuple[int, Case]]:
    """Each case with its line number. JSON Lines are streamed, in flat memory."""
    name = str(path).lower()
    try:
        with gzip.open(path) if name.endswith(".gz") else open(path, "rb") as file:
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            for line, text in (_items if name.removesuffix(".gz").endswith(".json") else _lines)(file):
                try:
                    if len(text) > MAX_BYTES:
                        raise UsageError(f"the text is over the limit of {MAX_BYTES >> 20} MB")
                    if b"\0" in text[:4]:
                        raise UsageError("this is not UTF-8 text")
                    case = case_from(text)
                except UsageError as error:
                    raise UsageError(f"{path}, line {line}: {error}") from None
                yield line, case
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _lines(file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1):
        if not line.isspace():
            yield number, line


def _items(file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    text = file.read(MAX_BYTES + 1)
    try:
        items = msgspec.json.decode(text, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        # One object, or a fault that reading it as a case will name.
        yield 1, text
        return
    line, position = 1, 0
    for item in map(bytes, items):
        start = text.index(item, position)
        line += text.count(b"\n", position, start)
        yield line, item
        line, position = line + item.count(b"\n"), start + len(item)
