"""What a runtime contributes to a stand-alone reproducer. Each has an `export` module with a function `exported`."""

from typing import Any, NamedTuple

from ..conformance.arithmetic import Accuracy
from ..conformance.golden import DEFAULT_ACCURACY


class Exported(NamedTuple):
    file: str
    content: bytes
    version: str
    settings: dict[str, Any]  # For the runtime's part of the script.
    accuracy: Accuracy = DEFAULT_ACCURACY
