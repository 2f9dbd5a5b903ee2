"""Who is tested: the adapter API, the wire protocol, supervised processes, and the bundled implementations."""

__all__ = ["Rejected", "Unsupported"]


class Unsupported(Exception):
    """Raised by an adapter for a case that its implementation doesn't claim to handle."""


class Rejected(Exception):
    """Raised by an adapter for a case that its implementation finds invalid."""
