"""One case on its way to an implementation, and what can come of it."""

import hashlib
import re
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, structs

from ..conformance.compare import Mismatch
from ..conformance.dtypes import DType
from ..conformance.traits import Traits
from ..impl.protocol import Answer
from ..strategies.picker import Built

_FATAL_KINDS = {
    "crash": ("crash", None),
    "memory": ("crash", "memory"),
    "timeout": ("timeout", None),
    "flood": ("error", "flood"),
    "malformed": ("error", "malformed"),
    "error": ("error", None),
}


class Trial(Struct, gc=False):
    case: Any  # A Case, or the plan suite's scenario.
    wire: bytes  # Its JSON.
    expected: Any  # What the suite's oracle says.
    base: Built[Any] | None = None  # What it was made from, if it was generated.
    edit: str = ""
    repeat: bool = False  # Ask twice, and compare the answers.


class Failure(Struct, gc=False):
    trial: Trial
    kind: str
    rule: str | None
    message: str
    said: str = ""  # The implementation's own words, where they help to tell faults apart.
    log: str = ""
    mismatch: Mismatch | None = None
    ended_child: bool = False
    traits: Traits | None = None  # Worked out when first needed.

    @property
    def slight(self) -> bool:
        return bool(self.mismatch and self.mismatch.slight)

    def is_like(self, other: "Failure") -> bool:
        return (self.kind, self.rule) == (other.kind, other.rule) and gist(self.said) == gist(other.said)

    def of(self, trial: Trial) -> "Failure":
        """The same failure, of an equal case that was made in another way."""
        return self if trial is self.trial else structs.replace(self, trial=trial, traits=None)


Outcome = Failure | Literal["pass", "unsupported", "skipped"]


def breakdown(trial: Trial, answer: Answer) -> Failure:
    """The failure for an answer that is no verdict and no result."""
    kind, rule = _FATAL_KINDS.get(answer.status, _FATAL_KINDS["error"])
    said = clipped(answer.message or answer.status)
    if answer.id is None:
        return Failure(trial, kind, rule, said, log=answer.log, ended_child=True)
    return Failure(trial, kind, rule, f"the implementation failed: {said}", said)


def clipped(message: str) -> str:
    return message if len(message) <= 600 else message[:600] + "..."


# After this many words, a message's further lines tell where it happened, which shrinking must be free to change.
TELLING_WORDS = 5
_PARTICULARS = re.compile(
    r"\[[^\]]*\]|\([^)]*\)|\{[^}]*\}|\S*\d\S*|\b(?:N[CH][HW][WC]|nan|inf|" + "|".join(DType) + r")\b"
)


@lru_cache(maxsize=1024)
def gist(message: str) -> str:
    """A short name for a message, the same whatever numbers, shapes and types it quotes."""
    words: list[str] = []
    for line in _PARTICULARS.sub(" ", message).splitlines():
        if len(words) < TELLING_WORDS:
            words += re.findall(r"[^\W\d]+", line)
    return hashlib.sha256(" ".join(words[:30]).encode()).hexdigest()[:6]
