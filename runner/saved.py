"""
The findings of earlier runs, kept in `.nnconform/` under the working directory.

It is a cache: a folder that can't be written, or a file that can't be read, never fails a run.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec

from ..conformance.errors import UsageError
from ..reports.results import Finding, Report
from ..reports.storage import write_whole

FOLDER = Path(".nnconform")
MAX_FILES, MAX_BYTES = 2000, 64 << 20


class Saved:
    """Those of one implementation, with its options and contract."""

    def __init__(self, report: Report) -> None:
        who = report.implementation
        identity = msgspec.json.encode([who.spec, who.options, report.contract], order="sorted")
        self._key = hashlib.sha256(identity).hexdigest()[:12]

    def findings(self) -> Iterator[Finding]:
        """The newest first."""
        return _read(f"{self._key}-*.json")

    def find(self, finding_id: str) -> Finding | None:
        """Another implementation's will do, so that a fixed build at another path can be given the same id."""
        return next((each for key in (self._key, "*") for each in _read(f"{key}-{finding_id}.json")), None)

    def keep(self, findings: Iterable[Finding]) -> None:
        """A known fault's case isn't shrunk, so it doesn't replace one that was."""
        with suppress(UsageError, OSError):
            for finding in findings:
                if not (FOLDER / ".gitignore").exists():
                    write_whole(FOLDER / ".gitignore", b"*\n")
                path = FOLDER / f"{self._key}-{finding.id}.json"
                if not (finding.known and next(_read(path.name), None)):
                    write_whole(path, msgspec.json.encode(finding))


def trim() -> None:
    """Drop the oldest files that are over the limits."""
    files = _newest_first("*")
    for count, (size, (path, _)) in enumerate(zip(accumulate(size for _, size in files), files, strict=True)):
        if count >= MAX_FILES or size > MAX_BYTES:
            with suppress(OSError):
                path.unlink()


def _newest_first(pattern: str) -> list[tuple[Path, int]]:
    """Each file with its size. Another run may be trimming the folder."""
    files = []
    with suppress(OSError):
        for path in FOLDER.glob(pattern) if "*" in pattern else [FOLDER / pattern]:
            with suppress(OSError):
                if path.is_file() and path.name != ".gitignore":
                    files.append((-(status := path.stat()).st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(files)]


def _read(pattern: str) -> Iterator[Finding]:
    for path, size in _newest_first(pattern):
        with suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
            if size <= MAX_BYTES:
                finding = msgspec.json.decode(path.read_bytes(), type=Finding)
                _ = finding.fault.id  # It raises if `when` is damaged.
                yield finding
