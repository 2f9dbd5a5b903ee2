"""Every planted kernel fault, gathered from the family modules beside this one."""

import importlib
import pkgutil

from ..fault import Fault

FAULTS: dict[str, Fault] = {
    value.name: value
    for module in pkgutil.iter_modules(__path__)
    for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, Fault)
}
