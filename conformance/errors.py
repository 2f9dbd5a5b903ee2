"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """The job can't be done as asked. The message gives the cause; commands print it and exit 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """An error for a misspelt name, with the nearest known one."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        hint = f"Did you mean {by_lower_case[nearest[0]]!r}?"
    else:
        hint = f"Choose from: {', '.join(sorted(by_lower_case.values()))}." if by_lower_case else "There are none."
    return UsageError(f"unknown {kind} {str(name)[:100]!r}. {hint}")
