"""The suites, in the order in which they are reported."""

from ..suite import Suite
from .execute import Execute
from .plan import Plan
from .robustness import Robustness
from .validate import Validate

SUITES: dict[str, type[Suite]] = {suite.name: suite for suite in (Validate, Execute, Robustness, Plan)}
