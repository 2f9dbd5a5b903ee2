"""Every operator, gathered from the family modules beside this one."""

import importlib
import pkgutil

from ..errors import unknown
from ..operator import Operator

_found = (
    value
    for module in pkgutil.iter_modules(__path__)
    for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, Operator)
)
OPERATORS: dict[str, Operator] = {op.name: op for op in sorted(_found, key=lambda op: op.name)}


def operator(name: str) -> Operator:
    try:
        return OPERATORS[name]
    except KeyError:
        raise unknown("op", name, OPERATORS) from None
