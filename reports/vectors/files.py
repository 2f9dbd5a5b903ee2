"""Writing vectors in the format that a file's name asks for."""

import gzip
import io
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec import structs

from ...conformance.codec import encode
from ...conformance.dtypes import Array
from ...conformance.errors import UsageError
from ..storage import whole_file, write_whole
from . import header
from .vector import Limits, Vector, for_npy, named


def write(vectors: Iterable[Vector], path: Path, about: str) -> None:
    """`about` says how they were made. The same vectors give the same bytes."""
    name = path.name.lower()
    if not name.endswith((".jsonl", ".jsonl.gz", ".npz", ".h")):
        raise UsageError(f"{path}: the name must end in .jsonl, .jsonl.gz, .npz or .h, which chooses the format")
    if name == header.CHECKER.name:
        raise UsageError(f"{path}: that is the name of the checker, which is written beside the vectors")
    with whole_file(path) as file:
        if name.endswith(".h"):
            file.writelines(part.encode() for part in header.source(vectors, path.stem, about))
            write_whole(path.with_name(header.CHECKER.name), header.CHECKER.read_bytes())
        elif name.endswith(".npz"):
            _write_npz(vectors, file, about)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                packed.writelines(_lines(vectors, about))
        else:
            file.writelines(_lines(vectors, about))


def _lines(vectors: Iterable[Vector], about: str) -> Iterator[bytes]:
    def allowed(limits: Limits) -> dict[str, object]:
        intervals = [{"low": low.tobytes(), "high": high.tobytes()} for low, high in limits.intervals]
        return {"intervals": intervals, "nan_ok": None if limits.nan_ok is None else limits.nan_ok.tobytes()}

    for number, (name, vector) in enumerate(named(vectors)):
        meta = vector.meta(name) | ({} if number else {"about": about})
        if vector.limits:
            meta["allowed"] = [*map(allowed, vector.limits)]
        yield encode(structs.replace(vector.case, meta=meta)) + b"\n"


def _write_npz(vectors: Iterable[Vector], file: BinaryIO, about: str) -> None:
    def add(key: str, values: Array) -> None:
        content = io.BytesIO()
        np.save(content, for_npy(values))
        archive.writestr(zipfile.ZipInfo(f"{key}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED)

    names = []
    with zipfile.ZipFile(file, "w") as archive:
        for name, vector in named(vectors):
            case = vector.case
            names.append(name)
            add(f"{name}/case", np.array(encode(structs.replace(case.without_data(), meta=vector.meta(name)))))
            for slot, tensor in zip(case.slots(), case.tensors, strict=True):
                if tensor.data is not None:
                    add(f"{name}/{slot.name}", tensor.stored)
            for index, limits in enumerate(vector.limits):
                for end, values in limits.stacked().items():
                    add(f"{name}/output{index}.{end}", values)
                if limits.nan_ok is not None:
                    add(f"{name}/output{index}.nan_ok", limits.nan_ok.astype(bool))
        add("names", np.array(names))
        add("about", np.array(about))
