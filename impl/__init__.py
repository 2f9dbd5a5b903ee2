"""Who is tested: the adapter API, the wire protocol, supervised processes, and the bundled implementations."""

from typing import NamedTuple

__all__ = ["Program", "Rejected", "Unsupported"]


class Unsupported(Exception):
    """Raised by an adapter for a case that its implementation doesn't claim to handle."""


class Rejected(Exception):
    """Raised by an adapter for a case that its implementation finds invalid."""


class Program(NamedTuple):
    """Returned by a factory in an adapter's place: a command that speaks the wire protocol itself."""

    command: list[str]
