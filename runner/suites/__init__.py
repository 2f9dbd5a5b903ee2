"""The suites, in the order in which they are reported."""

from ..settings import Settings
from ..suite import Suite
from .execute import Execute
from .layers import ExecuteLayers, ValidateLayers
from .plan import Plan
from .robustness import Robustness
from .validate import Validate

SUITES: dict[str, type[Suite]] = {suite.name: suite for suite in (Validate, Execute, Robustness, Plan)}
LAYER_SUITES: dict[str, type[Suite]] = {suite.name: suite for suite in (ValidateLayers, ExecuteLayers)}


def suites_for(settings: Settings) -> dict[str, type[Suite]]:
    return LAYER_SUITES if settings.model else SUITES
