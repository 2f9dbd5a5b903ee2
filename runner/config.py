"""What users may choose: as keywords, as options, or under `[tool.nnconform]` in their pyproject.toml."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..conformance.errors import UsageError, unknown

MAX_BYTES = 4 << 20
_UNITS = {"h": 3600, "m": 60, "s": 1}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
Count = Annotated[int, Meta(ge=1)]
Duration = Annotated[float, Meta(gt=0)] | str


class Choices(Struct):
    """The keys of `[tool.nnconform]`. It is here for their names and types: the defaults are those of `Settings`."""

    suites: str | list[str] = ""
    ops: str | list[str] = ""
    seed: int | None = None
    cases: Count | None = None
    jobs: Count | None = None
    budget: Duration | None = None
    timeout: Duration | None = None
    memory_mb: Count | None = None
    contract: str | None = None
    allow_stricter: bool | None = None
    baseline: str | None = None
    fail_under: Annotated[float, Meta(ge=0, le=100)] | None = None
    options: dict[str, Any] = {}


def seconds_in(text: str) -> float:
    """Such as `90`, `1.5m` or `1h30m`."""
    squeezed = "".join(text.lower().split())
    squeezed += "s" * bool(re.fullmatch(_NUMBER, squeezed))
    if re.fullmatch(f"(?:{_NUMBER}[hms]){{1,3}}", squeezed) and (
        seconds := sum(float(number) * _UNITS[unit] for number, unit in re.findall(f"({_NUMBER})(.)", squeezed))
    ):
        return seconds
    raise UsageError(f"{text[:40]!r} is not a length of time, such as 90, 30s, 10m or 1h30m")


def shard_in(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"{text[:40]!r} is not a shard: write I/N, with I from 1 to N, and N under 10000")
    return int(found[1]), int(found[2])


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """With durations in seconds. Keys that aren't choices pass through."""
    try:
        choices = msgspec.convert(given, Choices)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`")) from None
    values = {name: getattr(choices, name, value) for name, value in given.items()}
    return values | {name: seconds_in(text) for name in ("budget", "timeout") if type(text := values.get(name)) is str}


def configured(spec: str, folder: Path) -> dict[str, Any]:
    """The choices of the nearest pyproject.toml, with those under `for.SPEC` over the general ones."""
    candidates = (each / "pyproject.toml" for each in (folder, *folder.parents))
    if (path := next(filter(os.path.isfile, candidates), None)) is None:
        return {}
    try:
        table = _table_in(path)
        special = _table(table.pop("for", {}), "for")
        tables = {name: _choices(_table(each, f"for.{name}")) for name, each in special.items()}
        choices = _choices(table) | tables.get(spec, {})
    except (UsageError, tomllib.TOMLDecodeError, OSError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return choices | ({"baseline": str(path.parent / choices["baseline"])} if choices.get("baseline") else {})


def _table_in(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"it is over the limit of {MAX_BYTES >> 20} MB")
    if b"nnconform" not in data.replace(b"\0", b"").lower():  # Then its faults are no business of ours.
        return {}
    tools = _table(_folded(tomllib.loads(data.decode("utf-8-sig"))).get("tool", {}), "tool")
    return _folded(_table(_folded(tools).get("nnconform", {}), "tool.nnconform"))


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{name} is not a table")
    return value


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def _choices(table: dict[str, Any]) -> dict[str, Any]:
    for key in (table := _folded(table)):
        if key not in Choices.__struct_fields__:
            raise unknown("[tool.nnconform] key", key, (name.replace("_", "-") for name in Choices.__struct_fields__))
    choices = checked(table)
    # An adapter gets the same text as from --option, so a finding's replay command means the same.
    options = choices.get("options", {}).items()
    texts = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in options}
    return choices | ({"options": texts} if texts else {})
