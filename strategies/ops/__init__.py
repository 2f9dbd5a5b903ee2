"""The strategy of every operator, gathered from the family modules beside this one."""

import importlib
import pkgutil

from ..opstrategy import OpStrategy

STRATEGIES: dict[str, OpStrategy] = {
    strategy.op.name: strategy
    for module in pkgutil.iter_modules(__path__)
    for strategy in getattr(importlib.import_module(f"{__name__}.{module.name}"), "FAMILY", ())
}
