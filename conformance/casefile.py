"""Case files: JSON Lines, gzipped or not, and JSON."""

import codecs
import gzip
import re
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
    line, text = 1, b""
    try:
        with gzip.open(path) if name.endswith(".gz") else open(path, "rb") as file:
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            whole = name.removesuffix(".gz").endswith(".json")
            for line, text in [(1, file.read(MAX_BYTES + 1))] if whole else _lines(file):
                if len(text) > MAX_BYTES:
                    raise UsageError(f"the text is over the limit of {MAX_BYTES >> 20} MB")
                if b"\0" in text[:4]:
                    raise UsageError("this is not UTF-8 text")
                if whole and text.lstrip().startswith(b"["):
                    for line, item in _items(text):
                        yield line, case_from(item)
                else:
                    yield line, case_from(text)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    except (UsageError, msgspec.DecodeError, RecursionError) as error:
        if place := re.search(r"\(byte (\d+)\)$", str(error)):
            line += text.count(b"\n", 0, int(place[1]))
            if re.match(rb"-?(NaN|Infinity)", text[int(place[1]) :]):  # As Python's json module writes them.
                raise UsageError(f'{path}, line {line}: JSON has no NaN or Infinity: write "nan" or "inf"') from None
        raise UsageError(f"{path}, line {line}: {error}") from None


def _lines(file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1):
        if not line.isspace():
            yield number, line


def _items(text: bytes) -> Iterator[tuple[int, bytes]]:
    line, position = 1, 0
    for item in map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])):
        start = text.index(item, position)
        line += text.count(b"\n", position, start)
        yield line, item
        line, position = line + item.count(b"\n"), start + len(item)
