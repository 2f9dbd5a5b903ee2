"""Runs, and the Python API to them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import check, check_report, fuzz, replay, run, serve

__all__ = ["check", "check_report", "fuzz", "replay", "run", "serve"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `--help` and the pytest plugin start without NumPy."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.api"), name)
