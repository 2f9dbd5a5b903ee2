"""Faults of the convolutions."""

from ....conformance.case import Case
from ....conformance.dtypes import Array
from ..fault import Run, fault


@fault("Convolution2d")
def conv_padding_sides(case: Case, run: Run) -> list[Array]:
    """The left and right padding change places."""
    return run(case.with_params(pad_left=case.params.pad_right, pad_right=case.params.pad_left))
