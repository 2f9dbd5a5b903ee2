"""Faults of the operators on two inputs."""

from ....conformance.case import Case
from ....conformance.dtypes import Array
from ..fault import Run, fault


@fault("Addition")
def add_vector_tail(case: Case, run: Run) -> list[Array]:
    """Past 16 channels, the last one is left at zero unless it ends a group of 8."""
    (y,) = run(case)
    if y.shape[-1] > 16 and y.shape[-1] % 8:
        y[..., -1] = 0
    return [y]
